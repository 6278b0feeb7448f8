"""Rewrites the first convolution of an int8 stem so that it gives the same numbers in under half the time.

ONNX Runtime's quick int8 kernels want channels in fours, and 64 outputs. With the channels last, four pixels in a row
are already one of twelve channels, and two outputs in a row are one of twice the channels. So nothing is copied.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def fold_entry(model: onnx.ModelProto) -> None:
    """For a 7x7 convolution with a stride of two. The graph then takes its picture with the channels last."""
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    readers = {name: node for node in graph.node for name in node.input}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    conv = next(node for node in graph.node if node.op_type == "Conv")
    before, weights, bias = (makers[name] for name in conv.input)
    after = readers[readers[conv.output[0]].output[0]]

    def replace(name: str, values: np.ndarray) -> None:
        tensors[name].CopyFrom(numpy_helper.from_array(values, name))

    kernels = numpy_helper.to_array(tensors[weights.input[0]])
    pair = np.concatenate([np.pad(kernels, [(0, 0)] * 3 + [(left, 5 - left)]) for left in (1, 3)])
    replace(weights.input[0], pair.reshape(-1, 3, 7, 3, 4).transpose(0, 4, 1, 2, 3).reshape(-1, 12, 7, 3))
    for name in {*weights.input[1:], *bias.input}:
        replace(name, np.tile(numpy_helper.to_array(tensors[name]), 2))
    del conv.attribute[:]
    conv.attribute.extend([helper.make_attribute("pads", [3, 1, 3, 1]), helper.make_attribute("strides", [2, 1])])

    for reader, channels in ((before, 12), (after, len(kernels))):
        source, name = reader.input[0], f"fold{channels}"
        graph.initializer.append(numpy_helper.from_array(np.array([0, 0, -1, channels]), f"{name}.shape"))
        steps = (
            [] if reader is before else [helper.make_node("Transpose", [source], [f"{name}.last"], perm=[0, 2, 3, 1])]
        )
        steps += [
            helper.make_node("Reshape", [f"{name}.last" if steps else source, f"{name}.shape"], [f"{name}.regrouped"]),
            helper.make_node("Transpose", [f"{name}.regrouped"], [name], perm=[0, 3, 1, 2]),
        ]
        reader.input[0], at = name, list(graph.node).index(reader)
        for step in reversed(steps):
            graph.node.insert(at, step)
    image = graph.input[0].name
    graph.input[0].CopyFrom(helper.make_tensor_value_info(image, TensorProto.FLOAT, [1, "height", "width", 3]))
    del graph.value_info[:]
