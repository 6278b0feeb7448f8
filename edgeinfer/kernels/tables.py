"""Weights and sampling positions. Both paths read the same tables, which are cached and must not be written to."""

from __future__ import annotations

import functools

import numpy as np


@functools.lru_cache(maxsize=64)
def area_taps(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of `target` pixels along an axis, the source pixels that it covers and the share of each.

    Both arrays are (target, taps). Spare taps repeat the last pixel with a share of zero.
    """
    # In units of 1 / (source * target) of the axis, every pixel edge is a whole number.
    start = np.arange(target, dtype=np.int64)[:, None] * source
    stop = start + source
    first, last = start // target, (stop - 1) // target
    pixels = first + np.arange((last - first).max() + 1)
    overlap = np.minimum(stop, (pixels + 1) * target) - np.maximum(start, pixels * target)
    return np.minimum(pixels, last).astype(np.intp), (overlap.clip(0) / source).astype(np.float32)
