"""SIMD vectors, with Python's operators. Addresses are in bytes.

The vectors are LLVM's portable ones, which it splits to fit the processor's
registers, so the same kernels serve AVX2, AVX-512 and Arm. A number beside a vector
stands for itself in each lane, and a comparison gives 1 or 0 in each.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core.typeconv import Conversion
from numba.core.typing import Signature
from numba.extending import lower_builtin, lower_cast, models, register_model
from numba.types import float32, int64, void

from .jit import Emitter, call_intrinsic, declare, primitive
from .machine import prefetch

Vector: TypeAlias = Any

LANES, LINE = 16, 64  # A *line* has so many float32, and bytes: one cache line.
PANEL = 4 * LANES  # A *panel* has the columns whose sums stay in registers.
OCTET = 8

INT32 = ir.IntType(32)
WORDS = ir.VectorType(INT32, LANES)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: ir.Type, count: int) -> None:
        self.llvm = ir.VectorType(element, count)
        super().__init__(f"skboltz_vector{self.llvm}")

    def can_convert_from(self, context: object, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: object, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.llvm)


line, panel = VectorType(ir.FloatType(), LANES), VectorType(ir.FloatType(), PANEL)


def shuffle(builder: IRBuilder, a: Value, b: Value, order: Iterable[int]) -> Value:
    """Pick from the lanes of both, one after the other."""
    lanes = list(order)
    return builder.shuffle_vector(a, b, ir.VectorType(INT32, len(lanes))(lanes))


def repeat(builder: IRBuilder, value: Value, count: int) -> Value:
    empty = ir.VectorType(value.type, count)(None)
    single = builder.insert_element(empty, value, INT32(0))
    return shuffle(builder, single, empty, [0] * count)


@lower_cast(types.Number, VectorType)  # type: ignore[untyped-decorator]
def _from_number(
    context: Any, builder: IRBuilder, given: types.Number, kind: Any, value: Value
) -> Value:
    number = types.float64 if kind.llvm.element == ir.DoubleType() else float32
    return repeat(builder, context.cast(builder, value, given, number), kind.llvm.count)


splat = primitive(line(line))(lambda builder, number: number)


# Arithmetic.


def _of_one_kind(*given: types.Type) -> Signature:
    """Type a function of vectors and numbers; with no vector, it is of float32."""
    kind = next((each for each in given if isinstance(each, VectorType)), float32)
    return kind(*[kind] * len(given))


def _define(emit: Emitter, *functions: Callable[..., object]) -> None:
    """Give Python's operators or functions their meaning for vectors."""

    def signature_for(context: object, *given: types.Type) -> Signature | None:
        signature = _of_one_kind(*given)
        return signature if isinstance(signature.return_type, VectorType) else None

    for function in functions:
        declare(function, signature_for)
        lower_builtin(function, VectorType, types.VarArg(VectorType))(
            lambda context, builder, signature, values: emit(builder, *values)
        )


def _compare(sign: str, builder: IRBuilder, a: Value, b: Value) -> Value:
    return builder.uitofp(builder.fcmp_ordered(sign, a, b), a.type)


def _apply(name: str, builder: IRBuilder, values: Value) -> Value:
    return call_intrinsic(builder, f"llvm.{name}.v{LANES}f32", values.type, values)


# With this flag alone, a product may be fused with a sum, but no sum is reordered.
_define(partial(IRBuilder.fadd, flags=["contract"]), operator.add, operator.iadd)
_define(partial(IRBuilder.fsub, flags=["contract"]), operator.sub, operator.isub)
_define(partial(IRBuilder.fmul, flags=["contract"]), operator.mul)
_define(partial(IRBuilder.fdiv, flags=["contract"]), operator.truediv)
_define(partial(_compare, "<"), operator.lt)
_define(partial(_compare, "<="), operator.le)
_define(partial(_compare, ">"), operator.gt)
_define(partial(_apply, "fabs"), abs)
_define(partial(_apply, "sqrt"), math.sqrt)


@primitive(_of_one_kind)
def larger(builder: IRBuilder, a: Value, b: Value) -> Value:
    """If either is NaN, this and `smaller` give ``b``."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@primitive(_of_one_kind)
def smaller(builder: IRBuilder, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _reduction(combine: Emitter) -> Callable[[Vector], float]:
    def emit(builder: IRBuilder, values: Value) -> Value:
        while half := values.type.count // 2:
            halves = range(half), range(half, 2 * half)
            low, high = (shuffle(builder, values, values, each) for each in halves)
            values = combine(builder, low, high)
        return builder.extract_element(values, INT32(0))

    return primitive(float32(line))(emit)


sum_of, largest_of = _reduction(IRBuilder.fadd), _reduction(larger)


@primitive(types.UniTuple(line, PANEL // LANES)(panel))
def lines_of(builder: IRBuilder, values: Value) -> Value:
    lines = ir.ArrayType(line.llvm, PANEL // LANES)(None)
    for index, left in enumerate(range(0, PANEL, LANES)):
        part = shuffle(builder, values, values, range(left, left + LANES))
        lines = builder.insert_value(lines, part, index)
    return lines


# Memory.


def _load(builder: IRBuilder, address: Value, kind: ir.Type) -> Value:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=4)


def loader(kind: VectorType) -> Callable[[int], Vector]:
    return primitive(kind(int64))(lambda builder, at: _load(builder, at, kind.llvm))


load, load_panel = loader(line), loader(panel)
load_doubles = loader(VectorType(ir.DoubleType(), PANEL // 2))
splat_panel = primitive(panel(panel))(lambda builder, number: number)


@primitive(lambda address, kind: void(int64, kind))
def store(builder: IRBuilder, address: Value, values: Value) -> None:
    builder.store(values, builder.inttoptr(address, values.type.as_pointer()), align=4)


@primitive(void(int64))
def prefetch_panel(builder: IRBuilder, address: Value) -> None:
    for offset in range(0, PANEL // LANES * LINE, LINE):
        prefetch(builder, builder.add(address, address.type(offset)))


def _masked(builder: IRBuilder, address: Value, count: Value, kind: ir.Type) -> Any:
    """Get the pointer, alignment and mask for a vector's first ``count`` lanes."""
    limits = repeat(builder, builder.trunc(count, INT32), kind.count)
    mask = builder.icmp_signed("<", limits.type(list(range(kind.count))), limits)
    return builder.inttoptr(address, kind.as_pointer()), INT32(4), mask


@primitive(lambda address, count, kind: kind(int64, int64, kind))
def load_first(builder: IRBuilder, address: Value, count: Value, rest: Value) -> Value:
    """Load ``count`` lanes, and take the others from ``rest``."""
    name = f"llvm.masked.load.v{rest.type.count}f32.p0"
    arguments = _masked(builder, address, count, rest.type)
    return call_intrinsic(builder, name, rest.type, *arguments, rest)


@primitive(void(int64, int64, line))
def store_first(builder: IRBuilder, address: Value, count: Value, given: Value) -> None:
    name = f"llvm.masked.store.v{LANES}f32.p0"
    arguments = _masked(builder, address, count, given.type)
    call_intrinsic(builder, name, ir.VoidType(), given, *arguments)


@primitive(line(types.CPointer(float32), line))
def look_up(builder: IRBuilder, table: Value, places: Value) -> Value:
    """Read the entries at some places, which are rounded down."""
    found, indices = places, builder.fptosi(places, WORDS)
    for lane in map(INT32, range(LANES)):
        entry = builder.gep(table, [builder.extract_element(indices, lane)])
        found = builder.insert_element(found, builder.load(entry), lane)
    return found


def _transposer(width: int) -> Callable[[int, int, int, int], None]:
    """Make the primitive that turns eight columns of ``width`` rows into eight rows."""

    def emit(
        builder: IRBuilder,
        target: Value,
        target_stride: Value,
        source: Value,
        source_stride: Value,
    ) -> None:
        def row_at(address: Value, stride: Value, index: int) -> Value:
            return builder.add(address, builder.mul(stride, stride.type(index)))

        octet = ir.VectorType(ir.FloatType(), OCTET)
        starts = (row_at(source, source_stride, index) for index in range(width))
        rows = [_load(builder, each, octet) for each in starts]
        if width > OCTET:  # Two squares side by side.
            pairs = zip(rows[:OCTET], rows[OCTET:], strict=True)
            rows = [shuffle(builder, a, b, range(width)) for a, b in pairs]
        # Swap the off-diagonal corners of every square of side 2, then 4, then 8.
        for half in (1, 2, 4):
            upper = [j + width - half if j & half else j for j in range(width)]
            lower = [j + width if j & half else j + half for j in range(width)]
            rows = [
                shuffle(builder, rows[i & ~half], rows[i | half], order)
                for i in range(OCTET)
                for order in [lower if i & half else upper]
            ]
        for index, row in enumerate(rows):
            store(builder, row_at(target, target_stride, index), row)

    return primitive(void(*[int64] * 4))(emit)


transpose_octets, transpose_to_lines = _transposer(OCTET), _transposer(LANES)


# Lists of lanes.


@primitive(int64(line))
def nonzero_bits(builder: IRBuilder, values: Value) -> Value:
    """Set a bit for each lane that is not zero."""
    flags = builder.fcmp_unordered("!=", values, values.type(None))
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))


@primitive(int64(types.CPointer(types.int32), int64, int64, int64))
def list_bits(
    builder: IRBuilder, listed: Value, count: Value, bits: Value, first: Value
) -> Value:
    """Append the set bits, numbered from ``first``, to a list; return its new count.

    Up to eight places after the list may be overwritten.
    """
    table, octet = _set_bits_table(builder), ir.VectorType(INT32, OCTET)
    for shift in map(bits.type, range(0, LANES, OCTET)):
        byte = builder.and_(builder.lshr(bits, shift), bits.type(0xFF))
        places = builder.zext(builder.load(builder.gep(table, [byte])), octet)
        start = repeat(builder, builder.trunc(builder.add(first, shift), INT32), OCTET)
        end = builder.bitcast(builder.gep(listed, [count]), octet.as_pointer())
        builder.store(builder.add(places, start), end, align=4)
        count = builder.add(count, builder.ctpop(byte))
    return count


def _set_bits_table(builder: IRBuilder) -> Value:
    """Point to a constant that lists, for each byte, the positions of its set bits."""
    name, module, byte = "skboltz_set_bits", builder.module, ir.IntType(8)
    if name not in module.globals:
        rows = [[j for j in range(OCTET) if bits >> j & 1] for bits in range(256)]
        data = bytearray(b"".join(bytes(row).ljust(OCTET, b"\0") for row in rows))
        table = ir.GlobalVariable(module, kind := ir.ArrayType(byte, len(data)), name)
        table.initializer = kind(data)
        table.linkage, table.global_constant, table.align = "internal", True, OCTET
    entry = ir.VectorType(byte, OCTET)
    return builder.bitcast(module.globals[name], entry.as_pointer())
