"""Arrays that record what NumPy is asked to do with them, as the nodes of a graph.

So the export runs the package's own code. That code must not branch on their values,
and must keep the rows on the first axis of what it reshapes or joins. The operators are
those that onnxruntime has for float64, and that are spelled alike from opset 13 on.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from operator import getitem
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike
from onnx.helper import np_dtype_to_tensor_dtype

from .._backend import Array
from ._graph import Node, constant_node

Value: TypeAlias = Any  # A `Tensor`, which stands in for an array, or else an array.


class Tensor(NDArrayOperatorsMixin):
    """The output of a node, or without one a constant, on which NumPy just computes.

    The ``array`` of an output gives its type and shape, with one row for any number.
    """

    def __init__(self, array: ArrayLike, node: Node | None = None) -> None:
        self.node = node
        self.array = np.zeros_like(array) if node else np.asarray(array)
        # The tensor of which it is a slice, and its key there.
        self.base: tuple[Tensor, object] | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.node:
            raise NotImplementedError("it takes a step that a graph cannot record")
        return np.array(self.array, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **how: Any) -> Any:
        if ufunc is np.divmod:
            return args[0] // args[1], args[0] % args[1]
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _called(function, *args, out=how.pop("out", [None])[0], **how)

    def __array_function__(self, function: Any, _: Any, args: Any, how: Any) -> Any:
        return _called(function, *args, **how)

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "ndim", "shape", "size"):
            return getattr(self.array, name)
        if name.startswith("_") or not callable(method := getattr(np.ndarray, name)):
            raise AttributeError(name)
        return partial(_called, method, self)

    @property
    def T(self) -> Value:
        return self.transpose()

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Value:
        keys = key if isinstance(key, tuple) else (key,)
        # Each key acts on its own axis, and what a mask would leave is not known.
        arrays = [each for each in keys if not isinstance(each, int | slice | None)]
        if len(arrays) > 1 or any(_varies(x) and x.dtype == bool for x in arrays):
            raise NotImplementedError("it takes an index that a graph cannot record")
        found = _called(getitem, self, keys)
        if isinstance(found, Tensor) and all(isinstance(x, int | slice) for x in keys):
            found.base = self, keys
        return found

    def __setitem__(self, key: Any, new: Value) -> None:
        """Replace all values, or some columns of a matrix."""
        places = np.arange(self.size).reshape(self.shape)
        if np.shape(_arrays(new)) != (chosen := places[key]).shape:
            new = new + np.zeros(chosen.shape)
        new = new if _varies(new := _cast(new, self.dtype)) else Tensor(new)
        if not np.array_equal(chosen, places):
            places[key] = self.size + np.arange(chosen.size).reshape(chosen.shape)
            new = np.hstack([self, new.reshape(1, -1)])[:, places.squeeze(0)]
        self.array, self.node = new.array, new.node
        if self.base:
            self.base[0][self.base[1]] = self


def apply(operator: str, *inputs: Value, like: Value = None, **options: Any) -> Value:
    """Add a node. Its type and shape are ``like`` an array's, or its first input's."""
    node = Node(operator, list(map(node_of, inputs)), options)
    return Tensor(_arrays(inputs[0] if like is None else like), node)


def node_of(value: Value) -> Node:
    return getattr(value, "node", None) or constant_node(value)


def n_rows(value: Value) -> Value:
    """Count them when the graph runs, in a vector of one entry."""
    return apply("Shape", value, like=value.shape)[:1]


def indexable(value: Any) -> Any:
    """Make tensors of the arrays in something, since no array can be indexed by one."""
    if isinstance(value, list):
        return list(map(indexable, value))
    if isinstance(value, dict):
        return {key: indexable(each) for key, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        own = {each.name: getattr(value, each.name) for each in fields(value)}
        return replace(value, **indexable(own))
    return Tensor(value) if isinstance(value, np.ndarray) else value


def padded(rows: Sequence[Array], filler: float = np.nan) -> Value:
    """Stack arrays whose last axes differ in length."""
    width = max(each.shape[-1] for each in rows)
    ends = (np.full((*x.shape[:-1], width - x.shape[-1]), filler) for x in rows)
    return Tensor([np.concatenate(pair, -1) for pair in zip(rows, ends, strict=True)])


def _called(function: Any, *args: Any, out: Value = None, **how: Any) -> Any:
    """Call NumPy on the tensors' arrays, and record the call if it is on any output."""
    with np.errstate(all="ignore"):
        found = function(*_arrays(args), **{x: _arrays(how[x]) for x in how})
    if not (_varies([*args, *how.values()]) and np.size(found)):
        found = Tensor(found) if isinstance(found, np.ndarray) else found
    elif isinstance(rule := _RULES.get(function.__name__), str):
        arrays = (np.array(x) if isinstance(x, list) else x for x in _arrays(args))
        dtype = np.result_type(found, *arrays)
        found = apply(rule, *(_cast(each, dtype) for each in args), like=found)
    elif rule:
        found = Tensor(found, node_of(_cast(rule(*args, **how), found.dtype)))
    else:
        raise NotImplementedError(f"there is no graph for NumPy's {function.__name__}")
    if out is not None:
        out[...] = found
    return found if out is None else out


def _arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_arrays, value))
    return value.array if isinstance(value, Tensor) else value


def _varies(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_varies, value))
    return isinstance(value, Tensor) and value.node is not None


def _cast(x: Value, dtype: DTypeLike) -> Value:
    if not _varies(x):
        return np.asarray(x, dtype)
    like, kind = np.zeros(x.shape, dtype), np_dtype_to_tensor_dtype(np.dtype(dtype))
    return x if x.dtype == dtype else apply("Cast", x, like=like, to=kind)


def _indexed(x: Value, keys: tuple[Any, ...]) -> Value:
    for axis, key in reversed(list(enumerate(keys))):
        axis -= sum(each is None for each in keys[:axis])
        if key is None:
            x = apply("Unsqueeze", x, [axis], like=np.expand_dims(x.array, axis))
            continue
        index = key if _varies(key) else np.arange(x.shape[axis])[key]
        like = x.array.take(_arrays(index), axis)
        if not (isinstance(key, slice) and np.array_equal(index, range(x.shape[axis]))):
            x = apply("Gather", x, index, like=like, axis=axis)
    return x


def _joined(parts: Sequence[Value], axis: int = 1) -> Value:
    """A constant has one row, which is repeated for each of the others'."""
    first, dtype = next(filter(_varies, parts)), np.result_type(*_arrays(parts))
    shape = apply("Concat", n_rows(first), [1] * (first.ndim - 1), axis=0)
    parts = [_cast(each, dtype) for each in parts if each.size]
    whole = (x if _varies(x) else apply("Expand", x, shape) for x in parts)
    return apply("Concat", *whole, axis=axis)


def _where(condition: Value, *choices: Value) -> Value:
    # Where takes no flags.
    dtype = np.result_type(*map(np.asarray, _arrays(choices)), np.int64)
    chosen, other = (_cast(each, dtype) for each in choices)
    return apply("Where", condition, chosen, other, like=chosen)


def _reduced(operator: str, x: Value, axis: int, keepdims: bool = False) -> Value:
    # Older runtimes keep a negative axis of an empty batch.
    x, axis = _cast(x, float if x.dtype == bool else x.dtype), axis % x.ndim
    if operator == "ReduceSum":
        return apply(operator, x, [axis], keepdims=int(keepdims))
    return apply(operator, x, like=0, axis=axis, keepdims=int(keepdims))


def _greatest(x: Value, axis: int, keepdims: bool = False) -> Value:
    """ReduceMax is spelled in two ways."""
    found = np.take_along_axis(x, x.argmax(axis, keepdims=True), axis)
    return found if keepdims else apply("Squeeze", found, [axis])


def _clip(x: Value, min: Value = None, max: Value = None) -> Value:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _searchsorted(ordered: Value, x: Value, side: str = "left") -> Value:
    is_after = np.less_equal if side == "left" else np.less
    return len(ordered) - is_after(x[*[slice(None)] * x.ndim, None], ordered).sum(-1)


def _arcsinh(x: Value) -> Value:
    return np.where(x < 0, -1, 1) * np.log(abs(x) + np.sqrt(x * x + 1))


# By the name of a function or a method: its operator, or how it is made of others.
_RULES: dict[str, str | Callable[..., Value]] = {
    "absolute": "Abs",
    "add": "Add",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "invert": "Not",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "rint": "Round",
    "sqrt": "Sqrt",
    "subtract": "Sub",
    "amax": _greatest,
    "any": lambda x, axis: x.sum(axis) > 0,
    "arcsinh": _arcsinh,
    "argmax": partial(_reduced, "ArgMax"),
    "astype": _cast,
    "ceil": lambda x: -np.floor(-x),
    "clip": _clip,
    "column_stack": lambda xs: _joined([x[:, None] if x.ndim == 1 else x for x in xs]),
    "concatenate": _joined,
    "copy": lambda x: x,
    "delete": lambda x, index, axis: x[:, np.delete(range(x.shape[1]), index)],
    "entr": lambda x: np.where(x > 0, -x * np.log(x), 0),
    "floor_divide": lambda x, y: np.floor(x / y),
    "getitem": _indexed,
    "hstack": _joined,
    "isfinite": lambda x: abs(x) < np.inf,
    "isin": lambda x, some: (x[*[slice(None)] * x.ndim, None] == some).any(-1),
    "isnan": lambda x: x != x,
    "log1p": lambda x: np.log(1 + x),
    "max": _greatest,
    "mean": lambda x, axis, **how: x.sum(axis, **how) / x.shape[axis],
    "nan_to_num": lambda x, nan=0.0: np.where(x == x, x, nan),
    "not_equal": lambda x, y: ~np.equal(x, y),
    "prod": lambda x, axis: math.prod(x.T if axis else x),
    "reciprocal": lambda x: 1 / x,
    "remainder": lambda x, y: x - y * (x // y),
    "reshape": lambda x, *s: apply("Reshape", x, [-1, *x.array.reshape(*s).shape[1:]]),
    "searchsorted": _searchsorted,
    "sum": partial(_reduced, "ReduceSum"),
    "take_along_axis": lambda x, at, axis: apply("GatherElements", x, at, axis=axis),
    "transpose": partial(apply, "Transpose"),
    "vecdot": lambda x, y: (x * y).sum(-1),
    "where": _where,
    "zeros_like": lambda x: np.where(x == x, 0, 0),
}
