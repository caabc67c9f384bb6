"""Reading the option ``given`` of ``sample``."""

from collections.abc import Mapping, Set
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..._data.codecs import Codec, Mixed
from ..._data.containers.entry import header_of, read
from ..._data.containers.masks import with_nan_for_masked
from ..._data.tables.conditions import Condition


def check_given(
    estimator: BaseEstimator, given: Any, codec: Codec, n_samples: int
) -> tuple[Any, list[Condition]]:
    """Get rows with NaN for the values to be drawn, and the conditions on those."""
    conditions: list[Condition] = []
    if given is None:
        return None, conditions
    if isinstance(given, Mapping):
        count = estimator.n_features_in_
        names = list(getattr(estimator, "feature_names_in_", range(count)))
        given, conditions = _split(given, names, codec)
    if nw.dependencies.is_pandas_series(given := with_nan_for_masked(given)):
        given = given.to_frame().T
    if (header := header_of(given)) is not None:
        validate_data(estimator, header, reset=False, skip_check_array=True)
    elif isinstance(given, list | tuple):  # Each value keeps its own type.
        given = np.array(given, object)
    rows = np.asarray(given)[None] if header is None and np.ndim(given) == 1 else given
    if isinstance(codec, Mixed):
        rows = read(rows, "all", "sample")
    else:
        rows = rows if header is None else read(rows, "none", type(estimator).__name__)
        rows = check_array(
            rows, dtype=np.float64, ensure_all_finite="allow-nan", input_name="given"
        )
    fits = n_samples == 1 or rows.shape[0] in (1, n_samples)
    if not fits or rows.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"given has shape {rows.shape}, but n_samples is {n_samples} and the model "
            f"has {estimator.n_features_in_} features."
        )
    return codec.read_given(rows) if isinstance(codec, Mixed) else rows, conditions


def _split(
    given: Mapping[Any, Any], names: list[Any], codec: Codec
) -> tuple[list[object], list[Condition]]:
    """Make a row of a dict's values, with NaN for its sets, ranges and None."""
    if unknown := [name for name in given if name not in names]:
        raise ValueError(f"given has {unknown}, which are not the model's columns.")
    row, conditions = [given.get(name, np.nan) for name in names], []
    for name, wanted in given.items():
        if wanted is None and isinstance(codec, Mixed):
            wanted = {None}
        if isinstance(wanted, Set | slice):
            conditions.append(_condition(codec, names.index(name), name, wanted))
            row[names.index(name)] = np.nan
        elif isinstance(wanted, list | tuple | range) or np.ndim(wanted):
            raise TypeError(
                f"given has a {type(wanted).__name__} for column {name!r}. Give one "
                "value, a set of values, or slice(low, high) for a range."
            )
    return row, conditions


def _condition(
    codec: Codec, column: int, name: object, wanted: Set[object] | slice
) -> Condition:
    if not isinstance(codec, Mixed):
        raise ValueError(
            f"given has a set or a range for column {name!r}, which needs mixed units: "
            "use AutoregressiveRBM, MixedRBM or visible='mixed'."
        )

    def cell(value: object) -> float:
        row = np.full((1, len(codec.fields)), np.nan, object)
        row[0, column] = value
        return float(codec.read_given(row)[:][0, column])

    if not isinstance(wanted, slice):
        if not wanted:
            raise ValueError(f"given has an empty set for column {name!r}.")
        return Condition(column, name, np.unique(list(map(cell, wanted))))
    has_names = codec.fields[column].kind in ("category", "identifier")
    if wanted.step is not None or has_names:
        raise ValueError(
            f"given has {wanted} for column {name!r}. A range takes no step, and is "
            "for numbers and times; list categories in a set."
        )
    low = -np.inf if wanted.start is None else cell(wanted.start)
    high = np.inf if wanted.stop is None else cell(wanted.stop)
    if np.isnan([low, high]).any():
        raise ValueError(
            f"given has {wanted} for column {name!r}. Write None for an open end."
        )
    return Condition(column, name, ends=(low, high))
