"""The float32 Gaussian, and ACSF, which is the same loop with a gain and an offset for each channel.

Rows are blended down into lines, a tile of rows at a time, so that one read of a pixel serves several of them. The
same loop blends those lines across, a little behind, which keeps memory reads, arithmetic and writes all busy at once.
Only a stretch of each line is kept, so that it stays in the first-level cache.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgeinfer.kernels import tables
from edgeinfer.kernels.compiled import simd, windows
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.contrast import normalizers
from edgeinfer.kernels.compiled.jit import inlined, kernel

LANES = 16
TILE_ROWS = 8
STRETCH = 128


def gaussian(images: np.ndarray, size: int, sigma: float, out: np.ndarray, threads: int) -> None:
    _smooth(images, size, sigma, True, _unchanged_levels(len(images), images.shape[3]), out, threads)


@functools.lru_cache(maxsize=16)
def _unchanged_levels(count: int, channels: int) -> np.ndarray:
    return np.tile([0.0, 1.0], (count, channels, 1))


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
    head = (margin + channels + LANES - 1) // LANES * LANES  # room for the padding, and for the pixels that it mirrors
    lag = head + LANES  # how far blending across is behind blending down
    stretch = STRETCH + 2 * lag
    pitch = stretch + 3 * lag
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
        lines = np.zeros(TILE_ROWS * pitch + LANES, np.float32)
        lines = lines[-np.int64(lines.ctypes.data) % simd.CACHE_LINE // 4 :]
        # A centre weight of 1 saves a multiplication in each direction. The gain makes up for it.
        centre = np.float64(weights[reach])
        ratios = np.empty(size, np.float32)
        for tap in range(size):
            ratios[tap] = weights[tap] / centre
        taps = windows.load(ratios, 0, 1, 1, size)
        gains, offsets = np.empty(pattern, np.float32), np.empty(pattern, np.float32)

        def make_room(i: int, origin: int) -> int:
            """When the stretch is full, move what is still needed to its start. Returns the new origin."""
            if origin + i <= stretch:
                return origin
            for r in range(TILE_ROWS):
                for k in range(0, head + lag, LANES):
                    kept = simd.load_unchecked(lines, r * pitch + origin + i - head - lag + k, LANES)
                    simd.store_unchecked(lines, r * pitch + k, kept)
            return head + lag - i

        def blend_tile_down(index: int, i: int, origin: int) -> None:
            at = (index - reach) * length + i
            window = windows.load(images, at, length, LANES, size)
            simd.store_unchecked(lines, origin + i, windows.blend(window, taps))
            for r in range(1, TILE_ROWS):
                newest = simd.load_unchecked(images, at + (r + size - 1) * length, LANES)
                window = windows.slide(window, simd.convert(newest, np.float32))
                simd.store_unchecked(lines, r * pitch + origin + i, windows.blend(window, taps))

        def blended_across(r: int, x: int, origin: int) -> Any:
            return windows.blend(windows.load(lines, r * pitch + origin + x - margin, channels, LANES, size), taps)

        index = start
        while index < stop:
            n, y = index // height, index % height
            if index == start or y == 0:
                for i in range(pattern):
                    mean, gain = levels[n, i % channels, 0], levels[n, i % channels, 1]
                    gains[i], offsets[i] = gain * centre * centre, -mean * gain

            # A tile reads a little past the end of its last row, so there must be one more below.
            is_tile = reach <= y < height - TILE_ROWS - reach and index + TILE_ROWS <= stop and length >= LANES
            count, inside = TILE_ROWS if is_tile else 1, 1.0
            for tap in range(size):
                inside -= weights[tap] if rows[y + tap] < 0 else 0
            origin = head  # where the row's first pixel stands, or would stand, in its line

            i = 0
            while i < length + lag:
                if i < length:
                    origin = make_room(i, origin)
                    if is_tile:
                        blend_tile_down(index, i, origin)
                    else:
                        total = simd.full(LANES, 0, np.float32)
                        for tap in range(size):
                            if rows[y + tap] >= 0:
                                pixels = simd.load(images, (n * height + rows[y + tap]) * length + i, LANES)
                                total = simd.fma(simd.convert(pixels, np.float32), ratios[tap], total)
                        simd.store_unchecked(lines, origin + i, total)
                elif i < length + LANES:
                    _pad(lines, origin, pitch, count, columns, width, reach, levels[n], inside / centre)
                if i == lag:
                    _pad(lines, origin, pitch, count, columns, -reach, reach, levels[n], inside / centre)

                if i >= lag:
                    x = i - lag
                    scale = simd.load_unchecked(gains, x % channels, LANES)
                    shift = simd.load_unchecked(offsets, x % channels, LANES) * inside
                    for r in range(count):
                        result = simd.fma(blended_across(r, x, origin), scale, shift)
                        simd.store(out, (index + r) * length + x, result, length - x)
                i += LANES

                # The same steps without their special cases, until the end of the row.
                if is_tile and i > lag:
                    while i < length:
                        origin = make_room(i, origin)
                        blend_tile_down(index, i, origin)
                        x = i - lag
                        scale = simd.load_unchecked(gains, x % channels, LANES)
                        shift = simd.load_unchecked(offsets, x % channels, LANES)
                        for r in range(TILE_ROWS):
                            result = simd.fma(blended_across(r, x, origin), scale, shift)
                            simd.store_unchecked(out, (index + r) * length + x, result)
                            simd.prefetch(out, (index + r) * length + x + LANES)
                            simd.prefetch(images, (index + r + reach) * length + i + 2 * LANES)
                        i += LANES
            index += count

    return smooth_floats


@inlined
def _pad(
    lines: np.ndarray,
    origin: int,
    pitch: int,
    count: int,
    columns: np.ndarray,
    first: int,
    reach: int,
    levels: np.ndarray,
    weight: float,
) -> None:
    """Fill `reach` pixels outside the image, from column `first` on: with a mirror image, or else with the mean."""
    channels = len(levels)
    for x in range(first, first + reach):
        column = columns[x + reach]
        for c in range(channels):
            mean = np.float32(levels[c, 0] * weight)
            for at in range(origin + c, origin + c + count * pitch, pitch):
                lines[np.uintp(at + x * channels)] = lines[np.uintp(at + column * channels)] if column >= 0 else mean
