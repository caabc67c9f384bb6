"""Matching a graph's inputs with an estimator's columns, and reading them as cells."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from skl2onnx.common.data_types import guess_numpy_type
from sklearn.base import BaseEstimator

from .._backend import Array
from .._data.codecs import Codec, Mixed
from .._data.containers.fields import NOUNS, UNLISTED
from .._data.containers.stacks import as_fitted, refuse_a_stack
from .._data.tables.categories import Categories
from .._data.tables.numbers import Numbers
from .._messages import warn
from . import _fields
from ._graph import Node
from ._methods import first_model
from ._tensors import Tensor, Value, apply

if TYPE_CHECKING:
    from skl2onnx.common._topology import Variable

# Rounding to float32 matters if it moves a value by this share of its column's spread.
_NOTICEABLE = 1e-3
_REMEDY = "as initial_types=skboltz.onnx.input_types(model) does"


def legal_name(name: str) -> str:
    """Spell a name as skl2onnx does."""
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)


def dtype_of(variable: Variable) -> np.dtype[np.generic]:
    dtype = guess_numpy_type(variable.type)
    return np.dtype(object if dtype is np.str_ else dtype)


def unmerged(variables: Sequence[Variable]) -> list[Variable]:
    """Undo a ColumnTransformer's joining of columns, which casts them to one type."""
    first, *others = variables
    if others or first.is_root or first.raw_name != "merged_columns":
        return list(variables)
    return list(first.operators_outputs_[0].inputs)


def read_inputs(
    estimator: BaseEstimator, variables: Sequence[Variable]
) -> tuple[list[Value], dict[Node, str]]:
    """Get the inputs as matrices, in the estimator's order, and their nodes' names."""
    model, variables = first_model(estimator), _by_name(estimator, unmerged(variables))
    declared, n_features = list(map(_width, variables)), estimator.n_features_in_
    if all(declared):
        first = np.zeros((1, *variables[0].type.shape[1:]))
        refuse_a_stack(estimator, as_fitted(estimator, first))
    widths = [each or n_features // len(declared) for each in declared]
    if sum(widths) != n_features:
        raise NotImplementedError(
            f"it takes {n_features} features, but is given {sum(widths)}"
        )
    pairs = ((x.raw_name, x.onnx_name) for x in variables if x.is_root)
    if renamed := {old: new for old, new in pairs if old != new}:
        warn(
            f"ONNX does not allow all names, so the graph's inputs are {renamed}. "
            f"To silence this, declare them so, {_REMEDY}."
        )
    inputs, names = [], {Node(): each.full_name for each in variables}
    for node, each, width in zip(names, variables, widths, strict=True):
        block = Tensor(np.zeros((1, width), dtype_of(each)), node)
        if block.dtype == object and not model.codec.reads_tables:
            raise NotImplementedError(
                f"its input {each.raw_name!r} is text, and it takes numbers only"
            )
        is_flat = len(each.type.shape) == 2
        inputs.append(block if is_flat else apply("Reshape", block, [-1, width]))
    if model.dtype != np.float32:
        is_single = [each.dtype == np.float32 for each in inputs]
        _check_digits(model.codec, np.repeat(is_single, widths))
    return inputs, names


def columns_in(inputs: list[Value]) -> list[Value]:
    return [each[:, x : x + 1] for each in inputs for x in range(each.shape[1])]


def cells_of(codec: Codec, inputs: list[Value]) -> Value:
    if isinstance(codec, Mixed) and (
        any(each.kind != "number" for each in codec.fields)
        or any(each.dtype == object for each in inputs)
    ):
        inputs = [_read(codec, *each) for each in enumerate(columns_in(inputs))]
    return np.hstack([each.astype(float) for each in inputs])


def _by_name(estimator: BaseEstimator, variables: Sequence[Variable]) -> list[Variable]:
    """Match inputs of one column each by name, if the estimator knows any names."""
    fitted = list(getattr(estimator, "feature_names_in_", []))
    names = [each.raw_name for each in variables]
    are_columns = all(each.is_root and _width(each) == 1 for each in variables)
    if not (fitted and len(variables) > 1 and are_columns):
        return list(variables)
    wanted, given = list(map(legal_name, fitted)), list(map(legal_name, names))
    if alike := [x for x in fitted if wanted.count(legal_name(x)) > 1]:
        raise NotImplementedError(
            f"its columns {alike} get the same names in ONNX, which has only letters, "
            "digits and underscores. Rename them before fitting"
        )
    if sorted(wanted) != sorted(given):
        absent = [x for x in fitted if legal_name(x) not in given]
        unknown = [x for x in names if legal_name(x) not in wanted]
        raise NotImplementedError(
            f"its inputs must be the columns that it was fitted on, each once. It "
            f"lacks {absent}, and does not know {unknown}"
        )
    return [variables[given.index(each)] for each in wanted]


def _read(codec: Mixed, place: int, given: Value) -> Value:
    field = codec.fields[place]
    if field.kind == "category":
        return _categories(codec, place, given)
    if given.dtype != object:
        numbers = given.astype(float)
        if _fields.has_digits(field):
            return _fields.dates_of_digits(field, numbers)
        if field.kind == "date":
            return _fields.dates_of_seconds(field, numbers)
        return numbers if field.kind in NOUNS else 0 * numbers
    if field.kind not in NOUNS:
        return _fields.names_of_text(given)
    if not _fields.is_plain(field):
        what = "plain numbers" if field.kind == "number" else "seconds"
        raise NotImplementedError(
            f"column {field.name!r} holds {NOUNS[field.kind]} as text that a graph "
            f"cannot parse. Feed it {what}, and declare it as float64, {_REMEDY}"
        )
    return _fields.numbers_of_text(field, given)


def _check_digits(codec: Codec, is_single: Array) -> None:
    if isinstance(codec, Mixed):
        pairs = enumerate(codec.fields)
        lost = [x.name for i, x in pairs if is_single[i] and _needs_float64(codec, i)]
    else:
        is_lost = loses_digits(codec.input_range, codec.spans, _NOTICEABLE)
        lost = [place for place, each in enumerate(is_single & is_lost) if each]
    if lost:
        raise NotImplementedError(
            f"float32 has too few digits for column {lost[0]!r}. Export it with "
            "float64 rows"
        )


def loses_digits(ends: Array, spreads: Array | float, share: float) -> Array:
    """Say whether float32 may round values between two ends by a share of a spread."""
    lost: Array = abs(ends).max(axis=0) * np.finfo(np.float32).epsneg > share * spreads
    return lost


def _needs_float64(codec: Mixed, place: int) -> bool:
    column, field = codec.columns[place], codec.fields[place]
    if field.kind == "date":
        return True
    if isinstance(column, Categories) and field.kind == "number":
        return bool((column.levels.astype(np.float32) != column.levels).any())
    if not (isinstance(column, Numbers) and column.spread):
        return False
    # A frame may have had float32 in this column alone.
    if field.type == "float" and (np.float32(column.range) == column.range).all():
        return False
    return bool(loses_digits(column.core, column.spread, _NOTICEABLE))


def _width(variable: Variable) -> int | None:
    shape = variable.type.shape
    is_known = shape and all(isinstance(size, int) for size in shape[1:])
    return math.prod(shape[1:]) if is_known else None


def _categories(codec: Mixed, place: int, given: Value) -> Value:
    # A dtype may declare many more categories, all of which are alike to the model.
    lookups = (x for x in codec.related if x.kind == "lookup")
    keys = [x.keys for x in lookups if x.columns[1] == place and x.n_filled]
    used = np.concatenate([getattr(codec.columns[place], "levels", []), *keys])
    field, places = codec.fields[place], np.unique(used[used >= 0]).astype(int)
    if given.dtype == object:
        return _fields.categories_of_text(field, places.tolist(), given)
    # Whole values are compared as integers, so that long ones stay apart.
    held = np.zeros(len(places), np.int64 if given.dtype.kind in "iub" else given.dtype)
    values = _fields.numeric_values(field)
    for index, own in enumerate(places.tolist()):
        if (value := values[own]) is not None and abs(value) < 2**63:
            held[index] = value
        if value is None or field.place(held[index].item()) != own:
            raise NotImplementedError(
                f"column {field.name!r} has the category {field.categories[own]!r}, "
                f"which its input of {given.dtype} cannot hold. Declare its type, "
                + _REMEDY
            )
    found = ((given == held) * (places - UNLISTED)).sum(axis=1, keepdims=True)
    return np.where(np.isnan(given), np.nan, found + UNLISTED)
