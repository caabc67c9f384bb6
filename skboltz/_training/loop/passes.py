"""Feeding an epoch's rows to a learner in batches, each with its learning rate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..._backend import Array
from ..._data.ordering import draw_order, draw_windows
from ..._data.rows import BLOCK_ENTRIES, Rows, blocks
from ..learners.base import Learner
from ..options import Options

# A copy to a GPU makes it wait, so those blocks are larger.
_DEVICE_BLOCK_ENTRIES = 2**24


class Passes:
    """Runs epochs over ``rows``.

    ``mean_weight`` says that the rows are one chunk of many, in which a row of that
    weight is drawn once. ``beside`` has other views of the same table, and each batch
    is followed by as many rows from each of those.
    """

    def __init__(
        self,
        learner: Learner,
        rows: Rows,
        options: Options,
        n_updates: int = 0,
        mean_weight: float | None = None,
        beside: Sequence[Rows] = (),
    ) -> None:
        self._learner, self._rows, self._options = learner, rows, options
        self._ops, self._beside, size = learner.ops, beside, options.batch_size
        self._scan = learner.scanner()
        # The table's rows that a device's source holds, unless those are all.
        self._uploaded: Array | None = None
        self._source = self._whole_source()
        self._n_draws: float = len(rows)
        self._full_batch = min(size, len(rows))
        if mean_weight is not None:
            self._n_draws, self._full_batch = rows.total_weight / mean_weight, size
        self.n_updates = 0 if learner.optimizer.is_fresh else n_updates

    def run(self, epoch: int, share: float, rng: np.random.Generator) -> None:
        """Run an epoch at a ``share`` of the scheduled rate."""
        options, n_seen = self._options, 0
        size = options.batch_size
        n_batches = math.ceil(self._n_draws / size)
        for order in draw_windows(self._rows, rng, self._n_draws, options.shuffle):
            batch = n_seen / size + np.arange(-(-len(order) // size))
            self.feed(order, (epoch + batch / n_batches) / options.n_iter, share, rng)
            n_seen += len(order)

    def feed(
        self, order: Array, done: Array, share: float, rng: np.random.Generator
    ) -> None:
        """Step on the rows in ``order``; ``done`` places each batch in the schedule."""
        size = self._options.batch_size
        n_whole, n_left = divmod(len(order), size)
        rates = share * self._learner.optimizer.rates(done, self.n_updates)
        self.n_updates += len(rates)
        self._step(order[: n_whole * size], rates[:n_whole], size, rng)
        if n_left:  # A short batch is padded, and its step is as much shorter.
            padded = np.resize(order[-n_left:], size)
            self._step(padded, rates[n_whole:] * n_left / self._full_batch, n_left, rng)

    def _step(
        self, order: Array, rates: Array, n_rows: int, rng: np.random.Generator
    ) -> None:
        if not len(order):
            return
        self._learner.get_ready(n_rows)
        with np.errstate(over="ignore"):  # Reported once the weights are not finite.
            streams = [rates.astype(self._ops.dtype).reshape(-1, 1, 1)]
        order = order.reshape(-1, self._options.batch_size)
        if self._beside:
            extras = (draw_order(each, rng, order.size, True) for each in self._beside)
            order = np.hstack([order, *(np.resize(x, order.shape) for x in extras)])
        if self._rows.labels is not None:
            streams.append(self._rows.labels[order])
        for sources, batches in self._batches(self._rows, order):
            self._scan(sources, batches, *(each[: len(batches)] for each in streams))
            streams = [each[len(batches) :] for each in streams]

    def _whole_source(self) -> Array | None:
        """Get all rows as one array to take batches from, if that is cheap."""
        ops, rows = self._ops, self._rows
        if ops.device_memory is None:
            if not rows.is_plain and self._options.n_iter > 1:
                rows = rows.kept_if_small()
            return rows.table if rows.is_plain else None
        index = self._drawable_rows()
        n_rows = rows.table.shape[0] if index is None else len(index)
        n_bytes = n_rows * rows.n_features * ops.dtype.itemsize
        if n_bytes > ops.device_memory or not rows.storage.is_at_hand:
            return None
        source, self._uploaded = ops.zeros(n_rows, rows.n_features), index
        for part in blocks(n_rows, rows.width):
            block = rows.read(part if index is None else index[part], ops.dtype)
            source[part] = ops.copy(block)
        return source

    def _drawable_rows(self) -> Array | None:
        """List the rows that a batch can have, if a weight may hide the others."""
        views = [self._rows, *self._beside]
        weights = [each.weight for each in views if each.weight is not None]
        return np.flatnonzero(sum(weights)) if len(weights) == len(views) else None

    def _batches(self, rows: Rows, order: Array) -> Iterator[tuple[Array, Array]]:
        """Yield a stream of arrays, and one of the rows to take from each."""
        n_batches, size = order.shape
        if (source := self._source) is not None:
            # PyTorch repeats an array without a stride only if there are two or more.
            repeated = self._ops.xp.broadcast_to(source, (n_batches + 1, *source.shape))
            if self._uploaded is not None:
                order = np.searchsorted(self._uploaded, order)
            yield repeated[1:], order
            return
        entries = _DEVICE_BLOCK_ENTRIES if self._ops.device_memory else BLOCK_ENTRIES
        count = max(1, entries // (rows.width * size))
        room = np.empty((min(count, n_batches) * size, rows.table.shape[1]), np.float32)
        for table, batches in rows.storage.windows(order, rows.width):
            window = replace(rows, table=table)
            for part in np.split(batches, range(count, len(batches), count)):
                places = np.tile(np.arange(size, dtype=np.int64), (len(part), 1))
                block = window.read(part.ravel(), room=room)
                yield block.reshape(*part.shape, -1), places
