"""Brings a picture to the scale that a model was trained at."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from edgeinfer.errors import EdgeinferError

MAX_SCALED_PIXELS = 80_000_000


def as_it_is(height: int, width: int) -> tuple[int, int]:
    return height, width


def resized(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """uint8 (H, W, C) at `size` = (height, width): averaged by area when it shrinks."""
    if size == pixels.shape[:2]:
        return pixels
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        return np.dstack([resized(pixels[..., channel], size) for channel in range(pixels.shape[2])])
    how = Image.Resampling.BOX if 2 * size[0] <= len(pixels) else Image.Resampling.BICUBIC
    return np.asarray(Image.fromarray(np.ascontiguousarray(pixels)).resize((size[1], size[0]), how))


@dataclass(frozen=True)
class Scale:
    microns_per_pixel: float | None = None
    """Of the network's own pixels."""
    factor: float = 1.0
    """How training resized its images. Pictures of no stated scale are taken to be like those."""
    longest_side: int | None = None
    """For cameras that always see the whole organ, with more or fewer pixels."""

    def __post_init__(self) -> None:
        if not all(
            number is None or 0 < number < math.inf for number in (self.microns_per_pixel, self.longest_side)
        ) or not (0 < self.factor < math.inf):
            raise ValueError("its scale is not a positive number")

    def factor_for(self, size: tuple[int, ...], microns_per_pixel: float | None) -> float:
        if microns_per_pixel and self.microns_per_pixel:
            return microns_per_pixel / self.microns_per_pixel
        return self.longest_side / max(size) if self.longest_side else self.factor

    def applied(self, pixels: np.ndarray, microns_per_pixel: float | None = None) -> np.ndarray:
        factor = self.factor_for(pixels.shape[:2], microns_per_pixel)
        height, width = (max(1.0, side * factor) for side in pixels.shape[:2])
        if height * width > MAX_SCALED_PIXELS:
            raise EdgeinferError(
                f"at the model's scale the image has more than the limit of {MAX_SCALED_PIXELS // 10**6} megapixels"
            )
        return resized(pixels, (round(height), round(width)))
