"""The paper's comparisons: folds against baselines, and the layers left out one by one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from edgeinfer_export.capsnet import recipe
from edgeinfer_export.capsnet.network import FRONT_ENDS, CapsuleDesign
from edgeinfer_export.lab.choosing import Changes
from edgeinfer_export.lab.comparing import Baseline, Methods
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.fitting import TrainingJob

PLAIN, MEAN_COLOUR = "plain CapsNet", "mean colour"


def plain(design: CapsuleDesign) -> CapsuleDesign:
    return CapsuleDesign(FRONT_ENDS["image"], design.filters[-1:], design.capsule_types, design.side, plain=True)


def ablations(design: CapsuleDesign) -> dict[str, CapsuleDesign]:
    """Of the paper's own network, whatever front end the run has chosen."""
    whole, filters = ("acsf", "lbp", "acsf"), design.filters
    kept = {
        "every layer": (whole, filters),
        "no ACSF 1": (whole[1:], filters),
        "no ACSF 2": (whole[:2], filters),
        "no ACSF": (("lbp",), filters),
        "no ACSF 1 or convolution 1": (whole[1:], filters[1:]),
        "no ACSF or LBP": ((), filters),
        "no convolution 2 or 3": (whole, filters[:1]),
        "no LBP, ACSF 2 or convolution 1": (whole[:1], filters[1:]),
    }
    return {title: replace(design, streams=(stream,), filters=left) for title, (stream, left) in kept.items()}


def by_mean_colour(data: Dataset, train: np.ndarray, held: np.ndarray) -> np.ndarray:
    colours = data.pixels.mean((1, 2))
    model = make_pipeline(StandardScaler(), LogisticRegression(C=100, max_iter=2000, class_weight="balanced"))
    model.fit(colours[train], data.truth[train])
    return model.predict_proba(colours[held]) @ np.eye(len(data.labels))[model.classes_]


@dataclass(frozen=True)
class Study:
    data: Dataset
    job: TrainingJob
    epochs: int
    by_the_paper: bool
    changes: Changes

    def scores(self, title: str, design: CapsuleDesign, train: np.ndarray, held: np.ndarray) -> np.ndarray:
        network, _ = recipe.trained(
            design, self.data, train, self.job, title, self.epochs, by_the_paper=self.by_the_paper, changes=self.changes
        )
        return recipe.lengths_of(network, self.data, held)

    def methods(self, designs: dict[str, CapsuleDesign], general: Baseline) -> Methods:
        def scores(part: str, train: np.ndarray, held: np.ndarray) -> dict[str, np.ndarray]:
            found = {title: self.scores(f"{title}, {part}", one, train, held) for title, one in designs.items()}
            return found | {MEAN_COLOUR: by_mean_colour(self.data, train, held)} | general(train, held)

        return scores
