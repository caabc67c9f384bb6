"""Giving a model's modes their right weights, after training for features.

The rate that makes good features leaves deep modes, between which persistent chains do
not move, so the modes' weights drift at will. Annealed chains need not move: their
importance weights say what each mode weighs. Balancing maximises the likelihood as they
estimate it; see `ProximalUpdate`. Work is counted in sweeps: Gibbs steps of one chain.
"""

import math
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
from .learners.proximal import N_GIBBS_STEPS, ProximalUpdate
from .loop.journal import Journal
from .options import Options
from .row_statistics import draw_sample, with_row_statistics


class _Round(NamedTuple):
    """Chains that are annealed afresh, and then carried along for some steps."""

    n_chains: int
    n_annealing_steps: int
    batch_size: int
    n_steps: int
    # The first and the last share of the full rate, whose cube root falls evenly.
    rates: tuple[float, float]
    # How many times as fast as usual the visible biases move.
    bias_speed: float = 1.0

    @property
    def n_sweeps(self) -> int:
        step = N_GIBBS_STEPS * self.n_chains + _SWEEPS_PER_ROW * self.batch_size
        return self.n_chains * self.n_annealing_steps + self.n_steps * step

    def narrowed(self, share: float) -> "_Round":
        """Do about this share of the work, with fewer chains, rows and steps alike."""
        chains, annealing, rows, steps = (
            round(math.sqrt(share) * each) for each in self[:4]
        )
        return _Round(chains, annealing, rows, steps, self.rates, self.bias_speed)

    def shares(self, n_steps: int) -> Array:
        first, last = np.cbrt(self.rates)
        return np.linspace(first, last, n_steps) ** 3

    def split(self, n_parts: int) -> list["_Round"]:
        """Divide the steps, and those of annealing, among several sets of chains."""
        part = self._replace(
            n_annealing_steps=self.n_annealing_steps // n_parts,
            n_steps=round(self.n_steps / n_parts),
        )
        ends = pairwise(self.shares(n_parts + 1))
        return [part._replace(rates=each) for each in ends]


# Shrunken weights grow back. That is split into rounds, since a mode can grow where
# there is no chain, and only fresh ones find it.
_REGROWTH, _N_ROUNDS = _Round(128, 300, 256, 90, (1.0, 0.008)), 6
# This alone sets the weights of the modes, and leaves an error of about 0.02 in each.
_WEIGHING = _Round(768, 400, 1024, 12, (0.01, 0.002))
# This restores the columns' means, and hardly moves the interactions.
_MEANS_ONLY = _Round(256, 100, 512, 20, (0.01, 0.001), bias_speed=100)
_SWEEPS_PER_ROW, _N_ATTEMPTS = 4, 2
_CHECK_CHAINS, _CHECK_STEPS = 192, 100
# A whole refit, with the check before it.
_FULL_COST = _REGROWTH.n_sweeps + _WEIGHING.n_sweeps + 30_000
# A smaller budget would add more noise than it removes. A larger one is never needed.
LEAST_BUDGET, LARGEST_BUDGET = _N_ATTEMPTS * _FULL_COST // 40, _N_ATTEMPTS * _FULL_COST

_MAX_ENTRIES = 2**21  # In a batch or the chains, so that wide rows fit in memory.
_FEWEST_AT_ONCE, _ROWS_AT_HAND = 128, 2**14
_N_NOISE_CHAINS, _N_NOISE_STEPS, _N_FAR_ORIGINS = 32, 50, 3
# The first steps give a mode that was far too light its weight, and so its chains.
_STEPS_BEFORE_RESAMPLING = 3
# Errors in a column's mean: one to accept after a refit (and half of it before), and
# one that shows a refit to have mended nothing.
_TOLERANCE, _STILL_FROZEN = 0.1, 0.5
# Frozen chains leave weights far too large. Shrinking takes half away, and leaves
# fields that differ between clusters by 5 at most, where a unit errs once in 150 draws.
_SHRINKAGE, _LARGEST_FIELD = 0.5, 5.0


def full_rate(variance: float) -> float:
    """Get the highest safe rate for an RBM on rows of this total variance."""
    return 3 / math.sqrt(variance + 16)


def balanced(
    ops: Backend,
    state: State,
    rows: Rows,
    layers: Sequence[Options],
    budget: int,
    journal: Journal,
) -> State:
    """Refit a state until it passes a check, or the budget is spent.

    The budget is for two refits, and a small one narrows them. Few states need both.
    A state that is sound, or whose refit a listener stops, is returned itself.
    """
    rng, new = Stream.BALANCING.of(state.seed, state.n_epochs), state
    ops.seed(rng)
    share = min(budget / LARGEST_BUDGET, 1)
    # A check that is too noisy would pass anything, so it is narrowed less.
    check = round(share**0.25 * _CHECK_CHAINS), round(share**0.25 * _CHECK_STEPS)
    regrowth = _REGROWTH.narrowed(share).split(math.ceil(share**0.25 * _N_ROUNDS))
    # The noise that the last steps leave is their rate over the number of chains.
    high, low = (math.sqrt(share) * rate for rate in _WEIGHING.rates)
    weighing = _WEIGHING.narrowed(share)._replace(rates=(high, low))
    for _ in range(_N_ATTEMPTS):
        path, means = _path(ops, new), new.offsets[0]
        found = diagnose(path, means, new.mean_uncertainty, _TOLERANCE, [check])
        if new is state:
            first, tolerance = found, _TOLERANCE / 2
            is_frozen = found.likely_error > _TOLERANCE
        elif first.likely_error <= _TOLERANCE < found.sure_error:
            return state  # The refit has dug a new mode in a fair model.
        else:  # Weights that are shrunk twice do not grow back.
            tolerance, is_frozen = _TOLERANCE, found.sure_error > _STILL_FROZEN
        # With fewer chains, a refit would leave as large an error as the check's noise.
        is_off = found.likely_error > _TOLERANCE
        is_off |= found.error > tolerance and share > 1 / 2
        if is_frozen or new.shortfall(found.log_partition):
            # Fewer steps grow less back, so less is taken away.
            kept = 1 - _SHRINKAGE * share ** (1 / 6)
            new = softened(new, min(kept, _LARGEST_FIELD / _field_spread(new)))
            rounds = [*regrowth, weighing]
        elif is_off:  # With nothing to grow back, there is room for more chains.
            last = regrowth[-1]._replace(n_chains=weighing.n_chains // 2)
            rounds = [last, weighing]
        else:
            break
        refit = _refit(ops, new, rows, layers, rounds, rng)
        with journal.stage(len(rounds), lambda: new) as hooks:  # noqa: B023
            for count in range(len(rounds)):
                hooks.begin()
                new = next(refit)
                if hooks.end({"epoch": count + 1}, None):
                    return state
    return new


def with_means_restored(
    ops: Backend, state: State, rows: Rows, layers: Sequence[Options]
) -> State:
    """Refit the visible biases of a state with row statistics to the columns' means."""
    rng = Stream.BALANCING.of(state.seed, state.n_epochs)
    ops.seed(rng)
    return next(_refit(ops, state, rows, layers, [_MEANS_ONLY], rng))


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
    rate = full_rate(state.visible_variance)
    state = with_row_statistics(state, rows, n_steps, again=True)
    most = max(_MAX_ENTRIES // rows.width, _FEWEST_AT_ONCE)
    for each in rounds:
        n_chains, batch_size = min(each.n_chains, most), min(each.batch_size, most)
        path = _path(ops, state)
        betas = warped(np.linspace(0, 1, each.n_annealing_steps + 1), path.rates)
        log_weights, _, chains = path.anneal(betas, n_chains)
        start = replace(state, chains=list(map(ops.fetch, chains)))
        update = ProximalUpdate(
            ops,
            start,
            layers,
            rows.has_missing,
            log_weights,
            batch_size,
            each.bias_speed,
        )
        for step, share in enumerate(each.shares(each.n_steps)):
            if step >= _STEPS_BEFORE_RESAMPLING:
                update.resample_if_uneven(rng)
            update.step(rows.read(draw_sample(rows, rng, batch_size)), share * rate)
        new = update.export(state)
        # Further training goes on from draws, with as many chains as it had.
        picks = rng.choice(n_chains, len(state.chains[0]), p=update.chances)
        chains = [layer[picks] for layer in new.chains]
        state = replace(state, network=new.network, offsets=new.offsets, chains=chains)
        yield (state := with_row_statistics(state, rows, n_steps, again=True))


def _at_hand(rows: Rows, rng: np.random.Generator) -> Rows:
    """Fetch enough rows of a large or distant table to draw all batches from."""
    if not rows.storage.is_at_hand or rows.table.shape[0] > _ROWS_AT_HAND:
        picks = draw_sample(rows, rng, _ROWS_AT_HAND)
        rows = replace(rows, table=rows.table[picks], weight=None)
    return rows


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


def softened(state: State, kept: float) -> State:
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
