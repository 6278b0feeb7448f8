"""One printer's watch: follows the print, judges frames while it runs, and says what it finds."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import Any

from edgeinfer.detect.freshness import FROZEN
from edgeinfer.detect.judge import Judge, Verdict
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.printers.base import BUSY, IDLE, PAUSED, PAUSING, PRINTING, Printer, PrinterStatus
from edgeinfer.runtime.model import DEFECT
from edgeinfer.sinks.history import History
from edgeinfer.sources.frames import Camera, Frame
from edgeinfer.watch.alerts import Alerts
from edgeinfer.watch.pace import Pace

_LONGEST_HEAT_UP = 900.0  # a heater that never quite arrives must not keep the alarm off
_PRINTER_POLL_SECONDS = 1.0
_JUST_STARTED = 20.0
_CHART_POINTS, _CHART_STEP = 720, 5.0


class Watch:
    def __init__(
        self, name: str, judge: Judge, events: Events, history: History, printer: Printer | None = None
    ) -> None:
        self.name, self.judge, self.events, self.history, self.printer = name, judge, events, history, printer
        self.alerts = Alerts(name, judge, events, history, printer)
        self.lock = threading.RLock()  # commands arrive on other threads
        self.pace = Pace()
        self.muted = False
        self.status: PrinterStatus | None = None if printer else PrinterStatus(PRINTING)
        self.latest: tuple[Frame, Verdict] | None = None
        self.chart: deque[list[float]] = deque(maxlen=_CHART_POINTS)
        self._cannot_see: str | None = None
        self._score: float | None = None
        self._frames, self._print_seconds = 0, 0.0
        self._was_paused = False
        self._remembered: object = None
        self._announced: dict[str, Any] = {}

    def run(self, camera: Camera, stop: threading.Event) -> None:
        next_frame = time.monotonic()
        last = next_frame - (self.judge.settings.interval if self._frames else 0)
        try:
            while not stop.is_set():
                self.follow_printer()
                now = time.monotonic()
                if self.status is None or self.status.state != PRINTING:
                    if self.status is None or self.status.state == IDLE:
                        camera.close()
                    last = now
                    stop.wait(min(_PRINTER_POLL_SECONDS, max(0.05, self.judge.settings.interval)))
                    continue
                if now >= next_frame:
                    self._step(camera, self._print_seconds + now - last)
                    last, next_frame = (
                        now,
                        now + max(self.pace.interval(self.judge.settings.interval), 0.5 * bool(self._cannot_see)),
                    )
                stop.wait(min(_PRINTER_POLL_SECONDS, next_frame - time.monotonic()))
        finally:
            camera.close()

    def _step(self, camera: Camera, seconds: float) -> None:
        if self.judge.settings.frame_seconds:
            seconds = self._frames * self.judge.settings.frame_seconds
        try:
            frame: Frame | EdgeinferError = camera.newest()
        except EdgeinferError as error:
            frame = error
        self.see(self._frames, seconds, frame)
        if self._cannot_see == FROZEN:
            camera.close()  # a new connection often cures it

    def see(self, index: int, seconds: float, frame: Frame | EdgeinferError) -> None:
        with self.lock:
            self._frames, self._print_seconds = index + 1, seconds
            if self.status and self.status.heating and seconds < _LONGEST_HEAT_UP:
                self.judge.alarm.restart_grace()
            if isinstance(frame, Frame):
                with self.pace.turn():
                    verdict = self.judge.judge(frame, seconds)
            else:
                verdict = self.judge.blind(str(frame))
            self._report(index, seconds, verdict)
            if isinstance(frame, Frame):
                self.latest = frame, verdict
                if verdict.prediction is not None:
                    self.alerts.note(frame)
                if verdict.signal and not self.muted:
                    self.alerts.raise_alert(verdict.signal, index, self._score or 0, frame, self.action)
            self.announce()

    def _report(self, index: int, seconds: float, verdict: Verdict) -> None:
        prediction = verdict.prediction
        place: dict[str, Any] = {"frame": index, "seconds": round(seconds, 2)}
        if verdict.cannot_see != self._cannot_see:
            self._cannot_see = verdict.cannot_see
            if verdict.cannot_see:
                self.events.emit("cannot_see", **place, reason=verdict.cannot_see)
            else:
                self.events.emit("can_see", **place)
        if prediction is None:
            self._score = None
            self.events.emit("frame", **place, score=None, cannot_see=verdict.cannot_see)
            return
        self.events.problem("camera", None)
        self._score = round(prediction.scores[DEFECT], 4)
        self.events.emit("frame", **place, score=self._score, label=prediction.label)
        if self.chart and seconds - self.chart[-1][0] < _CHART_STEP:
            self.chart[-1][1] = max(self.chart[-1][1], self._score)
        else:
            self.chart.append([round(seconds, 1), self._score])

    @property
    def action(self) -> str:
        return self.judge.settings.action if self.printer is not None and self.judge.may_pause else "warn"

    def follow_printer(self) -> None:
        """If the printer cannot be reached, its last known state stands: a print is not left unwatched for that."""
        if self.printer is None:
            return
        with self.events.reporting("printer"):
            # Read before the status is, so that even a pause too short for us to see counts as one.
            self._was_paused |= self.alerts.paused_the_printer
            status = self.printer.status()
            with self.lock:
                before, self.status = self.status, status
                if before is None or before.state != status.state:
                    self.events.emit("printer", state=status.state)
                began = status.state != IDLE and (before is None or before.state == IDLE or before.job != status.job)
                if began or (status.state == IDLE and (before is None or before.state != IDLE)):
                    self._begin(status, saw_it_start=before is not None)
                self._follow_pause(status.state)
            if began:
                self.check_printer()
        self.announce()

    def check_printer(self) -> None:
        with self.events.reporting("pause"):
            if self.printer and self.judge.settings.action != "warn" and (concerns := self.printer.concerns()):
                raise EdgeinferError("; ".join(concerns))

    def _follow_pause(self, state: str) -> None:
        if state == PAUSED:
            self._was_paused = True
            self.alerts.still_paused()
        elif self._was_paused and state in (PRINTING, BUSY):
            self._was_paused = False
            self.alerts.resumed()
            # A timelapse pauses every layer. Only resuming after our alarm means that the owner has looked.
            if self.judge.alarm.level == DEFECT:
                self.acknowledge()

    def _begin(self, status: PrinterStatus, saw_it_start: bool) -> None:
        young = status.elapsed is None or status.elapsed < _JUST_STARTED
        self.judge.begin(bed_is_empty=young and (saw_it_start or status.elapsed is not None))
        self.alerts.current, self.muted, self._was_paused = None, False, False
        self.alerts.resumed()
        self._cannot_see = self._score = None
        if status.state == IDLE:
            return
        self._frames, self._print_seconds = 0, 0.0
        self.chart.clear()
        with self.events.reporting("history"):
            memory = None if saw_it_start else self.history.recall("print")
            if memory and memory["job"] == status.job and memory["elapsed"] <= (status.elapsed or 0):
                self.judge.alarm.recall(memory["alarm"])
                self.muted = memory["muted"]
                self.alerts.current = next(
                    (alert for alert in self.history.alerts(1) if alert["id"] == memory["alert"]), None
                )
                self._finish_interrupted_pause()

    def _finish_interrupted_pause(self) -> None:
        alert = self.alerts.current
        if alert and alert["action"] != "warn" and "outcome" not in alert:
            self.alerts.stop_printer(alert)

    def acknowledge(self) -> None:
        with self.lock:
            self.judge.alarm.acknowledge()
            self.alerts.current = None

    def state(self) -> dict[str, Any]:
        printer = self.status.state if self.status else None
        if printer in (None, IDLE, PAUSED):
            state = printer or IDLE
        elif self._cannot_see and printer != PAUSING:
            state = "cannot_see"
        else:
            state = (not self.muted and self.judge.alarm.level) or "watching"
        alert = self.alerts.current
        return {
            "state": state,
            "score": self._score,
            "reason": self._cannot_see if state == "cannot_see" else alert and alert["reason"],
            "alert": alert and alert["id"],
            "problem": alert is not None and not self.muted,
            "muted": self.muted,
            "action": self.action,
        }

    def announce(self) -> None:
        with self.lock:
            state = self.state()
            summary = state | {"score": state["score"] and round(state["score"] * 20)}
            if summary != self._announced:
                self._announced = summary
                self.events.emit("state", **state)
            self.alerts.save()
            self._remember(state["alert"])

    def _remember(self, alert: str | None) -> None:
        alarm, status = self.judge.alarm, self.status
        # Written on these changes alone, to spare the SD card.
        key = (status and status.job, status and status.state == IDLE, alarm.level, alarm.in_grace, self.muted, alert)
        if self.printer is None or status is None or key == self._remembered:
            return
        self._remembered = key
        memory = {
            "job": status.job,
            "elapsed": status.elapsed or 0,
            "alarm": alarm.memory(),
            "muted": self.muted,
            "alert": alert,
        }
        with self.events.reporting("history"):
            self.history.remember("print", None if status.state == IDLE else memory)
