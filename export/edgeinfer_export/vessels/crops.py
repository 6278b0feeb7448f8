"""Random training crops of pictures with their label maps."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch.nn import functional as F

from edgeinfer_export import hosts
from edgeinfer_export.vessels.masks import IGNORED
from edgeinfer_export.vessels.networks import STEP

_OF_PHOTOGRAPHS, _OF_VOLUMES = (4, 176), (2, 64)  # crops in a batch, and their side
_ZOOM, _LIGHT = 0.3, 0.3  # as natural logarithms


def warp(planes: np.ndarray, matrix: np.ndarray, size: tuple[int, ...], *, labels: bool = False) -> np.ndarray:
    """(H, W) or (H, W, C) through a 3x3 matrix onto `size` = (height, width). What lies outside is 0, or ignored."""
    how, outside = (cv2.INTER_NEAREST, IGNORED) if labels else (cv2.INTER_LINEAR, 0)
    moved = cv2.warpPerspective(planes, matrix, size[::-1], flags=how, borderValue=(outside,) * 4)
    return moved.reshape(*size, *planes.shape[2:])


def about(centre: Sequence[float], degrees: float, scale: float, to: Sequence[float]) -> np.ndarray:
    """The matrix that turns and scales about `centre`, and moves that point `to`. Points are (x, y)."""
    matrix = np.vstack([cv2.getRotationMatrix2D((float(centre[0]), float(centre[1])), degrees, scale), (0, 0, 1)])
    matrix[:2, 2] += np.subtract(to, centre)
    return matrix


def as_batch(pictures: Sequence[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 255


def batch(
    pictures: Sequence[np.ndarray], labels: Sequence[np.ndarray], rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Crops at any angle, larger or smaller, and mirrored half the time."""
    count, side = _OF_PHOTOGRAPHS if pictures[0].shape[2] == 3 else _OF_VOLUMES
    side = min(side, -(-max(pictures[0].shape[:2]) // STEP) * STEP)
    cut, marks = [], []
    for at in hosts.own_share(rng.integers(len(pictures), size=count)):
        picture, label = pictures[at], labels[at]
        size = np.array(picture.shape[1::-1])
        edge = np.minimum(side, size) * 0.4
        matrix = about(
            rng.uniform(edge, size - edge), rng.uniform(0, 360), np.exp(rng.uniform(-_ZOOM, _ZOOM)), [side / 2] * 2
        )
        if rng.random() < 0.5:
            matrix = np.array([[-1, 0, side - 1], [0, 1, 0], [0, 0, 1]]) @ matrix
        cut.append(warp(picture, matrix, (side, side)))
        marks.append(warp(label, matrix, (side, side), labels=True))
    return as_batch(cut), torch.from_numpy(np.stack(marks))


def noise_like(images: torch.Tensor) -> torch.Tensor:
    """Drawn in the order of memory, which is ten times quicker than `randn_like` with channels last."""
    return torch.randn(images.permute(0, 2, 3, 1).shape, device=images.device).permute(0, 3, 1, 2)


def varied(images: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    return _degraded(_relit(images, rng, _LIGHT), rng)


def _relit(images: torch.Tensor, rng: np.random.Generator, strength: float) -> torch.Tensor:
    """Another exposure, gamma and colour balance."""

    def factor(channels: int, spread: float) -> torch.Tensor:
        return torch.from_numpy(np.exp(rng.uniform(-spread, spread, (len(images), channels, 1, 1)))).to(images)

    balance = factor(3, strength / 2) if images.shape[1] == 3 else 1
    return (images ** factor(1, strength) * (factor(1, strength) * balance)).clamp_(max=1)


def _degraded(images: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Softer or sharper, and a little noisy."""
    softness = torch.from_numpy(rng.uniform(-0.5, 1, (len(images), 1, 1, 1))).to(images)
    soft = torch.lerp(images, F.avg_pool2d(images, 3, 1, 1, count_include_pad=False), softness)
    return soft + rng.uniform(0, 0.01) * noise_like(images)
