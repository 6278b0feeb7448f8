"""Scores of a two-class model, with intervals that resample whole groups."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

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


def ratio(top: float, bottom: float) -> float | None:
    return float(top / bottom) if bottom else None


def auc(truth: np.ndarray, scores: np.ndarray) -> float | None:
    """The chance that a positive outscores a negative, counting ties as half."""
    negatives, positives = np.sort(scores[~truth]), scores[truth]
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return ratio(beaten.sum() / 2, len(positives) * len(negatives))


def roc(truth: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cuts = np.append(np.unique(scores), np.inf)[::-1]
    false, true = (1 - np.searchsorted(np.sort(side), cuts) / len(side) for side in (scores[~truth], scores[truth]))
    return false, true


def measure(truth: np.ndarray, scores: np.ndarray) -> dict[str, float | None]:
    called = scores > 0.5
    hits, positives = (called & truth).sum(), truth.sum()
    return {
        "accuracy": ratio((called == truth).sum(), len(truth)),
        "precision": ratio(hits, called.sum()) if positives else None,
        "recall": ratio(hits, positives),
        "f1": ratio(2 * hits, called.sum() + positives) if positives else None,
        "auc": auc(truth, scores),
        "false_alarm_rate": ratio((called & ~truth).sum(), (~truth).sum()),
    }


def estimate(
    truth: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    measure: Callable[[np.ndarray, np.ndarray], dict[str, float | None]] = measure,
) -> dict[str, Estimate]:
    """95% bootstrap intervals. Images of one print or patient are near copies, so whole groups are drawn."""
    numbers = np.unique(groups, return_inverse=True)[1]
    count = numbers.max() + 1
    rng, draws = np.random.default_rng(0), []
    for _ in range(_DRAWS if count >= MIN_GROUPS else 0):
        times = np.bincount(rng.integers(count, size=count), minlength=count)
        drawn = np.repeat(np.arange(len(truth)), times[numbers])
        draws.append(measure(truth[drawn], scores[drawn]))
    estimates = {}
    for name, value in measure(truth, scores).items():
        defined = [number for draw in draws if (number := draw[name]) is not None]
        estimates[name] = Estimate(value, *(np.quantile(defined, (0.025, 0.975)).tolist() if defined else ()))
    return estimates
