"""Filling the missing values in a table from a model of its rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._backend import Array
from .._data.codecs import Use
from .._data.containers.table import is_table
from .._data.ranges import value_range
from .._data.rows import Rows, blocks, float_type
from .._data.storage import Block, Matrix
from .._inference.ratings import Ratings
from .autoregressive import Autoregressive
from .misfit import warn_of_misfit
from .undirected import Undirected


def fill_missing(
    rbm: Undirected | Autoregressive,
    X: Any,
    empty: Array,
    rng: np.random.Generator | None,
) -> tuple[Block, Matrix]:
    """Copy X, with means or draws for NaN; those in ``empty`` columns become 0.

    Return it with X as the codec read it, whose cells it holds.
    """
    codec, rows = rbm.codec, rbm.codec.encode(X, use=Use(allow_missing=True))

    def guess(given: Array) -> Array:
        block = replace(rows, table=given).read(slice(None))
        units = rbm.filled(block, rng).astype(np.float64)
        return codec.filled(units, given, rng)

    cells = rows.table if codec.reads_tables else X
    width = 8 * (rows.n_features + sum(rbm.hidden_sizes))
    filled, has_filled = _with_guesses(cells, float_type(X), empty, guess, width)
    if has_filled:
        warn_of_misfit(rbm.misfit(), "The imputer's estimator")
    return filled, cells


def fill_ratings(
    model: Ratings, X: Matrix, empty: Array, rng: np.random.Generator | None
) -> Block:
    value_range(X, True)  # It refuses infinity.
    guess = partial(model.guesses, rng=rng)
    width = X.shape[1] + model.precisions[0].size
    return _with_guesses(X, float_type(X), empty, guess, width)[0]


def _with_guesses(
    X: Any, dtype: DTypeLike, empty: Array, guess: Callable[[Array], Array], width: int
) -> tuple[Block, bool]:
    """Fill a copy of X in blocks of rows, and say whether it had any missing value."""
    plain, has_filled = Rows(X, X.shape[1]), False
    if sparse.issparse(X):
        filled = X.astype(dtype)
    else:
        filled = X[:] if is_table(X) else np.array(X, dtype)
    for part in blocks(X.shape[0], width):
        missing = np.isnan(given := plain.read(part, dtype))
        if not (incomplete := missing.any(axis=1)).any():
            continue
        given, missing_here = given[incomplete], missing[incomplete]
        given[:, empty] = np.nan
        values = guess(given)
        values[:, empty], has_filled = 0, True
        if sparse.issparse(X):
            stored = filled.data[X.indptr[part.start] : X.indptr[part.stop]]
            stored[np.isnan(stored)] = values[missing_here]
        else:
            filled[part][missing] = values[missing_here]
    return filled, has_filled
