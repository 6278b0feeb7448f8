"""ImageNet's ResNet-18, with every layer in reach."""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import nn
from torch.nn import functional as F

from edgeinfer_export import pretrained

PRETRAINED = "timm/resnet18.a1_in1k"
Layers = Iterator[tuple[str, torch.Tensor]]


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after)
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shrinking = (nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)) if stride > 1 else ()
        self.downsample = nn.Sequential(*shrinking)
        self.kept: torch.Tensor | None = None  # of the shortcut's maps, once the others are dropped

    def layers(self, shortcut: torch.Tensor) -> Layers:
        x = shortcut
        for name, layer in (
            ("conv1", self.conv1),
            ("bn1", self.bn1),
            ("relu1", F.relu),
            ("conv2", self.conv2),
            ("bn2", self.bn2),
        ):
            yield name, (x := layer(x))
        for index, layer in enumerate(self.downsample):
            yield f"downsample.{index}", (shortcut := layer(shortcut))
        yield "add", (x := x + (shortcut if self.kept is None else shortcut[:, self.kept]))
        yield "relu2", x.relu()


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        for number, (before, after) in enumerate(((64, 64), (64, 128), (128, 256), (256, 512)), 1):
            self.add_module(f"layer{number}", nn.Sequential(Block(before, after), Block(after, after)))

    def layers(self, x: torch.Tensor) -> Layers:
        """All 67, in order, each computed only when it is asked for."""
        for name, layer in (("conv1", self.conv1), ("bn1", self.bn1), ("relu", F.relu)):
            yield name, (x := layer(x))
        yield "maxpool", (x := F.max_pool2d(x, 3, 2, 1))
        for place, block in self.named_modules():
            if isinstance(block, Block):
                for name, output in block.layers(x):
                    yield f"{place}.{name}", (x := output)
        yield "avgpool", x.mean((2, 3), keepdim=True)

    def up_to(self, layer: str, image: torch.Tensor) -> torch.Tensor:
        return next(output for name, output in self.layers(image) if name == layer)


def resnet18() -> ResNet18:
    network = ResNet18()
    weights = pretrained.pretrained_weights(PRETRAINED)
    network.load_state_dict({name: value for name, value in weights.items() if not name.startswith("fc.")})
    return network.eval()
