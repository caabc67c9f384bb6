"""RBMs, DBMs and unrestricted machines: one network with one energy."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._backend import Array, Backend, Operand, compiled_backend
from .._data.rows import Rows
from .._data.storage import Block
from .._evaluation import annealing, partition
from .._evaluation.bounds import undirected_bound
from .._evaluation.conditionals import impute
from .._evaluation.partition import LogPartition
from .._inference.gibbs import sample_above, states_near
from .._inference.mean_field import hidden_means
from .._inference.sampling import draw_rows
from .._messages import warn
from .._model.network import Network, free_energy
from .._model.perceptron import Perceptron
from .base import BlockFunction, LayersFunction
from .density import EnergyBased, Way
from .misfit import Cache, digest, find_misfit
from .state import State
from .streams import Stream, draw_seed

# An estimate of log Z that stays this uncertain gets a warning.
_POOR_STDERR = 0.3


@dataclass(frozen=True, kw_only=True)
class Undirected(EnergyBased):
    state: State
    n_mean_field: int = 1
    # Values of log Z and diagnoses, each under a digest of what it was found for.
    cache: Cache = field(default_factory=dict)

    # What to do about an unreliable log Z.
    remedy: ClassVar[str] = (
        "Call log_partition with n_steps over {n_steps}, or train a model that mixes "
        "better: early_stopping=True, algorithm='pt', more n_gibbs_steps or some "
        "l2_decay."
    )

    @property
    def network(self) -> Network:
        return self.state.network

    @property
    def bottom(self) -> State:
        return self.state

    @property
    def upward_weights(self) -> list[Array]:
        return list(self.network.weights)

    @property
    def hidden_scaling(self) -> list[tuple[Array, float]]:
        return self.state.hidden_scaling(self.hidden_variance)

    def hidden_means(self, ops: Backend) -> LayersFunction:
        return self._inferrer(ops, self.network.lent_to(ops), self.state.offsets)

    def decoder(self, ops: Backend, depth: int) -> BlockFunction:
        network = self.network.bottom() if depth == 1 else self.network
        start = self.state.offsets[depth::-1]
        infer = self._inferrer(ops, network.copy_to(ops).flipped(), start)
        return lambda top: infer(top)[-1]

    def numerator(self, ops: Backend) -> BlockFunction:
        network = self.network.lent_to(ops)
        infer = self._inferrer(ops, network, self.state.offsets)
        return lambda rows: undirected_bound(ops, network, [rows, *infer(rows)])

    def log_numerators(self, rows: Rows) -> Array:
        if not self.network.is_restricted:
            return super().log_numerators(rows)
        energy = self.measure(rows, free_energy, takes_sparse=True)
        return np.negative(energy, out=energy)

    def measure(
        self,
        rows: Rows,
        function: Callable[[Backend, Network, Block], Any],
        takes_sparse: bool = False,
    ) -> Array:
        """Apply a function of a backend, the network and some rows."""

        def build(ops: Backend) -> BlockFunction:
            return partial(function, ops, self.network.lent_to(ops))

        return self.evaluate(rows, build, takes_sparse=takes_sparse, on_device=False)

    def gibbs(self, rows: Rows, rng: np.random.Generator) -> Any:
        """Take an RBM's Gibbs step from each row."""
        ops = self.backend(self.dtype)
        ops.seed(rng)
        rbm = self.network.copy_to(ops)

        def step(visible: Array) -> Array:
            return sample_above(ops, rbm.flipped(), sample_above(ops, rbm, visible))

        states = rows.apply(ops.on_numpy(step), self.dtype, rbm.sizes[1])
        return self.codec.decode_states(states, rng)

    def draw(
        self,
        ops: Backend,
        out: Array,
        n_steps: int,
        given: Array | None,
        bias: Operand = 0.0,
    ) -> None:
        network, (visible, *hidden) = self.network, self.network.biases
        if given is not None:
            network = replace(network, biases=[visible + bias, *hidden])
        draw_rows(ops, network, self.state.path_rates(), out, n_steps, given)

    def filled(self, rows: Array, rng: np.random.Generator | None) -> Array:
        """Put an RBM's means for the NaN in rows of units, or with ``rng``, draws."""
        ops, state, bias = compiled_backend(), self.state, self.codec.filling_bias
        if rng is not None:
            ops.seed(rng)
        else:  # With nothing to go on, the data knows best.
            rows[np.isnan(rows).all(axis=1)] = state.offsets[0] * np.equal(bias, 0)
        visible, *hidden = self.network.biases
        network = replace(self.network, biases=[visible + bias, *hidden]).fixed_on(ops)
        return impute(ops, network, rows, state.path_rates()[0], rng)

    def misfit(self, conditional: bool = False) -> str | None:
        return find_misfit(self.backend, self.state, self.cache)

    def unrolled(self) -> Perceptron:
        weights, biases = self.network.weights, self.network.biases[1:]
        return Perceptron(weights, biases, [each.T for each in weights[1:]])

    def log_partition(self, way: Way, rows: Rows | None = None) -> LogPartition:
        state, network = self.state, self.network
        method, n_steps, random_state, warns = way
        if method == "auto":
            method = "exact" if partition.is_quick_to_enumerate(network) else "ais"
        n_steps = "auto" if method == "exact" else n_steps
        seed = state.seed if random_state is None else draw_seed(random_state)
        rng, visible = Stream.LOG_PARTITION.of(seed, state.n_epochs), []
        if rows is not None:
            picks = rng.permutation(len(rows))[: annealing.N_REVERSE_CHAINS]
            visible = [rows.read(picks)]

        key = f"{method} {n_steps} {seed} {digest([*network.parameters, *visible])}"
        key += "" if warns or method == "exact" else " unchecked"
        if key not in self.cache:
            if method == "exact":
                found = partition.enumerate_partition(network)
            else:
                length = None if n_steps == "auto" else int(n_steps)
                found = self._anneal(rng, length, *visible)
                agrees = annealing.doubt(found) <= annealing.TARGET_DOUBT
                if warns and not (found.stderr <= _POOR_STDERR and agrees):
                    warn_of_unreliable(found, self.remedy)
            self.cache[key] = list(found)
        return LogPartition(*self.cache[key])

    def _inferrer(
        self, ops: Backend, network: Network, start: list[Array]
    ) -> LayersFunction:
        start, n_steps = list(map(ops.borrow, start)), self.n_mean_field
        return partial(hidden_means, ops, network, start=start, n_steps=n_steps)

    def _anneal(
        self, rng: np.random.Generator, n_steps: int | None, rows: Array | None = None
    ) -> LogPartition:
        ops, state = self.backend(), self.state
        ops.seed(rng)
        network = self.network.fixed_on(ops, quantized=True)
        starts = state.data_states or state.chains
        if rows is not None:
            means = [rows := ops.load(rows), *self.hidden_means(ops)(rows)]
            starts = states_near(ops, self.network.copy_to(ops), means)
        with self.show_annealing() as report:
            path = annealing.Path(ops, network, state.path_rates(), report)
            return annealing.estimate_partition(path, starts, n_steps)


def warn_of_unreliable(found: LogPartition, remedy: str) -> None:
    warn(
        f"The estimate of log Z is unreliable: AIS gives {found.estimate:.2f} "
        f"(standard error {found.stderr:.2f}) and reverse AIS "
        f"{found.pessimistic:.2f}, so likelihoods may be too high. "
        + remedy.format(n_steps=found.n_steps),
        ConvergenceWarning,
    )
