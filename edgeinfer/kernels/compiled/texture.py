"""Local binary patterns. The rows around the current one are kept in a ring of lines with their edges repeated."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from edgeinfer.kernels import tables
from edgeinfer.kernels.compiled import simd
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.jit import inlined, kernel

LANES = 64
CIRCLE_LANES = 32


def lbp(images: np.ndarray, uniform: bool, out: np.ndarray, threads: int) -> None:
    in_bands(square_codes, images.shape[0] * images.shape[1], threads, images, uniform, out)


def lbp_circular(images: np.ndarray, points: int, radius: float, uniform: bool, out: np.ndarray, threads: int) -> None:
    pixels, shares = tables.circle_taps(points, radius)
    rows = images.shape[0] * images.shape[1]
    in_bands(circle_codes, rows, threads, images, math.ceil(radius), pixels, shares, uniform, out)


def count_codes(codes: np.ndarray, bins: int, threads: int) -> np.ndarray:
    return functools.reduce(np.add, in_bands(count_rows, codes.shape[0] * codes.shape[1], threads, codes, bins))


@inlined
def _make_ring(images: np.ndarray, reach: int, dtype: Any) -> tuple[np.ndarray, int]:
    """The ring, and where the first pixel stands in each of its lines."""
    origin = (reach * images.shape[3] + LANES) // LANES * LANES
    length = (images.shape[2] * images.shape[3] + LANES - 1) // LANES * LANES
    return np.empty((2 * reach + 1, length + 2 * origin), dtype), origin


@inlined
def _turn_ring(
    ring: np.ndarray, origin: int, starts: np.ndarray, images: np.ndarray, index: int, is_first: bool, dtype: Any
) -> None:
    """Bring in the rows around row `index` of the batch, and set `starts` to where each begins, from the top."""
    _, height, width, channels = images.shape
    size, length, y = len(ring), width * channels, index % height
    reach = size // 2
    if is_first:
        for line in range(size):
            starts[line] = line * ring.shape[1] + origin
    for step in range(-reach if is_first or y == 0 else reach, reach + 1):
        at = starts[0]
        for line in range(size - 1):
            starts[line] = starts[line + 1]
        starts[size - 1] = at
        row = index - y + min(max(y + step, 0), height - 1)
        for i in range(0, length, LANES):
            simd.store_unchecked(ring, at + i, simd.convert(simd.load(images, row * length + i, LANES), dtype))
        for c in range(channels):
            left = simd.convert(simd.load_unchecked(images, row * length + c, 1), dtype)
            right = simd.convert(simd.load_unchecked(images, (row + 1) * length - channels + c, 1), dtype)
            for beyond in range(reach):
                simd.store_unchecked(ring, at - (beyond + 1) * channels + c, left)
                simd.store_unchecked(ring, at + length + beyond * channels + c, right)


@inlined
def _uniform(codes: Any, points: int) -> Any:
    turned = (codes >> 1) | ((codes & 1) << (points - 1))
    return simd.where(simd.count_ones(codes ^ turned) > 2, points + 1, simd.count_ones(codes))


@inlined
def _bit(ring: np.ndarray, neighbour: int, centre: Any, value: int) -> Any:
    return simd.where(simd.load_unchecked(ring, neighbour, LANES) >= centre, simd.full(LANES, value, np.uint8), 0)


@kernel
def square_codes(start: int, stop: int, images: np.ndarray, uniform: bool, out: np.ndarray) -> None:
    channels = images.shape[3]
    length = images.shape[2] * channels
    ring, origin = _make_ring(images, 1, images.dtype)
    starts = np.empty(3, np.intp)
    for index in range(start, stop):
        _turn_ring(ring, origin, starts, images, index, index == start, images.dtype)
        above, level, below = starts[0], starts[1], starts[2]
        for i in range(0, length, LANES):
            centre = simd.load_unchecked(ring, level + i, LANES)
            codes = _bit(ring, level + i + channels, centre, 1)
            codes |= _bit(ring, above + i + channels, centre, 2)
            codes |= _bit(ring, above + i, centre, 4)
            codes |= _bit(ring, above + i - channels, centre, 8)
            codes |= _bit(ring, level + i - channels, centre, 16)
            codes |= _bit(ring, below + i - channels, centre, 32)
            codes |= _bit(ring, below + i, centre, 64)
            codes |= _bit(ring, below + i + channels, centre, 128)
            simd.store(out, index * length + i, _uniform(codes, 8) if uniform else codes, length - i)


@kernel
def circle_codes(
    start: int,
    stop: int,
    images: np.ndarray,
    reach: int,
    pixels: np.ndarray,
    shares: np.ndarray,
    uniform: bool,
    out: np.ndarray,
) -> None:
    channels, points = images.shape[3], len(shares)
    length = images.shape[2] * channels
    ring, origin = _make_ring(images, reach, np.float32)
    starts = np.empty(len(ring), np.intp)
    corners = np.empty((points, 4), np.intp)
    for index in range(start, stop):
        _turn_ring(ring, origin, starts, images, index, index == start, np.float32)
        for point in range(points):
            for corner in range(4):
                corners[point, corner] = starts[reach + pixels[point, corner, 0]] + pixels[point, corner, 1] * channels
        for i in range(0, length, CIRCLE_LANES):
            centre = simd.load_unchecked(ring, starts[reach] + i, CIRCLE_LANES)
            codes = simd.full(CIRCLE_LANES, 0, np.uint32)
            for point in range(points):
                rise = simd.load_unchecked(ring, corners[point, 0] + i, CIRCLE_LANES) - centre
                if shares[point, 0] != 1:
                    rise *= shares[point, 0]
                    for corner in range(1, 4):
                        neighbour = simd.load_unchecked(ring, corners[point, corner] + i, CIRCLE_LANES)
                        rise += (neighbour - centre) * shares[point, corner]
                codes |= simd.where(rise >= 0, simd.full(CIRCLE_LANES, 1 << point, np.uint32), 0)
            if uniform:
                codes = _uniform(codes, points)
            simd.store(out, index * length + i, simd.convert(codes, out.dtype), length - i)


@kernel
def count_rows(start: int, stop: int, codes: np.ndarray, bins: int) -> np.ndarray:
    """Counts, (N, C, bins + 1). The last bin takes every code that is too large."""
    count, height, width, channels = codes.shape
    counts = np.zeros((count, channels, bins + 1), np.int64)
    for index in range(start, stop):
        n, y = index // height, index % height
        for c in range(channels):
            row, tally = codes[n, y], counts[n, c]
            for x in range(width):
                tally[np.uintp(min(np.intp(row[x, c]), bins))] += 1
    return counts
