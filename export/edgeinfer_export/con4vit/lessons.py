"""What a distilled first look learns from: altered crops, and what a detector's two looks make of each."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from edgeinfer.runtime.model import Model
from edgeinfer_export.con4vit import teacher
from edgeinfer_export.con4vit.examples import Example
from edgeinfer_export.con4vit.rendered import young_faults
from edgeinfer_export.con4vit.sampler import normalized, place_labels
from edgeinfer_export.con4vit.stem import STRIDE
from edgeinfer_export.con4vit.views import Views
from edgeinfer_export.datasets import Still
from edgeinfer_export.dinov2 import PATCH
from edgeinfer_export.hosts import best_device, in_parallel
from edgeinfer_export.torch_graph import TorchGraph

PLACES = 12  # along a crop's side
_SIDE, _SECOND_SIDE = PLACES * STRIDE, 21 * PATCH  # each look sees a crop at the scale at which it sees a frame
_FIRST_SEED, _PRINTS_A_TASK = 200_000, 24  # of rendered prints, past those that the teachers learned from
_FEATURE_STEP = 1 / 16  # of a standard deviation, so that features fit a byte
_VARIANTS, _SECOND_SHARE = 3, 0.7
_FAULTY, _HEALTHY = 2.0, -4.0  # logits: the least for a known fault, and the most for a place known to be sound


@dataclass
class Lessons:
    pictures: Tensor  # uint8 (crops, height, width, 3)
    scores: Tensor  # (crops, 2, PLACES, PLACES): each look's logits
    labels: Tensor  # 1 faulty, 0 healthy, -1 not known
    features: Tensor  # int8 (crops, channels, PLACES, PLACES), of both looks

    def at(self, chosen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The images, and the logits and features to be learned."""
        first, second = self.scores[chosen].unbind(1)
        logits, labels = torch.lerp(first, second, _SECOND_SHARE), self.labels[chosen]
        logits = logits.where(labels != 1, logits.clamp(min=_FAULTY)).where(labels != 0, logits.clamp(max=_HEALTHY))
        return normalized(self.pictures[chosen]), logits, self.features[chosen] * _FEATURE_STEP

    def batch(self, rng: np.random.Generator, count: int, side: int) -> tuple[Tensor, Tensor]:
        """As a `Sampler` gives it, but always of whole crops."""
        images, logits, _ = self.at(torch.from_numpy(rng.integers(len(self.pictures), size=count)))
        return images.cpu(), torch.where(logits >= _FAULTY, 1, torch.where(logits < -2, 0, -1)).cpu()


def gather(stills: list[Still], unlabelled: list[Path], prints: int, cache: Path) -> list[Example]:
    """Only a healthy photograph has labels. Pictures in one folder count as frames of one video."""

    def in_doubt(still: Still, kind: str) -> Example:
        rgb = teacher.photograph(still)
        return Example(rgb, np.full((*rgb.shape[:2], 2), (0, 255), np.uint8), kind, still.group)

    healthy = [Example(teacher.photograph(one), None, "healthy", one.group) for one in stills if not one.defect]
    others = [in_doubt(one, "failed" if teacher.is_failed(one) else "cosmetic") for one in stills if one.defect]
    others += [in_doubt(Still(path, False, str(path.parent), ""), "unlabelled") for path in unlabelled]
    seeds = range(_FIRST_SEED, _FIRST_SEED + prints)
    tasks = [seeds[start : start + _PRINTS_A_TASK] for start in range(0, prints, _PRINTS_A_TASK)]
    drawn = in_parallel(lambda number: young_faults(tasks[number], healthy, cache), len(tasks))
    return healthy + others + [example for examples in drawn for example in examples]


def prepared(model: Model, examples: list[Example], count: int) -> Lessons:
    assert model.second_look
    device, views = best_device(), Views(examples)
    first_look, second_look = TorchGraph(model, device), TorchGraph(model.second_look, device)
    size = _VARIANTS * (48 if device.type == "cuda" else 1)

    def drawn(number: int) -> list[Tensor]:
        crops = [_crop(views, index) for index in range(number * size, (number + 1) * size, _VARIANTS)]
        return [torch.from_numpy(np.stack(part)) for part in zip(*crops, strict=True)]

    parts: list[Tensor] = []
    batches = -(-count // size)
    for number, crops in enumerate(tqdm(in_parallel(drawn, batches), "lessons", batches, disable=None)):
        small, large, labels = (_varied(part.to(device))[: count - number * size] for part in crops)
        (first, own), (second, finer) = first_look(small), second_look(large)
        # A thin strand fills little of a place, so its highest patch counts as much as all of them.
        second = (F.adaptive_max_pool2d(second, PLACES) + F.adaptive_avg_pool2d(second, PLACES)) / 2
        features = torch.cat([own, F.adaptive_avg_pool2d(finer, PLACES)], 1).float()
        if not number:
            spread, centre = torch.std_mean(features, (0, 2, 3), keepdim=True)
        steps = ((features - centre) / (spread + 0.2 * spread.mean()) / _FEATURE_STEP).round().clamp(-127, 127)
        made = small, torch.cat([first, second], 1).float(), labels, steps.to(torch.int8)
        parts = parts or [torch.empty((count, *part.shape[1:]), dtype=part.dtype, device=device) for part in made]
        for whole, part in zip(parts, made, strict=True):
            whole[number * size : (number + 1) * size] = part
    return Lessons(*parts)


def _varied(layers: Tensor) -> Tensor:
    """Drawing is the slow part, so each crop also serves mirrored and on its side, in other colours."""
    mirrored, turned = layers.flip(2), layers.transpose(1, 2)
    if layers.ndim == 4:
        mirrored, turned = mirrored.flip(3), turned.roll(1, 3)
    return torch.cat([layers, mirrored, turned])


def _crop(views: Views, index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rgb, marks = views.drawn(np.random.default_rng([index, 4]), _SECOND_SIDE)
    small, marks = (cv2.resize(layer, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for layer in (rgb, marks))
    large = cv2.resize(rgb, (_SECOND_SIDE, _SECOND_SIDE), interpolation=cv2.INTER_CUBIC)
    return small, large, place_labels(marks, STRIDE).astype(np.int8)
