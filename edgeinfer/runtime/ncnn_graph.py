"""Hands a plan's costly nodes to ncnn: convolutions, linear layers and attention. The rest stay with NumPy."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from edgeinfer.runtime import ncnn_net
from edgeinfer.runtime.ncnn_net import NcnnLayer, NcnnNet
from edgeinfer.runtime.numpy_graph import Node
from edgeinfer.runtime.numpy_ops import OPERATORS

_WIDEST_STEP = 256  # ncnn does not check that its sizes fit 32 bits
_Match = tuple[list[NcnnLayer], str]  # layers, and the tensor that they write


def with_ncnn(nodes: list[Node], constants: dict[str, Any], outputs: list[str], threads: int) -> list[Node]:
    patterns, replacements = _Patterns(nodes, constants, outputs, threads), dict[str, Node]()
    for node in nodes:
        pattern = _BY_OPERATOR.get(node["op"])
        if found := pattern and pattern(patterns, node):
            replacements[found["outputs"][0]] = found
    needed, kept = set(outputs), []
    for node in reversed(nodes):  # from the outputs back, so the nodes that were replaced are never reached
        if needed.intersection(node["outputs"]):
            kept.append(replacements.get(node["outputs"][0], node))
            needed.update(kept[-1]["inputs"])
    return kept[::-1]


class _Patterns:
    """Each public method gives one node that stands for `node` and its neighbours, or None."""

    def __init__(self, nodes: list[Node], constants: dict[str, Any], outputs: list[str], threads: int) -> None:
        self._constants, self._threads = constants, threads
        self._writers = {name: node for node in nodes for name in node["outputs"]}
        self._readers: dict[str, list[Node]] = defaultdict(list)
        for node in [*nodes, {"op": "output", "inputs": outputs}]:
            for name in node["inputs"]:
                self._readers[name].append(node)

    def convolution(self, node: Node) -> Node | None:
        """With the dequantizing before it and the quantizing after it, whose scales go into the weights."""
        if (weight := self._float(node, 1)) is None or weight.ndim != 4:
            return None
        given, (source, *_), (target,) = node["attributes"], node["inputs"], node["outputs"]
        strides, dilations = given.get("strides") or [1, 1], given.get("dilations") or [1, 1]
        pads, group, bias = given.get("pads") or [0] * 4, given.get("group", 1), self._bias(node, len(weight))
        if bias is None or given.get("auto_pad", "NOTSET") != "NOTSET":
            return None
        is_usual = all(isinstance(size, int) and 0 <= size <= _WIDEST_STEP for size in (*strides, *dilations, *pads))
        if not is_usual or min(*strides, *dilations, operator.index(group), weight.size) < 1 or len(weight) % group:
            return None
        before, after, limits = [], [], None
        if (dequantize := self._writer(source, "DequantizeLinear")) and (levels := self._levels(dequantize)):
            source, weight = dequantize["inputs"][0], weight * levels[0]
            before = [ncnn_net.plus(-int(levels[1]))] if levels[1] else []
        quantize = self._reader(target, "QuantizeLinear")
        if quantize and (levels := self._levels(quantize)) and self._is_only_dequantized(quantize):
            (target,), (scale, zero), whole = quantize["outputs"], levels, np.iinfo(levels[1].dtype)
            weight, bias, limits = weight / scale, bias / scale + zero, (float(whole.min), float(whole.max))
            after = [ncnn_net.ROUND]  # the levels stay in float32
        layer = ncnn_net.convolution(weight, bias, strides, pads, dilations, group, limits)
        least = [(weight.shape[2 + axis] - 1) * dilations[axis] + 1 - sum(pads[axis::2]) for axis in (0, 1)]
        net = NcnnNet([*before, layer, *after], self._threads)
        return _node(partial(_convolved, net, weight.shape[1] * group, least), [source], target)

    def attention(self, node: Node) -> Node | None:
        if node["attributes"].get("axis", -1) != -1:
            return None
        scores, mixed = self._writer(node["inputs"][0], "MatMul"), self._reader(node["outputs"][0], "MatMul")
        if not scores or not mixed or mixed["inputs"][0] != node["outputs"][0]:
            return None
        net = NcnnNet([ncnn_net.PRODUCT, ncnn_net.SOFTMAX, ncnn_net.PRODUCT], self._threads)
        return _node(partial(_attended, net), [*scores["inputs"], mixed["inputs"][1]], mixed["outputs"][0])

    def layer_norm(self, node: Node) -> Node | None:
        gain, given = self._float(node, 1), node["attributes"]
        if gain is None or gain.ndim != 1 or gain.size < 2 or given.get("axis", -1) != -1 or len(node["outputs"]) > 1:
            return None
        if (shift := self._bias(node, gain.size)) is None:
            return None
        net = NcnnNet([ncnn_net.layer_norm(gain, shift, given.get("epsilon", 1e-5))], self._threads)
        return _node(partial(_by_rows, net, gain.size), node["inputs"][:1], node["outputs"][0])

    def linear(self, node: Node) -> Node | None:
        if (weight := self._float(node, 1)) is None:
            return None
        given, (target,) = node["attributes"], node["outputs"]
        weight = weight.T if given.get("transB") else weight
        if weight.ndim != 2 or not weight.size or (bias := self._bias(node, weight.shape[1])) is None:
            return None
        if given.get("transA") or given.get("alpha", 1) != 1 or given.get("beta", 1) != 1:
            return None
        if added := self._with_row(target, "Add", len(bias)):
            bias, target = bias + added[0], added[1]
        net, target = self._activated([ncnn_net.linear(weight, bias)], target, len(bias))
        return _node(partial(_by_rows, net, len(weight)), node["inputs"][:1], target)

    def int8_linear(self, node: Node) -> Node | None:
        """Dynamic quantizing, as ONNX spells it: cast(levels @ weight) * (scale * steps) + bias."""
        if len(node["inputs"]) != 3:
            return None
        levels, weight, zero = node["inputs"][0], self._constants.get(node["inputs"][1]), node["inputs"][2]
        quantize, cast = self._writer(levels, "DynamicQuantizeLinear"), self._reader(node["outputs"][0], "Cast")
        if not quantize or not cast or quantize["outputs"][::2] != [levels, zero] or weight is None:
            return None
        if weight.dtype != np.int8 or weight.ndim != 2 or not weight.size or weight.min() == -128:
            return None  # ncnn's int8 ends at -127
        (width, columns), scaled = weight.shape, self._reader(cast["outputs"][0], "Mul")
        steps = self._with_row(quantize["outputs"][1], "Mul", columns)
        if not scaled or not steps or steps[1] not in scaled["inputs"] or not (steps[0] > 0).all():
            return None
        bias, target = self._with_row(scaled["outputs"][0], "Add", columns) or (np.zeros(columns), scaled["outputs"][0])
        rescale = [ncnn_net.TIMES_INPUT, ncnn_net.PLUS_INPUT]
        layers = [*rescale, ncnn_net.WITHIN_INT8, ncnn_net.int8_linear(weight, steps[0]), *rescale]
        net, target = self._activated(layers, target, columns)
        product = partial(_quantized_product, net, weight.sum(0) * steps[0], bias)
        return _node(partial(_by_rows, product, width), quantize["inputs"][:1], target)

    def _activated(self, layers: list[NcnnLayer], target: str, columns: int) -> tuple[NcnnNet, str]:
        while after := self._activation(target, columns):
            layers, target = layers + after[0], after[1]
        return NcnnNet(layers, self._threads), target

    def _activation(self, name: str, columns: int) -> _Match | None:
        if relu := self._reader(name, "Relu"):
            return [ncnn_net.RELU], relu["outputs"][0]
        if scaled := self._with_row(name, "Mul", columns):
            return ncnn_net.each_column_times(scaled[0]), scaled[1]
        # Before opset 20, GELU is spelled x * (erf(x / sqrt(2)) + 1) * 0.5.
        if sorted(reader["op"] for reader in self._readers[name]) != ["Div", "Mul"]:
            return None
        node: Node | None = next(reader for reader in self._readers[name] if reader["op"] == "Div")
        for operand, following in ((math.sqrt(2), "Erf"), (None, "Add"), (1, "Mul"), (name, "Mul"), (0.5, None)):
            if not node or not self._takes(node, operand):
                return None
            target = node["outputs"][0]
            node = self._reader(target, following) if following else None
        return [ncnn_net.GELU], target

    def _takes(self, node: Node, operand: str | float | None) -> bool:
        if operand is None or isinstance(operand, str):
            return operand is None or operand in node["inputs"]
        value = self._float(node, 1)
        return value is not None and value.shape == () and math.isclose(value, operand, rel_tol=1e-6)

    def _is_only_dequantized(self, node: Node) -> bool:
        return all(
            reader["op"] == "DequantizeLinear"
            or (reader["op"] in ("Reshape", "Transpose") and self._is_only_dequantized(reader))
            for reader in self._readers[node["outputs"][0]]
        )

    def _levels(self, node: Node) -> tuple[np.ndarray, np.ndarray] | None:
        """The scale and zero point, if the whole tensor has one of each."""
        scale, zero = self._float(node, 1), self._constants.get([*node["inputs"], ""][2])
        if scale is None or zero is None or scale.size != 1 or zero.size != 1 or zero.itemsize != 1:
            return None
        return scale.reshape(()), zero.reshape(())

    def _writer(self, name: str, op: str) -> Node | None:
        node = self._writers.get(name)
        return node if node and node["op"] == op else None

    def _reader(self, name: str, op: str) -> Node | None:
        """If nothing else reads the tensor."""
        readers = self._readers[name]
        return readers[0] if [reader["op"] for reader in readers] == [op] else None

    def _with_row(self, name: str, op: str, width: int) -> tuple[np.ndarray, str] | None:
        """The constant that is added to the tensor's rows, or that multiplies them, and the result."""
        if not (node := self._reader(name, op)):
            return None
        row = self._row(self._float(node, 1 - node["inputs"].index(name)), width)
        return None if row is None else (row, node["outputs"][0])

    def _bias(self, node: Node, width: int) -> np.ndarray | None:
        has_one = any(node["inputs"][2:])
        return self._row(self._float(node, 2), width) if has_one else np.zeros(width, np.float32)

    def _float(self, node: Node, index: int) -> np.ndarray | None:
        value = self._constants.get(node["inputs"][index])
        return value if value is not None and value.dtype == np.float32 else None

    @staticmethod
    def _row(value: np.ndarray | None, width: int) -> np.ndarray | None:
        return np.broadcast_to(value, width) if value is not None and value.shape in ((), (1,), (width,)) else None


_BY_OPERATOR = {
    "Conv": _Patterns.convolution,
    "Softmax": _Patterns.attention,
    "LayerNormalization": _Patterns.layer_norm,
    "Gemm": _Patterns.linear,
    "MatMul": _Patterns.linear,
    "MatMulInteger": _Patterns.int8_linear,
}


def _node(run: Callable[..., np.ndarray], inputs: list[str], output: str) -> Node:
    return {"op": "ncnn", "run": run, "inputs": inputs, "outputs": [output], "attributes": {}}


def _convolved(net: NcnnNet, channels: int, least: Sequence[int], x: np.ndarray) -> np.ndarray:
    if x.ndim != 4 or not x.size or x.shape[1] != channels or x.shape[2] < least[0] or x.shape[3] < least[1]:
        raise ValueError(f"a convolution of {channels} channels cannot take {x.shape}")
    return net(x[0])[None] if len(x) == 1 else np.stack([net(picture) for picture in x])


def _by_rows(run: Callable[[np.ndarray], np.ndarray], width: int, x: np.ndarray) -> np.ndarray:
    if not x.size or x.shape[-1:] != (width,):
        raise ValueError(f"a layer of {width} inputs cannot take {x.shape}")
    return run(x.reshape(-1, width)).reshape(*x.shape[:-1], -1)


def _quantized_product(net: NcnnNet, sums: np.ndarray, bias: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """ONNX's levels, 0 to 255, are moved down by 127 for ncnn, which so rounds as ONNX Runtime does.

    `sums` are those of the weight's columns, by which the move is undone.
    """
    low, high = min(float(rows.min()), 0), max(float(rows.max()), 0)
    scale = (high - low) / 255 or 1
    shift = np.rint(-low / scale) - 127
    return net(rows, *map(np.atleast_2d, (1 / scale, shift, scale, bias - shift * scale * sums)))


def _attended(net: NcnnNet, query: np.ndarray, key: np.ndarray, value: np.ndarray) -> np.ndarray:
    """`key` comes transposed."""
    tensors, heads = (query, key, value), query.shape[:-2]
    is_plain = all(x.ndim > 1 and x.size and x.shape[:-2] == heads and x.dtype == np.float32 for x in tensors)
    if not is_plain or key.shape[-2:] != (query.shape[-1], value.shape[-2]):
        return OPERATORS["Softmax"](query @ key) @ value
    each_head = zip(*(x.reshape(-1, *x.shape[-2:]) for x in tensors), strict=True)
    return np.stack([net(*head) for head in each_head]).reshape(*query.shape[:-1], -1)
