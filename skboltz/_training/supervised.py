"""Training on rows with labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Backend
from .._data.rows import Rows
from .._data.targets import Targets
from .._model.perceptron import rows_of
from .loop.collapse import is_ruined, warn_of_collapse
from .loop.cross_validation import MemberStopping, folds
from .loop.driver import Driver, Start
from .loop.early_stopping import refuse_chunks
from .loop.journal import Figures, Journal
from .options import Options

_STILL = 1e-6


def train_on_labels(
    start: Start,
    make_learner: Callable[[Backend], Any],
    labelled: Rows,
    targets: Targets,
    options: Options,
    journal: Journal,
    *,
    streaming: bool,
    unlabelled: Rows | None = None,
    ops: Backend | None = None,
) -> Start:
    """Train a learner, and return the new progress.

    It has ``outputs`` and ``n_members``, and with early stopping an ``average``.

    With ``unlabelled`` rows of the same table, an epoch passes over both kinds, and
    each batch is followed by one of labelled rows.
    """
    driver = Driver(start, make_learner, labelled, options, journal, streaming, ops)
    ops, learner, count = driver.ops, driver.learner, driver.learner.n_members
    views = [labelled] * count
    if options.early_stopping and not journal.is_interrupted:
        refuse_chunks(streaming)
        views, held_out = folds(labelled, targets, count, options.validation_fraction)
        means = learner.average.values
        averaged = ops.on_numpy(partial(learner.outputs, means))
        losses = partial(targets.mean_losses, averaged, held_out)
        driver.stopping = MemberStopping(
            ops, learner.parameters, means, losses, options.n_iter_no_change
        )
    driver.rows, *beside = views
    if unlabelled is not None:
        assert driver.rows.weight is not None
        beside = views if len(labelled) else []
        driver.rows = replace(labelled, weight=driver.rows.weight + unlabelled.weight)
    first = [each[rows_of(0, count, each)] for each in learner.parameters]
    outputs, watched = ops.on_numpy(partial(learner.outputs, first)), views[0].few()

    def measure() -> Figures:
        return {"loss": targets.mean_loss(outputs, watched)} if watched else {}

    trained = driver.run(measure, beside)
    # Early stopping may rightly have kept the start, whose output is constant.
    if options.n_iter and not (streaming or driver.stopping or journal.is_interrupted):
        _warn_if_collapsed(outputs, watched, targets, options)
    return trained


def _warn_if_collapsed(
    outputs: Callable[[Array], Array], rows: Rows, targets: Targets, options: Options
) -> None:
    """Compare a trained model with one that ignores its input."""
    assert rows.weight is not None
    assert rows.labels is not None
    index, n_outputs = np.flatnonzero(rows.weight), targets.table.shape[1]
    inputs, wanted = rows.read(index), targets.table[rows.labels[index]]
    if min(np.ptp(each, axis=0).max() for each in (inputs, wanted)) < _STILL:
        return  # There was nothing to learn.
    found = outputs(inputs)
    blind = targets.mean_loss(lambda each: np.zeros((len(each), n_outputs)), rows)
    if is_ruined(targets.mean_loss(outputs, rows), blind):
        warn_of_collapse("the model is far worse than a blind guess", options)
    elif np.ptp(found - found[:, :1] * targets.is_class, axis=0).max() < _STILL:
        warn_of_collapse("the output is the same for all rows", options)
