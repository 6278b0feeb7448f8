"""Recognises a print as a repeat of a learned job, and then looks for what departs from its good runs."""

from __future__ import annotations

import logging
import math
from collections import deque
from typing import Any

import numpy as np

from edgeinfer.detect.check import (
    CALM_LOGIT,
    Finding,
    JobComparison,
    PeriodicCheck,
    Scene,
    Situation,
    in_picture,
    pace_of,
    watched,
)
from edgeinfer.detect.conditions import Conditions
from edgeinfer.detect.job import GoodRuns, Job
from edgeinfer.detect.matching import CELL, Match, Sight
from edgeinfer.detect.material import THUMBNAIL, resampled
from edgeinfer.detect.steadiness import Steadiness
from edgeinfer.runtime.score_map import probability

_WARN_FROM, _ONLY_A_WARNING, _PAUSE_FROM = 0.92, 0.96, 1.02  # times the limit
_LOGITS_A_DOUBLING = 10.0
_LOOKS_TO_RECOGNISE, _LOOKS_TO_LOSE, _LOOKS_TO_GIVE_UP = 4, 6, 18
_LIKENESS_SLACK, _ASPECT_SLACK = 0.05, 0.03
_TOO_LATE = 0.85  # of the job, to recognise it: a finished part may simply be lying there
_NEARLY_DONE, _LEAST_LAG, _LEAST_HOLD = 0.045, 0.1, 0.05  # of the job
_LONGEST_HOLD = 900.0
_EARLY, _EARLY_LOOKS = 30.0, 1.9  # seconds
_TELLS_LENGTH, _SHOWS_LENGTH = 0.1, 0.25  # of the job, by the printer's progress and by the pictures'
_ONE_LOOK = 0.02  # of the job: the limits allow for so much
_LAG_TO_WARN = 0.55  # of the lag that pauses
_OUT_OF_SIGHT = 0.2  # of the material that there was
_OWN_LEVEL, _MOST_OWN_LEVEL = 1.75, 1.5  # times this run's median, and at most so many times the good runs' spread
_log = logging.getLogger(__name__)


def _logits(ratios: np.ndarray | float) -> np.ndarray:
    return _LOGITS_A_DOUBLING * np.log2(ratios / _WARN_FROM)


class _Following:
    """One job's view of the print."""

    def __init__(self, good_runs: GoodRuns) -> None:
        self.job, self.good_runs, self.conditions = good_runs.job, good_runs, Conditions()
        self.agreed = self.lost = 0
        self.shown: deque[float] = deque(maxlen=3)  # the progress in the latest pictures
        self.amounts: deque[float] = deque(maxlen=9)
        self.calm: deque[float] = deque(maxlen=30)
        self._told: float | None = None
        self.most_lag = max(_LEAST_LAG, 2 * self.job.spread.lag)

    @property
    def progress(self) -> float | None:
        return float(np.median(self.shown)) if self.shown else None

    @property
    def limit(self) -> float:
        """A run with more noise than the good ones had is a little further from them everywhere."""
        spread, own = self.job.spread.departure, _OWN_LEVEL * float(np.median(self.calm or 0))
        return min(max(spread, own), _MOST_OWN_LEVEL * spread)

    def compare(self, sight: Sight, told: float | None, watched: np.ndarray) -> tuple[Match, float]:
        """Without the printer's progress we may have lost our place, so a departure must hold against the whole job."""
        tries = [self.good_runs.compare(sight, self.progress if told is None else told, watched)]
        if told is None and tries[0][0].departure.max() >= _WARN_FROM * self.limit:
            tries.append(self.good_runs.compare(sight, None, watched))
            tries.append(self.good_runs.compare(sight, tries[-1][1], watched))
        found, shown = min(tries, key=lambda one: one[0].departure.max())
        self.shown.append(shown)
        return found, shown

    def lag(self, told: float | None) -> float:
        """How far the part is behind the printer, in times the limit. Its own pace is too uneven to go by."""
        if told is None:
            return 0
        # The progress that is shown is a look old, which is much of the job where frames are few.
        before, self._told = told if self._told is None else self._told, told
        lag = (min(told, before + _ONE_LOOK) - (self.progress or 0)) / self.most_lag
        return max(lag, _ONLY_A_WARNING) if lag > _LAG_TO_WARN else lag


class RepeatCheck(PeriodicCheck):
    name = "job"
    thresholds = {"warn": 0.5, "defect": probability(float(_logits(_PAUSE_FROM)))}  # noqa: RUF012

    def __init__(self) -> None:
        self._following: _Following | None = None
        self._good_runs: GoodRuns | None = None
        self._steadiness, self._turn, self._strange = Steadiness(), 0, 0
        self._file = ""
        self._first_progress: tuple[float, float] | None = None  # seconds and progress
        self._begun, self._knows_length = math.inf, False

    @property
    def _is_recognised(self) -> bool:
        return self._following is not None and self._following.agreed >= _LOOKS_TO_RECOGNISE

    def look(self, scene: Scene) -> Finding | None:
        situation = scene.situation
        if self._following and not any(job is self._following.job for job in situation.models.jobs):
            self._following, self.comparison, self._strange = None, None, 0  # it was forgotten, or learned again
        if not situation.models.jobs or situation.design_pending:
            return None
        self._fit_times(scene)
        return super().look(scene)

    def _interval(self, scene: Scene) -> float:
        """Until the job's length is known, it may be short."""
        is_early = not self._knows_length and scene.seconds - self._begun < _EARLY and not scene.situation.design
        return min(super()._interval(scene), _EARLY_LOOKS if is_early else math.inf)

    def _logits(self, scene: Scene) -> np.ndarray | None:
        situation, status = scene.situation, scene.situation.status
        if (following := self._candidate(situation)) is None:
            return None
        if self._is_recognised and (scene.is_fresh_start or situation.skipped):
            self._recognise(following.job, situation)
        job, framing = following.job, following.job.framing
        told = status.progress if job.by_printer else None
        if told is not None and not job.covers(told):
            self._turn += not self._is_recognised
            self._following = following if self._is_recognised else None
            return None
        rgb = scene.orientation.apply(scene.frame.rgb(framing.size_for))
        if abs(rgb.shape[1] / rgb.shape[0] / framing.aspect - 1) > _ASPECT_SLACK:
            self._disagree(job, situation)
            return None
        sight, inside = Sight.of(framing.cut(rgb), framing.colours), watched(scene, framing.size, framing.window)
        amount, thumbnail = float(sight.material.sum()), resampled(rgb, THUMBNAIL)
        if not self._steadiness.is_steady(thumbnail):
            self._lose(following, "the view or the light has changed")
            return None
        if self._is_recognised and amount < _OUT_OF_SIGHT * np.median(following.amounts or 0):
            self._lose(following, "the part is out of sight")
            return None
        following.lost = 0
        following.amounts.append(amount)

        found, shown = following.compare(sight, told, inside)
        departure, lag = found.departure / following.limit, following.lag(told)
        worst = float(departure.max())
        _log.debug("%s at %.2f: departure %.2f, likeness %.2f, lag %.2f", job.name, shown, worst, found.likeness, lag)
        following.conditions.observe(rgb, thumbnail, part_matches=worst < _WARN_FROM)
        if worst < _PAUSE_FROM:
            following.calm.append(float(found.departure.max()))
        if not self._is_recognised:
            is_like = found.likeness >= job.spread.likeness - _LIKENESS_SLACK
            if not is_like or max(worst, lag) >= _PAUSE_FROM or shown > _TOO_LATE:
                self._disagree(job, situation)
                return None
            following.agreed += 1
            if self._is_recognised:
                self._file = status.file
                self._recognise(job, situation)
            return None
        if (following.progress or 0) > job.progress.max() - _NEARLY_DONE:
            self._following, self._strange = None, _LOOKS_TO_GIVE_UP  # no word of it while the part lies there
            return None
        behind = lag * ((sight.material * inside)[CELL // 2 :: CELL, CELL // 2 :: CELL] > 0.5)
        return self._as_evidence(following, departure, behind)

    def _as_evidence(self, following: _Following, departure: np.ndarray, behind: np.ndarray) -> np.ndarray:
        """Both are in times their limits, for each patch."""
        ratios = np.maximum(departure, behind)
        if ratios.max() >= _WARN_FROM:
            what = "a departure from" if departure.max() >= behind.max() else "less growth than in"
            self.reason = f"{what} the good runs of {following.job.name}"
            if following.conditions.have_changed:
                self.reason = f"a change of light or view, or {self.reason}"
                ratios = np.minimum(ratios, _ONLY_A_WARNING)
        return in_picture(np.maximum(_logits(np.maximum(ratios, 1e-3)), CALM_LOGIT), following.job.framing.window)

    def _fit_times(self, scene: Scene) -> None:
        """Good runs are measured at a few dozen points. A long job has harmless moments that fall between those."""
        design, told, seconds = scene.situation.design, scene.situation.status.progress, scene.seconds
        self._begun, length = min(self._begun, seconds), design.seconds if design else 0.0
        if told is not None:
            then, began = self._first_progress = self._first_progress or (seconds, told)
            so_far = (seconds - then) / max(told - began, _LEAST_HOLD)
            self.least_hold = min(_LEAST_HOLD * so_far, _LONGEST_HOLD)
            length = max(length, so_far) if design or told - began >= _TELLS_LENGTH else 0
        elif self._following and (shown := self._following.progress or 0) >= _SHOWS_LENGTH and self._is_recognised:
            # Only a print that was seen from its start tells its length so.
            length = length or (seconds / shown if self._begun < _EARLY else 0)
        self._knows_length |= length > 0
        self.pace = pace_of(length) if length else self.pace

    def _candidate(self, situation: Situation) -> _Following | None:
        """Jobs take turns, so that many cost no more than one."""
        if self._following is None:
            file = situation.status.file
            if not (jobs := _jobs_for(situation, file)):
                old = next((job for job in situation.models.jobs if job.is_called(file)), None)
                words = f"the job is not learned, so {file or 'this print'} is not compared with good runs"
                self.comparison = JobComparison(
                    None, f"{old.name} has been sliced anew, so learn it again" if old else words
                )
                return None
            self._following = self._follow(job := jobs[self._turn % len(jobs)])
            if self.comparison is None and _fingerprint(situation) in job.fingerprints:
                words = (
                    f"this print is {job.name}, by its G-code, and will be compared once it looks like its good runs"
                )
                self.comparison = JobComparison(job.name, words)
        return self._following

    def _follow(self, job: Job) -> _Following:
        """A print that is not recognised is tried at every look, so the pictures stay decoded."""
        if self._good_runs is None or self._good_runs.job is not job:
            self._good_runs = GoodRuns(job)
        return _Following(self._good_runs)

    def _recognise(self, job: Job, situation: Situation) -> None:
        doubt, file = job.doubt, self._file
        if not job.is_of(file, _fingerprint(situation)) and (file or situation.models.jobs_need_names):
            doubt = doubt or (f"it was not taught as {file}" if file else "no printer names the file")
        if job.fingerprints and not situation.design and situation.models.jobs_need_names:
            doubt = doubt or "its G-code could not be read, and may have changed"
        if situation.skipped:
            doubt = doubt or "a part has been skipped"
        if self.name in situation.overruled:  # a part that has departed once stays different
            doubt = doubt or "you have let it go on"
        self.may_pause, self._strange = doubt is None, 0
        words = f"this print is compared with {job.name}" + (f", which only warns: {doubt}" if doubt else "")
        self.comparison = JobComparison(job.name, words, may_pause=self.may_pause)

    def _disagree(self, job: Job, situation: Situation) -> None:
        self._following, self._turn = None, self._turn + 1
        self._strange += not situation.in_grace
        if self._strange == _LOOKS_TO_GIVE_UP:
            is_named = job.is_of(situation.status.file, _fingerprint(situation))
            like = f"the good runs of {job.name}" if is_named else "a learned job"
            words = f"this print does not look like {like}, so only the detector watches it"
            if _fingerprint(situation) in job.fingerprints:
                words = f"this print is {job.name}, by its G-code, but looks too unlike its good runs to be compared"
            self.comparison = JobComparison(job.name if situation.design and is_named else None, words, is_named)

    def _lose(self, following: _Following, why: str) -> None:
        following.lost += 1
        if following.lost >= _LOOKS_TO_LOSE:
            if self._is_recognised:
                self.comparison = JobComparison(
                    None, f"{why}, so this print is no longer compared with {following.job.name}", True
                )
                self._strange = _LOOKS_TO_GIVE_UP
            self._following, self._steadiness = None, Steadiness()

    def memory(self) -> dict[str, Any]:
        return {"job": self._following.job.name, "file": self._file} if self._following and self._is_recognised else {}

    def recall(self, memory: dict[str, Any], situation: Situation) -> None:
        """A print that has already departed from its job would not be recognised again."""
        for job in _jobs_for(situation, memory["file"]):
            if job.name == memory["job"] and not self._is_recognised:
                self._following, self._file = self._follow(job), memory["file"]
                self._following.agreed = _LOOKS_TO_RECOGNISE
                self._recognise(job, situation)


def _fingerprint(situation: Situation) -> str:
    return situation.design.fingerprint if situation.design else ""


def _jobs_for(situation: Situation, file: str) -> list[Job]:
    """Those that are known by this G-code, or else by this name, or else might be anything."""
    jobs, fingerprint = situation.models.jobs, _fingerprint(situation)
    return (
        [job for job in jobs if fingerprint in job.fingerprints]
        or [job for job in jobs if job.is_of(file, fingerprint)]
        or [job for job in jobs if not (file and job.files) and not (fingerprint and job.fingerprints)]
    )
