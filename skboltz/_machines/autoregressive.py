"""A density of a table's rows by the chain rule, which needs no partition function."""

from dataclasses import dataclass, replace

import numpy as np

from .._backend import Array, Backend, compiled_backend
from .._data.codecs import Mixed
from .._data.rows import Rows, blocks
from .._data.tables.coder import Coder
from .._evaluation.partition import LogPartition
from .._inference.any_order import Chain
from .._model.column_networks import ColumnNetworks
from .._model.perceptron import Perceptron
from .base import BlockFunction, LayersFunction
from .density import Density, Way
from .state import Progress


@dataclass(frozen=True, kw_only=True)
class Autoregressive(Density):
    state: Progress[ColumnNetworks]
    codec: Mixed
    # Its hidden units are those of the last column's network.
    # Each hidden layer's mean values, and the sum of their variances.
    moments: list[tuple[Array, float]]

    @property
    def network(self) -> ColumnNetworks:
        return self.state.network

    @property
    def n_rows(self) -> int:
        return self.state.n_rows

    @property
    def orders(self) -> Array:
        return self.network.orders

    @property
    def hidden_sizes(self) -> list[int]:
        return [each.shape[2] for each in self.network.weights[:-1]]

    @property
    def upward_weights(self) -> list[Array]:
        return list(self.on_units.weights[:-1])

    @property
    def on_units(self) -> Perceptron:
        """The last column's network, as one that reads the visible units."""
        networks, column = self.network, self.orders[0, -1]
        member = networks.member(column)
        by_input = np.zeros((networks.edges[-1] + 1, self.hidden_sizes[0]))
        by_input[networks.sources[column]] = member.weights[0]
        pairs = zip(
            networks.codes, np.split(by_input, networks.edges[1:]), strict=False
        )
        by_state = np.vstack([code @ weights for code, weights in pairs])
        first = self.codec.units.field_of_scores(by_state.T).T
        return replace(member, weights=[first, *member.weights[1:]])

    @property
    def hidden_scaling(self) -> list[tuple[Array, float]]:
        return [
            (centre, float(np.sqrt(self.hidden_variance / (variance or 1))))
            for centre, variance in self.moments
        ]

    def hidden_means(self, ops: Backend) -> LayersFunction:
        network = self.on_units.converted(ops.borrow)
        return lambda rows: network.forward(ops, rows)[:-1]

    def chain(self, ops: Backend) -> Chain:
        return Chain(ops, self.network, self.codec.units)

    def log_partition(self, way: Way, rows: Rows | None = None) -> LogPartition:
        return LogPartition(0.0, 0.0, 0.0, "exact", 0.0, 0)

    def numerator(self, ops: Backend) -> BlockFunction:
        chain = self.chain(ops)
        return lambda rows: chain.log_likelihood(chain.states_of(rows), self.orders)

    def log_numerators(self, rows: Rows) -> Array:
        """A table's states are found without its units, which are many."""
        if not isinstance(coder := rows.prepare, Coder):
            return super().log_numerators(rows)

        def build(ops: Backend) -> BlockFunction:
            chain = self.chain(ops)
            return lambda states: chain.log_likelihood(states.astype(int), self.orders)

        rows = replace(rows, prepare=coder.states, n_features=len(self.codec.parts))
        # A network makes copies of what it reads and puts out; large ones are slow.
        n_copied = self.network.sources.shape[1] + sum(self.hidden_sizes)
        width = self.network.edges[-1] + 2 * n_copied
        return self.evaluate(rows, build, extra_width=width, on_device=False)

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
        bias = np.zeros(len(self.codec.owners))
        out = np.empty((n_rows, len(bias)), bool)
        known = chain.states_of(np.nan * bias[None] if given is None else given)
        for part in blocks(n_rows, max(self.hidden_sizes) + len(self.codec.parts)):
            states = known[np.arange(part.start, part.stop) % len(known)]
            out[part] = chain.units_of(
                chain.drawn(states, self.orders, rng, bias, evidence)
            )
        return out

    def filled(self, rows: Array, rng: np.random.Generator | None) -> Array:
        """Put means for the NaN in rows of units or, given a generator, draws."""
        chain = self.chain(Backend(np.float64) if rng is None else compiled_backend())
        states, bias = chain.states_of(rows), self.codec.filling_bias
        if rng is None:
            return chain.means(states, bias)
        return chain.units_of(chain.drawn(states, self.orders, rng, bias))
