"""ResNet-18 cut at one layer, without that layer's unselected filters."""

from __future__ import annotations

import copy

import numpy as np
import torch
from torch import nn

from edgeinfer_export.lab.resnet import Block, ResNet18


class Cut(nn.Module):
    def __init__(self, network: ResNet18, layer: str, maps: np.ndarray) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu()
        self.layer = "layer4.1.relu2" if layer == "avgpool" else layer
        for module in self._makers(kept := torch.from_numpy(maps)):
            for tensor in (*module.parameters(), *module.buffers()):
                tensor.data = tensor.data[kept] if tensor.ndim else tensor.data
        self.eval()

    def _makers(self, kept: torch.Tensor) -> list[nn.Module]:
        """The modules whose filters are the layer's maps."""
        if not self.layer.startswith("layer"):
            return [self.network.conv1, self.network.bn1]
        stage, number, step = self.layer.split(".", 2)
        block = self.network.get_submodule(f"{stage}.{number}")
        assert isinstance(block, Block)
        if step.startswith("downsample"):
            return [block.downsample]
        if step.endswith("1"):
            return [block.conv1, block.bn1]
        block.kept = None if len(block.downsample) else kept
        return [block.conv2, block.bn2, block.downsample]

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.network.up_to(self.layer, image).mean((2, 3))
