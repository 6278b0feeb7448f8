"""Each feature map of each layer, averaged to one number."""

from __future__ import annotations

import numpy as np
import torch
from tqdm import tqdm

from edgeinfer.runtime.inputs import ImageInput
from edgeinfer_export.hosts import on_best_device
from edgeinfer_export.lab.dataset import Dataset
from edgeinfer_export.lab.resnet import ResNet18
from edgeinfer_export.pretrained import IMAGENET_MEAN, IMAGENET_STD

SIDE = 224
INPUT = ImageInput("image", SIDE, SIDE, mean=IMAGENET_MEAN, std=IMAGENET_STD)
_BATCH = 8


@torch.no_grad()
def of_every_layer(network: ResNet18, data: Dataset) -> dict[str, np.ndarray]:
    network, device = on_best_device(network)
    found: dict[str, list[np.ndarray]] = {}
    for at in tqdm(range(0, len(data.pixels), _BATCH), "features", leave=False):
        images = np.concatenate([INPUT.prepare(rgb) for rgb in data.pixels[at : at + _BATCH]])
        for name, maps in network.layers(torch.from_numpy(images).to(device)):
            found.setdefault(name, []).append(maps.mean((2, 3)).cpu().numpy())
    return {name: np.concatenate(parts).astype(float) for name, parts in found.items()}
