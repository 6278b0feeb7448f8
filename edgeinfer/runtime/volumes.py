"""OCT and OCTA volumes as pictures whose channels are their slices, so that they are tiled like any other."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.scale import resized

DEPTH = 32


@dataclass(frozen=True)
class Volumes:
    count: int
    depth_axis: int = 0
    """Which of a stored volume's three axes runs into the tissue."""

    def __post_init__(self) -> None:
        if self.count not in range(1, 5) or self.depth_axis not in range(3):
            raise ValueError("it must take 1 to 4 volumes, with a depth axis of 0, 1 or 2")

    def as_picture(self, volumes: np.ndarray) -> np.ndarray:
        """From uint8 (count, three axes) to (H, W, count * DEPTH)."""
        if len(volumes) != self.count:
            raise EdgeinferError(
                f"the model takes {self.count} volumes, not {len(volumes)}: name a pair NAME_octa and NAME_oct"
            )
        columns = np.moveaxis(volumes, 1 + self.depth_axis, -1)
        _, height, width, depth = columns.shape
        return np.dstack(
            [resized(one.reshape(-1, depth), (height * width, DEPTH)).reshape(height, width, DEPTH) for one in columns]
        )

    def checked(self, pixels: np.ndarray) -> np.ndarray:
        """Takes what `as_picture` takes, or what it gives."""
        pixels = np.asarray(pixels)
        if pixels.dtype == np.uint8 and pixels.size:
            if pixels.ndim == 4:
                return self.as_picture(pixels)
            if pixels.shape[2:] == (self.count * DEPTH,):
                return pixels
        raise EdgeinferError(
            f"the model takes {self.count} uint8 volumes in one array of four axes, not {pixels.dtype} {pixels.shape}"
        )


def as_seen(pixels: np.ndarray) -> np.ndarray:
    """RGB for people: a volume is shown as its brightest slice at each point."""
    return pixels if pixels.shape[2] == 3 else np.repeat(pixels[..., :DEPTH].max(2, keepdims=True), 3, 2)
