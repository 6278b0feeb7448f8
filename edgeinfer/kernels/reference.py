"""Every kernel in plain NumPy: the tests' oracle, and the path that runs where Numba does not install.

Arguments are already checked, images are (N, H, W, C), and results are written to `out`.
"""

from __future__ import annotations

import functools
import math
from typing import Literal

import numpy as np

from edgeinfer.kernels import tables


def resize_normalize(images: np.ndarray, gain: np.ndarray, offset: np.ndarray, out: np.ndarray) -> None:
    for image, planes in zip(images, out, strict=True):
        planes[...] = area_averaged(image, planes.shape[1:]).transpose(2, 0, 1)
        planes *= gain[:, None, None]
        planes += offset[:, None, None]


def area_averaged(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """(H, W, C) as a new float32 array of `size` = (height, width)."""
    rows = _average_rows(image, size[0])
    if rows.shape[1] == size[1]:
        return rows.astype(np.float32, copy=rows is image)
    columns, shares = tables.area_taps(rows.shape[1], size[1])
    flat, channels = rows.reshape(size[0], -1), rows.shape[2]
    total = np.zeros((size[0], size[1] * channels), np.float32)
    for column, share in zip(columns.T, shares.T, strict=True):
        total += flat.take((column[:, None] * channels + np.arange(channels)).ravel(), 1) * share.repeat(channels)
    return total.reshape(*size, channels)


def _average_rows(image: np.ndarray, height: int) -> np.ndarray:
    if len(image) == height:
        return image
    rows, shares = tables.area_taps(len(image), height)
    total = image[rows[:, 0]].astype(np.float32)
    total *= shares[:, :1, None]
    for tap in range(1, rows.shape[1]):
        part = image[rows[:, tap]].astype(np.float32)
        part *= shares[:, tap, None, None]
        total += part
    return total


def gaussian(images: np.ndarray, size: int, sigma: float, out: np.ndarray) -> None:
    for image, result in zip(images, out, strict=True):
        padded = _padded(image, size // 2, "reflect")
        if image.dtype == np.uint8:
            # Fixed point with eight fractional bits. Each product across is cut to that before it is added.
            down, across = (tables.whole_gaussian_weights(size, sigma, total) for total in (256, 65535))
            rows = _blend(padded.astype(np.uint32), down, axis=0)
            parts = ((rows[:, tap : tap + image.shape[1]] * weight) >> 16 for tap, weight in enumerate(across))
            result[...] = sum(parts, np.uint32(128)) >> 8
        else:
            result[...] = _smooth(padded, size, sigma)


def acsf(images: np.ndarray, size: int, sigma: float, out: np.ndarray) -> None:
    for image, result in zip(images, out, strict=True):
        for channel in range(image.shape[2]):
            # Measured from the first pixel, a flat channel is exactly zero.
            plane = np.subtract(image[:, :, channel, None], image[0, 0, channel], dtype=np.float64)
            normal = ((plane - plane.mean()) / (plane.std() or 1)).astype(np.float32)
            result[:, :, channel, None] = _smooth(_padded(normal, size // 2, "constant"), size, sigma)


def _padded(image: np.ndarray, margin: int, mode: Literal["constant", "edge", "reflect"]) -> np.ndarray:
    return np.pad(image, ((margin, margin), (margin, margin), (0, 0)), mode)


def _smooth(padded: np.ndarray, size: int, sigma: float) -> np.ndarray:
    weights = tables.gaussian_weights(size, sigma)
    return _blend(_blend(padded, weights, axis=0), weights, axis=1)


def _blend(padded: np.ndarray, weights: np.ndarray, axis: int) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(weights), axis)
    total = windows[..., 0] * weights[0]
    for tap in range(1, len(weights)):
        total += windows[..., tap] * weights[tap]
    return total


def lbp(images: np.ndarray, uniform: bool, out: np.ndarray) -> None:
    for image, codes in zip(images, out, strict=True):
        padded = _padded(image, 1, "edge")
        _encode([_shifted(padded, 1, *neighbour) >= image for neighbour in tables.SQUARE], uniform, codes)


def lbp_circular(images: np.ndarray, points: int, radius: float, uniform: bool, out: np.ndarray) -> None:
    margin = math.ceil(radius)
    for image, codes in zip(images, out, strict=True):
        centre = image.astype(np.float32)
        padded = _padded(centre, margin, "edge")
        bits = []
        for pixels, shares in zip(*tables.circle_taps(points, radius), strict=True):
            # Interpolating differences, not pixels, keeps a tie an exact tie.
            rises = (
                (_shifted(padded, margin, *pixel) - centre) * share
                for pixel, share in zip(pixels, shares, strict=True)
                if share
            )
            bits.append(functools.reduce(np.add, rises) >= 0)
        _encode(bits, uniform, codes)


def _shifted(padded: np.ndarray, margin: int, down: int, across: int) -> np.ndarray:
    height, width, _ = padded.shape
    return padded[margin + down : height - margin + down, margin + across : width - margin + across]


def _encode(bits: list[np.ndarray], uniform: bool, codes: np.ndarray) -> None:
    codes[...] = 0
    for place, bit in enumerate(bits):
        codes += bit * codes.dtype.type(1 if uniform else 1 << place)
    if uniform:
        changes = np.zeros_like(codes)
        for place, bit in enumerate(bits):
            changes += bit != bits[place - 1]
        codes[changes > 2] = len(bits) + 1


def count_codes(codes: np.ndarray, bins: int) -> np.ndarray:
    """Counts, (N, C, bins + 1). The last bin takes every code that is too large."""
    planes = np.minimum(codes, bins, dtype=np.uint32).astype(np.intp).transpose(0, 3, 1, 2)
    return np.array([[np.bincount(plane.ravel(), minlength=bins + 1) for plane in image] for image in planes])


def squash(capsules: np.ndarray, out: np.ndarray) -> None:
    squares = np.einsum("...d,...d->...", capsules, capsules)[..., None]
    np.multiply(capsules, np.sqrt(squares) / (1 + squares), out=out)


def votes(capsules: np.ndarray, weights: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """`capsules` is (N, inputs, D), `weights` (inputs, classes, K, D), and `scales` (inputs,)."""
    steps = np.abs(capsules).max(axis=2, keepdims=True) / np.float32(127)
    with np.errstate(divide="ignore", invalid="ignore"):
        levels = np.rint(capsules / steps)
    whole = np.where(np.abs(levels) <= 127, levels, 0).astype(np.int32)
    out[...] = np.einsum("ijkd,nid->nijk", weights, whole)
    out *= (steps * scales[:, None])[..., None]


def route(votes: np.ndarray, iterations: int, out: np.ndarray) -> None:
    """`votes` is (N, inputs, classes, K)."""
    for sample, outputs in zip(votes, out, strict=True):
        by_class = sample.transpose(1, 0, 2)
        logits = np.zeros(by_class.shape[:2], np.float32)
        for iteration in range(iterations):
            if iteration > 0:
                logits += (by_class @ outputs[:, :, None])[:, :, 0]
            couplings = np.exp(logits - logits.max(axis=0))
            couplings /= couplings.sum(axis=0)
            squash((couplings[:, None, :] @ by_class)[:, 0], outputs)
