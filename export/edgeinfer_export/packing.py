"""Makes an ONNX graph a stage of a model file, with the plan that the NumPy back end runs it by."""

from __future__ import annotations

import inspect
import json
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from edgeinfer.errors import EdgeinferError, one_line
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.modelfile import ModelFile, array_bytes
from edgeinfer.runtime.numpy_ops import OPERATORS

OPSET = 17  # the first with LayerNormalization; ONNX Runtime 1.18, our oldest, runs it
_OLDEST_OPSET, _IR_VERSION, _NEWEST_OPSET_OF_IR = 13, 8, 18
_STAGE_BYTES = 3 * 2**20
BACKEND_TOLERANCE = 0.05


def add_onnx_stage(
    file: ModelFile, graph: onnx.ModelProto, folder: str = "", *, numpy_lacks: str | None = None
) -> None:
    """With `numpy_lacks`, which says why, the stage is for ONNX Runtime alone."""
    graph = _portable(graph)
    data = graph.SerializeToString()
    stages = file.manifest.setdefault("stages", [])
    name = f"{folder}stage{len(stages)}"
    plans = {} if numpy_lacks else {f"{name}.json": json.dumps(_plan(graph, data)).encode()}
    file.members |= {f"{name}.onnx": data, **plans}
    stages.append(
        {
            "kind": "onnx",
            "graph": f"{name}.onnx",
            **({"numpy_lacks": numpy_lacks} if numpy_lacks else {"plan": f"{name}.json"}),
            "inputs": [value.name for value in graph_inputs(graph)],
            "outputs": [value.name for value in graph.graph.output],
        }
    )


def add_transformer_stages(file: ModelFile, graph: onnx.ModelProto, folder: str = "") -> None:
    """As several stages, cut before a layer norm, since loading one takes three times its size in memory."""
    graph = onnx.shape_inference.infer_shapes(_portable(graph))
    whole = graph.graph
    weights = {tensor.name: tensor for tensor in whole.initializer}
    types = {value.name: value for value in (*whole.value_info, *whole.input, *whole.output)}
    parts: list[list[onnx.NodeProto]] = [[]]
    size = 0
    for node in whole.node:
        if node.op_type == "LayerNormalization" and size > _STAGE_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(node)
        size += sum(len(weights[name].raw_data) for name in node.input if name in weights)
    for number, nodes in enumerate(parts):
        read = dict.fromkeys(name for node in nodes for name in node.input if name)
        written = [name for node in nodes for name in node.output]
        wanted = {name for later in parts[number + 1 :] for node in later for name in node.input}
        wanted |= {value.name for value in whole.output}
        part = helper.make_graph(
            nodes,
            whole.name,
            [types[name] for name in read if name not in weights and name not in written],
            [types[name] for name in written if name in wanted],
            [weights[name] for name in read if name in weights],
        )
        add_onnx_stage(file, helper.make_model(part, opset_imports=graph.opset_import), folder)


def add_kernel_stage(
    file: ModelFile,
    kernel: str,
    reads: str,
    writes: str,
    parameters: dict[str, np.ndarray] | None = None,
    **options: int,
) -> None:
    stages = file.manifest.setdefault("stages", [])
    members = {name: f"stage{len(stages)}-{name}.npy" for name in parameters or {}}
    file.members |= {members[name]: array_bytes(array) for name, array in (parameters or {}).items()}
    stage = {"kind": "kernel", "kernel": kernel, "inputs": [reads], "outputs": [writes]}
    stages.append(stage | {"parameters": members, "options": options})


def graph_inputs(graph: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in graph.graph.initializer}
    return [value for value in graph.graph.input if value.name not in weights]


def backend_gap(file: ModelFile, pictures: list[np.ndarray]) -> float:
    """The largest difference between the two back ends' scores. Refuses a model on which they disagree."""
    fast, portable = Model(file, backend="onnxruntime"), Model(file, backend="numpy")
    pairs = [(fast.predict(rgb).scores, portable.predict(rgb).scores) for rgb in pictures]
    gap = max(abs(one[label] - other[label]) for one, other in pairs for label in one)
    if gap > BACKEND_TOLERANCE:
        raise EdgeinferError(f"the two back ends' scores differ by {gap:.3f}, more than {BACKEND_TOLERANCE}")
    return gap


def _portable(original: onnx.ModelProto) -> onnx.ModelProto:
    """The same graph with every constant an initializer stored as raw bytes."""
    graph = onnx.ModelProto()
    graph.CopyFrom(original)
    opset = next((entry.version for entry in graph.opset_import if entry.domain in ("", "ai.onnx")), OPSET)
    if opset < _OLDEST_OPSET:
        try:
            graph = version_converter.convert_version(graph, _OLDEST_OPSET)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise EdgeinferError(f"export the graph with opset {_OLDEST_OPSET} or later ({one_line(error)})") from error
    if opset <= _NEWEST_OPSET_OF_IR:
        graph.ir_version = _IR_VERSION  # older ONNX Runtimes refuse a newer one, even when nothing in it is new
    for node in [node for node in graph.graph.node if node.op_type == "Constant"]:
        value = helper.get_attribute_value(node.attribute[0])
        array = numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.array(value)
        array = array.astype(np.float32) if node.attribute[0].name.startswith("value_float") else array
        graph.graph.initializer.append(numpy_helper.from_array(array, node.output[0]))
        graph.graph.node.remove(node)
    for tensor in graph.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    return graph


def _plan(graph: onnx.ModelProto, data: bytes) -> dict[str, Any]:
    unknown = {
        node.op_type for node in graph.graph.node if node.op_type not in OPERATORS or node.domain not in ("", "ai.onnx")
    }
    if unknown:
        raise EdgeinferError(f"the NumPy back end lacks the operator {', '.join(sorted(unknown))}")
    weights, searched = {}, 0
    for tensor in graph.graph.initializer:  # they are stored in this order
        weights[tensor.name] = _located(tensor, data, searched)
        searched = weights[tensor.name]["offset"]
    return {"weights": weights, "nodes": [_planned(node) for node in graph.graph.node]}


def _located(tensor: onnx.TensorProto, data: bytes, start: int) -> dict[str, Any]:
    array = numpy_helper.to_array(tensor)
    if array.dtype.kind not in "fiub":
        raise EdgeinferError(f"the NumPy back end lacks the type {array.dtype} of {tensor.name}")
    return {"dtype": array.dtype.str, "shape": list(array.shape), "offset": data.index(tensor.raw_data, start)}


def _planned(node: onnx.NodeProto) -> dict[str, Any]:
    values = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
    if node.op_type == "Split" and len(node.input) == 1:
        attributes["num_outputs"] = len(node.output)
    try:
        inspect.signature(OPERATORS[node.op_type]).bind(*node.input, **attributes)
    except TypeError as error:
        raise EdgeinferError(f"the NumPy back end lacks this form of {node.op_type}: {error}") from error
    return {"op": node.op_type, "inputs": list(node.input), "outputs": list(node.output), "attributes": attributes}
