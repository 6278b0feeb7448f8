"""Whether the print is being watched: each camera's view, and telling the owner when it is not."""

from __future__ import annotations

import uuid
from collections import defaultdict
from dataclasses import replace
from typing import Any

from edgeinfer.events import Events
from edgeinfer.printers.base import BUSY, PAUSING, PrinterStatus
from edgeinfer.watch.blindness import TOLD_AFTER, Blindness
from edgeinfer.watch.loop import Sighting
from edgeinfer.watch.snapshot import CameraView

PRINTER = "printer"
_LONGEST_BUSY = 900.0  # seconds: a printer that levels its bed and heats its chamber takes a while


class Coverage:
    def __init__(self, names: list[str], events: Events) -> None:
        self.views, self._events = tuple(CameraView(name) for name in names), events
        self._cameras = [Blindness(events, **self.named(camera)) for camera in range(len(names))]
        self._others: dict[object, Blindness] = defaultdict(lambda: Blindness(events))
        self._faults: dict[object, str] = {}
        self._told: dict[int, str | None] = {}
        self._busy_since: float | None = None
        self.owes_all_clear = False
        """The owner has heard that edgeinfer was not running."""

    def named(self, camera: int) -> dict[str, str]:
        return {"camera": self.views[camera].name} if len(self.views) > 1 else {}

    @property
    def fault(self) -> str | None:
        return next(iter(self._faults.values()), None)

    def begin(self, *, is_printing: bool) -> None:
        """A print has started or ended. Its owner must not be left thinking that it is unwatched."""
        self.views = tuple(CameraView(view.name, view.orientation) for view in self.views)
        self._told, self.owes_all_clear = {}, False
        for blindness in self._cameras:
            blindness.reset()
        for blindness in self._others.values():
            blindness.recover() if is_printing else blindness.reset()

    def note_fault(self, part: object, now: float, reason: str | None) -> None:
        """For anything but a camera's picture. Repeat it for as long as it lasts."""
        self._faults = {key: words for key, words in (self._faults | {part: reason}).items() if words}
        self._others[part].update(now, reason)

    def note_reading(self, now: float, status: PrinterStatus | None, unreachable: str | None) -> None:
        """`unreachable` only if the owner should hear of it."""
        is_busy = status is not None and status.state in (BUSY, PAUSING)
        self._busy_since = (now if self._busy_since is None else self._busy_since) if is_busy else None
        is_long = self._busy_since is not None and now - self._busy_since >= _LONGEST_BUSY
        busy = f"the printer has said for over {_LONGEST_BUSY / 60:g} minutes that it is busy"
        self.note_fault(BUSY, now, busy if is_long else None)
        self._others[PRINTER].update(now, unreachable)

    def show(self, sighting: Sighting, now: float) -> None:
        camera, verdict, view = sighting.camera, sighting.verdict, self.views[sighting.camera]
        score = None if verdict.score is None else round(verdict.score, 4)
        view = replace(view, name=sighting.name, orientation=sighting.orientation, trouble=verdict.cannot_see)
        if sighting.index is not None:
            view = replace(view, score=score)
        if sighting.frame or sighting.index is None:
            view = replace(
                view, frame=sighting.frame, taken_at=now, places=verdict.places, status=sighting.basis.status
            )
        self.views = (*self.views[:camera], replace(view, is_stale=not sighting.frame), *self.views[camera + 1 :])
        self._events.problem("camera choice", sighting.advice if len(self.views) == 1 else None)
        if score is not None or sighting.index is None:
            part = " ".join(["camera", *self.named(camera).values()])
            self._events.problem(part, None if sighting.frame else verdict.cannot_see)
        if sighting.index is not None:
            self._report(sighting, score)

    def _report(self, sighting: Sighting, score: float | None) -> None:
        camera, trouble, emit = sighting.camera, sighting.verdict.cannot_see, self._events.emit
        where: dict[str, Any] = {"frame": sighting.index, "seconds": round(sighting.seconds, 2), **self.named(camera)}
        if trouble != self._told.get(camera):
            self._told[camera] = trouble
            emit("cannot_see", **where, reason=trouble) if trouble else emit("can_see", **where)
        self._cameras[camera].update(sighting.seconds, trouble)
        emit("frame", **where, score=score, **{"cannot_see": trouble} if trouble else {"label": sighting.verdict.label})
        if self.owes_all_clear and not trouble and sighting.seconds >= TOLD_AFTER:
            self.owes_all_clear = False
            emit("watched_again", id=uuid.uuid4().hex)
