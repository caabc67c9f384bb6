"""The states from which training starts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._backend import Array, compiled_backend
from .._data.rows import Rows
from .._evaluation.annealing import Path
from .._inference.mean_field import hidden_means
from .._machines.state import State, total_variance
from .._model.network import Network
from .._model.units import BinaryUnits, CategoricalUnits, CoupledUnits

# Sparse features suit linear models, and the kernels skip units that are off.
_INITIAL_ACTIVITY = 0.2
INITIAL_VARIANCE = _INITIAL_ACTIVITY * (1 - _INITIAL_ACTIVITY)
# The standard deviation of a hidden unit's first input, from small and large weights.
_SMALL_SPREAD, _LARGE_SPREAD = 0.2, 1.2
_MIN_VARIANCE = 4
_ADOPTION_ROUNDS, _ADOPTION_STEPS, _ADOPTED_CHAINS = 2, 200, 64


def initial_state(
    rows: Rows,
    n_hidden: int,
    seed: int,
    gains: Sequence[float] = (1.0, 1.0),
    *,
    large_weights: bool = True,
) -> State:
    """Start an RBM close to independent units with the data's means."""
    means = rows.column_means()[None]
    activity = np.full((1, n_hidden), _INITIAL_ACTIVITY)
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((rows.n_features, n_hidden), np.float32)
    units = replace(rows.units, gain=gains[0])
    rates, hidden = units.smoothed(means, len(rows)), BinaryUnits(gains[1])
    variance = max(float(units.column_variances(rates).sum()), _MIN_VARIANCE)
    # Between a DBM's hidden layers, large random weights would spoil mean-field.
    if (
        n_hidden >= rows.n_features
        and gains[0] == 1
        and large_weights
        and units.stretch
    ):
        weights = _distance_keeping(weights, variance, units.stretch)
    else:
        weights *= _SMALL_SPREAD / np.sqrt(variance)
    weights /= max(gains)

    visible, visible_field = units.started(rates, weights, gains[1] * INITIAL_VARIANCE)
    # einsum leaves BLAS asleep, whose idle threads would spin against the kernels'.
    biases = [
        visible_field - np.einsum("ij,kj->ki", weights, activity),
        hidden.field_for(activity) - np.einsum("ij,ki->kj", weights, means),
    ]
    return State(
        Network([weights], biases, [visible, hidden]),
        seed,
        offsets=[means, activity],
        n_rows=len(rows),
        total_weight=rows.total_weight,
    )


def initial_coupled_state(rows: Rows, n_hidden: int, seed: int) -> State:
    """Start an unrestricted machine as an RBM, with no weights inside its layers."""
    state = initial_state(rows, n_hidden, seed)
    rbm, n_layers = state.network, 2 if n_hidden else 1
    units = [
        CoupledUnits(weights=np.zeros((size, size), np.float32))
        for size in rbm.sizes[:n_layers]
    ]
    network = Network(rbm.weights[: n_layers - 1], rbm.biases[:n_layers], units)
    return replace(state, network=network, offsets=state.offsets[:n_layers])


def initial_labelled_state(
    rows: Rows, n_hidden: int, shares: Array, seed: int
) -> State:
    """Start an RBM, and a label above it that does not yet depend on it."""
    state = initial_state(rows, n_hidden, seed)
    # A class with no row yet must still be possible.
    rbm, label = state.network, CategoricalUnits()
    shares = label.smoothed(shares[None], len(rows))
    network = Network(
        [*rbm.weights, np.zeros((n_hidden, shares.size), np.float32)],
        [*rbm.biases, label.field_for(shares)],
        [*rbm.units, label],
    )
    return replace(state, network=network, offsets=[*state.offsets, shares])


def joined_state(rbms: Sequence[State], seed: int) -> State:
    """Start a DBM from RBMs whose gains made up for their missing neighbours."""
    biases = [rbms[0].network.biases[0]]
    for lower, upper in pairwise(rbms):
        biases.append(lower.network.biases[1] + upper.network.biases[0])
    biases.append(rbms[-1].network.biases[1])
    return State(
        Network(
            [rbm.network.weights[0] for rbm in rbms],
            biases,
            [rbms[0].network.units[0], *[BinaryUnits()] * len(rbms)],
        ),
        seed,
        offsets=[rbms[0].offsets[0], *(rbm.offsets[1] for rbm in rbms)],
        chains=[rbms[0].chains[0], *(rbm.chains[1] for rbm in rbms)],
        n_rows=rbms[0].n_rows,
        total_weight=rbms[0].total_weight,
    )


def with_idle_layer(state: State, size: int, rng: np.random.Generator) -> State:
    """Put a layer on top whose weights are too small to change the distribution."""
    network, means = state.network, state.offsets[-1]
    weights, (below, above), activity = _idle_units(means, size, rng)
    *lower, top = network.biases
    chains = rng.random((len(state.chains[0]), size)) < activity
    return replace(
        state,
        network=Network(
            [*network.weights, weights],
            [*lower, top + below, above],
            [*network.units, BinaryUnits()],
        ),
        offsets=[*state.offsets, activity],
        chains=[*state.chains, chains],
    )


def mirrored_state(lower: State, rows: Rows, n_hidden: int, seed: int) -> State:
    """Start an RBM as the one below upside down, with idle units to make up the size.

    A DBN that gains this layer keeps its distribution, and its bound.
    """
    rbm, rng = lower.network.flipped(), np.random.default_rng(seed)
    means, n_idle = rows.column_means()[None], n_hidden - rbm.sizes[1]
    weights, (below, above), activity = _idle_units(means, n_idle, rng)
    visible, hidden = lower.chains[::-1]
    idle_chains = rng.random((len(hidden), n_idle)) < activity
    return State(
        Network(
            [np.hstack([rbm.weights[0], weights])],
            [rbm.biases[0] + below, np.hstack([rbm.biases[1], above])],
        ),
        seed,
        offsets=[means, np.hstack([lower.offsets[0], activity])],
        chains=[visible, np.hstack([hidden, idle_chains])],
        n_rows=len(rows),
        total_weight=rows.total_weight,
    )


def _idle_units(
    means: Array, size: int, rng: np.random.Generator
) -> tuple[Array, tuple[Array, Array], Array]:
    """Make small weights, the biases that centre them, and the units' activity."""
    activity = np.full((1, size), _INITIAL_ACTIVITY)
    weights = rng.standard_normal((means.size, size), np.float32)
    weights *= _SMALL_SPREAD / np.sqrt(max(total_variance(means), _MIN_VARIANCE))
    above = BinaryUnits().field_for(activity) - means @ weights
    return weights, (-activity @ weights.T, above), activity


def adopted_state(rbm: Network, means: Array | None, seed: int) -> State:
    """Make up the state of an RBM that was trained elsewhere, from its own samples."""
    ops = compiled_backend()
    ops.seed(np.random.default_rng(seed))
    network, flipped = rbm.fixed_on(ops), rbm.flipped().copy_to(ops)

    def mean_given(layer: int, states: Sequence[Array]) -> Array:
        (mean,) = hidden_means(ops, network if layer else flipped, states[1 - layer])
        row: Array = mean.mean(axis=0, keepdims=True)
        return row

    halves = [ops.copy(np.full(size, 0.5)) for size in rbm.sizes]
    state = State(
        rbm, seed, [mean_given(0, halves) if means is None else means, halves[1]]
    )
    for _ in range(_ADOPTION_ROUNDS):
        path = Path(ops, network, state.path_rates())
        _, _, ends = path.anneal(np.linspace(0, 1, _ADOPTION_STEPS), _ADOPTED_CHAINS)
        offsets = [mean_given(0, ends) if means is None else means, mean_given(1, ends)]
        state = State(rbm, seed, offsets, chains=ends, data_states=ends)
    return state


def _distance_keeping(noise: Array, variance: float, stretch: float) -> Array:
    """Make weights whose features lie about as far apart as the rows do.

    Likelihood alone keeps weights tiny on weakly correlated data, and then the
    features lose the input. Orthogonal rows can be large without coupling the
    visible units, so they cost little likelihood.
    """
    length = min(
        stretch / INITIAL_VARIANCE, _LARGE_SPREAD * np.sqrt(noise.shape[1] / variance)
    )
    orthonormal: Array = np.linalg.qr(noise.T).Q.T
    return orthonormal * np.float32(length)
