"""Loops in a graph, and functions of only some of its rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from onnx import TypeProto, helper

from ._graph import Node, in_order
from ._tensors import Tensor, Value, apply, n_rows


def loop(count: Value, step: Callable[..., Value], *state: Value) -> Value:
    """Stack ``step(index)``, or replace a given state by ``step(index, state)``."""
    inputs = [Tensor(each, Node()) for each in (0, True, *(x.array for x in state))]
    index, goes_on, *own = inputs
    outputs = [apply("Identity", each) for each in (goes_on, step(index, *own))]
    inner, outer = {each.node for each in inputs}, []
    for node in in_order(each.node for each in outputs):
        if not inner.isdisjoint(node.inputs):
            inner.add(node)
            outer += [each for each in node.inputs if each not in inner]
    # Nodes are sorted by their inputs alone, so the count takes in all that it reads.
    sizes = (Tensor(0, Node("Size", [each])) for each in outer)
    trips = apply("Min", count, apply("Max", count, *sizes))
    body = tuple({x.node: _type(x) for x in end} for end in (inputs, outputs))
    stack = [outputs[1].array] * (count if isinstance(count, int) else 1)
    node = replace(apply("Loop", trips, True, *state).node, body=body)
    return Tensor(state[0].array if state else stack, node)


def row_by_row(function: Callable[[Value], Value], rows: Value) -> Value:
    """Apply a function of rows to one at a time, where all would take much memory."""
    return loop(n_rows(rows)[0], lambda index: function(rows[index][None])[0])


def on_any_rows(function: Callable[[Value], Value], rows: Value) -> Value:
    """Apply a function that needs a row, as loops and reshapes do, even to none."""
    count = n_rows(rows)
    padded = apply("Concat", rows, np.zeros(rows.shape), axis=0)
    found = function(apply("Slice", padded, [0], np.maximum(count, 1)))
    return apply("Slice", found, [0], count)


def places_of(is_chosen: Value) -> Value:
    return apply("NonZero", is_chosen, like=[[0]])[0]


def with_rows(rows: Value, places: Value, new: Value) -> Value:
    return apply("ScatterND", rows, places[:, None], new)


def _type(tensor: Value) -> TypeProto:
    kind = helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return helper.make_tensor_type_proto(kind, [None] * tensor.ndim)
