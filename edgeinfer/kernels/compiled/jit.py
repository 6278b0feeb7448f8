"""How the loops are compiled and cached.

fastmath is off: it would let LLVM reorder sums and drop NaN, and LBP and the votes must match the reference
exactly. A loop that wants a fused multiply-add asks for one.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache


@functools.cache
def _shared_code_digest() -> str:
    folder = Path(__file__).parent
    return hashlib.sha256(
        b"".join((folder / name).read_bytes() for name in ("jit.py", "simd.py", "windows.py", "dots.py"))
    ).hexdigest()


class _ForgivingCache(FunctionCache):
    """A damaged, stale or unwritable cache costs a compilation, never a failed call."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # Numba notices changes to a loop's own file only.
        return super()._index_key(sig, codegen), _shared_code_digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except Exception:  # unpickling what a power cut left can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # Two processes that compile at once can leave one's code under the other's key.
        return compiled if compiled is not None and compiled.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop that Python calls. It releases the GIL, and is cached on disk where that is possible.

    A nested function is compiled for the numbers that it closes over, and gets a symbol and a cache file of its own.
    """
    function.__qualname__ += "".join(f"_{cell.cell_contents}" for cell in function.__closure__ or ())
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError, OSError):  # no cache folder is writable
        dispatcher._cache = _ForgivingCache(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A step of the loops in the same file."""
    return numba.njit(inline="always", error_model="numpy")(function)
