"""One frame's way through the picture check, the looks and the checks."""

from __future__ import annotations

import functools
import logging
import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from edgeinfer.design.report import DesignReport
from edgeinfer.detect import areas
from edgeinfer.detect.cadence import SECONDS
from edgeinfer.detect.check import Check, Finding, JobComparison, Scene, Situation
from edgeinfer.detect.freshness import FROZEN, Freshness
from edgeinfer.detect.picture import Light
from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.printers.base import PrinterStatus
from edgeinfer.runtime.model import DEFECT
from edgeinfer.runtime.score_map import merged, pool, probability
from edgeinfer.sources.frames import Frame
from edgeinfer.sources.view import Orientation

CHECKS = [
    "edgeinfer.detect.looks:FirstLook",
    "edgeinfer.detect.looks:SecondLook",
    "edgeinfer.detect.conformity:DesignCheck",
    "edgeinfer.detect.growth:ClogCheck",
    "edgeinfer.detect.repeat:RepeatCheck",
]
ALL_IGNORED = "the ignored areas cover the whole print area"
_GLARE_BEGINS, _GLARE_ENDS = 0.25, 0.18  # shares of the picture that are white
_UPRIGHT = Orientation()
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    cannot_see: str | None = None
    score: float | None = None
    label: str | None = None
    places: np.ndarray | None = None
    findings: Sequence[Finding] = ()
    """None for a repeated picture, which is no new evidence."""
    troubles: Mapping[str, str | None] = field(default_factory=dict)
    comparison: JobComparison | None = None
    memory: Mapping[str, Any] = field(default_factory=dict)
    design: DesignReport | None = None


class Judge:
    """Of one print, through one camera."""

    def __init__(self, *, only_looks: bool = False, checks: Sequence[Check] | None = None) -> None:
        every = (pkgutil.resolve_name(name)() for name in CHECKS) if checks is None else checks
        self._checks: list[Check] = [check for check in every if check.is_look or not only_looks]
        self._freshness, self._previous, self._has_glare = Freshness(), Verdict(), False
        self._shown: dict[str, tuple[float, np.ndarray]] = {}
        self._status: PrinterStatus | None = None
        self._parts: dict[str, tuple[float, str | None]] = {}
        self._answers = 0

    def recall(self, memory: Mapping[str, Any], situation: Situation) -> None:
        for check in self._checks:
            if memory.get(check.name):
                check.recall(memory[check.name], situation)

    def judge(
        self,
        frame: Frame,
        seconds: float,
        situation: Situation,
        orientation: Orientation = _UPRIGHT,
        stretch: float | None = None,
    ) -> Verdict:
        spec, moving = situation.spec, self._is_moving(situation)
        if spec.ignores_everything:
            return Verdict(ALL_IGNORED)
        try:
            preview = frame.rgb(situation.models.detector.input.size_for)
        except EdgeinferError as error:
            return Verdict(str(error))
        rgb = areas.painted_over(preview, spec.ignore)
        if self._freshness.is_repeat(rgb, seconds, moving):
            return Verdict(FROZEN) if self._freshness.is_frozen and not self._previous.cannot_see else self._previous
        if reason := (light := Light(rgb)).why_unusable():
            self._previous = Verdict(reason)
            return self._previous
        self._has_glare = light.white_share > (_GLARE_ENDS if self._has_glare else _GLARE_BEGINS)
        is_fresh_start, self._answers = self._answers != situation.answers, situation.answers
        frame = Frame(frame.picture, preview)
        scene = Scene(frame, seconds, situation, orientation, rgb, self._has_glare, is_fresh_start, stretch)
        for check in self._checks:
            if finding := _finding_of(check, scene):
                scene.findings.append(finding)
        self._previous = self._verdict(scene, scene.findings)
        return replace(self._previous, findings=self._named(scene))

    def _named(self, scene: Scene) -> list[Finding]:
        """A name holds for all that look for one thing, until the next that is suspicious, or for a while."""
        namer = next((check for check in self._checks if check.can_name(scene)), None)
        for one in scene.findings:
            if namer and one.check != namer.name and pool(one.logits) >= 0:
                self._parts[one.cause] = scene.seconds + one.hold / 2, namer.part_at(scene, one.logits)
        names = {cause: name for cause, (until, name) in self._parts.items() if scene.seconds <= until}
        return [replace(one, part=names[one.cause]) if one.cause in names else one for one in scene.findings]

    def _is_moving(self, situation: Situation) -> bool | None:
        """Whether the printer has laid material down since the last frame, where that is known."""
        before, now = self._status, situation.status
        self._status = now
        if situation.awaits_extrusion:
            return False
        told = ((before.extruded, now.extruded), (before.progress, now.progress)) if before else ()
        return any(then is not None and since is not None and since > then for then, since in told) or None

    def _verdict(self, scene: Scene, findings: list[Finding]) -> Verdict:
        """The score keeps a slower look's part until its next turn, or it would jump with each."""
        model, lasting = scene.situation.models.detector, min(1.5 * SECONDS, scene.situation.spec.hold)
        self._shown |= {one.check: (scene.seconds, one.places) for one in findings if one.places is not None}
        recent = [places for at, places in self._shown.values() if scene.seconds - at <= lasting]
        places = functools.reduce(merged, recent) if recent else None
        score = 0.0 if places is None else probability(pool(places))
        return Verdict(
            score=score,
            label=model.decision.of([score if label == DEFECT else 1 - score for label in model.labels]).label,
            places=places,
            troubles={check.name + " check" * (not check.is_look): check.trouble for check in self._checks},
            comparison=next((check.comparison for check in self._checks if check.comparison), None),
            memory={check.name: memory for check in self._checks if (memory := check.memory())},
            design=next((check.report for check in self._checks if check.report), None),
        )


def _finding_of(check: Check, scene: Scene) -> Finding | None:
    """The looks go on whatever happens to a check."""
    if check.is_look:
        return check.look(scene)
    try:
        return None if scene.situation.awaits_extrusion else check.look(scene)
    except Exception as error:
        _log.debug("the %s check failed", check.name, exc_info=True)
        check.trouble = f"it has failed in this print ({one_line(error)})"
        return None
