"""Every kernel in plain NumPy: the tests' oracle, and the path that runs where Numba does not install.

Arguments are already checked, images are (N, H, W, C), and results are written to `out`.
"""

from __future__ import annotations

import numpy as np

from edgeinfer.kernels import tables


def resize_normalize(images: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    for image, planes in zip(images, out, strict=True):
        for channel, plane in enumerate(planes):
            rows = _area_average(image[:, :, channel], plane.shape[0])
            plane[...] = _area_average(rows.T, plane.shape[1]).T
            plane *= gain[channel]
            plane += offset[channel]


def _area_average(plane: np.ndarray, height: int) -> np.ndarray:
    if len(plane) == height:
        return plane
    plane = np.ascontiguousarray(plane)
    rows, shares = tables.area_taps(len(plane), height)
    total = plane[rows[:, 0]] * shares[:, :1]
    for tap in range(1, rows.shape[1]):
        total += plane[rows[:, tap]] * shares[:, tap, None]
    return total
