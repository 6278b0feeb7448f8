"""Argument checks. The compiled loops do not check bounds, so everything that they assume is established here."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np

from edgeinfer.errors import EdgeinferError

UINT8, INT8, FLOAT32 = np.dtype(np.uint8), np.dtype(np.int8), np.dtype(np.float32)
CACHE_LINE, _WORTH_ALIGNING = 64, 2**17  # bytes


class KernelArgumentError(EdgeinferError, ValueError):
    """An argument of the wrong shape, type or range."""


def array(name: str, value: Any, dtypes: tuple[np.dtype, ...]) -> np.ndarray:
    if not isinstance(value, np.ndarray):
        raise KernelArgumentError(f"{name} must be a NumPy array, not {type(value).__name__}")
    if value.dtype not in dtypes:
        raise KernelArgumentError(f"{name} must be {' or '.join(map(str, dtypes))}, not {value.dtype}")
    if value.size == 0:
        raise KernelArgumentError(f"{name} is empty: its shape is {value.shape}")
    return value if type(value) is np.ndarray else np.asarray(value)


def image(value: Any, name: str = "image", dtypes: tuple[np.dtype, ...] = (UINT8, FLOAT32)) -> np.ndarray:
    pixels = array(name, value, dtypes)
    if not 2 <= pixels.ndim <= 4:
        raise KernelArgumentError(f"{name} must be (H, W), (H, W, C) or (N, H, W, C), not {pixels.shape}")
    return pixels


def as_batch(pixels: np.ndarray) -> np.ndarray:
    """A view with all four axes, (N, H, W, C)."""
    if pixels.ndim == 2:
        return pixels[None, :, :, None]
    return pixels[None] if pixels.ndim == 3 else pixels


def integer(name: str, value: Any, lowest: int, highest: int) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or not lowest <= value <= highest:
        raise KernelArgumentError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return int(value)


def positive(name: str, value: Any, highest: float = math.inf) -> float:
    is_number = isinstance(value, (int, float, np.integer, np.floating)) and not isinstance(value, bool)
    if not is_number or not 0 < value < highest:
        limit = "" if highest == math.inf else f" and below {highest:g}"
        raise KernelArgumentError(f"{name} must be a number above 0{limit}, not {value!r}")
    return float(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise KernelArgumentError(f"{name} must be true or false, not {value!r}")
    return bool(value)


def numbers(name: str, value: Any, count: int, things: str) -> np.ndarray:
    """`count` float32 numbers, from that many or from one."""
    result = np.empty(count, FLOAT32)
    try:
        result[:] = value
    except (TypeError, ValueError, OverflowError):
        result[:] = np.nan
    if np.count_nonzero(np.isfinite(result)) < count:
        raise KernelArgumentError(f"{name} must be one finite number, or one for each of the {count} {things}")
    return result


def threads(value: Any) -> int:
    # The usual value skips the general check: a small kernel takes only microseconds.
    return 1 if type(value) is int and value == 1 else integer("threads", value, 1, 1024)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that starts on a cache line, if it is large. A vector that straddles two lines costs double."""
    size = math.prod(shape) * dtype.itemsize
    if size < _WORTH_ALIGNING:
        return np.empty(shape, dtype)
    room = np.empty(size + CACHE_LINE, UINT8)
    # `room.ctypes.data` would take five microseconds more.
    return np.ndarray(shape, dtype, room, -ctypes.addressof(ctypes.c_char.from_buffer(room.data)) % CACHE_LINE)


def output(out: Any, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """`out` if the result can be written there, or a new array if it is None."""
    if out is None:
        return aligned(shape, dtype)
    if not isinstance(out, np.ndarray) or out.shape != shape or out.dtype != dtype:
        found = f"{out.dtype} {out.shape}" if isinstance(out, np.ndarray) else type(out).__name__
        raise KernelArgumentError(f"out must be a {dtype} array of shape {shape}, not {found}")
    if not out.flags.carray:
        raise KernelArgumentError("out must be writable, aligned and C-contiguous")
    return out


def _may_overlap(first: np.ndarray, second: np.ndarray) -> bool:
    if first.flags.owndata and second.flags.owndata:
        return first is second
    return np.may_share_memory(first, second)


def contiguous(values: np.ndarray, out: np.ndarray | None) -> np.ndarray:
    """`values`, or a copy if the loops could not read them in order while writing to `out`."""
    flags = values.flags
    usable = flags.c_contiguous and flags.aligned and (out is None or not _may_overlap(values, out))
    return values if usable else values.copy()


def source(values: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """`contiguous`, and always read-only, because Numba would compile a loop again for a writable array."""
    result = contiguous(values, out).view()
    result.setflags(write=False)
    return result
