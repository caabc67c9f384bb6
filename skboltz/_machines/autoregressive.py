"""A density of a table's rows by the chain rule, which needs no partition function."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._backend import Array, Backend, compiled_backend
from .._data.codecs import Mixed
from .._data.rows import Rows, blocks
from .._evaluation.partition import LogPartition
from .._inference.any_order import Chain
from .._model.conditioner import Conditioner
from .base import BlockFunction, LayersFunction
from .density import Density, Way
from .state import Progress

# A mixture of more orders gains little. Each costs a pass for every column.
_FEWEST_ORDERS, _MOST_ORDERS, _MOST_PASSES = 2, 8, 1024


@dataclass(frozen=True, kw_only=True)
class Autoregressive(Density):
    state: Progress[Conditioner]
    codec: Mixed
    # Each hidden layer's mean values, and the sum of their variances.
    moments: list[tuple[Array, float]]

    @property
    def network(self) -> Conditioner:
        return self.state.network

    @property
    def n_rows(self) -> int:
        return self.state.n_rows

    @cached_property
    def orders(self) -> Array:
        """The density is an even mixture of these orders of the groups of units."""
        n_groups = len(self.codec.units.groups)
        count = np.clip(_MOST_PASSES // n_groups, _FEWEST_ORDERS, _MOST_ORDERS)
        rng = np.random.RandomState(self.state.seed)  # Its stream never changes.
        return np.array([rng.permutation(n_groups) for _ in range(count)])

    @property
    def upward_weights(self) -> list[Array]:
        return list(self.network.weights[:-1])

    @property
    def hidden_scaling(self) -> list[tuple[Array, float]]:
        return [
            (centre, float(np.sqrt(self.hidden_variance / (variance or 1))))
            for centre, variance in self.moments
        ]

    def hidden_means(self, ops: Backend) -> LayersFunction:
        network = self.network.converted(ops.borrow)
        return lambda rows: network.perceptron.forward(ops, rows - network.centre)[:-1]

    def chain(self, ops: Backend) -> Chain:
        return Chain(ops, self.network, self.codec.units)

    def log_partition(self, way: Way, rows: Rows | None = None) -> LogPartition:
        return LogPartition(0.0, 0.0, 0.0, "exact", 0.0, 0)

    def numerator(self, ops: Backend) -> BlockFunction:
        chain = self.chain(ops)
        return lambda rows: chain.log_likelihood(chain.states_of(rows), self.orders)

    def log_density(self, rows: Rows, log_partition: float | None = None) -> Array:
        """A cell that has no state comes last in each order, and so sums out."""
        density = self.log_numerators(self.codec.with_unknown_left(rows))
        density -= (log_partition or 0) + self.codec.log_volumes(rows)
        return density

    def states(
        self,
        rng: np.random.Generator,
        n_steps: int,
        n_rows: int,
        given: Array | None,
        evidence: Array | None,
    ) -> Array:
        chain = self.chain(compiled_backend())
        bias = self.codec.filling_bias * (given is not None)
        out: Array = np.empty((n_rows, len(bias)), self.dtype)
        known = chain.states_of(
            np.full_like(out[:1], np.nan) if given is None else given
        )
        for part in blocks(n_rows, sum(self.hidden_sizes)):
            states = known[np.arange(part.start, part.stop) % len(known)]
            out[part] = chain.units_of(
                chain.drawn(states, self.orders, rng, bias, evidence)
            )
        return out

    def filled(self, rows: Array, rng: np.random.Generator | None) -> Array:
        """Put means for the NaN in rows of units or, given a generator, draws."""
        if rng is not None:
            chain = self.chain(compiled_backend())
            states = chain.drawn(
                chain.states_of(rows), self.orders, rng, self.codec.filling_bias
            )
            return chain.units_of(states)
        ops = Backend(np.float64)
        network = self.network.converted(ops.borrow)
        field = network.output(ops, np.nan_to_num(rows - network.centre))
        self.codec.units.activate(ops, field + self.codec.filling_bias, mean=field)
        return np.where(np.isnan(rows), field, rows)
