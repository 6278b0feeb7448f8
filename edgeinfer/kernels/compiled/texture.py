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

LANES = 32
COPY_LANES = 128
TALLIES = 4  # neighbouring pixels often share a code, and one counter would make each wait for the last

# What is added to pixels on their way into the ring, in the ring's type. x86 compares only signed bytes in one step.
_SIGNED_BYTES, _FLOATS = np.array([-128], np.int8), np.zeros(1, np.float32)


def lbp(images: np.ndarray, uniform: bool, out: np.ndarray, threads: int) -> None:
    bias = _SIGNED_BYTES if images.dtype == np.uint8 else _FLOATS
    in_bands(square_loop(images.shape[3], uniform), images.shape[0] * images.shape[1], threads, images, bias, out)


def lbp_circular(images: np.ndarray, points: int, radius: float, uniform: bool, out: np.ndarray, threads: int) -> None:
    pixels, shares = tables.circle_taps(points, radius)
    rows = images.shape[0] * images.shape[1]
    in_bands(circle_codes, rows, threads, images, _FLOATS, math.ceil(radius), pixels, shares, uniform, out)


def count_codes(codes: np.ndarray, bins: int, threads: int) -> np.ndarray:
    loop = counting_loop(codes.shape[3], codes.dtype == np.uint8)
    return functools.reduce(np.add, in_bands(loop, codes.shape[0] * codes.shape[1], threads, codes, bins))


@inlined
def _make_ring(images: np.ndarray, reach: int, dtype: Any) -> tuple[np.ndarray, int]:
    """The ring, and where the first pixel stands in each of its lines."""
    origin = (reach * images.shape[3] + LANES) // LANES * LANES
    length = (images.shape[2] * images.shape[3] + COPY_LANES - 1) // COPY_LANES * COPY_LANES
    return np.empty((2 * reach + 1, length + 2 * origin), dtype), origin


@inlined
def _turn_ring(
    ring: np.ndarray,
    origin: int,
    starts: np.ndarray,
    images: np.ndarray,
    channels: int,
    index: int,
    is_first: bool,
    bias: np.ndarray,
) -> None:
    """Bring in the rows around row `index` of the batch, and set `starts` to where each begins, from the top."""
    _, height, width, _ = images.shape
    size, length, y = len(ring), width * channels, index % height
    reach, shift = size // 2, bias[0]
    if is_first:
        for line in range(size):
            starts[line] = line * ring.shape[1] + origin
    for step in range(-reach if is_first or y == 0 else reach, reach + 1):
        at = starts[0]
        for line in range(size - 1):
            starts[line] = starts[line + 1]
        starts[size - 1] = at
        row = index - y + min(max(y + step, 0), height - 1)
        for i in range(0, length, COPY_LANES):
            simd.store_unchecked(
                ring, at + i, simd.convert(simd.load(images, row * length + i, COPY_LANES), ring.dtype) + shift
            )
        for c in range(channels):
            left = simd.convert(simd.load_unchecked(images, row * length + c, 1), ring.dtype) + shift
            right = simd.convert(simd.load_unchecked(images, (row + 1) * length - channels + c, 1), ring.dtype) + shift
            for beyond in range(reach):
                simd.store_unchecked(ring, at - (beyond + 1) * channels + c, left)
                simd.store_unchecked(ring, at + length + beyond * channels + c, right)


@inlined
def _uniform(codes: Any, points: int) -> Any:
    turned = (codes >> 1) | ((codes & 1) << (points - 1))
    return simd.where(simd.count_ones(codes ^ turned) > 2, points + 1, simd.count_ones(codes))


@inlined
def _shift_in(darker: Any, ring: np.ndarray, neighbour: int, centre: Any) -> Any:
    """Halve `darker`, which is even, and set its top bit if the neighbour is below the centre."""
    is_darker = simd.where(simd.load_unchecked(ring, neighbour, LANES) >= centre, 0, simd.full(LANES, 255, np.uint8))
    return simd.average(darker, is_darker)


@functools.cache
def square_loop(channels: int, uniform: bool) -> Any:
    @kernel
    def square_codes(start: int, stop: int, images: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
        length = images.shape[2] * channels
        ring, origin = _make_ring(images, 1, bias.dtype)
        starts = np.empty(3, np.intp)
        for index in range(start, stop):
            _turn_ring(ring, origin, starts, images, channels, index, index == start, bias)
            above, level, below = starts[0], starts[1], starts[2]
            for i in range(0, length, LANES):
                centre = simd.load_unchecked(ring, level + i, LANES)
                darker = _shift_in(simd.full(LANES, 0, np.uint8), ring, level + i + channels, centre)
                darker = _shift_in(darker, ring, above + i + channels, centre)
                darker = _shift_in(darker, ring, above + i, centre)
                darker = _shift_in(darker, ring, above + i - channels, centre)
                darker = _shift_in(darker, ring, level + i - channels, centre)
                darker = _shift_in(darker, ring, below + i - channels, centre)
                darker = _shift_in(darker, ring, below + i, centre)
                codes = _shift_in(darker, ring, below + i + channels, centre) ^ 255
                simd.store(out, index * length + i, _uniform(codes, 8) if uniform else codes, length - i)

    return square_codes


@kernel
def circle_codes(
    start: int,
    stop: int,
    images: np.ndarray,
    bias: np.ndarray,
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
        _turn_ring(ring, origin, starts, images, channels, index, index == start, bias)
        for point in range(points):
            for corner in range(4):
                corners[point, corner] = starts[reach + pixels[point, corner, 0]] + pixels[point, corner, 1] * channels
        for i in range(0, length, LANES):
            centre = simd.load_unchecked(ring, starts[reach] + i, LANES)
            codes = simd.full(LANES, 0, np.uint32)
            for point in range(points):
                rise = simd.load_unchecked(ring, corners[point, 0] + i, LANES) - centre
                if shares[point, 0] != 1:
                    rise *= shares[point, 0]
                    for corner in range(1, 4):
                        neighbour = simd.load_unchecked(ring, corners[point, corner] + i, LANES)
                        rise += (neighbour - centre) * shares[point, corner]
                codes |= simd.where(rise >= 0, simd.full(LANES, 1 << point, np.uint32), 0)
            if uniform:
                codes = _uniform(codes, points)
            simd.store(out, index * length + i, simd.convert(codes, out.dtype), length - i)


@functools.cache
def counting_loop(channels: int, is_bytes: bool) -> Any:
    @kernel
    def count_rows(start: int, stop: int, codes: np.ndarray, bins: int) -> np.ndarray:
        """Counts, (N, C, bins + 1). The last bin takes every code that is too large."""
        count, height, width, _ = codes.shape
        counts = np.zeros((count, channels, bins + 1), np.int64)
        tallies = np.empty((TALLIES, max(bins + 1, 256)), np.int64)
        flat = codes.reshape(-1)
        for n in range(start // height, (stop - 1) // height + 1):
            first, last = max(start, n * height) * width, min(stop, (n + 1) * height) * width
            rounds = (last - first) // TALLIES
            for c in range(channels):
                tallies[:] = 0
                for turn in range(rounds):
                    for tally in range(TALLIES):
                        code = flat[np.uintp((first + turn * TALLIES + tally) * channels + c)]
                        tallies[tally, code if is_bytes else np.uint32(min(code, bins))] += 1
                for pixel in range(first + rounds * TALLIES, last):
                    tallies[0, min(flat[pixel * channels + c], bins)] += 1
                for tally in range(TALLIES):
                    for place in range(tallies.shape[1]):
                        counts[n, c, min(place, bins)] += tallies[tally, place]
        return counts

    return count_rows
