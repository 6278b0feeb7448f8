"""How a camera's picture is turned for showing, and boxes that turn with it. Free of NumPy, for the plugin's sake."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from edgeinfer.errors import EdgeinferError

if TYPE_CHECKING:
    import numpy as np


class Box(NamedTuple):
    """Shares of the picture's width and height, from its top left corner."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def parse(cls, values: Any) -> Box:
        try:
            box = cls(*map(float, values.split(",") if isinstance(values, str) else values))
            if 0 <= box.left < box.right <= 1 and 0 <= box.top < box.bottom <= 1:
                return box
        except (TypeError, ValueError, OverflowError):
            pass
        raise EdgeinferError(f"{values!r} is not an area: give left,top,right,bottom from 0 to 1, such as 0,0,0.25,1")


@dataclass(frozen=True)
class Orientation:
    """Flips first, then quarter turns counter-clockwise, as OctoPrint applies them."""

    flip_h: bool = False
    flip_v: bool = False
    turns: int = 0

    def apply(self, rgb: np.ndarray) -> np.ndarray:
        rgb = rgb[:: -1 if self.flip_v else 1, :: -1 if self.flip_h else 1]
        for _ in range(self.turns % 4):
            rgb = rgb.swapaxes(0, 1)[::-1]
        return rgb

    def to_view(self, box: Box) -> Box:
        return _turned(self._flipped(box), self.turns)

    def to_camera(self, box: Box) -> Box:
        return self._flipped(_turned(box, -self.turns))

    def _flipped(self, box: Box) -> Box:
        left, right = (1 - box.right, 1 - box.left) if self.flip_h else (box.left, box.right)
        top, bottom = (1 - box.bottom, 1 - box.top) if self.flip_v else (box.top, box.bottom)
        return Box(left, top, right, bottom)


def _turned(box: Box, turns: int) -> Box:
    for _ in range(turns % 4):
        box = Box(box.top, 1 - box.right, box.bottom, 1 - box.left)
    return box
