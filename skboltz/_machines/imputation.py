"""Filling the gaps in a table from an RBM."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from .._backend import Array, compiled_backend
from .._data.containers.table import is_table
from .._data.rows import Rows, blocks, float_type
from .._evaluation.conditionals import impute
from .flaws import warn_of_flaw
from .undirected import Undirected


def fill_gaps(
    rbm: Undirected, X: Any, empty: Array, rng: np.random.Generator | None
) -> tuple[Any, Any]:
    """Copy X, with means or draws for NaN; those in ``empty`` columns become 0.

    Return it with X as the codec read it, whose cells it holds.
    """
    codec, ops = rbm.codec, compiled_backend()
    rows, dtype = codec.encode(X, gaps=True), float_type(X)
    X = rows.table if codec.reads_tables else X
    plain = Rows(X, X.shape[1])
    if rng is not None:
        ops.seed(rng)
    state, has_filled = rbm.state, False
    (visible, *hidden), rates = state.network.biases, state.path_rates()[0]
    biases = [visible + codec.filling_bias, *hidden]
    network = replace(state.network, biases=biases).fixed_on(ops)
    if sparse.issparse(X):
        filled = X.astype(dtype)
    else:
        filled = X[:] if is_table(X) else np.array(X, dtype)
    for part in blocks(X.shape[0], 8 * sum(network.sizes)):
        missing = np.isnan(given := plain.read(part, dtype))
        if not (incomplete := missing.any(axis=1)).any():
            continue
        given, missing_here = given[incomplete], missing[incomplete]
        given[:, empty] = np.nan
        block = replace(rows, table=given).read(slice(None))
        if rng is None:  # With nothing to go on, the data knows best.
            block[np.isnan(given).all(axis=1)] = state.offsets[0] * np.equal(
                codec.filling_bias, 0
            )
        units = impute(ops, network, block, rates, rng).astype(np.float64)
        values = codec.decode(units) if rng is None else codec.draw(units, rng)
        values[:, empty], has_filled = 0, True
        if sparse.issparse(X):
            stored = filled.data[X.indptr[part.start] : X.indptr[part.stop]]
            stored[np.isnan(stored)] = values[missing_here]
        else:
            filled[part][missing] = values[missing_here]

    if has_filled:
        warn_of_flaw(rbm.flaw(), "The imputer's estimator")
    return filled, X
