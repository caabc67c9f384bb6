"""Reading the option ``given`` of ``sample``."""

from collections.abc import Mapping, Set

import numpy as np
from sklearn.base import BaseEstimator

from ..._data.codecs import Codec, Mixed
from ..._data.tables.conditions import Condition
from .validation import check_given


def split_conditions(
    estimator: BaseEstimator, given: object, codec: Codec
) -> tuple[object, list[Condition]]:
    """Take sets, ranges and None out of a dict, and leave NaN in their places."""
    if not isinstance(given, Mapping):
        return given, []
    values, conditions = dict(given), []
    for name, wanted in given.items():
        if wanted is None and isinstance(codec, Mixed):
            wanted = {None}
        if isinstance(wanted, Set | slice):
            conditions.append(_condition(estimator, codec, name, wanted))
            values[name] = np.nan
        elif isinstance(wanted, list | tuple | range) or np.ndim(wanted):
            raise TypeError(
                f"given has a {type(wanted).__name__} for column {name!r}. Give one "
                "value, a set of values, or slice(low, high) for a range."
            )
    return values, conditions


def _condition(
    estimator: BaseEstimator, codec: Codec, name: object, wanted: Set[object] | slice
) -> Condition:
    if not isinstance(codec, Mixed):
        raise ValueError(
            f"given has a set or a range for column {name!r}, which needs mixed units: "
            "use AutoregressiveRBM, MixedRBM or visible='mixed'."
        )
    check_given(estimator, {name: np.nan}, codec, 1)  # For a name that it lacks.
    names = getattr(estimator, "feature_names_in_", range(len(codec.fields)))
    column = list(names).index(name)

    def cell(value: object) -> float:
        return float(check_given(estimator, {name: value}, codec, 1)[:][0, column])

    if not isinstance(wanted, slice):
        if not wanted:
            raise ValueError(f"given has an empty set for column {name!r}.")
        return Condition(column, name, np.unique(list(map(cell, wanted))))
    if wanted.step is not None or codec.fields[column].kind in (
        "category",
        "identifier",
    ):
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
