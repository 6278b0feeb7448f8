"""Whether a picture is like those that a model was trained on, by its colours and its texture at several scales.

A network's own score cannot say: it gives any picture a label, often a sure one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeinfer.runtime.scale import resized

UNLIKE = "it is unlike the training images"
_SIDE, _SCALES = 64, 4
_OPPONENTS = np.array([[1, 1, 1], [3, -3, 0], [1.5, 1.5, -3]], np.float32) / 3  # brightness, red and yellow
_FEATURES = 3 * (2 + _SCALES) + 3
# Added to each feature's spread, so that few or very similar images do not make every other one strange.
_LEAST_SPREAD = 0.03
_USUAL_SHARE, _MARGIN = 0.98, 1.25


def describe(rgb: np.ndarray) -> np.ndarray:
    planes = np.tensordot(_OPPONENTS, resized(rgb, (_SIDE, _SIDE)), (1, 2))
    flat = planes.reshape(3, -1)
    centred = flat - (mean := flat.mean(1))[:, None]
    covariance = centred @ centred.T / flat.shape[1]
    spread = np.sqrt(covariance.diagonal()) + 1
    features = [mean / 64, np.log(spread), (covariance / np.outer(spread, spread))[(0, 0, 1), (1, 2, 2)]]
    for _ in range(_SCALES):
        top, bottom = planes[:, ::2], planes[:, 1::2]
        down, planes = top - bottom, top + bottom
        across, planes = planes[..., ::2] - planes[..., 1::2], (planes[..., ::2] + planes[..., 1::2]) / 4
        features.append(np.log(np.abs(down).mean((1, 2)) + np.abs(across).mean((1, 2)) / 2 + 1))
    return np.concatenate(features)


@dataclass(frozen=True)
class Novelty:
    centre: list[float]
    whitening: list[list[float]]
    """Scaled so that a distance of 1 is the limit."""

    def __post_init__(self) -> None:
        if np.array([self.centre, *self.whitening], float).shape != (_FEATURES + 1, _FEATURES):
            raise ValueError("its record of the training images has the wrong shape")

    @classmethod
    def fitted(cls, train: Sequence[np.ndarray], held: Sequence[np.ndarray]) -> Novelty:
        """From descriptions. Images that were held out show how far a new one of the same kind may lie."""
        centre = np.mean(train, 0)
        floor = _LEAST_SPREAD**2 * (1 + 10 * _FEATURES / len(train))
        covariance = np.cov(np.array(train, float).T, ddof=0) + floor * np.eye(_FEATURES)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance))
        usual = [np.linalg.norm((np.array(part) - centre) @ whitening.T, axis=1) for part in (train, held) if len(part)]
        limit = _MARGIN * max(_FEATURES**0.5, *(np.quantile(part, _USUAL_SHARE) for part in usual))
        return cls(centre.astype(float).round(5).tolist(), (whitening / limit).round(5).tolist())

    def distance(self, rgb: np.ndarray) -> float:
        return float(np.linalg.norm(np.dot(self.whitening, describe(rgb) - self.centre)))
