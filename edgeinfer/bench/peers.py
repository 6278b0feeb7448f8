"""Other libraries, each on one thread, if they are installed."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np

SHUFFLENET = "ShuffleNetV2"
_SIDE = 224
_GAIN, _OFFSET = np.array([[0.0171, 0.0175, 0.0174], [2.118, 2.036, 1.804]], np.float32)[..., None, None]  # ImageNet's


def installed(module: str) -> Any:
    """The module, or None. EDGEINFER_BACKEND does not apply to peers."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError):
        return None


def opencv() -> Any:
    if cv2 := installed("cv2"):
        cv2.setNumThreads(1)
    return cv2


def onnx_graph(name: str) -> Callable[..., np.ndarray] | None:
    """A float32 graph from graphs/, fully optimised by ONNX Runtime. benchmarks/kernels_peer_graphs.py writes them."""
    if not (onnxruntime := installed("onnxruntime")):
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = (resources.files("edgeinfer.bench") / "graphs" / f"{name}.onnx").read_bytes()
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    outputs = [output.name for output in session.get_outputs()]
    return lambda **inputs: session.run(outputs, inputs)[0]


class ShuffleNet:
    """PrintGuard's network, ShuffleNetV2 x1.0 at 224 in float32, behind OpenCV's quickest decoding and resizing.

    Its weights are random, so it shows speed and not detection.
    """

    def __init__(self, cv2: Any, network: Callable[..., np.ndarray]) -> None:
        self._cv2, self._network = cv2, network
        self._tensor = np.empty((1, 3, _SIDE, _SIDE), np.float32)

    @classmethod
    def if_installed(cls) -> ShuffleNet | None:
        cv2, network = opencv(), onnx_graph("shufflenet")
        return cls(cv2, network) if cv2 and network else None

    def decode(self, jpeg: bytes) -> np.ndarray:
        return self._cv2.imdecode(np.frombuffer(jpeg, np.uint8), self._cv2.IMREAD_REDUCED_COLOR_4)

    def prepare(self, bgr: np.ndarray) -> np.ndarray:
        self._tensor[0] = self._cv2.split(self._cv2.resize(bgr, (_SIDE, _SIDE)))[::-1]
        self._tensor *= _GAIN
        self._tensor -= _OFFSET
        return self._tensor

    def run(self, tensor: np.ndarray) -> np.ndarray:
        return self._network(image=tensor)

    def judge(self, jpeg: bytes) -> np.ndarray:
        return self.run(self.prepare(self.decode(jpeg)))
