"""SIMD primitives, written as in `machine`. Addresses are in bytes.

The vectors are LLVM's portable ones, which it splits to fit the processor's
registers, so the same kernels serve AVX2, AVX-512 and Arm.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from ..arrays import Array
from .jit import Function, call_intrinsic, primitive
from .machine import floats, indices

LANES = 16  # One cache line of float32.
OCTET = 8

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_FLOAT_OCTET, _INT_OCTET = ir.VectorType(_FLOAT, OCTET), ir.VectorType(_INT32, OCTET)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_vector = _VectorType("skboltz_vector")


def _emit_load(builder: Any, address: Any, kind: ir.Type = _VECTOR) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=4)


def _emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=4)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), None)
    single = builder.insert_element(empty, value, _INT32(0))
    return _shuffle(builder, single, empty, [0] * width)


@primitive(_emit_load, _vector, types.int64)
def load(address: int) -> Array:
    return np.array(floats(address)[:LANES], np.float32)


@primitive(_emit_store, types.void, types.int64, _vector)
def store(address: int, values: Array) -> None:
    np.ctypeslib.as_array(floats(address), (LANES,))[:] = values


def _emit_add_scaled(builder: Any, total: Any, scale: Any, values: Any) -> Any:
    scales = _splat(builder, scale, LANES)
    name = f"llvm.fmuladd.v{LANES}f32"
    return call_intrinsic(builder, name, _VECTOR, scales, values, total)


@primitive(_emit_add_scaled, _vector, _vector, types.float32, _vector)
def add_scaled(total: Array, scale: float, values: Array) -> Array:
    return total + scale * values


@primitive(lambda builder, value: _splat(builder, value, LANES), _vector, types.float32)
def splat(value: Any) -> Array:
    return np.full(LANES, value, np.float32)


def _of_two(emit: Callable[..., Any]) -> Callable[[Function], Function]:
    return primitive(emit, _vector, _vector, _vector)


@_of_two(ir.IRBuilder.fadd)
def plus(a: Array, b: Array) -> Any:
    return a + b


@_of_two(ir.IRBuilder.fsub)
def minus(a: Array, b: Array) -> Any:
    return a - b


@_of_two(ir.IRBuilder.fmul)
def times(a: Array, b: Array) -> Any:
    return a * b


@_of_two(ir.IRBuilder.fdiv)
def over(a: Array, b: Array) -> Any:
    return a / b


@_of_two(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
def larger(a: Array, b: Array) -> Array:
    return np.where(a > b, a, b)


@_of_two(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<=", a, b), a.type))
def at_most(a: Array, b: Array) -> Any:
    """Give 1 where the first is at most the second, and 0 elsewhere."""
    return (a <= b).astype(np.float32)


def _emit_transpose(
    builder: Any, target: Any, target_stride: Any, source: Any, source_stride: Any
) -> None:
    def line(address: Any, stride: Any, index: int) -> Any:
        return builder.add(address, builder.mul(stride, _INT64(index)))

    rows = [
        _emit_load(builder, line(source, source_stride, index), _FLOAT_OCTET)
        for index in range(OCTET)
    ]
    # Swap the off-diagonal corners of every square of side 2, then 4, then 8.
    for half in (1, 2, 4):
        upper = [j + OCTET - half if j & half else j for j in range(OCTET)]
        lower = [j + OCTET if j & half else j + half for j in range(OCTET)]
        rows = [
            _shuffle(builder, rows[i & ~half], rows[i | half], order)
            for i in range(OCTET)
            for order in [lower if i & half else upper]
        ]
    for index, row in enumerate(rows):
        _emit_store(builder, line(target, target_stride, index), row)


@primitive(_emit_transpose, types.void, *[types.int64] * 4)
def transpose_octets(
    target: int, target_stride: int, source: int, source_stride: int
) -> None:
    """Transpose a square of eight by eight."""
    for i in range(OCTET):
        line = floats(target + i * target_stride)
        for j in range(OCTET):
            line[j] = floats(source + j * source_stride)[i]


def _set_bits_table(module: Any) -> Any:
    """Get a constant that lists, for each byte, the positions of its set bits."""
    name = "skboltz_set_bits"
    if name not in module.globals:
        rows = [[j for j in range(OCTET) if byte >> j & 1] for byte in range(256)]
        data = bytearray(b"".join(bytes(row).ljust(OCTET, b"\0") for row in rows))
        kind = ir.ArrayType(ir.IntType(8), len(data))
        table = ir.GlobalVariable(module, kind, name)
        table.initializer = ir.Constant(kind, data)
        table.linkage, table.global_constant, table.align = "internal", True, OCTET
    return module.globals[name]


def _emit_list_nonzero(builder: Any, target: Any, source: Any, first: Any) -> Any:
    values = _emit_load(builder, source, _FLOAT_OCTET)
    nonzero = builder.fcmp_unordered("!=", values, ir.Constant(_FLOAT_OCTET, None))
    byte = builder.zext(builder.bitcast(nonzero, ir.IntType(OCTET)), _INT64)
    entry = ir.VectorType(ir.IntType(8), OCTET)
    table = builder.bitcast(_set_bits_table(builder.module), entry.as_pointer())
    positions = builder.zext(builder.load(builder.gep(table, [byte])), _INT_OCTET)
    shift = _splat(builder, builder.trunc(first, _INT32), OCTET)
    _emit_store(builder, target, builder.add(positions, shift))
    return builder.ctpop(byte)


@primitive(_emit_list_nonzero, types.int64, *[types.int64] * 3)
def list_nonzero(target: int, source: int, first: int) -> int:
    """List which of eight values are not zero, numbered from ``first``; count them.

    All eight places at ``target`` may be overwritten.
    """
    positions = [first + j for j in range(OCTET) if floats(source)[j] != 0]
    for place, position in enumerate(positions):
        indices(target)[place] = position
    return len(positions)


def _exp_emitter(dtype: type[np.floating], degree: int) -> Callable[..., Any]:
    """Emit exp as a polynomial: unlike a library call, a loop over it vectorises."""
    limits = np.finfo(dtype)
    integer = ir.IntType(limits.bits)
    rounder = 1.5 * 2.0**limits.nmant  # Adding this leaves an integer in the low bits.
    log2_head = 0.693145751953125  # Short, so that its multiples are exact.

    def emit(builder: Any, x: Any) -> Any:
        real = x.type

        def fma(a: Any, b: Any, c: Any) -> Any:
            return call_intrinsic(
                builder, f"llvm.fmuladd.f{limits.bits}", real, a, b, c
            )

        shifted = fma(x, real(1 / math.log(2)), real(rounder))
        # Rounding again is exact, and cannot be optimised away as `shifted - rounder`.
        power = builder.sub(
            builder.bitcast(shifted, integer), builder.bitcast(real(rounder), integer)
        )
        twos = builder.sitofp(builder.trunc(power, _INT32), real)
        rest = fma(twos, real(log2_head - math.log(2)), fma(twos, real(-log2_head), x))
        series = real(1 / math.factorial(degree))
        for order in reversed(range(degree)):
            series = fma(series, rest, real(1 / math.factorial(order)))
        exponent = builder.add(power, integer(limits.maxexp - 1))
        scale = builder.bitcast(builder.shl(exponent, integer(limits.nmant)), real)
        return builder.fmul(series, scale)

    return emit


@primitive(_exp_emitter(np.float32, 6), types.float32, types.float32)
def exp32(x: Any) -> Any:
    """Exponentiate a float32 of magnitude under 87."""
    return np.exp(np.float32(x))


@primitive(_exp_emitter(np.float64, 11), types.float64, types.float64)
def exp64(x: float) -> float:
    """Exponentiate a float64 of magnitude under 708."""
    return math.exp(x)
