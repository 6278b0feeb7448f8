"""One camera's frame loop: it fetches, judges and emits, and never waits for a printer, a disk or a listener."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from edgeinfer.detect import heatmap
from edgeinfer.detect.freshness import FROZEN
from edgeinfer.detect.judge import Judge, Verdict
from edgeinfer.detect.picture import why_unusable
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.printers.base import IDLE, PRINTING, PrinterStatus
from edgeinfer.runtime.model import DEFECT
from edgeinfer.sources.frames import Frame
from edgeinfer.watch.alarms import Alarms
from edgeinfer.watch.blindness import Blindness
from edgeinfer.watch.cameras import NamedCamera, PrintersCamera
from edgeinfer.watch.pace import Pace

# A heater that never quite arrives, or a paste extruder that Klipper does not drive, must not keep the alarm off.
_LONGEST_HEAT_UP, _LONGEST_SOAK = 900.0, 3600.0
_GLIMPSE_EVERY, _GLIMPSES_FOR = 2.0, 6.0  # seconds
_FRAMES_KEPT = 3  # of the evidence, to learn from if the owner gives feedback
_LEAST_REST_WHEN_BLIND = 0.5
_log = logging.getLogger(__name__)


class FrameLoop:
    """Its methods, but for `run` and `see`, are called with the watch's lock held."""

    def __init__(
        self,
        camera: NamedCamera,
        judge: Judge,
        events: Events,
        lock: threading.RLock,
        after_frame: Callable[[FrameLoop], None],
        *,
        one_of_several: bool,
    ) -> None:
        self.camera, self.judge, self.pace = camera, judge, Pace()
        self.alarms = Alarms(judge)
        self._events, self._lock, self._after_frame = events, lock, after_frame
        self._one_of_several = one_of_several
        self._part = f"camera {camera.name}" if one_of_several else "camera"
        self.status: PrinterStatus | None = None
        self.latest: tuple[Frame, Verdict] | None = None
        self.glimpse: Frame | None = None
        """What the camera shows while nothing is judged, for as long as a page asks."""
        self.glimpse_trouble: str | None = None
        self.latest_at = self.glimpse_at = self._glimpses_until = 0.0
        self._awaiting: deque[threading.Event] = deque()
        self.evidence: deque[Frame] = deque(maxlen=_FRAMES_KEPT)
        self.cannot_see: str | None = None
        self.score: float | None = None
        self.frames, self.seconds = 0, 0.0
        self.wake = threading.Event()
        self._blindness = Blindness(events, **self.named)
        self.judging_since: float | None = None
        self._print = 0
        self._status_at_last_frame: PrinterStatus | None = None
        self._deferred: list[Callable[[], None]] = []

    @property
    def named(self) -> dict[str, str]:
        return {"camera": self.camera.name} if self._one_of_several else {}

    @property
    def is_waiting_for_extrusion(self) -> bool:
        status, seconds = self.status, self.seconds
        soaking = status is not None and status.extruded is not None and status.extruded <= 0
        return (soaking and seconds < _LONGEST_SOAK) or bool(status and status.heating and seconds < _LONGEST_HEAT_UP)

    def _is_moving(self) -> bool | None:
        """Whether the printer has laid material down since the last frame, where that is known."""
        before, now = self._status_at_last_frame, self.status
        if self.is_waiting_for_extrusion:
            return False
        told = ((before.extruded, now.extruded), (before.progress, now.progress)) if before and now else ()
        return any(then is not None and since is not None and since > then for then, since in told) or None

    def adjust(self, change: Callable[[], None]) -> None:
        """Make a change to the judge now, or else as soon as it has done with its frame: nobody waits for a model."""
        if self.judging_since is not None:
            self._deferred.append(change)
        else:
            change()

    def follow(self, status: PrinterStatus) -> None:
        if self.status is None or self.status.state != status.state:
            self.wake.set()
        self.status = status

    def begin(self, *, bed_is_empty: bool, is_printing: bool) -> None:
        """A print has started or ended."""
        self.adjust(lambda: self.alarms.begin(bed_is_empty=bed_is_empty))
        self.cannot_see = self.score = self._status_at_last_frame = None
        self._print += 1
        self.evidence.clear()
        self._blindness.reset()
        if is_printing:
            self.frames, self.seconds = 0, 0.0
        elif isinstance(self.camera, PrintersCamera):
            self.camera.reconsider()

    def shown(self, frame: Frame) -> np.ndarray:
        return np.ascontiguousarray(self.judge.orientation.apply(frame.rgb(heatmap.showing_size)))

    def run(self, stop: threading.Event) -> None:
        """To end it, set `stop` and then `wake`."""
        last: float | None = None  # when the last frame was asked for, unless the print has stood still since
        stretch, was_checked = 1.0, False
        try:
            while not stop.is_set():
                self.wake.clear()
                if self.status is None or self.status.state != PRINTING:
                    must_check, was_checked = self.status is not None and not was_checked, self.status is not None
                    self._stand_by(must_check)
                    last = None
                    self.wake.wait(1)
                    continue
                while self._awaiting:
                    self._awaiting.popleft().set()
                interval, now = self.judge.settings.interval, time.monotonic()
                rest = max(interval * stretch, _LEAST_REST_WHEN_BLIND * bool(self.cannot_see))
                if last is not None and now < last + rest:
                    self.wake.wait(last + rest - now)
                    continue
                self.step(0 if last is None else now - last)
                stretched = self.pace.interval(interval)
                last, was_checked, stretch = now, True, stretched / interval if interval else 1
                self.judge.stretch = stretch
        finally:
            self.camera.close()

    def want_glimpses(self) -> None:
        """From any thread. A camera has one user, so the loop fetches them."""
        now, until = time.monotonic(), self._glimpses_until
        self._glimpses_until = now + _GLIMPSES_FOR
        if now > until:
            self.wake.set()

    def await_glimpse(self, seconds: float) -> None:
        """From any thread, and without the lock."""
        self.want_glimpses()
        self._awaiting.append(fetched := threading.Event())
        self.wake.set()
        fetched.wait(seconds)

    def _stand_by(self, must_check: bool) -> None:
        """It checks once unasked, so that a wrong address is known before the first print."""
        awaiting, now = [self._awaiting.popleft() for _ in range(len(self._awaiting))], time.monotonic()
        if must_check or awaiting or self._glimpses_until > now >= self.glimpse_at + _GLIMPSE_EVERY:
            self._take_glimpse()
        for fetched in awaiting:
            self.want_glimpses()
            fetched.set()
        if time.monotonic() > self._glimpses_until and (self.status is None or self.status.state == IDLE):
            self.glimpse = None
            self.camera.close()

    def _take_glimpse(self) -> None:
        frame, trouble = None, None
        try:
            frame = self.camera.newest()
            trouble = why_unusable(frame.rgb(self.judge.model.input.size_for))
            self._events.problem(self._part, None)
        except EdgeinferError as error:
            frame, trouble = None, str(error)
            self._events.problem(self._part, trouble)
        self.glimpse, self.glimpse_trouble, self.glimpse_at = frame, trouble, time.monotonic()
        self._events.problem("camera choice", self.camera.advice)

    def step(self, elapsed: float, *, patient: bool = True) -> None:
        frame: Frame | EdgeinferError
        try:
            frame = self.camera.newest()
        except EdgeinferError as error:
            if not patient:
                raise
            frame = error
        if not self._one_of_several:
            self._events.problem("camera choice", self.camera.advice)
        with self._lock:
            each = self.judge.settings.frame_seconds
            index, seconds = self.frames, self.frames * each if each else self.seconds + elapsed * bool(self.frames)
            if self.status is None or self.status.state != PRINTING:  # it stopped while the camera took its time
                return
            self.judge.live = not each  # footage that is played through a camera is still a replay
        self.see(index, seconds, frame)
        if self.cannot_see == FROZEN:
            self.camera.close()  # a new connection often cures it

    def see(self, index: int, seconds: float, frame: Frame | EdgeinferError) -> None:
        with self._lock:
            self.frames, self.seconds, began_in = index + 1, seconds, self._print
            self.judging_since = time.monotonic()
            self.judge.orientation = self.camera.orientation
            if self.is_waiting_for_extrusion:
                for alarm in self.alarms.all:
                    alarm.restart_grace()
            moving, self._status_at_last_frame = self._is_moving(), self.status
        try:
            verdict = self._judged(frame, seconds, moving)
        finally:
            with self._lock:
                self.judging_since = None
                while self._deferred:
                    self._deferred.pop(0)()
        with self._lock:
            if began_in == self._print:
                if isinstance(frame, Frame):
                    self.latest, self.latest_at = (frame, verdict), time.monotonic()
                    if verdict.prediction is not None and any(alarm.is_suspicious for alarm in self.alarms.all):
                        self.evidence.append(frame)
                self._report(index, seconds, verdict)
                self.alarms.report(self._events)
                self._after_frame(self)

    def _judged(self, frame: Frame | EdgeinferError, seconds: float, moving: bool | None) -> Verdict:
        if not isinstance(frame, Frame):
            return self.judge.blind(str(frame))
        with self.pace.turn():
            try:
                frame = Frame(frame.picture, frame.rgb(self.judge.model.input.size_for))
                verdict = self.judge.judge(frame, seconds, moving)
            except EdgeinferError as error:
                return self.judge.blind(str(error))
            except Exception as error:  # such as running out of memory: the owner is told as for any lost frame
                _log.debug("judging a frame failed", exc_info=True)
                return self.judge.blind(f"the detector failed ({type(error).__name__})")
            is_repeat = self.latest is not None and verdict.prediction is self.latest[1].prediction
            if verdict.prediction is not None and not is_repeat and moving is not False and self.status:
                self.alarms.check(frame, seconds, self.status)
            return verdict

    def _report(self, index: int, seconds: float, verdict: Verdict) -> None:
        prediction, events = verdict.prediction, self._events
        where: dict[str, Any] = {"frame": index, "seconds": round(seconds, 2), **self.named}
        if verdict.cannot_see != self.cannot_see:
            self.cannot_see = verdict.cannot_see
            if verdict.cannot_see:
                events.emit("cannot_see", **where, reason=verdict.cannot_see)
            else:
                events.emit("can_see", **where)
        self._blindness.update(seconds, verdict.cannot_see)
        if prediction is None:
            self.score = None
            events.emit("frame", **where, score=None, cannot_see=verdict.cannot_see)
            return
        events.problem(self._part, None)
        self.score = round(prediction.scores[DEFECT], 4)
        events.emit("frame", **where, score=self.score, label=prediction.label)
