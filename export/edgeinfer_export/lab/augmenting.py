"""Random changes to batches of images, which as tensors are (N, C, H, W) from 0 to 1."""

from __future__ import annotations

import cv2
import numpy as np
import torch

# The optical densities of haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001).
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


def like(values: np.ndarray, images: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(values).to(images.device, torch.float32)


def turned(images: torch.Tensor, way: int) -> torch.Tensor:
    """One of the eight ways to turn and flip a square."""
    return torch.rot90(images.flip(-1) if way >= 4 else images, way % 4, (-2, -1))


def restained(images: torch.Tensor, rng: np.random.Generator, strength: float) -> torch.Tensor:
    """More or less of each stain, as another laboratory would give."""
    count = len(images)
    amounts = np.exp(rng.uniform(-strength, strength, (count, 3, 1)) + rng.uniform(-strength, strength, (count, 1, 1)))
    mixing = np.linalg.inv(_STAINS) @ (amounts * (_STAINS + rng.normal(0, strength / 8, (count, 3, 3))))
    tint = rng.uniform(-strength, strength, (count, 1, 3)) / 6 @ _STAINS
    with torch.autocast(images.device.type, enabled=False):
        density = images.permute(0, 2, 3, 1).flatten(1, 2).clamp_min(1 / 255).log()
        light = torch.baddbmm(like(tint, images), density, like(mixing, images)).exp_().clamp_(max=1)
    return light.unflatten(1, images.shape[2:]).permute(0, 3, 1, 2)


def warped(
    pictures: np.ndarray, rng: np.random.Generator, *, degrees: float, zoom: float, shift: float, may_mirror: bool
) -> np.ndarray:
    """uint8 (N, side, side, 3): turned, scaled, moved by a share of the side, and perhaps mirrored half the time."""
    side, found = pictures.shape[1], []
    for rgb in pictures:
        angle, scale = rng.uniform(-degrees, degrees), np.exp(rng.uniform(-zoom, zoom))
        matrix = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, angle, scale)
        matrix[:, 2] += side * rng.uniform(-shift, shift, 2)
        if may_mirror and rng.random() < 0.5:
            matrix[0] = (0, 0, side - 1) - matrix[0]
        found.append(cv2.warpAffine(rgb, matrix, (side, side), borderMode=cv2.BORDER_REFLECT))
    return np.stack(found)
