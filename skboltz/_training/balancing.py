"""Giving a model's modes their right weights, after training for features.

The rate that makes good features leaves deep modes, between which persistent chains do
not move, so the modes' weights drift at will. Annealed chains need not move: their
importance weights say what each mode weighs. Balancing maximises the likelihood as they
estimate it; see `ProximalUpdate`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend
from .._data.rows import Rows
from .._evaluation.annealing import Path
from .._evaluation.diagnosis import diagnose
from .._inference.gibbs import resample
from .._inference.origins import warped
from .._machines.state import State
from .._machines.streams import Stream
from .learners.proximal import ProximalUpdate
from .loop.journal import Journal
from .options import Options
from .survey import draw_sample, surveyed


class _Round(NamedTuple):
    """Fresh chains, and the steps that they serve for, as shares of the full rate."""

    n_chains: int
    batch_size: int
    shares: Array | Array
    n_annealing_steps: int = 100
    # How many times as fast as usual the visible biases move.
    bias_speed: float = 1.0


# The rate falls to a hundredth. The last round alone sets the weights of the modes, so
# it has more chains, rows and steps: they leave an error of about 0.02 in a share.
_FULL = [
    *(_Round(256, 256, each) for each in np.split(np.linspace(1, 0.2, 90) ** 3, 6)),
    _Round(768, 2048, np.full(3, 0.01), n_annealing_steps=400),
]
# For a model that is mostly wanted for its features, which more work would not improve.
_BRIEF = [_Round(128, 128, each) for each in np.split(np.geomspace(0.1, 0.01, 24), 3)]
# All the steps, which grow shrunken weights back, but few chains.
_LEAN = [each._replace(n_chains=128, batch_size=128) for each in _FULL[:-1]]
# Restores the columns' means, and hardly moves the interactions.
_MEANS_ONLY = [_Round(256, 512, np.geomspace(0.01, 0.001, 20), bias_speed=100)]
_MAX_ENTRIES = 2**21  # In a batch or the chains, so that wide rows fit in memory.
_N_NOISE_CHAINS, _N_NOISE_STEPS, _N_FAR_ORIGINS = 32, 50, 3
_CHECK = 192, 100  # Its chains and steps.
# As in training, the full rate is this over the root of the data's total variance.
_RATE = 3.0
# Errors in a column's mean: one to accept, and one that shows chains to have frozen.
_TOLERANCE, _FROZEN = 0.05, 0.1
# Frozen chains leave weights far too large. Shrinking keeps at most half of them, and
# fields that differ between clusters by 5, at which a unit errs once in 150 draws.
_MOST_KEPT, _LARGEST_FIELD = 0.5, 5.0
_BRIEF_KEPT = 0.65  # A brief refit cannot grow them back.
_MAX_ATTEMPTS = 3


def balanced(
    ops: Backend, state: State, rows: Rows, layers: Sequence[Options], journal: Journal
) -> State:
    """Refit a surveyed state until its column means are the data's.

    One that is sound, or whose refit a listener stops, is returned itself.
    """
    rng, new = Stream.BALANCING.of(state.seed, state.n_epochs), state
    ops.seed(rng)
    effort = layers[0].balancing_effort
    is_full = effort == "full"
    aside = journal.for_aside("balancing", lambda same: same)
    for attempt in range(_MAX_ATTEMPTS):
        found = diagnose(
            _path(ops, new), new.offsets[0], new.mean_uncertainty, _TOLERANCE, [_CHECK]
        )
        is_ruined = new.shortfall(found.log_partition) > 0
        if is_ruined or (found.likely_error > _FROZEN and (is_full or not attempt)):
            most = _LARGEST_FIELD / _field_spread(new)
            if effort == "brief" and not is_ruined and most >= _BRIEF_KEPT:
                kept, rounds = _BRIEF_KEPT, _BRIEF
            else:
                kept, rounds = min(most, _MOST_KEPT), _FULL if is_full else _LEAN
            new = _softened(new, kept)
        elif found.error > _TOLERANCE and is_full and not attempt:
            rounds = _FULL[-2:]
        else:
            break
        refit = _refit(ops, new, rows, layers, rounds, rng)
        with aside.stage(len(rounds), lambda: new) as hooks:  # noqa: B023
            for count in range(len(rounds)):
                hooks.begin()
                new = next(refit)
                if hooks.end({"epoch": count + 1}, None):
                    return state
    return new


def shrunk(
    ops: Backend, state: State, rows: Rows, layers: Sequence[Options], kept: float
) -> State:
    """Keep a share of a surveyed state's interactions, and its column means."""
    rng = Stream.BALANCING.of(state.seed, state.n_epochs)
    *_, new = _refit(ops, _softened(state, kept), rows, layers, _MEANS_ONLY, rng)
    return new


def _refit(
    ops: Backend,
    state: State,
    rows: Rows,
    layers: Sequence[Options],
    rounds: Sequence[_Round],
    rng: np.random.Generator,
) -> Iterator[State]:
    """Yield the state after each round. Only the penalties of the options count."""
    rows, n_steps = _at_hand(rows, rng), layers[0].n_mean_field_steps
    rate = _RATE / np.sqrt(state.visible_variance + 16)
    state = surveyed(state, rows, n_steps, again=True)
    most = max(_MAX_ENTRIES // rows.width, _BRIEF[0].n_chains)
    for each in rounds:
        n_chains, batch_size = min(each.n_chains, most), min(each.batch_size, most)
        path = _path(ops, state)
        betas = warped(np.linspace(0, 1, each.n_annealing_steps + 1), path.rates)
        log_weights, _, chains = path.anneal(betas, n_chains)
        start = replace(state, chains=list(map(ops.fetch, chains)))
        update = ProximalUpdate(
            ops, start, layers, rows.has_gaps, log_weights, batch_size, each.bias_speed
        )
        for share in each.shares:
            update.step(rows.read(draw_sample(rows, rng, batch_size)), share * rate)
        new = update.export(state)
        # Further training goes on from draws, with as many chains as it had.
        picks = rng.choice(n_chains, len(state.chains[0]), p=update.chances)
        chains = [layer[picks] for layer in new.chains]
        state = replace(state, network=new.network, offsets=new.offsets, chains=chains)
        yield (state := surveyed(state, rows, n_steps, again=True))


def _at_hand(rows: Rows, rng: np.random.Generator) -> Rows:
    """Fetch enough rows of a large or distant table to draw all batches from."""
    size = 8 * _FULL[-1].batch_size
    if rows.storage.is_at_hand and rows.table.shape[0] <= size:
        return rows
    picks = draw_sample(rows, rng, size)
    return replace(rows, table=rows.table[picks], weight=None)


def _path(ops: Backend, state: State) -> Path:
    """Anneal from the clusters, and from the farthest places that noise leads to.

    A few dense rows among sparse ones dig a mode that no path from the data finds.
    """
    network, rates = state.network.fixed_on(ops, quantized=True), state.path_rates()
    states, means = (network.new_states(ops, _N_NOISE_CHAINS) for _ in range(2))
    for each in states:
        ops.draw(each, ops.copy(np.full(each.shape[1], 0.5)))

    def step(_: Array) -> None:
        for parity in 1, 0:
            resample(ops, network, states, parity, means)

    ops.scanner(step)(np.zeros((_N_NOISE_STEPS, 1), np.uint8))
    distances = np.square(ops.fetch(means[0]) - state.base_rates).sum(axis=1)
    farthest = np.argsort(distances)[-_N_FAR_ORIGINS:]
    # Leaning to the data's rates keeps every state within reach.
    rates = [
        np.vstack([own, 0.9 * ops.fetch(found)[farthest] + 0.1 * own[:1]])
        for own, found in zip(rates, means, strict=True)
    ]
    return Path(ops, network, rates)


def _softened(state: State, kept: float) -> State:
    """Move all parameters towards those of independent units with the same means."""
    softer = state.network.converted(lambda values: kept * values)
    for units, bias, rates in zip(
        softer.units, softer.biases, state.path_rates(), strict=True
    ):
        units.add_independent(bias, rates[:1], 1 - kept)
    return replace(state, network=softer)


def _field_spread(state: State) -> float:
    """Measure how far the fields of a layer differ between the clusters, at most."""
    centred = [each - each.mean(axis=0) for each in state.clusters]
    spread = 1.0
    pairs = zip(state.network.weights, pairwise(centred), strict=True)
    for weights, (below, above) in pairs:
        upward = np.einsum("ki,ij->kj", below, weights)
        downward = np.einsum("kj,ij->ki", above, weights)
        spread = max(spread, upward.std(), downward.std())
    return float(spread)
