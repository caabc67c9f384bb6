"""The nodes of a graph, and how they are written down for ONNX."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper


@dataclass(frozen=True, eq=False)
class Node:
    """An ONNX operator, or else an input of the graph or of a loop's body."""

    operator: str = ""
    inputs: Sequence["Node"] = ()
    options: dict[str, Any] = field(default_factory=dict)
    # That of a loop: the type of each of its inputs, and of each of its outputs.
    body: tuple[dict["Node", TypeProto], dict["Node", TypeProto]] | None = None


def constant_node(values: ArrayLike) -> Node:
    """Store an array, in less room if that loses nothing."""
    values = np.asarray(values)
    # Most weights were trained in float32.
    if values.ndim > 1 and values.dtype == float:
        with np.errstate(over="ignore"):
            if ((single := values.astype(np.float32)) == values).all():
                return Node("Cast", [constant_node(single)], {"to": TensorProto.DOUBLE})
    # The index of an image's patches is the sum of their corners and their offsets.
    if values.ndim == 2 and values.dtype == int and min(values.shape) > 1:
        terms = values[:, :1], values[0] - values[0, 0]
        if (np.add(*terms) == values).all():
            return Node("Add", list(map(constant_node, terms)))
    return Node("Constant", options={"value": numpy_helper.from_array(values)})


def in_order(ends: Iterable[Node]) -> list[Node]:
    """List these nodes and all that they need, each after its inputs."""
    inputs, todo = {}, list(ends)
    while todo:
        if (node := todo.pop()) not in inputs:
            inputs[node] = node.inputs
            todo += node.inputs
    return list(TopologicalSorter(inputs).static_order())


def written(
    ends: Iterable[Node], names: dict[Node, str], new_names: Iterator[str]
) -> list[NodeProto]:
    """Write the nodes that have no name yet, and name them. Equal ones become one."""
    found: dict[bytes, NodeProto] = {}
    for node in (each for each in in_order(ends) if each not in names):
        options = node.options
        if node.body:
            own = names | {each: next(new_names) for each in node.body[0]}
            nodes = written(node.body[1], own, new_names)
            declared = (
                [helper.make_value_info(own[each], kind) for each, kind in end.items()]
                for end in node.body
            )
            options = {"body": helper.make_graph(nodes, next(new_names), *declared)}
        inputs = [names[each] for each in node.inputs]
        proto = helper.make_node(node.operator, inputs, [], **options)
        if not (proto := found.setdefault(proto.SerializeToString(), proto)).output:
            proto.output.extend(islice(new_names, 1 + (node.operator == "StringSplit")))
        names[node] = proto.name = proto.output[0]
    return list(found.values())
