"""Tuning all layers of a DBN together, by up-down."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import Backend
from .._data.ordering import read_sample
from .._data.rows import Rows
from .._evaluation.annealing import N_REVERSE_CHAINS
from .._inference.mean_field import pass_up
from .._machines.state import Progress
from .._machines.streams import Stream
from .learners.up_down import Untied, UpDown
from .loop.driver import Driver
from .loop.early_stopping import refuse_chunks
from .loop.journal import Figures, Journal
from .options import Options


def train_up_down(
    dbn: Untied,
    rows: Rows,
    options: Options,
    journal: Journal,
    *,
    n_epochs: int,
    streaming: bool = False,
    ops: Backend | None = None,
) -> Progress[Untied]:
    """Go on from ``n_epochs`` of up-down; the count of updates is the top RBM's."""
    if options.early_stopping:
        refuse_chunks(streaming)
    top = replace(dbn.top, lead=None)
    start = Progress(
        replace(dbn, top=top),
        top.seed + 1,
        n_epochs=n_epochs,
        n_updates=top.n_updates,
        n_rows=top.n_rows,
        total_weight=top.total_weight,
    )
    make_learner = partial(UpDown, dbn=dbn, options=options)
    driver = Driver(start, make_learner, rows, options, journal, streaming, ops)
    ops, learner = driver.ops, driver.learner
    watched = read_sample(rows, rng=driver.rng)

    def measure() -> Figures:
        hidden = pass_up(ops, learner.up, ops.copy(watched))
        back = ops.fetch(pass_up(ops, learner.down[::-1], hidden[-1])[-1])
        return {
            "reconstruction_error": float(np.square(back - watched).mean()),
            "hidden_activity": float(np.hstack(list(map(ops.fetch, hidden))).mean()),
            **learner.top.respace_ladders(),
        }

    tuned, layers = driver.run(measure), [*learner.up, learner.top.network]
    means = pass_up(ops, layers, ops.copy(watched[:N_REVERSE_CHAINS]))[-2:]
    draws = Stream.DATA_STATES.of(top.seed, tuned.n_epochs)
    states = [draws.random(tuple(each.shape)) < ops.fetch(each) for each in means]
    top = replace(tuned.network.top, n_updates=tuned.n_updates, data_states=states)
    return replace(tuned, network=replace(tuned.network, top=top))
