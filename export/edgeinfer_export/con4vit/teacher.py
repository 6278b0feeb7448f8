"""Finds where the fault is in photographs that are labelled only as a whole.

A small head on DINOv2's patches learns that some patches of each failed print, and none of a healthy one, are
faulty; where a publisher outlined the fault, they lie inside the outline.
Its answers become model-made location labels. Each photograph is labelled by a head that never saw its
group: one that did would learn the print by heart, and mark frames in which nothing has gone wrong yet.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from tqdm import tqdm

from edgeinfer.errors import EdgeinferError
from edgeinfer.sources.images import read_image
from edgeinfer_export.con4vit.examples import TrainingPicture, cached, digest
from edgeinfer_export.datasets import Still, folds, thinned
from edgeinfer_export.dinov2 import PATCH, WIDTH, Describer, cached_describer

COSMETIC = ("warping", "surface_other")  # no reason to pause, so they count as healthy
_UNCLEAR = ("stringing", "broken_part", "no_bottom")  # neither healthy nor visible as a failure in one frame
_STILLS_A_GROUP = 30
_FOLDS = 4
GRID = 22


def usable(stills: list[Still]) -> list[Still]:
    return thinned([still for still in stills if still.defect_type not in _UNCLEAR], _STILLS_A_GROUP)


def is_failed(still: Still) -> bool:
    return still.defect and still.defect_type not in COSMETIC


def photograph(still: Still, longest_side: int = 400) -> np.ndarray:
    rgb = read_image(still.path)
    scale = longest_side / max(rgb.shape)
    return rgb if scale >= 1 else cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


@dataclass
class Located:
    stills: list[Still]
    chances: np.ndarray  # of a fault in each patch; 0 outside the outline
    outlines: np.ndarray  # the patches that may hold the fault: all of them if its publisher drew none

    @property
    def is_found(self) -> np.ndarray:
        return (self.chances > 0.7).sum((1, 2)) >= 3

    def examples(self, longest_side: int = 400) -> list[TrainingPicture]:
        examples = []
        for still, chance, is_found in zip(self.stills, self.chances, self.is_found, strict=True):
            rgb = photograph(still, longest_side)
            if is_failed(still) and is_found:
                examples.append(TrainingPicture(rgb, marks_of(chance, rgb.shape), "failed", still.group))
            elif not still.defect:
                examples.append(TrainingPicture(rgb, None, "healthy", still.group))
            elif not is_failed(still) and chance.max() < 0.5:  # some cosmetic faults come with loose strands
                examples.append(TrainingPicture(rgb, None, "cosmetic", still.group))
        return examples


def locate(stills: list[Still], cache: Path) -> Located:
    describer = cached_describer([still.path for still in stills], cache)

    def described(still: Still) -> np.ndarray:
        rgb = read_image(still.path)
        return cached(
            cache / describer.name / f"{digest(rgb)}.npy", lambda: describer.patches(rgb, (GRID * PATCH,) * 2)
        )

    patches = np.stack([described(still) for still in tqdm(stills, "teacher", disable=None)])
    deepest = torch.from_numpy(np.ascontiguousarray(patches[..., -WIDTH:])).flatten(1, 2)
    outlines = np.stack([_outlined(still.outline) for still in stills])
    failed, groups = np.array([is_failed(still) for still in stills]), np.array([still.group for still in stills])
    chances = np.zeros((len(stills), GRID, GRID), np.float32)
    for held_out in folds(groups, failed, _FOLDS):
        head = _fit(deepest, torch.from_numpy(outlines).flatten(1), failed & ~held_out, ~failed & ~held_out, groups)
        chances[held_out] = _chances(head, deepest[held_out])
    return Located(stills, chances * outlines, outlines)


def _outlined(file: Path | None) -> np.ndarray:
    """Each line is a class and then, as shares of the picture, a box's centre and size or a polygon's corners."""
    if file is None:
        return np.ones((GRID, GRID), bool)
    side = GRID * PATCH
    drawn = np.zeros((side, side), np.uint8)
    try:
        for line in filter(str.strip, file.read_text("utf-8-sig").splitlines()):
            points = np.array(line.split()[1:], float).reshape(-1, 2)
            if len(points) == 2:
                points = points[0] + points[1] / 2 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
            cv2.fillPoly(drawn, [(points * side).astype(np.int32)], 1)
    except (OSError, ValueError, cv2.error) as error:
        raise EdgeinferError(f"{file} does not hold YOLO boxes or polygons") from error
    return cv2.dilate(drawn.reshape(GRID, PATCH, GRID, PATCH).max((1, 3)), np.ones((3, 3), np.uint8)) > 0


def _fit(
    features: torch.Tensor, outlines: torch.Tensor, failed: np.ndarray, healthy: np.ndarray, groups: np.ndarray
) -> nn.Module:
    rng = np.random.default_rng(0)
    head = nn.Linear(features.shape[2], 1)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    optimizer = torch.optim.AdamW(head.parameters(), 3e-3, weight_decay=0.3)
    sizes = Counter(groups)
    odds = np.array([sizes[group] ** -0.5 for group in groups])
    for step in range(500):
        chosen = [rng.choice(len(odds), 16, p=odds * side / (odds * side).sum()) for side in (failed, healthy)]
        bad, good = (head(features[side] * Describer.STEP)[..., 0] for side in chosen)
        inside = outlines[chosen[0]]
        count = 60 if step < 100 else 12  # first the broad difference, then only what every failure has
        loss = (
            F.softplus(-bad.masked_fill(~inside, -20).topk(count).values.clamp(min=-19)).mean()
            + (F.softplus(bad) * ~inside).mean()
            + F.softplus(good.topk(12).values).mean()
            + F.softplus(good).mean()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return head


@torch.no_grad()
def _chances(head: nn.Module, features: torch.Tensor) -> np.ndarray:
    return (
        torch.cat([head(batch * Describer.STEP).sigmoid() for batch in features.split(64)])
        .reshape(-1, GRID, GRID)
        .numpy()
    )


def marks_of(chance: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    smooth = cv2.resize(chance, shape[1::-1])
    perhaps = cv2.dilate((smooth > 0.15).astype(np.uint8), np.ones((max(shape) // 20 + 1,) * 2, np.uint8))
    return np.dstack([smooth > 0.5, perhaps]).astype(np.uint8) * 255
