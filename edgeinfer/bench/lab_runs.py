"""A lab model beside the same network in float32."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import edgeinfer
from edgeinfer.backend import accelerated_by
from edgeinfer.bench import scene
from edgeinfer.bench.timing import Result, race
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import float32_twin_of, shipped_models
from edgeinfer.runtime.scale import resized
from edgeinfer.runtime.volumes import DEPTH
from edgeinfer.sources.images import decode

PEER = "float32 ONNX Runtime"
_SHIPPED_TWINS = Path(__file__).parent / "graphs"


def measure(name: str, seconds: float) -> Iterator[Result]:
    model = edgeinfer.load(name)
    twin = float32_twin_of(
        _SHIPPED_TWINS / f"{name}.eim" if name in shipped_models() else Path(os.path.expanduser(name))
    )
    peer = edgeinfer.load(twin) if twin.exists() and accelerated_by("onnxruntime") else None
    pixels = _picture_for(model)
    tensors = {model.input.name: model.input.at_size(pixels, (model.input.height, model.input.width))}
    if model.tiles:  # one patch, at the size that it was trained on
        pixels = resized(pixels, tuple(round(side / model.scale.factor) for side in pixels.shape[:2]))
    scores = [list(one.predict(pixels).scores.values()) for one in filter(None, (model, peer))]
    difference = float(np.ptp(scores, axis=0).max()) if peer else None
    for stage, method, argument in (("network", Model.run, tensors), ("pixels to result", Model.predict, pixels)):
        contenders = {title: partial(method, one, argument) for title, one in (("ours", model), (PEER, peer)) if one}  # type: ignore[arg-type]
        times = race(contenders, seconds)
        yield Result.of(f"{model.name}: {stage}", times.pop("ours"), times, difference=difference)


def _picture_for(model: Model) -> np.ndarray:
    rgb = resized(decode(scene.jpeg(0)), (model.input.height, model.input.width))
    return np.repeat(rgb[..., :1], model.volumes.count * DEPTH, 2) if model.volumes else rgb
