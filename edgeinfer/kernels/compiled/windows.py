"""A filter's window as a tuple of vectors, which stays in registers. Every step over its taps is unrolled."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils

from edgeinfer.kernels.compiled.simd import Vector, call, fold, locate, primitive, shuffle


@primitive
def load(typing: Any, array: Any, index: Any, step: Any, lanes: Any, size: Any) -> Any:
    """`size` vectors that start `step` elements apart, from uint8 or float32, as float32. Bounds are not checked."""
    window = types.UniTuple(Vector(types.float32, lanes.literal_value), size.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, _, _ = locate(context, builder, signature, arguments)
        pointer = context.get_value_type(Vector(array.dtype, lanes.literal_value)).as_pointer()
        offsets = (builder.mul(arguments[2], cgutils.intp_t(tap)) for tap in range(window.count))
        taps = [builder.load(builder.bitcast(builder.gep(first, [offset]), pointer), align=1) for offset in offsets]
        if array.dtype == types.uint8:
            taps = [builder.uitofp(tap, context.get_value_type(window.dtype)) for tap in taps]
        if getattr(step, "literal_value", None) == 1 and window.dtype.lanes % 4 == 0:
            # Loads that straddle cache lines are the bottleneck, and one shuffle makes an odd tap from its neighbours.
            count = window.dtype.lanes
            order = [lane - lane % 4 + (1, 2, count + 1, count + 2)[lane % 4] for lane in range(count)]
            for tap in range(1, window.count - 1, 2):
                taps[tap] = shuffle(builder, taps[tap - 1], order, taps[tap + 1])
        return context.make_tuple(builder, window, taps)

    return window(array, index, types.intp, lanes, size), emit


@primitive
def slide(typing: Any, window: Any, newest: Any) -> Any:
    """(*window[1:], newest)"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_tuple(builder, window, [*cgutils.unpack_tuple(builder, arguments[0])[1:], arguments[1]])

    return window(window, window.dtype), emit


@primitive
def blend(typing: Any, window: Any, weights: Any) -> Any:
    """The weighted sum of a float window. `weights` is a symmetric window of single lanes, and its centre is 1."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        taps = cgutils.unpack_tuple(builder, arguments[0])
        total = taps[window.count // 2]
        for tap in range(window.count // 2):
            weight = shuffle(builder, builder.extract_value(arguments[1], tap), [0] * window.dtype.lanes)
            total = call(builder, "fmuladd", builder.fadd(taps[tap], taps[-1 - tap]), weight, total)
        return total

    return window.dtype(window, weights), emit


@primitive
def dots(typing: Any, window: Any, vector: Any) -> Any:
    """The dot product of `vector` with each tap, as one vector. The number of taps is a power of two."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # Sums between whole registers need no shuffles, so they come first.
        width = 8 if vector.lanes % 8 == 0 else vector.lanes
        parts: list[Any] = []
        for tap in cgutils.unpack_tuple(builder, arguments[0]):
            total = None
            for start in range(0, vector.lanes, width):
                a, b = (shuffle(builder, value, range(start, start + width)) for value in (tap, arguments[1]))
                total = builder.fmul(a, b) if total is None else call(builder, "fmuladd", a, b, total)
            parts.append(total)
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [shuffle(builder, first, range(2 * first.type.count), second) for first, second in pairs]
        return fold(builder, parts[0], width, builder.fadd)

    return Vector(vector.element, window.count)(window, vector), emit
