"""What the second look learns from: blocks of patches, chosen as a watch would, and described by the backbone."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from numpy.random import Generator
from tqdm import tqdm

from edgeinfer.files import write_atomically
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.patches import PIXELS, POSITIONS, Patches
from edgeinfer.runtime.score_map import regridded, stretched
from edgeinfer.sources.images import read_image
from edgeinfer_export import dinov2
from edgeinfer_export.con4vit import teacher
from edgeinfer_export.con4vit.examples import TrainingPicture, cached
from edgeinfer_export.con4vit.sampler import place_labels
from edgeinfer_export.con4vit.views import SIDE, Views
from edgeinfer_export.dinov2 import PATCH, Describer
from edgeinfer_export.pretrained import IMAGENET_MEAN, IMAGENET_STD

# A 720p JPEG decoded at half its size is just large enough for this.
INPUT = ImageInput("image", 25 * PATCH, 45 * PATCH, PATCH, IMAGENET_MEAN, IMAGENET_STD)
BLOCK, BLOCKS = 4, 7
COUNT = BLOCKS * BLOCK**2
FIRST_CROP = 4 * BLOCK**2  # patches; the rest of a glance are from a second crop, which doubles what a run teaches
_CROP_GRID = (SIDE // PATCH,) * 2
_SHAPES = ((9, 16), (3, 4), (3, 4), (16, 9), (4, 3))
_GLANCES_A_FILE = 250


@dataclass
class Glances:
    """Each array has a row for each glance, and in that an entry for each of its patches."""

    patches: np.ndarray  # int8, in units of Describer.STEP
    cells: np.ndarray  # row and column
    labels: np.ndarray  # 1 faulty, 0 healthy, -1 in doubt
    failed: np.ndarray  # whether its picture shows a fault, though perhaps only among the places in doubt
    odds: np.ndarray  # one for each glance


class Glancer:
    def __init__(self, first_look: Model, pictures: list[Path], cache: Path) -> None:
        """The backbone is quantized on a few `pictures`, once for a cache, since all that is cached depends on it."""
        if not (file := cache / "patch-backbone.onnx").exists():
            sample = [read_image(path) for path in pictures[:: max(1, len(pictures) // 16)]]
            write_atomically(file, dinov2.int8_patch_backbone(sample, COUNT).SerializeToString())
        self.backbone, self._first_look = Describer(onnx.load(file)), first_look
        self.patches = Patches(INPUT, BLOCK, BLOCKS, dinov2.position_embeddings().astype(np.float16))
        self._cache = cache / f"{self.backbone.name}-{first_look.file.digest}"

    def at_crops(self, examples: list[TrainingPicture], count: int, glare: float = 0) -> Glances:
        views = Views(examples, INPUT, 0.3, glare)
        seen = b"".join(
            one.rgb[::32, ::32].tobytes() + str(None if one.marks is None else one.marks.sum()).encode()
            for one in examples
        )
        rows = self._stored("crops", seen, count, lambda at: self._at_two_crops(views, np.random.default_rng([at, 3])))
        labels = rows["labels"]
        failed = [(part == 1).sum(1, keepdims=True) >= 2 for part in np.split(labels, [FIRST_CROP], 1)]
        failed_by_patch = np.where(np.arange(COUNT) < FIRST_CROP, *failed)
        return Glances(rows["patches"], rows["cells"], labels, failed_by_patch, np.ones(count))

    def at_photographs(self, located: teacher.Located) -> Glances:
        """The failures in which the teacher found nothing are kept too: they are the early ones."""
        stills = located.stills
        seen = repr([still.path.name for still in stills]).encode() + located.is_found.tobytes()
        rows = self._stored("photographs", seen, len(stills), lambda at: self._at_photograph(located, at))
        failed = np.array([teacher.is_failed(still) for still in stills])
        cosmetic = np.array([still.defect for still in stills]) & ~failed
        keys = list(zip([still.group for still in stills], failed, strict=True))
        sizes = Counter(keys)
        odds = np.array([sizes[key] ** -0.5 for key in keys])
        for kind, share in ((failed, 0.45), (cosmetic, 0.15), (~failed & ~cosmetic, 0.4)):
            odds[kind] *= share / max(odds[kind].sum(), 1e-9)
        return Glances(rows["patches"], rows["cells"], rows["labels"], failed[:, None].repeat(COUNT, 1), odds)

    def _stored(self, name: str, source: bytes, count: int, glance: Callable[[int], np.ndarray]) -> np.ndarray:
        name, parts = f"{name}-{hashlib.sha1(source, usedforsecurity=False).hexdigest()[:10]}", []
        for start in tqdm(range(0, count, _GLANCES_A_FILE), f"describing {name.partition('-')[0]}", disable=None):
            numbers = range(start, min(start + _GLANCES_A_FILE, count))
            file = self._cache / f"{name}-{start}-{numbers.stop}.npy"
            parts.append(cached(file, lambda numbers=numbers: np.stack([glance(at) for at in numbers])))  # type: ignore[misc]
        return np.concatenate(parts)

    def _at_two_crops(self, views: Views, rng: Generator) -> np.ndarray:
        grid, parts = np.array(self.patches.grid_for(*_SHAPES[rng.integers(len(_SHAPES))])), []
        for number, blocks in enumerate(np.array([FIRST_CROP, COUNT - FIRST_CROP]) // BLOCK**2):
            rgb, labels = views.one(rng)
            ranked = self._first_look.input.at_size(rgb, (SIDE // 2,) * 2)
            interest = stretched(self._first_look.run({"image": ranked})["places"][0, 0], _CROP_GRID)
            taken, squares = np.zeros(_CROP_GRID, bool), []
            for block in range(blocks):
                # A watch also goes back to what it found, and lets dull places take turns.
                leaning = 6 * (labels == 1) * (block < 2) + stretched(
                    rng.normal(0, 0.6 + block / 2, (5, 5)), _CROP_GRID
                )
                squares.append(self.patches.next_block(interest + leaning, taken))
            cells = self.patches.cells(squares)
            centres = (cells + rng.integers(grid - _CROP_GRID + 1) + 0.5) / grid
            pixels = self.patches.pixels(rgb, cells, _CROP_GRID)
            parts.append((pixels, centres, cells + 2 * number * _CROP_GRID[0], labels[tuple(cells.T)]))
        return self._row(*map(np.concatenate, zip(*parts, strict=True)))

    def _at_photograph(self, located: teacher.Located, index: int) -> np.ndarray:
        still, chances, rgb = located.stills[index], located.chances[index], read_image(located.stills[index].path)
        is_failed, grid = teacher.is_failed(still), self.patches.grid_for(*rgb.shape[:2])
        labels = np.where(located.outlines[index] if is_failed else still.defect & (chances > 0.5), -1, 0)
        if is_failed and located.is_found[index]:
            found = place_labels(teacher.marks_of(chances, (teacher.GRID * PATCH,) * 2), PATCH)
            labels = np.where(found == 1, 1, labels if still.outline else found)
        labels = regridded(labels, grid)
        ranked = self._first_look.run(self._first_look.prepare(rgb))["places"][0, 0]
        cells = self.patches.chosen(stretched(ranked, grid) + is_failed * (labels != 0) + (labels == 1))
        return self._row(self.patches.pixels(rgb, cells, grid), (cells + 0.5) / grid, cells, labels[tuple(cells.T)])

    def _row(self, pixels: np.ndarray, centres: np.ndarray, cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
        patches = self.described({PIXELS: pixels[None], POSITIONS: self.patches.embedded(centres)[None]})
        fields = {"patches": patches, "cells": cells, "labels": labels}
        return np.array(tuple(fields.values()), [(name, np.int8, value.shape) for name, value in fields.items()])

    def described(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        found = self.backbone.session.run(None, {name: inputs[name] for name in (PIXELS, POSITIONS)})[0][0]
        return Describer.as_bytes(found)
