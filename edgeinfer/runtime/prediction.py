"""What a model says of one picture."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edgeinfer.runtime.score_map import logit_of


@dataclass(frozen=True)
class Prediction:
    label: str
    scores: dict[str, float]
    """Each label's probability or, from a segmenter, its share of the pixels."""
    places: np.ndarray | None = field(default=None, repr=False, compare=False)
    """The second label's logit for each place, as rows and columns over the whole picture, if the model gives them."""
    review: bool = False
    """Whether it needs a person's look: the score is too near the threshold, or `doubt` says why."""
    mask: np.ndarray | None = field(default=None, repr=False, compare=False)
    """From a segmenter, each pixel's place in the labels."""
    figures: dict[str, float] = field(default_factory=dict)
    doubt: str | None = None
    source: str | None = None
    """The file, if one was given."""
    page: int | None = None
    """From 1, if that file holds several pictures."""
    overview: np.ndarray | None = field(default=None, repr=False, compare=False)
    """Of a slide, small enough to draw `places` on."""

    def doubted(self, why: str) -> Prediction:
        return replace(self, review=True, doubt=why)


@dataclass(frozen=True)
class Decision:
    """From scores to a label."""

    labels: tuple[str, ...]
    review_below: float = 0
    threshold: float | None = None
    """Above this score, the second of two labels is given."""

    @property
    def logit(self) -> float:
        return logit_of(self.threshold or 0.5)

    def of(self, values: Sequence[float]) -> Prediction:
        scores = dict(zip(self.labels, values, strict=True))
        if self.threshold is None:
            label = max(scores, key=scores.__getitem__)
            return Prediction(label, scores, review=scores[label] < self.review_below)
        # The band that is reviewed moves with the threshold.
        margin = logit_of(values[1]) - self.logit
        return Prediction(self.labels[margin > 0], scores, review=abs(margin) < logit_of(self.review_below))
