"""From a PyTorch network to a calibrated int8 ONNX graph."""

from __future__ import annotations

import io
import itertools
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import onnx
from onnxruntime import quantization

from edgeinfer_export.packing import OPSET

if TYPE_CHECKING:
    from torch import nn

Feed = dict[str, np.ndarray]
# What follows the pooling is tiny, and int8 would only cost it precision.
WORTH_QUANTIZING = ("Conv", "Relu", "Add", "MaxPool", "Resize")


def _named(example: np.ndarray | Feed) -> Feed:
    return example if isinstance(example, dict) else {"image": example}


def to_onnx(
    network: nn.Module, example: np.ndarray | Feed, outputs: list[str], *, any_size: bool = False
) -> onnx.ModelProto:
    import torch  # `wrap` quantizes without it

    buffer = io.BytesIO()
    axes = {"image": {2: "height", 3: "width"}} if any_size else None
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter is deprecated, but needs no further packages
        torch.onnx.export(
            network.eval(),
            tuple(map(torch.from_numpy, _named(example).values())),
            buffer,  # type: ignore[arg-type]
            input_names=list(_named(example)),
            output_names=outputs,
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


class _Feeds(quantization.CalibrationDataReader):
    def __init__(self, images: Iterable[np.ndarray | Feed]) -> None:
        self._feeds = map(_named, images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def to_int8(
    graph: onnx.ModelProto,
    images: Iterable[np.ndarray | Feed],
    chosen: Callable[[onnx.NodeProto], bool] = lambda node: node.op_type in WORTH_QUANTIZING,
    bytes_from: int | None = None,
) -> onnx.ModelProto:
    """Quantizes the chosen nodes. Weights use seven bits, because x86 without VNNI saturates on eight.

    With `bytes_from`, the image holds bytes less that number, and is quantized to those bytes exactly.
    """
    options: dict[str, object] = {"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.05}
    if bytes_from is not None:
        exact = {"scale": np.array(1, np.float32), "zero_point": np.array(bytes_from, np.uint8)}
        options["TensorQuantOverrides"] = {"image": [exact]}
    # What comes before the first convolution prepares the picture, and needs every level of it.
    nodes = list(itertools.dropwhile(lambda node: node.op_type != "Conv", graph.graph.node))
    # A bias that is added on its own would be squeezed into the range of the activations, and lost.
    constants = {tensor.name for tensor in graph.graph.initializer}
    constants.update(node.output[0] for node in graph.graph.node if node.op_type == "Constant")
    nodes = [node for node in nodes if node.op_type != "Add" or not constants.intersection(node.input)]
    return _rewritten(
        graph,
        quantization.quantize_static,
        calibration_data_reader=_Feeds(images),
        nodes_to_quantize=[node.name for node in nodes if chosen(node)],
        activation_type=quantization.QuantType.QUInt8,
        extra_options=options,
    )


def products_to_int8(graph: onnx.ModelProto) -> onnx.ModelProto:
    """For transformers, whose activations vary too much for a fixed range: each run finds its own."""
    return _rewritten(graph, quantization.quantize_dynamic, op_types_to_quantize=["MatMul"])


def _rewritten(graph: onnx.ModelProto, quantize: Callable[..., None], **options: object) -> onnx.ModelProto:
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(graph, source)
            quantize(
                source, target, per_channel=True, reduce_range=True, weight_type=quantization.QuantType.QInt8, **options
            )
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)
