"""Area resizing: blend the source rows of one output row, then blend along that row while it is in the cache."""

from __future__ import annotations

import functools

import numpy as np

from edgeinfer.kernels import tables
from edgeinfer.kernels.compiled import simd
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.jit import kernel

LANES = 64
PIXEL = 4  # channels blended together
GROUP = 4  # output pixels blended together


def resize_normalize(images: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray, threads: int) -> None:
    count, height, width, channels = images.shape
    down, across = tables.area_taps(height, out.shape[2]), _grouped_taps(width, out.shape[3], channels)
    in_bands(resize_rows, count * out.shape[2], threads, images, *down, *across, gain, offset, out)


@functools.lru_cache(maxsize=64)
def _grouped_taps(source: int, target: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets into a row, and shares, as (groups, taps, GROUP)."""
    columns, shares = (
        np.pad(table, ((0, -target % GROUP), (0, 0))).reshape(-1, GROUP, table.shape[1]).swapaxes(1, 2).copy()
        for table in tables.area_taps(source, target)
    )
    return (columns * channels).astype(np.uint32), shares


@kernel
def resize_rows(
    start: int,
    stop: int,
    images: np.ndarray,
    rows: np.ndarray,
    row_shares: np.ndarray,
    columns: np.ndarray,
    column_shares: np.ndarray,
    gain: np.ndarray,
    offset: np.ndarray,
    out: np.ndarray,
) -> None:
    _, channels, height, width = out.shape
    length = images.shape[2] * channels
    groups, taps, _ = columns.shape
    line = np.empty(length + PIXEL + LANES, np.float32)
    pixels = np.empty(width * PIXEL + LANES, np.float32)
    for index in range(start, stop):
        n, y = index // height, index % height
        for i in range(0, length + PIXEL, LANES):
            blend = simd.full(LANES, 0, np.float32)
            for tap in range(rows.shape[1]):
                values = simd.load(images, (n * images.shape[1] + rows[y, tap]) * length + i, LANES)
                blend = simd.fma(simd.convert(values, np.float32), row_shares[y, tap], blend)
            simd.store_unchecked(line, i, blend)

        for first in range(0, channels, PIXEL):
            for group in range(groups):
                mixed = simd.full(16, 0, np.float32)
                for tap in range(taps):
                    a = simd.load_unchecked(line, first + columns[group, tap, 0], PIXEL)
                    b = simd.load_unchecked(line, first + columns[group, tap, 1], PIXEL)
                    c = simd.load_unchecked(line, first + columns[group, tap, 2], PIXEL)
                    d = simd.load_unchecked(line, first + columns[group, tap, 3], PIXEL)
                    shares = simd.load_unchecked(column_shares, (group * taps + tap) * GROUP, GROUP)
                    mixed = simd.fma(simd.join(simd.join(a, b), simd.join(c, d)), simd.repeat(shares, PIXEL), mixed)
                simd.store_unchecked(pixels, group * GROUP * PIXEL, mixed)

            for channel in range(first, min(first + PIXEL, channels)):
                at = ((n * channels + channel) * height + y) * width
                scale, shift = gain[channel], offset[channel]
                for x in range(0, width, 8):
                    plane = simd.every(simd.load_unchecked(pixels, x * PIXEL + channel - first, 32), PIXEL)
                    simd.store(out, at + x, simd.fma(plane, scale, shift), width - x)
