"""A segmenter in PyTorch, to and from the model file, which keeps its float weights so that it can be adapted."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from scipy import special
from torch import nn

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.runtime import segmenting
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.novelty import Novelty, describe
from edgeinfer.runtime.volumes import DEPTH
from edgeinfer_export import hosts
from edgeinfer_export.lab.exporting import Twins, add_network, empty_twins
from edgeinfer_export.lab.fitting import TrainingJob
from edgeinfer_export.vessels.crops import as_batch
from edgeinfer_export.vessels.networks import STEP, network_for

PHOTOGRAPHS = ImageInput("image", 640, 640, STEP)
VOLUMES = ImageInput("image", 128, 128, STEP, (0.0,), (1.0,), "slices")
TRAINABLE_VERSION = 1
_WEIGHTS = "trainable.safetensors"
_CALIBRATION_PICTURES, _CALIBRATION_SIDE = 24, 384
KEPT_BY_ADAPTING = ("scale", "volumes", "mask_values")


def input_for(pixels: np.ndarray) -> ImageInput:
    return PHOTOGRAPHS if pixels.shape[2] == 3 else VOLUMES


def chances(pixels: np.ndarray, spec: ImageInput, network: segmenting.Network) -> np.ndarray:
    """(H, W, classes) probabilities."""
    parts = list(segmenting.tiled_logits(pixels, spec, network))
    found = np.empty((*pixels.shape[:2], len(parts[0][1])), np.float32)
    for window, logits in parts:
        found[window] = special.softmax(logits, 0).transpose(1, 2, 0)
    return found


@dataclass
class Segmenter:
    network: nn.Module
    labels: tuple[str, ...]

    @classmethod
    def of(cls, model: Model) -> Segmenter:
        file = model.file
        if not model.segments or _WEIGHTS not in file.members:
            raise EdgeinferError(f"{file.origin} is not a segmenter from `edgeinfer train vessels`")
        if file.manifest.get("trainable") != TRAINABLE_VERSION:
            raise EdgeinferError(f"{file.origin} was trained by a newer edgeinfer")
        network = network_for(model.volumes.count * DEPTH if model.volumes else 3, len(model.labels))
        try:
            network.load_state_dict(safetensors.torch.load(file.members[_WEIGHTS]))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise EdgeinferError(f"{file.origin} is damaged ({one_line(error)})") from error
        return cls(network.eval(), model.labels)

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def copy(self) -> Segmenter:
        return copy.deepcopy(self)

    @torch.no_grad()
    def chances(self, pixels: np.ndarray) -> np.ndarray:
        half = hosts.half_precision(self.device)

        def logits(tile: np.ndarray) -> np.ndarray:
            with torch.autocast(self.device.type, half, enabled=half is not None):
                return self.network(as_batch([tile]).to(self.device))[0].float().cpu().numpy()

        return chances(pixels, input_for(pixels), logits)

    def files(self, job: TrainingJob, pictures: Sequence[np.ndarray], bit_depth: int | None, **manifest: Any) -> Twins:
        spec, network = input_for(pictures[0]), copy.deepcopy(self.network).cpu()
        twins = empty_twins(job, "vessels", list(self.labels), spec, bit_depth)
        twins.describe(task="segmentation", outputs={"pixel_logits": "logits"}, thresholds={}, inputs=[asdict(spec)])
        twins.describe(trainable=TRAINABLE_VERSION, **manifest)
        if spec is PHOTOGRAPHS:
            twins.describe(novelty=asdict(Novelty.fitted(list(map(describe, pictures)), [])))
        rng, side = np.random.default_rng(0), min(spec.height, _CALIBRATION_SIDE)
        tiles = [_tile(pictures[at], side, rng) for at in rng.integers(len(pictures), size=_CALIBRATION_PICTURES)]
        add_network(twins, network, [spec.at_size(tile, (side, side)) for tile in tiles], any_size=True)
        weights = safetensors.torch.save({name: value.contiguous() for name, value in network.state_dict().items()})
        twins.int8.members[_WEIGHTS] = twins.float32.members[_WEIGHTS] = weights
        return twins


def _tile(pixels: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    top, left = (rng.integers(max(1, size - side + 1)) for size in pixels.shape[:2])
    tile = pixels[top : top + side, left : left + side]
    return np.pad(tile, [(0, side - size) for size in tile.shape[:2]] + [(0, 0)], "symmetric")
