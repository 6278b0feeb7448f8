"""Trains the light configuration to answer as a detector's two looks do."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeinfer.runtime.score_map import TOP_PLACES
from edgeinfer_export.con4vit.lessons import Lessons
from edgeinfer_export.con4vit.network import Detector
from edgeinfer_export.hosts import on_best_device
from edgeinfer_export.training import Run, fit

_BATCH, _RATE, _DECAY = 256, 4e-3, 0.05
_FEATURE_WEIGHT = 1.0


def train(student: Detector, channels: int, lessons: Callable[[], Lessons], run: Run) -> Detector:
    """`channels` counts the teachers' features. `lessons` is not called if the checkpoint holds a finished run."""
    # Learning the teachers' features too passes on what they know from pictures that we do not have.
    student.add_module("mimic", mimic := nn.Conv2d(student.stem.channels, channels, 1))
    student, device = on_best_device(student)

    def loss_at(_step: int, rng: np.random.Generator) -> Tensor:
        count = len(lessons().pictures)
        chosen = torch.from_numpy(rng.integers(count, size=min(count, _BATCH))).to(device)
        images, wanted, their_features = lessons().at(chosen)
        logits, features = student(images)
        mimicry = F.smooth_l1_loss(mimic(features).float(), their_features)
        return _score_loss(logits.float().flatten(1), wanted.flatten(1)) + _FEATURE_WEIGHT * mimicry

    fit(student, torch.optim.AdamW(student.parameters(), _RATE, weight_decay=_DECAY, fused=True), loss_at, run)
    del student.mimic
    return student.cpu()


def _score_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    """Each place counts, and so do the highest by either's lights, since those alone decide a picture's score."""
    losses = F.binary_cross_entropy_with_logits(logits, wanted.sigmoid(), reduction="none")
    invented = losses.gather(1, logits.masked_fill(wanted > -1, -1e4).topk(TOP_PLACES).indices).mean()
    pooled = [values.topk(TOP_PLACES).values.mean(1) for values in (logits, wanted)]
    by_picture = F.binary_cross_entropy_with_logits(pooled[0], pooled[1].sigmoid())
    return losses.mean() + 0.05 * F.smooth_l1_loss(logits, wanted.clamp(-8, 8)) + 0.15 * invented + 0.3 * by_picture
