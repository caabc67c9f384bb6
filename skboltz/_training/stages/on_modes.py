"""Stages that correct the density of a trained network."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import cast

import numpy as np

from ..._backend import Backend, backend_at_hand
from ..._data.codecs.documents import Documents
from ..._data.rows import Rows
from ..._evaluation.annealing import N_REVERSE_CHAINS
from ..._machines.base import Figures, Model
from ..._machines.belief import Belief, encoded
from ..._machines.state import State
from ..._machines.streams import Stream
from ..._machines.undirected import Undirected
from ..balancing import balanced, softened, with_means_restored
from ..generative import regauged
from ..loop.journal import Journal
from ..loop.monitor import Monitor
from ..options import Options
from ..row_statistics import with_row_statistics
from ..spurious_modes import without_spurious_modes
from .base import Job, Stage


@dataclass(frozen=True, kw_only=True)
class Correction(Stage):
    """Refit a network to its rows. Of the options, the penalties stay in force."""

    # The options of a DBM's layers over the first.
    upper: Sequence[Options] = ()
    # Whether the model has all its layers by then, so that callbacks may look at it.
    is_last: bool = True

    is_optional = True

    def run(self, before: Undirected, job: Job) -> Model:
        return self._corrected(before, job, lambda same: same)

    def _corrected(
        self, before: Undirected, job: Job, whole: Callable[[Undirected], Model]
    ) -> Model:
        def model(state: State) -> Model:
            return whole(replace(before, state=state, cache={}))

        if job.journal.is_interrupted:
            return whole(before)
        ops, rows = backend_at_hand(np.float32, self.options.device), job.rows
        journal = job.journal.for_aside(model if self.is_last else None)
        start = before.state
        if not start.clusters:  # Training on chunks finds none.
            start = with_row_statistics(start, rows, before.n_mean_field)
        state = self._refit(ops, start, rows, journal)
        network, offsets = state.network.copy_to(ops), map(ops.copy, state.offsets)
        ops.seed(rng := Stream.DATA_STATES.of(state.seed, state.n_epochs))
        monitor = Monitor(ops, rows, network, list(offsets), before.n_mean_field, rng)
        if self.options.warns_of_collapse and not job.streaming:
            monitor.warn_if_collapsed(self.options)
        if state is start:
            return whole(before)
        # Reverse AIS starts next to the rows, as the new network sees them.
        data_states = monitor.data_states(N_REVERSE_CHAINS)
        return model(replace(state, network=regauged(state), data_states=data_states))

    @abstractmethod
    def _refit(self, ops: Backend, state: State, rows: Rows, journal: Journal) -> State:
        """Return the state itself if it needs no change."""


@dataclass(frozen=True, kw_only=True)
class Balance(Correction):
    """Give the modes their right weights, in at most ``budget`` Gibbs steps."""

    budget: int
    name: str = "balancing"

    def shown(self) -> Figures:
        return {"stage": self.name, "budget": self.budget}

    def _refit(self, ops: Backend, state: State, rows: Rows, journal: Journal) -> State:
        layers = [self.options, *self.upper]
        return balanced(ops, state, rows, layers, self.budget, journal)


@dataclass(frozen=True, kw_only=True)
class BalanceLayer(Balance):
    """Balance one RBM of a DBN, on the means of the layer below."""

    layer: int

    def run(self, dbn: Belief, job: Job) -> Model:  # type: ignore[override]
        below, rbm = dbn.rbms[: self.layer], dbn.rbms[self.layer]

        def stacked(rbm: Undirected) -> Belief:
            return replace(dbn, rbms=[*below, rbm, *dbn.rbms[self.layer + 1 :]])

        if job.journal.is_interrupted:
            return dbn
        encode = partial(encoded, device=self.options.device)
        rows = reduce(encode, dbn.up[: self.layer], job.rows)
        if dbn.recognition and not job.streaming:  # Up-down has moved the layer below.
            state = with_row_statistics(rbm.state.having_seen(rows, add=False), rows, 1)
            rbm = replace(rbm, state=state)
        return self._corrected(rbm, replace(job, rows=rows), stacked)


@dataclass(frozen=True, kw_only=True)
class Shrink(Correction):
    """Keep a share of the interactions."""

    kept_share: float
    # Whether the biases are then fitted again, to restore the columns' means.
    refits: bool = True
    name: str = "shrinking"

    def shown(self) -> Figures:
        return {"stage": self.name, "kept_share": self.kept_share}

    def _refit(self, ops: Backend, state: State, rows: Rows, journal: Journal) -> State:
        state = softened(state, self.kept_share)
        if self.refits:
            return with_means_restored(ops, state, rows, [self.options])
        return with_row_statistics(state, rows, 1, again=True)


@dataclass(frozen=True, kw_only=True)
class RemoveSpuriousModes(Stage):
    """Rid a model of words of the modes that no document is near."""

    name: str = "spurious modes"

    is_optional = True

    def shown(self) -> Figures:
        return {"stage": self.name}

    def run(self, before: Undirected, job: Job) -> Undirected:
        if job.journal.is_interrupted:
            return before
        length = cast(Documents, job.codec).length
        return replace(before, state=without_spurious_modes(before.state, length))


def corrected(training: Stage, corrections: Sequence[Stage]) -> list[Stage]:
    """List a stage and its corrections, so that one of them warns of a collapse.

    A correction can mend what an automatic rate left, so that is judged after it. A
    rate of the user's is judged at once, or the correction would hide its harm.
    """
    stages, options = [training, *corrections], training.options
    if corrections:
        quiet = 0 if "learning_rate" in options.auto and options.n_iter else 1
        options = options.having(warns_of_collapse=False)
        stages[quiet] = replace(stages[quiet], options=options)
    return stages
