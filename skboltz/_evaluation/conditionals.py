"""An RBM's means and draws for the visible units that a row leaves open.

A few missing flags are enumerated. Otherwise short chains start in the clusters that
suit the row. If they disagree, the conditional has modes, and annealing weighs them.
No row's mean depends on another row.
"""

import copy
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import softmax

from .._backend import Array, Backend
from .._inference import run_lengths
from .._inference.gibbs import clamped_step, fill_with_means
from .._inference.mean_field import hidden_means
from .._inference.origins import RAREST_HIDDEN, warped
from .._model.network import Network, free_energy
from .._model.units import Clamp
from .annealing import Path

MAX_LISTED_BITS, _LISTED_ENTRIES = 10, 2**20
_BURN_IN, _N_AVERAGED, _MEAN_FIELD_STEPS = 8, 24, 50
# Chains disagree if their means make up this share of the missing cells' variance, or
# lie this far apart in one. Mean-field may miss their average by the last.
_SHARE_BETWEEN, _FAR_APART, _MEAN_FIELD_ERROR = 0.4, 0.9, 0.35
_ANNEALED_CHAINS, _ANNEALING_STEPS = 256, 32

Draws: TypeAlias = np.random.Generator | None  # Without one, means are wanted.


def impute(ops: Backend, rbm: Network, rows: Array, rates: Array, rng: Draws) -> Array:
    """Fill NaN with means, or given a generator, with draws.

    ``rates`` has the visible means of all the data, and then of each cluster.
    """
    filled, n_missing = np.array(rows), np.isnan(rows).sum(axis=1)
    units, is_listed = rbm.units[0], n_missing == 0
    for count in np.unique(n_missing[~is_listed]).tolist():
        if (bits := units.bits(count)) > MAX_LISTED_BITS:
            break
        index = np.flatnonzero(n_missing == count)
        states, is_listed[index] = units.states(count, np.arange(round(2**bits))), True
        n_parts = -(-len(index) * len(states) * sum(rbm.sizes) // _LISTED_ENTRIES)
        for part in np.array_split(index, min(n_parts, len(index))):
            filled[part] = _enumerated(ops, rbm, rows[part], states, rng)
    if not is_listed.all():
        filled[~is_listed] = _from_chains(ops, rbm, rows[~is_listed], rates, rng)
    return filled


def _enumerated(
    ops: Backend, rbm: Network, rows: Array, states: Array, rng: Draws
) -> Array:
    """Go through all fills of rows that have the same number of missing values."""
    missing = np.isnan(rows)
    whole = np.repeat(rows, len(states), axis=0)
    whole[np.isnan(whole)] = np.tile(states.ravel(), len(rows))
    energies = free_energy(ops, rbm, ops.copy(whole)).reshape(len(rows), -1)
    filled = np.array(rows)
    filled[missing] = _mean_or_draw(-energies, states, rng).ravel()
    return filled


def _mean_or_draw(log_weights: Array, states: Array, rng: Draws) -> Array:
    if rng is not None:
        noisy = log_weights + rng.gumbel(size=log_weights.shape)
        drawn: Array = states[noisy.argmax(axis=1)]
        return drawn
    chances = softmax(log_weights.astype(np.float64), axis=1)
    means: Array = np.einsum("ij,jk->ik", chances, states)
    return means


def _from_chains(
    ops: Backend, rbm: Network, rows: Array, rates: Array, rng: Draws
) -> Array:
    clamp, parts = Clamp.from_missing(ops, rows), np.unique(rates, axis=0)
    fits = [rbm.units[0].independent_log_likelihood(rows, each[None]) for each in parts]
    ranks = np.argsort(-np.array(fits), axis=0, kind="stable")
    starts = ranks[np.arange(run_lengths.DEFAULT.n_filling_chains) % len(parts)]
    filled, has_modes = _compare_chains(
        ops, rbm, clamp, [parts[each] for each in starts]
    )
    if (is_smooth := rbm.units[0].fills_by_mean_field) or rng is not None:
        states = rbm.new_states(ops, len(rows))
        fill_with_means(ops, rbm, states[0], clamp, ops.copy(filled), _MEAN_FIELD_STEPS)
        if is_smooth:  # Where it holds, it has no noise.
            has_modes |= abs(states[0] - filled).max(axis=1) > _MEAN_FIELD_ERROR
        if rng is not None:
            scan = ops.scanner(lambda _: clamped_step(ops, rbm, states, clamp))
            scan(np.zeros((run_lengths.DEFAULT.filling, 1)))
        filled = states[0]

    twins: dict[bytes, list[int]] = {}
    for index in np.flatnonzero(has_modes).tolist():
        twins.setdefault(rows[index].tobytes(), []).append(index)
    own = copy.copy(ops)  # With a random stream of its own.
    for group in twins.values():
        row = rows[group[0]]
        own.seed(rng or np.random.default_rng(0))
        origins = np.vstack([rates[:1], parts[starts[:, group[0]]]])
        log_weights, means, draws = _annealed(own, rbm, row, origins)
        log_weights = np.tile(log_weights, (len(group), 1))
        found = _mean_or_draw(log_weights, means if rng is None else draws, rng)
        filled[np.ix_(group, np.isnan(row))] = found
    return filled


def _compare_chains(
    ops: Backend, rbm: Network, clamp: Clamp, starts: Sequence[Array]
) -> tuple[Array, Array]:
    """Run a chain from each start; return each row's mean, and if it has modes.

    All rows get the same random numbers.
    """
    rng, units = np.random.default_rng(0), rbm.units[0]
    states, means = (rbm.new_states(ops, len(clamp.free)) for _ in range(2))
    visible = states[0]
    averages = np.zeros((len(starts), *visible.shape), ops.dtype)
    for start, average in zip(starts, averages, strict=True):
        ops.multiply_add(visible, ops.copy(start), clamp.free, clamp.values)
        for count in range(_BURN_IN + _N_AVERAGED):
            for layer in 1, 0:
                rbm.field(ops, states[layer], layer, states)
                rbm.units[layer].activate_alike(ops, states[layer], means[layer], rng)
            if count >= _BURN_IN:
                average += means[0]
            clamp.hold(ops, visible)
    averages *= clamp.free / _N_AVERAGED
    mean, between = averages.mean(axis=0), averages.var(axis=0).sum(axis=1)
    within = (units.variance(averages) * clamp.free).mean(axis=0).sum(axis=1)
    spread = np.ptp(averages, axis=0).max(axis=1) * units.error_scale
    has_modes = (between > _SHARE_BETWEEN * (between + within)) | (spread > _FAR_APART)
    return mean + clamp.values, has_modes


def _annealed(
    ops: Backend, rbm: Network, row: Array, rates: Array
) -> tuple[Array, Array, Array]:
    """Anneal chains to the RBM of a row's NaN; return log-weights, means, states."""
    missing = np.isnan(row)
    bias = rbm.field_above(ops, ops.copy(np.nan_to_num(row)))
    units = [rbm.units[0].selected(np.flatnonzero(missing)), rbm.units[1]]
    given = Network([rbm.weights[0][missing]], [rbm.biases[0][:, missing], bias], units)
    given, rates = given.fixed_on(ops), rates[:, missing]
    (hidden,) = hidden_means(ops, given, ops.copy(rates))
    origins = [rates, hidden.clip(RAREST_HIDDEN, 1 - RAREST_HIDDEN)]
    betas = warped(np.linspace(0, 1, _ANNEALING_STEPS + 1), origins)
    log_weights, _, states = Path(ops, given, origins).anneal(betas, _ANNEALED_CHAINS)
    means = hidden_means(ops, given.flipped(), states[1])[0]
    return log_weights, means, states[0]
