"""Runs a model file's ONNX stages in PyTorch, so that a GPU can put whole batches through it as a teacher.

Int8 layers keep their ranges but do not round, so the answers are near the runtime's and not equal to them.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from edgeinfer.errors import EdgeinferError
from edgeinfer.runtime.model import Model
from edgeinfer.runtime.numpy_graph import weights_of
from edgeinfer.runtime.numpy_ops import OPERATORS


def _conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **settings: Any) -> Tensor:
    top, left, bottom, right = settings.get("pads", [0] * 4)
    padded = F.pad(x, (left, right, top, bottom))
    return F.conv2d(padded, weight, bias, settings.get("strides", 1), groups=settings.get("group", 1))


def _gemm(a: Tensor, b: Tensor, c: Tensor, *, transB: int = 0, **_: Any) -> Tensor:
    return a @ (b.T if transB else b) + c


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": torch.add,
    "Cast": lambda x, *, to: x,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "DequantizeLinear": lambda x, scale, zero: x if x.is_floating_point() else (x - zero) * scale,
    "Div": torch.div,
    "DynamicQuantizeLinear": lambda x: [x, np.float32(1), np.float32(0)],
    "Erf": torch.erf,
    "Gemm": _gemm,
    "LayerNormalization": lambda x, gain, bias, *, epsilon, axis=-1: F.layer_norm(x, gain.shape, gain, bias, epsilon),
    "MatMul": torch.matmul,
    "MatMulInteger": lambda x, weight, zero: x @ weight,
    "MaxPool": lambda x, *, kernel_shape, strides, pads, **_: F.max_pool2d(x, kernel_shape, strides, pads[:2]),
    "Mul": torch.mul,
    "QuantizeLinear": lambda x, scale, zero: x.clamp(-zero * scale, (255 - zero) * scale),  # it stands for ReLU too
    "Relu": torch.relu,
    "Softmax": lambda x, *, axis: x.softmax(axis),
    "Split": lambda x, *, axis, num_outputs: list(x.chunk(num_outputs, axis)),
    "Sub": torch.sub,
    "Transpose": lambda x, *, perm: x.permute(perm),
}
_OF_SHAPES = ("Reshape", "Shape", "Slice")  # the NumPy back end's own work on a tensor too


class TorchGraph:
    """For pictures of one size, since all that does not depend on the pixels is worked out once."""

    def __init__(self, look: Model, device: torch.device) -> None:
        self._look, self._device = look, device
        self._type = torch.bfloat16 if device.type == "cuda" else torch.float32
        self._nodes: list[dict[str, Any]] = []
        self._constants: dict[str, Any] = {}
        self._on_device: dict[str, Tensor] = {}
        for stage in look.file.manifest["stages"]:
            plan, names = json.loads(look.file.members[stage["plan"]]), stage["inputs"] + stage["outputs"]

            def own(name: str, shared: list[str] = names, graph: str = stage["graph"]) -> str:
                return name if name in shared else f"{graph}/{name}"

            weights = weights_of(plan, look.file.members[stage["graph"]])
            self._constants |= {own(name): weight for name, weight in weights.items()}
            for node in plan["nodes"]:
                self._nodes.append(node | {side: list(map(own, node[side])) for side in ("inputs", "outputs")})
        self._last_use = {name: node for node in self._nodes for name in node["inputs"]}

    @torch.no_grad()
    def __call__(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """From uint8 (pictures, height, width, 3) to the logits and the features, each with its channels first."""
        spec = self._look.input
        mean, std = (torch.tensor(values, device=self._device) for values in (spec.mean, spec.std))
        images = pictures.to(self._device)
        images = images if spec.as_bytes else ((images / 255 - mean) / std).to(self._type)
        return torch.vmap(self._one)(images if spec.channels_last else images.permute(0, 3, 1, 2))

    def _one(self, image: Tensor) -> tuple[Tensor, Tensor]:
        values, constants = {self._look.input.name: image[None]}, self._constants
        for node in self._nodes:
            operator, names = node["op"], node["inputs"]
            if all(name in constants for name in node["outputs"]):
                continue
            if operator in _OF_SHAPES or not any(name in values for name in names):
                result = OPERATORS[operator](*(values.get(n, constants.get(n)) for n in names), **node["attributes"])
            elif operator in _ARITHMETIC:
                inputs = (values[name] if name in values else self._constant(name) for name in names)
                result = _ARITHMETIC[operator](*inputs, **node["attributes"])
            else:
                raise EdgeinferError(f"{self._look.file.origin} cannot be distilled: it has the operator {operator}")
            for name, value in zip(node["outputs"], result if isinstance(result, list) else [result], strict=True):
                (values if isinstance(value, Tensor) else constants)[name] = value
            for name in names:
                if self._last_use[name] is node and name not in ("places", "features"):
                    values.pop(name, None)
        return values["places"][0], values["features"][0]

    def _constant(self, name: str) -> Tensor:
        if name not in self._on_device:
            array = np.array(self._constants[name], np.float32)
            self._on_device[name] = torch.from_numpy(array).to(self._device, self._type)
        return self._on_device[name]
