"""Finds copies of one image, also those that were saved again or at another size."""

from __future__ import annotations

import numpy as np
from scipy.spatial import cKDTree

from edgeinfer import kernels

_SIDE = 16
_NEAR, _SAME = 2.0, 1.5  # levels: the largest difference at 4x4, and the mean one at 16x16
_FLAT = 2.0  # blank patches are all alike without being copies


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    return 255 * kernels.resize_normalize(np.ascontiguousarray(pixels[..., :3]), (_SIDE, _SIDE))


def copies(fingerprints: np.ndarray) -> list[tuple[int, int]]:
    spread = fingerprints.std((2, 3)).mean(1)
    detailed = np.flatnonzero(spread > _FLAT)
    if not len(detailed):
        return []
    coarse = fingerprints[detailed].reshape(-1, 3, 4, 4, 4, 4).mean((3, 5)).reshape(len(detailed), -1)
    near = detailed[cKDTree(coarse).query_pairs(_NEAR, np.inf, output_type="ndarray")].tolist()
    return sorted(
        (a, b) for a, b in near if np.abs(fingerprints[a] - fingerprints[b]).mean() < min(_SAME, spread[a] / 8)
    )
