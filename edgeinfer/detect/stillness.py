"""Which places look as they did minutes ago. Up close a cable is like a loop of filament, but a failure is new."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

_KEPT_EVERY, _OLD_ENOUGH, _MOST_KEPT = 60.0, 150.0, 6  # seconds, seconds and pictures
_SAMPLES = 4  # along each side of a place
_ALIKE = 0.85  # the correlation over a place and its neighbours, which exposure does not change


class Stillness:
    def __init__(self) -> None:
        self._kept: list[tuple[float, Image.Image]] = []

    def remember(self, rgb: np.ndarray, seconds: float) -> None:
        if not self._kept or abs(seconds - self._kept[-1][0]) >= _KEPT_EVERY:
            self._kept = [*self._kept[1 - _MOST_KEPT :], (seconds, _grey(rgb))]

    def unchanged(self, rgb: np.ndarray, seconds: float, shape: tuple[int, ...]) -> np.ndarray:
        """Several pictures are compared, since the head may hide a place in one. Early on, only the first is."""
        earlier = [picture for at, picture in self._kept if seconds - at >= _OLD_ENOUGH]
        now, found = _surroundings(_grey(rgb), shape), np.zeros(shape, bool)
        for picture in earlier or [picture for _, picture in self._kept[:1]]:
            found |= (now * _surroundings(picture, shape)).sum(2) > _ALIKE
        return found


def _grey(rgb: np.ndarray) -> Image.Image:
    return Image.fromarray(np.ascontiguousarray(rgb)).convert("L")


def _surroundings(picture: Image.Image, shape: tuple[int, ...]) -> np.ndarray:
    """For each place, the levels of it and its neighbours, with a mean of 0 and a length of 1."""
    small = np.asarray(picture.resize((_SAMPLES * shape[1], _SAMPLES * shape[0]), Image.Resampling.BOX), np.float32)
    windows = sliding_window_view(np.pad(small, _SAMPLES, "edge"), (3 * _SAMPLES,) * 2)[::_SAMPLES, ::_SAMPLES]
    levels = windows.reshape(*shape, -1) - windows.mean((2, 3))[..., None]
    return levels / (np.linalg.norm(levels, axis=2, keepdims=True) + 1e-3)
