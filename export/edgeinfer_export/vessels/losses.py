"""The segmentation loss."""

from __future__ import annotations

import torch
from torch.nn import functional as F

from edgeinfer_export.vessels.masks import IGNORED


def dice_and_entropy(logits: torch.Tensor, labels: torch.Tensor, weights: torch.Tensor | None = None) -> torch.Tensor:
    """Soft Dice over the classes but the first, plus cross-entropy. `weights` has one number for each class."""
    weights = torch.ones(logits.shape[1], device=logits.device) if weights is None else weights
    logs = F.log_softmax(logits.float().contiguous(), 1)
    truth = (labels[:, None] == torch.arange(len(weights), device=labels.device)[:, None, None]).float()
    chances, counts = logs.exp() * (labels != IGNORED)[:, None], truth.sum((0, 2, 3))
    entropy = -(weights * (logs * truth).sum((0, 2, 3))).sum() / (weights * counts).sum().clamp_min(1)
    dice = (2 * (chances * truth).sum((0, 2, 3)) + 1) / (chances.sum((0, 2, 3)) + counts + 1)
    return entropy + ((1 - dice) * weights)[1:].sum() / weights[1:].sum().clamp_min(1e-6)
