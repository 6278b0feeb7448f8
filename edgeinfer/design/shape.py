"""A job's shape: the places where it lays material, and when."""

from __future__ import annotations

import functools
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

NO_PART = -1
"""Of a purge line, a skirt or a prime tower."""
_PURGE_HEIGHT = 3.0  # mm


@dataclass(frozen=True, eq=False)
class Design:
    """Lengths are millimetres in the bed's coordinates. A position is a count of the file's bytes."""

    fingerprint: str
    """Of the moves alone, so comments, thumbnails, names and temperatures do not change it."""
    size: int
    names: tuple[str, ...]
    """Of each part, as the slicer labelled it. Empty for a part that has no label."""
    points: np.ndarray = field(repr=False)
    """X, Y and Z of the nozzle, one for each cell that gets material, in the order of printing."""
    positions: np.ndarray = field(repr=False)
    parts: np.ndarray = field(repr=False)
    cell: float
    layer_height: float
    timeline: np.ndarray = field(repr=False)
    """Rows of position, estimated seconds, and the nozzle's X, Y and Z, while it lays material."""
    is_guessed: bool = False
    """Nothing in the file says when material flows, so its slower moves were taken to print."""

    @property
    def seconds(self) -> float:
        return float(self.timeline[-1, 1])

    @property
    def height(self) -> float:
        return self.height_at(self.size)

    @functools.cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """The parts' least X, least Y, most X and most Y."""
        xy = self.points[self.parts != NO_PART, :2]
        (left, front), (right, back) = xy.min(0).tolist(), xy.max(0).tolist()
        return left, front, right, back

    @functools.cached_property
    def travel(self) -> tuple[float, float]:
        """The least and most Y at which it prints above the first layers, where a prime tower counts too."""
        z = self.points[:, 2]
        y = self.points[(self.parts != NO_PART) | (z > z.min() + _PURGE_HEIGHT), 1]
        return float(y.min()), float(y.max())

    @property
    def radii(self) -> np.ndarray:
        """Half the size of what a point stands for, along X, Y and Z. A bead is wider than it is high."""
        return np.maximum(self.layer_height * np.array([0.75, 0.75, 0.5]), self.cell / 2)

    def position_at(self, seconds: float) -> float:
        return float(np.interp(seconds, self.timeline[:, 1], self.timeline[:, 0]))

    def seconds_at(self, position: float) -> float:
        return float(np.interp(position, self.timeline[:, 0], self.timeline[:, 1]))

    def position_of_height(self, z: float) -> float:
        """Where the nozzle first prints so high."""
        reached = np.maximum.accumulate(self.timeline[:, 4])
        return float(self.timeline[min(int(np.searchsorted(reached, z - 1e-3)), len(reached) - 1), 0])

    def head_at(self, position: float) -> np.ndarray:
        return np.array([np.interp(position, self.timeline[:, 0], axis) for axis in self.timeline[:, 2:].T])

    def height_at(self, position: float) -> float:
        return float(self.timeline[self.timeline[:, 0] <= position, 4].max(initial=0))

    def laid(self, position: float, skipped: Collection[str] = ()) -> np.ndarray:
        """The numbers of the points that have been printed by then."""
        numbers = np.arange(np.searchsorted(self.positions, position, "right"))
        return numbers[~np.isin(self.parts[numbers], self.numbers_of(skipped))] if skipped else numbers

    def numbers_of(self, names: Collection[str]) -> list[int]:
        """Klipper tells names in capitals."""
        wanted = {name.casefold() for name in names}
        return [number for number, name in enumerate(self.names) if name and name.casefold() in wanted]
