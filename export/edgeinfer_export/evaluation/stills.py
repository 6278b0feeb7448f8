"""A model's scores on labelled stills, by source."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import DEFECT, OK, Model
from edgeinfer.runtime.prediction import Prediction
from edgeinfer.sources.images import frame_count, read_image
from edgeinfer.teach.teaching import as_example, examples_in
from edgeinfer_export.datasets import Still
from edgeinfer_export.evaluation.metrics import Estimate, estimate

POOLED = "all sources pooled"


@dataclass(frozen=True)
class Scored:
    still: Still
    prediction: Prediction

    @property
    def score(self) -> float:
        return self.prediction.scores[DEFECT]

    @property
    def error(self) -> float:
        return abs(self.still.defect - self.score)


@dataclass(frozen=True)
class SourceResult:
    source: str
    truth: np.ndarray
    scores: np.ndarray
    groups: int
    metrics: dict[str, Estimate]


def score_stills(model: Model, stills: list[Still]) -> tuple[list[Scored], list[str]]:
    """The scores, and a line for each still that was left out."""
    taught = {example.jpeg for example in examples_in(model.file)}
    scored, left_out = [], []
    for still in stills:
        try:
            if frame_count(still.path) > 1:
                raise EdgeinferError(f"{still.path}: it is a timelapse, so give it with --healthy or --failed")
            if taught and as_example(read_image(still.path), OK).jpeg in taught:
                raise EdgeinferError(f"{still.path}: the model was taught on it")
            scored.append(Scored(still, model.predict(read_image(still.path, model.input_size))))
        except EdgeinferError as error:
            left_out.append(str(error))
    return scored, left_out


def summarise(source: str, scored: list[Scored]) -> SourceResult:
    truth, scores = np.array([one.still.defect for one in scored]), np.array([one.score for one in scored])
    groups = np.array([one.still.group for one in scored])
    return SourceResult(source, truth, scores, len(set(groups)), estimate(truth, scores, groups))


def by_source(scored: list[Scored]) -> list[SourceResult]:
    sources = sorted({one.still.source for one in scored})
    results = [summarise(source, [one for one in scored if one.still.source == source]) for source in sources]
    return [*results, summarise(POOLED, scored)] if len(results) > 1 else results
