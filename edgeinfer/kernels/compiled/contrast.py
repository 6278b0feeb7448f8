"""The mean and spread of each image and channel, in one pass."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgeinfer.kernels.compiled import simd
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.jit import kernel

LANES = 64 if simd.HAS_WIDE_REGISTERS else 32
PAIRS = LANES // 2
RUN = 256 * LANES  # each lane's sum of so many pixels fits a uint16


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
            moments[n, c, 0] = mean if images.itemsize == 1 else mean + images[n, 0, 0, c]
            moments[n, c, 1] = 0.0 if variance <= 0 else 1 / np.sqrt(variance)


@functools.cache
def moments_loop(channels: int, is_bytes: bool) -> Any:
    span = LANES * channels

    @kernel
    def sum_moments(start: int, stop: int, images: np.ndarray) -> np.ndarray:
        """Sums and sums of squares. Floats are measured from the first pixel, so a flat channel gives exact zeros."""
        count, height, width, _ = images.shape
        moments = np.zeros((count, channels, 2))
        flat = images.reshape(-1)
        for n in range(start // height, (stop - 1) // height + 1):
            end = min(stop, (n + 1) * height) * width
            for first in range(max(start, n * height) * width, end, RUN):
                last = min(first + RUN, end)
                whole = last - (last - first) % LANES
                for c in range(channels):
                    origin = 0.0 if is_bytes else np.float64(images[n, 0, 0, c])
                    if is_bytes:
                        byte_sums, byte_squares = simd.full(LANES, 0, np.uint16), simd.full(PAIRS, 0, np.int32)
                        for i in range(first, whole, LANES):
                            pixels = simd.every(simd.load(images, i * channels + c, span), channels)
                            wide = simd.convert(pixels, np.int32)
                            byte_sums += simd.convert(pixels, np.uint16)
                            byte_squares += simd.group_sums(wide * wide, 2)
                        linear = simd.total(simd.convert(byte_sums, np.float64))
                        squares = simd.total(simd.convert(byte_squares, np.float64))
                    else:
                        sums = sums_of_squares = simd.full(PAIRS, 0, np.float64)
                        for i in range(first, whole, LANES):
                            pixels = simd.every(simd.load(images, i * channels + c, span), channels)
                            steps = simd.convert(pixels, np.float64) - origin
                            sums += simd.group_sums(steps, 2)
                            sums_of_squares += simd.group_sums(steps * steps, 2)
                        linear, squares = simd.total(sums), simd.total(sums_of_squares)
                    for i in range(whole, last):
                        step = flat[i * channels + c] - origin
                        linear, squares = linear + step, squares + step * step
                    moments[n, c, 0] += linear
                    moments[n, c, 1] += squares
        return moments

    return sum_moments
