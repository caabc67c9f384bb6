"""Dask's arrays and DataFrames, whose blocks stay where they are."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from ..._backend import Array
from ..shards import Shards, current_client
from ..storage import WINDOW_ENTRIES, Storage
from .column_types import ColumnTypes
from .fields import Field
from .libraries import LIBRARIES, Native
from .table import Table


class ShardedTable(Storage):
    """A `Table` in partitions. Its rows can be read only after `read_as`."""

    is_at_hand, dtype = False, np.dtype(np.float64)
    library = LIBRARIES["pandas"]

    def __init__(self, frame: Native, types: ColumnTypes) -> None:
        import dask

        self.client, self._types = current_client(), types
        # Dask's optimizer may cut each new query of a frame into other partitions.
        self._parts = frame.to_delayed()
        self._edges = np.cumsum(
            [0, *dask.compute(*map(dask.delayed(len), self._parts))]
        )
        self.shape = int(self._edges[-1]), len(frame.columns)

    def read_as(self, fields: Sequence[Field]) -> Shards:
        import dask
        import dask.array as da

        read = dask.delayed(lambda part: Table(part).read_as(fields)[:])
        pairs = zip(self._parts, np.diff(self._edges).tolist(), strict=True)
        blocks = [
            da.from_delayed(read(x), (n, len(fields)), float) for x, n in pairs if n
        ]
        return Shards(da.concatenate(blocks))

    def fetched(self, index: Array) -> Table:
        """Fetch some rows, given in rising order."""
        import dask
        import pandas as pd

        spans = zip(self._parts, pairwise(self._edges), strict=True)
        taken = [
            part.take(index[(start <= index) & (index < stop)] - start)
            for part, (start, stop) in spans
        ]
        parts = dask.compute(*taken)
        # Each partition may have categories of its own, which `concat` would drop.
        dtypes = dict.fromkeys(parts[0].select_dtypes("category"), "category")
        return Table(pd.concat(parts, ignore_index=True).astype(dtypes), self._types)


def is_dask_frame(X: Native) -> bool:
    return hasattr(X, "to_dask_array") and X.ndim == 2


def has_only_numbers(frame: Native) -> bool:
    return all(getattr(each, "kind", "O") in "biuf" for each in frame.dtypes)


def in_whole_rows(X: Native) -> Native:
    """Check a Dask collection of numbers, and make an array of blocks of whole rows."""
    advice = " For other columns use skboltz.MixedRBM." * is_dask_frame(X)
    if advice and has_only_numbers(X) and X.to_dask_array().dtype == object:
        X = X.astype(np.float64)  # Flags or nullable types beside floats.
    X = X.to_dask_array() if hasattr(X, "to_dask_array") else X
    if getattr(X, "ndim", None) != 2 or X.dtype.kind not in "biuf":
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


def sharded(X: Native, types: ColumnTypes) -> Native:
    """Leave the blocks where they are, unless all would be read in every epoch."""
    shards = ShardedTable(X, types) if is_dask_frame(X) else Shards(X)
    if not min(shards.shape):
        raise ValueError(f"X has shape {shards.shape}; it needs rows and columns.")
    is_small = shards.client is None and math.prod(shards.shape) <= WINDOW_ENTRIES
    return X.compute() if is_small else shards


def _from_pydata_sparse(block: Native) -> Native:
    """SciPy's matrices can leave out only zeros, so any other fill is written out."""
    return block.asformat("coo").tocsr() if block.fill_value == 0 else block.todense()
