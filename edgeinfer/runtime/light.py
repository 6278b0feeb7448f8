"""Evens out dim and tinted light. A picture in good white light is left as it is."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

_BRIGHT, _MOST_GAIN = 0.85, 3.5  # for the picture's bright parts
_MIDDLE, _LEAST_GAMMA = 0.25, 0.6  # for its median
_WHITE_ENOUGH = 0.8  # a channel's share of the strongest, from which it is not a tint
_SAMPLES = 48  # along the picture's shorter side


@dataclass(frozen=True)
class Illumination:
    mixing: np.ndarray
    """(3, 3), from a row of RGB in 0 to 255 to one in 0 to 1."""
    gamma: float

    @classmethod
    def of(cls, rgb: np.ndarray) -> Illumination:
        step = max(1, min(rgb.shape[:2]) // _SAMPLES)
        sample = rgb[::step, ::step].reshape(-1, 3)
        # Not the very brightest, which may be the lamp itself.
        tops = np.sort(sample, 0, kind="stable")[int(0.97 * len(sample))] / 255 + 0.004
        strength = np.minimum(tops / tops.max() / _WHITE_ENOUGH, 1)
        # A channel that the lamp starves is mostly noise, so it is filled from the others and not amplified.
        grey = strength / (strength**2).sum()
        mixing = np.eye(3) + np.outer(grey, 1 - strength)
        mixing *= min(max(_BRIGHT / tops.max(), 1), _MOST_GAIN) / 255
        median = min(max(float(np.median(sample @ mixing.mean(1))), 0.01), _MIDDLE)
        return cls(mixing.astype(np.float32), max(math.log(_MIDDLE) / math.log(median), _LEAST_GAMMA))

    def evened(self, pixels: np.ndarray) -> np.ndarray:
        """uint8 (..., 3) to float32 in 0 to 1."""
        levels = np.minimum(pixels.astype(np.float32) @ self.mixing, 1)
        return levels if self.gamma == 1 else np.power(levels, np.float32(self.gamma), out=levels)
