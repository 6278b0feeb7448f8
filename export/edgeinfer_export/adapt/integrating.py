"""Integrate: merges the views' predictions region by region, and gives each view its labels back."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from edgeinfer_export.adapt.grounding import Ground
from edgeinfer_export.adapt.registering import field_of_view
from edgeinfer_export.adapt.views import DISC, MACULA, View
from edgeinfer_export.vessels.crops import warp

VESSELS = ("artery", "vein")
_REGION = 0.25  # its radius, as a share of the shorter side of a view that is centred on it
_RIM = 24  # pixels, over which a view's say falls to nothing


def shared_classes(labels: Sequence[str]) -> list[int]:
    """Those that every view and modality can see."""
    return [at for at, label in enumerate(labels) if label.lower() in VESSELS] or list(range(1, len(labels)))


def from_centre(size: tuple[int, ...]) -> np.ndarray:
    rows, columns = np.ogrid[: size[0], : size[1]]
    return np.hypot(rows - (size[0] - 1) / 2, columns - (size[1] - 1) / 2).astype(np.float32)


def is_reliable(view: View, region: str) -> bool:
    """A photograph shows too little of the macula, and a scan of one region has the other at its very edge."""
    return not (view.auxiliary or view.region == DISC) if region == MACULA else view.region != MACULA


def integrated(
    views: Sequence[View], chances: Sequence[np.ndarray], ground: Ground, shared: list[int]
) -> dict[int, np.ndarray]:
    """Labels for each view but the auxiliary ones. Each is warped straight onto each other, to blur it only once."""
    says = [_say(view) for view in views]
    found = {}
    for target in (at for at, view in enumerate(views) if not view.auxiliary):
        size, own = chances[target].shape[:2], chances[target]
        matrices = [ground.between(source, target) for source in range(len(views))]
        regions = _regions(views, matrices, size)
        total, weights = 1e-3 * own[..., shared], np.full(size, 1e-3, np.float32)  # where none is reliable, its own
        for view, say, theirs, matrix in zip(views, says, chances, matrices, strict=True):
            weight = warp(say, matrix, size)
            for region, inside in regions.items():
                weight[inside] *= is_reliable(view, region)
            total += weight[..., None] * warp(np.ascontiguousarray(theirs[..., shared]), matrix, size)
            weights += weight
        found[target] = _labels(own, total / weights[..., None], shared)
    return found


def _say(view: View) -> np.ndarray:
    inside = np.pad(field_of_view(view.pixels), 1).astype(np.uint8)
    return np.minimum(cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1] / _RIM, 1)


def _regions(views: Sequence[View], matrices: list[np.ndarray], size: tuple[int, ...]) -> dict[str, np.ndarray]:
    regions: dict[str, np.ndarray] = {}
    for view, matrix in zip(views, matrices, strict=True):
        if view.region in (MACULA, DISC) and view.region not in regions:
            middle = from_centre(view.pixels.shape) < _REGION * min(view.pixels.shape[:2])
            regions[view.region] = warp(middle.astype(np.uint8), matrix, size) > 0
    return regions


def _labels(own: np.ndarray, merged: np.ndarray, shared: list[int]) -> np.ndarray:
    """Only the shared classes are replaced. A sure vessel stays one, even where artery and vein split its vote."""
    others = own.copy()
    others[..., shared] = -1
    return np.where(merged.sum(2) > 0.5, np.take(shared, merged.argmax(2)), others.argmax(2)).astype(np.uint8)
