"""SIMD primitives, written as in `machine`. Addresses are in bytes.

The vectors are LLVM's portable ones, which it splits to fit the processor's
registers, so the same kernels serve AVX2, AVX-512 and Arm.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import models, register_model
from numpy.typing import NDArray

from .jit import Emitter, Function, call_intrinsic, primitive
from .machine import floats, indices

Vector: TypeAlias = NDArray[np.float32]  # Of `LANES` values, in registers.

LANES = 16  # One cache line of float32.
OCTET = 8

_FLOAT, _INT32, _INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
FLOATS, WORDS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT32, LANES)
_FLOAT_OCTET, _INT_OCTET = ir.VectorType(_FLOAT, OCTET), ir.VectorType(_INT32, OCTET)


class _VectorType(types.Type):  # type: ignore[misc]
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: object, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, FLOATS)


vector = _VectorType("skboltz_vector")


def _emit_load(builder: IRBuilder, address: Value, kind: ir.Type = FLOATS) -> Value:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=4)


def _emit_store(builder: IRBuilder, address: Value, value: Value) -> None:
    builder.store(value, builder.inttoptr(address, value.type.as_pointer()), align=4)


def _shuffle(
    builder: IRBuilder, first: Value, second: Value, order: list[int]
) -> Value:
    mask = ir.Constant(ir.VectorType(_INT32, len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def emit_splat(builder: IRBuilder, value: Value, width: int) -> Value:
    empty = ir.Constant(ir.VectorType(value.type, width), None)
    single = builder.insert_element(empty, value, _INT32(0))
    return _shuffle(builder, single, empty, [0] * width)


@primitive(_emit_load, vector, types.int64)
def load(address: int) -> Vector:
    return np.ctypeslib.as_array(floats(address), (LANES,)).copy()


@primitive(_emit_store, types.void, types.int64, vector)
def store(address: int, values: Vector) -> None:
    np.ctypeslib.as_array(floats(address), (LANES,))[:] = values


def _emit_add_product(builder: IRBuilder, total: Value, a: Value, b: Value) -> Value:
    return call_intrinsic(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, a, b, total)


@primitive(_emit_add_product, vector, vector, vector, vector)
def add_product(total: Vector, a: Vector, b: Vector) -> Vector:
    return total + a * b


def _emit_add_scaled(
    builder: IRBuilder, total: Value, scale: Value, values: Value
) -> Value:
    return _emit_add_product(builder, total, emit_splat(builder, scale, LANES), values)


@primitive(_emit_add_scaled, vector, vector, types.float32, vector)
def add_scaled(total: Vector, scale: np.float32, values: Vector) -> Vector:
    return total + scale * values


def _emit_add_scaled_doubles(
    builder: IRBuilder, total: Value, scale: Value, values: Value
) -> Value:
    kind = ir.VectorType(ir.DoubleType(), OCTET)
    total, values = builder.bitcast(total, kind), builder.bitcast(values, kind)
    terms = emit_splat(builder, scale, OCTET), values, total
    found = call_intrinsic(builder, f"llvm.fmuladd.v{OCTET}f64", kind, *terms)
    return builder.bitcast(found, FLOATS)


@primitive(_emit_add_scaled_doubles, vector, vector, types.float64, vector)
def add_scaled_doubles(total: Vector, scale: float, values: Vector) -> Vector:
    """Do as `add_scaled` does, for vectors whose bytes are eight float64."""
    return (total.view(np.float64) + scale * values.view(np.float64)).view(np.float32)


@primitive(
    lambda builder, value: emit_splat(builder, value, LANES), vector, types.float32
)
def splat(value: np.float32) -> Vector:
    return np.full(LANES, value, np.float32)


def of_two(emit: Emitter) -> Callable[[Function], Function]:
    return primitive(emit, vector, vector, vector)


@of_two(ir.IRBuilder.fadd)
def plus(a: Vector, b: Vector) -> Vector:
    return a + b


@of_two(ir.IRBuilder.fsub)
def minus(a: Vector, b: Vector) -> Vector:
    return a - b


@of_two(ir.IRBuilder.fmul)
def times(a: Vector, b: Vector) -> Vector:
    return a * b


@of_two(ir.IRBuilder.fdiv)
def over(a: Vector, b: Vector) -> Vector:
    return a / b


def _emit_larger(builder: IRBuilder, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@of_two(_emit_larger)
def larger(a: Vector, b: Vector) -> Vector:
    return np.where(a > b, a, b)


@of_two(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
def smaller(a: Vector, b: Vector) -> Vector:
    return np.where(a < b, a, b)


@of_two(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<=", a, b), a.type))
def at_most(a: Vector, b: Vector) -> Vector:
    """Give 1 where the first is at most the second, and 0 elsewhere."""
    return (a <= b).astype(np.float32)


@of_two(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered("<", a, b), a.type))
def below(a: Vector, b: Vector) -> Vector:
    return (a < b).astype(np.float32)


def _emit_fold(combine: Emitter, builder: IRBuilder, values: Value) -> Value:
    while (half := values.type.count // 2) > 0:
        parts = (list(range(first, first + half)) for first in (0, half))
        values = combine(
            builder, *(_shuffle(builder, values, values, p) for p in parts)
        )
    return builder.extract_element(values, _INT32(0))


@primitive(partial(_emit_fold, ir.IRBuilder.fadd), types.float32, vector)
def sum_of(values: Vector) -> np.float32:
    return np.float32(values.sum())


@primitive(partial(_emit_fold, _emit_larger), types.float32, vector)
def largest_of(values: Vector) -> np.float32:
    return np.float32(values.max())


def _emit_transpose(
    builder: IRBuilder,
    target: Value,
    target_stride: Value,
    source: Value,
    source_stride: Value,
    width: int = OCTET,
) -> None:
    def line(address: Value, stride: Value, index: int) -> Value:
        return builder.add(address, builder.mul(stride, _INT64(index)))

    rows = [
        _emit_load(builder, line(source, source_stride, index), _FLOAT_OCTET)
        for index in range(width)
    ]
    if width > OCTET:  # Two squares side by side.
        pairs = zip(rows[:OCTET], rows[OCTET:], strict=True)
        rows = [_shuffle(builder, *each, list(range(width))) for each in pairs]
    # Swap the off-diagonal corners of every square of side 2, then 4, then 8.
    for half in (1, 2, 4):
        upper = [j + width - half if j & half else j for j in range(width)]
        lower = [j + width if j & half else j + half for j in range(width)]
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
        line = indices(target + i * target_stride)
        for j in range(OCTET):
            line[j] = indices(source + j * source_stride)[i]


@primitive(partial(_emit_transpose, width=LANES), types.void, *[types.int64] * 4)
def transpose_to_vectors(
    target: int, target_stride: int, source: int, source_stride: int
) -> None:
    """Turn eight columns of `LANES` rows into eight vectors."""
    for j in range(0, LANES, OCTET):
        below = source + j * source_stride
        transpose_octets(target + 4 * j, target_stride, below, source_stride)


def _set_bits_table(module: ir.Module) -> Value:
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


def _emit_differing(builder: IRBuilder, a: Value, b: Value) -> Value:
    flags = builder.fcmp_unordered("!=", a, b)
    return builder.zext(builder.bitcast(flags, ir.IntType(a.type.count)), _INT64)


@primitive(_emit_differing, types.int64, vector, vector)
def differing(a: Vector, b: Vector) -> int:
    """Set a bit for each lane in which the two differ."""
    return int((a != b) @ 2 ** np.arange(LANES))


def _emit_list_bits(
    builder: IRBuilder, target: Value, byte: Value, first: Value
) -> Value:
    entry = ir.VectorType(ir.IntType(8), OCTET)
    table = builder.bitcast(_set_bits_table(builder.module), entry.as_pointer())
    positions = builder.zext(builder.load(builder.gep(table, [byte])), _INT_OCTET)
    shift = emit_splat(builder, builder.trunc(first, _INT32), OCTET)
    _emit_store(builder, target, builder.add(positions, shift))
    return builder.ctpop(byte)


@primitive(_emit_list_bits, types.int64, *[types.int64] * 3)
def list_bits(target: int, byte: int, first: int) -> int:
    """List which of eight bits are set, numbered from ``first``; count them.

    All eight places at ``target`` may be overwritten.
    """
    positions = [first + j for j in range(OCTET) if byte >> j & 1]
    for place, position in enumerate(positions):
        indices(target)[place] = position
    return len(positions)


def _emit_nonzero_bits(builder: IRBuilder, address: Value) -> Value:
    values = _emit_load(builder, address, _FLOAT_OCTET)
    return _emit_differing(builder, values, ir.Constant(_FLOAT_OCTET, None))


@primitive(_emit_nonzero_bits, types.int64, types.int64)
def nonzero_bits(address: int) -> int:
    """Set a bit for each of eight values that is not zero."""
    return sum(int(floats(address)[j] != 0) << j for j in range(OCTET))
