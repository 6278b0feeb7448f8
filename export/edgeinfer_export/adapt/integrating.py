"""Integrate: merges the views' predictions region by region, and gives each view its labels back."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from edgeinfer_export.adapt.grounding import Ground
from edgeinfer_export.adapt.registering import lit_area, without_rim
from edgeinfer_export.adapt.views import DISC, MACULA, View
from edgeinfer_export.vessels.crops import warp

VESSELS = ("artery", "vein")
_REGION = 0.25  # its radius, as a share of the shorter side of a view that is centred on it
_RIM = 24  # pixels, over which a view's say falls to nothing
_STRETCH_SAY, _STRETCH_REACH = 3, 4  # against a pixel's own say; pixels from the centre line
_LIKELY = 0.3  # enough for a vessel where the picture shows one too
_SURROUNDINGS, _GRAIN, _ACROSS, _CORE = 3, 0.5, 5, 2.5  # pixels
_ROUNDING = 0.01  # grey levels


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
    views: Sequence[View], chances: Sequence[np.ndarray], ground: Ground, labels: Sequence[str]
) -> dict[int, np.ndarray]:
    """Labels for each view but the auxiliary ones. Each is warped straight onto each other, to blur it only once."""
    shared = shared_classes(labels)
    vessels_only = all(labels[at].lower() in VESSELS for at in shared)
    lit = [lit_area(view.pixels) for view in views]
    says = [_say(area) for area in lit]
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
        merged, pixels = total / weights[..., None], views[target].pixels
        kinds, chance = merged / merged.sum(2, keepdims=True).clip(1e-6), merged.sum(2)
        is_measured = vessels_only and pixels.shape[2] == 3
        vessel = chance > (_LIKELY if is_measured else 0.5)  # even where artery and vein split its vote
        kinds += _STRETCH_SAY * _by_stretch(vessel, kinds) if vessels_only else 0
        vessel = _to_half_depth(vessel, pixels[..., 1], without_rim(lit[target])) if is_measured else vessel
        found[target] = _labels(own, vessel, kinds, shared) * lit[target]
    return found


def _say(lit: np.ndarray) -> np.ndarray:
    inside = np.pad(without_rim(lit), 1).astype(np.uint8)
    return np.minimum(cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1] / _RIM, 1)


def _regions(views: Sequence[View], matrices: list[np.ndarray], size: tuple[int, ...]) -> dict[str, np.ndarray]:
    regions: dict[str, np.ndarray] = {}
    for view, matrix in zip(views, matrices, strict=True):
        if view.region in (MACULA, DISC) and view.region not in regions:
            middle = from_centre(view.pixels.shape) < _REGION * min(view.pixels.shape[:2])
            regions[view.region] = warp(middle.astype(np.uint8), matrix, size) > 0
    return regions


def _labels(own: np.ndarray, vessel: np.ndarray, kinds: np.ndarray, shared: list[int]) -> np.ndarray:
    """Only the shared classes are replaced."""
    others = own.copy()
    others[..., shared] = -1
    return np.where(vessel, np.take(shared, kinds.argmax(2)), others.argmax(2)).astype(np.uint8)


def _to_half_depth(vessel: np.ndarray, green: np.ndarray, lit: np.ndarray) -> np.ndarray:
    """Ends each vessel where its contrast has halved. A model draws them as wide as its own device's were.

    The core of a wide one stays, since it may reflect the light.
    """
    around, level = (lit & ~vessel).astype(np.float32), green.astype(np.float32)
    total, weight = (cv2.GaussianBlur(one, (0, 0), _SURROUNDINGS) for one in (level * around, around))
    depth = cv2.GaussianBlur(total / weight.clip(1e-6) - level, (0, 0), _GRAIN) * lit
    depth *= np.sign(depth[vessel].sum())  # in an angiogram they are bright
    deepest = cv2.dilate(depth, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_ACROSS, _ACROSS)))
    is_core = cv2.distanceTransform(vessel.astype(np.uint8), cv2.DIST_L2, 3) > _CORE
    return vessel & (is_core | (depth > deepest / 2 - _ROUNDING))


def _by_stretch(vessel: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    """The mean over each stretch between two forks, since a vessel does not turn from artery to vein on its way."""
    around, centre = np.ones((3, 3), np.uint8), skeletonize(vessel)
    forks = centre & (ndimage.convolve(centre.astype(np.uint8), around) > 3)
    stretches, count = ndimage.label(centre & ~ndimage.binary_dilation(forks, around), around)
    if not count:
        return np.zeros_like(kinds)
    means = [ndimage.mean(kinds[..., at], stretches, np.arange(1, count + 1)) for at in range(kinds.shape[2])]
    distance, nearest = ndimage.distance_transform_edt(stretches == 0, return_indices=True)
    return np.transpose(means)[stretches[tuple(nearest)] - 1] * (distance < _STRETCH_REACH)[..., None]
