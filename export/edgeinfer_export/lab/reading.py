"""Reads a lab's files, and names all the bad ones together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from tqdm import tqdm

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources import specimens
from edgeinfer.sources.images import read_bytes
from edgeinfer_export.lab.samples import Sample

_FAULTS_NAMED = 5
_TWELVE_BITS = 16  # the most that they reach, when read as sixteen


def refuse_faults(faults: Sequence[str]) -> None:
    if faults:
        more = f"; and {len(faults) - _FAULTS_NAMED} more" if len(faults) > _FAULTS_NAMED else ""
        raise EdgeinferError(f"cannot use {'; '.join(faults[:_FAULTS_NAMED])}{more}")


def each_picture(samples: Sequence[Sample], bit_depth: int | None) -> Iterator[tuple[Sample, np.ndarray]]:
    """Every page of every file. Those that cannot be read are named together, at the end."""
    faults, deep = [], {}
    for sample in tqdm(samples, "reading", leave=False, delay=2):
        try:
            data = read_bytes(sample.path)
            for page, rgb in specimens.pages(data, bit_depth):
                if bit_depth is None and specimens.is_deep(data):
                    deep[sample.path] = rgb.max()
                yield replace(sample, page=page), rgb
        except EdgeinferError as error:
            faults.append(f"{sample.path}: {error}")
    refuse_faults(faults)
    if deep and max(deep.values()) < _TWELVE_BITS:
        raise EdgeinferError(f"16-bit images such as {min(deep)} use at most 12 bits: say how many with --bit-depth")
