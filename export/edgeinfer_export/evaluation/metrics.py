"""Scores of a two-class model, with intervals that resample whole groups."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

METRICS = ("accuracy", "precision", "recall", "f1", "auc", "false_alarm_rate")
MIN_GROUPS = 5  # fewer say nothing about the next print
_DRAWS = 1000


@dataclass(frozen=True)
class Estimate:
    value: float | None  # None where it is undefined, as AUC is with one class
    low: float | None = None
    high: float | None = None

    def __str__(self) -> str:
        if self.value is None:
            return "-"
        return f"{self.value:.3f}" + ("" if self.low is None else f" [{self.low:.3f}, {self.high:.3f}]")


def _ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def auc(truth: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, counting ties as half."""
    negatives, positives = np.sort(scores[~truth]), scores[truth]
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return _ratio(beaten.sum() / 2, len(positives) * len(negatives))


def roc(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cuts = np.append(np.unique(scores), np.inf)[::-1]
    false, true = (1 - np.searchsorted(np.sort(side), cuts) / len(side) for side in (scores[~truth], scores[truth]))
    return false, true


def measure(truth: np.ndarray, scores: np.ndarray) -> dict[str, float | None]:
    called = scores > 0.5
    hits, positives = (called & truth).sum(), truth.sum()
    return {
        "accuracy": _ratio((called == truth).sum(), len(truth)),
        "precision": _ratio(hits, called.sum()) if positives else None,
        "recall": _ratio(hits, positives),
        "f1": _ratio(2 * hits, called.sum() + positives) if positives else None,
        "auc": auc(truth, scores),
        "false_alarm_rate": _ratio((called & ~truth).sum(), (~truth).sum()),
    }


def estimate(truth: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> dict[str, Estimate]:
    """95% bootstrap intervals. Frames of one print are near copies, so prints are drawn, not frames."""
    members = [np.flatnonzero(groups == group) for group in np.unique(groups)]
    rng, draws = np.random.default_rng(0), []
    for _ in range(_DRAWS if len(members) >= MIN_GROUPS else 0):
        drawn = np.concatenate([members[index] for index in rng.integers(len(members), size=len(members))])
        draws.append(measure(truth[drawn], scores[drawn]))
    estimates = {}
    for name, value in measure(truth, scores).items():
        defined = [number for draw in draws if (number := draw[name]) is not None]
        estimates[name] = Estimate(value, *(np.quantile(defined, (0.025, 0.975)).tolist() if defined else ()))
    return estimates
