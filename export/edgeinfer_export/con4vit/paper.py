"""Trains the paper's configuration by the paper's recipe: Adam, cross-entropy, and its augmentation."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional as F

from edgeinfer.sources.images import read_image
from edgeinfer_export.con4vit.network import PAPER_INPUT, PaperNetwork
from edgeinfer_export.datasets import Still
from edgeinfer_export.hosts import on_best_device
from edgeinfer_export.training import Run, fit

BATCH, EPOCHS = 32, 30
_RATE = 2e-4  # the paper gives none


def steps_for(stills: int, epochs: int = EPOCHS) -> int:
    return epochs * -(-stills // BATCH)


def load_images(stills: list[Still]) -> torch.Tensor:
    return torch.from_numpy(np.concatenate([PAPER_INPUT.prepare(read_image(still.path)) for still in stills]))


def augmented(images: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Shifts and zoom of 0.2, shear of 0.2 degrees (Keras's unit), rotation of 10 degrees, and flips."""
    count = len(images)
    turn, shear = np.radians(rng.uniform(-10, 10, count)), np.radians(rng.uniform(-0.2, 0.2, count))
    across, down = rng.uniform(0.8, 1.2, (2, count))
    across *= rng.choice([-1, 1], count)
    right, lower = 2 * rng.uniform(-0.2, 0.2, (2, count))  # the sampling grid is 2 wide
    warp = np.array(
        [
            [across * np.cos(turn), -down * np.sin(turn + shear), right],
            [across * np.sin(turn), down * np.cos(turn + shear), lower],
        ]
    )
    grid = F.affine_grid(torch.from_numpy(warp).permute(2, 0, 1).float(), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def train(stills: list[Still], run: Run) -> PaperNetwork:
    images, labels = load_images(stills), torch.tensor([int(still.defect) for still in stills])
    torch.manual_seed(run.seed)
    network, device = on_best_device(PaperNetwork())
    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    run.settings = f"the paper's configuration, {len(stills)} stills"

    def loss_at(step: int, rng: np.random.Generator) -> torch.Tensor:
        epoch, place = divmod(step, steps_for(len(stills), 1))
        chosen = np.random.default_rng([run.seed, epoch, 1]).permutation(len(stills))[place * BATCH :][:BATCH]
        return F.cross_entropy(network(augmented(images[chosen], rng).to(device)), labels[chosen].to(device))

    fit(network, torch.optim.Adam(network.parameters(), _RATE), loss_at, run)
    return network.cpu()
