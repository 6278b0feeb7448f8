"""ONNX's two-dimensional convolution and pooling, in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np


def _taps(
    x: np.ndarray,
    kernel: Sequence[int],
    fill: float,
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[np.ndarray]:
    """For each position in the window, a view of what it covers at every output position."""
    if x.ndim != 4:
        raise ValueError("only two-dimensional convolution and pooling are supported")
    padding, counts = [(0, 0), (0, 0)], []
    for axis in (0, 1):
        size, stride, span = x.shape[2 + axis], strides[axis], (kernel[axis] - 1) * dilations[axis] + 1
        before, after = pads[axis], pads[2 + axis]
        if auto_pad.startswith("SAME"):
            total = max(0, (size - 1) // stride * stride + span - size)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        count = (size + before + after - span + (stride - 1) * ceil_mode) // stride + 1
        if ceil_mode and (count - 1) * stride >= size + before:
            count -= 1
        counts.append(count)
        padding.append((before, max(0, (count - 1) * stride + span - size - before)))
    if any(map(any, padding)):
        x = np.pad(x, padding, constant_values=fill)
    return [
        x[:, :, row * dilations[0] :: strides[0], column * dilations[1] :: strides[1]][:, :, : counts[0], : counts[1]]
        for row in range(kernel[0])
        for column in range(kernel[1])
    ]


def conv(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray | None = None,
    *,
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Sequence[int] = (),
) -> np.ndarray:
    taps = _taps(x, weight.shape[2:], 0, strides, pads, dilations, auto_pad)
    batch, _, height, width = taps[0].shape
    columns = np.stack(taps, 2).reshape(batch, group, -1, height * width)
    y = (weight.reshape(group, len(weight) // group, -1) @ columns).reshape(batch, -1, height, width)
    if bias is not None:
        y += bias[:, None, None]
    return y


def max_pool(
    x: np.ndarray,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> np.ndarray:
    return functools.reduce(np.maximum, _taps(x, kernel_shape, -np.inf, strides, pads, dilations, auto_pad, ceil_mode))


def average_pool(
    x: np.ndarray,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] = (1, 1),
    pads: Sequence[int] = (0, 0, 0, 0),
    dilations: Sequence[int] = (1, 1),
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> np.ndarray:
    def total(values: np.ndarray, fill: float) -> np.ndarray:
        return functools.reduce(
            np.add, _taps(values, kernel_shape, fill, strides, pads, dilations, auto_pad, ceil_mode)
        )

    return total(x, 0) / total(np.ones_like(x[:1, :1]), count_include_pad)
