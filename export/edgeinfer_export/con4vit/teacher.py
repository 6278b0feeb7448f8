"""Finds where the fault is in photographs that are labelled only as a whole.

A small head on DINOv2's patches learns that some patches of each failed print, and none of a healthy one, are
faulty. Its answers become model-made location labels. Each photograph is labelled by a head that never saw its
group: one that did would learn the print by heart, and mark frames in which nothing has gone wrong yet.
"""

from __future__ import annotations

import functools
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional as F
from tqdm import tqdm

from edgeinfer.sources.images import read_image
from edgeinfer_export.con4vit.dinov2 import GRID, Dinov2
from edgeinfer_export.con4vit.examples import Example, cached, digest
from edgeinfer_export.datasets import Still, folds, thinned

COSMETIC = ("warping", "surface_other")  # no reason to pause, so they count as healthy
_UNCLEAR = ("stringing", "broken_part", "no_bottom")  # neither healthy nor visible as a failure in one frame
_STILLS_A_GROUP = 30
_FOLDS = 4
_LONGEST_SIDE = 400


def usable(stills: list[Still]) -> list[Still]:
    return thinned([still for still in stills if still.defect_type not in _UNCLEAR], _STILLS_A_GROUP)


def photograph(still: Still) -> np.ndarray:
    rgb = read_image(still.path)
    scale = _LONGEST_SIDE / max(rgb.shape)
    return rgb if scale >= 1 else cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def located(stills: list[Still], cache: Path, device: torch.device) -> list[Example]:
    teacher = functools.cache(lambda: Dinov2(device))
    pictures = [photograph(still) for still in stills]
    features = [
        cached(cache / "dinov2" / f"{digest(rgb)}.npy", lambda rgb=rgb: teacher().patches(rgb))  # type: ignore[misc]
        for rgb in tqdm(pictures, "teacher", disable=None)
    ]
    failed = np.array([still.defect and still.defect_type not in COSMETIC for still in stills])
    patches, groups = torch.from_numpy(np.stack(features)), np.array([still.group for still in stills])
    chances = np.zeros((len(stills), GRID, GRID), np.float32)
    for held_out in folds(groups, failed, _FOLDS):
        chances[held_out] = _chances(_fit(patches, failed & ~held_out, ~failed & ~held_out, groups), patches[held_out])
    examples = []
    for still, rgb, chance, is_failed in zip(stills, pictures, chances, failed, strict=True):
        if is_failed and (chance > 0.7).sum() >= 3:
            examples.append(Example(rgb, _marks(chance, rgb), "failed", still.group))
        elif not still.defect:
            examples.append(Example(rgb, None, "healthy", still.group))
        elif not is_failed and chance.max() < 0.5:  # some cosmetic faults come with loose strands
            examples.append(Example(rgb, None, "cosmetic", still.group))
    return examples


def _fit(features: torch.Tensor, failed: np.ndarray, healthy: np.ndarray, groups: np.ndarray) -> nn.Module:
    rng = np.random.default_rng(0)
    head = nn.Linear(features.shape[2], 1)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    optimizer = torch.optim.AdamW(head.parameters(), 3e-3, weight_decay=0.3)
    sizes = Counter(groups)
    odds = np.array([sizes[group] ** -0.5 for group in groups])
    for step in range(500):
        bad, good = (
            head(features[rng.choice(len(odds), 16, p=odds * side / (odds * side).sum())].float())[..., 0]
            for side in (failed, healthy)
        )
        count = 60 if step < 100 else 12  # first the broad difference, then only what every failure has
        loss = (
            F.softplus(-bad.topk(count).values).mean()
            + F.softplus(good.topk(12).values).mean()
            + F.softplus(good).mean()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return head


@torch.no_grad()
def _chances(head: nn.Module, features: torch.Tensor) -> np.ndarray:
    return torch.cat([head(batch.float()).sigmoid() for batch in features.split(64)]).reshape(-1, GRID, GRID).numpy()


def _marks(chance: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    smooth = cv2.resize(chance, rgb.shape[1::-1])
    perhaps = cv2.dilate((smooth > 0.15).astype(np.uint8), np.ones((15, 15), np.uint8))
    return np.dstack([smooth > 0.5, perhaps]).astype(np.uint8) * 255
