"""A heat map for a classifier that gives none: how far its score falls when each part is hidden."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from edgeinfer.runtime.prediction import Prediction
from edgeinfer.runtime.scale import resized
from edgeinfer.runtime.score_map import logit_of

_GRID, _COVERED, _SIDE = 8, 2, 512  # places along a side; those hidden at once; pixels
_LEAST_FALL, _STRONGEST = 0.05, 3.0  # logits


def explained(
    found: Prediction, rgb: np.ndarray, judge: Callable[[np.ndarray], Prediction], level: float
) -> Prediction:
    """The map is for the label given. It is above `level` where hiding costs over half of what it costs anywhere."""
    rgb = resized(rgb, tuple(min(_SIDE, max(_GRID, side)) for side in rgb.shape[:2]))
    plain, whole = np.median(rgb, (0, 1)).astype(np.uint8), logit_of(judge(rgb).scores[found.label])
    falls = np.zeros((_GRID, _GRID))
    for corner in itertools.product(range(_GRID - _COVERED + 1), repeat=2):
        hidden, places = rgb.copy(), tuple(slice(at, at + _COVERED) for at in corner)
        rows, columns = (
            slice(at.start * side // _GRID, at.stop * side // _GRID)
            for at, side in zip(places, rgb.shape, strict=False)
        )
        hidden[rows, columns] = plain
        falls[places] += whole - logit_of(judge(hidden).scores[found.label])
    return replace(found, places=level + _STRONGEST * (2 * falls / max(falls.max(), _LEAST_FALL) - 1))
