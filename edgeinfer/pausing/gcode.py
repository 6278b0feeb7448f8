"""Follows the G-code sent to a printer, to know where its head is and which modes are set.

M114 is no substitute: it is missing after a slow pause, stale during a heat-up, and silent on modes and feed rate.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

_COMMAND = re.compile(r"\s*(?:N\d+\s*)?(?:([GMT])(\d++)(?![_.])|([A-Z_][\w.]*))", re.IGNORECASE)
_WORD = re.compile(r"([A-Z])\s*([-+]?(?:\d+\.?\d*|\.\d+))")
MOVES = ("G0", "G1", "G2", "G3")
_BEYOND_ANY_PRINTER = 1e12
_MOVES_UNSEEN = ("G27", "G28", "G29", "G30", "G34", "G80")


def command_of(line: str) -> str:
    """Such as G1 for `n7 g01x3`, or a macro's name. Empty for a comment."""
    found = _COMMAND.match(line)
    return "" if found is None else (found[3] or found[1] + (found[2].lstrip("0") or "0")).upper()


def words_of(line: str) -> dict[str, float]:
    return {letter: float(number) for letter, number in _WORD.findall(line.partition(";")[0].upper())}


@dataclass
class Toolhead:
    """An axis that is missing from `position` is unknown."""

    position: dict[str, float] = field(default_factory=dict)
    feed_rate: float | None = None
    relative: bool = False
    relative_e: bool = False
    inches: bool = False
    _relative_e_asked: bool = False

    @property
    def is_known(self) -> bool:
        return self.position.keys() >= set("XYZ") and self.feed_rate is not None and not self.inches

    def follow(self, line: str) -> None:
        command = command_of(line)
        if command in (*MOVES, "G92") and any(abs(value) > _BEYOND_ANY_PRINTER for value in words_of(line).values()):
            self.position = {}
        elif command in MOVES:
            self._move(words_of(line))
        elif command == "G92":
            named = {axis: value for axis, value in words_of(line).items() if axis in "XYZE"}
            self.position = self.position | named if named else {}
        elif command in ("G90", "G91"):
            self.relative = command == "G91"
            # After M83 and then G90, Marlin is absolute and Klipper relative. Files written so expect Klipper's way.
            self.relative_e = self.relative or self._relative_e_asked
        elif command in ("M82", "M83"):
            self.relative_e = self._relative_e_asked = command == "M83"
        elif command in ("G20", "G21"):
            self.inches = command == "G20"
        elif command in _MOVES_UNSEEN:
            named_axes = set(line.partition(";")[0].upper()) & set("XYZ") if command == "G28" else set()
            for axis in named_axes or "XYZ":
                self.position.pop(axis, None)

    def _move(self, words: dict[str, float]) -> None:
        self.feed_rate = words.get("F") or self.feed_rate
        for axis in "XYZE":
            if axis not in words:
                continue
            if not (self.relative_e if axis == "E" else self.relative):
                self.position[axis] = words[axis]
            elif axis in self.position:
                self.position[axis] += words[axis]
