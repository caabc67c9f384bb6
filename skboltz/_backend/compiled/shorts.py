"""SIMD primitives on 16-bit integers, whose sums are the same on every processor.

Two lines of floats, rounded, take the room of one: each lane holds a pair.
"""

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value

from .jit import call_intrinsic, primitive
from .vectors import (
    INT32,
    LANES,
    PANEL,
    WORDS,
    VectorType,
    line,
    loader,
    panel,
    shuffle,
)

LARGEST = 2**15 - 1

shorts = VectorType(ir.IntType(16), PANEL)
load_shorts = loader(shorts)
zero_shorts = primitive(shorts())(lambda builder: shorts.llvm(None))


@primitive(line(line, line))
def pair(builder: IRBuilder, low: Value, high: Value) -> Value:
    """Round two lines of magnitude up to `LARGEST`, and join them."""
    rounder = line.llvm(1.5 * 2.0**23)  # Adding this leaves an integer in the low bits.
    low, high = (builder.bitcast(builder.fadd(x, rounder), WORDS) for x in (low, high))
    low, high = builder.and_(low, WORDS(0xFFFF)), builder.shl(high, WORDS(16))
    return builder.bitcast(builder.or_(low, high), line.llvm)


@primitive(shorts(shorts, shorts))
def add_shorts(builder: IRBuilder, a: Value, b: Value) -> Value:
    """Add, stopping at the ends of the range."""
    return call_intrinsic(builder, f"llvm.sadd.sat.v{PANEL}i16", a.type, a, b)


@primitive(panel(shorts))
def unpaired(builder: IRBuilder, values: Value) -> Value:
    """Undo `pair`, for two lines of pairs."""
    pairs = builder.bitcast(values, kind := ir.VectorType(INT32, 2 * LANES))
    halves = builder.shl(pairs, kind(16)), pairs
    lows, highs = (builder.ashr(each, kind(16)) for each in halves)
    order = [index * LANES + j for index in (0, 2, 1, 3) for j in range(LANES)]
    return builder.sitofp(shuffle(builder, lows, highs, order), panel.llvm)
