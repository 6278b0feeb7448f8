"""Write the float32 ONNX graphs that `edgeinfer bench` runs as peers: python benchmarks/kernels_peer_graphs.py"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edgeinfer.bench.kernel_cases import CLASSES, COMPONENTS, DIMENSIONS, INPUTS, ITERATIONS

FOLDER = Path(__file__).parent.parent / "edgeinfer/bench/graphs"
PAPER_PARAMETERS = 6_663_618
TOKENS, WIDTH, HEADS = 256, 128, 8


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple[str, bytes], onnx.TensorProto] = {}
        self.parameters = 0

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. An input is a tensor's name, or the value of a constant."""
        names = [value if isinstance(value, str) else self._constant(np.asarray(value)) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, value: np.ndarray) -> str:
        value = value.astype(np.float32) if value.dtype.kind == "f" else value
        tensor = numpy_helper.from_array(value, f"c{len(self.constants)}")
        return self.constants.setdefault((f"{value.dtype}{value.shape}", value.tobytes()), tensor).name

    def weight(self, *shape: int, fan_in: int = 100) -> str:
        """A parameter that ONNX Runtime builds at load, by constant folding, from a short pattern."""
        pattern, size = np.random.default_rng(0).normal(0, 1, 251), math.prod(shape)
        # Each starts at another place, or the optimiser would share one copy between layers.
        start = sum(node.op_type == "Tile" for node in self.nodes)
        self.parameters += size
        repeated = self("Tile", self("Mul", pattern, fan_in**-0.5), [size // len(pattern) + 2])
        return self("Reshape", self("Slice", repeated, [start], [start + size]), shape)

    def dense(self, x: str, inputs: int, outputs: int) -> str:
        return self("Add", self("MatMul", x, self.weight(inputs, outputs, fan_in=inputs)), self.weight(outputs))

    def layer_norm(self, x: str) -> str:
        return self("LayerNormalization", x, self.weight(WIDTH, fan_in=1), self.weight(WIDTH))

    def squash(self, s: str) -> str:
        squares = self("ReduceSumSquare", s, axes=[-1])
        return self("Mul", s, self("Div", self("Sqrt", squares), self("Add", squares, 1.0)))

    def save(self, name: str, inputs: dict[str, list[int]], output: str, shape: list[int]) -> None:
        graph = helper.make_graph(
            self.nodes,
            name,
            [helper.make_tensor_value_info(key, TensorProto.FLOAT, value) for key, value in inputs.items()],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, shape)],
            list(self.constants.values()),
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, FOLDER / f"{name}.onnx")


def squash() -> None:
    g = Graph()
    g.save("squash", {"s": [INPUTS, DIMENSIONS]}, g.squash("s"), [INPUTS, DIMENSIONS])


def capsule_layer() -> None:
    """Every sum is a matrix product, which ONNX Runtime runs faster than a broadcast and a reduction."""
    g = Graph()
    flat = g("MatMul", g("Reshape", "capsules", [INPUTS, 1, DIMENSIONS]), "matrices")
    votes = g("Transpose", g("Reshape", flat, [INPUTS, CLASSES, COMPONENTS]), perm=[1, 0, 2])
    outputs, logits = g.squash(g("MatMul", g("Expand", 1 / CLASSES, [CLASSES, 1, INPUTS]), votes)), None
    for _ in range(ITERATIONS - 1):
        agreement = g("MatMul", votes, g("Reshape", outputs, [CLASSES, COMPONENTS, 1]))
        logits = g("Add", logits, agreement) if logits else agreement
        couplings = g("Softmax", g("Reshape", logits, [CLASSES, 1, INPUTS]), axis=0)
        outputs = g.squash(g("MatMul", couplings, votes))
    inputs = {"capsules": [INPUTS, DIMENSIONS], "matrices": [INPUTS, DIMENSIONS, CLASSES * COMPONENTS]}
    g.save("capsule_layer", inputs, g("Reshape", outputs, [CLASSES, COMPONENTS]), [CLASSES, COMPONENTS])


def con4vit_paper() -> None:
    g, x = Graph(), "image"
    for inputs, outputs in ((3, 32), (32, 64), (64, WIDTH)):
        x = g("Conv", x, g.weight(outputs, inputs, 3, 3, fan_in=9 * inputs), g.weight(outputs), pads=[1] * 4)
        x = g("MaxPool", g("Relu", x), kernel_shape=[2, 2], strides=[2, 2])
    x = g("Transpose", g("Reshape", x, [1, WIDTH, TOKENS]), perm=[0, 2, 1])
    for _ in range(4):
        normal = g.layer_norm(x)
        query, key, value = (
            g("Transpose", g("Reshape", g.dense(normal, WIDTH, HEADS * WIDTH), [1, TOKENS, HEADS, WIDTH]), perm=order)
            for order in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        attention = g("Softmax", g("Mul", g("MatMul", query, key), WIDTH**-0.5), axis=-1)
        mixed = g("Reshape", g("Transpose", g("MatMul", attention, value), perm=[0, 2, 1, 3]), [1, TOKENS, -1])
        x = g("Add", x, g.dense(mixed, HEADS * WIDTH, WIDTH))
        x = g("Add", x, g.dense(g("Relu", g.dense(g.layer_norm(x), WIDTH, 256)), 256, WIDTH))
    x = g.dense(g("Relu", g.dense(g("Flatten", x), TOKENS * WIDTH, 128)), 128, 2)
    if g.parameters != PAPER_PARAMETERS:
        raise SystemExit(f"the network has {g.parameters:,} parameters, not {PAPER_PARAMETERS:,}")
    g.save("con4vit_paper", {"image": [1, 3, 128, 128]}, g("Softmax", x), [1, 2])


if __name__ == "__main__":
    squash()
    capsule_layer()
    con4vit_paper()
