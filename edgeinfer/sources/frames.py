"""One picture from a source, and what a live source offers."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from edgeinfer.sources.images import SizeFor, decode, read_image


@dataclass(frozen=True)
class Frame:
    """An encoded image, a file or RGB pixels. Nothing is decoded until it is wanted."""

    picture: bytes | Path | np.ndarray

    def rgb(self, size_for: SizeFor | None = None) -> np.ndarray:
        if isinstance(self.picture, np.ndarray):
            return self.picture
        return read_image(self.picture, size_for) if isinstance(self.picture, Path) else decode(self.picture, size_for)


class Camera(Protocol):
    def newest(self) -> Frame:
        """Raises EdgeinferError, within seconds, if there is none. The next call tries afresh."""

    def close(self) -> None:
        """Let go of the camera until the next call of `newest`."""
