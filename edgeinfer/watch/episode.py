"""The story of a failure, as a pure state machine: suspected, warned, failing, answered, over. See docs/alarm.md.

It takes verdicts, the printer's status and the owner's answers, with the time passed in. It gives alerts, the action
that is wanted, and what is being ignored and why. One is made for each print, and tells one story at a time.
"""

from __future__ import annotations

import uuid
from collections import Counter
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from edgeinfer.detect import heatmap
from edgeinfer.detect.check import STRONGEST_LOGIT, Models, Situation
from edgeinfer.detect.ignoring import FALSE_ALARM, RESUMED, SCENERY
from edgeinfer.detect.judge import Verdict
from edgeinfer.detect.looks import GLARE, TAUGHT
from edgeinfer.detect.suspicion import Ignored, Suspicion
from edgeinfer.events import printable
from edgeinfer.printers.base import PRINTING, PrinterStatus
from edgeinfer.settings.spec import WatchSpec
from edgeinfer.watch.grace import Grace

WARNING, DEFECT, WARN = "warning", "defect", "warn"
BECAUSE = {
    SCENERY: "it was there before the print began",
    RESUMED: "you resumed the print with it in view",
    FALSE_ALARM: "you called it a false alarm",
    TAUGHT: "it looks like what you taught as a false alarm",
    GLARE: "much of the picture is white",
}
_LONGEST_NAME = 80
_OVER_AFTER = 300.0  # calm seconds
_SPOILED_BRIDGED = 10  # frames in a row, across which evidence still adds up


@dataclass(frozen=True)
class Alert:
    id: str
    level: str
    cause: str
    reason: str
    action: str = WARN
    has_grown: bool = False
    """It is about what the owner has resumed on."""
    part: str | None = None
    """The slicer's name for the part that it is about, if that is certain."""


@dataclass(frozen=True)
class Tidings:
    """For the owner: an alert that is new or has become a defect, or else something that is ignored."""

    places: np.ndarray
    alert: Alert | None = None
    why: str = ""
    reason: str = ""


class Episode:
    def __init__(self, *, bed_is_empty: bool = False) -> None:
        self.grace = Grace(awaits_extrusion=bed_is_empty)
        self.alert: Alert | None = None
        self.is_muted = False
        self.is_failing = False
        """Whether the last frame calls for the alert's action."""
        self._status = PrinterStatus(PRINTING)
        self._suspicions: dict[tuple[int, str], Suspicion] = {}
        self._dismissed: Alert | None = None
        self._next_id = uuid.uuid4().hex  # stored beforehand, so an alert that a kill repeats is known as a repeat
        self._overruled: list[str] = []
        self._told: list[str] = []
        self.answers, self._calm_for = 0, 0.0
        self._last: float | None = None
        self._spoiled = Counter[int]()

    def follow(self, status: PrinterStatus) -> None:
        self._status = status
        self._follow_grace()

    def _follow_grace(self) -> None:
        awaited = self.grace.awaits_extrusion
        self.grace.follow(self._status)
        self._last = self._last if awaited == self.grace.awaits_extrusion else None

    def situation(self, spec: WatchSpec, models: Models) -> Situation:
        suspicions, grace = self._suspicions.values(), self.grace
        hurry = any(one.is_taking_stock or (one.is_suspicious and one.progress[1] < 1) for one in suspicions)
        phase = grace.awaits_extrusion, not grace.is_over, hurry and grace.is_over
        return Situation(spec, models, self._status, *phase, self.answers, tuple(self._overruled))

    def see(self, camera: int, seconds: float, verdict: Verdict, spec: WatchSpec, action: str) -> list[Tidings]:
        """`seconds` is the time printed. `action` is what a defect may cause now."""
        elapsed = 0.0 if self._last is None else max(seconds - self._last, 0)
        self._last, self.is_failing = max(seconds, self._last or 0), False
        self.grace.tick(elapsed, spec.grace)
        self._spoiled[camera] = self._spoiled[camera] + 1 if verdict.cannot_see else 0
        for cause in dict.fromkeys(finding.cause for finding in verdict.findings):
            findings = [finding for finding in verdict.findings if finding.cause == cause]
            suspicion = self._suspicions.setdefault((camera, cause), Suspicion(cause))
            counts = self.grace.is_over or self.grace.seconds >= findings[0].grace
            suspicion.update(seconds, findings, bed_is_empty=self.grace.awaits_extrusion, counts=counts)
        self.grace.has_looked = True
        self._follow_grace()
        own = [one for (at, _), one in self._suspicions.items() if at == camera]
        if self._spoiled[camera] > _SPOILED_BRIDGED:
            for suspicion in own:
                suspicion.interrupt()
        if verdict.cannot_see:
            return []
        self._calm_down(min(elapsed, spec.hold / 2) if verdict.findings else 0)
        return [] if self.is_muted else [*self._alerts(own, action), *self._notices(own)]

    def _calm_down(self, elapsed: float) -> None:
        suspicions = self._suspicions.values()
        has_grown = self.alert and self.alert.has_grown and any(one.has_grown for _, one in self.ignored)
        self._calm_for = 0.0 if has_grown or any(one.is_suspicious for one in suspicions) else self._calm_for + elapsed
        if self._calm_for >= _OVER_AFTER:
            self.alert = None
            for suspicion in suspicions:
                suspicion.calm_down()

    def _alerts(self, suspicions: list[Suspicion], action: str) -> list[Tidings]:
        def urgency(one: Suspicion) -> tuple[bool, bool]:
            return one.progress[1] >= 1, bool(one.finding and one.finding.may_pause)

        current, raised = self.alert, [one for one in suspicions if one.is_suspicious and max(one.progress) >= 1]
        worst = max(raised, key=urgency, default=None)
        if worst and worst.finding and urgency(worst)[0]:
            finding, action = worst.finding, action if worst.finding.may_pause else WARN
            reason = f"{finding.reason} {_where(worst)} for {_lasting(finding.hold)}"
            self.is_failing = action != WARN
            if current and current.level == DEFECT:
                is_another = current.has_grown or (current.cause != worst.cause and current.action == WARN != action)
                if not is_another:
                    self.alert = replace(current, action=action) if self.is_failing else current
                    return []
            return self._raise(Alert("", DEFECT, worst.cause, reason, action, part=finding.part), worst.evidence)
        if not (current and current.level == DEFECT):
            for suspicion in suspicions:
                for one in suspicion.ignored:
                    if one.has_grown and one.why == RESUMED:
                        reason = f"much more than there was when you resumed, {heatmap.whereabouts(_as_logits(one))}"
                        return self._raise(Alert("", DEFECT, suspicion.cause, reason, has_grown=True), _as_logits(one))
        if worst and worst.finding and current is None:
            reason = f"{worst.finding.reason} {_where(worst)} for {_lasting(worst.finding.hold / 2)}"
            return self._raise(Alert("", WARNING, worst.cause, reason, part=worst.finding.part), worst.evidence)
        return []

    def _raise(self, alert: Alert, places: np.ndarray) -> list[Tidings]:
        """A warning that becomes a defect keeps its id."""
        if self.alert and self.alert.level == WARNING:
            self.alert = replace(alert, id=self.alert.id)
        else:
            self.alert, self._next_id = replace(alert, id=self._next_id), uuid.uuid4().hex
        return [Tidings(places, self.alert)]

    def _notices(self, suspicions: list[Suspicion]) -> list[Tidings]:
        """Once a print for each excuse, and for each answer."""
        notices = []
        for one in (ignored for suspicion in suspicions for ignored in suspicion.ignored):
            if (one.is_due or (one.has_grown and one.why != RESUMED)) and one.why + one.alert not in self._told:
                self._told.append(one.why + one.alert)
                where = heatmap.whereabouts(_as_logits(one))
                reason = f"something {where} looks like a failure, and is ignored because {BECAUSE[one.why]}"
                notices.append(Tidings(_as_logits(one), why=one.why, reason=reason))
        return notices

    @property
    def evidence(self) -> float:
        """From 0 to 1, towards a defect. Frames that come while the printer is stopping do not take that back."""
        if self.alert and self.alert.level == DEFECT and self.alert.action != WARN:
            return 1.0
        return max((one.progress[1] for one in self._suspicions.values()), default=0)

    @property
    def overruled(self) -> list[str]:
        """The causes of the defects that the owner has gone on after."""
        return self._overruled

    @property
    def raised_by(self) -> str | None:
        """The cause that has the most evidence, if any has some."""
        worst = max(self._suspicions.values(), key=lambda one: one.progress[1], default=None)
        return worst.cause if worst and worst.progress[1] else None

    @property
    def ignored(self) -> list[tuple[int, Ignored]]:
        """Each with its camera."""
        return [(camera, one) for (camera, _), suspicion in self._suspicions.items() for one in suspicion.ignored]

    def is_suspicious(self, camera: int) -> bool:
        return any(one.is_suspicious for (at, _), one in self._suspicions.items() if at == camera)

    def resume(self, alert: str, *, is_recent: bool = True) -> None:
        """The print goes on after a pause that was made for this alert. Any other pause excuses nothing.

        If that was a while ago, what is on the bed now may not be what the owner saw.
        """
        if answered := next((one for one in (self.alert, self._dismissed) if one and one.id == alert), None):
            self._go_on(RESUMED, answered, is_recent)
            self._dismissed = None

    def dismiss(self, alert: str) -> None:
        """A false alarm. Unlike a resume, it can be taken back."""
        if self.alert and self.alert.id == alert:
            self._dismissed = self.alert
            self._go_on(FALSE_ALARM, self.alert)

    def _go_on(self, why: str, alert: Alert, is_recent: bool = True) -> None:
        for suspicion in self._suspicions.values():
            suspicion.accept(why, alert.id, is_told=is_recent and alert.level == DEFECT)
        self._overruled += [alert.cause] * (alert.level == DEFECT)
        self.alert, self.is_failing, self.answers = None, False, self.answers + 1

    def reinstate(self, alert: str) -> None:
        for suspicion in self._suspicions.values():
            suspicion.take_back(FALSE_ALARM, alert)
        if (dismissed := self._dismissed) and dismissed.id == alert:
            self.alert, self._dismissed, self.answers = self.alert or dismissed, None, self.answers + 1
            self._calm_for = 0.0
            if dismissed.level == DEFECT and dismissed.cause in self._overruled:
                self._overruled.remove(dismissed.cause)

    def stop_ignoring(self) -> None:
        self._told.clear()
        for suspicion in self._suspicions.values():
            suspicion.stop_ignoring()

    @property
    def turning_points(self) -> object:
        """It changes whenever something has happened that a restart must not forget."""
        ignored = [(camera, one.why, one.alert) for camera, one in self.ignored]
        phase = (
            self.grace.awaits_extrusion,
            self.grace.is_over,
            [one.is_taking_stock for one in self._suspicions.values()],
        )
        return self.alert, self.is_muted, self.answers, len(self._told), ignored, phase

    def memory(self) -> dict[str, Any]:
        """What a restarted watch needs, so as to raise the alarms that this one would and no others."""
        return {
            "grace": asdict(self.grace),
            "alert": self.alert and asdict(self.alert),
            "dismissed": self._dismissed and asdict(self._dismissed),
            "next_id": self._next_id,
            "muted": self.is_muted,
            "overruled": self._overruled,
            "told": self._told,
            "suspicions": [[*key, one.memory()] for key, one in self._suspicions.items()],
        }

    @classmethod
    def recalled(cls, memory: dict[str, Any]) -> Episode:
        episode = cls()
        episode.grace, episode.is_muted = Grace(**memory["grace"]), memory["muted"]
        episode.alert, episode._dismissed = (memory[key] and Alert(**memory[key]) for key in ("alert", "dismissed"))
        episode._overruled, episode._told = memory["overruled"], memory["told"]
        episode._next_id = memory["next_id"]
        for camera, cause, stored in memory["suspicions"]:
            episode._suspicions[camera, cause] = Suspicion(cause)
            episode._suspicions[camera, cause].recall(stored)
        return episode


def _lasting(seconds: float) -> str:
    return f"{round(seconds) or seconds:g} s"


def _where(suspicion: Suspicion) -> str:
    where, part = heatmap.whereabouts(suspicion.evidence), suspicion.finding and suspicion.finding.part
    part = part and printable(part[:_LONGEST_NAME]) + "…" * (len(part) > _LONGEST_NAME)
    return f"at the part “{part}”, {where}," if part else where


def _as_logits(ignored: Ignored) -> np.ndarray:
    """Highest in the middle."""
    (height, width), (row, column) = ignored.places.shape, np.argwhere(ignored.places).mean(0)
    apart = np.hypot(np.arange(height)[:, None] - row, np.arange(width) - column)
    return np.where(ignored.places, 1 - apart / 100, -STRONGEST_LOGIT)
