"""Turns a manifest's stages into functions from input tensors to output tensors."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from edgeinfer.errors import EdgeinferError
from edgeinfer.kernels.stages import STAGES
from edgeinfer.runtime.modelfile import ModelFile
from edgeinfer.runtime.numpy_graph import NumpyGraph, Rewrite
from edgeinfer.runtime.score_map import place_head

Stage = Callable[[Sequence[np.ndarray]], Sequence[np.ndarray]]
_KERNELS: dict[str, Callable[..., np.ndarray]] = {**STAGES, "place_head": place_head}


def build_stage(file: ModelFile, stage: dict[str, Any], backend: str, threads: int) -> Stage:
    if stage["kind"] == "onnx":
        graph = file.members[stage["graph"]]
        if backend == "onnxruntime":
            return _onnxruntime_stage(graph, stage["inputs"], stage["outputs"], threads)
        if "numpy_lacks" in stage:
            raise EdgeinferError(f"{file.origin} runs only on ONNX Runtime: {stage['numpy_lacks']}")
        plan, rewrite = json.loads(file.members[stage["plan"]]), _ncnn(threads) if backend == "ncnn" else None
        return NumpyGraph(plan, graph, stage["inputs"], stage["outputs"], rewrite)
    if stage["kind"] != "kernel" or stage["kernel"] not in _KERNELS:
        raise EdgeinferError(f"{file.origin} needs the stage {stage.get('kernel', stage['kind'])!r}: upgrade edgeinfer")
    kernel = _KERNELS[stage["kernel"]]
    arguments = {name: file.array(member) for name, member in stage.get("parameters", {}).items()}
    arguments |= stage.get("options", {})
    return lambda tensors: [kernel(*tensors, **arguments)]


def _ncnn(threads: int) -> Rewrite:
    from edgeinfer.runtime.ncnn_graph import with_ncnn

    return partial(with_ncnn, threads=threads)


@cache
def _share_one_arena() -> None:
    """Each session would otherwise keep its own peak of working memory for good."""
    import onnxruntime

    kind, memory = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    growth = onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1})  # by what is asked for, and not by doubling
    onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", kind, 0, memory), growth)


def _onnxruntime_stage(graph: bytes, inputs: list[str], outputs: list[str], threads: int) -> Stage:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # its errors reach the user as exceptions
    options.enable_mem_pattern = False  # it reserves a second copy of the working memory, and saves no time
    _share_one_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    # Idle workers that spin take CPU time from the printer.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    session.disable_fallback()
    session._model_bytes = None  # kept only for that fallback
    return lambda tensors: session.run(outputs, dict(zip(inputs, tensors, strict=True)))
