"""One update of `ColumnNetworks`: each predicts its column from some of the others.

A batch is in equal parts. In some a network sees the columns before its own in the
order, which is all that the likelihood asks. In the others it sees a random subset, as
it will when cells are given or missing.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Self

import numpy as np

from ..._backend import Array, Backend
from ..._data.ordering import read_sample
from ..._data.rows import Rows, blocks
from ..._machines.state import Progress
from ..._model.column_networks import NEVER, ColumnNetworks
from ..._model.perceptron import Perceptron, Trace
from ..loop.cross_validation import MemberStopping
from ..options import Options
from .backpropagation import StackLearner
from .base import Learner

# On a CPU a stack has so many networks, or more while its weights times a batch's rows
# are under the second number. It then stays in the cache for a whole epoch.
_FEWEST_MEMBERS, _STACK_WORK = 4, 2**21


def as_examples(networks: ColumnNetworks, states: Array) -> Array:
    """Get the rows that `MaskedUpdate` takes: the inputs, and then the states."""
    return np.hstack([networks.inputs(states), states], dtype=np.float32)


class MaskedUpdate(Learner):
    """Trains the networks in stacks, each until all its members have stopped.

    A cell that is not known is never seen and never predicted.
    """

    def __init__(
        self,
        ops: Backend,
        state: Progress[ColumnNetworks],
        options: Options,
        ordered_share: float,
    ) -> None:
        networks, size = state.network, options.batch_size
        self.ops, self._options = ops, options
        # Any label's inputs come after the columns', and are never hidden.
        width = max(networks.edges[len(networks.sources)], 1)
        self._owners = np.isin(np.arange(width), networks.edges).cumsum() - 1
        self._n_columns = int(self._owners[-1]) + 1

        # A mixture of several orders is learned by the random subsets.
        share = Fraction(ordered_share * (len(networks.orders) == 1))
        n_parts = np.gcd(size, share.limit_denominator(8).denominator)
        is_ordered = np.arange(n_parts) < int(share * n_parts + 1e-9)
        is_masked = np.repeat(~is_ordered, size // n_parts)
        # The chance of hiding a column is the square of a uniform number.
        hidden = ((np.cumsum(is_masked) - 0.5) / max(is_masked.sum(), 1)) ** 2
        self._chances = ops.copy((1 - is_masked * hidden)[:, None])

        # Neighbours in the order are alike, so a stack of categories is narrow.
        order = networks.orders[0]
        work = size * sum(each[0].size for each in networks.weights)
        count = -(-len(order) // max(_FEWEST_MEMBERS, _STACK_WORK // work))
        groups = np.array_split(order, 1 if ops.device_memory else count)
        whole, sources = networks.stack, _sources_by_part(networks, is_ordered)
        self._stacks = [
            _Stack(ops, state, options, whole, each, sources[each]) for each in groups
        ]
        self._running, self.optimizer = self._stacks, self._stacks[0].optimizer
        self._stoppings: dict[_Stack, MemberStopping] = {}
        self._scores: dict[_Stack, float] = {}

    @property
    def parameters(self) -> list[Array]:
        return [values for each in self._stacks for values in each.parameters]

    @property
    def shared(self) -> list[Array]:
        return [values for each in self._stacks for values in each.shared]

    @property
    def private(self) -> list[Array]:
        return [values for each in self._stacks for values in each.private]

    def export(self, state: Progress[ColumnNetworks]) -> Progress[ColumnNetworks]:
        places = np.argsort(state.network.orders[0])

        def joined(*parts: Array) -> Array:
            return _of_members(np.vstack(parts), places, len(places))

        found = [each.export(Progress(each.network, 0)) for each in self._stacks]
        parameters = map(joined, *(each.network.parameters for each in found))
        stack = state.network.stack.having(list(parameters))
        sums = {
            name: joined(*(each.running_sums[name] for each in found))
            for name in self.optimizer.running_sums
        }
        network = state.network.with_stack(stack)
        return replace(state, network=network, running_sums=sums)

    def get_ready(self, n_rows: int) -> None:
        """The padding repeats the rows, and counts so that all parts have some."""

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        self._mask(source, batch, rows := self.ops.zeros(len(batch), source.shape[1]))
        for each in self._stacks:
            each(rows, rate)

    def scanner(self) -> Callable[..., None]:
        """Mask all the batches, and then take one stack after another through them."""
        if len(self._stacks) == 1:
            return super().scanner()
        mask = self.ops.scanner(self._mask)
        scans = {each: self.ops.scanner(each) for each in self._stacks}

        def scan(sources: Array, batches: Array, rates: Array, *labels: Array) -> None:
            shape = batches.shape[1], sources.shape[2]
            for part in blocks(len(batches), math.prod(shape)):
                masked = np.empty((len(batches[part]), *shape), self.ops.dtype)
                mask(sources[part], batches[part], masked)
                for each in self._running:
                    scans[each](masked, rates[part])

        return scan

    def loss_on(self, rows: Rows) -> Callable[[], float]:
        """Build the function for the sum of the networks' losses on a batch of rows."""
        batches = self._fixed_batches(rows, self._options.batch_size)
        losses = {each: each.losses(each.network, batches) for each in self._stacks}
        sums = {each: float(found().sum()) for each, found in losses.items()}

        def total() -> float:
            sums.update({each: float(losses[each]().sum()) for each in self._running})
            return sum(sums.values())

        return total

    def stopping_on(self, held_out: Rows) -> Self:
        """Become a `Stopping`, which judges each network's averaged weights."""
        batches = self._fixed_batches(held_out, 2 * len(held_out))
        for each in self._stacks:
            assert each.average is not None
            means, patience = each.average.values, self._options.n_iter_no_change
            losses = each.losses(each.network.having(means), batches)
            self._stoppings[each] = MemberStopping(
                self.ops, each.parameters, means, losses, patience
            )
        return self

    def judge(self) -> tuple[float, float]:
        found = {each: self._stoppings[each].judge() for each in self._running}
        self._scores |= {each: each.n_members * x for each, (x, _) in found.items()}
        self._running = [each for each, (_, goes_on) in found.items() if goes_on]
        return sum(self._scores.values()), float(bool(self._running))

    def restore_best(self) -> None:
        for each in self._stoppings.values():
            each.restore_best()

    def _mask(self, source: Array, batch: Array, rows: Array) -> None:
        ops, inputs = self.ops, rows[:, : len(self._owners)]
        ops.take(rows, source, batch)
        ops.draw(is_seen := ops.zeros(len(rows), self._n_columns), self._chances)
        ops.take_columns(seen := ops.zeros(*inputs.shape), is_seen, self._owners[None])
        ops.multiply_add(inputs, inputs, seen)

    def _fixed_batches(self, rows: Rows, count: int) -> Array:
        """Mask so many rows once. One that comes again is in another part."""
        ops, size, rng = self.ops, self._options.batch_size, np.random.default_rng(0)
        examples = read_sample(rows, count, rng)
        picks = np.resize(rng.permutation(len(examples)), (size, -(-count // size))).T
        draws = rng.random((*picks.shape, self._n_columns), np.float32)
        batches, is_seen = examples[picks], draws < ops.fetch(self._chances)
        batches[..., : len(self._owners)] *= is_seen[..., self._owners]
        return ops.load(batches.astype(ops.dtype, copy=False))


class _Stack(StackLearner):
    """The networks of some ``columns``, out of the ``whole`` stack of a state's."""

    def __init__(
        self,
        ops: Backend,
        state: Progress[ColumnNetworks],
        options: Options,
        whole: Perceptron,
        columns: Array,
        sources: Array,
    ) -> None:
        networks, self._n_parts = state.network, sources.shape[1]
        # Where only one part of a batch sees a column, its gate must not shut too soon.
        self._penalty_share = 1 / math.sqrt(self._n_parts)
        own = partial(_of_members, members=columns, count=whole.n_members)
        assert whole.owners is not None
        stack = replace(whole.converted(own), owners=whole.owners[columns])
        sums = {name: own(each) for name, each in state.running_sums.items()}
        start = Progress(stack, state.seed, running_sums=sums, n_rows=state.n_rows)
        super().__init__(ops, start, options)
        size = np.sum(networks.offsets[columns] > NEVER, axis=1).max()
        self._readouts = ops.copy(
            networks.readouts[columns, :, :size].reshape(-1, size)
        )
        self._offsets = ops.copy(networks.offsets[columns, :size])
        self.get_ready(options.batch_size)
        self._sources = np.concatenate(sources)
        self._targets = networks.edges[-1] + 1 + columns[:, None]

    def __call__(self, rows: Array, rate: Array) -> None:  # type: ignore[override]
        """Step on rows that are masked already."""
        trace, logits, states = self._forward(self.network, rows, self._options.dropout)
        self.ops.softmax_error(logits, states, self._shares)
        error = trace.layers[-1]
        self.ops.matmul_each(error, logits, self._readouts, transposed=True)
        self._climb(trace, error, rate)

    def losses(self, stack: Perceptron, batches: Array) -> Callable[[], Array]:
        """Build the function for each member's mean loss on some masked batches."""
        ops, (n_batches, size, _) = self.ops, batches.shape
        totals, shares = (ops.zeros(len(self._shares), 1) for _ in range(2))
        shares -= 1 / (n_batches * size)

        def add(batch: Array) -> None:
            ops.softmax_error(*self._forward(stack, batch, None)[1:], shares, totals)

        scan = ops.scanner(add)

        def find() -> Array:
            totals[...] = 0
            scan(batches)
            found: Array = ops.fetch(totals).reshape(-1, size).sum(axis=1, dtype=float)
            return found

        return find

    def _forward(
        self, stack: Perceptron, rows: Array, dropout: float | None
    ) -> tuple[Trace, Array, Array]:
        """Get the pass, the logits and the true states; with ``dropout``, to train."""
        ops, n_rows = self.ops, len(self._shares)
        read, states = ops.zeros(n_rows, stack.n_inputs), ops.zeros(n_rows, 1)
        ops.take_columns(read, rows, self._sources, self._n_parts)
        ops.take_columns(states, rows, self._targets)
        trace = stack.trace(ops, read, dropout or 0, has_slopes=dropout is not None)
        logits = ops.zeros(n_rows, self._offsets.shape[1])
        ops.matmul_each(logits, trace.layers[-1], self._readouts, self._offsets)
        return trace, logits, states


def _sources_by_part(networks: ColumnNetworks, is_ordered: Array) -> Array:
    """Get columns x parts x sources. An ordered part reads 0 for the later columns."""
    (order, *_), sources = networks.orders, networks.sources[:, None]
    # After the columns come any label, which is before them all, and the 0.
    ranks = np.r_[np.argsort(order), -1, -1]
    is_later = ranks[networks.columns_read] >= ranks[: len(order), None]
    return np.where(
        is_ordered[:, None] & is_later[:, None], networks.edges[-1], sources
    )


def _of_members(stack: Array, members: Array, count: int) -> Array:
    """Pick some of the ``count`` members' rows."""
    return stack.reshape(count, -1)[members].reshape(-1, stack.shape[1])
