"""The capsule network, its front ends and its decoder."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from edgeinfer.kernels.stages import STAGES
from edgeinfer.runtime.inputs import ImageInput

PAPER_SIDE, OUR_SIDE = 28, 56
PRIMARY, CLASS, ROUTINGS = 8, 16, 3
_INPUT_NAME = "image"
Stream = tuple[str, ...]
"""Kernels, in the order that they are applied. Each stream gives three channels."""

FRONT_ENDS: dict[str, tuple[Stream, ...]] = {
    "image": ((),),
    "both": ((), ("acsf", "lbp", "acsf")),
    "paper": (("acsf", "lbp", "acsf"),),  # the order of the authors' code
    "paper-text": (("acsf", "acsf", "lbp"),),  # the order of their text
}
WIDTHS = {"narrow": ((32, 64, 64), 8), "paper": ((64, 256, 256), 32)}


@dataclass(frozen=True)
class CapsuleDesign:
    streams: tuple[Stream, ...]
    filters: tuple[int, ...]
    capsule_types: int
    side: int
    plain: bool = False
    """Sabour et al.'s CapsNet: one 9x9 convolution, no batch normalization, and 9x9 primary capsules."""

    @property
    def input(self) -> ImageInput:
        return ImageInput(_INPUT_NAME, self.side, self.side, channels_last=True)

    def convolution(self, at: int) -> tuple[int, int, int]:
        """Its size, stride and padding. Two halvings make our larger picture cheaper than the paper's."""
        if self.plain:
            return 9, self.side // PAPER_SIDE, 0
        return (3, 1, 0) if self.side == PAPER_SIDE else (4, 2, 1) if at < 2 else (3, 1, 1)

    def front_end(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """Each stream by its tensor's name, from (N, H, W, 3), by the kernels that the device runs."""
        streams = {}
        for stream in self.streams:
            x = images
            for kernel in stream:
                x = STAGES[kernel](x)
            streams[tensor_name(stream)] = x
        return streams


def tensor_name(stream: Stream) -> str:
    return "_".join((_INPUT_NAME, *stream))


def squash(s: torch.Tensor) -> torch.Tensor:
    square = (s * s).sum(-1, keepdim=True)
    return s * ((square + 1e-12).sqrt() / (1 + square))


def lengths(capsules: torch.Tensor) -> torch.Tensor:
    return ((capsules * capsules).sum(-1) + 1e-12).sqrt()


class Primary(nn.Module):
    """From the streams to the primary capsules, before squashing."""

    def __init__(self, design: CapsuleDesign) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        size, before, side = 9 if design.plain else 3, 3 * len(design.streams), design.side
        for at, after in enumerate(design.filters):
            window, stride, padding = design.convolution(at)
            norm = [] if design.plain else [nn.BatchNorm2d(after)]
            layers += [nn.Conv2d(before, after, window, stride, padding), *norm, nn.ReLU()]
            before, side = after, (side + 2 * padding - window) // stride + 1
        self.layers = nn.Sequential(*layers, nn.Conv2d(before, design.capsule_types * PRIMARY, size, 2))
        self.count = design.capsule_types * ((side - size) // 2 + 1) ** 2

    def joined(self, *streams: torch.Tensor) -> torch.Tensor:
        """All streams at about one spread, so that one int8 scale suits them."""
        even = [x.float() / 64 - 2 if x.dtype == torch.uint8 else x for x in streams]
        return (even[0] if len(even) == 1 else torch.cat(even, 3)).permute(0, 3, 1, 2)

    def forward(self, *streams: torch.Tensor) -> torch.Tensor:
        return self.layers(self.joined(*streams)).permute(0, 2, 3, 1).reshape(-1, self.count, PRIMARY)


class CapsuleNetwork(nn.Module):
    def __init__(self, design: CapsuleDesign, classes: int) -> None:
        super().__init__()
        self.design, self.primary = design, Primary(design)
        count = self.primary.count
        self.weights = nn.Parameter(torch.randn(classes, count * PRIMARY, CLASS) / count**0.5)
        self.decoder = nn.Sequential(
            nn.Linear(classes * CLASS, 512),
            nn.ReLU(),
            nn.Linear(512, 1024),
            nn.ReLU(),
            nn.Linear(1024, PAPER_SIDE * PAPER_SIDE * 3),
            nn.Sigmoid(),
        )

    def forward(self, *streams: torch.Tensor) -> torch.Tensor:
        """The class capsules, (N, classes, 16)."""
        primary = self.primary(*streams)
        with torch.autocast(primary.device.type, enabled=False):
            return self._routed(squash(primary.float()))

    def _routed(self, u: torch.Tensor) -> torch.Tensor:
        """Routing by agreement. The sums are reordered so that the votes, which are large, are never stored."""
        classes, count = len(self.weights), self.primary.count
        with torch.no_grad():
            v = squash(u.flatten(1) @ self.weights / classes)
            agreement: torch.Tensor | int = 0
            for left in reversed(range(ROUTINGS - 1)):
                wanted = (v @ self.weights.transpose(1, 2)).reshape(classes, -1, count, PRIMARY)
                coupling = (agreement := agreement + (wanted * u).sum(-1, keepdim=True)).softmax(0)
                v = squash((coupling * u).flatten(2) @ self.weights) if left else v
        return squash((coupling * u).flatten(2) @ self.weights).transpose(0, 1)

    def reconstructed(self, capsules: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        kept = capsules * F.one_hot(labels, len(self.weights))[..., None]
        return self.decoder(kept.flatten(1)).reshape(-1, PAPER_SIDE, PAPER_SIDE, 3)

    def loss(self, capsules: torch.Tensor, labels: torch.Tensor, images: torch.Tensor) -> torch.Tensor:
        """`images` are of the paper's size, which the decoder keeps."""
        length, present = lengths(capsules), F.one_hot(labels, len(self.weights))
        margin = present * (0.9 - length).relu() ** 2 + 0.5 * (1 - present) * (length - 0.1).relu() ** 2
        error = (self.reconstructed(capsules, labels).float() - images) ** 2
        return (margin.sum() + 0.0005 * error.sum()) / len(labels)
