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


@functools.lru_cache(maxsize=64)
def gaussian_weights(size: int, sigma: float) -> np.ndarray:
    distance = np.arange(size) - size // 2
    curve = np.exp(-0.5 * (distance / max(sigma, 1e-3)) ** 2)
    return (curve / curve.sum()).astype(np.float32)


@functools.lru_cache(maxsize=64)
def whole_gaussian_weights(size: int, sigma: float, total: int) -> np.ndarray:
    """Symmetric uint16 weights that sum to `total`. Rounding the running sum keeps the errors from adding up."""
    running = np.cumsum(gaussian_weights(size, sigma)[: size // 2], dtype=np.float64)
    side = np.diff(np.rint(running * total).clip(max=total // 2), prepend=0)
    return np.concatenate([side, [total - 2 * side.sum()], side[::-1]]).astype(np.uint16)


@functools.lru_cache(maxsize=64)
def padded_axis(length: int, margin: int, mirror: bool) -> np.ndarray:
    """The pixel at each position from -margin to length + margin. Outside: mirrored as c b | a b c, or else -1."""
    pixels = np.arange(length)
    return np.pad(pixels, margin, "reflect") if mirror else np.pad(pixels, margin, constant_values=-1)


# (row, column) of the neighbour behind each bit: from the right-hand one, anticlockwise.
SQUARE = ((0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1))


@functools.lru_cache(maxsize=64)
def circle_taps(points: int, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The four pixels around each point of a circle, (points, 4, 2), and their bilinear shares, (points, 4)."""
    angles = 2 * np.pi * np.arange(points) / points
    # Rounding puts the points on the axes exactly on a pixel.
    positions = np.round(radius * np.stack([-np.sin(angles), np.cos(angles)], axis=1), 5)[:, None]
    near = np.trunc(positions)
    fraction = np.abs(positions - near)
    is_far = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], bool)
    pixels = near + is_far * np.sign(positions - near)
    return pixels.astype(np.intp), np.where(is_far, fraction, 1 - fraction).prod(axis=2).astype(np.float32)
