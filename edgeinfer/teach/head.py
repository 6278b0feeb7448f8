"""Fits the correction that teaching adds to each place's logit. NumPy alone, and small enough for a Pi."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgeinfer.runtime.score_map import TOP_PLACES, probability

_STEPS, _RATE, _DECAY = 150, 0.02, 0.1
_MARGIN = 2.0
_HEALTHY_ANCHOR_WEIGHT, _FAULTY_ANCHOR_WEIGHT = 30.0, 0.3


@dataclass(frozen=True)
class Places:
    features: np.ndarray  # (places, channels)
    logits: np.ndarray


@dataclass(frozen=True)
class Head:
    weights: np.ndarray
    bias: float

    def correct(self, places: Places) -> np.ndarray:
        return places.logits + places.features @ self.weights + self.bias


def fit_head(frames: list[Places], defects: np.ndarray, anchors: Places, faulty_anchors: np.ndarray) -> Head:
    """Frames are labelled as a whole, so each one's highest places answer for it.

    The anchors are places from many other printers that the base model judged rightly. They must stay right, or
    a few frames of one print would teach "this shape" or "this colour" instead of "failed".
    """
    features = np.concatenate([anchors.features, *(frame.features for frame in frames)])
    logits = np.concatenate([anchors.logits, *(frame.logits for frame in frames)])
    centre, spread = features.mean(0), features.std(0)
    spread += spread.mean()
    features -= centre
    features /= spread
    count = len(faulty_anchors)
    ends = np.cumsum([count, *(len(frame.logits) for frame in frames)])
    shares = np.where(defects, 1 / max(1, defects.sum()), 1 / max(1, (~defects).sum()))
    bounds = np.where(faulty_anchors, np.minimum(anchors.logits, _MARGIN), np.maximum(anchors.logits, -_MARGIN))
    anchor_pull = np.where(
        faulty_anchors, -_FAULTY_ANCHOR_WEIGHT / faulty_anchors.sum(), _HEALTHY_ANCHOR_WEIGHT / count
    )

    weights, mean, square = (np.zeros(features.shape[1], np.float32) for _ in range(3))
    for step in range(1, _STEPS + 1):
        corrected = logits + features @ weights
        slope = np.zeros_like(corrected)
        overshoot = (corrected[:count] - bounds) * np.sign(anchor_pull)
        slope[:count] = anchor_pull * np.clip(overshoot, 0, 1)
        # At first many places of a failed frame share the blame, since the base model may be looking elsewhere.
        suspects = max(TOP_PLACES, round(8 * TOP_PLACES * (1 - 2 * step / _STEPS)))
        for start, end, defect, share in zip(ends[:-1], ends[1:], defects, shares, strict=True):
            top = start + np.argsort(corrected[start:end])[-(suspects if defect else TOP_PLACES) :]
            score = corrected[top[-TOP_PLACES:]].mean()
            # A defect that is already found pulls nothing: raising it further would raise its look-alikes too.
            pull = -min(max(_MARGIN - score, 0), 1) if defect else probability(score + _MARGIN)
            slope[top] = share / len(top) * pull
        active = np.flatnonzero(slope)
        gradient = slope[active] @ features[active] + _DECAY * weights
        mean, square = 0.8 * mean + 0.2 * gradient, 0.98 * square + 0.02 * gradient**2  # Adam
        weights -= _RATE * (1 - step / _STEPS) * mean / (np.sqrt(square / (1 - 0.98**step)) + 1e-6)
    weights /= spread
    return Head(weights, -float(centre @ weights))
