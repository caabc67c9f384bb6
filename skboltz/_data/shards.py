"""A Dask array as a table whose blocks stay where they are."""

import math
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import getitem
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from .._backend import Array
from .storage import WINDOW_ENTRIES, Block, Matrix, Result, Storage

if TYPE_CHECKING:
    import dask.array as da
    from dask.delayed import Delayed
    from distributed import Client, Future

_MIN_BLOCKS_PER_WINDOW = 16
# Dask's settings belong to the process, and classes may be fitted in threads.
_SETTINGS_LOCK = threading.Lock()


def is_dask(X: object) -> bool:
    """Say whether X is a Dask collection, without importing Dask."""
    dask = sys.modules.get("dask")
    return dask is not None and bool(dask.is_dask_collection(X))


class Shards(Storage):
    """Blocks of whole rows: futures if there is a ``client``, else delayed values."""

    is_at_hand = False

    def __init__(self, array: "da.Array") -> None:
        self.client = current_client()
        blocks = list(array.to_delayed().ravel())
        self.blocks = blocks if self.client is None else self.client.compute(blocks)
        lengths = array.chunks[0]
        if np.isnan(lengths).any():
            lengths = self.map(lambda block, _: block.shape[0], None)
        self.blocks = [each for each, n in zip(self.blocks, lengths, strict=True) if n]
        self.edges = np.cumsum([0, *filter(None, lengths)])
        self.shape, self.dtype = (int(self.edges[-1]), array.shape[1]), array.dtype
        # Read whole blocks, since any of a block's rows costs as much as all.
        n_blocks = len(self.blocks) * WINDOW_ENTRIES // (math.prod(self.shape) or 1)
        self.runs_per_window = max(n_blocks, _MIN_BLOCKS_PER_WINDOW)

    def __getitem__(self, index: Array) -> Block:
        """Fetch a few rows."""
        owners, places, order = self.locate(index)
        parts = self._run(getitem, [self.blocks[each] for each in owners], places)
        is_sparse = sparse.issparse(parts[0])
        return (sparse.vstack(parts, "csr") if is_sparse else np.vstack(parts))[order]

    def affordable(self, n_rows: int, most_to_fetch: int) -> int:
        return min(n_rows, most_to_fetch)

    def windows(self, batches: Array, width: int) -> Iterator[tuple[Matrix, Array]]:
        count = max(1, WINDOW_ENTRIES // (width * batches.shape[1]))
        for part in np.split(batches, range(count, len(batches), count)):
            yield self[part.ravel()], np.arange(part.size).reshape(part.shape)

    def locate(self, index: Array) -> tuple[Array, list[Array], Array]:
        """Find the blocks that hold some rows, and the rows' places in each.

        The third result puts the rows, stacked block after block, in their order.
        """
        ranks = np.argsort(index, kind="stable")
        parts = np.split(index[ranks], np.searchsorted(index[ranks], self.edges[1:-1]))
        owners = np.flatnonzero([len(part) for part in parts])
        places = [parts[each] - self.edges[each] for each in owners]
        return owners, places, np.argsort(ranks)

    def map(
        self, function: Callable[[Block, Array | None], Result], weight: Array | None
    ) -> list[Result]:
        if weight is None:
            return self._run(function, self.blocks, [None] * len(self.blocks))
        return self._run(function, self.blocks, np.split(weight, self.edges[1:-1]))

    def holders(self) -> list[list[str]]:
        """List the workers that hold each block, once lost blocks are made again."""
        from distributed import wait

        with self.client.as_current():  # It may not be this thread's default.
            wait(self.blocks)
        found = self.client.who_has(self.blocks)
        return [sorted(found.get(block.key, ())) for block in self.blocks]

    def submit(
        self, task: Callable[..., object], *inputs: object, **options: object
    ) -> "Future":
        """Start a task that holds a model, which Dask would mistake for stray data."""
        import dask

        no_warning = {"distributed.admin.large-graph-warning-threshold": sys.maxsize}
        with _SETTINGS_LOCK, dask.config.set(no_warning):
            return self.client.submit(task, *inputs, pure=False, **options)

    def _run(
        self,
        function: Callable[..., Result],
        blocks: Sequence["Future | Delayed"],
        arguments: Sequence[object],
    ) -> list[Result]:
        """Call a function on each block and its argument, where the block is."""
        import dask

        tasks = [partial(_call, function, each) for each in arguments]
        pairs = zip(tasks, blocks, strict=True)
        if self.client is None:
            return list(dask.compute(*(dask.delayed(f)(block) for f, block in pairs)))
        return list(self.client.gather([self.submit(f, block) for f, block in pairs]))


def as_table(block: Block) -> Block:
    return block.tocsr() if hasattr(block, "tocsr") else np.asarray(block)


def _call(function: Callable[..., Result], argument: object, block: Block) -> Result:
    return function(as_table(block), argument)


def current_client() -> "Client | None":
    """Get the client that Dask would compute with, if any."""
    from dask.base import get_scheduler

    owner = getattr(get_scheduler(), "__self__", None)
    return owner if hasattr(owner, "who_has") else None
