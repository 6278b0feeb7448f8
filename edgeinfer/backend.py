"""The choice between the fast path (ONNX Runtime and Numba) and the portable one (NumPy alone)."""

from __future__ import annotations

import functools
import importlib
import os

from edgeinfer.errors import EdgeinferError

VARIABLE = "EDGEINFER_BACKEND"


def accelerated_by(module: str) -> bool:
    """Whether to use `module`, "numba" or "onnxruntime". It is imported only if the answer may be yes."""
    choice = os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if choice not in ("auto", "numpy"):
        raise EdgeinferError(f"{VARIABLE} is {choice!r}: use auto or numpy")
    return choice == "auto" and _imports(module)


@functools.cache
def _imports(module: str) -> bool:
    try:
        importlib.import_module(module)
    except (ImportError, OSError):  # llvmlite raises OSError when its shared library is for another machine
        return False
    return True
