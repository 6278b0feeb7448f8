"""Trains one capsule network."""

from __future__ import annotations

import cv2
import numpy as np
import torch

from edgeinfer_export.capsnet.network import OUR_SIDE, PAPER_SIDE, CapsuleDesign, CapsuleNetwork, lengths
from edgeinfer_export.hosts import on_best_device
from edgeinfer_export.lab.augmenting import warped
from edgeinfer_export.lab.choosing import Changes, Trial, trial_epochs
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.fitting import Plan, TrainingJob, Watched, fit_epochs, in_batches
from edgeinfer_export.training import warm_cosine

_BATCH, _RATE, _DECAY = 50, 3e-3, 0.05
_WARP = {"degrees": 15, "zoom": 0.2, "shift": 0.08}
_LIGHT = 0.2  # as a natural logarithm
_WHITE = np.float32(255)
MIRRORED = Changes(mirror=True, stain=False)


def side_for(by_the_paper: bool) -> int:
    return PAPER_SIDE if by_the_paper else OUR_SIDE


def shrunk(images: np.ndarray, side: int) -> np.ndarray:
    """(N, H, W, 3), by a whole factor, so that the batch can be resized as one tall picture."""
    column = cv2.resize(images.reshape(-1, *images.shape[2:]), (side, side * len(images)), interpolation=cv2.INTER_AREA)
    return column.reshape(-1, side, side, 3)


def pictures_of(data: Dataset, chosen: np.ndarray, side: int) -> np.ndarray:
    return shrunk(data.pixels[chosen] / _WHITE, side)


def streams_of(network: CapsuleNetwork, images: np.ndarray) -> list[torch.Tensor]:
    return [torch.from_numpy(x).to(network.weights.device) for x in network.design.front_end(images).values()]


def capsules_of(network: CapsuleNetwork, data: Dataset, chosen: np.ndarray) -> np.ndarray:
    side = network.design.side
    return in_batches(lambda batch: network(*streams_of(network, pictures_of(data, batch, side))), chosen)


def lengths_of(network: CapsuleNetwork, data: Dataset, chosen: np.ndarray) -> np.ndarray:
    return lengths(torch.from_numpy(capsules_of(network, data, chosen))).numpy()


def trained(
    design: CapsuleDesign,
    data: Dataset,
    train: np.ndarray,
    job: TrainingJob,
    title: str,
    epochs: int,
    *,
    by_the_paper: bool = False,
    changes: Changes = MIRRORED,
    val: np.ndarray | None = None,
) -> tuple[CapsuleNetwork, dict[str, np.ndarray]]:
    """`val` only draws the learning curves: the last epoch is the one that is kept."""
    torch.manual_seed(job.seed)
    network, device = on_best_device(CapsuleNetwork(design, len(data.labels)))

    rarity = 1 / np.bincount(data.truth[train])[data.truth[train]]

    def loss_of(numbers: np.ndarray, _progress: float, rng: np.random.Generator) -> torch.Tensor:
        if by_the_paper:
            images = pictures_of(data, chosen := train[numbers], design.side)
        else:
            chosen = rng.choice(train, len(numbers), p=rarity / rarity.sum())  # each class as often as any other
            images = shrunk(warped(data.pixels[chosen], rng, may_mirror=changes.mirror, **_WARP) / _WHITE, design.side)
            images = np.minimum(images * np.exp(rng.uniform(-_LIGHT, _LIGHT, (len(images), 1, 1, 1)), dtype="f"), 1)
        labels, rebuilt = (torch.from_numpy(x).to(device) for x in (data.truth[chosen], shrunk(images, PAPER_SIDE)))
        return network.loss(network(*streams_of(network, images)), labels, rebuilt)

    schedule = (lambda progress: 0.9 ** int(progress * epochs)) if by_the_paper else warm_cosine
    settings = (design, by_the_paper, train.sum(), *[changes] * (changes != MIRRORED))
    plan = Plan(title, epochs, 100 if by_the_paper else _BATCH, schedule, settings=settings)
    rate, decay = (1e-3, 0) if by_the_paper else (_RATE, _DECAY)
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=decay, fused=True)
    watched = None if val is None else Watched(lambda rows: 5 * lengths_of(network, data, rows), data.truth, train, val)
    return network, fit_epochs(network, optimizer, loss_of, len(train), plan, job, watched)


def trial(design: CapsuleDesign, data: Dataset, job: TrainingJob, epochs: int) -> Trial:
    def classes(changes: Changes, train: np.ndarray, held: np.ndarray) -> np.ndarray:
        short = trial_epochs(epochs, len(train), _BATCH)
        network, _ = trained(design, data, train, job, f"trial with {changes}", short, changes=changes)
        return lengths_of(network, data, held).argmax(1)

    return classes
