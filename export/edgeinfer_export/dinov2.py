"""DINOv2-small, the backbone of the second look and the classifier, as ONNX graphs for pictures and for patches."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from edgeinfer.files import write_atomically
from edgeinfer.runtime.inputs import ImageInput
from edgeinfer.runtime.patches import PIXELS, POSITIONS
from edgeinfer.sources.images import read_image
from edgeinfer_export.packing import OPSET
from edgeinfer_export.pretrained import IMAGENET_MEAN, IMAGENET_STD, pretrained_weights

PRETRAINED = "facebook/dinov2-small"
PATCH, WIDTH = 14, 384
INPUT = ImageInput("image", 20 * PATCH, 35 * PATCH, PATCH, IMAGENET_MEAN, IMAGENET_STD, bicubic=True)
TAPS = (4, 6, 8)  # the blocks whose outputs describe a patch. The last blocks lose sight of thin strands.
_EMBEDDING = "embeddings.patch_embeddings.projection"
_HEADS, _TRAINED_GRID = 6, 37
_LARGEST_WEIGHT = 63  # seven bits, because x86 without VNNI saturates on eight


class Graph:
    """Collects ONNX nodes. An input is a tensor's name, or a constant."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: Any, outputs: list[str] | None = None, **attributes: Any) -> str:
        outputs = outputs or [f"t{len(self._nodes)}"]
        self._nodes.append(helper.make_node(operator, list(map(self._name, inputs)), outputs, **attributes))
        return outputs[0]

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return self._constants[-1].name

    def finished(self, inputs: dict[str, int | tuple[int, ...]], outputs: list[str]) -> onnx.ModelProto:
        """`inputs` gives each input's shape or, for a picture of any size, its channels."""
        graph = helper.make_graph(
            self._nodes,
            "second_look",
            [
                helper.make_tensor_value_info(
                    name, TensorProto.FLOAT, shape if isinstance(shape, tuple) else (1, shape, "height", "width")
                )
                for name, shape in inputs.items()
            ],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self._constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=8)


def session_of(graph: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])


def float32_backbone(taps: tuple[int, ...]) -> onnx.ModelProto:
    return _Backbone(_weights(), taps, None).for_pictures()


def _weights() -> dict[str, np.ndarray]:
    return {name: value.numpy() for name, value in pretrained_weights(PRETRAINED).items()}


def int8_backbone(pictures: list[np.ndarray], taps: tuple[int, ...] = TAPS) -> onnx.ModelProto:
    """From `image` to `patches`, (1, len(taps) * WIDTH, rows, columns). The pictures show each channel's range."""
    weights = _weights()
    return _Backbone(weights, taps, _ranges(weights, pictures, taps)).for_pictures()


def int8_patch_backbone(pictures: list[np.ndarray], count: int, taps: tuple[int, ...] = TAPS) -> onnx.ModelProto:
    """From the pixels and positions of `count` chosen patches to `patches`, (1, count, len(taps) * WIDTH)."""
    weights = _weights()
    return _Backbone(weights, taps, _ranges(weights, pictures, taps)).for_patches(count)


def position_embeddings() -> np.ndarray:
    return _weights()["embeddings.position_embeddings"][0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, WIDTH)


def _ranges(weights: dict[str, np.ndarray], pictures: list[np.ndarray], taps: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Samples of what each linear layer reads."""
    (exact := _Backbone(weights, taps, None)).for_pictures()
    session = session_of(exact.graph.finished({"image": 3}, list(exact.quantizable.values())))
    runs = [[x[0] for x in session.run(None, {"image": INPUT.at_size(rgb, (16 * PATCH,) * 2)})] for rgb in pictures]
    return dict(zip(exact.quantizable, map(np.concatenate, zip(*runs, strict=True)), strict=True))


class Describer:
    """Runs a backbone for training, and keeps its answers as bytes."""

    STEP = 1 / 12  # features stay within about 10 of zero

    def __init__(self, graph: onnx.ModelProto) -> None:
        self.graph, self.session = graph, session_of(graph)
        self.name = hashlib.sha1(graph.SerializeToString(), usedforsecurity=False).hexdigest()[:10]

    def patches(self, rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """int8 (rows, columns, channels), in units of STEP."""
        features = self.session.run(None, {"image": INPUT.at_size(rgb, size)})[0][0].transpose(1, 2, 0)
        return self.as_bytes(features)

    @classmethod
    def as_bytes(cls, features: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.clip(np.rint(features / cls.STEP), -127, 127), np.int8)


def cached_describer(pictures: Sequence[Path], cache: Path) -> Describer:
    """Quantized on a few of the pictures, once for a cache, since all that is cached there depends on it."""
    if not (file := cache / "backbone.onnx").exists():
        graph = int8_backbone([read_image(path) for path in pictures[:: max(1, len(pictures) // 16)]])
        write_atomically(file, graph.SerializeToString())
    return Describer(onnx.load(file))


class _Backbone:
    def __init__(
        self, weights: dict[str, np.ndarray], taps: tuple[int, ...], samples: dict[str, np.ndarray] | None
    ) -> None:
        """With `samples` of what each linear layer reads, those layers are int8."""
        self.graph, self._weights, self._taps, self._samples = Graph(), weights, taps, samples
        self.quantizable: dict[str, str] = {}

    def for_pictures(self) -> onnx.ModelProto:
        add = self.graph.add
        patches = add("Conv", "image", *self._pair(_EMBEDDING), strides=[PATCH] * 2)
        grid = add("Shape", patches, start=2)
        x = add("Transpose", add("Reshape", add("Add", patches, self._positions(grid)), [1, WIDTH, -1]), perm=[0, 2, 1])
        x = add("Transpose", self._encoded(x), perm=[0, 2, 1])
        add("Reshape", x, add("Concat", [1, -1], grid, axis=0), outputs=["patches"])
        return self.graph.finished({"image": 3}, ["patches"])

    def for_patches(self, count: int) -> onnx.ModelProto:
        add, (weight, bias) = self.graph.add, self._pair(_EMBEDDING)
        x = add("Add", add("MatMul", PIXELS, weight.transpose(2, 3, 1, 0).reshape(-1, WIDTH)), bias)
        self._encoded(add("Add", x, POSITIONS), ["patches"])
        return self.graph.finished({PIXELS: (1, count, 3 * PATCH**2), POSITIONS: (1, count, WIDTH)}, ["patches"])

    def _encoded(self, x: str, outputs: list[str] | None = None) -> str:
        add, weights = self.graph.add, self._weights
        first = weights["embeddings.cls_token"] + weights["embeddings.position_embeddings"][:, :1]
        x, tapped = add("Concat", first, x, axis=1), []
        for block in range(max(self._taps)):
            x = self._feed_forward(self._attend(x, f"encoder.layer.{block}"), f"encoder.layer.{block}")
            if block + 1 in self._taps:
                tapped.append(self._normed(x))
        return add("Slice", add("Concat", *tapped, axis=2), [1], [2**31], [1], outputs=outputs)

    def _positions(self, grid: str) -> str:
        """The trained positions, interpolated linearly to this picture's rows and columns."""
        add = self.graph.add
        table = self._weights["embeddings.position_embeddings"][0, 1:].T.reshape(WIDTH, _TRAINED_GRID, _TRAINED_GRID)
        step = np.abs(table).max((1, 2), keepdims=True) / 127
        shares = []
        for axis in (0, 1):
            count = add("Cast", add("Gather", grid, axis), to=TensorProto.FLOAT)
            centres = add("Mul", add("Range", 0.5, count, 1.0), add("Div", float(_TRAINED_GRID), count))
            centres = add("Unsqueeze", add("Clip", centres, 0.5, _TRAINED_GRID - 0.5), [1 - axis])
            trained = np.expand_dims(np.arange(_TRAINED_GRID) + 0.5, axis)
            shares.append(add("Relu", add("Sub", 1.0, add("Abs", add("Sub", centres, trained)))))
        stored = add("Mul", add("Cast", np.rint(table / step).astype(np.int8), to=TensorProto.FLOAT), step)
        return add("MatMul", add("MatMul", shares[0], stored), shares[1])

    def _attend(self, x: str, block: str) -> str:
        add, parts = self.graph.add, [f"{block}.attention.attention.{part}" for part in ("query", "key", "value")]
        weight, bias = (np.concatenate(pieces) for pieces in zip(*map(self._pair, parts), strict=True))
        out, out_bias = self._scaled(f"{block}.attention.output.dense", f"{block}.layer_scale1")
        _, spread = self._balance(f"{block}.attended", out)
        gain = np.concatenate([np.full(WIDTH, (WIDTH / _HEADS) ** -0.5), np.ones(WIDTH), 1 / spread])
        mixed = self._normed_linear(x, f"{block}.norm1", weight * gain[:, None], bias * gain)
        heads = add("Transpose", add("Reshape", mixed, [-1, 3, _HEADS, WIDTH // _HEADS]), perm=[1, 2, 0, 3])
        query, key, value = (f"{block}.{part}" for part in "qkv")
        add("Split", heads, outputs=[query, key, value], axis=0)
        shares = add("Softmax", add("MatMul", query, add("Transpose", key, perm=[0, 1, 3, 2])), axis=-1)
        attended = add("Reshape", add("Transpose", add("MatMul", shares, value), perm=[0, 2, 1, 3]), [1, -1, WIDTH])
        return add("Add", x, self._linear(attended, f"{block}.attended", out * spread, out_bias))

    def _feed_forward(self, x: str, block: str) -> str:
        add = self.graph.add
        hidden = self._normed_linear(x, f"{block}.norm2", *self._pair(f"{block}.mlp.fc1"))
        gelu = add("Mul", add("Mul", hidden, add("Add", add("Erf", add("Div", hidden, 2**0.5)), 1.0)), 0.5)
        weight, bias = self._scaled(f"{block}.mlp.fc2", f"{block}.layer_scale2")
        _, spread = self._balance(f"{block}.hidden", weight)
        return add("Add", x, self._linear(add("Mul", gelu, 1 / spread), f"{block}.hidden", weight * spread, bias))

    def _normed_linear(self, x: str, norm: str, weight: np.ndarray, bias: np.ndarray) -> str:
        gain, shift = self._pair(norm)
        weight, bias = weight * gain, bias + weight @ shift
        centre, spread = self._balance(norm, weight, centred=True)
        return self._linear(self._normed(x, centre, spread), norm, weight * spread, bias + weight @ centre)

    def _normed(self, x: str, centre: Any = 0.0, spread: Any = 1.0) -> str:
        ones = np.ones(WIDTH)
        return self.graph.add("LayerNormalization", x, ones / spread, -ones * centre / spread, epsilon=1e-6)

    def _balance(self, name: str, weight: np.ndarray, centred: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A few channels are far larger than the rest. Half of that is moved into the weights, as in SmoothQuant."""
        if self._samples is None:
            return np.zeros(weight.shape[1]), np.ones(weight.shape[1])
        centre = self._samples[name].mean(0) * centred
        reach = np.abs(self._samples[name] - centre).max(0)
        pull = np.sqrt(np.square(weight / np.abs(weight).max(1, keepdims=True)).mean(0))
        return centre, np.sqrt(np.maximum(reach, 0.2 * np.median(reach)) / np.maximum(pull, 0.05 * pull.mean()))

    def _linear(self, x: str, name: str, weight: np.ndarray, bias: np.ndarray) -> str:
        add = self.graph.add
        self.quantizable[name] = x
        if self._samples is None:
            return add("Add", add("MatMul", x, weight.T), bias)
        step = np.abs(weight).max(1) / _LARGEST_WEIGHT
        whole = np.rint(weight.T / step)
        levels, scale, zero = (f"{name}.{part}" for part in ("levels", "scale", "zero"))
        add("DynamicQuantizeLinear", x, outputs=[levels, scale, zero])
        product = add("Cast", add("MatMulInteger", levels, whole.astype(np.int8), zero), to=TensorProto.FLOAT)
        return add("Add", add("Mul", product, add("Mul", scale, step)), bias)

    def _scaled(self, layer: str, scale: str) -> tuple[np.ndarray, np.ndarray]:
        (weight, bias), gain = self._pair(layer), self._weights[f"{scale}.lambda1"]
        return weight * gain[:, None], bias * gain

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
