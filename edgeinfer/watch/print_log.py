"""What is known of the print under way: its scores, its alerts, and for how long it was watched and blind."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from edgeinfer.events import Events
from edgeinfer.printers.base import IDLE, PrinterStatus
from edgeinfer.watch.loop import FrameLoop

MOST_POINTS, MOST_ALERTS = 600, 200


@dataclass
class PrintRecord:
    id: str
    file: str
    job: str
    began: str
    elapsed: float | None = None
    """The printer's count, when it was last seen."""
    seen_at: float = 0.0
    joined_late: bool = False
    has_ended: bool = False
    seconds: float = 0.0
    """Of printing, since the watch first saw the print. Pauses do not count."""
    blind: float = 0.0
    is_blind: bool = False
    step: float = 5.0
    points: list[list[Any]] = field(default_factory=list)
    """Seconds, and the highest score in the `step` from there. None is a gap, which lasts until the next score."""
    alerts: dict[str, float] = field(default_factory=dict)
    alarmed: list[float] = field(default_factory=list)
    """When the frames were taken that are kept because an alert stood."""

    def add(self, seconds: float, score: float | None) -> None:
        """The time between two frames was watched only if both could be judged."""
        seconds = round(max(seconds, self.seconds), 1)
        if self.points and (self.is_blind or score is None):
            self.blind += seconds - self.seconds
        self.seconds, self.is_blind = seconds, score is None
        _merge(self.points, seconds, score, self.step)
        while len(self.points) > MOST_POINTS:
            points, self.points, self.step = self.points, [], 2 * self.step
            for at, earlier in points:
                _merge(self.points, at, earlier, self.step)

    def shown(self) -> dict[str, Any]:
        plain = {key: getattr(self, key) for key in ("id", "file", "began", "joined_late", "has_ended", "seconds")}
        times = {"watched": round(self.seconds - self.blind, 1), "blind": round(self.blind, 1)}
        return plain | times | {"points": [list(point) for point in self.points], "alerts": dict(self.alerts)}


def _merge(points: list[list[Any]], seconds: float, score: float | None, step: float) -> None:
    """A step holds one score and one gap at most, so a camera that flaps all night cannot fill the list."""
    if score is None and points and points[-1][1] is None:
        return
    for point in points[-2:]:
        if (point[1] is None) == (score is None) and seconds - point[0] < step:
            point[1] = None if score is None else max(point[1], score)
            return
    points.append([seconds, score])


class PrintLog:
    """Its methods are called with the watch's lock held."""

    def __init__(self, events: Events) -> None:
        self.current: PrintRecord | None = None
        self.last: PrintRecord | None = None
        self.earlier: PrintRecord | None = None
        """The one that was stored last, which a restarted watch may find still printing."""
        self.keep: Callable[[PrintRecord, FrameLoop | None], None] = lambda record, loop: None
        """Hears of each frame, and without a loop when the record should be stored now. It must not wait."""
        self._events, self._offset, self._is_announced = events, 0.0, False

    def begin(self, status: PrinterStatus, is_young: bool, tell: bool) -> None:
        """A print has started or ended. With `tell`, the owner hears of it."""
        if (ended := self.current) is not None:
            ended.has_ended, self.current = True, None
            self.keep(ended, None)
            if tell:
                shown = {key: ended.shown()[key] for key in ("file", "watched", "blind", "joined_late")}
                self._events.emit("print_ended", id=uuid.uuid4().hex, **shown, alerts=len(ended.alerts))
        earlier, self.earlier, self._offset, self._is_announced = self.earlier, None, 0.0, False
        if earlier and not earlier.has_ended and status.continues(earlier.job, earlier.elapsed):
            by_printer = status.elapsed is not None and earlier.elapsed is not None
            away = (status.elapsed or 0) - (earlier.elapsed or 0) if by_printer else time.time() - earlier.seen_at
            earlier.add(earlier.seconds, None)
            self.current, self._offset, self._is_announced = earlier, earlier.seconds + max(away, 0), True
        elif status.state != IDLE:
            now = datetime.now(UTC)
            identity = f"{now.astimezone():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:6]}"
            self.current = PrintRecord(identity, status.file, status.job, now.isoformat(), joined_late=not is_young)
        self.last = self.current or self.last

    def follow(self, status: PrinterStatus) -> None:
        if record := self.current:
            record.file, record.elapsed, record.seen_at = status.file or record.file, status.elapsed, time.time()

    def see(self, loops: list[FrameLoop], loop: FrameLoop, alert: str | None, tell: bool) -> None:
        """After each frame. The first camera keeps the time, and the print is watched while any camera sees it."""
        if (record := self.current) is None:
            return
        score = max((one.score for one in loops if one.score is not None), default=None)
        if loop is loops[0]:
            record.add(self._offset + loop.seconds, score)
        if alert and alert not in record.alerts and len(record.alerts) < MOST_ALERTS:
            record.alerts[alert] = record.seconds
        if score is not None and not self._is_announced:
            self._is_announced = True
            if tell:
                self._events.emit("print_watched", id=uuid.uuid4().hex, file=record.file)
        self.keep(record, loops[0])

    def close(self) -> None:
        if self.current:
            self.keep(self.current, None)
