"""A detector gives a logit for each place in the picture. This is how those become one score."""

from __future__ import annotations

import math

import numpy as np

# One odd place is a speck or a reflection; a tangle covers several.
TOP_PLACES = 3


def pool(places: np.ndarray) -> float:
    return float(np.sort(places, axis=None)[-TOP_PLACES:].mean())


def probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def logit_of(chance: float) -> float:
    chance = min(max(chance, 1e-6), 1 - 1e-6)
    return math.log(chance / (1 - chance))


def place_head(features: np.ndarray, places: np.ndarray, *, weights: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """The stage that teaching adds: a linear correction of each place's logit, from that place's features."""
    return places + np.tensordot(weights, features[0], 1) + bias
