"""What one look has shown in this print: its baselines, and the evidence that they do not explain."""

from __future__ import annotations

from typing import Any

import numpy as np

from edgeinfer.detect.baseline import CALM, Baseline
from edgeinfer.detect.evidence import Evidence
from edgeinfer.runtime.score_map import logit_of, pool

SCENERY, ACCEPTED, EPISODE = "scenery", "accepted", "episode"
_ACCEPTED_ENDS_AFTER = 60.0  # seconds out of sight: the owner has cleared it away
# A watch that joins a print under way may be looking at a failure, so it learns only this much as
# harmless, and still warns of it.
_UNSURE_START_LIMIT = 1.0


class Track:
    def __init__(self) -> None:
        self.shown = np.full((1, 1), CALM)  # the last score map after discounts; suspicious above 0
        self.evidence = Evidence()
        self.last: float | None = None
        self.owed: str | None = None  # the baseline of a grace period in which this look has had no turn yet
        self.baselines = {
            SCENERY: Baseline(grows=False),
            ACCEPTED: Baseline(grows=True),
            EPISODE: Baseline(grows=False),
        }
        self.zero = self.to_defect = 0.0
        self._accepted_unseen_for = 0.0

    def configure(self, thresholds: dict[str, float], shift: float) -> None:
        warn = logit_of(thresholds.get("warn", 0.5))
        self.zero, self.to_defect = warn + shift, max(0, logit_of(thresholds.get("defect", 0.5)) - warn)

    def update(
        self, seconds: float, score_map: np.ndarray, hold: float, learning: str | None, bed_was_empty: bool
    ) -> None:
        logits, accepted = score_map - self.zero, self.baselines[ACCEPTED]
        elapsed = 0.0 if self.last is None else min(max(seconds - self.last, 0), hold / 2)
        learning, self.last, self.owed = learning or self.owed, seconds, None
        if learning:
            unsure = learning == SCENERY and not bed_was_empty
            self.baselines[learning].learn(logits, _UNSURE_START_LIMIT if unsure else np.inf)
        unaccepted = logits - accepted.discount(logits)
        unexplained = np.minimum(unaccepted, logits - self.baselines[SCENERY].discount(logits))
        self.shown = unexplained if bed_was_empty else unaccepted
        if learning:
            return
        self._accepted_unseen_for = 0.0 if accepted.in_sight() else self._accepted_unseen_for + elapsed
        if self._accepted_unseen_for >= _ACCEPTED_ENDS_AFTER:
            accepted.forget()
        self.evidence.update(self.shown, unexplained - self.to_defect, elapsed, hold)
        if pool(self.shown) >= 0:
            self.baselines[EPISODE].learn(logits)

    def accept(self) -> None:
        self.baselines[ACCEPTED].learn(self.baselines[EPISODE].level)
        self.baselines[EPISODE].forget()
        self.evidence, self.last, self._accepted_unseen_for = Evidence(), None, 0.0

    def memory(self) -> dict[str, Any]:
        levels = {name: known.level.round(1).tolist() for name, known in self.baselines.items()}
        return levels | {"evidence": self.evidence.memory()}

    def recall(self, memory: dict[str, Any]) -> None:
        for name, known in self.baselines.items():
            known.level = np.array(memory[name], float)
        self.evidence, self.owed = Evidence(), None
        self.evidence.recall(memory.get("evidence", {}))
