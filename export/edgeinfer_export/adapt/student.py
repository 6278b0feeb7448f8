"""Adapt: new normalization statistics, then a student that learns from its teacher and from the integrated labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from edgeinfer_export.adapt.integrating import from_centre, shared_classes
from edgeinfer_export.lab.fitting import TrainingJob
from edgeinfer_export.training import constant, fit
from edgeinfer_export.vessels import crops
from edgeinfer_export.vessels.losses import dice_and_entropy
from edgeinfer_export.vessels.masks import IGNORED
from edgeinfer_export.vessels.segmenter import Segmenter

FAZ = "faz"
_MOMENTUM = 0.995
_WEAK_NOISE, _STRONG_NOISES, _CONTRAST = 0.01, (0.1, 0.2), 0.2
_CONFIDENT = 0.5
_FAZ_CONFIDENT, _FAZ_RINGS = (0.2, 0.7, 0.95), (0.4, 0.5)  # by the share of the half-diagonal from the centre
# From the first step to the last: of the shared classes, and of the avascular zone.
_TEACHER_WEIGHTS, _INTEGRATED_WEIGHTS = ((0.5, 1.5), (0.0, 1.2)), ((1.5, 0.5), (2.0, 0.8))
_STATISTICS_BATCHES = 60
_BALANCED_ON, _BALANCING_ROUNDS = 11, 25


@dataclass(frozen=True)
class AdaptationRecipe:
    steps: int
    rate: float
    teacher_share: tuple[float, float] = (0.1, 0.9)


def norms_of(network: nn.Module) -> list[nn.BatchNorm2d]:
    return [layer for layer in network.modules() if isinstance(layer, nn.BatchNorm2d)]


@torch.no_grad()
def with_new_statistics(source: Segmenter, pictures: Sequence[np.ndarray]) -> Segmenter:
    renewed, rng = source.copy(), np.random.default_rng(0)
    norms, blank = norms_of(renewed.network), [picture[..., 0] for picture in pictures]
    for norm in norms:
        norm.reset_running_stats()
        norm.train().momentum = None
    for _ in range(min(_STATISTICS_BATCHES, 4 * len(pictures)) if norms else 0):
        renewed.network(crops.batch(pictures, blank, rng)[0].to(renewed.device))
    renewed.network.eval()
    return renewed


@torch.no_grad()
def _balance(model: Segmenter, pictures: Sequence[np.ndarray], marks: Sequence[np.ndarray]) -> None:
    """Shifts each class's bias until it covers as much as in the labels. Self-training otherwise widens vessels."""
    chosen = range(0, len(pictures), -(-len(pictures) // _BALANCED_ON))
    chances = np.concatenate([model.chances(pictures[at])[::2, ::2].reshape(-1, len(model.labels)) for at in chosen])
    wanted = sum(np.bincount(marks[at][::2, ::2].ravel(), minlength=len(model.labels)) for at in chosen)
    shift = np.zeros(len(model.labels), np.float32)
    for _ in range(_BALANCING_ROUNDS):
        found = np.bincount((chances * np.exp(shift)).argmax(1), minlength=len(shift))
        shift = (shift + np.log((wanted + 1) / (found + 1)).astype(np.float32)).clip(-2, 2)
    bias = list(model.network.parameters())[-1]
    bias.add_(bias.new_tensor(shift))


def ramp(ends: tuple[float, float], progress: float) -> float:
    return ends[0] + (ends[1] - ends[0]) * (1 - math.cos(math.pi * progress)) / 2


def rings_of(size: tuple[int, ...]) -> np.ndarray:
    return np.digitize(from_centre(size) / (math.hypot(*size[:2]) / 2), _FAZ_RINGS).astype(np.uint8)


def confident_labels(chances: torch.Tensor, rings: torch.Tensor, labels: Sequence[str]) -> torch.Tensor:
    """The likeliest class that passes its threshold. Where none does, the background."""
    thresholds = torch.full_like(chances, _CONFIDENT)
    if FAZ in labels:
        thresholds[:, labels.index(FAZ)] = chances.new_tensor(_FAZ_CONFIDENT)[rings.long().clamp(max=2)]
    passed = chances * (chances > thresholds)
    passed[:, 0] = 1e-6
    return passed.max(1).indices.masked_fill(rings == IGNORED, IGNORED)


def within_outlines(taught: torch.Tensor, integrated: torch.Tensor, labels: Sequence[str]) -> torch.Tensor:
    """The teacher may change a vessel's kind but not its outline, which it would widen step by step."""
    shared = taught.new_tensor(shared_classes(labels))
    return torch.where(torch.isin(taught, shared) == torch.isin(integrated.long(), shared), taught, integrated)


def class_weights(labels: Sequence[str], ends: Sequence[tuple[float, float]], progress: float) -> torch.Tensor:
    weights = torch.ones(len(labels))
    weights[shared_classes(labels)] = ramp(ends[0], progress)
    if FAZ in labels:
        weights[labels.index(FAZ)] = ramp(ends[1], progress)
    return weights


def _noisy(images: torch.Tensor, strength: float) -> torch.Tensor:
    """In units of the crop's fine detail. On the full range it would drown a photograph's vessels, and widen them."""
    detail = (images[..., 4:, :] - images[..., :-4, :]).std((2, 3), keepdim=True)
    return images + strength * detail * crops.noise_like(images)


def _strongly_changed(images: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    contrast = images.new_tensor(rng.uniform(1 - _CONTRAST, 1 + _CONTRAST, (len(images), 1, 1, 1)))
    changed = torch.lerp(images.mean((2, 3), keepdim=True), images, contrast)
    return _noisy(changed, rng.choice(_STRONG_NOISES)).clamp(0, 1)


def adapted(
    start: Segmenter,
    pictures: Sequence[np.ndarray],
    marks: Sequence[np.ndarray],
    recipe: AdaptationRecipe,
    job: TrainingJob,
    title: str,
) -> Segmenter:
    """Returns the teacher, which is the student's running average."""
    student, teacher, labels = start.copy().network, start.copy().network, [name.lower() for name in start.labels]
    maps = [np.dstack([mark, rings_of(mark.shape)]) for mark in marks]
    run = job.run(title, recipe.steps, recipe, schedule=constant)
    run.carried |= {f"teacher {name}": value for name, value in teacher.state_dict().items()}

    def loss_at(step: int, rng: np.random.Generator) -> torch.Tensor:
        for norm in norms_of(student):
            norm.eval()  # a batch of four crops is no estimate to keep
        images, both = (tensor.to(start.device) for tensor in crops.batch(pictures, maps, rng))
        progress = step / recipe.steps
        share, logits = ramp(recipe.teacher_share, progress), student(_strongly_changed(images, rng))
        loss = (1 - share) * dice_and_entropy(
            logits, both[..., 0], class_weights(labels, _INTEGRATED_WEIGHTS, progress).to(start.device)
        )
        if share:
            with torch.no_grad():
                chances = teacher(_noisy(images, _WEAK_NOISE)).float().softmax(1)
            taught = confident_labels(chances, both[..., 1], labels)
            if share < 1:
                taught = within_outlines(taught, both[..., 0], labels)
            weights = class_weights(labels, _TEACHER_WEIGHTS, progress).to(start.device)
            loss = loss + share * dice_and_entropy(logits, taught, weights)
        return loss

    @torch.no_grad()
    def follow(_step: int, _loss: float) -> None:
        for mean, value in zip(teacher.parameters(), student.parameters(), strict=True):
            mean.lerp_(value, 1 - _MOMENTUM)

    fit(student, torch.optim.Adam(student.parameters(), recipe.rate, fused=True), loss_at, run, follow)
    _balance(result := Segmenter(teacher, start.labels), pictures, marks)
    return result
