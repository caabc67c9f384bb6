"""Training on rows with labels."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._backend import Array, Backend
from .._data.rows import Rows
from .._data.targets import Targets
from .._messages import warn
from .loop.driver import Driver, Start
from .loop.journal import Journal
from .options import Options

_STILL, _RUINED = 1e-6, 1.5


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
    """Train a learner that has ``outputs``, and return the new progress.

    With ``unlabelled`` rows of the same table, an epoch passes over both kinds, and
    each batch is followed by one of labelled rows.
    """
    driver = Driver(start, make_learner, labelled, options, journal, streaming, ops)
    outputs = driver.ops.on_numpy(driver.learner.outputs)
    loss = partial(targets.mean_loss, outputs)
    driver.stop_early(lambda held_out: lambda: -loss(held_out))
    labelled, beside = driver.rows, None
    if unlabelled is not None:
        assert labelled.weight is not None
        driver.rows = replace(labelled, weight=labelled.weight + unlabelled.weight)
        beside = labelled if len(labelled) else None
    watched = labelled.few()
    trained = driver.run(lambda: {"loss": loss(watched)} if watched else {}, beside)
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
    if targets.mean_loss(outputs, rows) > _RUINED * blind:
        symptom = "the model is far worse than a blind guess"
    elif np.ptp(found - found[:, :1] * targets.is_class, axis=0).max() < _STILL:
        symptom = "the output is the same for all rows"
    else:
        return
    decay = ", or less l2_decay" if options.l2_decay else ""
    warn(
        f"Training collapsed: {symptom}. Try a lower learning_rate (now "
        f"{options.learning_rate:g}){decay}.",
        ConvergenceWarning,
    )
