"""The segmenters: a U-Net for photographs, and the paper's projection network for volumes."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional as F

from edgeinfer.runtime.volumes import DEPTH

STEP = 16  # a picture's sides must be multiples of this
Norm = Callable[[int], nn.Module]


def _unit(before: int, after: int, norm: Norm, size: int = 3) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(before, after, size, padding=size // 2, bias=False), norm(after), nn.ReLU())


def _group_norm(channels: int) -> nn.Module:
    return nn.GroupNorm(4, channels)


class UNet(nn.Module):
    """Most of its work is at coarse scales: telling an artery from a vein takes context, not detail."""

    def __init__(
        self, channels: int, classes: int, widths: tuple[int, ...] = (16, 32, 48, 64, 96), norm: Norm = nn.BatchNorm2d
    ) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_unit(before, after, norm), _unit(after, after, norm))
            for before, after in pairwise((channels, *widths))
        )
        self.narrow = nn.ModuleList(_unit(before, after, norm, 1) for before, after in pairwise(widths[::-1]))
        self.up = nn.ModuleList(_unit(width, width, norm) for width in widths[-2::-1])
        self.classify = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skipped = []
        for level, block in enumerate(self.down):
            x = block(F.max_pool2d(x, 2) if level else x)
            skipped.append(x)
        for narrow, block, skip in zip(self.narrow, self.up, skipped[-2::-1], strict=True):
            x = block(F.interpolate(narrow(x), scale_factor=2.0) + skip)
        return self.classify(x)


class Contrast(nn.Module):
    """Each pixel against its surroundings, which removes the exposure and the uneven light of a fundus camera."""

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        coarse = _blurred(_blurred(F.avg_pool2d(image, 2), 11), 11)
        light = F.interpolate(coarse, scale_factor=2.0)
        return ((image - light) / (light + 0.08)).clamp(-0.5, 0.5)


def _blurred(x: torch.Tensor, size: int) -> torch.Tensor:
    for window, padding in (((size, 1), (size // 2, 0)), ((1, size), (0, size // 2))):
        x = F.avg_pool2d(x, window, 1, padding, count_include_pad=False)
    return x


class _Projecting(nn.Module):
    """A residual 3-D block that shortens the depth and keeps the height and width."""

    def __init__(self, before: int, after: int, shrink: int) -> None:
        super().__init__()
        self.shorten = nn.Sequential(nn.Conv3d(before, after, (shrink, 1, 1), (shrink, 1, 1)), nn.ReLU())
        self.refine = nn.Sequential(nn.Conv3d(after, after, 3, padding=1), _group_norm(after))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.shorten(x)
        return (x + self.refine(x)).relu()


class VolumeNetwork(nn.Module):
    """Four 3-D blocks project the volumes, a 2-D branch reads their mean projections, and a U-Net joins the two.

    It takes the volumes' slices as channels, so that they are tiled, warped and cropped like any picture.
    """

    def __init__(self, channels: int, classes: int, width: int = 16) -> None:
        super().__init__()
        self.volumes = channels // DEPTH
        widths = pairwise((self.volumes, width // 2, width, width, 2 * width))
        self.project = nn.Sequential(*(_Projecting(*pair, by) for pair, by in zip(widths, (4, 2, 2, 2), strict=True)))
        self.flat = UNet(self.volumes, width, (width, 2 * width), _group_norm)
        self.head = UNet(3 * width, classes, (2 * width, 2 * width, 4 * width, 4 * width), _group_norm)

    def forward(self, slices: torch.Tensor) -> torch.Tensor:
        volumes = slices.reshape(-1, self.volumes, DEPTH, slices.shape[2], slices.shape[3])
        return self.head(torch.cat([self.project(volumes).flatten(1, 2), self.flat(volumes.mean(2))], 1))


def network_for(channels: int, classes: int) -> nn.Module:
    return VolumeNetwork(channels, classes) if channels >= DEPTH else nn.Sequential(Contrast(), UNet(channels, classes))
