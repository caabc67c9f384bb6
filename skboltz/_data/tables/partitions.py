"""A Dask DataFrame as a table of cells whose partitions stay where they are."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ..._backend import Array
from ..shards import Shards
from .reading import Form, Legend, Table


class ShardedTable(Shards):
    def __init__(self, frame: Any) -> None:
        import dask

        meta = np.zeros((0, len(frame.columns)))
        super().__init__(frame.map_partitions(_cells, meta=meta))
        parts = filter(
            None, dask.compute(*map(dask.delayed(_legend), frame.to_delayed()))
        )
        forms = zip(*(legend.forms for legend in parts), strict=True)
        self.legend = Legend([reduce(_merged, each) for each in forms], "pandas")


def _cells(frame: Any) -> Array:
    return Table(frame)[:] if len(frame) else np.zeros(frame.shape)


def _legend(frame: Any) -> Legend | None:
    return Table(frame).legend if len(frame) else None


def _merged(first: Form, second: Form) -> Form:
    kind = second.kind if first.kind == "number" else first.kind
    form = replace(first, kind=kind, words=second.words | first.words)
    if first.categories is None or second.categories is None:
        return form
    categories = dict.fromkeys([*first.categories, *second.categories])
    return replace(form, categories=list(categories))
