"""Streams G-code into a design, in memory that does not grow with the file."""

from __future__ import annotations

import gzip
import hashlib
import zlib
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from edgeinfer.design import toolpath
from edgeinfer.design.shape import NO_PART, Design
from edgeinfer.design.toolpath import END, EXTRUDED, FED, FLOW, FROM_BYTE, PART, PUMPED, SPEED, START, TO_BYTE, UNTOLD
from edgeinfer.errors import EdgeinferError, one_line

_MOST_POINTS, _MOST_MARKS, _MOST_SAMPLES = 40_000, 16_000, 40_000
_FINEST_CELL, _COARSER = 0.5, 1.26  # mm; a step that halves the cells of a solid
_ACCELERATION = 3000.0  # mm/s², where the slicer tells no times
_TRAVEL_IS_FASTER = 1.4
_MOSTLY = 0.2  # of the moves' length: with less of it extruding, E only primes
_SETTLED = 2000.0  # mm of extruding moves, after which a file is known to use E
_APART = 3.0  # mm between parts that have no labels


def read_design_file(path: Path) -> Design:
    """The file may be gzipped."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return read_design(iter(lambda: file.read(2**16), b""))
    except (OSError, EOFError, zlib.error, EdgeinferError) as error:
        raise EdgeinferError(f"cannot read {path}: {one_line(error)}") from error


def read_design(chunks: Iterable[bytes]) -> Design:
    """The chunks may end anywhere."""
    path, digest, clock = toolpath.Toolpath(), hashlib.sha256(), 0.0
    deposits = {flow: _Deposit() for flow in (EXTRUDED, PUMPED, UNTOLD)}
    for rows in path.batches(chunks):
        moves = np.column_stack([rows[:, END], rows[:, [FED, SPEED, FLOW]]])
        moves[:, -1] = np.where(moves[:, -1] == PUMPED, UNTOLD, moves[:, -1])  # that switch may be a mere fan
        digest.update((moves.clip(-1e6, 1e6) * 997).round().astype("<i8").tobytes())
        took = _durations(rows)
        ends, clock = clock + np.cumsum(took), clock + float(took.sum())
        is_sideways = np.any(rows[:, START][:, :2] != rows[:, END][:, :2], 1)
        for flow, deposit in deposits.items():
            chosen = _slow_and_low(rows, is_sideways) if flow == UNTOLD else is_sideways & (rows[:, FLOW] == flow)
            deposit.add(rows[chosen], (ends - took)[chosen], ends[chosen])
        if deposits[EXTRUDED].length > max(_SETTLED, *(_MOSTLY * one.length for one in deposits.values())):
            deposits = {EXTRUDED: deposits[EXTRUDED]}
    enough = _MOSTLY * max(one.length for one in deposits.values())
    if not enough:
        raise EdgeinferError("this file has no moves that print: is it a job's G-code?")
    # A switch that is thrown only once or twice says nothing of the moves between the parts.
    flow = next(
        (flow for flow, one in deposits.items() if one.length >= enough and (flow != PUMPED or path.switchings > 2)),
        max(deposits, key=lambda flow: (deposits[flow].length * (flow != PUMPED), deposits[flow].length)),
    )
    return deposits[flow].design(path, digest.hexdigest()[:32], is_guessed=flow != EXTRUDED)


def _durations(rows: np.ndarray) -> np.ndarray:
    """Each corner costs some braking, the more the sharper it is."""
    step = rows[:, END] - rows[:, START]
    length = np.linalg.norm(step, axis=1)
    heading = step / np.maximum(length, 1e-9)[:, None]
    sharpness = np.minimum(1 - (heading * np.roll(heading, 1, 0)).sum(1), 1)
    braking = np.minimum(rows[:, SPEED] / _ACCELERATION, 2 * np.sqrt(length / _ACCELERATION))
    return np.where(length > 0, length, np.abs(rows[:, FED]).clip(0, 100)) / rows[:, SPEED] + sharpness * braking


def _slow_and_low(rows: np.ndarray, is_sideways: np.ndarray) -> np.ndarray:
    """Where nothing tells, travel is what is faster than most, or is made in a hop."""
    chosen = is_sideways & (rows[:, FLOW] != toolpath.TRAVEL)
    if not chosen.any():
        return chosen
    chosen &= rows[:, SPEED] <= _TRAVEL_IS_FASTER * np.median(rows[chosen, SPEED])
    z = rows[chosen, END][:, 2]
    chosen[chosen] = z <= np.append(z[1:], np.inf) + 0.05
    return chosen


class _Deposit:
    """The cells that some of the moves pass through. They grow coarser as they grow many."""

    def __init__(self) -> None:
        self.length, self._cell = 0.0, _FINEST_CELL
        self._cells = np.empty((0, 6))  # X, Y, Z, position, part, weight
        self._marks, self._tick = np.empty((0, 5)), 0.01
        self._rises: Counter[float] = Counter()
        self._z = 0.0
        self._spiral = np.zeros(2)  # the rise and the turning of moves that climb

    def add(self, rows: np.ndarray, begins: np.ndarray, ends: np.ndarray) -> None:
        if not len(rows):
            return
        self._mark(rows, begins, ends)
        self._note_layers(rows)
        lengths = np.linalg.norm(rows[:, END] - rows[:, START], axis=1)
        self.length += float(lengths.sum())
        while len(rows):
            counts = np.ceil(1.5 * lengths / self._cell).astype(int).clip(1)
            taken = max(1, int(np.searchsorted(np.cumsum(counts), _MOST_SAMPLES)))
            self._fill(rows[:taken], counts[:taken], lengths[:taken])
            rows, lengths = rows[taken:], lengths[taken:]

    def _fill(self, rows: np.ndarray, counts: np.ndarray, lengths: np.ndarray) -> None:
        of = np.repeat(np.arange(len(rows)), counts)
        along = ((np.arange(len(of)) - (np.cumsum(counts) - counts)[of] + 0.5) / counts[of])[:, None]
        first, last = rows[:, [0, 1, 2, FROM_BYTE]][of], rows[:, [3, 4, 5, TO_BYTE]][of]
        samples = np.column_stack([first + along * (last - first), rows[of, PART], (lengths / counts)[of] + 1e-9])
        self._cells = _merged(np.concatenate([self._cells, samples]), self._cell)
        while len(self._cells) > _MOST_POINTS:
            self._cell *= _COARSER
            self._cells = _merged(self._cells, self._cell)

    def _mark(self, rows: np.ndarray, begins: np.ndarray, ends: np.ndarray) -> None:
        both = np.column_stack([rows[:, FROM_BYTE], begins, rows[:, START], rows[:, TO_BYTE], ends, rows[:, END]])
        marks = np.concatenate([self._marks, both.reshape(-1, 5)])
        while True:
            kept = np.append(True, np.diff(marks[:, 1] // self._tick) > 0)
            kept[-1] = True
            self._marks = marks = marks[kept]
            if len(marks) <= _MOST_MARKS:
                return
            self._tick *= 2

    def _note_layers(self, rows: np.ndarray) -> None:
        step = rows[:, END] - rows[:, START]
        is_flat = step[:, 2] == 0
        z = np.append(self._z, rows[is_flat, END][:, 2])
        rises, self._z = np.diff(z).round(2), z[-1]
        self._rises.update(rises[rises > 0].tolist())
        turns = np.diff(np.unwrap(np.arctan2(step[~is_flat, 1], step[~is_flat, 0])))
        self._spiral += step[:, 2].sum(), abs(turns.sum()) / (2 * np.pi)

    def _layer_height(self) -> float:
        rise, turns = self._spiral
        if rise > 0 and turns > max(1, self._rises.total()):
            return float(rise / turns)
        return self._rises.most_common(1)[0][0] if self._rises else _FINEST_CELL

    def design(self, path: toolpath.Toolpath, fingerprint: str, *, is_guessed: bool) -> Design:
        cells = self._cells[np.argsort(self._cells[:, 3], kind="stable")]
        points, parts, layer = cells[:, :3].astype(np.float32), cells[:, 4].astype(np.int16), self._layer_height()
        layer = float(np.clip(layer, 0.02, 10))
        if (parts != NO_PART).any():
            used = np.unique(parts[parts != NO_PART])
            names = _apart([path.names[number] for number in used])
            parts = np.where(parts == NO_PART, NO_PART, np.searchsorted(used, parts)).astype(np.int16)
        else:
            parts = _islands(points, max(_APART, 2 * self._cell, 2 * layer), max(layer, self._cell))
            names = ("",) * (int(parts.max()) + 1)
        timeline = _in_slicers_time(self._marks, path.percents)
        return Design(
            fingerprint, path.size, names, points, cells[:, 3], parts, self._cell, layer, timeline, is_guessed
        )


def _merged(cells: np.ndarray, size: float) -> np.ndarray:
    """One row for each cell of each part, at the mean of what fell in it."""
    x, y, z = (np.floor(cells[:, :3] / size + 0.01).astype(np.int64) + 2**15).T
    _, first, of = np.unique((cells[:, 4].astype(np.int64) + 1) << 48 | x << 32 | y << 16 | z, True, True)
    weights = np.bincount(of, cells[:, 5])
    means = [np.bincount(of, column * cells[:, 5]) / weights for column in cells[:, :4].T]
    return np.column_stack([*means, cells[first, 4], weights])


def _apart(names: list[str]) -> tuple[str, ...]:
    """Copies are numbered as they are for skipping."""
    seen: Counter[str] = Counter()
    return tuple(name if seen.update([name]) or seen[name] == 1 else f"{name} ({seen[name]})" for name in names)


def _islands(points: np.ndarray, gap: float, layer: float) -> np.ndarray:
    """Parts are what stands apart, seen from above. What lies flat beside them is a skirt or a purge line."""
    is_raised = points[:, 2] > points[:, 2].min() + 0.9 * layer
    squares = list(map(tuple, (points[:, :2] // gap).astype(int).tolist()))
    left = {square for square, counts in zip(squares, is_raised | ~is_raised.any(), strict=True) if counts}
    numbers: dict[tuple[int, ...], int] = {}
    count = 0
    for square in squares:
        if square in left:
            queue = [square]
            left.remove(square)
            while queue:
                x, y = queue.pop()
                numbers[x, y] = min(count, 1000)
                near = {(x + i, y + j) for i in (-1, 0, 1) for j in (-1, 0, 1)} & left
                left -= near
                queue += near
            count += 1
    return np.array([numbers.get(square, NO_PART) for square in squares], np.int16)


def _in_slicers_time(marks: np.ndarray, percents: dict[int, tuple[int, int]]) -> np.ndarray:
    """The slicer knows the printer's accelerations, and tells its times with M73."""
    told = np.array([(percent, *percents[percent]) for percent in sorted(percents)], float).reshape(-1, 3)
    if len(told) < 20 or (np.diff(told[:, 1]) < 0).any() or told[0, 2] < 3:
        return marks
    share_left = 1 - told[:, 0] / 100
    total = 60 * (told[:, 2] + 0.5) @ share_left / (share_left @ share_left)
    own = np.interp(told[:, 1], marks[:, 0], marks[:, 1])
    return np.column_stack([marks[:, 0], np.interp(marks[:, 1], own, total * told[:, 0] / 100), marks[:, 2:]])
