"""Giving a model's modes their right weights, after training for features.

The rate that makes good features leaves deep, narrow modes, between which persistent
chains do not move. Their weights then drift at will. If a diagnosis shows that, the
model is softened towards independent units, and trained a little more at a low rate:
with plain chains if those may do, and otherwise with tempered ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from .._backend import Array, Backend
from .._data.ordering import is_grey, sample_rows
from .._data.rows import Rows
from .._evaluation.annealing import Path
from .._evaluation.diagnosis import Diagnosis, chains_from_noise, diagnose
from .._machines.state import State
from .learners.contrastive import Update
from .loop.driver import Driver
from .loop.journal import Journal
from .matching import match_means, softened
from .options import Options
from .survey import stiffness, surveyed


class _Course(NamedTuple):
    """Some rounds of training, at a ``share`` of the usual rate that falls to zero."""

    algorithm: str
    batch_size: int
    n_gibbs_steps: int
    n_rounds: int
    share: float


_PLAIN = _Course("pcd", 64, 3, 2, 0.1)
_REGROW = _Course("pt", 32, 1, 4, 0.25)
_SETTLE = _Course("pt", 32, 1, 5, 0.05)
_POLISH = _Course("pt", 32, 1, 8, 0.015)
_UNLEARN = _Course("pcd", 64, 1, 1, 0.05)
_UNLEARNING_SHARES = 0.05, 0.02, 0.01, 0.005, 0.002
# A stray chain is dense, and has more ones than all but a few rows.
_DENSE_SHARE, _FEWEST_STRAYS, _N_STRAYS = 0.02, 3, 8
_N_RUNGS, _UPDATES_PER_ROUND, _MAX_ATTEMPTS = 8, 150, 4
# The share of its parameters that softening leaves a model. A deep one mixes more
# slowly. One that is ruined, or that attempts have not mended, is begun almost anew.
_KEPT_FOR_PLAIN, _KEPT, _KEPT_IF_DEEP, _KEPT_IF_RUINED = 0.6, 0.5, 0.35, 0.15

_RUIN_PER_COLUMN = 1 / 3  # Nats behind independent columns.
# Limits on how much the clusters' fields differ, and on a step's effect on a mode.
_MAX_FIELD, _MAX_NATS_PER_STEP = 6.0, 150.0

# Errors in a column's mean: those to accept, and those of modes out of balance.
_TOLERANCE, _GREY_TOLERANCE, _GROSS, _GLARING = 0.05, 0.1, 0.15, 0.25
# The chains and steps of a diagnosis.
_GLANCE, _LOOK, _CLOSE_LOOK = (64, 100), (192, 120), (384, 160)
# Tempering a larger model takes several times as long as the rest of its fit.
_MAX_SMALL_PARAMETERS = 50_000
_MIN_ROWS, _MAX_ROWS, _MAX_ENTRIES = 4096, 16_384, 2**22


class _StoppedError(Exception):
    """Ctrl-C or a callback has ended the training."""


def balanced(
    ops: Backend, state: State, rows: Rows, layers: Sequence[Options], journal: Journal
) -> State:
    """Mend a surveyed state. One that is sound, or left half done, is returned itself.

    Grey rows have no probability and mostly come for features, so they are judged
    more mildly, and a large model of them is spared tempering if at all possible.
    """
    grey = is_grey(rows) if layers[0].is_grey is None else layers[0].is_grey
    tolerance = _GREY_TOLERANCE if grey else _TOLERANCE
    balancer = _Balancer(ops, state, rows, layers, journal, tolerance)
    is_spared = grey and state.network.n_parameters > _MAX_SMALL_PARAMETERS
    try:
        new = balancer.touched_up(state) if is_spared else balancer.mended(state)
    except _StoppedError:
        return state
    if new is state:
        return state
    picks = np.arange(len(state.chains[0])) % len(new.chains[0])
    chains = [each[picks] for each in new.chains]
    return replace(new, chains=chains, ladders=state.ladders)


class _Balancer:
    """Works in this process, on a sample of the rows."""

    def __init__(
        self,
        ops: Backend,
        state: State,
        rows: Rows,
        layers: Sequence[Options],
        journal: Journal,
        tolerance: float,
    ) -> None:
        self._ops, self._layers, self._tolerance = ops, layers, tolerance
        self._rng = np.random.default_rng([state.seed, state.n_epochs, 6])
        self._journal, self._all_rows = journal, rows
        ops.seed(self._rng)

    def mended(self, state: State) -> State:
        state = self._without_dense_mode(state)
        if (weighed := self._weighed(state)) is state:
            return state
        state = self._without_dense_mode(weighed)
        # The mode may be a real one, which the biases can restore without softening.
        return state if state is weighed else self._weighed(self._matched(state))

    def _weighed(self, state: State) -> State:
        found = self._diagnose(state, _LOOK)
        if _is_gross(state, found) or self._traps_chains(state):
            return self._tempered(state, found, is_gross=True)
        if self._is_sound(state, found):
            return state
        state = self._with_plain_chains(state, found)
        found = self._diagnose(state, _LOOK)
        if self._is_sound(state, found):
            return state
        return self._tempered(state, found, _is_gross(state, found))

    def touched_up(self, state: State) -> State:
        found = self._diagnose(state, _GLANCE)
        if found.likely_error < self._tolerance / 2 and not _is_outdone(state, found):
            found = self._diagnose(state, _LOOK)  # A glance can miss a whole mode.
            if not _is_gross(state, found):
                return state
        state = self._with_plain_chains(state, found)
        found = self._diagnose(state, _LOOK)
        if _is_outdone(state, found):
            return self._tempered(state, found, is_gross=True)
        return self._matched(state) if _is_gross(state, found) else state

    def _with_plain_chains(self, state: State, found: Diagnosis) -> State:
        kept = _KEPT_FOR_PLAIN if found.error > _GLARING else 1.0
        return self._train(softened(state, kept), _PLAIN)

    def _tempered(self, state: State, found: Diagnosis, is_gross: bool) -> State:
        for attempt in range(_MAX_ATTEMPTS):
            if is_gross:
                kept = _share_to_keep(state)
                shortfall = state.shortfall(found.log_partition)
                is_ruined = shortfall > _RUIN_PER_COLUMN * state.network.sizes[0]
                if is_ruined or attempt == _MAX_ATTEMPTS - 1:
                    kept = min(kept, _KEPT_IF_RUINED)
                state = softened(state, kept)
                if shortfall or kept < _KEPT_IF_DEEP:
                    state = self._train(state, _REGROW)
                state = self._train(state, _SETTLE)
            state = self._matched(state, 1 if is_gross else 1 + attempt)
            found = self._diagnose(state, _CLOSE_LOOK)
            # The sampler's own noise would undo what more attempts could gain.
            is_noise = found.likely_error < self._tolerance / 2 and found.error < _GROSS
            is_close = is_noise or found.error < max(self._tolerance, 1.5 * _TOLERANCE)
            if is_close and not _is_outdone(state, found):
                break
            is_gross = _is_gross(state, found)
        return state

    def _matched(self, state: State, effort: int = 1) -> State:
        if self._rows.has_gaps:  # The values seen need not have the columns' means.
            return self._train(state, _POLISH)
        if self._layers[0].is_grey is False and is_grey(self._rows):
            effort += 2  # These are hidden means, whose errors grow on the way down.
        return self._surveyed(match_means(self._ops, state, effort))

    def _is_sound(self, state: State, found: Diagnosis) -> bool:
        return found.error < self._tolerance and not _is_outdone(state, found)

    @cached_property
    def _rows(self) -> Rows:
        rows = self._all_rows
        size = min(max(_MAX_ENTRIES // rows.width, _MIN_ROWS), _MAX_ROWS)
        if isinstance(rows.table, np.ndarray) and len(rows) <= _MAX_ROWS:
            return rows
        table = rows.table[sample_rows(rows, self._rng, size)]
        return replace(rows, table=table, weight=None)

    def _surveyed(self, state: State) -> State:
        n_steps = self._layers[0].n_mean_field_steps
        return surveyed(state, self._rows, n_steps, again=True)

    def _path(self, state: State) -> Path:
        return Path(
            self._ops,
            state.network.fixed_on(self._ops, quantized=True),
            state.path_rates(),
        )

    def _diagnose(self, state: State, run: tuple[int, int]) -> Diagnosis:
        path, means = self._path(state), state.offsets[0]
        return diagnose(path, means, state.leeway, self._tolerance, [run])

    def _traps_chains(self, state: State) -> bool:
        averages = chains_from_noise(self._path(state), 1)[1].mean(axis=0)
        errors = abs(averages - state.offsets[0]) * state.network.units[0].error_scale
        return bool((errors - state.leeway).max() > _GLARING)

    def _without_dense_mode(self, state: State) -> State:
        """Wear down a mode of many ones, with chains that have fallen into it.

        The few dense rows of sparse data dig one, where no training chain ever goes.
        """
        for share in _UNLEARNING_SHARES:
            if (strays := self._dense_chains(state)) is None:
                break
            others = np.arange(_UNLEARN.batch_size - _N_STRAYS) % len(state.chains[0])
            pairs = zip(strays, state.chains, strict=True)
            chains = [np.vstack([new, old[others]]) for new, old in pairs]
            course = _UNLEARN._replace(share=share)
            state = self._train(replace(state, chains=chains), course)
        return state

    def _dense_chains(self, state: State) -> list[Array] | None:
        """Find chains that stay far denser than nearly all rows, if there are such."""
        least = state.network.units[0].dense_sum(state.base_rates)
        if least >= state.network.sizes[0]:
            return None
        chains, _ = chains_from_noise(self._path(state), 0)
        if np.sum((sums := chains[0].sum(axis=1)) > least) < _FEWEST_STRAYS:
            return None
        sample = self._rows.read(sample_rows(self._rows, self._rng, _MIN_ROWS // 2))
        least = max(least, np.quantile(np.nansum(sample, axis=1), 1 - _DENSE_SHARE))
        if len(strays := np.flatnonzero(sums > least)) < _FEWEST_STRAYS:
            return None
        return [each[np.resize(strays, _N_STRAYS)] for each in chains]

    def _train(self, state: State, course: _Course) -> State:
        rows, options = self._rows, _options_for(course, self._layers[0], state)
        start = replace(state, running_sums={}, n_epochs=0, n_updates=0)
        layers, gaps = [options, *self._layers[1:]], rows.has_gaps
        make_update = partial(Update, state=start, layers=layers, has_gaps=gaps)

        def resumable(new: State) -> State:
            counts = "running_sums", "n_epochs", "n_updates"  # The main training's.
            return replace(new, **{name: getattr(state, name) for name in counts})

        aside = self._journal.for_aside("balancing", resumable)
        driver = Driver(
            start, make_update, rows, options, aside, ops=self._ops, rng=self._rng
        )
        # A round draws so many rows, however many there are.
        n_draws = _UPDATES_PER_ROUND * course.batch_size
        driver.mean_weight = rows.total_weight / n_draws
        trained = driver.run(driver.learner.respace_ladders)
        if not driver.is_whole:
            raise _StoppedError
        return self._surveyed(resumable(trained))


def _options_for(course: _Course, main: Options, state: State) -> Options:
    """Keep the penalties of the main training."""
    options = replace(
        main,
        learning_rate=main.balance_rate * (course.batch_size / 32) ** 0.5,
        batch_size=course.batch_size,
        n_iter=course.n_rounds,
        algorithm=course.algorithm,
        n_gibbs_steps=course.n_gibbs_steps,
        n_temperatures=_N_RUNGS,
        optimizer="sgd",
        momentum=0.0,
        schedule="cubic",
        shuffle=True,
        restart_chance=0.0,
        early_stopping=False,
        dropout=0.0,
        draws_grey=True,
    )
    stiffest = max(starmap(stiffness, pairwise(state.centred_clusters)), default=1)
    rate = course.share * min(options.learning_rate, _MAX_NATS_PER_STEP / stiffest)
    return replace(options, learning_rate=rate)


def _share_to_keep(state: State) -> float:
    """Soften by the usual share, or further if the clusters lie absurdly far apart."""
    kept = _KEPT_IF_DEEP if len(state.network.weights) > 1 else _KEPT
    pairs = zip(state.network.weights, pairwise(state.centred_clusters), strict=True)
    for weights, (below, above) in pairs:
        upward = np.einsum("ki,ij->kj", below, weights)
        downward = np.einsum("kj,ij->ki", above, weights)
        kept = min(kept, _MAX_FIELD / max(upward.std(), downward.std(), 1))
    return float(kept)


def _is_gross(state: State, found: Diagnosis) -> bool:
    return found.likely_error > _GROSS or _is_outdone(state, found)


def _is_outdone(state: State, found: Diagnosis) -> bool:
    return state.shortfall(found.log_partition) > 0
