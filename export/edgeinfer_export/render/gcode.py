"""Paste printed from G-code: the head and the bed go where the file sends them, seen through a lens that distorts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from edgeinfer.design import toolpath
from edgeinfer.design.camera import FIXED, MOVES_IN_Y, carried
from edgeinfer.design.placing import Tap
from edgeinfer_export.render import faults, machine, paste
from edgeinfer_export.render.beads import Beads
from edgeinfer_export.render.runs import JobRun
from edgeinfer_export.render.scene import Print, Rendered

MIDDLE = np.array([115.0, 115.0, 0.0])
_LAYER = 1.35  # in bead radii
_TAP_ERROR = 0.005  # of the picture's width


def gcode_of(parts: Sequence[np.ndarray], layer: float, seconds: float = 720) -> bytes:
    """Each part is the nozzle's path, a layer at a time, from the bed's middle. They are labelled part_0 and so on."""
    moves, length, last = [], 0.0, None
    for z in np.unique(np.concatenate(parts)[:, 2]):
        for number, part in enumerate(parts):
            moves.append(f"EXCLUDE_OBJECT_START NAME=part_{number}")
            for at, point in enumerate(part[part[:, 2] == z] + MIDDLE):
                step = float(np.linalg.norm(point - last)) if at else 0
                length, last, place = length + step, point, "X{:.2f} Y{:.2f}".format(*point)
                moves.append(f"G1 {place} E{0.02 * step:.4f}" if at else f"G0 {place} Z{z:.2f}")
            moves.append(f"EXCLUDE_OBJECT_END NAME=part_{number}")
    start = [f"; layer height {layer:.2f}", "G21", "G90", "M83", f"G1 F{60 * length / seconds:.0f}"]
    if len(parts) > 1:  # travel takes no time in the pictures
        moves = [f"{move} F60000\n{start[-1]}" if move.startswith("G0") else move for move in moves]
    return "\n".join([*start, *moves, ""]).encode()


def gcode_of_job(job: int, seconds: float = 720) -> bytes:
    """The part that `Print` draws for this seed."""
    walls = Print(job, "paste", size=(16, 16))._part.walls
    heights = np.unique(walls.centre[:, 2].round(4))
    layer = float(heights[1] - heights[0])
    return gcode_of([(walls.centre[::5] + np.array([0, 0, layer - heights[0]])).round(3)], layer, seconds)


def gcode_of_plate(seed: int, count: int) -> bytes:
    """Small parts in rows, a finger's width apart."""
    rng, columns = np.random.default_rng([seed, 7]), int(np.ceil(np.sqrt(count)))
    pitch, angle, parts = min(45, 120 / columns), np.linspace(0, 2 * np.pi, 25), []
    for number in range(count):
        at = (np.array(divmod(number, columns)[::-1]) - (np.array([columns, -(-count // columns)]) - 1) / 2) * pitch
        reach = pitch * rng.uniform(0.22, 0.32) * (1 + rng.uniform(0, 0.15) * np.cos(rng.integers(2, 6) * angle))
        ring = at + (reach * [np.cos(angle), np.sin(angle)]).T
        parts.append(np.concatenate([np.insert(ring, 2, 1.5 * (layer + 1), 1) for layer in range(10)]))
    return gcode_of(parts, 1.5)


class GcodePrint(JobRun):
    """Time is the share of the material that has been laid. The seeds decide the room and the run, as for `JobRun`."""

    def __init__(
        self,
        gcode: bytes,
        job: int,
        run: int = 0,
        fault: str | None = None,
        *,
        onset: float = 0.5,
        size: tuple[int, int] = (320, 240),
        bed: str | None = None,
        sag: float = 0.0,
        failing: int | None = None,
        field: float | None = None,
    ) -> None:
        """`sag` is the share of its height that the whole print loses. `failing` is the only part with the fault.

        `field` is the millimetres across the picture. The faults are those of paste, a clog, and "fallen".
        """
        super().__init__(job, run, fault=None if fault == "fallen" else fault, onset=onset, size=size)
        self._falls, self._sag, self._failing = fault == "fallen", sag, failing
        self.bed = bed or (MOVES_IN_Y if self._bed_travel else FIXED)
        self._camera = replace(self._camera, field=field or self._camera.field)
        rng = np.random.default_rng([job, 5])
        self._head = self._head or machine.PrintHead(rng, syringe=True)
        self._barrel = rng.uniform(0, 0.25)
        self._lay(gcode, np.random.default_rng([job, run, 6]))
        pixels = np.stack(np.meshgrid(*map(np.arange, size)), -1).astype(float)
        self._lens = self._undistorted(pixels).astype(np.float32)

    def _lay(self, gcode: bytes, rng: Generator) -> None:
        rows = np.concatenate(list(toolpath.Toolpath().batches([gcode])))
        rows = rows[rows[:, toolpath.FLOW] == toolpath.EXTRUDED]
        start, end = rows[:, toolpath.START], rows[:, toolpath.END]
        layer = float(np.median(np.diff(np.unique(np.append(end[:, 2], 0)))))
        lengths = np.linalg.norm(end - start, axis=1) + 1e-9
        distance = np.arange(0, lengths.sum(), 0.4 * layer / _LAYER)
        of = np.searchsorted(np.cumsum(lengths), distance).clip(0, len(rows) - 1)
        share = 1 - (np.cumsum(lengths)[of] - distance) / lengths[of]
        self._path = start[of] + share[:, None] * (end - start)[of]
        self._positions, self._parts = rows[of, toolpath.TO_BYTE], rows[of, toolpath.PART]
        radius = layer / _LAYER * (1 + 0.06 * np.sin(np.cumsum(rng.normal(0, 0.1, len(of)))))
        # Round beads are thicker than a layer, so they are packed to lie on the plate and end at the true height.
        centres, bead, (low, high) = self._path - MIDDLE, layer / _LAYER, np.quantile(end[:, 2], (0, 1))
        centres[:, 2] = np.interp(centres[:, 2], (low, high), (bead, max((1 - self._sag) * high - bead, bead)))
        self._part.walls = Beads.of(centres, radius, self._part.walls.colour[0])

    def position(self, time: float) -> int:
        """Bytes of the file that have been read."""
        return int(self._positions[self._bead(time)])

    def time_at(self, position: float) -> float:
        return float(np.searchsorted(self._positions, position) / len(self._positions))

    def head(self, time: float) -> np.ndarray:
        return self._path[self._bead(time)]

    def _bead(self, time: float) -> int:
        return min(int(time * len(self._path)), len(self._path) - 1)

    def seen(self, point: Sequence[float] | np.ndarray, head: np.ndarray | None = None) -> np.ndarray:
        """Where a point of the bed truly appears, in shares of the picture."""
        straight = self._camera.project((point - MIDDLE + self._shift(head))[None])[0][0]
        straight = bent = (straight + 0.5) * self._size[0] / self._camera.width - 0.5
        for _ in range(30):
            bent = bent + 0.5 * (straight - self._undistorted(bent))
        return (bent + 0.5) / self._size

    def place_of(self, part: int, time: float) -> np.ndarray:
        """Where some of the failing part's beads appear, or where they stood if it has fallen."""
        laid, extruded = self._healthy(time), self._extruded(time)
        is_own = self._parts[: len(laid)] == part
        centres = (laid[is_own] if self._falls else extruded[int((~is_own).sum()) :]).centre + MIDDLE
        return np.array([self.seen(centre, self.head(time)) for centre in centres[:: 1 + len(centres) // 150]])

    def taps(self, rng: Generator) -> list[Tap]:
        """The nozzle at six places in view, each tapped a little off."""
        places = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0), (-0.7, 0, 0.8), (0.7, 0, 0.8)])
        for reach in range(80, 0, -5):
            heads = MIDDLE + reach * places
            seen = np.array([self.seen(head, head) for head in heads])
            if (np.abs(seen - 0.5) < 0.47).all():
                break
        seen += rng.normal(0, _TAP_ERROR * self._size[0], seen.shape) / self._size
        return [Tap(head, place, head) for head, place in zip(heads, seen.clip(0, 1), strict=True)]

    def frame(self, time: float) -> Rendered:
        straight = super().frame(time)
        rgb, shown = (
            cv2.remap(one, self._lens[..., 0], self._lens[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            for one in (straight.rgb, straight.faults)
        )
        daylight = 1 + 0.12 * np.sin(5 * time + self._seed) * np.linspace(0.4, 1, self._size[0])[:, None]
        return Rendered(np.clip(rgb * daylight, 0, 255).astype(np.uint8), shown)

    def _undistorted(self, pixels: np.ndarray) -> np.ndarray:
        middle = (np.array(self._size) - 1) / 2
        off = (pixels - middle) / self._size[0]
        return middle + self._size[0] * off * (1 + self._barrel * (off**2).sum(-1, keepdims=True))

    def _shift(self, head: np.ndarray | None) -> np.ndarray:
        return -carried(self.bed, None if head is None else head - MIDDLE)

    def _slide(self, rng: Generator, time: float) -> np.ndarray:
        return self._shift(self.head(time))

    def _nozzle(self, rng: Generator, time: float) -> np.ndarray:
        return self.head(time) - MIDDLE + self._slide(rng, time)

    def _healthy(self, time: float) -> Beads:
        laid = super()._healthy(time)
        spread = 1 + time * self._sag / 5
        return replace(laid, centre=laid.centre * (spread, spread, 1))

    def _extruded(self, time: float) -> Beads:
        if self._failing is None or time <= self._onset:
            return super()._extruded(time)
        rng, laid = np.random.default_rng([self._seed, 0, 2]), self._healthy(time)
        is_own = self._parts[: len(laid)] == self._failing
        sound = laid[is_own & (np.arange(len(laid)) <= self._bead(self._onset))]
        middle = sound.centre.mean(0) * (1, 1, 0)
        if self._falls:
            broken = faults.toppled(sound.moved(-middle), rng.uniform(0, 2 * np.pi)).moved(middle)
        elif self._fault == "slump":
            broken = paste.slump(rng, laid[is_own].moved(-middle), 1).moved(middle)
        elif self._fault == "spaghetti":
            strand = 0.4 * sound.radius[0] * (is_own.sum() - len(sound))
            loops = np.cumsum(rng.normal(0, 0.12, (int(strand / 0.4) + 2, 3)) + np.array([0.05, 0.06, 0.04]), 0)
            top, reach = sound.centre[:, 2].max(), 0.75 * np.ptp(sound.centre[:, 0])
            tangle = middle + (0, 0, 0.8 * top) + np.sin(loops) * (reach, reach, 0.7 * top)
            broken = Beads.join([sound, Beads.of(tangle, 0.6 * sound.radius[0], sound.colour[0], faulty=True)])
        else:
            broken = sound
        return Beads.join([laid[~is_own], broken])
