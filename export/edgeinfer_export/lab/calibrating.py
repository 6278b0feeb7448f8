"""From a network's margins to honest scores, and the threshold for a wanted sensitivity."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize
from torch import nn

from edgeinfer_export.lab.measures import probabilities

_BIAS_SPREAD = 1.0  # logits, believed beforehand: a handful of images must not move the threshold far


@dataclass(frozen=True)
class Calibration:
    gain: float
    bias: np.ndarray

    @classmethod
    def fitted(cls, margins: np.ndarray, truth: np.ndarray) -> Calibration:
        """Classes weigh the same, or a rare one would never be given. Soft targets keep it finite (Platt, 1999)."""
        margins, counts, doubt = margins.astype(float), np.bincount(truth), 1 / (len(truth) + 2)
        worth, spread = 1 / (counts[truth] * np.count_nonzero(counts)), margins.std() + 1e-9

        def unpacked(values: np.ndarray) -> Calibration:
            return cls(math.exp(values[0]) / spread, values[1:])

        def loss(values: np.ndarray) -> float:
            logs = np.log(unpacked(values).scores(margins) + 1e-300)
            fit = worth @ ((1 - doubt) * logs[np.arange(len(truth)), truth] + doubt * logs.mean(1))
            return float(np.square(values[1:] / _BIAS_SPREAD).sum() / (2 * len(truth)) - fit)

        bounds = [(-5, 5)] + [(-50, 50)] * margins.shape[1]
        return unpacked(optimize.minimize(loss, np.zeros(len(bounds)), bounds=bounds, tol=1e-12).x)

    def scores(self, margins: np.ndarray) -> np.ndarray:
        return probabilities(self.gain * margins + self.bias)

    def layer(self) -> nn.Module:
        return _Affine(self)


class _Affine(nn.Module):
    def __init__(self, calibration: Calibration) -> None:
        super().__init__()
        self.gain, self.bias = calibration.gain, torch.from_numpy(calibration.bias).float()

    def forward(self, margins: torch.Tensor) -> torch.Tensor:
        return margins * self.gain + self.bias


def threshold_for(sensitivity: float, positives: np.ndarray) -> float:
    """Just under the score that a new positive image falls below no more often than is allowed."""
    missed = max(1, math.floor((1 - sensitivity) * (len(positives) + 1) + 1e-9))
    score = float(np.clip(np.sort(positives)[missed - 1], 1e-5, 1 - 1e-5))
    return 1 / (1 + 1.01 * (1 - score) / score)


def positives_needed(sensitivity: float) -> int:
    return math.ceil(sensitivity / (1 - sensitivity) - 1e-9)
