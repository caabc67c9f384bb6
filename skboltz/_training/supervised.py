"""Training on rows with labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from .._backend import Backend, backend_for
from .._data.rows import Rows
from .learners.backpropagation import Tuning
from .loop.driver import run_epochs, training_stream
from .loop.early_stopping import EarlyStopping, hold_out
from .loop.journal import Journal
from .loop.passes import Passes
from .options import Options
from .state import State
from .targets import Targets

Progress = TypeVar("Progress", State, Tuning)


def train_on_labels(
    state: Progress,
    make_learner: Callable[[Backend], Any],
    labelled: Rows,
    targets: Targets,
    options: Options,
    journal: Journal,
    *,
    streaming: bool,
    unlabelled: Rows | None = None,
    ops: Backend | None = None,
) -> Progress:
    """Train a learner that has ``outputs`` and ``export``, and return the new state.

    With ``unlabelled`` rows of the same table, an epoch passes over both kinds, and
    each batch is followed by one of labelled rows.
    """
    rng = training_stream(state.seed, state.n_epochs)
    ops = ops or backend_for(np.float32, options.device)
    ops.seed(rng)
    learner, stopping = make_learner(ops), None
    outputs = ops.on_numpy(learner.outputs)
    loss = partial(targets.mean_loss, outputs)
    if options.early_stopping and not journal.is_interrupted:
        labelled, held_out = hold_out(labelled, options.validation_fraction, streaming)
        patience = options.n_iter_no_change
        stopping = EarlyStopping(learner, lambda: -loss(held_out), patience)
    rows, beside = labelled, None
    if unlabelled is not None:
        assert labelled.weight is not None
        rows = replace(labelled, weight=labelled.weight + unlabelled.weight)
        beside = labelled if len(labelled) else None
    mean_weight = state.total_weight / state.n_rows if streaming else None
    passes = Passes(learner, rows, options, state.n_updates, mean_weight, beside)
    watched = labelled.few()

    def result(n_epochs: int) -> Progress:
        learned: Progress = learner.export(state)
        return replace(learned, n_epochs=n_epochs, n_updates=passes.n_updates)

    n_epochs = run_epochs(
        learner,
        passes,
        options,
        journal,
        rng,
        n_epochs=state.n_epochs,
        measure=lambda: {"loss": loss(watched)} if len(watched) else {},
        stopping=stopping,
        result=result,
    )
    # Early stopping may rightly have kept the start, whose output is constant.
    is_done = options.n_iter and not (streaming or stopping or journal.is_interrupted)
    if is_done:
        targets.warn_if_collapsed(outputs, watched, options)
    return result(n_epochs)
