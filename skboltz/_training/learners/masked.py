"""One update of a `Conditioner`: hide some columns of each row, and predict them.

If each column is hidden with chance t, the log-likelihood averaged over all orders is
the integral, for t from 0 to 1, of the hidden columns' log-probabilities over t.
"""

from dataclasses import replace

import numpy as np

from ..._backend import Array, Backend
from ..._data.ordering import sample_rows
from ..._data.rows import Rows
from ..._machines.state import Progress
from ..._model.conditioner import Conditioner
from ..._model.units import GroupedUnits
from ..optimizers import Optimizer
from ..options import Options
from .base import Learner

# So many masked rows tell a change of about 0.02 nats, since their masks stay the same.
_N_JUDGED = 1024


def strata(n_rows: int, n_columns: int, offset: float = 0.5) -> tuple[Array, Array]:
    """Give each row its t, and its weight in the integral, as columns.

    t is the square of a uniform number, under which the weights have a finite variance.
    Much below one hidden column a row, t changes nothing but the noise.
    """
    roots = (np.arange(n_rows)[:, None] + offset) / n_rows
    chances = np.maximum(roots**2, 0.25 / n_columns)
    return chances, 2 * roots / chances / n_rows


class MaskedUpdate(Learner):
    """A cell that is NaN is never seen and never predicted."""

    def __init__(
        self,
        ops: Backend,
        state: Progress[Conditioner],
        units: GroupedUnits,
        options: Options,
    ) -> None:
        self.ops, self.units, self._dropout = ops, units, options.dropout
        self.network = network = state.network.converted(ops.copy)
        self._chances, self._shares = (ops.zeros(options.batch_size, 1) for _ in "ab")
        # Adam would blow up the rounding error of a unit that is always on.
        groups = units.groups
        self._varies = ops.copy(groups.reach + 1 < groups.sizes[groups.owners])
        self._rng = np.random.default_rng([state.seed, state.n_updates])
        self.optimizer = optimizer = Optimizer(ops, options, state.running_sums)
        self._rules = {}
        for layer, weights in enumerate(network.weights):
            bias, decay = network.biases[layer], options.l2_decay
            self._rules[id(weights)] = optimizer.rule(
                f"weights {layer}", weights, 0, decay
            )
            self._rules[id(bias)] = optimizer.rule(f"bias {layer}", bias)

    @property
    def parameters(self) -> list[Array]:
        return self.network.parameters

    def export(self, state: Progress[Conditioner]) -> Progress[Conditioner]:
        network, sums = self.network.converted(self.ops.fetch), self.optimizer.export()
        return replace(state, network=network, running_sums=sums)

    def get_ready(self, n_rows: int) -> None:
        chances, shares = strata(n_rows, len(self.units.groups), self._rng.random())
        self._shares[...] = 0
        self._chances[:n_rows], self._shares[:n_rows] = map(
            self.ops.copy, (chances, shares)
        )

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        ops, network = self.ops, self.network
        rows, missing, hidden, seen = (
            ops.zeros(len(batch), network.centre.shape[1]) for _ in range(4)
        )
        ops.take(rows, source, batch)
        ops.find_missing(missing, rows)
        ops.multiply_add(seen, missing, -1.0, 1.0)
        ops.draw_groups(hidden, self._chances, self.units.groups)
        ops.multiply_add(hidden, hidden, seen)
        ops.multiply_add(seen, hidden, -1.0, seen)
        centred = missing
        ops.multiply_add(centred, network.centre, -1.0, rows)
        ops.multiply_add(centred, centred, seen)

        trace = network.perceptron.trace(ops, centred, self._dropout)
        error = trace.layers[-1]
        self.units.activate(ops, error, mean=error)
        ops.multiply_add(error, error, -1.0, rows)
        ops.multiply_add(error, error, hidden)
        ops.multiply_add(error, error, self._shares)
        ops.multiply_add(error, error, self._varies)

        def step(values: Array, below: Array, above: Array) -> None:
            ops.ascend(values, below, above, rate, self._rules[id(values)])

        network.perceptron.backward(ops, trace, error, step)


class MaskedLikelihood:
    """Estimates some rows' mean log-likelihood over all orders, under fixed masks."""

    def __init__(
        self, update: MaskedUpdate, rows: Rows, count: int = _N_JUDGED
    ) -> None:
        units = update.units
        self._ops, self._network, self.units = update.ops, update.network, units
        rng, groups = np.random.default_rng(0), units.groups
        # Few rows come several times, under other masks.
        count = min(count, 16 * len(rows))
        picks = sample_rows(rows, rng, min(count, len(rows)))
        states = np.resize(rows.read(picks), (count, rows.n_features))
        chances, shares = strata(count, len(groups))
        is_hidden = (rng.random((count, len(groups))) < chances)[:, groups.owners]
        is_known, states = ~np.isnan(states), np.nan_to_num(states)
        centred = states - self._ops.fetch(self._network.centre)
        self._inputs = self._ops.copy(centred * (is_known & ~is_hidden))
        weights = units.chances(states) * shares * (is_known & is_hidden)
        self._places = np.nonzero(weights)
        self._weights = weights[self._places]

    def __call__(self) -> float:
        ops = self._ops
        field = self._network.output(ops, self._inputs)
        self.units.activate(ops, field, mean=field)
        chances = self.units.chances(ops.fetch(field))[self._places]
        return float(self._weights @ np.log(chances.clip(1e-7)))
