"""Exponentials and random numbers, of lines and in loops that vectorise."""

import math

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.types import int64

from ..random import HASH_FACTORS, uniform
from .jit import call_intrinsic, helper, inlined, primitive
from .vectors import (
    INT32,
    LANES,
    WORDS,
    Vector,
    larger,
    line,
    nonzero_bits,
    repeat,
    smaller,
)

# Odds stop at exp(-40), where their products are still far from denormal.
_MAX_FIELD = 40

helper(uniform)


@primitive(lambda kind: kind(kind))
def exp(builder: IRBuilder, x: Value) -> Value:
    """Exponentiate a float32 or a line of magnitude under 87, or a float64 under 708.

    It is a polynomial: unlike a library call, a loop over it vectorises.
    """
    real, is_double = x.type, x.type == ir.DoubleType()
    limits, degree = (np.finfo(float), 11) if is_double else (np.finfo(np.float32), 6)
    integer, word, suffix = ir.IntType(limits.bits), INT32, f"f{limits.bits}"
    if real == line.llvm:
        integer, word, suffix = WORDS, WORDS, f"v{LANES}{suffix}"
    rounder = real(
        1.5 * 2.0**limits.nmant
    )  # Adding this leaves an integer in the bits.
    log2_head = 0.693145751953125  # Short, so that its multiples are exact.

    def fma(a: Value, b: Value, c: Value) -> Value:
        return call_intrinsic(builder, f"llvm.fmuladd.{suffix}", real, a, b, c)

    shifted = fma(x, real(1 / math.log(2)), rounder)
    # Rounding again is exact, and cannot be optimised away as `shifted - rounder`.
    power = builder.sub(
        *(builder.bitcast(each, integer) for each in (shifted, rounder))
    )
    twos = builder.sitofp(builder.trunc(power, word), real)
    rest = fma(twos, real(log2_head - math.log(2)), fma(twos, real(-log2_head), x))
    series = real(1 / math.factorial(degree))
    for order in reversed(range(degree)):
        series = fma(series, rest, real(1 / math.factorial(order)))
    exponent = builder.add(power, integer(limits.maxexp - 1))
    scale = builder.bitcast(builder.shl(exponent, integer(limits.nmant)), real)
    return builder.fmul(series, scale)


@inlined
def odds_of(field: Vector) -> Vector:
    """Exponentiate a line or a number of any size, in float32."""
    return exp(smaller(_MAX_FIELD, larger(-_MAX_FIELD, field)))


@inlined
def sigmoid(field: Vector) -> Vector:
    one = np.float32(1)
    return one / (one + odds_of(field * -one))


@inlined
def fractional_bits(values: Vector) -> int:
    """Set a bit for each lane that is neither 0 nor 1."""
    bits: int = nonzero_bits(values * values - values)
    return bits


@helper
def noise_at(position: int, key: int) -> float:
    key_low, key_high = np.uint32(key & 0xFFFFFFFF), np.uint32(key >> 32 & 0xFFFFFFFF)
    noise: float = uniform(np.uint32(position), key_low, key_high)
    return noise


@primitive(line(int64, int64, int64))
def uniforms(builder: IRBuilder, first: Value, step: Value, key: Value) -> Value:
    """Apply `noise_at` to a line of positions, which lie ``step`` apart."""

    def spread(word: Value) -> Value:
        return repeat(builder, builder.trunc(word, INT32), LANES)

    def folded(bits: Value, shift: int) -> Value:
        return builder.xor(bits, builder.lshr(bits, WORDS(shift)))

    factors = [WORDS(each) for each in HASH_FACTORS]
    offsets = builder.mul(spread(step), WORDS(list(range(LANES))))
    bits = builder.add(spread(builder.add(first, key)), offsets)
    bits = builder.mul(folded(bits, 16), factors[0])
    key_high = spread(builder.lshr(key, key.type(32)))
    bits = builder.mul(builder.xor(folded(bits, 15), key_high), factors[1])
    bits = builder.mul(folded(bits, 15), factors[2])
    whole = builder.sitofp(builder.lshr(bits, WORDS(8)), line.llvm)
    return builder.fmul(whole, line.llvm(2.0**-24))
