"""Scores a model file as the device would: from the original files, through the runtime."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from edgeinfer.runtime.model import Model
from edgeinfer.sources.images import encode_jpeg
from edgeinfer_export.evaluation import metrics
from edgeinfer_export.evaluation.metrics import Estimate
from edgeinfer_export.lab import measures
from edgeinfer_export.lab.samples import Sample

_THUMBNAIL = 200


@dataclass
class Judged:
    labels: tuple[str, ...]
    samples: list[Sample]
    thumbnails: list[bytes]
    scores: dict[str, np.ndarray]
    """(images, classes) for each model by its title. The first is the one that the report is about."""
    review: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        return np.array([self.labels.index(sample.label) for sample in self.samples])

    @property
    def first(self) -> np.ndarray:
        return next(iter(self.scores.values()))

    def estimates(self) -> dict[str, dict[str, Estimate]]:
        groups = np.array([sample.group or str(sample.path) for sample in self.samples])
        return {
            title: metrics.estimate(self.truth, scores, groups, measures.overall)
            for title, scores in self.scores.items()
        }


def judged(
    models: dict[str, Model], pictures: Iterable[tuple[Sample, np.ndarray]], microns_per_pixel: float | None = None
) -> Judged:
    samples, thumbnails, review = [], [], []
    scores: dict[str, list[Sequence[float]]] = {title: [] for title in models}
    for sample, rgb in pictures:
        found = [model.predict(rgb, microns_per_pixel=microns_per_pixel) for model in models.values()]
        for rows, prediction in zip(scores.values(), found, strict=True):
            rows.append(list(prediction.scores.values()))
        samples.append(sample)
        thumbnails.append(encode_jpeg(rgb, _THUMBNAIL))
        review.append(found[0].review)
    arrays = {title: np.array(rows) for title, rows in scores.items()}
    return Judged(next(iter(models.values())).labels, samples, thumbnails, arrays, np.array(review))
