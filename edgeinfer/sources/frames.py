"""One picture from a source, and what a live source offers."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from edgeinfer.sources.images import SizeFor, decode, read_image


@dataclass(frozen=True)
class Frame:
    """A camera's encoded image, a file or RGB pixels. Nothing is decoded until it is wanted."""

    picture: bytes | Path | np.ndarray
    preview: np.ndarray | None = None
    """The picture as decoded for the first look, so that other checks need not decode it again."""

    def rgb(self, size_for: SizeFor | None = None) -> np.ndarray:
        if isinstance(self.picture, np.ndarray):
            return self.picture
        if isinstance(self.picture, Path):
            return read_image(self.picture, size_for)
        return decode(self.picture, size_for, from_camera=True)


class Camera(Protocol):
    def newest(self) -> Frame:
        """Raises EdgeinferError, within a minute, if there is none. The next call tries afresh."""

    def close(self) -> None:
        """Let go of the camera until the next call of `newest`."""
