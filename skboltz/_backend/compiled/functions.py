"""Exponentials and random numbers that vectorise, written as in `machine`."""

import math

import numpy as np
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types

from ..random import HASH_FACTORS, uniform
from .jit import Emitter, call_intrinsic, primitive
from .vectors import FLOATS, LANES, WORDS, Vector, emit_splat, vector


def _exp_emitter(dtype: type[np.floating], degree: int) -> Emitter:
    """Emit exp as a polynomial: unlike a library call, a loop over it vectorises."""
    limits = np.finfo(dtype)
    rounder = 1.5 * 2.0**limits.nmant  # Adding this leaves an integer in the low bits.
    log2_head = 0.693145751953125  # Short, so that its multiples are exact.

    def emit(builder: IRBuilder, x: Value) -> Value:
        real, suffix = x.type, f"f{limits.bits}"
        integer, word = ir.IntType(limits.bits), WORDS.element
        if real == FLOATS:
            integer, word, suffix = WORDS, WORDS, f"v{LANES}{suffix}"

        def fma(a: Value, b: Value, c: Value) -> Value:
            return call_intrinsic(builder, f"llvm.fmuladd.{suffix}", real, a, b, c)

        shifted = fma(x, real(1 / math.log(2)), real(rounder))
        # Rounding again is exact, and cannot be optimised away as `shifted - rounder`.
        power = builder.sub(
            builder.bitcast(shifted, integer), builder.bitcast(real(rounder), integer)
        )
        twos = builder.sitofp(builder.trunc(power, word), real)
        rest = fma(twos, real(log2_head - math.log(2)), fma(twos, real(-log2_head), x))
        series = real(1 / math.factorial(degree))
        for order in reversed(range(degree)):
            series = fma(series, rest, real(1 / math.factorial(order)))
        exponent = builder.add(power, integer(limits.maxexp - 1))
        scale = builder.bitcast(builder.shl(exponent, integer(limits.nmant)), real)
        return builder.fmul(series, scale)

    return emit


@primitive(_exp_emitter(np.float32, 6), types.float32, types.float32)
def exp32(x: np.float32) -> np.float32:
    """Exponentiate a float32 of magnitude under 87."""
    return np.float32(np.exp(np.float32(x)))


@primitive(_exp_emitter(np.float64, 11), types.float64, types.float64)
def exp64(x: float) -> float:
    """Exponentiate a float64 of magnitude under 708."""
    return math.exp(x)


@primitive(_exp_emitter(np.float32, 6), vector, vector)
def exps(x: Vector) -> Vector:
    """Apply `exp32` to each lane."""
    return np.exp(x)


def _emit_uniforms(builder: IRBuilder, first: Value, key: Value) -> Value:
    def spread(word: Value) -> Value:
        return emit_splat(builder, builder.trunc(word, WORDS.element), LANES)

    def folded(bits: Value, shift: int) -> Value:
        return builder.xor(bits, builder.lshr(bits, WORDS(shift)))

    factors = [WORDS(each) for each in HASH_FACTORS]
    bits = builder.add(spread(builder.add(first, key)), WORDS(list(range(LANES))))
    bits = builder.mul(folded(bits, 16), factors[0])
    key_high = spread(builder.lshr(key, key.type(32)))
    bits = builder.mul(builder.xor(folded(bits, 15), key_high), factors[1])
    bits = builder.mul(folded(bits, 15), factors[2])
    whole = builder.sitofp(builder.lshr(bits, WORDS(8)), FLOATS)
    return builder.fmul(whole, FLOATS(2.0**-24))


@primitive(_emit_uniforms, vector, types.int64, types.int64)
def uniforms(first: int, key: int) -> Vector:
    """Apply `uniform` to the positions from ``first`` on."""
    positions = np.arange(first, first + LANES).astype(np.uint32)
    key_low, key_high = np.uint32(key % 2**32), np.uint32(key >> 32 & 2**32 - 1)
    return np.asarray(uniform(positions, key_low, key_high))
