"""Array expressions that write themselves down as ONNX nodes.

All arithmetic is in float64, and keeps to the operators that onnxruntime has for that
type and that are spelled alike in every opset from `OLDEST_OPSET` on.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import (
    GraphProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

OLDEST_OPSET = 13
# It brought RegexFullMatch.
OLDEST_TEXT_OPSET = 20
DOUBLE, INTEGER, FLAG = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL
# It stands in for 0 under a logarithm or a fraction bar.
TINY = 1e-300

Operand: TypeAlias = "Tensor | ArrayLike"  # All but a tensor becomes a constant.
_Entry = TypeVar("_Entry")


@dataclass(frozen=True, eq=False)
class Graph:
    # Takes an operator, the names of its inputs and outputs, and its attributes.
    add_node: Callable[..., None]
    names: Iterator[str]
    # By a text's name and a pattern. A detector's models all look for the same ones.
    matches: dict[tuple[str, str], "Tensor"] = field(default_factory=dict)

    def node(
        self,
        operator: str,
        inputs: Sequence[Operand],
        n_outputs: int = 1,
        **options: object,
    ) -> list["Tensor"]:
        sources = [self.tensor(each).name for each in inputs]
        names = [next(self.names) for _ in range(n_outputs)]
        self.add_node(operator, sources, names, **options)
        return [Tensor(self, name) for name in names]

    def tensor(self, values: Operand) -> "Tensor":
        """Make a constant of anything but a tensor."""
        if isinstance(values, Tensor):
            return values
        values = np.asarray(values)
        is_float = values.dtype.kind == "f"
        # Most weights were trained in float32, and so fit into half the room.
        with np.errstate(over="ignore"):
            if is_float and values.ndim > 1 and (np.float32(values) == values).all():
                single = numpy_helper.from_array(values.astype(np.float32))
                return self.node("Constant", [], value=single)[0].cast(DOUBLE)
        stored = numpy_helper.from_array(values.astype(float) if is_float else values)
        return self.node("Constant", [], value=stored)[0]

    def body(
        self, function: Callable[..., Sequence["Tensor"]], *types: int
    ) -> GraphProto:
        """Write a function as a subgraph; its results have the last of these types.

        All but the doubles are scalars. It must get every tensor as an argument, since
        skl2onnx sorts the nodes without looking into subgraphs.
        """
        nodes: list[NodeProto] = []

        def add_node(*parts: object, **options: object) -> None:
            nodes.append(helper.make_node(*parts, **options))

        def declared(tensor: Tensor, kind: int) -> ValueInfoProto:
            shape: list[int] | None = None if kind == DOUBLE else []
            return helper.make_tensor_value_info(tensor.name, kind, shape)

        inner = Graph(add_node, self.names)
        inputs = [Tensor(inner, next(self.names)) for _ in types]
        outputs = [apply("Identity", each) for each in function(*inputs)]
        ends = ([*map(declared, end, types[-len(end) :])] for end in (inputs, outputs))
        return helper.make_graph(nodes, next(self.names), *ends)


def _infix(operator: str, order: int = 1) -> Callable[["Tensor", Operand], "Tensor"]:
    def method(self: "Tensor", other: Operand) -> "Tensor":
        if not isinstance(other, Tensor):
            other = np.asarray(other, bool if operator in ("And", "Or") else float)
        return apply(operator, *(self, other)[::order])

    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Its methods are NumPy's, but sums keep their axis."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # An array on the left then leaves the operation to this.
    __add__, __radd__ = _infix("Add"), _infix("Add", -1)
    __sub__, __rsub__ = _infix("Sub"), _infix("Sub", -1)
    __mul__, __rmul__ = _infix("Mul"), _infix("Mul", -1)
    __truediv__, __rtruediv__ = _infix("Div"), _infix("Div", -1)
    __matmul__, __rmatmul__ = _infix("MatMul"), _infix("MatMul", -1)
    __le__, __ge__ = _infix("LessOrEqual"), _infix("GreaterOrEqual")
    __lt__, __gt__ = _infix("Less"), _infix("Greater")
    __and__, __or__ = _infix("And"), _infix("Or")
    equals, at_least, at_most = _infix("Equal"), _infix("Max"), _infix("Min")

    def __invert__(self) -> "Tensor":
        return apply("Not", self)

    def __floordiv__(self, other: Operand) -> "Tensor":
        return apply("Floor", self / other)

    def __abs__(self) -> "Tensor":
        return apply("Abs", self)

    def round(self) -> "Tensor":
        return apply("Round", self)

    def cast(self, kind: int) -> "Tensor":
        return apply("Cast", self, to=kind)

    def clip(self, low: Operand, high: Operand) -> "Tensor":
        return self.at_least(low).at_most(high)

    def sum(self, axis: int = -1) -> "Tensor":
        return apply("ReduceSum", self, [axis])

    def any(self, axis: int = -1) -> "Tensor":
        return self.cast(DOUBLE).sum(axis) >= 1

    def count(self, axis: int) -> "Tensor":
        """Count the true values, and drop their axis; without rows, -1 would stay."""
        return apply("ReduceSum", self.cast(DOUBLE), [axis], keepdims=0)

    def argmax(self) -> "Tensor":
        return apply("ArgMax", self, axis=-1)

    def take(self, index: Operand, axis: int = -1) -> "Tensor":
        return apply("Gather", self, index, axis=axis)

    def reshape(self, *shape: int) -> "Tensor":
        """A size of 0 keeps that of the axis."""
        return apply("Reshape", self, shape)


def apply(operator: str, *inputs: Operand, **options: object) -> Tensor:
    """Apply an ONNX operator to at least one tensor, and any constants."""
    (graph,) = {each.graph for each in inputs if isinstance(each, Tensor)}
    return graph.node(operator, inputs, 1, **options)[0]


def repeat(
    count: Operand, step: Callable[..., Sequence[Tensor]], *state: Tensor
) -> list[Tensor]:
    """Replace the state by ``step(index, *state)``, so many times."""
    graph = state[0].graph
    body = graph.body(
        lambda index, goes_on, *values: [goes_on, *step(index, *values)],
        *[INTEGER, FLAG, *[DOUBLE] * len(state)],
    )
    return graph.node("Loop", [count, True, *state], len(state), body=body)


def row_by_row(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Stack the results for single rows, where all at once would take much memory."""
    body = rows.graph.body(lambda row: [function(row)], DOUBLE)
    return apply("Scan", rows, body=body, num_scan_inputs=1)


def on_any_rows(
    function: Callable[[Tensor], Tensor], rows: Tensor, width: int
) -> Tensor:
    """Apply a function that needs a row, as scans and reshapes do, even to none."""
    count = apply("Shape", rows).take([0])
    padded = apply("Concat", rows, np.zeros((1, width)), axis=0)
    found = function(apply("Slice", padded, [0], apply("Max", count, [1])))
    return apply("Slice", found, [0], count)


def look_up(table: Operand, places: Tensor) -> Tensor:
    """Index the first axis of a table, with places that may be doubles."""
    return apply("Gather", table, places.cast(INTEGER))


def padded(rows: Sequence[ArrayLike], filler: float = np.nan) -> NDArray[np.float64]:
    """Stack rows of different lengths."""
    table = np.full((len(rows), max(1, *map(np.size, rows))), filler, float)
    for line, row in zip(table, rows, strict=True):
        line[: np.size(row)] = row
    return table


def where(condition: Operand, chosen: Operand, other: Operand) -> Tensor:
    return apply("Where", condition, chosen, other)


def hstack(parts: Sequence[Operand]) -> Tensor:
    return apply("Concat", *parts, axis=1)


def full_match(text: Tensor, pattern: str) -> Tensor:
    known, key = text.graph.matches, (text.name, pattern)
    if key not in known:
        known[key] = apply("RegexFullMatch", text, pattern=pattern)
    return known[key]


def is_nan(x: Tensor) -> Tensor:
    return ~x.equals(x)


def log(x: Tensor) -> Tensor:
    return apply("Log", x.at_least(TINY))


def sqrt(x: Tensor) -> Tensor:
    return apply("Sqrt", x)


def sigmoid(x: Tensor) -> Tensor:
    return apply("Sigmoid", x)


def swish(x: Tensor) -> Tensor:
    """Older runtimes would fuse ``x * sigmoid(x)`` into an operator for float32."""
    return x / (1 + apply("Exp", apply("Neg", x)))


def softplus(x: Tensor) -> Tensor:
    return x.at_least(0) + log(1 + apply("Exp", apply("Neg", abs(x))))


def softmax(x: Tensor) -> Tensor:
    return apply("Softmax", x, axis=-1)


def logsumexp(x: Tensor) -> Tensor:
    """It is the mean of the scores under their softmax, plus its entropy."""
    chances = softmax(x)
    return (chances * (x - log(chances))).sum(1)


def listed(table: dict[type, _Entry], thing: object) -> _Entry:
    """Look up how to write something. A subclass may differ, so it is refused too."""
    if type(thing) not in table:
        raise NotImplementedError(f"there is no graph for its {type(thing).__name__}")
    return table[type(thing)]
