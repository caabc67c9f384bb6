"""Filling the gaps in a table from an RBM."""

from typing import Any

import numpy as np
from scipy import sparse

from .._backend import Array, compiled_backend
from .._data.rows import blocks, float_type
from .._evaluation.conditionals import impute
from .flaws import warn_of_flaw
from .undirected import Undirected


def fill_gaps(
    rbm: Undirected, X: Any, empty: Array, rng: np.random.Generator | None
) -> Any:
    """Copy X, with means or draws for NaN; those in ``empty`` columns become 0."""
    rows, dtype, ops = rbm.codec.encode(X, gaps=True), float_type(X), compiled_backend()
    if rng is not None:
        ops.seed(rng)
    state, has_filled = rbm.state, False
    network, rates = state.network.fixed_on(ops), state.path_rates()[0]
    filled: Any = X.astype(dtype) if sparse.issparse(X) else np.array(X, dtype)
    for part in blocks(X.shape[0], 8 * sum(network.sizes)):
        block = rows.read(part)
        missing = np.isnan(block)
        if not (incomplete := missing.any(axis=1)).any():
            continue
        block, missing_here = block[incomplete], missing[incomplete]
        block[:, empty] = np.nan
        if rng is None:  # With nothing to go on, the data knows best.
            block[np.isnan(block).all(axis=1)] = state.offsets[0]
        values, has_filled = impute(ops, network, block, rates, rng), True
        values = rbm.codec.decode(values.astype(np.float64))
        values[:, empty] = 0
        if sparse.issparse(X):
            stored = filled.data[X.indptr[part.start] : X.indptr[part.stop]]
            stored[np.isnan(stored)] = values[missing_here]
        else:
            filled[part][missing] = values[missing_here]

    if has_filled:
        warn_of_flaw(rbm.flaw(), "The imputer's estimator")
    return filled
