"""What follows a signal from the alarm: the record with its heat map, stopping the printer, and reminders."""

from __future__ import annotations

import threading
import time
import uuid
from collections import deque
from datetime import UTC, datetime

import numpy as np

from edgeinfer.detect import heatmap
from edgeinfer.detect.alarm import DEFECT
from edgeinfer.detect.judge import Judge
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.pausing.controller import Patience, stop_printer
from edgeinfer.printers.base import Printer
from edgeinfer.runtime.score_map import pool
from edgeinfer.sinks.history import History, Record
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.teach.teaching import as_example

_FRAMES_KEPT = 3  # of the evidence, to learn from if the owner gives feedback
_MOST_UNSAVED = 20
_OWED = "owed"
_DISK_PATIENCE = 0.25  # seconds that a pause waits for its alert to be on disk


class Alerts:
    def __init__(self, name: str, judge: Judge, events: Events, history: History, printer: Printer | None) -> None:
        self._name, self._judge, self._events, self._history, self._printer = name, judge, events, history, printer
        self.patience = Patience()
        self.current: Record | None = None
        self._evidence: deque[Frame] = deque(maxlen=_FRAMES_KEPT)
        self._stopping: threading.Thread | None = None
        self._paused_at: float | None = None
        self._reminders = 0
        self._unsaved: dict[str, tuple[Record, bytes, list[bytes]]] = {}

    def note(self, frame: Frame) -> None:
        if pool(self._judge.alarm.evidence) >= 0:
            self._evidence.append(frame)
        if self._judge.alarm.level is None:
            self.current = None

    def raise_alert(self, level: str, index: int, score: float, frame: Frame, action: str) -> None:
        judge = self._judge
        held = judge.settings.hold / (1 if level == DEFECT else 2)
        record = self.current = {
            "id": self.current["id"] if self.current else uuid.uuid4().hex,
            "name": self._name,
            "level": level,
            "time": datetime.now(UTC).isoformat(timespec="seconds"),
            "frame": index,
            "score": score,
            "reason": f"something like a failed print {heatmap.whereabouts(judge.alarm.evidence)} for {held:g} s",
            "action": action if level == DEFECT else "warn",
        }
        stored, announced = threading.Event(), threading.Event()
        if record["action"] != "warn":  # before anything that could be slow
            self.stop_printer(record, stored, announced)
        try:
            self._owe({"event": level, **record})
            stored.set()
            marked = encode_jpeg(heatmap.with_places(self._shown(frame), judge.alarm.evidence))
            self._unsaved[record["id"]] = (
                record,
                marked,
                [as_example(self._shown(kept), level).jpeg for kept in self._evidence],
            )
            self.save()
            self._events.emit(level, marked, **record)
            self._owe(None)
        finally:
            announced.set()

    def save(self) -> None:
        """What a full disk refuses waits in memory until there is room."""
        for identity in list(self._unsaved)[:-_MOST_UNSAVED]:
            del self._unsaved[identity]
        for identity in list(self._unsaved):
            with self._events.reporting("history"):
                self._history.add(*self._unsaved[identity])
                del self._unsaved[identity]

    def _owe(self, event: Record | None) -> None:
        """Written ahead, so that a kill cannot leave a printer paused with nobody told."""
        with self._events.reporting("history"):
            self._history.remember(_OWED, event)

    def settle(self) -> None:
        """Announce what the last process was killed in the middle of announcing, under the same id."""
        with self._events.reporting("history"):
            if owed := self._history.recall(_OWED):
                event = owed.pop("event")
                if "level" in owed:
                    self._history.add(owed, None, [])
                self._events.emit(event, **owed)
                self._history.remember(_OWED, None)

    def stop_printer(self, record: Record, *stages: threading.Event) -> None:
        if self._printer is None:
            raise EdgeinferError("this watch has no printer")
        if self._stopping is None or not self._stopping.is_alive():
            self._stopping = threading.Thread(target=self._stop, args=(self._printer, record, *stages), daemon=True)
            self._stopping.start()

    def _stop(
        self,
        printer: Printer,
        record: Record,
        stored: threading.Event | None = None,
        announced: threading.Event | None = None,
    ) -> None:
        if stored is not None:
            stored.wait(_DISK_PATIENCE)
        failure = stop_printer(printer, record["action"], self.patience)
        if announced is not None:
            announced.wait()
        record["outcome"] = "pause_failed" if failure else {"pause": "paused", "cancel": "cancelled"}[record["action"]]
        if record["outcome"] == "paused":
            self._paused_at, self._reminders = time.monotonic(), 0
        outcome = {"id": record["id"], "name": self._name} | ({"reason": failure} if failure else {})
        self._owe({"event": record["outcome"], **outcome})
        with self._events.reporting("history"):
            self._history.amend(record)
        self._events.emit(record["outcome"], None, **outcome)
        self._owe(None)

    def wait(self) -> None:
        if self._stopping is not None:
            self._stopping.join()

    @property
    def paused_the_printer(self) -> bool:
        return self.current is not None and self.current.get("outcome") == "paused"

    def resumed(self) -> None:
        self._paused_at = None
        self._evidence.clear()

    def still_paused(self) -> None:
        if self._paused_at is None and self.paused_the_printer:
            self._paused_at = time.monotonic()  # our pause, from before a restart
        waited = 0 if self._paused_at is None else time.monotonic() - self._paused_at
        if waited // self._judge.settings.remind_every > self._reminders:
            self._reminders = int(waited // self._judge.settings.remind_every)
            self._events.emit("reminder", id=uuid.uuid4().hex, name=self._name, minutes=round(waited / 60))

    def _shown(self, frame: Frame) -> np.ndarray:
        return np.ascontiguousarray(self._judge.orientation.apply(frame.rgb(heatmap.showing_size)))
