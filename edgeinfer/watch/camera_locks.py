"""Keeps USB cameras' focus and exposure locked. A camera forgets that when it loses power, so each print renews it.

Many webcams do not tell the exposure that they have chosen, and jump to another when they are locked. So the watch's
pictures are compared before and after.
"""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Event, Events
from edgeinfer.printers.base import PRINTING
from edgeinfer.queues import SinkQueue
from edgeinfer.records.history import History
from edgeinfer.sources import controls
from edgeinfer.sources.controls import EXPOSURE
from edgeinfer.watch.loop import FrameLoop

_LOCKS = "camera locks"
_SETTLING_SECONDS, _PICTURE_SECONDS = 1.5, 10.0
_CHANGED, _FLOOR = 1.25, 10  # a ratio of brightnesses; levels that are added to both, since the dark is noisy


class CameraLocks:
    def __init__(self, history: History, events: Events, loops: Sequence[FrameLoop]) -> None:
        self._history, self._events, self._queue = history, events, SinkQueue("camera lock", most=1)
        self._loops = loops
        self._locks: dict[str, dict[str, int]] = {}
        with contextlib.suppress(EdgeinferError):
            self._locks = history.recall(_LOCKS) or {}
        events.listeners.append(self._listen)
        self._listen({"event": "printer", "state": PRINTING}, None)

    def listing(self) -> list[dict[str, Any]]:
        """`locked` names the parts that are."""
        names = dict.fromkeys([*(path.name for path in controls.usb_cameras()), *self._locks])
        return [
            {"device": name, "name": controls.name_of(name), "locked": " and ".join(self._locks.get(name, ()))}
            for name in names
        ]

    def set(self, device: str, locked: bool) -> None:
        path = next((path for path in controls.usb_cameras() if path.name == device), None)
        if path is None and (locked or device not in self._locks):
            raise EdgeinferError("this camera is not plugged in")
        levels, trouble = self._lock(path, None) if path and locked else ({}, None)
        if path and not locked:
            controls.unlock(path)
        self._locks = {name: values for name, values in (self._locks | {device: levels}).items() if values}
        self._history.remember(_LOCKS, self._locks or None)
        self._events.problem("camera lock", None)
        if trouble:
            raise EdgeinferError(trouble + ". Its focus is locked" * bool(levels))

    def _lock(self, path: Path, levels: dict[str, int] | None) -> tuple[dict[str, int], str | None]:
        """Returns the levels that hold, and why the exposure's does not."""
        may_jump = (levels is None or EXPOSURE in levels) and controls.is_automatic(path, EXPOSURE)
        before = self._brightnesses() if may_jump else []
        locked = controls.lock(path, levels)
        if EXPOSURE not in locked or not any(before):
            return locked, None
        time.sleep(_SETTLING_SECONDS)
        ratios = [now / then for then, now in zip(before, self._brightnesses(), strict=True) if then and now]
        if not (changed := [ratio for ratio in ratios if not 1 / _CHANGED < ratio < _CHANGED]):
            return locked, None
        controls.unlock(path, [EXPOSURE])
        del locked[EXPOSURE]
        camera, way = controls.name_of(path.name), "brighter" if changed[0] > 1 else "darker"
        return locked, f"locking the exposure of {camera} made its picture {way}, so the exposure is automatic again"

    def _brightnesses(self) -> list[float | None]:
        """Of each camera, since a streamer's address does not say which device it shows."""
        found: list[float | None] = []
        for loop in self._loops:
            found.append(None)
            with contextlib.suppress(EdgeinferError):
                if frame := loop.fresh_frame(_PICTURE_SECONDS):  # the median, since the head moves meanwhile
                    found[-1] = _FLOOR + float(np.median(frame.rgb(lambda *_: (60, 80)).max(2)))
        return found

    def _listen(self, event: Event, _picture: bytes | None) -> None:
        if self._locks and event["event"] == "printer" and event["state"] == PRINTING:
            self._queue.put(self._renew)

    def _renew(self) -> None:
        """A level that does not suit today's light is kept for the next print."""
        with self._events.reporting("camera lock"):
            troubles = [self._lock(controls.BY_ID / device, levels)[1] for device, levels in self._locks.items()]
            if trouble := next(filter(None, troubles), None):
                raise EdgeinferError(
                    f"{trouble}. If the light has changed for good, unlock the camera and lock it anew"
                )
