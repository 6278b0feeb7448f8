"""The mean and spread of each image and channel, in one pass."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.jit import kernel

RUN = 1 << 15  # so many squared bytes fit an int32


def normalizers(images: np.ndarray, threads: int) -> np.ndarray:
    """(N, C, 2): the mean, and 1 / std, or 0 for a flat channel."""
    count, height, _, channels = images.shape
    loop = moments_loop(channels, images.dtype == np.uint8)
    moments = functools.reduce(np.add, in_bands(loop, count * height, threads, images))
    finish_moments(images, moments)
    return moments


@kernel
def finish_moments(images: np.ndarray, moments: np.ndarray) -> None:
    count, height, width, channels = images.shape
    for n in range(count):
        for c in range(channels):
            mean = moments[n, c, 0] / (height * width)
            variance = moments[n, c, 1] / (height * width) - mean * mean
            moments[n, c, 0] = mean + images[n, 0, 0, c]
            moments[n, c, 1] = 0.0 if variance <= 0 else 1 / np.sqrt(variance)


@functools.cache
def moments_loop(channels: int, is_bytes: bool) -> Any:
    def sum_moments(start: int, stop: int, images: np.ndarray) -> np.ndarray:
        """Sums and sums of squares, measured from the first pixel so that a flat channel gives exact zeros."""
        count, height, width, _ = images.shape
        moments = np.zeros((count, channels, 2))
        flat = images.reshape(-1)
        for n in range(start // height, (stop - 1) // height + 1):
            end = min(stop, (n + 1) * height) * width
            for at in range(max(start, n * height) * width, end, RUN):
                for c in range(channels):
                    run, pixels, first = flat[at * channels + c :], min(end - at, RUN), images[n, 0, 0, c]
                    if is_bytes:
                        whole_sum = whole_squares = np.int32(0)
                        for i in range(pixels):
                            step = np.int16(np.int16(run[i * channels]) - np.int16(first))
                            whole_sum = np.int32(whole_sum + step)
                            whole_squares = np.int32(whole_squares + step * step)
                        linear, squares = float(whole_sum), float(whole_squares)
                    else:
                        linear = squares = 0.0
                        for i in range(pixels):
                            difference = np.float64(run[i * channels]) - first
                            linear += difference
                            squares += difference * difference
                    moments[n, c, 0] += linear
                    moments[n, c, 1] += squares
        return moments

    return kernel(sum_moments, any_order=True)
