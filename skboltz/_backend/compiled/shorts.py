"""SIMD primitives on 16-bit integers, written as in `machine`.

A vector of *pairs* has the bits of two such integers in each of its lanes, so it holds
two vectors of floats, rounded. Sums of integers are the same on every processor.
"""

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value

from .jit import call_intrinsic, primitive
from .vectors import FLOATS, LANES, WORDS, Vector, of_two, vector

LARGEST = 2**15 - 1

_SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
_ROUNDER = 1.5 * 2.0**23  # Adding this leaves an integer in the low bits.


def _emit_pair(builder: IRBuilder, *floats: Value) -> Value:
    low, high = (
        builder.bitcast(builder.fadd(each, FLOATS(_ROUNDER)), WORDS) for each in floats
    )
    low = builder.and_(low, WORDS(0xFFFF))
    return builder.bitcast(builder.or_(low, builder.shl(high, WORDS(16))), FLOATS)


@of_two(_emit_pair)
def pair(low: Vector, high: Vector) -> Vector:
    """Round two vectors of magnitude up to `LARGEST`, and join them."""
    return np.asarray(np.rint(np.c_[low, high]), np.int16).ravel().view(np.float32)


def _emit_add(builder: IRBuilder, *pairs: Value) -> Value:
    shorts = (builder.bitcast(each, _SHORTS) for each in pairs)
    name = f"llvm.sadd.sat.v{2 * LANES}i16"
    return builder.bitcast(call_intrinsic(builder, name, _SHORTS, *shorts), FLOATS)


@of_two(_emit_add)
def add_pairs(a: Vector, b: Vector) -> Vector:
    """Add, stopping at the ends of the range."""
    sums = np.add(a.view(np.int16), b.view(np.int16), dtype=int)
    return np.asarray(sums.clip(-LARGEST - 1, LARGEST), np.int16).view(np.float32)


def _emit_half(builder: IRBuilder, pairs: Value, shift: int) -> Value:
    words = builder.shl(builder.bitcast(pairs, WORDS), WORDS(shift))
    return builder.sitofp(builder.ashr(words, WORDS(16)), FLOATS)


@primitive(lambda builder, pairs: _emit_half(builder, pairs, 16), vector, vector)
def lows(pairs: Vector) -> Vector:
    return pairs.view(np.int16)[::2].astype(np.float32)


@primitive(lambda builder, pairs: _emit_half(builder, pairs, 0), vector, vector)
def highs(pairs: Vector) -> Vector:
    return pairs.view(np.int16)[1::2].astype(np.float32)
