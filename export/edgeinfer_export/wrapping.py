"""A model file round somebody else's ONNX classifier."""

from __future__ import annotations

import contextlib
import copy
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.model import DEFECT, OK, Model
from edgeinfer.runtime.modelfile import MAX_UNPACKED_BYTES, ModelFile
from edgeinfer.runtime.novelty import Novelty, describe
from edgeinfer.runtime.scale import resized
from edgeinfer.sources.specimens.depth import Depth
from edgeinfer.sources.specimens.files import find_files, specimens_in
from edgeinfer_export import class_maps
from edgeinfer_export.packing import add_onnx_stage, backend_gap, graph_inputs

_MOST_EXAMPLES, _FEWEST_FOR_NOVELTY, _MOST_MEAN_GAP = 128, 20, 0.05


@dataclass
class Wrapped:
    file: ModelFile
    float32: ModelFile | None
    """If `file` is quantized."""
    notes: list[str]


def wrap(
    path: Path,
    labels: list[str],
    *,
    size: list[int] | None,
    mean: list[float],
    std: list[float],
    bgr: bool,
    gives: str | None,
    examples: Path | None,
    depth: Depth,
) -> Wrapped:
    """With `examples`, it is quantized."""
    graph = _opened(path)
    spec, scores = _input_of(graph, path, size, mean, std, bgr), graph.graph.output[0].name
    role = gives or ("probabilities" if _last_operator(graph, scores) in ("Softmax", "Sigmoid") else "logits")
    manifest: dict[str, Any] = {
        "name": path.stem,
        "task": "classification",
        "labels": labels,
        "inputs": [asdict(spec)],
        "outputs": {role: scores},
        "bit_depth": depth.stated,
        "provenance": {"wrapped": path.name},
    }
    # The alarm would take a detector's map for its places, which it was not made to be.
    if set(labels) != {OK, DEFECT} and class_maps.add_class_maps(graph):
        manifest["outputs"]["class_maps"] = class_maps.NAME
    exact, note = _packed(graph, manifest, path)
    if examples is None:
        return Wrapped(exact, None, [note])
    pictures, descriptions = _examples(examples, spec, depth)
    if len(pictures) >= _FEWEST_FOR_NOVELTY and set(labels) != {OK, DEFECT}:
        manifest["novelty"] = exact.manifest["novelty"] = asdict(Novelty.fitted(descriptions[::2], descriptions[1::2]))
    file, note = _packed(_quantized(graph, [spec.prepare(rgb) for rgb in pictures]), manifest, path)
    return Wrapped(file, exact, [note, _compared(file, exact, pictures)])


def _opened(path: Path) -> onnx.ModelProto:
    try:
        graph = onnx.load(path, "protobuf")  # with the weights that PyTorch puts in a file beside it
    except DecodeError as error:
        raise EdgeinferError(f"{path} is not an ONNX file") from error
    except (onnx.checker.ValidationError, ValueError) as error:
        raise EdgeinferError(f"the weights of {path} belong in a file beside it: {one_line(error)}") from error
    if sum(len(tensor.raw_data) for tensor in graph.graph.initializer) > MAX_UNPACKED_BYTES:
        raise EdgeinferError(f"{path} has more than the limit of {MAX_UNPACKED_BYTES >> 20} MB of weights")
    return graph


def _input_of(
    graph: onnx.ModelProto, path: Path, size: list[int] | None, mean: list[float], std: list[float], bgr: bool
) -> ImageInput:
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
        return ImageInput(inputs[0].name, height, width, 0, means, deviations, colour, channels_last)
    except ValueError as error:
        raise EdgeinferError(str(error)) from error


def _packed(graph: onnx.ModelProto, manifest: dict[str, Any], path: Path) -> tuple[ModelFile, str]:
    rng, file = np.random.default_rng(0), ModelFile(copy.deepcopy(manifest), origin=str(path))
    pictures = [rng.integers(0, 256, (side, side, 3), np.uint8) for side in (4, 16, 256)]
    try:
        add_onnx_stage(file, graph)
        backend_gap(file, pictures)
    except EdgeinferError as error:
        file = ModelFile(copy.deepcopy(manifest), origin=str(path))
        add_onnx_stage(file, graph, numpy_lacks=str(error))
        Model(file, backend="onnxruntime").predict(pictures[0])  # raises if the fault is not NumPy's
        return file, f"It runs only on ONNX Runtime, so not on a 32-bit Pi: {error}."
    return file, "Both back ends run it, and agree."


def _examples(folder: Path, spec: ImageInput, depth: Depth) -> tuple[list[np.ndarray], list[np.ndarray]]:
    paths, pictures, descriptions = find_files(folder), [], []
    for at in np.random.default_rng(0).permutation(len(paths))[:_MOST_EXAMPLES]:
        try:
            with contextlib.closing(specimens_in(paths[at], depth)) as found:
                rgb = next(found).pixels
        except EdgeinferError as error:
            raise EdgeinferError(f"{paths[at]}: {error}") from error
        pictures.append(resized(rgb, (min(len(rgb), 2 * spec.height), min(rgb.shape[1], 2 * spec.width))))
        descriptions.append(describe(rgb))
    return pictures, descriptions


def _quantized(graph: onnx.ModelProto, images: list[np.ndarray]) -> onnx.ModelProto:
    from edgeinfer_export.quantizing import WORTH_QUANTIZING, products_to_int8, to_int8

    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.graph.initializer}

    def weights_in(operator: str) -> int:
        return sum(sizes.get(node.input[1], 0) for node in graph.graph.node if node.op_type == operator)

    del graph.graph.value_info[:]  # PyTorch's shapes of weights go stale when the quantizer transposes them
    for number, node in enumerate(graph.graph.node):
        node.name = node.name or f"node{number}"
    try:
        if weights_in("MatMul") + weights_in("Gemm") > weights_in("Conv") and weights_in("MatMul"):
            return products_to_int8(graph)
        feeds = ({graph_inputs(graph)[0].name: image} for image in images)
        return to_int8(graph, feeds, lambda node: node.op_type in WORTH_QUANTIZING and node.name != class_maps.NAME)
    except Exception as error:  # the quantizer has no errors of its own
        raise EdgeinferError(f"it cannot be quantized ({one_line(error)}): wrap it without --quantize") from error


def _compared(file: ModelFile, exact: ModelFile, pictures: list[np.ndarray]) -> str:
    ours, theirs = (
        np.array([[*one.scores.values()] for one in Model(kind).predict_batch(pictures)]) for kind in (file, exact)
    )
    if (gap := np.abs(ours - theirs).max(1).mean()) > _MOST_MEAN_GAP:
        raise EdgeinferError(f"int8 would move its scores by {gap:.3f} on average: wrap it without --quantize")
    changed = (ours.argmax(1) != theirs.argmax(1)).sum()
    return f"On {len(pictures)} images, int8 moves its scores by {gap:.3f} on average, and changes {changed} labels."


def _last_operator(graph: onnx.ModelProto, tensor: str) -> str:
    """What computes a tensor, looking through the nodes that only reshape or requantize it."""
    passing = ("Identity", "Reshape", "Flatten", "Squeeze", "Cast", "QuantizeLinear", "DequantizeLinear")
    for node in reversed(graph.graph.node):
        if tensor in node.output:
            if node.op_type not in passing:
                return str(node.op_type)
            tensor = node.input[0]
    return ""
