"""A running watch of a print. Whoever holds one reads a `snapshot`, gives a `command`, and finds what is stored in
`records`.

Frames, the printer's readings and commands all go through one inbox, which gives them to the state one at a time, on
the sender's thread, and then publishes a snapshot.
"""

from __future__ import annotations

import contextlib
import functools
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from edgeinfer.clock import Clock
from edgeinfer.design.report import UNPLACED
from edgeinfer.design.shape import Design
from edgeinfer.detect import heatmap
from edgeinfer.detect.check import Models
from edgeinfer.detect.job import Job
from edgeinfer.errors import EdgeinferError, one_line, require_choice
from edgeinfer.events import Events
from edgeinfer.pausing.controller import Controller, Reading
from edgeinfer.pausing.machine import News
from edgeinfer.printers.base import IDLE, PAUSED, PRINTING, Plate, Printer, PrinterStatus
from edgeinfer.records.history import History
from edgeinfer.records.pause import StoredPause
from edgeinfer.records.prints import PrintRecords
from edgeinfer.records.recordings import FAILED
from edgeinfer.runtime.model import Model
from edgeinfer.settings.spec import FOOD, WatchSpec
from edgeinfer.sinks.opening import Sinks
from edgeinfer.sources.images import encode_jpeg
from edgeinfer.sources.opening import is_recording, replay
from edgeinfer.teach.feedback import FALSE_ALARM, REAL_FAILURE, Feedback
from edgeinfer.teach.job_folder import JobFolder
from edgeinfer.teach.jobfile import open_jobs
from edgeinfer.watch.arming import NO_PRINTER, Arming
from edgeinfer.watch.camera_locks import CameraLocks
from edgeinfer.watch.cameras import NamedCamera, picture_of
from edgeinfer.watch.concerns import Concerns
from edgeinfer.watch.control import COMMANDS
from edgeinfer.watch.design_fetch import DesignFetch
from edgeinfer.watch.expectation import DESIGN
from edgeinfer.watch.handle import Handle
from edgeinfer.watch.include_install import IncludeInstall
from edgeinfer.watch.links import Links
from edgeinfer.watch.loop import FrameLoop, Sighting
from edgeinfer.watch.pace import Pace
from edgeinfer.watch.replaying import recorded_statuses
from edgeinfer.watch.snapshot import Snapshot
from edgeinfer.watch.state import WatchState

STALLED_AFTER = 120.0  # seconds on one frame. Twice that, and only a new start will do
_REPLAY_PATIENCE, _FRESH_SECONDS = 60.0, 25.0
_log = logging.getLogger(__name__)


def implied_by(model: Model, spec: WatchSpec) -> WatchSpec:
    """A model that was trained on paste, or taught from one that was, implies food."""
    provenance = model.file.manifest.get("provenance")
    rendered = provenance.get("rendered") if isinstance(provenance, dict) else None
    return replace(spec, material=FOOD) if isinstance(rendered, dict) and "paste" in rendered else spec


def _decline_test(state: WatchState) -> None:
    state.arming.decline()
    state.hear_concerns()


class PrintWatch(Handle):
    def __init__(
        self,
        spec: WatchSpec,
        events: Events,
        model: Model,
        printer: Printer | None,
        cameras: list[NamedCamera],
        *,
        pace: Callable[[], Pace] = Pace,
        was_tested: bool | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._model, self._model_name, self._printer = model, spec.model_name, printer
        self._given_jobs = open_jobs(spec.job)
        self._jobs = JobFolder(spec.data and spec.data / "jobs", events, self._use_jobs)
        models = Models(model, (*self._jobs.jobs, *self._given_jobs))
        super().__init__(spec := implied_by(model, spec), events)
        clock, history = clock or Clock(), History(spec.data and spec.data / "history.sqlite", events)
        stored = StoredPause(spec.data, events)
        pause, owed = stored.load(history)
        if printer is not None:
            printer.spec = spec
        self.records, self._clock = PrintRecords(spec, history, events, clock.now), clock
        arming, names = Arming(printer, history, was_tested), [camera.name for camera in cameras]
        self._state = state = WatchState(spec, models, names, printer, self.records, arming, events, clock)
        self._lock, self._was_read = threading.RLock(), threading.Event()
        self._loops = [FrameLoop(at, one, lambda: self._published, self._see, pace()) for at, one in enumerate(cameras)]
        self._controller = state.controller = Controller(printer, pause, stored, self, clock) if printer else None
        self._concerns = Concerns(printer, clock, self._hear_concerns) if printer else None
        self._fetch = DesignFetch(printer, clock, self._hear_design, self._hear_skipped) if printer else None
        if self._fetch:
            state.on_print, state.on_doubt = self._ask_about_print, self._fetch.ask_for_skipped
        self._include = IncludeInstall(printer, lambda: self._concerns.check() if self._concerns else None)
        self._links, self._has_page = Links(self.name, history), False
        self._locks = CameraLocks(history, events, self._loops)
        self._is_replay, self._scores = is_recording(spec.source or ""), list[float | None]()
        self._recorded = recorded_statuses(spec) if self._is_replay and spec.gcode else {}
        self._announced: dict[str, Any] = {}
        self._published = state.conclude()
        self.sinks = Sinks(spec, events, history, self._view, self.obey)
        self.sinks.link_to = self._link_to
        self._feedback = Feedback(model, history, spec.data, events, self._use_model)
        for event in owed:
            events.emit(**event)
        self._feedback.recall()
        with self._inbox():
            if printer is None:
                state.follow(PrinterStatus(PRINTING), ())
                self._was_read.set()

    @contextlib.contextmanager
    def _inbox(self) -> Iterator[WatchState]:
        with self._lock:
            try:
                yield self._state
            finally:
                self._publish()

    def _publish(self) -> None:
        before, self._published = self._published, self._state.conclude()
        now, state = self._published, self._published.state()
        if (before.printer, before.spec.interval) != (now.printer, now.spec.interval):
            for loop in self._loops:
                loop.wake.set()
        if self._controller is not None:
            is_calm = now.is_judging and not (now.alert or now.unreachable)
            self._controller.is_relaxed = is_calm and self._loops[0].pace.is_crowded
        if (summary := state | {"score": state["score"] and round(state["score"] * 20)}) != self._announced:
            self._announced, may_act = summary, now.spec.remote_commands
            self.events.emit("state", **state, link=self._link_to(now.alert.id) if now.alert and may_act else None)

    def snapshot(self) -> Snapshot:
        return replace(self._published, problems=self.events.problems, broker_connected=self.sinks.broker_connected)

    def state(self) -> dict[str, Any]:
        return self._published.state()

    def obey(self, command: str, argument: str | None = None) -> dict[str, Any]:
        require_choice("the command", command, COMMANDS)
        self.command(command, *[argument] * (command in (FALSE_ALARM, REAL_FAILURE, "undo", "skip")))
        return self.state()

    def command(self, command: str, /, *arguments: Any) -> Any:
        """Only `resume` and `skip` wait for the printer to act. Events tell how a pause or a cancel went."""
        at_once: dict[str, Callable[..., object]] = {
            "status": lambda state: None,
            "mute": lambda state: state.mute(True),
            "unmute": lambda state: state.mute(False),
            "seen": lambda state: state.reminders.note_seen(),
            "stop_ignoring": lambda state: state.episode.stop_ignoring(),
            "confirm": WatchState.confirm_test,
            "decline": _decline_test,
            "place": lambda state, placed: state.expected.place(placed),
        }
        if command in at_once:
            with self._inbox() as state:
                return at_once[command](state, *arguments)
        slow: dict[str, Callable[..., Any]] = {
            **{name: functools.partial(self._stop_printer, name) for name in ("pause", "test_pause", "cancel")},
            **{name: functools.partial(self._give_feedback, name) for name in (FALSE_ALARM, REAL_FAILURE, "undo")},
            "resume": lambda: self._printer_that_is(PAUSED)[0].resume(),
            "skip": self._skip,
            "plate": self._plate,
            "bed": lambda: self._printer.bed() if self._printer else None,
            "mark": self._mark,
            "await_printer": self._was_read.wait,
            "glimpse": self._want_glimpses,
            "await_glimpse": lambda camera: self._loops[camera].await_glimpse(_FRESH_SECONDS),
            "printers_cameras": lambda: (
                [one.name for one in self._printer.cameras() if one.name] if self._printer else []
            ),
            "try_camera": lambda camera: picture_of(camera, self.spec, self._printer),
            "camera_locks": self._locks.listing,
            "lock_camera": self._locks.set,
            "teaching": self._feedback.report,
            "teach": lambda: self._feedback.teach_from_prints(self.records.marked()),
            "undo_teaching": self._feedback.undo_prints,
            "job_folder": lambda: (self._jobs.jobs, self._jobs.learning, self._jobs.failures),
            "learn_job": self._jobs.learn,
            "forget_job": self._jobs.forget,
            "include_file": self._include.report,
            "install_include": self._include.start,
            "offer_links": lambda: setattr(self, "_has_page", True),
            "alert_of_link": self._links.alert_of,
        }
        return slow[command](*arguments)

    def _want_glimpses(self) -> None:
        for loop in self._loops:
            loop.want_glimpses()

    def _printer_that_is(self, *needed: str) -> tuple[Controller, PrinterStatus]:
        if self._controller is None:
            raise EdgeinferError(NO_PRINTER)
        if (status := self._controller.read_now()).state not in needed:
            raise EdgeinferError(f"the printer is {status.state}, not {' or '.join(needed)}")
        return self._controller, status

    def _stop_printer(self, command: str, file: str | None = None) -> None:
        # A cancel cannot be taken back, so it is only the second step after a pause.
        _, status = self._printer_that_is(PAUSED if command == "cancel" else PRINTING)
        if file not in (None, status.file):
            raise EdgeinferError("another print has started")
        with self._inbox() as state:
            state.stop_printer(command, status)

    def _plate(self) -> Plate:
        if self._printer is None:
            raise EdgeinferError(NO_PRINTER)
        return self._printer.plate()

    def _skip(self, name: str | None) -> None:
        controller, _ = self._printer_that_is(PRINTING, PAUSED)
        parts, wanted = self._plate().parts, (name or "").strip().casefold()
        found = [one for one in parts if one.name == name] or [one for one in parts if one.name.casefold() == wanted]
        if len(found) != 1:
            left = ", ".join(f'"{one.name}"' for one in parts if not one.is_skipped)
            raise EdgeinferError(f"name the part to skip, which is one of {left}")
        if not found[0].is_skipped:
            controller.skip(found[0].name)

    def _give_feedback(self, feedback: str, alert: str | None = None) -> None:
        """The alarm is seen to first, since the history may be locked."""
        current, is_undo = self._published.alert, feedback == "undo"
        alert = alert or (current.id if current and not is_undo else self._feedback.latest(undoing=is_undo))
        with self._inbox() as state:
            state.episode.dismiss(alert) if feedback == FALSE_ALARM else state.episode.reinstate(alert)
            if feedback == REAL_FAILURE and current and current.id == alert:
                state.reminders.note_seen()
        self._feedback.give(alert, None if is_undo else feedback)
        if any((one["id"], one.get("cause")) == (alert, DESIGN) for one in self.records.history.alerts()):
            with self._inbox() as state:
                state.expected.doubt(alert, was_false=feedback == FALSE_ALARM)

    def _mark(self, identity: str, outcome: str | None, frame: str | None) -> None:
        self.records.mark(identity, outcome, frame)
        if outcome == FAILED:
            with self._inbox() as state:
                state.expected.discount(identity)

    def _ask_about_print(self, number: int, status: PrinterStatus) -> None:
        assert self._concerns and self._fetch
        self._concerns.check(print_began=status.state != IDLE)
        self._fetch.end() if status.state == IDLE else self._fetch.begin(number, status.file)

    def _hear_design(self, number: int, design: Design | str) -> None:
        with self._inbox() as state:
            state.hear_design(number, design)

    def _hear_skipped(self, number: int, parts: list[str]) -> None:
        with self._inbox() as state:
            state.hear_skipped(number, parts)

    def _see(self, sighting: Sighting) -> None:
        if not self.stop.is_set():
            with self._inbox() as state:
                state.see(sighting)

    def follow(self, reading: Reading | None, news: Sequence[News]) -> None:
        with self._inbox() as state:
            try:
                state.follow(reading, news)
            except Exception as error:
                state.coverage.note_fault("follow", self._clock.now(), f"edgeinfer has failed ({one_line(error)})")
                raise
            state.coverage.note_fault("follow", self._clock.now(), None)
        self._was_read.set()

    def flush(self, seconds: float) -> bool:
        return self.records.history.flush(seconds)

    def _hear_concerns(self, concerns: list[str] | EdgeinferError, is_first: bool) -> None:
        with self._inbox() as state:
            state.hear_concerns(concerns, is_first)

    def _use_model(self, model: Model, cautious: bool) -> None:
        with self._inbox() as state:
            state.use(detector=model, cautious=cautious)

    def _use_jobs(self, learned: Sequence[Job]) -> None:
        with self._inbox() as state:
            state.use(jobs=(*learned, *self._given_jobs))

    def _note_fault(self, camera: int, reason: str) -> None:
        with self._inbox() as state:
            if self._published.is_judging:
                state.coverage.note_fault(camera, self._clock.now(), reason)

    def _link_to(self, alert: str) -> str | None:
        """Without an alert, to the page itself."""
        page = self.spec.page_url if self._has_page else None
        return self._links.url(page, alert) if page and alert else page

    def _view(self) -> bytes | None:
        """The last frame, for a notification."""
        cameras = self._published.cameras
        view = next((one for one in cameras if one.trouble), cameras[0])
        rgb = view.orientation.apply(view.frame.rgb(heatmap.showing_size)) if view.frame else None
        return None if rgb is None else encode_jpeg(rgb, heatmap.LONGEST_SIDE)

    def start(self, *, patient: bool, delay: float, between_frames: Callable[[], object]) -> None:
        if self._controller is not None:
            self._controller.start()
        if self._is_replay:
            self._spawn(lambda: self._replay(between_frames), patient=patient, delay=0)
            return
        for camera, loop in enumerate(self._loops):
            if not patient and self._controller is None:  # a wrong address ends it; a later failure is waited out
                loop.step(0, patient=False)
                delay = self.spec.interval
            failed = functools.partial(self._note_fault, camera)
            self._spawn(functools.partial(loop.run, self.stop), patient=True, delay=delay, failed=failed)

    def _replay(self, between_frames: Callable[[], object]) -> None:
        spec = self.spec
        self.sinks.wait_for_broker()
        self._was_read.wait(_REPLAY_PATIENCE)
        for index, seconds, frame in replay(Path(spec.source or ""), spec.frame_seconds, spec.interval):
            if self.stop.is_set() or not self._published.is_judging:
                break
            if isinstance(frame.picture, Path) and (status := self._recorded.get(frame.picture.name)):
                self.follow(status, ())
            self._scores.append(self._loops[0].see(index, seconds, frame).score)
            if self._controller is not None:
                self._controller.wait_for_outcome(_REPLAY_PATIENCE, self.stop)
            self._state.footage.flush(_REPLAY_PATIENCE)
            between_frames()

    def pulse(self) -> bool:
        if not self._lock.acquire(timeout=STALLED_AFTER):
            return False
        try:
            self._publish()
        except Exception:  # then the page would go on showing the last snapshot
            _log.debug("%s cannot say how it is", self.name, exc_info=True)
            return False
        finally:
            self._lock.release()
        lasted = [time.monotonic() - (loop.busy_since or time.monotonic()) for loop in self._loops]
        for camera, seconds in enumerate(lasted):
            if seconds > STALLED_AFTER:
                self._note_fault(camera, "the camera or the detector does not finish its frame")
        return max(lasted) < 2 * STALLED_AFTER

    @property
    def is_printing(self) -> bool:
        return self._printer is not None and self._published.printer not in (None, IDLE)

    def can_take(self, spec: WatchSpec) -> bool:
        return spec.model_name == self._model_name and super().can_take(implied_by(self._model, spec))

    def configure(self, spec: WatchSpec) -> None:
        with self._inbox() as state:
            before, self.spec = self.spec, implied_by(self._model, spec)
            state.configure(self.spec)
            if self.spec.action != before.action and self._concerns:
                self._concerns.check()

    def close(self, why: str | None = None) -> int:
        with self._inbox() as state:
            state.coverage.owes_all_clear |= bool(why and self.is_printing)
        return super().close(why)

    def _stop(self) -> None:
        self.stop.set()
        for loop in self._loops:
            loop.wake.set()

    def _finish(self) -> None:
        if self._controller and self._concerns and self._fetch:
            self._fetch.end()
            self._concerns.close()
            self._controller.close()
        with self._lock:
            self._state.remember(is_closing=True)
        self.records.close(self.closing_seconds)
        self._state.footage.flush(self.closing_seconds)
        self._feedback.close()

    @property
    def introduction(self) -> str:
        cameras = " and ".join(loop.camera.name for loop in self._loops)
        return f"watching {cameras} with {self._model.name}; Ctrl-C stops"

    @property
    def summary(self) -> str | None:
        seen = [score for score in self._scores if score is not None]
        highest = f"; the highest score was {max(seen):.2f}" if seen else ""
        report = self.snapshot().expectation.report
        measured = f"; {report.measures.words}" if report and report.measures else ""
        if report and report.state == UNPLACED:
            measured = "; the print was not checked against its G-code, which takes --placement"
        return f"{len(seen)} of {len(self._scores)} frames judged{highest}{measured}" if self._is_replay else None
