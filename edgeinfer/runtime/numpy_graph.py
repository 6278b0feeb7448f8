"""Runs an ONNX graph with NumPy alone.

The plan lists the graph's nodes as JSON, and where each weight lies inside the graph's own bytes. So the back
ends share one copy of the weights, and the device needs no protobuf parser.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from edgeinfer.runtime.numpy_ops import OPERATORS

Node = dict[str, Any]
"""As the plan has it, and `run`, the function that computes it."""
Rewrite = Callable[[list[Node], dict[str, Any], list[str]], list[Node]]
"""From the nodes, the constants and the graph's outputs to nodes that compute the same."""


class NumpyGraph:
    def __init__(
        self, plan: dict[str, Any], graph: bytes, inputs: list[str], outputs: list[str], rewrite: Rewrite | None = None
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        constants: dict[str, Any] = {"": None}  # ONNX writes an omitted input as the empty name
        for name, weight in plan["weights"].items():
            flat = np.frombuffer(graph, weight["dtype"], math.prod(weight["shape"]), weight["offset"])
            constants[name] = np.require(flat.reshape(weight["shape"]), requirements="A")  # aligned, as BLAS needs
        self._nodes: list[Node] = []
        for node in plan["nodes"]:
            if node["op"] not in OPERATORS:
                raise ValueError(f"unknown operator {node['op']}")
            node = node | {"run": OPERATORS[node["op"]]}
            if all(name in constants for name in node["inputs"]):
                _run(node, constants)
            else:
                self._nodes.append(node)
        if rewrite:
            self._nodes = rewrite(self._nodes, constants, outputs)
        self._last_use = {name: index for index, node in enumerate(self._nodes) for name in node["inputs"]}
        self._last_use |= dict.fromkeys(outputs, len(self._nodes))
        self._constants = {name: value for name, value in constants.items() if name in self._last_use}

    def __call__(self, tensors: Sequence[np.ndarray]) -> list[np.ndarray]:
        values = self._constants | dict(zip(self._inputs, tensors, strict=True))
        for index, node in enumerate(self._nodes):
            _run(node, values)
            for name in node["inputs"]:
                if self._last_use[name] == index:
                    values.pop(name, None)
        return [values[name] for name in self._outputs]


def _run(node: Node, values: dict[str, Any]) -> None:
    result = node["run"](*(values[name] for name in node["inputs"]), **node["attributes"])
    results = result if isinstance(result, list) else [result]
    values.update(zip(node["outputs"], map(np.asarray, results), strict=False))
