"""Trains the second look: small heads on the frozen backbone's patches, which are worked out once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from edgeinfer.runtime.patches import neighbours
from edgeinfer.runtime.score_map import TOP_PLACES
from edgeinfer_export.con4vit import teacher
from edgeinfer_export.con4vit.glances import FIRST_CROP, Glancer, Glances
from edgeinfer_export.con4vit.rendered import clumps, rendered, young_faults
from edgeinfer_export.dinov2 import Describer
from edgeinfer_export.training import Run, fit

_PHOTOGRAPH_SIDE = 640
_FIRST_SEED = 100_000  # of rendered prints, past those that Con4ViT learns from
_CROPS_A_STEP, _WHOLES_A_STEP = 24, 8
_RATE, _DECAY = 3e-3, 0.2
_HEADS = 5


@dataclass(frozen=True)
class SecondLookRecipe:
    rendered: int  # prints
    crops: int


def at_crops(glancer: Glancer, located: teacher.Located, recipe: SecondLookRecipe, cache: Path) -> Glances:
    """A quarter are for a failure's first loops, half of them in light that burns out pale filament."""
    photographs, prints = located.examples(_PHOTOGRAPH_SIDE), recipe.rendered
    backdrops, seeds = [one for one in photographs if one.kind == "healthy"], range(_FIRST_SEED, 2 * _FIRST_SEED)
    tangles, early = 4 * prints // 5, recipe.crops // 4
    loops = rendered("filament", "loops", seeds[prints : prints + prints // 4], backdrops, cache, young=True)
    late = young_faults(seeds[:tangles], backdrops, cache) + clumps(seeds[tangles:prints], backdrops, cache)
    sets = [glancer.at_crops(photographs + loops, early, glare=0.5)] if early else []
    sets.append(glancer.at_crops(photographs + late, recipe.crops - early))
    return Glances(*map(np.concatenate, zip(*(vars(one).values() for one in sets[::-1]), strict=True)))


class PatchHead(nn.Module):
    """From patches to a logit for each, with a glance at those of its neighbours that were seen."""

    def __init__(self, sample: torch.Tensor, width: int = 64) -> None:
        """`sample` is (patches, channels), to scale the features by."""
        super().__init__()
        self.centre, self.spread = nn.Buffer(sample.mean(0)), nn.Buffer(sample.std(0) + 0.05)
        self.embed = nn.Linear(sample.shape[1], width)
        self.around = nn.Linear(2 * width, width // 2)
        self.score = nn.Linear(width + width // 2, 1)
        self.shift(-3)  # few places are faulty

    @torch.no_grad()
    def shift(self, logits: float) -> None:
        self.score.bias.add_(logits)

    def forward(self, patches: torch.Tensor, touching: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """(glances, patches, channels) to the logits, and what they were read from."""
        weight = self.embed.weight * F.dropout(1 / self.spread, 0.3, self.training)
        own = F.linear(patches, weight, self.embed.bias - weight @ self.centre).relu()
        heard = F.dropout(own, 0.1, self.training)
        hidden = torch.cat([own, self.around(torch.cat([heard, touching @ heard / 8], 2)).relu()], 2)
        return self.score(hidden)[..., 0], hidden


class Committee(nn.Module):
    """One head's worst false alarm on a new printer varies by a logit with its seed. Their mean is steadier."""

    def __init__(self, heads: list[PatchHead]) -> None:
        super().__init__()
        self.heads, self.first = heads, heads[0]

    def shift(self, logits: float) -> None:
        for head in self.heads:
            head.shift(logits)

    def forward(self, patches: torch.Tensor, touching: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean logits, and what the first head read its own from."""
        logits, hidden = zip(*(head(patches, touching) for head in self.heads), strict=True)
        return torch.stack(logits).mean(0), hidden[0]


def as_inputs(patches: np.ndarray, cells: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.from_numpy(patches).float().mul_(Describer.STEP), torch.from_numpy(neighbours(cells))


def train(crops: Glances, photographs: Glances, run: Run) -> Committee:
    heads = []
    for number in range(_HEADS):
        checkpoint = run.checkpoint and run.checkpoint.with_stem(f"{run.checkpoint.stem}-{number + 1}")
        own = replace(run, seed=_HEADS * run.seed + number, checkpoint=checkpoint, title=f"head {number + 1}")
        heads.append(_trained_head(crops, photographs, own))
    return Committee(heads)


def _trained_head(crops: Glances, photographs: Glances, run: Run) -> PatchHead:
    torch.manual_seed(run.seed)
    head = PatchHead(as_inputs(crops.patches[:400], crops.cells[:400])[0].flatten(0, 1))
    hardness = [np.full(len(one.odds), 0.3) for one in (crops, photographs)]

    def loss_of(one: Glances, hard: np.ndarray, count: int, rng: np.random.Generator) -> torch.Tensor:
        odds = one.odds * (0.15 + hard)
        chosen = rng.choice(len(odds), count, p=odds / odds.sum())
        logits = head(*as_inputs(one.patches[chosen], one.cells[chosen]))[0].float()
        labels, failed = torch.from_numpy(one.labels[chosen]), torch.from_numpy(one.failed[chosen])
        alarming = logits.detach().masked_fill((labels != 0) | failed, -20).amax(1).sigmoid().numpy()
        hard[chosen] = np.maximum(alarming, 0.15 * one.failed[chosen].any(1))
        parts = [np.s_[:, :FIRST_CROP], np.s_[:, FIRST_CROP:]] if one is crops else [np.s_[:, :]]
        return torch.stack([_loss(logits[part], labels[part], failed[part][:, 0]) for part in parts]).mean()

    def loss_at(_step: int, rng: np.random.Generator) -> torch.Tensor:
        by_crops = loss_of(crops, hardness[0], _CROPS_A_STEP, rng)
        return 0.7 * by_crops + 0.3 * loss_of(photographs, hardness[1], _WHOLES_A_STEP, rng)

    run.settings = f"{len(crops.odds)} and {len(photographs.odds)} glances"
    run.carried = {f"hardness {number}": torch.from_numpy(hard) for number, hard in enumerate(hardness)}
    fit(head, torch.optim.AdamW(head.parameters(), _RATE, weight_decay=_DECAY), loss_at, run)
    return head


def _loss(logits: torch.Tensor, labels: torch.Tensor, failed: torch.Tensor) -> torch.Tensor:
    """Each labelled place counts, and so do a picture's highest places, since those alone decide its score."""

    def towards(values: torch.Tensor, target: float) -> torch.Tensor:
        losses = F.binary_cross_entropy_with_logits(values, torch.full_like(values, target), reduction="none")
        return losses.sum() / max(1, losses.numel())

    def highest(among: torch.Tensor, pictures: torch.Tensor) -> torch.Tensor:
        pictures = pictures & (among.sum(1) >= TOP_PLACES)
        return logits.masked_fill(~among, -1e4)[pictures].topk(TOP_PLACES).values.mean(1)

    healthy = labels == 0
    by_place = 0.25 * towards(logits[labels == 1], 0.99) + towards(logits[healthy], 0.002)
    # Stray strands lie outside many outlines, so only a healthy picture's highest places are surely wrong.
    return by_place + 0.5 * towards(highest(~healthy, failed), 0.995) + towards(highest(healthy, ~failed), 0.005)
