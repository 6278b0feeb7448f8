"""Batch normalization, pooling, ReLU and dropout as one step of training, for bfloat16 on a processor.

As four layers they take longer than the paper's convolutions do. The arrays here are (rows, columns, channels), with
a batch's pictures one below the other, and hold the bits of bfloat16 numbers.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from torch import nn

from edgeinfer.kernels.compiled.jit import inlined, kernel

_DROPPED = 4  # in place of the corner that won its 2x2 window


@inlined
def _value(bits: Any) -> Any:
    return np.uint32(np.uint32(bits) << 16).view(np.float32)


@inlined
def _bits(value: Any) -> Any:
    return np.uint16((np.float32(value).view(np.uint32) + 0x8000) >> 16)


@kernel
def _sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Down the rows: of the first, and of its products with the second."""
    sums = np.zeros((2, first.shape[1]), np.float32)
    for row in range(len(first)):
        for at in range(first.shape[1]):
            sums[0, at] += _value(first[row, at])
            sums[1, at] += _value(first[row, at]) * _value(second[row, at])
    return sums


@functools.cache
def _loops(channels: int) -> tuple[Any, Any]:
    """The compiler vectorizes so short a loop only if it knows its length."""

    def forward(x: Any, scale: Any, shift: Any, kept: Any, out: Any, winners: Any, corners: Any) -> None:
        for row in range(out.shape[0]):
            for column in range(out.shape[1]):
                for at in range(channels):
                    winner, corner = _value(x[2 * row, 2 * column, at]), 0
                    for other in range(1, 4):
                        value = _value(x[2 * row + other // 2, 2 * column + other % 2, at])
                        wins = (value - winner) * scale[at] > 0
                        winner, corner = value if wins else winner, other if wins else corner
                    value = winner * scale[at] + shift[at]
                    passes = (value > 0) & kept[row, column, at]
                    out[row, column, at] = _bits(value) if passes else 0
                    winners[row, column, at], corners[row, column, at] = _bits(winner), corner if passes else _DROPPED

    def backward(x: Any, gradient: Any, corners: Any, scale: Any, slope: Any, offset: Any, out: Any) -> None:
        for row in range(len(x)):
            for column in range(x.shape[1]):
                corner = row % 2 * 2 + column % 2
                for at in range(channels):
                    own = _value(gradient[row // 2, column // 2, at]) * scale[at]
                    own = own if corners[row // 2, column // 2, at] == corner else np.float32(0)
                    out[row, column, at] = _bits(own + _value(x[row, column, at]) * slope[at] + offset[at])

    return kernel(forward), kernel(backward)


def _array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().permute(0, 2, 3, 1).contiguous().flatten(0, 1).view(torch.uint16).numpy()


def _tensor(array: np.ndarray, count: int) -> torch.Tensor:
    return torch.from_numpy(array).view(torch.bfloat16).unflatten(0, (count, -1)).permute(0, 3, 1, 2)


def _by_channel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sums = _sums(first.reshape(len(first), -1), second.reshape(len(first), -1))
    return sums.reshape(2, *first.shape[1:]).sum(1, np.float64)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: torch.Tensor, weight: Any, bias: Any, norm: Any, rate: float) -> torch.Tensor:
        x = _array(tensor)
        count, shape = x[..., 0].size, (len(x) // 2, x.shape[1] // 2, x.shape[2])
        mean, square = _by_channel(x, x) / count
        variance = (square - mean**2).clip(0)
        norm.running_mean.lerp_(weight.new_tensor(mean), norm.momentum)
        norm.running_var.lerp_(weight.new_tensor(variance * count / (count - 1)), norm.momentum)
        spread = np.sqrt(variance + norm.eps)
        scale = weight.detach().numpy() / spread / (1 - rate)
        shift = bias.detach().numpy() / (1 - rate) - mean * scale
        draws = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(np.prod(shape) // 4).view(np.uint16)
        out, winners, corners = (np.empty(shape, kind) for kind in (np.uint16, np.uint16, np.uint8))
        kept = draws.reshape(shape) >= round(rate * 2**16)
        _loops(shape[2])[0](x, *np.array([scale, shift], np.float32), kept, out, winners, corners)
        ctx.kept = x, winners, corners, mean, spread, scale, rate
        return _tensor(out, len(tensor))

    @staticmethod
    def backward(ctx: Any, tensor: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        x, winners, corners, mean, spread, scale, rate = ctx.kept
        gradient, count, out = _array(tensor) * (corners != _DROPPED), x[..., 0].size, np.empty_like(x)
        total, product = _by_channel(gradient, winners)
        along = (product - mean * total) / spread
        slope = -scale * along / spread / count
        terms = np.array([scale, slope, -scale * total / count - mean * slope], np.float32)
        _loops(x.shape[2])[1](x, gradient, corners, *terms, out)
        of_weight, of_bias = torch.from_numpy(np.array([along, total]) / (1 - rate)).float()
        return _tensor(out, len(tensor)), of_weight, of_bias, None, None


class PaperBlock(nn.Sequential):
    """Pooling before the ReLU gives the same, for a quarter of its work. The sides must be even."""

    def __init__(self, before: int, after: int, rate: float) -> None:
        convolution = nn.Conv2d(before, after, 3, padding=1)
        super().__init__(convolution, nn.BatchNorm2d(after), nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(rate))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        convolution, norm, pool, relu, dropout = self
        x = convolution(x)
        if self.training and x.is_cpu and x.dtype == torch.bfloat16:
            return _Fused.apply(x, norm.weight, norm.bias, norm, dropout.p)
        return dropout(relu(pool(norm(x))))
