"""A vector type for Numba, so that the loops state their SIMD instead of hoping for it.

A vector has any constant number of lanes; LLVM splits it over NEON or AVX registers. Operators work lane by lane, keep
the element type (integers wrap), and spread a scalar operand over the lanes. Arrays are indexed flat, and must be
C-contiguous. These functions can be called from compiled code only.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CACHE_LINE = 64  # bytes. Numba aligns arrays to half of it, and a vector that straddles two costs twice as much
HAS_WIDE_REGISTERS = binding.get_process_triple().startswith("x86") and binding.get_host_cpu_features().get("avx512bw")
_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        self.is_float = isinstance(element, types.Float)
        self.is_signed = getattr(element, "signed", False)
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.element).get_value_type(), vector.lanes))


def primitive(define: Callable[..., Any]) -> Any:
    """`define` takes the arguments' types, and returns a signature and the function that emits the instructions."""
    return intrinsic(prefer_literal=True)(define)


def shuffle(builder: Any, vector: Any, lanes: Iterable[int], second: Any = None) -> Any:
    order = list(lanes)
    mask = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(vector, vector if second is None else second, mask)


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    scalar = context.cast(builder, value, kind, vector.element)
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT32(0))
    return shuffle(builder, single, [0] * vector.lanes)


def call(builder: Any, name: str, *operands: Any) -> Any:
    """Call an LLVM intrinsic whose result has the type of its first operand."""
    kind = operands[0].type
    signature = ir.FunctionType(kind, [operand.type for operand in operands])
    name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


# Memory


def locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """For the arguments (array, index, ...): the element's address, its index, and the array's size."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(array.data, [index]), index, array.nitems


def _copy_lanes(context: Any, builder: Any, target: Any, source: Any, count: Any, vector: Vector) -> None:
    count = builder.select(builder.icmp_signed(">", count, count.type(0)), count, count.type(0))
    cgutils.raw_memcpy(builder, target, source, count, vector.element.bitwidth // 8)


@primitive
def load_unchecked(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` elements from `index` on. The caller has padded the array so that they exist."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, _, _ = locate(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, context.get_value_type(vector).as_pointer()), align=1)

    return vector(array, index, lanes), emit


@primitive
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    """`lanes` elements from `index` on. Those past the array's end are zero."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, index, size = locate(context, builder, signature, arguments)
        kind = context.get_value_type(vector)
        spare = cgutils.alloca_once(builder, kind)
        is_short = builder.icmp_signed(">", index, builder.sub(size, size.type(vector.lanes)))
        with builder.if_else(is_short, likely=False) as (short, whole):
            with short:
                builder.store(ir.Constant(kind, None), spare)
                _copy_lanes(context, builder, spare, address, builder.sub(size, index), vector)
                padded = builder.load(spare), builder.block
            with whole:
                direct = builder.load(builder.bitcast(address, kind.as_pointer()), align=1), builder.block
        result = builder.phi(kind)
        result.add_incoming(*padded)
        result.add_incoming(*direct)
        return result

    return vector(array, index, lanes), emit


@primitive
def store_unchecked(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write every lane from `index` on. The caller has padded the array so that they fit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, _, _ = locate(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, arguments[2].type.as_pointer()), align=1)

    return (types.none(array, index, vector), emit) if array.dtype == vector.element else None


@primitive
def store(typing: Any, array: Any, index: Any, vector: Any, room: Any) -> Any:
    """Write at most `room` lanes from `index` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, _, _ = locate(context, builder, signature, arguments)
        value, count = arguments[2:]
        spare = cgutils.alloca_once(builder, value.type)
        with builder.if_else(builder.icmp_signed("<", count, count.type(vector.lanes)), likely=False) as (short, whole):
            with short:
                builder.store(value, spare)
                _copy_lanes(context, builder, address, spare, count, vector)
            with whole:
                builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)

    return (types.none(array, index, vector, types.intp), emit) if array.dtype == vector.element else None


@primitive
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start bringing an element's line into the cache. An index past the array's end does no harm."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, _, _ = locate(context, builder, signature, arguments)
        operands = [builder.bitcast(address, cgutils.voidptr_t), _INT32(0), _INT32(3), _INT32(1)]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), operands)

    return types.none(array, index), emit


# Lane by lane

# The builder's method for floats, signed integers and unsigned integers.
_INSTRUCTIONS = {
    (operator.add, operator.iadd): ("fadd", "add", "add"),
    (operator.sub, operator.isub): ("fsub", "sub", "sub"),
    (operator.mul, operator.imul): ("fmul", "mul", "mul"),
    (operator.truediv,): ("fdiv", None, None),
    (operator.or_, operator.ior): (None, "or_", "or_"),
    (operator.and_,): (None, "and_", "and_"),
    (operator.xor,): (None, "xor", "xor"),
    (operator.lshift,): (None, "shl", "shl"),
    (operator.rshift,): (None, "ashr", "lshr"),
}
_COMPARISONS = {operator.ge: ">=", operator.gt: ">", operator.le: "<="}


def _define_operator(function: Any, methods: tuple[str | None, ...], symbol: str | None = None) -> None:
    def result_type(left: Any, right: Any) -> Vector | None:
        vectors = {operand for operand in (left, right) if isinstance(operand, Vector)}
        if len(vectors) != 1:
            return None
        vector = vectors.pop()
        return Vector(types.boolean, vector.lanes) if symbol else vector

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = [_spread(context, builder, *pair, vector) for pair in zip(arguments, signature.args, strict=True)]
        method = getattr(builder, str(methods[0 if vector.is_float else 1 if vector.is_signed else 2]))
        return method(symbol, *operands) if symbol else method(*operands)

    type_callable(function)(lambda context: result_type)
    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(function, *kinds)(emit)


for _functions, _methods in _INSTRUCTIONS.items():
    for _function in _functions:
        _define_operator(_function, _methods)
for _function, _symbol in _COMPARISONS.items():
    _define_operator(_function, ("fcmp_ordered", "icmp_signed", "icmp_unsigned"), _symbol)


def _lanewise(instructions: Callable[..., Any], *kinds: Any) -> Any:
    """The definition of an operation whose result has the type of its first vector operand."""
    vector = next(kind for kind in kinds if isinstance(kind, Vector) and kind.element != types.boolean)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, kinds, strict=True)
        return instructions(builder, *(_spread(context, builder, *pair, vector) for pair in pairs))

    return vector(*kinds), emit


@primitive
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once where the CPU can."""
    return _lanewise(lambda builder, *operands: call(builder, "fmuladd", *operands), a, b, c)


@primitive
def sqrt(typing: Any, vector: Any) -> Any:
    return _lanewise(lambda builder, value: call(builder, "sqrt", value), vector)


@primitive
def absolute(typing: Any, vector: Any) -> Any:
    return _lanewise(lambda builder, value: call(builder, "fabs", value), vector)


@primitive
def rint(typing: Any, vector: Any) -> Any:
    return _lanewise(lambda builder, value: call(builder, "rint", value), vector)


@primitive
def count_ones(typing: Any, vector: Any) -> Any:
    return _lanewise(lambda builder, value: call(builder, "ctpop", value), vector)


@primitive
def average(typing: Any, first: Any, second: Any) -> Any:
    """(first + second + 1) // 2 for bytes, without overflow."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(ir.IntType(16), first.lanes)
        a, b = (builder.zext(value, wide) for value in arguments)
        ones = ir.Constant(wide, [1] * first.lanes)
        return builder.trunc(builder.lshr(builder.add(builder.add(a, b), ones), ones), arguments[0].type)

    return first(first, second), emit


@primitive
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    return _lanewise(lambda builder, *operands: builder.select(*operands), mask, chosen, otherwise)


@primitive
def full(typing: Any, lanes: Any, value: Any, dtype: Any) -> Any:
    vector = Vector(dtype.dtype, lanes.literal_value)
    return vector(lanes, value, dtype), lambda context, builder, _, args: _spread(
        context, builder, args[1], value, vector
    )


@primitive
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Like astype. A float must be in the integer type's range."""
    result = Vector(dtype.dtype, vector.lanes)
    widens = result.element.bitwidth > vector.element.bitwidth
    if vector.is_float:
        method = ("fpext" if widens else "fptrunc") if result.is_float else "fptosi"
    elif result.is_float:
        method = "sitofp" if vector.is_signed else "uitofp"
    else:
        method = ("sext" if vector.is_signed else "zext") if widens else "trunc"

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, method)(arguments[0], context.get_value_type(result))

    return result(vector, dtype), emit


@primitive
def reinterpret(typing: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another element type."""
    result = Vector(dtype.dtype, vector.lanes * vector.element.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


# Across lanes


def _rearranged(order: Iterable[int], vector: Vector, *others: Any) -> Any:
    lanes = list(order)
    return Vector(vector.element, len(lanes))(vector, *others), lambda _, builder, __, args: shuffle(
        builder, args[0], lanes
    )


@primitive
def repeat(typing: Any, vector: Any, times: Any) -> Any:
    """a b -> a a b b"""
    count = times.literal_value
    return _rearranged((lane // count for lane in range(vector.lanes * count)), vector, times)


@primitive
def tile(typing: Any, vector: Any, times: Any) -> Any:
    """a b -> a b a b"""
    return _rearranged(list(range(vector.lanes)) * times.literal_value, vector, times)


@primitive
def every(typing: Any, vector: Any, step: Any) -> Any:
    """vector[::step]"""
    return _rearranged(range(0, vector.lanes, step.literal_value), vector, step)


@primitive
def join(typing: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return shuffle(builder, arguments[0], range(2 * first.lanes), arguments[1])

    return (Vector(first.element, 2 * first.lanes)(first, second), emit) if first == second else None


def fold(builder: Any, value: Any, size: int, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine each run of `size` lanes into one. Neighbours go first, which NEON and AVX do in one instruction."""
    if size == 8 and value.type.count % 64 == 0:
        # AVX pairs neighbours within each half of a register, so follow that order and cross the halves only once.
        for _ in range(2):
            evens = [start + lane for start in range(0, value.type.count, 16) for lane in (0, 2, 8, 10, 4, 6, 12, 14)]
            value = combine(shuffle(builder, value, evens), shuffle(builder, value, (lane + 1 for lane in evens)))
        lows = [lane for lane in range(value.type.count) if lane % 8 < 4]
        return combine(shuffle(builder, value, lows), shuffle(builder, value, (lane + 4 for lane in lows)))
    while size > 1:
        step = size if size % 2 else 2
        parts = [shuffle(builder, value, range(first, value.type.count, step)) for first in range(step)]
        value, size = functools.reduce(combine, parts), size // step
    return value


@primitive
def group_sums(typing: Any, vector: Any, size: Any) -> Any:
    """The sum of each run of `size` lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return fold(builder, arguments[0], size.literal_value, builder.fadd if vector.is_float else builder.add)

    return Vector(vector.element, vector.lanes // size.literal_value)(vector, size), emit


@primitive
def group_maxima(typing: Any, vector: Any, size: Any) -> Any:
    """The largest of each run of `size` integer lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return fold(builder, arguments[0], size.literal_value, functools.partial(call, builder, "smax"))

    return Vector(vector.element, vector.lanes // size.literal_value)(vector, size), emit


@primitive
def total(typing: Any, vector: Any) -> Any:
    """The sum of all float lanes, in any order."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        name = f"llvm.vector.reduce.fadd.v{kind.count}{kind.element.intrinsic_name}"
        add = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind.element, [kind.element, kind]), name)
        return builder.call(add, [kind.element(-0.0), arguments[0]], fastmath=("reassoc",))

    return vector.element(vector), emit
