"""The one line that says what a watch would do now, and why."""

from __future__ import annotations

from edgeinfer.design.report import FOLLOWING
from edgeinfer.detect.check import pace_of
from edgeinfer.pausing.machine import EDGEINFER, TEST
from edgeinfer.printers.base import BUSY, IDLE, PAUSED
from edgeinfer.records.history import Record
from edgeinfer.watch.snapshot import Snapshot

_WOULD = {"pause": "pause the print", "cancel": "cancel the print"}
_PAUSED_BY = {EDGEINFER: "edgeinfer has paused the print.", TEST: "The test has paused the print."}


def outlook(watch: Snapshot, alerts: list[Record]) -> str:
    alert, situation = watch.alert, watch.situation
    if watch.unreachable:
        return f"It cannot {'reach' if watch.printer in (None, IDLE) else 'stop'} the printer: {watch.unreachable}."
    if watch.printer == PAUSED:
        return while_paused(watch)
    if alert and any((one["id"], one.get("outcome")) == (alert.id, "pause_failed") for one in alerts):
        return "The printer did not stop when it was asked to. Go to it."
    if blind := watch.unwatched or watch.blind:
        return f"It would not notice a failure: {blind}."
    if watch.is_muted:
        until = "until this print ends" if watch.has_printer else "for an hour"
        return f"It would do nothing, because it is muted {until}."
    if watch.pause.is_stopping:
        return "It has asked the printer to stop."
    if watch.printer == BUSY:
        return "The printer is busy with something other than printing. Nothing is judged until it prints."
    why = f", because {watch.only_warns}" if watch.only_warns else ", as it is set to"
    would = _WOULD.get(watch.action) or f"only warn{why}"
    if alert and alert.level == "defect" and alert.action == "warn" != watch.action:
        because = "you have let the print go on" if alert.has_grown else "the check that saw it may not stop a print"
        return f"It only warns of this, because {because}."
    if watch.printer in (None, IDLE):
        return f"When a print runs and fails, it will {would}."
    if situation.in_grace and not watch.evidence and not _is_short_and_begun(watch):
        waiting = "the printer has not begun to extrude" if situation.awaits_extrusion else "the print has just begun"
        return f"It raises no alarm yet, because {waiting}. After that it will {would}."
    return f"On a failure {'elsewhere ' * bool(watch.ignored)}it will {would}."


def _is_short_and_begun(watch: Snapshot) -> bool:
    """A short job's own checks do not wait for the whole grace."""
    design, report = watch.situation.design, watch.expectation.report
    is_checked = (report and report.state == FOLLOWING) or (watch.comparison and watch.comparison.may_pause)
    if not (design and is_checked and watch.spec.is_food and watch.status and watch.status.position):
        return False
    return design.seconds_at(watch.status.position) > watch.spec.grace * pace_of(design.seconds)


def job_outlook(watch: Snapshot) -> str | None:
    """Which learned job the print is compared with, or why with none."""
    jobs, expected = watch.situation.models.jobs, watch.expectation
    if watch.printer in (None, IDLE) or not jobs:
        return None
    if watch.comparison:
        return watch.comparison.words
    if expected.is_pending:
        return "the G-code is being read, to tell which job this is"
    for job in jobs:
        if job.is_of(watch.situation.status.file, expected.fingerprint or ""):
            doubt = f", which only warns: {job.doubt}" if job.doubt else ""
            return f"once the part is in sight, this print will be compared with {job.name}{doubt}"
    return "this print has not been recognised as a learned job"


def while_paused(watch: Snapshot) -> str:
    pause, status = watch.pause, watch.situation.status
    if status.seconds_left == 0:
        return "The pause lasted too long, so the printer has switched itself off. The print cannot be resumed."
    if pause.is_resuming:
        return "The printer has been told to resume. If the nozzle has cooled, it heats up first."
    if pause.is_stopping and not pause.has_yielded:
        return "It has asked the printer to stop."
    if not pause.holds:
        paused = "The filament has run out." if status.has_run_out else "The print was paused by somebody else."
        return f"{paused} Nothing is judged until it goes on."
    cooled = " The nozzle has been switched off, and Resume heats it again first." * pause.is_cooled
    return f"{_PAUSED_BY.get(pause.by, 'You have paused the print.')} It waits for you.{cooled}"
