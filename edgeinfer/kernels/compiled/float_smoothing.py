"""The float32 Gaussian, and ACSF, which is the same loop with a gain and an offset for each channel.

Rows are blended down into lines, a tile of rows at a time, so that one read of a pixel serves several of them. The
same loop blends those lines across, a little behind, which keeps memory reads, arithmetic and writes all busy at once.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgeinfer.kernels import tables
from edgeinfer.kernels.compiled import simd, windows
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.contrast import normalizers
from edgeinfer.kernels.compiled.jit import kernel

LANES = 16
TILE_ROWS = 4


def gaussian(images: np.ndarray, size: int, sigma: float, out: np.ndarray, threads: int) -> None:
    unchanged = np.zeros((len(images), images.shape[3], 2))
    unchanged[:, :, 1] = 1
    _smooth(images, size, sigma, True, unchanged, out, threads)


def acsf(images: np.ndarray, size: int, sigma: float, out: np.ndarray, threads: int) -> None:
    _smooth(images, size, sigma, False, normalizers(images, threads), out, threads)


def _smooth(
    images: np.ndarray, size: int, sigma: float, mirror: bool, levels: np.ndarray, out: np.ndarray, threads: int
) -> None:
    """Smooth (pixel - mean) * gain, where `levels` holds the mean and gain of each image and channel."""
    count, height, width, channels = images.shape
    rows, columns = tables.padded_axis(height, size // 2, mirror), tables.padded_axis(width, size // 2, mirror)
    weights = tables.gaussian_weights(size, sigma)
    in_bands(smoothing_loop(size, channels), count * height, threads, images, rows, columns, weights, levels, out)


@functools.cache
def smoothing_loop(size: int, channels: int) -> Any:
    reach = size // 2
    margin = reach * channels
    head = (margin + LANES - 1) // LANES * LANES  # whole vectors that need the padding at the start of a line
    lag = head + 2 * LANES  # long enough for a store to have left the queue before it is loaded
    pattern = channels + LANES

    @kernel
    def smooth_floats(
        start: int,
        stop: int,
        images: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        weights: np.ndarray,
        levels: np.ndarray,
        out: np.ndarray,
    ) -> None:
        _, height, width, _ = images.shape
        length = width * channels
        pitch = (head + length + head + 2 * LANES) // LANES * LANES
        lines = np.zeros(TILE_ROWS * pitch, np.float32)
        # A centre weight of 1 saves a multiplication in each direction. The gain makes up for it.
        centre = np.float64(weights[reach])
        ratios = np.empty(size, np.float32)
        for tap in range(size):
            ratios[tap] = weights[tap] / centre
        taps = windows.load(ratios, 0, 1, 1, size)
        gains, offsets = np.empty(pattern, np.float32), np.empty(pattern, np.float32)

        index = start
        while index < stop:
            n, y = index // height, index % height
            if index == start or y == 0:
                for i in range(pattern):
                    mean, gain = levels[n, i % channels, 0], levels[n, i % channels, 1]
                    gains[i], offsets[i] = gain * centre * centre, -mean * gain

            # A tile reads a little past the end of its last row, so there must be one more below.
            if reach <= y < height - TILE_ROWS - reach and index + TILE_ROWS <= stop and length >= LANES:
                count, inside, finished = TILE_ROWS, 1.0, head
                for i in range(0, length, LANES):
                    at = (index - reach) * length + i
                    window = windows.load(images, at, length, LANES, size)
                    simd.store_unchecked(lines, head + i, windows.blend(window, taps))
                    for r in range(1, TILE_ROWS):
                        newest = simd.load_unchecked(images, at + (r + size - 1) * length, LANES)
                        window = windows.slide(window, simd.convert(newest, np.float32))
                        simd.store_unchecked(lines, r * pitch + head + i, windows.blend(window, taps))
                    if i >= head + lag:
                        scale = simd.load_unchecked(gains, finished % channels, LANES)
                        shift = simd.load_unchecked(offsets, finished % channels, LANES)
                        for r in range(TILE_ROWS):
                            window = windows.load(lines, r * pitch + head + finished - margin, channels, LANES, size)
                            result = simd.fma(windows.blend(window, taps), scale, shift)
                            simd.store_unchecked(out, (index + r) * length + finished, result)
                        finished += LANES
            else:
                count, inside, finished = 1, 0.0, head
                for tap in range(size):
                    inside += weights[tap] if rows[y + tap] >= 0 else 0
                for i in range(0, length, LANES):
                    total = simd.full(LANES, 0, np.float32)
                    for tap in range(size):
                        if rows[y + tap] >= 0:
                            pixels = simd.load(images, (n * height + rows[y + tap]) * length + i, LANES)
                            total = simd.fma(simd.convert(pixels, np.float32), ratios[tap], total)
                    simd.store_unchecked(lines, head + i, total)

            # What is left: the ends of each line. Outside the image stands a mirror image, or else the mean.
            for r in range(count):
                origin = r * pitch + head
                for step in range(2 * reach):
                    x = step - reach if step < reach else width + step - reach
                    for c in range(channels):
                        if columns[x + reach] >= 0:
                            lines[origin + x * channels + c] = lines[origin + columns[x + reach] * channels + c]
                        else:
                            lines[origin + x * channels + c] = levels[n, c, 0] * inside / centre
                i = 0 if head else finished
                while i < length:
                    window = windows.load(lines, origin + i - margin, channels, LANES, size)
                    scale = simd.load_unchecked(gains, i % channels, LANES)
                    shift = simd.load_unchecked(offsets, i % channels, LANES) * inside
                    result = simd.fma(windows.blend(window, taps), scale, shift)
                    simd.store(out, (index + r) * length + i, result, length - i)
                    i = finished if i + LANES == head else i + LANES
            index += count

    return smooth_floats
