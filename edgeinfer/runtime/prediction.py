"""What a model says of one picture."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Prediction:
    label: str
    scores: dict[str, float]
    """Each label's probability or, from a segmenter, its share of the pixels."""
    places: np.ndarray | None = field(default=None, repr=False, compare=False)
    """The second label's logit for each place, as rows and columns over the whole picture, if the model gives them."""
    review: bool = False
    """Whether the score is too near the threshold to be trusted without a person's look."""
    mask: np.ndarray | None = field(default=None, repr=False, compare=False)
    """From a segmenter, each pixel's place in the labels."""
    figures: dict[str, float] = field(default_factory=dict)
