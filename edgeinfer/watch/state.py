"""All that changes in a print's watch. It is given one message at a time, and waits for nothing."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from edgeinfer.clock import Clock
from edgeinfer.design.report import UNPLACED
from edgeinfer.design.shape import Design
from edgeinfer.detect.check import JobComparison, Models
from edgeinfer.errors import EdgeinferError
from edgeinfer.events import Events
from edgeinfer.pausing.controller import Controller, PauseState, Reading
from edgeinfer.pausing.machine import CANCEL, COOL, EDGEINFER, OWNER, RESTORE, RESUME, TEST, News
from edgeinfer.printers.api import Refused
from edgeinfer.printers.base import (
    CANCELLED,
    FINISHED,
    IDLE,
    LOST,
    PAUSED,
    PRINTING,
    Disconnected,
    Halted,
    Printer,
    PrinterStatus,
)
from edgeinfer.records.footage import FootageRecorder
from edgeinfer.records.prints import PrintRecords
from edgeinfer.runtime.score_map import pool, probability
from edgeinfer.settings.spec import FOOD, WatchSpec
from edgeinfer.watch.alerts import AlertWriter
from edgeinfer.watch.arming import UNREADABLE, Arming, why_design_only_warns
from edgeinfer.watch.coverage import Coverage
from edgeinfer.watch.episode import DEFECT, WARN, Episode
from edgeinfer.watch.expectation import DESIGN, ExpectationKeeper
from edgeinfer.watch.grace import is_young
from edgeinfer.watch.loop import Sighting
from edgeinfer.watch.memory import PrintMemory
from edgeinfer.watch.reminders import Reminders
from edgeinfer.watch.snapshot import Snapshot

MUTE_SECONDS = 3600.0  # without a printer, which would say when the print ends
_SAVED_EVERY = 60.0
_AS_GOOD_AS_DONE = 0.995  # a smart plug may cut the power before the printer is seen to be idle
_ASKED = {RESUME: "resume", RESTORE: "take back the settings of the pause", COOL: "switch the nozzle off"}
_YIELDED = "somebody else has paused the print; if it goes on and is still failing, edgeinfer will pause it"
_MOVED = "the camera seems to have moved, so prints are not checked against their G-code: place it again on the page"
_STILL_FOOD = "this print began as food, so no temperature is changed until it ends"


class WatchState:
    def __init__(
        self,
        spec: WatchSpec,
        models: Models,
        cameras: list[str],
        printer: Printer | None,
        records: PrintRecords,
        arming: Arming,
        events: Events,
        clock: Clock,
    ) -> None:
        self.models, self.records, self.arming, self._events, self._clock = models, records, arming, events, clock
        self.controller: Controller | None = None
        self.on_print: Callable[[int, PrinterStatus], None] = lambda number, status: None
        self.on_doubt: Callable[[int], None] = lambda number: None
        """A print of several parts looks wrong, as it would if one of them had been skipped at the printer."""
        self.expected = ExpectationKeeper(spec, records.history, events)
        self._printer, self._name = printer, spec.name or ""
        self.coverage, self.footage = Coverage(cameras, events), FootageRecorder(spec, events)
        self._alerts = AlertWriter(self._name, events, records.history)
        # Until the printer answers, the print is taken to be the one that was left.
        self._earlier = PrintMemory.load(records.history) if printer else None
        earlier = self._earlier or PrintMemory()
        self.episode = earlier.recalled_episode()
        self.reminders, self._check_memory = Reminders(earlier.seen), dict(earlier.checks)
        self._is_food = earlier.is_food and earlier.state != IDLE
        self.status: PrinterStatus | None = None
        self._unreachable: str | None = None
        self._comparison: JobComparison | None = None
        self._concerns: list[str] = []
        self._pause = PauseState()
        self._resumed_by: str | None = None
        self._cancelled_by: str | None = None
        self._print, self._seconds, self._muted_at = 0, 0.0, 0.0
        self._saved: tuple[object, float] = (None, 0.0)
        self.configure(spec)

    def configure(self, spec: WatchSpec) -> None:
        """A running print keeps its food guard, whatever the settings have become."""
        self._wanted_spec = spec
        self.spec = self.records.spec = self.footage.spec = replace(spec, material=FOOD) if self._is_food else spec
        self._events.problem("material", _STILL_FOOD if self._is_food and not spec.is_food and self.status else None)
        if self._printer is not None:
            self._printer.spec = self.spec
        self._describe_print()

    @property
    def only_warns(self) -> str | None:
        return self.arming.why_only_warns(self.models, self._comparison, self.expected.now)

    @property
    def _action(self) -> str:
        return WARN if self.only_warns else self.spec.action

    def see(self, sighting: Sighting) -> None:
        basis, verdict = sighting.basis, sighting.verdict
        if basis.print_number != self._print:
            return
        self.coverage.show(sighting, self._clock.now())
        if sighting.camera == 0 and sighting.frame:
            self.expected.see_through(sighting.name, sighting.orientation)
        if sighting.index is None:
            return
        self._events.problem("watch", None)
        self._seconds = sighting.seconds
        if self.controller is None and self._seconds - self._muted_at >= MUTE_SECONDS:
            self.episode.is_muted = False
        was_empty = self.episode.grace.awaits_extrusion
        if basis.situation.answers == self.episode.answers:  # or else it shows the bed before the owner saw to it
            self._judge(sighting)
        if sighting.camera == 0:
            if not verdict.cannot_see:
                self._follow_checks(sighting)
            frame, alert = None if verdict.cannot_see or was_empty else sighting.frame, self.episode.alert
            score = max((view.score for view in self.coverage.views if view.score is not None), default=None)
            checks = {one.check: round(probability(pool(one.logits)), 3) for one in verdict.findings}
            self.records.see(sighting.seconds, score, alert.id if alert else None, frame, sighting.orientation, checks)
            if frame:
                self.footage.offer(
                    frame, sighting.orientation, sighting.seconds, basis.situation.status, self.expected.now.fingerprint
                )
        if self.controller is None:
            self._remind()
        self.coverage.note_fault(sighting.camera, self._clock.now(), None)

    def _judge(self, sighting: Sighting) -> None:
        episode, before = self.episode, self.episode.alert
        told = episode.see(sighting.camera, sighting.seconds, sighting.verdict, self.spec, self._action)
        alert = episode.alert
        try:
            if episode.is_suspicious(sighting.camera):
                self._alerts.keep(sighting)
            for tidings in told:
                is_defect = tidings.alert and tidings.alert.level == DEFECT
                more = self.coverage.named(sighting.camera) | (self._caution if is_defect else {})
                self._alerts.tell(tidings, sighting, more)
        finally:  # a fault in telling of a failure must not hold its pause back
            if episode.is_failing and alert and self.controller and self.status:
                late = before is not None and (before.id, before.level, before.action) == (alert.id, DEFECT, WARN)
                self._alerts.amend(alert.id, action=alert.action)
                self.controller.want(alert.id, alert.action, self.status, EDGEINFER, late=late)
                self._pause = self.controller.state

    def _follow_checks(self, sighting: Sighting) -> None:
        verdict, self._check_memory = sighting.verdict, dict(sighting.verdict.memory)
        for part, trouble in verdict.troubles.items():
            self._events.problem(part, trouble)
        self._follow_design(sighting)
        if (comparison := verdict.comparison) != self._comparison:
            self._comparison = comparison
            self._describe_print()
            if comparison is not None:
                self._events.emit("job", job=comparison.job, reason=comparison.words)
                if comparison.is_trouble:
                    self._notify("caution", reason=comparison.words)

    def _follow_design(self, sighting: Sighting) -> None:
        before, report = self.expected.now, sighting.verdict.design
        if before.design and len(before.design.names) > 1 and self.episode.is_suspicious(0):
            self.on_doubt(self._print)
        if sighting.basis.situation.placement is not before.placement:  # it has been placed anew meanwhile
            return
        if report and report.state != UNPLACED and report.words != (before.report and before.report.words):
            self._events.emit(DESIGN, state=report.state, reason=report.words)
        if self.expected.follow(report, sighting.seconds):
            self._notify("caution", reason=_MOVED)
        if report and report.measures and report.measures != (before.report and before.report.measures):
            self.records.measured(report.measures)
            self._events.emit("measures", **asdict(report.measures))

    def hear_design(self, number: int, design: Design | str) -> None:
        """Text says why there is none."""
        if number == self._print:
            self.expected.hear(design)
            self._describe_print()
            self._tell_of_gcode()

    def hear_skipped(self, number: int, parts: list[str]) -> None:
        if number == self._print:
            self.expected.skip(parts)
            for part in parts:
                self.records.skipped(part)

    def _tell_of_gcode(self) -> None:
        """It is a problem only where something depends on it. Live shows it in any case."""
        now = self.expected.now
        matters = now.trouble and (now.placed or any(job.fingerprints for job in self.models.jobs))
        self._events.problem("G-code", f"the detector goes on without it, since {now.trouble}" if matters else None)

    def _describe_print(self) -> None:
        job = self._comparison.job if self._comparison else None
        self.records.describe(model=self.models.detector.name, job=job, fingerprint=self.expected.now.fingerprint)

    def use(self, **models: Any) -> None:
        self.models = replace(self.models, **models)
        self._describe_print()

    def follow(self, reading: Reading | None, news: Sequence[News]) -> None:
        """If the printer cannot be reached, its last known state stands: a print is not left unwatched for that."""
        self._pause = self.controller.state if self.controller else self._pause
        status = reading if isinstance(reading, PrinterStatus) else None
        for item in news:
            self._hear(item, status)
        if reading is None:
            return
        self._unreachable = None if status else str(reading)
        self._events.problem("printer", self._unreachable)
        if isinstance(reading, Halted) and self._was_printing:
            is_done = self.status is not None and (self.status.progress or 0) >= _AS_GOOD_AS_DONE
            status = PrinterStatus(IDLE, ending=FINISHED if is_done else LOST)
            if not is_done:
                self._notify("shutdown", reason=self._unreachable)
            self._earlier = None
        if status is not None:
            self._follow_status(status)
        # An idle printer may well be switched off. One that has never answered, or refuses us, is a mistake.
        is_refused = isinstance(reading, Refused) and reading.status in (401, 403)
        has_answered = self.status or self._earlier or isinstance(reading, Halted | Disconnected)
        matters = self._was_printing or is_refused or not has_answered
        self.coverage.note_reading(self._clock.now(), status, self._unreachable if matters else None)
        if not self._pause.is_stopping:
            self.arming.abandon_test()
        self._remind()

    @property
    def _was_printing(self) -> bool:
        return (self.status or self._earlier or PrintMemory()).state != IDLE

    def _follow_status(self, status: PrinterStatus) -> None:
        before, self.status = self.status, status
        if self.controller is not None and (before is None or before.state != status.state):
            self._events.emit("printer", state=status.state)
        if before is None:
            self._join(status)
        elif not _is_same_print(before, status):
            self._end(before, status)
            self._begin(status, is_young(status, saw_it_start=True))
        self.episode.follow(status)
        self.records.follow(status)
        if status.state != PAUSED:
            for part in ("other pause", RESUME, COOL):
                self._events.problem(part, None)
        if status.state == PAUSED and not status.in_timelapse_frame:
            pause = self._pause
            is_ours = pause.holds or (pause.is_stopping and not pause.has_yielded)
            if not (is_ours and pause.action == CANCEL):
                self.records.paused(pause.by if is_ours else "runout" if status.has_run_out else None)
        elif status.state == PRINTING:
            self.records.resumed(self._resumed_by)
            self._resumed_by = None

    def _join(self, status: PrinterStatus) -> None:
        earlier, self._earlier = self._earlier, None
        if earlier and earlier.is_of(status):
            self._begin(status, young=False, goes_on=True)
        else:
            self.records.end(status.ending, None)
            self._begin(status, is_young(status, saw_it_start=False))
        if earlier:
            if gap := earlier.gap(status):
                self._notify("unwatched", **gap)
            self.coverage.owes_all_clear = status.state != IDLE and (earlier.was_told or gap is not None)

    def _end(self, before: PrinterStatus, status: PrinterStatus) -> None:
        is_cancelling = self._pause.action == CANCEL and self._pause.is_stopping
        by, self._cancelled_by = self._pause.by if is_cancelling else self._cancelled_by, None
        was_lost = before.state == PAUSED and before.seconds_left == 0
        ending = LOST if was_lost else CANCELLED if by else status.ending
        is_failing = self.episode.alert is not None and self.episode.alert.level == DEFECT
        if ending == FINISHED and before.state != IDLE and not is_failing and (record := self.records.latest()):
            self.expected.count(record["id"])
        self.records.end(ending, by)

    def _begin(self, status: PrinterStatus, young: bool, goes_on: bool = False) -> None:
        is_printing, self._print, self._comparison = status.state != IDLE, self._print + 1, None
        if not goes_on:
            self.episode, self.reminders, self._check_memory = Episode(bed_is_empty=young), Reminders(), {}
            self._is_food = is_printing and self._wanted_spec.is_food
        self.expected.begin(will_fetch=is_printing and self._printer is not None)
        self._tell_of_gcode()
        self.configure(self._wanted_spec)
        self._alerts.forget()
        self.coverage.begin(is_printing=is_printing)
        self.footage.begin()
        self.records.begin(status, joined_late=not young, goes_on=goes_on)
        self._describe_print()
        for part in self._events.problems:
            if part in ("second look", "listener") or part.endswith(" check"):
                self._events.problem(part, None)
        self.on_print(self._print, status)

    def _hear(self, news: News, status: PrinterStatus | None) -> None:
        event, fields = news.event, news.fields
        if event == "yielded":
            self._events.problem("other pause", _YIELDED)
        elif event in _ASKED:
            trouble = fields.get("reason")
            self._events.problem(event, trouble and f"the printer did not {_ASKED[event]}: {trouble}")
        elif event == "skipped":
            self.hear_skipped(self._print, [fields["part"]])
            if self.episode.alert and status and status.state == PRINTING:
                self.episode.resume(self.episode.alert.id)
            self._notify(event, name=self._name, **fields)
        elif event == "cooled":
            self._notify(event, name=self._name, alert=news.alert, **_deadline(status))
        else:
            if event == "resumed":
                self.episode.resume(news.alert, is_recent=self.status is not None)
                self._alerts.amend(news.alert, answer=event)
                self._alerts.forget()
                self._resumed_by = fields.get("by")
            else:
                self._alerts.amend(news.alert, outcome=event, **{"by": fields["by"]} if "by" in fields else {})
            self._cancelled_by = fields["by"] if event == "cancelled" and self._was_printing else None
            self.arming.hear(news)
            more = self._caution | _deadline(status) if event == "paused" else {}
            self._events.emit(event, None, id=news.alert, name=self._name, **fields, **more)

    def _notify(self, event: str, **fields: Any) -> None:
        """A notice has an id of its own, by which a sink knows a repeat."""
        self._events.emit(event, id=uuid.uuid4().hex, **fields)

    def _remind(self) -> None:
        if self.status is not None:
            alert, every = None if self.episode.is_muted else self.episode.alert, self.spec.remind_every
            for event, fields in self.reminders.due(self._clock.now(), self.status, self._pause, alert, every):
                self._notify(event, name=self._name, **fields, **_deadline(self.status))

    @property
    def _caution(self) -> dict[str, Any]:
        return {"caution": "; ".join(self._concerns)} if self._concerns else {}

    def hear_concerns(self, concerns: list[str] | EdgeinferError | None = None, is_first: bool = False) -> None:
        if isinstance(concerns, EdgeinferError):
            if not self._unreachable:
                self._events.problem("pause", f"cannot check how the printer would pause: {concerns}")
            return
        self._concerns = self._concerns if concerns is None else concerns
        trouble = "; ".join(filter(None, [self.arming.advice, *self._concerns])) or None
        self._events.problem("pause", trouble)
        if trouble and is_first:
            self._notify("caution", reason=trouble)

    def stop_printer(self, command: str, status: PrinterStatus) -> None:
        """The owner's pause goes under the id of an alert that stands, so that its link can then resume or cancel."""
        assert self.controller
        pause, alert = self.controller.state, self.episode.alert
        if self.arming.why_not_this_printer == UNREADABLE:
            raise EdgeinferError(UNREADABLE)
        if pause.is_stopping and not pause.has_yielded and command != "pause":
            raise EdgeinferError("the printer is already being stopped")
        if command == "test_pause":
            self.controller.want(self.arming.start_test(), "pause", status, TEST)
        else:
            if command == CANCEL:
                self.controller.withdraw(pause.alert)
            identity = pause.alert if pause.holds else alert.id if alert else uuid.uuid4().hex
            self.controller.want(identity, command, status, OWNER)
        self._pause = self.controller.state

    def confirm_test(self) -> None:
        self.arming.confirm()
        self.hear_concerns()

    def mute(self, is_muted: bool) -> None:
        self.episode.is_muted, self._muted_at = is_muted, self._seconds

    def conclude(self) -> Snapshot:
        """After each message: calls off a pause that is no longer wanted, and stores what a restart would need."""
        self.expected.overrule(DESIGN in self.episode.overruled)
        episode, pause, only_warns = self.episode, self._pause, self.only_warns
        if self.controller and self.status and pause.is_stopping and pause.by == EDGEINFER:
            is_wanted = episode.alert and episode.alert.id == pause.alert and pause.action == self._action
            if episode.is_muted or not is_wanted:
                self.controller.withdraw(pause.alert)
                self._pause = self.controller.state
        is_held_back = self.spec.action != WARN and not self.arming.why_not_this_printer
        self._events.problem("model", f"it only warns, because {only_warns}" if is_held_back and only_warns else None)
        self.remember()
        expected = self.expected.now
        situation = replace(
            episode.situation(self.spec, self.models),
            design=expected.design,
            design_pending=expected.is_pending,
            placement=expected.placement,
            design_may_pause=why_design_only_warns(expected) is None,
            skipped=expected.skipped,
        )
        return Snapshot(
            situation,
            self._print,
            self.status,
            self._printer is not None,
            self._unreachable,
            self.coverage.fault,
            self.coverage.views,
            episode.alert,
            episode.evidence,
            episode.raised_by,
            tuple(episode.ignored),
            episode.is_muted,
            self.reminders.awaits_answer,
            self._pause,
            only_warns,
            self.arming.test,
            self.arming.is_tested,
            self._comparison,
            self._check_memory,
            expected,
        )

    def remember(self, *, is_closing: bool = False) -> None:
        """When something has happened, and otherwise once a minute, to spare the SD card."""
        if (status := self.status) is None or self._printer is None:
            return
        was_told, is_idle = self.coverage.owes_all_clear, status.state == IDLE
        phase = is_idle, status.state == PAUSED and not status.in_timelapse_frame
        key = self._print, phase, was_told, self.reminders.seen, self._check_memory, self.episode.turning_points
        is_due = status.state == PRINTING and self._clock.now() - self._saved[1] >= _SAVED_EVERY
        if key != self._saved[0] or is_due or is_closing:
            self._saved = key, self._clock.now()
            where = status.state, status.job, status.elapsed, status.progress, time.time()
            story = self.reminders.seen, None if is_idle else self.episode.memory(), self._check_memory
            PrintMemory(*where, self._is_food, is_closing, was_told, *story).save(self.records.history)


def _is_same_print(before: PrinterStatus, now: PrinterStatus) -> bool:
    """Some printers set their clock back in mid-print. Then the progress tells."""
    if IDLE in (before.state, now.state):
        return before.state == now.state
    goes_on = now.job == before.job and 0 < (before.progress or 0) <= (now.progress or 0) and now.extruded != 0
    return goes_on or now.continues(before.job, before.elapsed)


def _deadline(status: PrinterStatus | None) -> dict[str, Any]:
    if status is None or not status.seconds_left:
        return {}
    return {
        "deadline": (datetime.now().astimezone() + timedelta(seconds=status.seconds_left)).isoformat("T", "seconds")
    }
