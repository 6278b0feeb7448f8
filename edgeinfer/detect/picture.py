"""Whether a picture shows enough to be judged at all."""

from __future__ import annotations

import math

import numpy as np

_DARK, _DIM = 28, 110  # out of 255, for the brightest hundredth of the picture
_BLOWN_OUT = 0.7  # share of pixels
_BLANK = 3.0  # standard deviation
# Curvature against the picture's contrast: of its sharpest edges, and of its smoothest quarter.
_BLURRED, _GRAINY = 0.15, 0.08
_FLAT, _SHADED = 0.7, 0.01  # shares of a card's pixels: at least, and at most

PLACEHOLDER = "a placeholder such as NO SIGNAL: the streamer has lost its camera"


def _is_card(red: np.ndarray, green: np.ndarray, blue: np.ndarray) -> bool:
    """Lettering on a plain ground. Whatever a lens sees has shading, even on a black or a white ground."""
    if np.count_nonzero(green[:, 1:] == green[:, :-1]) < _FLAT * green.size:
        return False
    levels = (red.astype(np.int16) + green + blue) // 3
    ground = int(np.bincount(levels.ravel()).argmax())
    apart = np.abs(levels - ground)
    ink = int(apart.max())
    if ink < 35 or np.count_nonzero(apart <= 2) < 0.5 * green.size:
        return False
    rim = np.concatenate([apart[0], apart[-1], apart[:, 0], apart[:, -1]])
    between_lines = apart[apart.max(axis=1) <= 0.1 * ink]  # where a dark enclosure still shows faintly
    if np.count_nonzero(rim > 0.1 * ink) > 0.05 * rim.size:
        return False
    if np.count_nonzero(between_lines > 1) > 0.02 * between_lines.size:
        return False
    slope = np.abs(levels[1:, 1:] - levels[1:, :-1]) + np.abs(levels[1:, 1:] - levels[:-1, 1:])
    is_between = (apart[1:, 1:] > 0.1 * ink) & (apart[1:, 1:] < 0.75 * ink)
    return bool(np.count_nonzero(is_between & (slope > 0) & (slope < 0.15 * ink)) < _SHADED * green.size)


class Light:
    """A picture's levels, from about 80 of its rows."""

    def __init__(self, rgb: np.ndarray) -> None:
        step = max(1, min(rgb.shape[:2]) // 80)
        self._planes = np.ascontiguousarray(rgb[::step, ::step].transpose(2, 0, 1))
        self.white_share = np.count_nonzero(self._planes.min(0) >= 248) / self._planes[0].size

    def why_unusable(self) -> str | None:
        # The brightest channel, because an enclosure lit by red or blue LEDs alone is not dark.
        light = self._planes.max(0)
        if _is_card(*self._planes):
            return PLACEHOLDER
        if np.count_nonzero(light >= _DARK) < 0.01 * light.size:
            return "too dark"
        if self.white_share > _BLOWN_OUT:
            return "overexposed"
        sums = self._planes.sum(0, np.int16)  # whole numbers are quicker than grey levels would be
        contrast = float(sums.astype(np.float32).std()) / 3
        if contrast < _BLANK or min(sums.shape) < 8:
            return "blank, or the lens is covered"
        around = sums[:-2, 1:-1] + sums[2:, 1:-1] + sums[1:-1, :-2] + sums[1:-1, 2:]
        curvature, unit = np.abs(4 * sums[1:-1, 1:-1] - around), 12 * contrast
        is_dim = np.count_nonzero(light >= _DIM) < 0.01 * light.size
        # A sensor's grain in poor light can pass for strands.
        if is_dim and np.count_nonzero(curvature > math.floor(_GRAINY * unit)) > 0.75 * curvature.size:
            return "too dark"
        sharp = np.count_nonzero(curvature >= math.ceil(_BLURRED * unit))
        return "out of focus" if sharp < 0.005 * curvature.size else None


def why_unusable(rgb: np.ndarray) -> str | None:
    return Light(rgb).why_unusable()
