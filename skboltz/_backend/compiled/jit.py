"""Compiling kernels on first use, through a disk cache that is allowed to fail."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

import numba
from llvmlite import ir
from llvmlite.ir import IRBuilder, Value
from numba.core.typing import Signature
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, type_callable
from numba.types import Type

Function = TypeVar("Function", bound=Callable[..., object])
Fields = TypeVar("Fields")
# Takes an IRBuilder and the arguments' values, and builds the code for the result.
Emitter: TypeAlias = Callable[..., Value | None]

# Sums may be reordered so that they vectorise, but NaN and inf keep their meaning.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def helper(function: Function, *, forceinline: bool = False) -> Function:
    """Let kernels call a function; from Python it still runs uncompiled.

    ``register_jitable`` would compile it once for kernels and again for helpers.
    """
    # Python never calls the compiled code, and no array expression needs rewriting.
    bare = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "no_rewrites": True}
    compiled = numba.njit(**_OPTIONS, **bare, forceinline=forceinline)(function)

    def signature_for(context: object, *given: Type) -> Signature:
        arguments = tuple(map(numba.types.unliteral, given))
        return numba.typeof(compiled).get_call_type(context, arguments, {})

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: IRBuilder, called: Signature, values: Any) -> Any:
        return context.get_function(numba.typeof(compiled), called)(builder, values)

    declare(function, signature_for)
    return function


def inlined(function: Function) -> Function:
    """Make a helper that LLVM must inline, since it is handed vectors."""
    return helper(function, forceinline=True)


def with_methods(cls: type[Fields]) -> type[Fields]:
    """Let kernels call the methods of a named tuple, which must be helpers."""

    @infer_getattr
    class Methods(AttributeTemplate):  # type: ignore[misc]
        key = numba.types.NamedUniTuple

        def generic_resolve(self, owner: Type, name: str) -> Type | None:
            if owner.instance_class is not cls or not callable(vars(cls).get(name)):
                return None

            class Method(AbstractTemplate):  # type: ignore[misc]
                key = vars(cls)[name]

                def generic(self, given: Sequence[Type], _: object) -> Signature:
                    function = self.context.resolve_value_type(Method.key)
                    found = function.get_call_type(self.context, (owner, *given), {})
                    return found.as_method()

            return numba.types.BoundFunction(Method, owner)

    return cls


def primitive(
    signature: Signature | Callable[..., Signature],
) -> Callable[[Emitter], Callable[..., Any]]:
    """Turn an `Emitter` into what kernels call, with all arguments but the builder.

    The ``signature`` may be a function of the arguments' types.
    """

    def signature_for(context: object, *given: Type) -> Signature:
        return signature(*given) if callable(signature) else signature

    def register(emit: Emitter) -> Callable[..., Any]:
        @lower_builtin(emit, numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: IRBuilder, _: Signature, values: Any) -> Any:
            value = emit(builder, *values)
            return context.get_dummy_value() if value is None else value

        declare(emit, signature_for, functools.partial(emit, None))
        return emit

    return register


def declare(
    function: Callable[..., object],
    signature_for: Callable[..., Signature | None],
    parameters_as: Callable[..., object] | None = None,
) -> None:
    """Tell numba how to type a call, given its context and the arguments' types."""

    def typer_in(context: object) -> Callable[..., Signature | None]:
        typer = functools.partial(signature_for, context)
        typer.pysig = inspect.signature(parameters_as or function)  # type: ignore[attr-defined]
        return typer

    type_callable(function)(typer_in)


def call_intrinsic(
    builder: IRBuilder, name: str, result: ir.Type, *values: Value
) -> Value:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), values)


def entry_point(function: Callable[..., None], *arguments: Type) -> Any:
    """Compile a function to numba's ``CFunc``, which holds no GIL."""
    # numba watches only a function's own file, so the name vouches for the rest.
    renamed = FunctionType(function.__code__, function.__globals__)
    renamed.__qualname__ = f"{function.__name__}_{_source_digest()}"
    cached = numba.cfunc(signature := numba.void(*arguments), cache=True, **_OPTIONS)
    try:
        return cached(renamed)
    except Exception:  # An unwritable or damaged cache raises all kinds.
        try:
            # With nothing compiled yet, this only empties the function's cache.
            numba.njit(cache=True)(renamed).recompile()
            return cached(renamed)
        except Exception:
            return numba.cfunc(signature, **_OPTIONS)(renamed)


@functools.cache
def _source_digest() -> str:
    files = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]
