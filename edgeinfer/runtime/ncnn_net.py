"""A few of ncnn's layers in a row, called like a function. The numbers are those of ncnn's operator reference."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import ncnn
import numpy as np

_FLOAT32_TAG, _INT8_TAG = struct.pack("<I", 0), struct.pack("<I", 0x000D4B38)
_ADD, _MULTIPLY, _ROUND, _CLIPPED = 0, 2, 18, 3
_POOL = ncnn.PoolAllocator()  # every net would otherwise keep working memory of its own


@dataclass(frozen=True)
class NcnnLayer:
    kind: str
    settings: Mapping[int, float | tuple[float, ...]] = field(default_factory=dict)
    weights: Sequence[bytes | np.ndarray] = ()
    takes_another_input: bool = False


def convolution(
    weight: np.ndarray,
    bias: np.ndarray,
    strides: Sequence[int],
    pads: Sequence[int],
    dilations: Sequence[int],
    group: int,
    limits: tuple[float, float] | None,
) -> NcnnLayer:
    """The arguments are in ONNX's order. The result is clipped to `limits`."""
    numbers = (0, 11, 1, 13, 3, 14, 4, 16, 15, 12, 2, 5, 6, 7)
    values = (len(weight), *weight.shape[2:], *strides, *pads, *dilations, 1, weight.size, group)
    settings: dict[int, float | tuple[float, ...]] = dict(zip(numbers, values, strict=True))
    if limits:
        settings |= {9: _CLIPPED, 10: limits}
    return NcnnLayer("ConvolutionDepthWise" if group > 1 else "Convolution", settings, (_FLOAT32_TAG, weight, bias))


def linear(weight: np.ndarray, bias: np.ndarray) -> NcnnLayer:
    """Rows times (inputs, outputs)."""
    settings = {5: 1, 6: 1, 8: weight.shape[1], 9: len(weight), 10: 4}
    return NcnnLayer("Gemm", settings, (_FLOAT32_TAG, weight, _FLOAT32_TAG, bias))


def int8_linear(weight: np.ndarray, steps: np.ndarray) -> NcnnLayer:
    """Rows times (inputs, outputs) times `steps`. The rows are rounded to int8, with their largest value as 127."""
    settings = {3: 1, 4: 1, 6: 1, 7: weight.shape[1], 9: len(weight), 10: -1, 14: 1, 18: 2}
    return NcnnLayer("Gemm", settings, (_INT8_TAG, weight.T, bytes(-weight.size % 4), 1 / steps))


def layer_norm(gain: np.ndarray, shift: np.ndarray, epsilon: float) -> NcnnLayer:
    return NcnnLayer("LayerNorm", {0: gain.size, 1: float(epsilon), 2: 1}, (gain, shift))


def plus(amount: float) -> NcnnLayer:
    return NcnnLayer("BinaryOp", {0: _ADD, 1: 1, 2: float(amount)})


def each_column_times(factors: np.ndarray) -> list[NcnnLayer]:
    row = NcnnLayer("MemoryData", {0: factors.size, 1: 1}, (factors,))
    return [row, NcnnLayer("BinaryOp", {0: _MULTIPLY})]


ROUND = NcnnLayer("UnaryOp", {0: _ROUND})
RELU = NcnnLayer("ReLU")
GELU = NcnnLayer("GELU")
SOFTMAX = NcnnLayer("Softmax", {0: -1, 1: 1})
WITHIN_INT8 = NcnnLayer("Clip", {0: -127.0, 1: 127.0})
PLUS_INPUT = NcnnLayer("BinaryOp", {0: _ADD}, takes_another_input=True)
TIMES_INPUT = NcnnLayer("BinaryOp", {0: _MULTIPLY}, takes_another_input=True)
PRODUCT = NcnnLayer("MatMul", takes_another_input=True)


class NcnnNet:
    """Holds the GIL while it runs, as ncnn's binding does, so keep each one short."""

    def __init__(self, layers: Sequence[NcnnLayer], threads: int) -> None:
        lines, self._inputs, self._output = ["Input in0 0 1 in0"], ["in0"], "in0"
        reads = [self._output]
        for number, layer in enumerate(layers):
            name, settings = f"out{number}", " ".join(map(_written, layer.settings.items()))
            if layer.kind == "MemoryData":  # a constant for the next layer
                lines.append(f"{layer.kind} {name} 0 1 {name} {settings}")
                reads.append(name)
                continue
            if layer.takes_another_input:
                self._inputs.append(other := f"in{len(self._inputs)}")
                lines.append(f"Input {other} 0 1 {other}")
                reads.append(other)
            lines.append(f"{layer.kind} {name} {len(reads)} 1 {' '.join(reads)} {name} {settings}")
            self._output, reads = name, [name]
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads, options.openmp_blocktime = threads, 0  # idle workers that spin take the printer's time
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = False
        options.use_winograd63_convolution = False  # its weights are seven times as large
        if self._net.load_param_mem("\n".join(["7767517", f"{len(lines)} {len(lines)}", *lines, ""])):
            raise ValueError("ncnn refuses a layer")
        parts = (part for layer in layers for part in layer.weights)
        self._net.load_model_mem(b"".join(part if isinstance(part, bytes) else part.tobytes() for part in parts))

    def __call__(self, *tensors: np.ndarray) -> np.ndarray:
        """The caller checks the shapes: ncnn reads past the end of a tensor that is too small."""
        with self._net.create_extractor() as run:
            run.set_blob_allocator(_POOL)
            run.set_workspace_allocator(_POOL)
            for name, tensor in zip(self._inputs, tensors, strict=True):
                run.input(name, _copied(tensor))
            if status := run.extract(self._output, result := ncnn.Mat()):
                raise ValueError(f"ncnn failed with the status {status}")
            array = result.numpy().copy()  # so that nothing outlives the pool
            result.release()
        _POOL.clear()
        return array


def _copied(tensor: np.ndarray) -> ncnn.Mat:
    """A Mat made from an array would only point at it, and layers expect ncnn's own alignment and padding."""
    mat = ncnn.Mat(tensor.shape[::-1], allocator=_POOL)
    mat.numpy()[...] = tensor
    return mat


def _written(setting: tuple[int, float | tuple[float, ...]]) -> str:
    number, value = setting
    if isinstance(value, tuple):
        return f"{-23300 - number}={len(value)},{','.join(f'{one:.8e}' for one in value)}"
    return f"{number}={value:.8e}" if isinstance(value, float) else f"{number}={value}"
