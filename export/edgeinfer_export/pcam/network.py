"""The paper's network, and ours of the same size."""

from __future__ import annotations

import torch
from torch import nn

from edgeinfer.runtime.inputs import ImageInput
from edgeinfer_export.pcam.fused import PaperBlock

SIDE, STEP, CHANNELS = 96, 8, 64
INPUT = ImageInput("image", SIDE, SIDE)


def paper_network(dropout: bool = True) -> nn.Module:
    layers = [PaperBlock(3, 32, 0.2 * dropout), PaperBlock(32, 64, 0.3 * dropout), PaperBlock(64, 128, 0.4 * dropout)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 1))


def _unit(before: int, after: int, stride: int = 1, size: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU())


class Network(nn.Module):
    """Spends the same parameters on depth, and looks at the centre apart, since only the centre sets the label."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            _unit(3, 16, 2, 4),
            _unit(16, 16),
            _unit(16, 32, 2, 4),
            _unit(32, 32),
            _unit(32, 48, 2, 4),
            _unit(48, 48),
            _unit(48, CHANNELS),
        )
        self.score = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * CHANNELS, 1))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.from_grid(self.features(image))

    def from_grid(self, grid: torch.Tensor) -> torch.Tensor:
        edge = (grid.shape[2] - 4) // 2
        centre = grid[:, :, edge : edge + 4, edge : edge + 4]
        return self.score(torch.cat([grid.mean((2, 3)), centre.mean((2, 3))], 1))


def parameter_count(network: nn.Module) -> int:
    """With the batch-norm statistics, as the paper counts."""
    return sum(tensor.numel() for tensor in network.state_dict().values() if tensor.is_floating_point())
