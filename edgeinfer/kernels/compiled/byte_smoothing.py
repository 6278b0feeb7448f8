"""The uint8 Gaussian, in 16-bit fixed point: blend down into one line, then along it while it is in the cache."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from edgeinfer.kernels import tables
from edgeinfer.kernels.compiled import simd
from edgeinfer.kernels.compiled.bands import in_bands
from edgeinfer.kernels.compiled.jit import inlined, kernel

LANES = 256 if simd.HAS_WIDE_REGISTERS else 64


def gaussian(images: np.ndarray, size: int, sigma: float, out: np.ndarray, threads: int) -> None:
    count, height, width, _ = images.shape
    rows, columns = tables.padded_axis(height, size // 2, True), tables.padded_axis(width, size // 2, True)
    down, across = tables.whole_gaussian_weights(size, sigma, 256), tables.whole_gaussian_weights(size, sigma, 65535)
    in_bands(smoothing_loop(size // 2), count * height, threads, images, rows, columns, down, across, out)


@functools.cache
def smoothing_loop(reach: int) -> Any:
    @kernel
    def smooth_bytes(
        start: int,
        stop: int,
        images: np.ndarray,
        rows: np.ndarray,
        columns: np.ndarray,
        down: np.ndarray,
        across: np.ndarray,
        out: np.ndarray,
    ) -> None:
        _, height, width, channels = images.shape
        length = width * channels
        origin = (reach * channels + LANES) // LANES * LANES
        line = np.empty(2 * origin + length + 2 * LANES, np.uint16)
        line = line[-np.int64(line.ctypes.data) % simd.CACHE_LINE // 2 :]
        sources = np.empty(2 * reach + 1, np.intp)
        for index in range(start, stop):
            y = index % height
            for tap in range(2 * reach + 1):
                sources[tap] = (index - y + rows[y + tap]) * length
            for i in range(0, length, LANES):
                blend = _widened(images, index * length + i) * down[reach]
                for tap in range(reach):
                    pair = _widened(images, sources[tap] + i) + _widened(images, sources[2 * reach - tap] + i)
                    blend += pair * down[tap]
                simd.store_unchecked(line, origin + i, blend)
                for ahead in range(0, LANES, simd.CACHE_LINE):
                    simd.prefetch(images, (index + reach + 1) * length + i + ahead)
                    simd.prefetch(out, (index + 1) * length + i + ahead)

            for step in range(reach):
                for c in range(channels):
                    at = origin + c
                    line[at + (step - reach) * channels] = line[at + columns[step] * channels]
                    line[at + (width + step) * channels] = line[at + columns[reach + width + step] * channels]

            for i in range(0, length, LANES):
                blend = simd.full(LANES, 128, np.uint16)
                for tap in range(2 * reach + 1):
                    values = simd.load_unchecked(line, origin + i + (tap - reach) * channels, LANES)
                    weight = simd.convert(simd.full(LANES, across[tap], np.uint16), np.uint32)
                    blend += simd.convert((simd.convert(values, np.uint32) * weight) >> 16, np.uint16)
                simd.store(out, index * length + i, simd.convert(blend >> 8, np.uint8), length - i)

    return smooth_bytes


@inlined
def _widened(images: np.ndarray, index: int) -> Any:
    return simd.convert(simd.load(images, index, LANES), np.uint16)
