"""Filling the gaps in a table from a model of its rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._backend import Array
from .._data.containers.table import is_table
from .._data.rows import Rows, blocks, float_type
from .._data.storage import Block, Matrix
from .autoregressive import Autoregressive
from .flaws import warn_of_flaw
from .undirected import Undirected


def fill_gaps(
    rbm: Undirected | Autoregressive,
    X: Any,
    empty: Array,
    rng: np.random.Generator | None,
) -> tuple[Block, Matrix]:
    """Copy X, with means or draws for NaN; those in ``empty`` columns become 0.

    Return it with X as the codec read it, whose cells it holds.
    """
    codec, has_filled = rbm.codec, False
    rows, dtype = codec.encode(X, gaps=True), float_type(X)
    X = rows.table if codec.reads_tables else X
    plain = Rows(X, X.shape[1])
    if sparse.issparse(X):
        filled = X.astype(dtype)
    else:
        filled = X[:] if is_table(X) else np.array(X, dtype)
    for part in blocks(X.shape[0], 8 * (rows.n_features + sum(rbm.hidden_sizes))):
        missing = np.isnan(given := plain.read(part, dtype))
        if not (incomplete := missing.any(axis=1)).any():
            continue
        given, missing_here = given[incomplete], missing[incomplete]
        given[:, empty] = np.nan
        block = replace(rows, table=given).read(slice(None))
        units = rbm.filled(block, rng).astype(np.float64)
        values = codec.decode(units) if rng is None else codec.draw(units, rng)
        codec.make_consistent(values, given)
        values[:, empty], has_filled = 0, True
        if sparse.issparse(X):
            stored = filled.data[X.indptr[part.start] : X.indptr[part.stop]]
            stored[np.isnan(stored)] = values[missing_here]
        else:
            filled[part][missing] = values[missing_here]

    if has_filled:
        warn_of_flaw(rbm.flaw(), "The imputer's estimator")
    return filled, X
