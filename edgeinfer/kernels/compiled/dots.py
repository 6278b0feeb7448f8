"""int8 dot products, with the best instructions that the CPU has."""

from __future__ import annotations

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from edgeinfer.kernels.compiled.simd import Vector, fold, primitive, shuffle

_ONE_DOT_PRODUCT = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


@primitive
def group_dots(typing: Any, first: Any, second: Any, size: Any) -> Any:
    """The int32 dot product of each run of `size` int8 lanes. `second` must not hold -128."""
    run = size.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        triple, cpu, features = context.codegen().magic_tuple()
        choices = (
            (_has_sdot(triple, cpu, features), 16, _arm_dots_of_four),
            ("+avx2" in features.split(","), 32, _avx2_dots_of_four),
        )
        for is_available, width, dots_of_four in choices:
            if is_available and run % 4 == 0 and first.lanes % width == 0:
                sums = ir.Constant(_integers(32, first.lanes // 4), None)
                for start in range(0, first.lanes, width):
                    operands = (shuffle(builder, value, range(start, start + width)) for value in arguments[:2])
                    sums = _insert(builder, sums, dots_of_four(builder, *operands), start // 4)
                return fold(builder, sums, run // 4, builder.add)
        products = builder.mul(*(builder.sext(value, _integers(16, first.lanes)) for value in arguments[:2]))
        return fold(builder, builder.sext(products, _integers(32, first.lanes)), run, builder.add)

    return Vector(types.int32, first.lanes // run)(first, second, size), emit


def _has_sdot(triple: str, cpu: str, features: str) -> bool:
    """On Linux, LLVM leaves `sdot` out of the CPU's features and infers it from its name. So see what it emits."""
    if not triple.startswith(("aarch64", "arm64")):
        return False
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_ONE_DOT_PRODUCT))


def _arm_dots_of_four(builder: Any, first: Any, second: Any) -> Any:
    """LLVM finds `sdot` by itself only where all lanes end in a single sum."""
    sums = _integers(32, 4)
    return _call(builder, "aarch64.neon.sdot.v4i32.v16i8", sums, ir.Constant(sums, None), first, second)


def _avx2_dots_of_four(builder: Any, first: Any, second: Any) -> Any:
    """AVX2 multiplies unsigned by signed bytes only, so the sign of `first` moves to `second`."""
    is_negative = builder.icmp_signed("<", first, ir.Constant(first.type, None))
    magnitudes = builder.select(is_negative, builder.neg(first), first)
    signed = _call(builder, "x86.avx2.psign.b", first.type, second, first)
    pairs = _call(builder, "x86.avx2.pmadd.ub.sw", _integers(16, 16), magnitudes, signed)
    return _call(builder, "x86.avx2.pmadd.wd", _integers(32, 8), pairs, ir.Constant(pairs.type, [1] * 16))


def _integers(bits: int, lanes: int) -> Any:
    return ir.VectorType(ir.IntType(bits), lanes)


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}"), operands)


def _insert(builder: Any, whole: Any, part: Any, start: int) -> Any:
    lanes, count = range(whole.type.count), part.type.count
    stretched = shuffle(builder, part, (lane % count for lane in lanes))
    order = (len(lanes) + lane if start <= lane < start + count else lane for lane in lanes)
    return shuffle(builder, whole, order, stretched)
