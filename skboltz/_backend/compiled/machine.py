"""Memory and thread primitives that numba lacks.

Each is a Python function, which states its meaning and serves uncompiled runs,
paired with the LLVM code that kernels get in its place.
"""

import ctypes
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from llvmlite import binding, ir
from llvmlite.ir import IRBuilder, Value
from numba import types

from .jit import Emitter, call_intrinsic, primitive

_INT64 = ir.IntType(64)
_WORDS = types.CPointer(types.int64)
_Number = TypeVar("_Number")


class Pointer(Protocol[_Number]):
    def __getitem__(self, index: int, /) -> _Number: ...
    def __setitem__(self, index: int, value: _Number | float, /) -> None: ...


Floats: TypeAlias = Pointer[np.float32]
Doubles: TypeAlias = Pointer[float]
Integers: TypeAlias = Pointer[int]


def _pointer_to(element: ir.Type) -> Emitter:
    return lambda builder, address: builder.inttoptr(address, element.as_pointer())


@primitive(_pointer_to(ir.FloatType()), types.CPointer(types.float32), types.int64)
def floats(address: int) -> Floats:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_float))


@primitive(_pointer_to(ir.DoubleType()), types.CPointer(types.float64), types.int64)
def doubles(address: int) -> Doubles:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_double))


@primitive(_pointer_to(ir.IntType(32)), types.CPointer(types.int32), types.int64)
def indices(address: int) -> Integers:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_int32))


@primitive(_pointer_to(_INT64), _WORDS, types.int64)
def words(address: int) -> Integers:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))


def _emit_read(builder: IRBuilder, shared: Value, index: Value) -> Value:
    return builder.load_atomic(builder.gep(shared, [index]), "acquire", 8)


@primitive(_emit_read, types.int64, _WORDS, types.int64)
def atomic_read(shared: Integers, index: int) -> int:
    return shared[index]


def _emit_write(builder: IRBuilder, shared: Value, index: Value, value: Value) -> None:
    builder.store_atomic(value, builder.gep(shared, [index]), "release", 8)


@primitive(_emit_write, types.void, _WORDS, types.int64, types.int64)
def atomic_write(shared: Integers, index: int, value: int) -> None:
    shared[index] = value


def _emit_pause(builder: IRBuilder) -> None:
    # Under emulation, the machine's processor is not the one that this code is for.
    processor = binding.get_process_triple().partition("-")[0]
    if processor == "x86_64":
        call_intrinsic(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif processor in ("aarch64", "arm64"):
        call_intrinsic(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))


@primitive(_emit_pause, types.void)
def pause() -> None:
    """Idle for a few dozen cycles in a waiting loop."""


@primitive(lambda builder: builder.function.attributes.add("noinline"), types.void)
def never_inline() -> None:
    """Keep the calling helper out of its callers, since each copy takes compiling."""


def _emit_call(builder: IRBuilder, address: Value, *arguments: Value) -> None:
    signature = ir.FunctionType(ir.VoidType(), [_INT64] * len(arguments))
    builder.call(builder.inttoptr(address, signature.as_pointer()), arguments)


@primitive(_emit_call, types.void, *[types.int64] * 5)
def call_kernel(address: int, frame: int, task: int, tasks: int, scratch: int) -> None:
    ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(address)(frame, task, tasks, scratch)


def _emit_prefetch(builder: IRBuilder, address: Value) -> None:
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    reads_data_soon = map(ir.IntType(32), (0, 3, 1))
    call_intrinsic(
        builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *reads_data_soon
    )


@primitive(_emit_prefetch, types.void, types.int64)
def prefetch(address: int) -> None:
    """Ask for a cache line that will be read. No address is an error."""
