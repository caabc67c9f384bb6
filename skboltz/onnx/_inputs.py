"""Matching a graph's inputs with an estimator's columns, and reading them as cells."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from onnx.helper import tensor_dtype_to_np_dtype
from skl2onnx.common.data_types import guess_proto_type
from sklearn.base import BaseEstimator

from .._backend import Array
from .._data.codecs import Codec, Mixed
from .._data.containers.fields import NOUNS, Field
from .._data.containers.stacks import as_fitted, refuse_a_stack
from .._data.tables.categories import Categories
from .._data.tables.numbers import Numbers
from .._machines.base import Model
from .._messages import warn
from . import _fields
from ._graph import DOUBLE, OLDEST_TEXT_OPSET, Graph, Tensor, hstack

if TYPE_CHECKING:
    from skl2onnx.common._topology import Variable

# Rounding to float32 matters if it moves a value by this share of its column's spread.
_NOTICEABLE = 1e-3
_REMEDY = "as initial_types=skboltz.onnx.input_types(model) does"


def legal_name(name: str) -> str:
    """Spell a name as skl2onnx does."""
    return re.sub(r"^(?=[0-9])|[^\w+]", "_", name)


def dtype_of(variable: Variable) -> np.dtype[np.generic]:
    found: np.dtype[np.generic] = tensor_dtype_to_np_dtype(
        guess_proto_type(variable.type)
    )
    return found


def unmerged(variables: Sequence[Variable]) -> list[Variable]:
    """Undo a ColumnTransformer's joining of columns, which casts them to one type."""
    first, *others = variables
    if others or first.is_root or first.raw_name != "merged_columns":
        return list(variables)
    return list(first.operators_outputs_[0].inputs)


def matched(
    estimator: BaseEstimator, variables: Sequence[Variable]
) -> tuple[list[Variable], list[int]]:
    """Put the inputs in the estimator's order, and count the columns of each."""
    variables = _by_name(estimator, unmerged(variables))
    declared, n_features = list(map(_width, variables)), estimator.n_features_in_
    if all(declared):
        first = np.zeros((1, *variables[0].type.shape[1:]))
        refuse_a_stack(estimator, as_fitted(estimator, first))
    widths = [each or n_features // len(declared) for each in declared]
    if sum(widths) != n_features:
        raise NotImplementedError(
            f"it takes {n_features} features, but is given {sum(widths)}"
        )
    return variables, widths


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


@dataclass(frozen=True)
class Inputs:
    """The variables that hold an estimator's columns, in its own order."""

    graph: Graph
    variables: list[Variable]
    widths: list[int]
    # Whether the estimator was fitted on float32, so that this loses nothing.
    is_single: bool

    @classmethod
    def of(
        cls,
        graph: Graph,
        estimator: BaseEstimator,
        model: Model,
        variables: Sequence[Variable],
        opset: int,
    ) -> Inputs:
        variables, widths = matched(estimator, variables)
        for each in filter(is_text, variables):
            if not model.codec.reads_tables:
                raise NotImplementedError(
                    f"its input {each.raw_name!r} is text, and it takes numbers only"
                )
            if opset < OLDEST_TEXT_OPSET:
                raise NotImplementedError(
                    f"its input {each.raw_name!r} is text, which needs "
                    f"target_opset={OLDEST_TEXT_OPSET} or later"
                )
        pairs = ((x.raw_name, x.onnx_name) for x in variables if x.is_root)
        if renamed := {old: new for old, new in pairs if old != new}:
            warn(
                f"ONNX does not allow all names, so the graph's inputs are {renamed}. "
                f"To silence this, declare them so, {_REMEDY}."
            )
        return cls(graph, variables, widths, model.dtype == np.float32)

    def column(self, place: int) -> tuple[Tensor, np.dtype[np.generic]]:
        """Get one column as it is given, and its type."""
        starts = np.cumsum([0, *self.widths])
        index = int(np.searchsorted(starts, place, "right")) - 1
        block = self._block(index)
        if self.widths[index] > 1:
            block = block.take([place - starts[index]])
        return block, dtype_of(self.variables[index])

    def cells(self, codec: Codec) -> Tensor:
        dtypes = np.repeat(list(map(dtype_of, self.variables)), self.widths)
        self._check_digits(codec, dtypes == np.dtype(np.float32))
        is_plain = np.array([each.kind != "O" for each in dtypes])
        blocks = [
            self._block(index).cast(DOUBLE)
            for index, each in enumerate(self.variables)
            if not is_text(each)
        ]
        if not isinstance(codec, Mixed):
            return hstack(blocks)
        places, width = np.cumsum(is_plain) - 1, is_plain.sum()
        for place, field in enumerate(codec.fields):
            if field.kind not in ("number", "duration") or not is_plain[place]:
                blocks.append(self._read(codec, place))
                places[place], width = width, width + 1
        return hstack(blocks).take(places)

    def _block(self, index: int) -> Tensor:
        variable = self.variables[index]
        block, shape = Tensor(self.graph, variable.full_name), variable.type.shape
        return block if len(shape) == 2 else block.reshape(0, self.widths[index])

    def _read(self, codec: Mixed, place: int) -> Tensor:
        field, (given, dtype) = codec.fields[place], self.column(place)
        if field.kind == "category":
            return _categories(field, _listed_places(codec, place), given, dtype)
        if dtype.kind != "O":
            numbers = given.cast(DOUBLE)
            if _fields.has_digits(field):
                return _fields.dates_of_digits(field, numbers)
            is_date = field.kind == "date"
            return _fields.dates_of_seconds(field, numbers) if is_date else 0 * numbers
        if field.kind not in NOUNS:
            return _fields.names_of_text(given)
        if not _fields.is_plain(field):
            what = "plain numbers" if field.kind == "number" else "seconds"
            raise NotImplementedError(
                f"column {field.name!r} holds {NOUNS[field.kind]} as text that a graph "
                f"cannot parse. Feed it {what}, and declare it as float64, {_REMEDY}"
            )
        return _fields.numbers_of_text(field, given)

    def _check_digits(self, codec: Codec, is_single: Array) -> None:
        if self.is_single or not is_single.any():
            return
        if isinstance(codec, Mixed):
            names = [each.name for each in codec.fields]
            is_lost = [_needs_float64(codec, place) for place in range(len(names))]
        else:
            names = list(range(len(is_single)))
            is_lost = loses_digits(codec.input_range, codec.spans, _NOTICEABLE).tolist()
        if len(lost := np.flatnonzero(is_single & is_lost)):
            raise NotImplementedError(
                f"float32 has too few digits for column {names[lost[0]]!r}. Export it "
                "with float64 rows"
            )


def is_text(variable: Variable) -> bool:
    return dtype_of(variable).kind == "O"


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


def _listed_places(codec: Mixed, place: int) -> list[int]:
    """A dtype may declare many more categories, all of which are alike to the model."""
    lookups = (x for x in codec.related if x.kind == "lookup")
    keys = [x.keys for x in lookups if x.columns[1] == place and x.n_filled]
    found = np.unique(
        np.concatenate([getattr(codec.columns[place], "levels", []), *keys])
    )
    return [int(each) for each in found if each >= 0]


def _categories(
    field: Field, places: list[int], given: Tensor, dtype: np.dtype[np.generic]
) -> Tensor:
    if dtype.kind == "O":
        return _fields.categories_of_text(field, places, given)
    all_values = _fields.numeric_values(field)
    values = [all_values[each] for each in places]
    held = np.zeros(len(values), np.int64 if dtype.kind in "iub" else dtype)
    for index, (place, value) in enumerate(zip(places, values, strict=True)):
        if value is not None and abs(value) < 2**63:
            held[index] = value
        if value is None or field.place(held[index].item()) != place:
            raise NotImplementedError(
                f"column {field.name!r} has the category {field.categories[place]!r}, "
                f"which its input of {dtype} cannot hold. Declare its type, {_REMEDY}"
            )
    return _fields.categories_of_numbers(held, np.array(places), given)
