"""Turning a Dask array or DataFrame into what an estimator reads."""

import functools
import math
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar, cast

import joblib
import numpy as np
from sklearn.base import BaseEstimator

from ..._data.shards import Shards, is_dask
from ..._data.storage import WINDOW_ENTRIES
from ..._data.tables.partitions import ShardedTable
from ..._messages import warn
from .frames import Tables

Method = TypeVar("Method", bound=Callable[..., Any])


def in_whole_rows(X: Any, tables: Tables) -> Any:
    """Check a Dask collection, and make it an array whose blocks hold whole rows."""
    is_frame = hasattr(X, "to_dask_array") and X.ndim == 2
    if is_frame:
        numbers = X.select_dtypes(["number", "bool"], exclude="timedelta").columns
        if len(numbers) < len(X.columns):
            X = X.astype(object)
        elif (
            X.to_dask_array().dtype == object
        ):  # Flags or nullable types beside floats.
            X = X.astype(np.float64)
    X = X.to_dask_array() if hasattr(X, "to_dask_array") else X
    kinds = "biufO" if is_frame and tables != "none" else "biuf"
    if getattr(X, "ndim", None) != 2 or X.dtype.kind not in kinds:
        advice = " For other columns use skboltz.MixedRBM." * is_frame
        raise ValueError(f"Expected a 2D Dask array of numbers; got {X!r}.{advice}")
    from dask.array.utils import meta_from_array

    meta = meta_from_array(X)
    if np.ma.isMaskedArray(meta):
        X = X if X.dtype.kind == "f" else X.astype(np.float64)
        X = X.map_blocks(np.ma.filled, np.nan, meta=np.zeros((0, 0), X.dtype))
    X = X.rechunk({1: -1}) if X.numblocks[1] > 1 else X
    if hasattr(meta, "fill_value") and hasattr(meta, "todense"):
        X = X.map_blocks(_from_pydata_sparse, meta=_from_pydata_sparse(meta))
    return X


def _from_pydata_sparse(block: Any) -> Any:
    """SciPy's matrices can leave out only zeros, so any other fill is written out."""
    return block.asformat("coo").tocsr() if block.fill_value == 0 else block.todense()


def freeing_worker_thread(fit: Method) -> Method:
    """Let a fit that is itself a task leave its thread to the tasks it waits for."""

    @functools.wraps(fit)
    def wrapper(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        with ExitStack() as stack:
            if is_dask(X) and _is_in_a_task():
                from distributed import worker_client

                stack.enter_context(worker_client())
                # joblib's Dask backend would give up the same thread again, and raise.
                stack.enter_context(joblib.parallel_config("threading"))
            return fit(self, X, *arguments, **options)

    return cast(Method, wrapper)


def _is_in_a_task() -> bool:
    if (distributed := sys.modules.get("distributed")) is None:
        return False
    try:
        distributed.get_worker()
    except ValueError:
        return False
    return True


def blank_row(array: Any, columns: Any) -> Any:
    """Make a row of zeros that stands for a Dask array in checks of its columns."""
    return with_names(np.zeros((1, array.shape[1]), array.dtype), columns)


def with_names(block: Any, columns: Any) -> Any:
    if columns is None:
        return block
    import pandas as pd  # A Dask DataFrame has brought it.

    return pd.DataFrame(block, columns=columns)


def sharded(X: Any) -> Any:
    shards = ShardedTable(X) if hasattr(X, "columns") else Shards(X)
    if not min(shards.shape):
        raise ValueError(f"X has shape {shards.shape}; it needs rows and columns.")
    # With no cluster, what fits in one window would be read whole in every epoch.
    is_small = shards.client is None and math.prod(shards.shape) <= WINDOW_ENTRIES
    return X.compute() if is_small else shards


def gathered(estimator: BaseEstimator, X: Any) -> Any:
    warn(
        f"{type(estimator).__name__} does not do this block by block, so it gathers "
        "the whole Dask array in this process. Pass X.compute() to silence this, or a "
        "memmap if X is too large for that."
    )
    return X.compute()
