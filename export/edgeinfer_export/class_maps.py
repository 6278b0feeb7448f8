"""Class activation maps (Zhou et al., 2016), for a graph that ends in an average over places and a linear layer."""

from __future__ import annotations

import numpy as np
import onnx
from onnx import helper, numpy_helper

NAME = "edgeinfer_class_maps"
RESHAPING = ("Identity", "Reshape", "Flatten", "Squeeze", "Dropout")


def add_class_maps(model: onnx.ModelProto) -> bool:
    """As a further output, if the graph is of that kind."""
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}

    def maker(tensor: str, passing: tuple[str, ...]) -> onnx.NodeProto | None:
        while (node := makers.get(tensor)) is not None and node.op_type in passing:
            tensor = node.input[0]
        return node

    linear = maker(graph.output[0].name, (*RESHAPING, "Softmax", "LogSoftmax", "Sigmoid"))
    if linear is None or linear.op_type != "Gemm" or not set(linear.input[1:]) <= constants.keys():
        return False
    if (pool := maker(linear.input[0], RESHAPING)) is None:
        return False
    options, pooling = (
        {one.name: helper.get_attribute_value(one) for one in node.attribute} for node in (linear, pool)
    )
    axes = constants.get(pool.input[-1], pooling.get("axes", ())) if pool.op_type == "ReduceMean" else ()
    if pool.op_type != "GlobalAveragePool" and sorted(axis % 4 for axis in np.ravel(axes)) != [2, 3]:
        return False
    weights = constants[linear.input[1]] if options.get("transB") else constants[linear.input[1]].T
    bias = np.broadcast_to(constants[linear.input[2]].ravel() if len(linear.input) > 2 else np.float32(0), len(weights))
    if len(weights) == 1:  # a single score is the second label's
        weights, bias = np.vstack([0 * weights, weights]), np.hstack([0 * bias, bias])
    parts = {f"{NAME}_weights": weights[..., None, None], f"{NAME}_bias": bias}
    graph.initializer.extend(numpy_helper.from_array(np.ascontiguousarray(one), name) for name, one in parts.items())
    graph.node.append(helper.make_node("Conv", [pool.input[0], *parts], [NAME], NAME))
    graph.output.append(helper.make_tensor_value_info(NAME, onnx.TensorProto.FLOAT, [None] * 4))
    return True
