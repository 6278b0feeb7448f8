"""One camera's frame loop: it fetches and judges, and never waits for a printer, a disk or a listener."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from edgeinfer.detect.freshness import FROZEN
from edgeinfer.detect.judge import Judge, Verdict
from edgeinfer.detect.picture import why_unusable
from edgeinfer.errors import EdgeinferError
from edgeinfer.printers.base import IDLE
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Orientation
from edgeinfer.watch.cameras import NamedCamera, PrintersCamera
from edgeinfer.watch.pace import Pace
from edgeinfer.watch.snapshot import Snapshot

_GLIMPSE_EVERY, _GLIMPSES_FOR = 2.0, 6.0  # seconds
_LEAST_REST_WHEN_BLIND = 0.5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sighting:
    camera: int
    name: str
    orientation: Orientation
    advice: str | None
    basis: Snapshot
    """The watch as it was when the frame was asked for."""
    frame: Frame | None
    verdict: Verdict
    index: int | None = None
    """None for a glimpse, which is only shown."""
    seconds: float = 0.0


class FrameLoop:
    def __init__(
        self,
        number: int,
        camera: NamedCamera,
        snapshot: Callable[[], Snapshot],
        post: Callable[[Sighting], None],
        pace: Pace,
    ) -> None:
        self._number, self.camera, self._snapshot, self._post, self.pace = number, camera, snapshot, post, pace
        self.wake = threading.Event()
        self.busy_since: float | None = None
        self._judge, self._print = Judge(), -1
        self._frames, self._seconds, self._stretch, self._is_blind = 0, 0.0, 1.0, False
        self._glimpsed_at = self._glimpses_until = 0.0
        self._camera_seconds = 0.0
        self._awaiting: deque[threading.Event] = deque()
        self._wanting: deque[Future[Frame | None]] = deque()

    def run(self, stop: threading.Event) -> None:
        """To end it, set `stop` and then `wake`."""
        last: float | None = None  # when the last frame was asked for, unless the print has stood still since
        was_checked, due = False, 0.0
        try:
            while not stop.is_set():
                self.wake.clear()
                watch, now = self._snapshot(), time.monotonic()
                if not watch.is_judging:
                    must_check, was_checked = watch.status is not None and not was_checked, watch.status is not None
                    self._stand_by(watch, must_check)
                    last = None
                    self.wake.wait(1)
                    continue
                while self._awaiting:
                    self._awaiting.popleft().set()
                interval = watch.spec.interval
                rest = max(interval * self._stretch, _LEAST_REST_WHEN_BLIND * self._is_blind)
                if last is not None and now < last + rest and not self._wanting:
                    self.wake.wait(last + rest - now)
                    continue
                self.busy_since, worked = now, time.thread_time()
                self.step(0 if last is None else now - last)
                # A slow camera or a costly frame is no sign of a busy host: only the waiting for the processor is.
                own, done = self._camera_seconds + time.thread_time() - worked, time.monotonic()
                if last is not None:
                    self.pace.note_delay(done - own - due, interval)
                due = done - own + max(interval, own, _LEAST_REST_WHEN_BLIND * self._is_blind)
                stretched = self.pace.interval(interval)
                self.busy_since, last, was_checked = None, now, True
                self._stretch = stretched / interval if interval else 1
        finally:
            self.busy_since = None
            self.camera.close()

    def want_glimpses(self) -> None:
        """From any thread. A camera has one user, so the loop fetches them."""
        now, until = time.monotonic(), self._glimpses_until
        self._glimpses_until = now + _GLIMPSES_FOR
        if now > until:
            self.wake.set()

    def await_glimpse(self, seconds: float) -> None:
        self.want_glimpses()
        self._awaiting.append(fetched := threading.Event())
        self.wake.set()
        fetched.wait(seconds)

    def fresh_frame(self, seconds: float) -> Frame | None:
        """From any thread: one that is fetched after this call, in a print too, however long its interval."""
        self._wanting.append(fetched := Future[Frame | None]())
        self.want_glimpses()
        self.wake.set()
        try:
            return fetched.result(seconds)
        except TimeoutError:
            return None

    def _fetch(self) -> Frame:
        wanting, frame = [self._wanting.popleft() for _ in range(len(self._wanting))], None
        try:
            frame = self.camera.newest()
            return frame
        finally:
            for fetched in wanting:
                fetched.set_result(frame)

    def _stand_by(self, watch: Snapshot, must_check: bool) -> None:
        """It checks once unasked, so that a wrong address is known before the first print."""
        self._follow_print(watch)
        awaiting, now = [self._awaiting.popleft() for _ in range(len(self._awaiting))], time.monotonic()
        if must_check or awaiting or self._wanting or self._glimpses_until > now >= self._glimpsed_at + _GLIMPSE_EVERY:
            frame: Frame | None
            try:
                frame = self._fetch()
                trouble = why_unusable(frame.rgb(watch.situation.models.detector.input.size_for))
            except EdgeinferError as error:
                frame, trouble = None, str(error)
            self._glimpsed_at = time.monotonic()
            self._report(watch, frame, Verdict(trouble))
        for fetched in awaiting:
            self.want_glimpses()
            fetched.set()
        if time.monotonic() > self._glimpses_until and watch.printer in (None, IDLE):
            self.camera.close()

    def _follow_print(self, watch: Snapshot) -> None:
        if self._print == watch.print_number:
            return
        if self._frames and watch.printer == IDLE and isinstance(self.camera, PrintersCamera):
            self.camera.reconsider()
        self._print, self._frames, self._seconds = watch.print_number, 0, 0.0
        self._judge = Judge(only_looks=self._number > 0)
        self._judge.recall(watch.check_memory, watch.situation)

    def step(self, elapsed: float, *, patient: bool = True) -> None:
        asked, asked_at = self._snapshot(), time.monotonic()
        frame: Frame | EdgeinferError
        try:
            frame = self._fetch()
        except EdgeinferError as error:
            if not patient:
                raise
            frame = error
        watch, self._camera_seconds = self._snapshot(), time.monotonic() - asked_at
        is_same = (watch.print_number, watch.situation.answers) == (asked.print_number, asked.situation.answers)
        if watch.is_judging and is_same:  # or else it has moved on while the camera took its time
            self._follow_print(watch)
            each = watch.spec.frame_seconds
            seconds = self._frames * each if each else self._seconds + elapsed * bool(self._frames)
            # Footage that is played through a camera is still a replay.
            if self.see(self._frames, seconds, frame, None if each else self._stretch).cannot_see == FROZEN:
                self.camera.close()  # a new connection often cures it

    def see(self, index: int, seconds: float, frame: Frame | EdgeinferError, stretch: float | None = None) -> Verdict:
        self._follow_print(watch := self._snapshot())
        self._frames, self._seconds = index + 1, seconds
        verdict = self._judged(watch, frame, seconds, stretch) if isinstance(frame, Frame) else Verdict(str(frame))
        self._is_blind = verdict.cannot_see is not None
        if verdict.findings:
            _log.debug("frame %d: %s", index, ", ".join(finding.check for finding in verdict.findings))
        self._report(watch, frame if isinstance(frame, Frame) else None, self.pace.take_over_slowness(verdict), index)
        return verdict

    def _judged(self, watch: Snapshot, frame: Frame, seconds: float, stretch: float | None) -> Verdict:
        situation = watch.situation.without_areas() if self._number else watch.situation
        with self.pace.turn():
            try:
                return self._judge.judge(frame, seconds, situation, self.camera.orientation, stretch)
            except EdgeinferError as error:
                return Verdict(str(error))
            except Exception as error:  # such as running out of memory: the owner is told as for any lost frame
                _log.debug("judging a frame failed", exc_info=True)
                return Verdict(f"the detector failed ({type(error).__name__})")

    def _report(self, watch: Snapshot, frame: Frame | None, verdict: Verdict, index: int | None = None) -> None:
        camera = self.camera.name, self.camera.orientation, self.camera.advice
        self._post(Sighting(self._number, *camera, watch, frame, verdict, index, self._seconds))
