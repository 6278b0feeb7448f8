"""A model file round somebody else's ONNX classifier."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer_export.packing import add_onnx_stage, backend_gap, graph_inputs


def wrap(
    path: Path,
    labels: list[str],
    *,
    size: list[int] | None,
    mean: list[float],
    std: list[float],
    bgr: bool,
    gives: str | None,
) -> ModelFile:
    try:
        graph = onnx.load_from_string(path.read_bytes())
    except DecodeError as error:
        raise EdgeinferError(f"{path} is not an ONNX file") from error
    inputs = graph_inputs(graph)
    if len(inputs) != 1 or not graph.graph.output or inputs[0].type.tensor_type.elem_type != onnx.TensorProto.FLOAT:
        raise EdgeinferError(f"{path} must take one float32 image and give scores")
    shape = [dimension.dim_value for dimension in inputs[0].type.tensor_type.shape.dim]
    if len(shape) != 4 or shape[0] > 1 or not {shape[1], shape[3]} & {1, 3}:
        raise EdgeinferError(f"{path} must take (1, C, H, W) or (1, H, W, C) with 1 or 3 channels, not {shape}")
    channels_last = shape[1] not in (1, 3)
    channels, height, width = (shape[3], shape[1], shape[2]) if channels_last else shape[1:]
    width, height = size or (width, height)
    if min(height, width) <= 0:
        raise EdgeinferError(f"{path} does not fix its input's size: give --size")
    colour = "grey" if channels == 1 else "bgr" if bgr else "rgb"
    means, deviations = (tuple(values * channels if len(values) == 1 else values) for values in (mean, std))
    try:
        spec = ImageInput(inputs[0].name, height, width, 0, means, deviations, colour, channels_last)
    except ValueError as error:
        raise EdgeinferError(str(error)) from error
    scores = graph.graph.output[0].name
    manifest = {
        "name": path.stem,
        "task": "classification",
        "labels": labels,
        "inputs": [asdict(spec)],
        "outputs": {
            gives or ("probabilities" if _last_operator(graph, scores) in ("Softmax", "Sigmoid") else "logits"): scores
        },
        "provenance": {"wrapped": path.name},
    }
    file = ModelFile(manifest, origin=str(path))
    add_onnx_stage(file, graph)
    rng = np.random.default_rng(0)
    backend_gap(file, [rng.integers(0, 256, (side, side, 3), np.uint8) for side in (4, 16, 256)])
    return file


def _last_operator(graph: onnx.ModelProto, tensor: str) -> str:
    """What computes a tensor, looking through the nodes that only reshape or requantize it."""
    passing = ("Identity", "Reshape", "Flatten", "Squeeze", "Cast", "QuantizeLinear", "DequantizeLinear")
    for node in reversed(graph.graph.node):
        if tensor in node.output:
            if node.op_type not in passing:
                return str(node.op_type)
            tensor = node.input[0]
    return ""
