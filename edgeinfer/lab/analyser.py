"""From an instrument's file to results, as `predict` prints them and `watch` publishes them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.runtime.model import Model
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.sources import images, specimens


@dataclass(frozen=True)
class Finding:
    page: int | None
    pixels: np.ndarray
    prediction: Prediction

    def fields(self) -> dict[str, Any]:
        found = self.prediction
        return {
            **({} if self.page is None else {"page": self.page}),
            "label": found.label,
            "scores": {label: round(score, 6) for label, score in found.scores.items()},
            "review": found.review,
            **({"figures": found.figures} if found.figures else {}),
        }


@dataclass(frozen=True)
class Analyser:
    model: Model
    bit_depth: int | None = None
    microns_per_pixel: float | None = None

    def __post_init__(self) -> None:
        self.model.check_scale(self.microns_per_pixel)

    def files_under(self, folder: Path) -> list[Path]:
        if self.model.volumes is None:
            return images.images_under(folder)
        found = images.images_under(folder, specimens.VOLUME_SUFFIXES)
        if self.model.volumes.count == 1:
            return specimens.without_structures(found)
        return [path for path in found if not specimens.is_structure(path)]

    def pictures(self, path: Path, data: bytes | None = None) -> Iterator[tuple[int | None, np.ndarray]]:
        depth = self.bit_depth or self.model.bit_depth
        if self.model.volumes is not None:
            yield None, self.model.volumes.as_picture(specimens.read_volumes(path, depth))
            return
        data = images.read_bytes(path) if data is None else data
        if self.model.is_for_prints and data[:2] == b"\xff\xd8":
            yield None, images.decode(data, self.model.input_size)
        else:
            yield from specimens.pages(data, depth)

    def look(self, pixels: np.ndarray, page: int | None = None) -> Finding:
        return Finding(page, pixels, self.model.predict(pixels, microns_per_pixel=self.microns_per_pixel))
