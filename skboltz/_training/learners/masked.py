"""One update of `ColumnNetworks`: each predicts its column from some of the others.

A batch is in equal parts. In some a network sees the columns before its own in the
order, which is all that the likelihood asks. In the others it sees a random subset, as
it will when cells are given or missing.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from ..._backend import Array, Backend, Groups
from ..._data.ordering import sample_rows
from ..._data.rows import Rows
from ..._machines.state import Progress
from ..._model.column_networks import ColumnNetworks
from ..._model.perceptron import Perceptron, Trace
from ..options import Options
from .backpropagation import StackLearner


def as_examples(networks: ColumnNetworks, states: Array) -> Array:
    """Get the rows that `MaskedUpdate` takes: the inputs, and then the states."""
    return np.hstack([networks.inputs(states), states], dtype=np.float32)


class MaskedUpdate(StackLearner):
    """A cell that is not known is never seen and never predicted."""

    def __init__(
        self,
        ops: Backend,
        state: Progress[ColumnNetworks],
        options: Options,
        ordered_share: float,
    ) -> None:
        networks, size = state.network, options.batch_size
        super().__init__(ops, Progress(networks.stack, **state.saved()), options)
        count, _, width = networks.readouts.shape
        self._readouts = ops.copy(networks.readouts.reshape(-1, width))
        self._offsets = ops.copy(networks.offsets)
        self._n_inputs = networks.edges[-1] + 1
        self._targets = self._n_inputs + np.arange(count)[:, None]
        opens = np.isin(np.arange(self._n_inputs), networks.edges)
        self._groups = Groups(opens, np.zeros(len(opens), np.int64))

        # A mixture of several orders is learned by the random subsets.
        share = Fraction(ordered_share * (len(networks.orders) == 1))
        self._n_parts = np.gcd(size, share.limit_denominator(8).denominator)
        is_ordered = np.arange(self._n_parts) < int(share * self._n_parts + 1e-9)
        ranks = np.append(np.argsort(networks.orders[0]), count)
        is_later = ranks[networks.columns_read] >= ranks[:-1, None]
        sources = np.where(
            is_ordered[:, None] & is_later[:, None],
            self._n_inputs - 1,
            networks.sources[:, None],
        )
        self._sources = sources.reshape(-1, sources.shape[2])
        is_masked = np.repeat(~is_ordered, size // self._n_parts)
        # The chance of hiding a column is the square of a uniform number.
        hidden = ((np.cumsum(is_masked) - 0.5) / max(is_masked.sum(), 1)) ** 2
        self._chances = ops.copy((1 - is_masked * hidden)[:, None])

    def export(self, state: Progress[Any]) -> Progress[Any]:
        learned: Progress[Any] = super().export(state)
        return replace(learned, network=state.network.with_stack(learned.network))

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        ops, rows = self.ops, self.ops.zeros(len(batch), source.shape[1])
        ops.take(rows, source, batch)
        ops.draw_groups(
            seen := ops.zeros(len(rows), self._n_inputs), self._chances, self._groups
        )
        ops.multiply_add(inputs := rows[:, : self._n_inputs], inputs, seen)
        trace, logits, states = self._forward(self.network, rows, self._options.dropout)
        ops.softmax_error(logits, states, self._shares)
        error = trace.layers[-1]
        ops.matmul_each(error, logits, self._readouts, transposed=True)
        self._climb(trace, error, rate)

    def losses(self, stack: Perceptron, rows: Rows, count: int) -> Callable[[], Array]:
        """Build the function for each member's loss on about so many rows.

        Their masks stay the same. Few rows come twice, under other masks.
        """
        ops, size, rng = self.ops, self._options.batch_size, np.random.default_rng(0)
        examples = rows.read(sample_rows(rows, rng, count))
        n_batches = -(-min(count, 2 * len(examples)) // size)
        # A row that comes again is in another part of its batch.
        picks = np.resize(rng.permutation(len(examples)), (size, n_batches)).T
        batches = examples[picks]
        is_seen = rng.random((*picks.shape, len(self._groups))) < ops.fetch(
            self._chances
        )
        batches[..., : self._n_inputs] *= is_seen[..., self._groups.owners]
        batches = ops.load(batches.astype(ops.dtype))
        totals, shares = (ops.zeros(len(self._shares), 1) for _ in range(2))
        shares += 1 / picks.size

        def add(batch: Array) -> None:
            ops.softmax_error(*self._forward(stack, batch, None)[1:], shares, totals)

        scan = ops.scanner(add)

        def find() -> Array:
            totals[...] = 0
            scan(batches)
            found: Array = -ops.fetch(totals).reshape(-1, size).sum(axis=1, dtype=float)
            return found

        return find

    def _forward(
        self, stack: Perceptron, rows: Array, dropout: float | None
    ) -> tuple[Trace, Array, Array]:
        """Get the members' pass, their logits and their true states."""
        ops, n_rows = self.ops, len(self._shares)
        read, states = ops.zeros(n_rows, stack.n_inputs), ops.zeros(n_rows, 1)
        ops.take_columns(read, rows, self._sources, self._n_parts)
        ops.take_columns(states, rows, self._targets)
        trace = stack.trace(ops, read, dropout or 0, has_slopes=dropout is not None)
        logits = ops.zeros(n_rows, self._offsets.shape[1])
        ops.matmul_each(logits, trace.layers[-1], self._readouts, self._offsets)
        return trace, logits, states
