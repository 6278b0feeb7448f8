"""Decides when evidence has lasted long enough. A pure function of scores and times; see docs/alarm.md."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from edgeinfer.detect.baseline import CALM, Baseline
from edgeinfer.runtime.score_map import logit_of, pool, probability
from edgeinfer.watch.spec import WatchSpec

WARNING, DEFECT = "warning", "defect"

_SENSITIVITY_RANGE = 4.0  # logits, from the lowest setting to the highest
_WARN_AFTER = 0.5  # of the hold time
_EPISODE_ENDS_AFTER = 300.0  # calm seconds
_ACCEPTED_ENDS_AFTER = 60.0  # seconds out of sight: the owner has cleared it away
# A watch that joins a print under way may be looking at a failure, so it learns only this much as
# harmless, and still warns of it.
_UNSURE_START_LIMIT = 1.0


@dataclass
class _Evidence:
    """Seconds spent above a threshold, less those spent below it."""

    threshold: float
    needed: float
    seconds: float = 0.0
    was_above: bool = False

    def update(self, logit: float, elapsed: float) -> bool:
        above = logit >= self.threshold
        if above == self.was_above:  # between a high frame and a low one, nothing is known
            self.seconds = min(max(self.seconds + (elapsed if above else -elapsed), 0), self.needed)
        self.was_above = above
        return above and self.seconds >= self.needed - 1e-6


class Alarm:
    def __init__(self, settings: WatchSpec, thresholds: dict[str, float], *, bed_is_empty: bool = False) -> None:
        self.level: str | None = None  # the highest signal of the episode under way
        self.evidence = np.full((1, 1), CALM)  # the last frame's logits after discounts; suspicious above 0
        self._bed_was_empty = bed_is_empty
        self._scenery, self._accepted = Baseline(grows=False), Baseline(grows=True)
        self._episode = Baseline(grows=False)
        self._learner: Baseline | None = self._scenery
        self._learning_since: float | None = None
        self._last: float | None = None
        self._calm_for = self._accepted_unseen_for = 0.0
        self._warning, self._defect = _Evidence(0, 0), _Evidence(0, 0)
        self.configure(settings, thresholds)

    def configure(self, settings: WatchSpec, thresholds: dict[str, float]) -> None:
        self._settings = settings
        warn = logit_of(thresholds.get("warn", 0.5))
        self._zero = warn + (0.5 - settings.sensitivity) * _SENSITIVITY_RANGE
        self._warning.needed, self._defect.needed = _WARN_AFTER * settings.hold, settings.hold
        self._defect.threshold = max(0, logit_of(thresholds.get("defect", 0.5)) - warn)

    def thresholds(self) -> dict[str, float]:
        """The scores at which evidence counts, at this sensitivity."""
        return {WARNING: probability(self._zero), DEFECT: probability(self._zero + self._defect.threshold)}

    @property
    def in_grace(self) -> bool:
        return self._learner is not None

    def restart_grace(self) -> None:
        """While the printer is still heating, the grace period has not begun."""
        self._learning_since = None

    def interrupt(self) -> None:
        """A stretch without a usable picture is evidence of nothing."""
        self._last = None

    @property
    def is_suspicious(self) -> bool:
        """Whether the last frame showed anything that is not discounted."""
        return pool(self.evidence) >= 0

    def update(self, seconds: float, places: np.ndarray) -> str | None:
        """Take one frame's logits. Returns WARNING or DEFECT, each at most once an episode."""
        logits = places - self._zero
        # However slow the camera, a defect takes three frames.
        elapsed = 0.0 if self._last is None else min(max(seconds - self._last, 0), self._settings.hold / 2)
        self._last = seconds
        self._learn(seconds, logits)
        unaccepted = logits - self._accepted.discount(logits)
        unexplained = np.minimum(unaccepted, logits - self._scenery.discount(logits))
        self.evidence = unexplained if self._bed_was_empty else unaccepted
        if self.in_grace:
            return None
        self._accepted_unseen_for = 0.0 if self._accepted.in_sight() else self._accepted_unseen_for + elapsed
        if self._accepted_unseen_for >= _ACCEPTED_ENDS_AFTER:
            self._accepted.forget()
        return self._weigh(logits, pool(unexplained), elapsed)

    def _learn(self, seconds: float, logits: np.ndarray) -> None:
        if self._learner is None:
            return
        if self._learning_since is None:
            self._learning_since = seconds
        if seconds - self._learning_since >= self._settings.grace:
            self._learner = None
        else:
            unsure = self._learner is self._scenery and not self._bed_was_empty
            self._learner.learn(logits, _UNSURE_START_LIMIT if unsure else np.inf)

    def _weigh(self, logits: np.ndarray, unexplained: float, elapsed: float) -> str | None:
        score = pool(self.evidence)
        warning, defect = self._warning.update(score, elapsed), self._defect.update(unexplained, elapsed)
        if score >= 0:
            self._episode.learn(logits)
        self._calm_for = 0.0 if score >= 0 else self._calm_for + elapsed
        if self._calm_for >= _EPISODE_ENDS_AFTER:
            self.level = None
            self._episode.forget()
        if self.level != DEFECT and (defect or (warning and self.level is None)):
            self.level = DEFECT if defect else WARNING
            return self.level
        return None

    def acknowledge(self) -> None:
        """The owner has seen this episode and goes on: the same evidence raises no second alarm."""
        if self.level is None:
            return
        self._accepted.learn(self._episode.level)
        self._episode.forget()
        self.level, self._last, self._accepted_unseen_for = None, None, 0.0
        self._learner, self._learning_since = self._accepted, None
        self._warning.seconds = self._defect.seconds = 0.0

    def memory(self) -> dict[str, Any]:
        """What a restarted watch needs so as not to raise an alarm that this one would not."""
        grids = self._grids()
        learning = next((name for name, known in grids.items() if known is self._learner), None)
        return {"level": self.level, "learning": learning, "bed_was_empty": self._bed_was_empty} | {
            name: known.level.round(1).tolist() for name, known in grids.items()
        }

    def recall(self, memory: dict[str, Any]) -> None:
        grids = self._grids()
        self._bed_was_empty = memory["bed_was_empty"]
        self.level, self._learner = memory["level"], grids.get(memory["learning"])
        for name, known in grids.items():
            known.level = np.array(memory[name], float)

    def _grids(self) -> dict[str, Baseline]:
        return {"scenery": self._scenery, "accepted": self._accepted, "episode": self._episode}
