"""Compiling kernels on first use, through a disk cache that is allowed to fail."""

import ctypes
import functools
import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.extending import lower_builtin, type_callable

Function = TypeVar("Function", bound=Callable[..., object])
# Takes an IRBuilder and the arguments' values, and builds the code for the result.
Emitter: TypeAlias = Callable[..., Value | None]

# Sums may be reordered so that they vectorise, but NaN and inf keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# Python never calls a compiled helper, and no array expression needs rewriting.
_BARE = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "no_rewrites": True}


def helper(function: Function, *, forceinline: bool = False) -> Function:
    """Let kernels call a function; from Python it still runs uncompiled.

    ``register_jitable`` would compile it once for kernels and again for helpers.
    """
    compiled = numba.njit(**_OPTIONS, **_BARE, forceinline=forceinline)(function)

    def typer_in(context: object) -> Callable[..., object]:
        def typer(*given: numba.types.Type) -> object:
            arguments = tuple(map(numba.types.unliteral, given))
            return numba.typeof(compiled).get_call_type(context, arguments, {})

        typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        return typer

    def lower(
        context: Any, builder: IRBuilder, signature: object, values: Sequence[Value]
    ) -> Value:
        return context.get_function(numba.typeof(compiled), signature)(builder, values)

    type_callable(function)(typer_in)
    lower_builtin(function, numba.types.VarArg(numba.types.Any))(lower)
    return function


def inlined(function: Function) -> Function:
    """Make a helper that LLVM must inline, since it is handed vectors."""
    return helper(function, forceinline=True)


def primitive(
    emit: Emitter, result: numba.types.Type, *arguments: numba.types.Type
) -> Callable[[Function], Function]:
    """Compile calls of a function to the code that ``emit`` builds."""

    def lower(
        context: Any, builder: IRBuilder, signature: object, values: Sequence[Value]
    ) -> Value:
        value = emit(builder, *values)
        return context.get_dummy_value() if value is None else value

    def register(function: Function) -> Function:
        def typer(*given: numba.types.Type) -> object:
            return result(*arguments)

        typer.pysig = inspect.signature(function)  # type: ignore[attr-defined]
        type_callable(function)(lambda context: typer)
        lower_builtin(function, *arguments)(lower)
        return function

    return register


def call_intrinsic(
    builder: IRBuilder, name: str, result: ir.Type, *values: Value
) -> Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), values)


@functools.cache
def entry_point(function: Callable[..., None]) -> "ctypes._CFunctionType":
    """Compile a function of int64 arguments to a C function that holds no GIL."""
    n_arguments = function.__code__.co_argcount
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * n_arguments)
    if numba.config.DISABLE_JIT:
        return prototype(function)

    # numba watches only a function's own file, so the name vouches for the rest.
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{_source_digest()}"
    signature = numba.void(*[numba.int64] * n_arguments)
    cached = numba.cfunc(signature, cache=True, **_OPTIONS)
    try:
        compiled = cached(renamed)
    except Exception:  # An unwritable or damaged cache raises all kinds.
        try:
            # With nothing compiled yet, this only empties the function's cache.
            numba.njit(cache=True)(renamed).recompile()
            compiled = cached(renamed)
        except Exception:
            compiled = numba.cfunc(signature, **_OPTIONS)(renamed)
    entry = prototype(compiled.address)
    entry.owner = compiled  # type: ignore[attr-defined]
    return entry


@functools.cache
def address_of(function: Callable[..., None]) -> int:
    return cast(int, ctypes.cast(entry_point(function), ctypes.c_void_p).value)


@functools.cache
def _source_digest() -> str:
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]
