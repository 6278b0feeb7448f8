"""From an instrument's file to results, as `predict` prints them and `watch` publishes them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from edgeinfer.runtime.model import Model
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.runtime.slides import Progress
from edgeinfer.sources.specimens import files, stacks
from edgeinfer.sources.specimens.specimen import Specimen


def fields_of(found: Prediction) -> dict[str, Any]:
    return {
        **({} if found.page is None else {"page": found.page}),
        "label": found.label,
        "scores": {label: round(score, 6) for label, score in found.scores.items()},
        "review": found.review,
        **({"doubt": found.doubt} if found.doubt else {}),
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
        found = files.files_under(folder)
        if self.model.volumes is None:
            return found
        if self.model.volumes.count == 1:
            return stacks.without_structures(found)
        return [path for path in found if not stacks.is_structure(path)]

    def specimens(self, path: Path) -> Iterator[Specimen]:
        return self.model.specimens(path, self.bit_depth)

    def look(self, specimen: Specimen, progress: Progress = lambda share: None) -> Prediction:
        return self.model.examine(specimen, self.microns_per_pixel, progress)
