"""Trains one capsule network."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional as F

from edgeinfer_export.capsnet.network import SIDE, CapsuleNetwork, CapsuleDesign, lengths
from edgeinfer_export.hosts import on_best_device
from edgeinfer_export.lab.augmenting import warped
from edgeinfer_export.lab.choosing import Changes, Trial, trial_epochs
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.fitting import Plan, TrainingJob, Watched, fit_epochs, in_batches
from edgeinfer_export.training import warm_cosine

LOADED_SIDE = 2 * SIDE  # warping at the final size would blur
_BATCH, _RATE = 50, 2e-3
_WARP = {"degrees": 10, "zoom": 0.08, "shift": 0.03}
MIRRORED = Changes(mirror=True, stain=False)


def small(images: torch.Tensor) -> torch.Tensor:
    return F.avg_pool2d(images, LOADED_SIDE // SIDE).permute(0, 2, 3, 1).contiguous()


def streams_of(network: CapsuleNetwork, images: torch.Tensor) -> list[torch.Tensor]:
    return [torch.from_numpy(x).to(network.weights.device) for x in network.design.front_end(images.numpy()).values()]


def capsules_of(network: CapsuleNetwork, data: Dataset, chosen: np.ndarray) -> np.ndarray:
    return in_batches(lambda batch: network(*streams_of(network, small(data.images(batch)))), chosen)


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

    def loss_of(numbers: np.ndarray, _progress: float, rng: np.random.Generator) -> torch.Tensor:
        images = data.images(train[numbers])
        images = small(images if by_the_paper else warped(images, rng, may_mirror=changes.mirror, **_WARP))
        labels = torch.from_numpy(data.truth[train[numbers]]).to(device)
        return network.loss(network(*streams_of(network, images)), labels, images.to(device))

    schedule = (lambda progress: 0.9 ** int(progress * epochs)) if by_the_paper else warm_cosine
    settings = (design, by_the_paper, train.sum(), *[changes] * (changes != MIRRORED))
    plan = Plan(title, epochs, 100 if by_the_paper else _BATCH, schedule, settings=settings)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3 if by_the_paper else _RATE, fused=True)
    watched = None if val is None else Watched(lambda rows: 5 * lengths_of(network, data, rows), data.truth, train, val)
    return network, fit_epochs(network, optimizer, loss_of, len(train), plan, job, watched)


def trial(design: CapsuleDesign, data: Dataset, job: TrainingJob, epochs: int) -> Trial:
    def classes(changes: Changes, train: np.ndarray, held: np.ndarray) -> np.ndarray:
        short = trial_epochs(epochs, len(train), _BATCH)
        network, _ = trained(design, data, train, job, f"trial with {changes}", short, changes=changes)
        return lengths_of(network, data, held).argmax(1)

    return classes
