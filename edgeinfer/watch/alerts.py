"""Puts what an episode has to say into a picture, the history and an event."""

from __future__ import annotations

import base64
import contextlib
import uuid
from collections import defaultdict, deque
from datetime import UTC, datetime

import numpy as np

from edgeinfer.detect import heatmap
from edgeinfer.detect.check import DETECTOR
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.records.history import History, Record
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.teach.teaching import as_example
from edgeinfer.watch.episode import Tidings
from edgeinfer.watch.loop import Sighting

_FRAMES_KEPT = 3  # of the evidence, to learn from if the owner gives feedback
_CLOSE_UP = "close-up"


def close_up_of(alert: str, history: History) -> bytes | None:
    """Only the latest alert's is kept."""
    stored = history.recall(_CLOSE_UP)
    return base64.b64decode(stored["jpeg"]) if stored and stored["alert"] == alert else None


class AlertWriter:
    def __init__(self, name: str, events: Events, history: History) -> None:
        self._name, self._events, self._history = name, events, history
        self._evidence: dict[int, deque[Frame]] = defaultdict(lambda: deque(maxlen=_FRAMES_KEPT))
        self._last: Record = {}
        with contextlib.suppress(EdgeinferError):  # read now, since later nothing may wait for the disk
            for record in history.alerts(1):
                self._last = {key: value for key, value in record.items() if key != "feedback"}

    def keep(self, sighting: Sighting) -> None:
        if sighting.frame and sighting.verdict.findings:
            self._evidence[sighting.camera].append(sighting.frame)

    def forget(self) -> None:
        self._evidence.clear()

    def tell(self, tidings: Tidings, sighting: Sighting, more: Record) -> None:
        def shown(frame: Frame) -> np.ndarray:
            return np.ascontiguousarray(sighting.orientation.apply(frame.rgb(heatmap.showing_size)))

        assert sighting.frame
        marked = encode_jpeg(heatmap.with_outline(shown(sighting.frame), tidings.places))
        if (alert := tidings.alert) is None:
            self._events.emit("ignoring", marked, id=uuid.uuid4().hex, why=tidings.why, reason=tidings.reason, **more)
            return
        status = sighting.basis.situation.status
        self._last = record = {
            "id": alert.id,
            "name": self._name,
            "level": alert.level,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "frame": sighting.index,
            "score": round(sighting.verdict.score or 0, 4),
            "cause": alert.cause,
            "reason": alert.reason,
            "action": alert.action,
            "file": status.file,
            "progress": status.progress,
            **({"part": alert.part} if alert.part else {}),
            **({"grown": True} if alert.has_grown else {}),
            **more,
        }
        # Feedback teaches the detector, to which a clog's frames would rightly look healthy.
        frames = (self._evidence[sighting.camera] or [sighting.frame]) if alert.cause == DETECTOR else ()
        self._history.add(record, marked, [as_example(shown(frame), alert.level).jpeg for frame in frames])
        self._events.emit(alert.level, marked, **record)
        close_up = encode_jpeg(heatmap.close_up(sighting.orientation.apply(sighting.frame.rgb()), tidings.places))
        self._history.remember(_CLOSE_UP, {"alert": alert.id, "jpeg": base64.b64encode(close_up).decode()})

    def amend(self, alert: str, **changes: str) -> None:
        if self._last.get("id") == alert and not changes.items() <= self._last.items():
            self._last = self._last | changes
            self._history.amend(self._last)
