"""A detector gives a score map: a logit for each place in the picture. This is how that becomes one score."""

from __future__ import annotations

import functools
import math

import numpy as np

# One odd place is a speck or a reflection; a tangle covers several.
TOP_PLACES = 3


def pool(score_map: np.ndarray) -> float:
    highest = np.sort(score_map, axis=None)[-TOP_PLACES:].tolist()
    return float(sum(highest) / len(highest))


def regridded(grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """With its last two axes brought to `shape`, each place taking the nearest one's value."""
    if grid.shape[-2:] == shape:
        return grid
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(grid.shape[-2:], shape, strict=True)
    )
    return grid[..., rows[:, None], columns]


def stretched(grid: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Brought to `shape` smoothly, so that a peak stays a peak."""
    down, across = (_linear_shares(old, new) for old, new in zip(grid.shape, shape, strict=True))
    return down @ grid @ across.T


@functools.lru_cache(maxsize=16)
def _linear_shares(old: int, new: int) -> np.ndarray:
    centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
    return np.maximum(1 - np.abs(centres[:, None] - np.arange(old)), 0).astype(np.float32)


def widened(grid: np.ndarray) -> np.ndarray:
    """Each place takes the highest value of itself and its eight neighbours."""
    for _ in range(2):
        wider = grid.copy()
        np.maximum(wider[1:], grid[:-1], out=wider[1:])
        np.maximum(wider[:-1], grid[1:], out=wider[:-1])
        grid = wider.T
    return grid


def merged(coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    """The higher of two looks at each of the finer one's places."""
    # Enlarging turns one place into several, which must not change the score.
    enlarged = np.minimum(regridded(coarse, fine.shape), score := pool(coarse))
    enlarged.flat[np.argsort(enlarged, axis=None)[-TOP_PLACES:]] = score
    return np.maximum(enlarged, fine)


def probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def logit_of(chance: float) -> float:
    chance = min(max(chance, 1e-6), 1 - 1e-6)
    return math.log(chance / (1 - chance))


def place_head(features: np.ndarray, logits: np.ndarray, *, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """The stage that teaching adds: a linear correction of each place's logit, from that place's features."""
    return logits + np.tensordot(weights, features[0], 1) + bias
