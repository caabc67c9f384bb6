"""The one epoch loop."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._backend import Backend, backend_at_hand, backend_for
from ..._data.rows import Rows
from ..learners.base import Learner
from ..options import Options
from .cluster import ClusterPasses
from .early_stopping import EarlyStopping
from .journal import Figures, Journal
from .passes import Passes

# Past this, energies could overflow float32.
_LARGEST_WEIGHT = 1e10


def training_backend(rows: Rows, options: Options) -> Backend:
    # A cluster's client only watches, and need not have the workers' device.
    choose = backend_at_hand if rows.is_on_cluster else backend_for
    return choose(np.float32, options.device)


def passes_over(
    learner: Learner,
    make_learner: Callable[[Backend], Learner],
    rows: Rows,
    options: Options,
    n_updates: int,
    mean_weight: float | None,
) -> Passes | ClusterPasses:
    """Train where the rows are; ``make_learner`` builds a worker's replica."""
    if rows.is_on_cluster:
        return ClusterPasses(
            learner, make_learner, rows, options, n_updates, mean_weight
        )
    return Passes(learner, rows, options, n_updates, mean_weight)


def training_stream(seed: int, n_epochs: int) -> np.random.Generator:
    """Let the count of epochs pick the stream, so a saved model goes on as it would."""
    return np.random.default_rng([seed, n_epochs, 1])


def run_epochs(
    learner: Learner,
    passes: Passes | ClusterPasses,
    options: Options,
    journal: Journal,
    rng: np.random.Generator,
    *,
    n_epochs: int,
    measure: Callable[[], Figures],
    stopping: EarlyStopping | None,
    result: Callable[[int], Any],
) -> int:
    """Train for ``n_iter`` more epochs, and return their new count.

    ``result`` makes the model so far from that count, for listeners. Ctrl-C ends the
    training and is noted in the journal.
    """
    share, n_iter = 1.0, 0 if journal.is_interrupted else options.n_iter
    try:
        with journal.stage(n_iter, lambda: result(n_epochs)) as hooks:
            for epoch in range(n_iter):
                hooks.begin()
                rate = learner.optimizer.scheduled(np.array(epoch / n_iter))
                figures = {"epoch": n_epochs + 1, "learning_rate": share * float(rate)}
                passes.run(epoch, share, rng)
                _check_finite(learner, options)
                figures |= measure()
                if stopping is not None:
                    figures["validation_score"], share = stopping.judge()
                n_epochs += 1
                if hooks.end(figures, None) or journal.is_interrupted or not share:
                    break
    except KeyboardInterrupt:
        journal.note_interruption()
        _check_finite(learner, options)
    if stopping is not None:
        stopping.restore_best()
    return n_epochs


def _check_finite(learner: Learner, options: Options) -> None:
    extremes = [(float(each.min()), float(each.max())) for each in learner.parameters]
    if not np.abs(extremes).max() < _LARGEST_WEIGHT:
        raise ValueError(
            "Training diverged: the weights are huge or not finite. Lower "
            f"learning_rate (now {options.learning_rate:g}), or leave it at 'auto'."
        )
