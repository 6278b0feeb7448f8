"""Scores of a classifier with any number of classes."""

from __future__ import annotations

import numpy as np
from scipy import optimize, special, stats

from edgeinfer_export.evaluation import metrics
from edgeinfer_export.evaluation.metrics import Estimate, ratio

Measures = dict[str, float | None]


def confusion(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Rows are true classes, and columns are predicted ones."""
    classes = scores.shape[1]
    return np.bincount(truth * classes + scores.argmax(1), minlength=classes**2).reshape(classes, classes)


def from_counts(hits: int, false_alarms: int, misses: int, rejections: int) -> Measures:
    return {
        "precision": ratio(hits, hits + false_alarms),
        "recall": ratio(hits, hits + misses),
        "specificity": ratio(rejections, rejections + false_alarms),
        "accuracy": ratio(hits + rejections, hits + false_alarms + misses + rejections),
        "f1": ratio(2 * hits, 2 * hits + false_alarms + misses),
    }


def of_class(truth: np.ndarray, scores: np.ndarray, index: int) -> Measures:
    real, called = truth == index, scores.argmax(1) == index
    counts = (int(part.sum()) for part in (real & called, ~real & called, real & ~called, ~real & ~called))
    return from_counts(*counts) | {"auc": metrics.auc(real, scores[:, index])}


def overall(truth: np.ndarray, scores: np.ndarray) -> Measures:
    """All but accuracy are means over the classes that are present."""
    each = [of_class(truth, scores, index) for index in np.unique(truth)]

    def mean(name: str) -> float:
        return float(np.mean([one[name] or 0 for one in each]))

    return {
        "accuracy": float((scores.argmax(1) == truth).mean()),
        "balanced_accuracy": mean("recall"),
        "precision": mean("precision"),
        "f1": mean("f1"),
        "auc": mean("auc") if len(each) > 1 else None,
    }


def across_folds(values: list[float]) -> Estimate:
    """The mean, with Student's 95% interval."""
    mean, half = float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return Estimate(mean, max(0.0, mean - half), min(1.0, mean + half))


def paired_p(ours: list[float], theirs: list[float]) -> float | None:
    """The two-sided paired t-test, which is undefined where the folds all differ by the same amount."""
    return float(stats.ttest_rel(ours, theirs).pvalue) if np.ptp(np.subtract(ours, theirs)) > 1e-9 else None


def probabilities(logits: np.ndarray) -> np.ndarray:
    """A single logit is the second class's."""
    return special.softmax(np.hstack([0 * logits, logits]) if logits.shape[1] == 1 else logits, 1)


def sharpness(logits: np.ndarray, truth: np.ndarray) -> float:
    """The factor on the logits that makes them honest probabilities. Soft targets keep it finite (Platt, 1999)."""
    doubt = 1 / (len(truth) + 2)

    def loss(log_factor: float) -> float:
        logs = np.log(probabilities(np.exp(log_factor) * logits.astype(float)) + 1e-300)
        return -float((1 - doubt) * logs[np.arange(len(truth)), truth].mean() + doubt * logs.mean())

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-4, 4), method="bounded").x))
