"""Whether a picture shows enough to be judged at all."""

from __future__ import annotations

import numpy as np

_DARK = 28  # out of 255, for the brightest hundredth of the picture
_BLOWN_OUT = 0.7  # share of pixels
_BLANK = 3.0  # standard deviation
_BLURRED = 0.15  # the sharpest edges' curvature, against the picture's contrast


def why_unusable(rgb: np.ndarray) -> str | None:
    step = max(1, min(rgb.shape[:2]) // 80)
    sample = rgb[::step, ::step]
    red, green, blue = sample.transpose(2, 0, 1)
    # The brightest channel, because an enclosure lit by red or blue LEDs alone is not dark.
    light = np.maximum(np.maximum(red, green), blue)
    if np.count_nonzero(light >= _DARK) < 0.01 * light.size:
        return "too dark"
    if np.count_nonzero(np.minimum(np.minimum(red, green), blue) >= 248) > _BLOWN_OUT * light.size:
        return "overexposed"
    grey = (red.astype(np.float32) + green + blue) / 3
    contrast = float(grey.std())
    if contrast < _BLANK or min(grey.shape) < 8:
        return "blank, or the lens is covered"
    return "out of focus" if sharpness(grey) < _BLURRED * contrast else None


def sharpness(grey: np.ndarray) -> float:
    curvature = np.abs(
        grey[1:-1, 1:-1] - (grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]) / 4
    ).ravel()
    rank = int(0.995 * (len(curvature) - 1))
    return float(np.partition(curvature, rank)[rank])
