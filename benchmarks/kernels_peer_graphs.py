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


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple[str, bytes], onnx.TensorProto] = {}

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
        repeated = self("Tile", self("Mul", pattern, fan_in**-0.5), [size // len(pattern) + 2])
        return self("Reshape", self("Slice", repeated, [start], [start + size]), shape)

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


def shufflenet() -> None:
    """ShuffleNetV2 x1.0 (Ma et al., 2018) as PyTorch exports it, with batch normalization folded in."""
    g = Graph()

    def conv(x: str, inputs: int, outputs: int, size: int = 1, stride: int = 1, groups: int = 1) -> str:
        fan_in, options = inputs // groups * size**2, {"pads": [size // 2] * 4, "strides": [stride] * 2}
        weights = g.weight(outputs, inputs // groups, size, size, fan_in=fan_in)
        y = g("Conv", x, weights, g.weight(outputs), group=groups, **options)
        return y if groups > 1 else g("Relu", y)

    x = g("MaxPool", conv("image", 3, 24, 3, 2), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    channels, side = 24, 56
    for width, units in ((116, 4), (232, 8), (464, 4)):
        half, side = width // 2, side // 2
        for unit in range(units):
            if unit:
                kept, worked = (g("Slice", x, [start], [start + half], [1]) for start in (0, half))
            else:
                kept, worked = conv(conv(x, channels, channels, 3, 2, channels), channels, half), x
            worked = conv(conv(worked, half if unit else channels, half), half, half, 3, 1 if unit else 2, half)
            pairs = g("Reshape", g("Concat", kept, conv(worked, half, half), axis=1), [1, 2, half, side, side])
            x = g("Reshape", g("Transpose", pairs, perm=[0, 2, 1, 3, 4]), [1, width, side, side])
        channels = width
    x = g("Flatten", g("GlobalAveragePool", conv(x, channels, 1024)))
    g.save("shufflenet", {"image": [1, 3, 224, 224]}, x, [1, 1024])


if __name__ == "__main__":
    squash()
    capsule_layer()
    shufflenet()
