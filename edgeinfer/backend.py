"""The choice of back end: ONNX Runtime and Numba on 64 bits, ncnn on 32, and NumPy alone where those do not load."""

from __future__ import annotations

import functools
import importlib
import os

from edgeinfer.errors import EdgeinferError

VARIABLE = "EDGEINFER_BACKEND"
_ALLOWED = {"auto": ("onnxruntime", "numba", "ncnn"), "ncnn": ("ncnn",), "numpy": ()}


def chosen() -> str:
    """What runs a model's graphs."""
    found = next((module for module in ("onnxruntime", "ncnn") if accelerated_by(module)), "numpy")
    if _choice() == "ncnn" != found:
        raise EdgeinferError(f"{VARIABLE} is 'ncnn', which does not load: run `pip install ncnn`, or unset it")
    return found


def accelerated_by(module: str) -> bool:
    """Whether to use `module`: "numba", "onnxruntime" or "ncnn". It is imported only if the answer may be yes."""
    return module in _ALLOWED[_choice()] and _imports(module)


def _choice() -> str:
    choice = os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if choice not in _ALLOWED:
        raise EdgeinferError(f"{VARIABLE} is {choice!r}: use auto, ncnn or numpy")
    return choice


@functools.cache
def _imports(module: str) -> bool:
    try:
        importlib.import_module(module)
    except (ImportError, OSError):  # llvmlite raises OSError when its shared library is for another machine
        return False
    return True
