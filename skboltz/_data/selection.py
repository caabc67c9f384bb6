"""A round's rows, read from the blocks on a worker without copying them all."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .._backend import Array
from .shards import as_table
from .storage import Block

# Dask's workers hand freed memory straight back to the system, and faulting it in again
# costs more than a copy. Temporaries of this size stay on the heap.
_PIECE_BYTES = 2**16


class Selection:
    """A dense table of the rows that `Shards.locate` found.

    Each read overwrites the last one's result.
    """

    def __init__(
        self, blocks: Sequence[Block], places: list[Array], order: Array
    ) -> None:
        self._blocks = list(map(as_table, blocks))
        self._owners = np.repeat(np.arange(len(blocks)), list(map(len, places)))[order]
        self._places = np.concatenate(places)[order]
        self.shape = len(order), self._blocks[0].shape[1]
        dtype = np.result_type(*{block.dtype for block in self._blocks})
        self._buffer = np.empty((1, self.shape[1]), dtype)
        self._piece_rows = max(1, _PIECE_BYTES // self._buffer.nbytes)

    def __getitem__(self, index: Array | slice) -> Array:
        owners, places = self._owners[index], self._places[index]
        if len(self._buffer) < len(places):
            self._buffer = np.empty((len(places), self.shape[1]), self._buffer.dtype)
        table = self._buffer[: len(places)]
        for owner in np.unique(owners):
            block, rows = self._blocks[owner], np.flatnonzero(owners == owner)
            if sparse.issparse(block):
                table[rows] = block[places[rows]].toarray()
                continue
            for first in range(0, len(rows), self._piece_rows):
                piece = rows[first : first + self._piece_rows]
                table[piece] = block[places[piece]]
        return table
