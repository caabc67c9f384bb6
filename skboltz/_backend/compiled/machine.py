"""Memory and thread primitives that numba lacks, as LLVM code."""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import binding, ir
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.extending import intrinsic
from numba.types import CPointer, int64, void

from .jit import call_intrinsic, primitive

Pointer: TypeAlias = Any  # It is indexed like a list.


def _pointer_to(number: types.Number, element: ir.Type) -> Callable[[int], Pointer]:
    """Make the primitive that turns an address into a pointer."""
    return primitive(CPointer(number)(int64))(
        lambda builder, address: builder.inttoptr(address, element.as_pointer())
    )


floats = _pointer_to(types.float32, ir.FloatType())
doubles = _pointer_to(types.float64, ir.DoubleType())
indices = _pointer_to(types.int32, ir.IntType(32))
words = _pointer_to(int64, ir.IntType(64))


def tuple_reader(element: types.Type) -> Callable[[int, int], tuple[Any, ...]]:
    """Make the primitive that reads a constant number of values from an address."""

    def read(typing_context: object, address: Any, count: Any) -> object:
        kind = types.UniTuple(element, count.literal_value)

        def lower(context: Any, builder: IRBuilder, _: object, values: Any) -> Value:
            pointer = context.get_value_type(kind).as_pointer()
            return builder.load(builder.inttoptr(values[0], pointer))

        return kind(address, count), lower

    reader: Callable[[int, int], tuple[Any, ...]] = intrinsic(prefer_literal=True)(read)
    return reader


integers = tuple_reader(int64)


@primitive(int64(CPointer(int64), int64))
def atomic_read(builder: IRBuilder, shared: Value, index: Value) -> Value:
    return builder.load_atomic(builder.gep(shared, [index]), "acquire", 8)


@primitive(void(CPointer(int64), int64, int64))
def atomic_write(builder: IRBuilder, shared: Value, index: Value, value: Value) -> None:
    builder.store_atomic(value, builder.gep(shared, [index]), "release", 8)


@primitive(void())
def pause(builder: IRBuilder) -> None:
    """Idle for a few dozen cycles in a waiting loop."""
    # Under emulation, the machine's processor is not the one that this code is for.
    processor = binding.get_process_triple().partition("-")[0]
    if processor == "x86_64":
        call_intrinsic(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif processor in ("aarch64", "arm64"):
        call_intrinsic(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))


@primitive(void())
def never_inline(builder: IRBuilder) -> None:
    """Keep the calling helper out of its callers, since each copy takes compiling."""
    builder.function.attributes.add("noinline")


@primitive(types.boolean(types.boolean))
def likely(builder: IRBuilder, flag: Value) -> Value:
    """Have the code laid out for a flag that is true."""
    return call_intrinsic(builder, "llvm.expect.i1", flag.type, flag, flag.type(1))


@primitive(void(int64))
def prefetch(builder: IRBuilder, address: Value) -> None:
    """Ask for a cache line that will be read. No address is an error."""
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    read_data_soon = map(ir.IntType(32), (0, 3, 1))
    call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *read_data_soon)
