"""How a picture becomes a model's input. Training and inference both use this one definition."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from edgeinfer import kernels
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

    def __post_init__(self) -> None:
        if not all(isinstance(side, int) for side in (self.height, self.width, self.step)):
            raise ValueError("the input's size must be whole numbers")
        if not 0 <= self.step <= min(self.height, self.width) or not 0 < self.height * self.width <= MAX_INPUT_PIXELS:
            raise ValueError(f"an input of {self.width}x{self.height} is out of range")
        if self.colour not in ("rgb", "bgr", "grey", "slices"):
            raise ValueError(f"unknown colour order {self.colour!r}")
        channels = 1 if self.colour in ("grey", "slices") else 3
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
        if self.colour == "slices":
            planes = (rgb.transpose(2, 0, 1) / np.float32(255) - self.mean[0]) / self.std[0]
        elif self.colour == "grey":
            planes = (np.tensordot(_LUMA, kernels.resize_normalize(rgb, size), 1)[None] - self.mean[0]) / self.std[0]
        else:
            planes = kernels.resize_normalize(
                rgb[..., ::-1] if self.colour == "bgr" else rgb, size, self.mean, self.std
            )
        return np.ascontiguousarray(planes.transpose(1, 2, 0) if self.channels_last else planes, np.float32)[None]
