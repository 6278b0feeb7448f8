"""Other libraries, each on one thread, if they are installed."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from importlib import resources
from typing import Any

import numpy as np

PLAIN_WAY = "the plain way"
_PAPER_SIDE = 128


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


class PlainWay:
    """OpenCV's decoder and INTER_AREA, then the paper-size Con4ViT in float32. Its weights are arbitrary."""

    def __init__(self, cv2: Any, network: Callable[..., np.ndarray]) -> None:
        self._cv2, self._network = cv2, network

    @classmethod
    def if_installed(cls) -> PlainWay | None:
        cv2, network = opencv(), onnx_graph("con4vit_paper")
        return cls(cv2, network) if cv2 and network else None

    def decode(self, jpeg: bytes) -> np.ndarray:
        return self._cv2.imdecode(np.frombuffer(jpeg, np.uint8), self._cv2.IMREAD_COLOR)

    def prepare(self, bgr: np.ndarray) -> np.ndarray:
        small = self._cv2.resize(bgr, (_PAPER_SIDE, _PAPER_SIDE), interpolation=self._cv2.INTER_AREA)
        return small.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C") / 255

    def run(self, tensor: np.ndarray) -> np.ndarray:
        return self._network(image=tensor)

    def judge(self, jpeg: bytes) -> np.ndarray:
        return self.run(self.prepare(self.decode(jpeg)))
