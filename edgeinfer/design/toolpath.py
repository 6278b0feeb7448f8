"""Follows G-code, and gives its moves as straight segments in the bed's coordinates."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator

import numpy as np

from edgeinfer.design.shape import NO_PART
from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.gcode.labels import MOST_BYTES, MOST_PARTS
from edgeinfer.printers.gcode.toolhead import MOVES, command_of, words_of

# The columns of a batch of segments. FLOW is one of the four below.
START, END, FROM_BYTE, TO_BYTE, FED, SPEED, PART, FLOW = slice(0, 3), slice(3, 6), 6, 7, 8, 9, 10, 11
TRAVEL, UNTOLD, PUMPED, EXTRUDED = range(4)
_BATCH, _LONGEST_LINE, _LONGEST_NAME = 4096, 2**20, 200
_FARTHEST = 5000.0  # mm
_CHORD_ERROR, _MOST_CHORDS = 0.1, 200
_PLAIN_MOVES = tuple(f"{move} " for move in MOVES)
_NOT_TEXT = {b"GCDE": "binary G-code", b"PK\3\4": "a 3MF or ZIP archive", b"\x1f\x8b": "compressed"}
_SWITCHES = dict.fromkeys(("M3", "M4", "M7", "M8", "M101", "M106", "M126", "M42", "M760", "SET_PIN"), True)
_SWITCHES |= dict.fromkeys(("M5", "M9", "M103", "M107", "M127", "M761"), False)
_ZERO = re.compile(r"(?:\bS|VALUE=)0*\.?0+(?![\d.])", re.IGNORECASE)
_REMARK = re.compile(r"\([^)]*\)")
# Ways to label a part, each taking over from those before it. One without a name ends the part.
_LABELS = (
    re.compile(r";\s*(?:printing object (.+)|stop printing object|MESH:(?:NONMESH|(.+)))"),
    re.compile(r"@Object(?:stop| (.+))"),
    re.compile(r"M486\s*S(?:-1|(\d+))", re.IGNORECASE),
    re.compile(r"""EXCLUDE_OBJECT_(?:END|START\s+NAME=(?:"([^"]+)"|'([^']+)'|([^\s;]+)))""", re.IGNORECASE),
)
_M486_NAME = re.compile(r"M486\s*(?:S\d+\s*)?[AN]([^;]+)", re.IGNORECASE)
_SLICERS_PERCENT = re.compile(r"M73 P(\d{1,3}) R(\d{1,5})")


class Toolpath:
    def __init__(self) -> None:
        self.size = 0
        self.names: list[str] = []
        self.percents: dict[int, tuple[int, int]] = {}
        """Where the slicer says that each percent of the time is over, and how many minutes are left."""
        self.switchings = 0
        self._numbers: dict[tuple[int, str], int] = {}
        self._part, self._labelling = NO_PART, 0
        self._at, self._origin, self._unknown = [0.0] * 3, [0.0] * 3, set("XYZ")
        self._e, self._speed, self._unit = 0.0, 25.0, 1.0
        self._is_relative = self._is_e_relative = self._is_pumping = False
        self._arcs_lie_flat = True
        self._rows: list[tuple[float, ...]] = []

    def batches(self, chunks: Iterable[bytes]) -> Iterator[np.ndarray]:
        for line in _lines(chunks):
            begun, self.size = self.size, self.size + len(line)
            text = line.decode(errors="replace").lstrip("\ufeff \t")
            if text.startswith(_PLAIN_MOVES):
                self._move(text[:2], text, begun)
            else:
                self._follow(text, begun)
            if len(self._rows) >= _BATCH:
                yield self._taken()
        if self._rows:
            yield self._taken()

    def _taken(self) -> np.ndarray:
        rows, self._rows = np.array(self._rows), []
        return rows

    def _follow(self, text: str, begun: int) -> None:
        command = command_of(text)
        if command in MOVES:
            self._move(command, text, begun)
        elif command == "G92":
            self._set_position(words_of(text))
        elif command in ("G90", "G91"):
            self._is_relative = command == "G91"
        elif command in ("M82", "M83"):
            self._is_e_relative = command == "M83"
        elif command in ("G20", "G21"):
            self._unit = 25.4 if command == "G20" else 1.0
        elif command in ("G17", "G18", "G19"):
            self._arcs_lie_flat = command == "G17"
        elif command == "G28":
            for name in set(text.partition(";")[0].upper()) & set("XYZ") or "XYZ":
                self._at["XYZ".index(name)] = self._origin["XYZ".index(name)] = 0.0
                self._unknown.add(name)
        elif command in _SWITCHES:
            is_on = _SWITCHES[command] and not _ZERO.search(text.partition(";")[0])
            self.switchings += is_on != self._is_pumping
            self._is_pumping = is_on
        elif told := _SLICERS_PERCENT.match(text):
            self.percents.setdefault(int(told[1]), (begun, int(told[2])))
        else:
            self._label(text.strip())

    def _set_position(self, words: dict[str, float]) -> None:
        self._e = words["E"] * self._unit if "E" in words else self._e
        for axis, name in enumerate("XYZ"):
            if name in words:
                if name in self._unknown:
                    self._at[axis] = words[name] * self._unit
                self._origin[axis] = self._at[axis] - words[name] * self._unit
                self._unknown.discard(name)

    def _label(self, text: str) -> None:
        for kind, pattern in enumerate(_LABELS[self._labelling :], self._labelling):
            if found := pattern.match(text):
                name = found[found.lastindex][:_LONGEST_NAME] if found.lastindex else ""
                self._labelling, self._part = kind, self._number(kind, name) if name else NO_PART
                break
        if (named := _M486_NAME.match(text)) and self._part != NO_PART and text[:4] == "M486" and self._labelling == 2:
            self.names[self._part] = named[1].strip().strip('"')[:_LONGEST_NAME]

    def _number(self, kind: int, name: str) -> int:
        if (kind, name) not in self._numbers:
            if len(self.names) > 2 * MOST_PARTS:
                raise EdgeinferError(f"this G-code has more than {MOST_PARTS} objects, too many to follow")
            self._numbers[kind, name] = len(self.names)
            self.names.append(f"Object {name}" if kind == 2 else name)
        return self._numbers[kind, name]

    def _move(self, command: str, text: str, begun: int) -> None:
        words, unit, start = words_of(_REMARK.sub("", text) if "(" in text else text), self._unit, self._at
        end, was_unknown, fed = start.copy(), False, 0.0
        for axis, name in enumerate("XYZ"):
            if name in words:
                end[axis] = words[name] * unit + (start[axis] if self._is_relative else self._origin[axis])
                if not abs(end[axis]) < _FARTHEST:
                    raise EdgeinferError(f"this G-code moves farther than any printer can: {text.strip()[:60]!r}")
                if name in self._unknown:
                    was_unknown = not self._is_relative
                    self._unknown.discard(name)
        if "E" in words:
            fed = words["E"] * unit - (0 if self._is_relative or self._is_e_relative else self._e)
            self._e += fed
        if words.get("F", 0) > 0:
            self._speed = min(max(words["F"] * unit / 60, 0.01), 2000)
        self._at = end
        if was_unknown:
            return
        flow = EXTRUDED if fed > 0 else TRAVEL if command == "G0" else PUMPED if self._is_pumping else UNTOLD
        if command in ("G0", "G1") or not self._arcs_lie_flat:
            self._rows.append((*start, *end, begun, self.size, fed, self._speed, self._part, flow))
            return
        corners = [start, *_arc(start, end, words, unit, is_clockwise=command == "G2"), end]
        count = len(corners) - 1
        step = (self.size - begun) / count
        for at in range(count):
            span = begun + at * step, begun + (at + 1) * step
            self._rows.append((*corners[at], *corners[at + 1], *span, fed / count, self._speed, self._part, flow))


def _arc(
    start: list[float], end: list[float], words: dict[str, float], unit: float, *, is_clockwise: bool
) -> list[list[float]]:
    """The corners between an arc's ends."""
    first, last = complex(*start[:2]), complex(*end[:2])
    centre = first + complex(words.get("I", 0), words.get("J", 0)) * unit
    if "R" in words and first != last and abs(words["R"]) < _FARTHEST:
        half = (last - first) / 2
        rise = math.sqrt(max((words["R"] * unit) ** 2 - abs(half) ** 2, 0))
        centre = first + half + half / abs(half) * rise * (-1j if is_clockwise == (words["R"] > 0) else 1j)
    arm, other = first - centre, last - centre
    if not _CHORD_ERROR < abs(arm) < _FARTHEST:
        return []
    sign = -1 if is_clockwise else 1
    turn = (sign * (math.atan2(other.imag, other.real) - math.atan2(arm.imag, arm.real))) % math.tau or math.tau
    count = min(math.ceil(turn / math.sqrt(8 * _CHORD_ERROR / abs(arm))), _MOST_CHORDS)
    step, corners = complex(math.cos(turn / count), sign * math.sin(turn / count)), []
    for at in range(1, count):
        arm *= step
        corners.append([centre.real + arm.real, centre.imag + arm.imag, start[2] + (end[2] - start[2]) * at / count])
    return corners


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest, size = b"", 0
    for chunk in chunks:
        for at in range(0, len(chunk), 2**16):
            piece = chunk[at : at + 2**16]
            rest, is_start, size = rest + piece, size == len(rest), size + len(piece)
            for magic, what in _NOT_TEXT.items() if is_start else ():
                if rest.startswith(magic):
                    raise EdgeinferError(f"this file is {what}: export it from the slicer as plain G-code")
            if (is_start and b"\0" in rest[:256]) or len(rest) > _LONGEST_LINE:
                raise EdgeinferError("this file is not plain G-code: export it from the slicer, or save it as UTF-8")
            if size > MOST_BYTES:
                raise EdgeinferError("this G-code is over 1 GB, too large to follow")
            *whole, rest = rest.splitlines(keepends=True)
            yield from whole
    yield rest
