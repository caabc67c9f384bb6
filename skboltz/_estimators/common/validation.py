"""Checks of data and of random states, the same for every estimator and method."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, check_X_y
from sklearn.utils.validation import validate_data

from ..._backend import Array
from ..._data.codecs.choice import choose_visible
from ..._data.containers.column_types import ColumnTypes, by_position, type_and_spelling
from ..._data.containers.entry import (
    KEPT_DTYPES,
    Tables,
    as_matrix,
    header_of,
    is_kept,
    number_spellings,
    opened,
    read,
)
from ..._data.containers.libraries import Native
from ..._data.containers.masks import check_unmasked
from ..._data.containers.series import is_frame
from ..._data.containers.stacks import refuse_a_stack
from ..._data.containers.table import Table, is_table
from ..._data.shards import is_dask
from ..._data.storage import Block, Matrix, MatrixLike

# Sums of weights, and ratios to them, must stay finite.
_LIGHTEST, _HEAVIEST = 1e-280, 1e280


def check_table(
    estimator: Any,
    X: MatrixLike,
    *,
    reset: bool = False,
    shards: bool = False,
    types: ColumnTypes = None,
) -> Matrix:
    """Return X as an array, a CSR matrix or a `Table`, and record or check its columns.

    A Dask collection becomes `Shards` for an estimator that can use them.
    """
    if not reset and _is_as_fitted(estimator, X):
        return cast(Array, X)
    refuse_a_stack(estimator, X)
    if (header := header_of(X)) is not None:
        validate_data(estimator, header, reset=reset, skip_check_array=True)
    name = type(estimator).__name__
    tables = estimator.__skboltz_tables__(fitted=not reset)
    checked = table = opened(X, tables, name, types, shards)
    if reset:
        vars(estimator).pop("_spellings", None)
    if not is_kept(table, tables):
        is_new = reset and isinstance(table, Table)
        if is_new and (spellings := _number_spellings(estimator, table, tables)):
            vars(estimator)["_spellings"] = spellings
        checked = as_matrix(table, spellings_of(estimator), name)
        # If plain numbers get mixed units, those give back the table that they came in.
        if is_new and tables != "none" and (is_frame(X) or spellings):
            kind = choose_visible(checked, None, allow_missing=tables == "words")
            checked = table if kind.reads_tables else checked
    if header is None:
        stand_in = np.broadcast_to(0.0, checked.shape)
        validate_data(estimator, stand_in, reset=reset, skip_check_array=True)
    if types and not is_table(table):  # For a column that X lacks.
        by_position(types, getattr(X, "columns", range(checked.shape[1])))
    return cast(Matrix, checked)


def _number_spellings(
    estimator: BaseEstimator, X: Table, tables: Tables
) -> dict[int, str]:
    try:
        return number_spellings(X, tables)
    except ValueError as error:
        if hasattr(estimator, "column_types"):
            raise
        lack = f"MixedRBM has that option, and {type(estimator).__name__} does not."
        raise ValueError(f"{error} {lack}") from None


def spellings_of(estimator: BaseEstimator) -> dict[int, str]:
    """Get how text spelled the numbers of a model whose codec keeps no fields."""
    return dict(vars(estimator).get("_spellings", {}))


def check_column_types(estimator: object) -> ColumnTypes:
    """Get an estimator's ``column_types``, after those of the one that it holds."""
    if estimator is None or isinstance(estimator, FrozenEstimator):
        return None
    types = getattr(estimator, "column_types", None)
    if not isinstance(types, Mapping | None):
        raise TypeError(
            "column_types must be a dict from a column's name or position to what it "
            f"holds, such as { {'zip': 'category'} }; got {types!r}."
        )
    for each in (types or {}).values():
        type_and_spelling(each)
    inner = check_column_types(getattr(estimator, "estimator", None))
    return {**(inner or {}), **(types or {})}


def check_types_kept(estimator: BaseEstimator, X: Matrix) -> None:
    """Refuse ``column_types`` that an earlier fit, or a frozen part, has overruled."""
    if not (isinstance(X, Table) and X.types and hasattr(estimator, "column_types_")):
        return
    settled = list(estimator.column_types_.items())
    for place, entry in X.types.items():
        name, own = settled[place]
        pairs = zip(type_and_spelling(entry), type_and_spelling(own), strict=True)
        if any(new and old and new != old for new, old in pairs):
            raise ValueError(
                f"column_types has {entry!r} for column {name!r}, but an earlier fit "
                f"has settled {own!r}. Fit a new model with that entry."
            )


def check_labels(estimator: BaseEstimator, y: Any, X: Matrix) -> Array:
    y, is_target = y.compute() if is_dask(y) else y, is_regressor(estimator)
    if sparse.issparse(y):
        raise TypeError("y is sparse, but must be dense. Pass y.toarray().")
    check_unmasked(y, "y")
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, object).shape
    if not is_target and len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, but has {shape[1]} columns. For several labels "
            "to a row, wrap the classifier in sklearn.multioutput."
            "MultiOutputClassifier. For one-hot labels, pass y.argmax(axis=1)."
        )
    # They are checked beside a stand-in for X that takes no memory.
    stand_in = np.broadcast_to(0.0, (X.shape[0], 1))
    y = check_X_y(stand_in, y, multi_output=is_target, estimator=estimator)[1]
    return cast(Array, y)


def _is_as_fitted(estimator: BaseEstimator, X: object) -> bool:
    """Know an array that needs no check; scikit-learn's takes longer than one row."""
    return (
        type(X) is np.ndarray
        and X.dtype in KEPT_DTYPES
        and X.shape[1:] == (estimator.n_features_in_,)
        and len(X) > 0
        and not hasattr(estimator, "feature_names_in_")
    )


def check_hidden_table(X: MatrixLike, n_features: int) -> Block:
    """Check the input of an ``inverse_transform``."""
    rows: Block = read(X, "none", "inverse_transform")
    if rows.shape[1] != n_features:
        raise ValueError(
            f"X has {rows.shape[1]} features, but inverse_transform expects the "
            f"{n_features} that transform returns."
        )
    return rows


def check_sample_weight(sample_weight: ArrayLike | None, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    if is_dask(sample_weight):
        sample_weight = cast(Native, sample_weight).compute()
    check_unmasked(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weight: Array = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weight.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weight.shape}, but X has {n_rows} rows."
        )
    if (weight < 0).any():
        raise ValueError("sample_weight must not be negative.")
    if not weight.any():
        raise ValueError("sample_weight is zero for all rows; some weight is needed.")
    return check_weight_scale(weight, "sample_weight")


def check_weight_scale(weight: Array, name: str) -> Array:
    """Refuse weights that cannot be summed, and round the tiniest to 0."""
    if (heaviest := weight.max()) and not _LIGHTEST <= heaviest <= _HEAVIEST:
        raise ValueError(
            f"{name} reaches {heaviest:g}, which is too "
            f"{'large' if heaviest > 1 else 'small'} to compute with. Only the ratios "
            "of weights matter, so divide them by the largest."
        )
    return np.where(weight < 1e-10 * _LIGHTEST, 0.0, weight)
