"""An RBM's means and draws for the visible units that a row leaves open."""

import numpy as np

from .._backend import Array, Backend
from .._model.network import Network
from .._model.units import Clamp

_GAUSSIAN_MEAN_FIELD_STEPS, _BURN_IN, _GIBBS_STEPS = 50, 20, 200


def fill_with_means(
    ops: Backend, rbm: Network, visible: Array, clamp: Clamp, start: Array, n_steps: int
) -> None:
    """Run mean-field over the hidden and the free visible units, from ``start``."""
    ops.multiply_add(visible, start, clamp.free, clamp.values)
    hidden = ops.zeros(len(visible), rbm.sizes[1])
    for _ in range(n_steps):
        step(ops, rbm, [visible, hidden], clamp, draws=False)


def step(
    ops: Backend, rbm: Network, states: list[Array], clamp: Clamp, *, draws: bool
) -> None:
    """Update the hidden units, and then the free visible ones."""
    for layer in 1, 0:
        state = states[layer]
        rbm.field(ops, state, layer, states)
        rbm.units[layer].activate(ops, state, **{"sample" if draws else "mean": state})
    clamp.hold(ops, states[0])


def impute(ops: Backend, rbm: Network, rows: Array, start: Array, draws: bool) -> Array:
    """Fill NaN with draws, or else with means that do not depend on the other rows."""
    clamp = Clamp.from_gaps(ops, rows)
    states = rbm.new_states(ops, len(rows))
    n_steps = _GAUSSIAN_MEAN_FIELD_STEPS if rbm.is_gaussian else 1
    fill_with_means(ops, rbm, states[0], clamp, start, n_steps)
    if draws:
        scan = ops.scanner(lambda _: step(ops, rbm, states, clamp, draws=True))
        scan(np.zeros((_GIBBS_STEPS, 1)))
    elif not rbm.is_gaussian:
        return _average_over_chains(ops, rbm, states, clamp)
    return states[0]


def _average_over_chains(
    ops: Backend, rbm: Network, states: list[Array], clamp: Clamp
) -> Array:
    """Run a chain for each row, all with the same random numbers.

    Mean-field would be overconfident about binary units when many are missing.
    """
    rng, total = np.random.default_rng(0), np.zeros_like(states[0])
    for count in range(_BURN_IN + _GIBBS_STEPS):
        for layer in 1, 0:
            state = states[layer]
            rbm.field(ops, state, layer, states)
            ops.activate(state, mean=state)
            if layer == 0 and count >= _BURN_IN:
                total += state
            np.less(rng.random(state.shape[1], np.float32), state, out=state)
        clamp.hold(ops, states[0])
    return total / _GIBBS_STEPS
