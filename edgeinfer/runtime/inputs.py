"""How a picture becomes a model's input. Training and inference both use this one definition."""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import dataclass

import numpy as np

from edgeinfer.kernels import tables
from edgeinfer.kernels.reference import area_averaged
from edgeinfer.runtime.scale import resized

MAX_INPUT_PIXELS = 4096 * 4096
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class ImageInput:
    """The whole picture, area-averaged to a size, as (pixel / 255 - mean) / std.

    With `step`, only the area height * width is fixed: the shape follows the picture's, in whole steps.
    """

    name: str
    height: int
    width: int
    step: int = 0
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    colour: str = "rgb"
    channels_last: bool = False
    bicubic: bool = False
    """Whether a smaller picture is enlarged smoothly: area averaging would leave steps along thin strands."""
    as_bytes: bool = False
    """Whether the network takes uint8 pixels, and has the mean and std in its first layer."""

    def __post_init__(self) -> None:
        if not all(isinstance(side, int) for side in (self.height, self.width, self.step)):
            raise ValueError("the input's size must be whole numbers")
        if not 0 <= self.step <= min(self.height, self.width) or not 0 < self.height * self.width <= MAX_INPUT_PIXELS:
            raise ValueError(f"an input of {self.width}x{self.height} is out of range")
        if self.colour not in ("rgb", "bgr", "grey", "slices"):
            raise ValueError(f"unknown colour order {self.colour!r}")
        channels = 1 if self.colour in ("grey", "slices") else 3
        if self.as_bytes and (self.colour != "rgb" or not self.channels_last):
            raise ValueError("bytes come as RGB, with the channels last")
        if not len(self.mean) == len(self.std) == channels:
            raise ValueError(f"mean and std need {channels} numbers each")
        if not all(map(math.isfinite, (*self.mean, *self.std))) or min(self.std) <= 0:
            raise ValueError("mean and std must be finite, and std must be above 0")

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        if not self.step:
            return self.height, self.width
        cells = (self.height // self.step) * (self.width // self.step)
        columns = max(1, round(math.sqrt(cells * min(max(width / height, 0.25), 4))))
        return max(1, round(cells / columns)) * self.step, columns * self.step

    def prepare(self, rgb: np.ndarray) -> np.ndarray:
        return self.at_size(rgb, self.size_for(*rgb.shape[:2]))

    def at_size(self, rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        if self.bicubic and rgb.shape[0] * rgb.shape[1] < size[0] * size[1]:
            rgb = resized(rgb, size)
        if self.as_bytes:
            return _shrunk(rgb, size)[None]
        # NumPy does this in a fraction of a millisecond. The compiled kernel would cost a watch 130 MB for Numba.
        levels = area_averaged(rgb[..., ::-1] if self.colour == "bgr" else rgb, size)
        levels = levels @ _LUMA[:, None] if self.colour == "grey" else levels
        rows = np.ascontiguousarray(levels, np.float32).reshape(size[0], -1)
        gain, offset = _along_a_row(tuple(self.mean), tuple(self.std), rows.shape[1])
        rows *= gain
        rows += offset
        pixels = rows.reshape(1, *levels.shape)
        return pixels if self.channels_last else np.ascontiguousarray(pixels.transpose(0, 3, 1, 2))


def _shrunk(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Area averaging in 16-bit fixed point, which moves a quarter of the bytes that float32 would."""
    rows = rgb.reshape(len(rgb), -1)
    for axis, (source, target) in enumerate(zip(rgb.shape[:2], size, strict=True)):
        if source != target:
            parts = (rows.take(at, axis) * shares for at, shares in _whole_taps(source, target, axis))
            total = functools.reduce(operator.iadd, parts)
            total += 128
            total >>= 8
            rows = total.astype(np.uint8)
    return np.ascontiguousarray(rows).reshape(*size, 3)


@functools.lru_cache(maxsize=16)
def _whole_taps(source: int, target: int, axis: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Samples down a column or along a row of RGB, and their shares out of 256."""
    pixels, shares = tables.area_taps(source, target)
    whole = np.diff(np.rint(256 * shares.cumsum(1)), prepend=0).astype(np.uint16)
    taps = zip(pixels.T[..., None], whole.T[..., None], strict=True)
    return [((3 * at + np.arange(3)).ravel(), share.repeat(3)) if axis else (at[:, 0], share) for at, share in taps]


@functools.lru_cache(maxsize=16)
def _along_a_row(mean: tuple[float, ...], std: tuple[float, ...], length: int) -> tuple[np.ndarray, ...]:
    """Gain and offset for each sample, since NumPy is slow along an axis of three."""
    pairs = (1 / (255 * np.array(std)), -np.divide(mean, std))
    return tuple(np.resize(values.astype(np.float32), length) for values in pairs)
