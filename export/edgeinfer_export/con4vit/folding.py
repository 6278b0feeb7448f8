"""Rewrites the first convolution of an int8 stem so that it gives the same numbers in under half the time.

ONNX Runtime's quick int8 kernels want channels in fours, and 64 outputs. With the channels last, four pixels in a row
are already one of twelve channels, and two outputs in a row are one of twice the channels. So nothing is copied.
"""

from __future__ import annotations

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def fold_entry(model: onnx.ModelProto) -> None:
    """For an odd size up to 7, and a stride of two or four. The graph then takes its picture with the channels last."""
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
    size, stride = kernels.shape[-1], helper.get_node_attr_value(conv, "strides")[0]
    lefts = range(4 - size // 2, 8 - size // 2, stride)  # where each window begins, from the four pixels before
    groups = -(-(lefts[-1] + size) // 4)
    row = np.concatenate([np.pad(kernels, [(0, 0)] * 3 + [(left, 4 * groups - size - left)]) for left in lefts])
    regrouped = row.reshape(-1, 3, size, groups, 4).transpose(0, 4, 1, 2, 3)
    replace(weights.input[0], regrouped.reshape(-1, 12, size, groups))
    for name in {*weights.input[1:], *bias.input}:
        replace(name, np.tile(numpy_helper.to_array(tensors[name]), len(lefts)))
    del conv.attribute[:]
    pads = [size // 2, 1, size // 2, groups - 2]
    conv.attribute.extend([helper.make_attribute("pads", pads), helper.make_attribute("strides", [stride, 1])])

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


def take_bytes(model: onnx.ModelProto) -> None:
    """For a folded graph whose first step would quantize whole numbers back to the bytes that they came from."""
    graph, image = model.graph, model.graph.input[0]
    quantize = next(node for node in graph.node if image.name in node.input)
    dequantize = next(node for node in graph.node if quantize.output[0] in node.input)
    dequantize.input[0], image.type.tensor_type.elem_type = image.name, TensorProto.UINT8
    graph.node.remove(quantize)
