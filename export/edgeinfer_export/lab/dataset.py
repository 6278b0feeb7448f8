"""A lab's images in memory, checked and split. Whatever is wrong with them is named here, before any training."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from edgeinfer import kernels
from edgeinfer.errors import EdgeinferError
from edgeinfer.sources import specimens
from edgeinfer.sources.images import read_bytes
from edgeinfer_export.lab import duplicates, splits
from edgeinfer_export.lab.samples import SPLITS, Sample

_FAULTS_NAMED = 5
_TWELVE_BITS = 16  # the most that they reach, when read as sixteen


@dataclass
class Dataset:
    samples: list[Sample]
    labels: list[str]
    pixels: np.ndarray
    """uint8 (N, side, side, 3)"""
    truth: np.ndarray
    groups: np.ndarray
    split: np.ndarray
    copies: list[tuple[int, int]]
    usual_side: float
    bit_depth: int | None

    def part(self, name: str) -> np.ndarray:
        return np.flatnonzero(self.split == name)

    def images(self, chosen: np.ndarray, device: torch.device | None = None) -> torch.Tensor:
        return torch.from_numpy(self.pixels[chosen]).to(device).permute(0, 3, 1, 2) / 255

    @property
    def leaks(self) -> list[tuple[int, int]]:
        """Copies that the user's own split puts on two sides."""
        return [(a, b) for a, b in self.copies if self.split[a] != self.split[b]]

    @property
    def identity(self) -> str:
        digest = hashlib.sha256()
        for array in (self.pixels, self.truth, self.split):
            digest.update(array.data.cast("B") if array is self.pixels else array.tobytes())
        return digest.hexdigest()[:16]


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


def load(samples: Sequence[Sample], labels: list[str], side: int, bit_depth: int | None, seed: int) -> Dataset:
    if len(labels) < 2:
        raise EdgeinferError(f"there is only the class {labels[0]}: training needs at least two")
    pages, pixels, fingerprints, sides = [], [], [], []
    for sample, rgb in each_picture(samples, bit_depth):
        pages.append(sample)
        pixels.append(np.rint(255 * kernels.resize_normalize(rgb, (side, side))).astype(np.uint8).transpose(1, 2, 0))
        fingerprints.append(duplicates.fingerprint(rgb))
        sides.append(np.sqrt(rgb.shape[0] * rgb.shape[1]))
    truth, copies = np.array([labels.index(sample.label) for sample in pages]), duplicates.copies(np.stack(fingerprints))
    groups = splits.joined_groups([sample.group or f"file {sample.path}" for sample in pages], copies)
    split = splits.completed(_stated_splits(pages), truth, groups, seed)
    for name in SPLITS:
        if missing := sorted(set(labels) - {labels[index] for index in truth[split == name]}):
            raise EdgeinferError(
                f"the class {missing[0]} has no image in the {name} part: it needs three patients, slides or images"
            )
    stacked = np.ascontiguousarray(np.stack(pixels))
    return Dataset(pages, labels, stacked, truth, groups, split, copies, float(np.median(sides)), bit_depth)


def _stated_splits(samples: Sequence[Sample]) -> list[str]:
    """An image with no split follows its group."""
    stated: dict[str | Path, str] = {}
    for sample in samples:
        if sample.split and sample.group and stated.setdefault(sample.group, sample.split) != sample.split:
            raise EdgeinferError(
                f"the group {sample.group} is in both {stated[sample.group]} and {sample.split}: "
                "keep each patient or slide in one part"
            )
    return [sample.split or stated.get(sample.group, "") for sample in samples]
