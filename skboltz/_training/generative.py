"""Training a Boltzmann machine on the likelihood of rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import Backend
from .._evaluation.annealing import N_REVERSE_CHAINS
from .early_stopping import EarlyStopping, hold_out
from .held_out import HeldOutLikelihood
from .journal import Journal
from .loop import passes_over, run_epochs, training_backend, training_stream
from .monitor import Monitor
from .options import Options
from .rows import Rows
from .state import State
from .update import Update


def train(
    state: State,
    rows: Rows,
    layers: Sequence[Options],
    journal: Journal,
    *,
    streaming: bool = False,
    n_mean_field: int = 1,
    ops: Backend | None = None,
) -> State:
    """Train for ``n_iter`` epochs with resolved options, and return the new state.

    ``streaming`` says that the rows are one chunk of many.
    """
    options, rng = layers[0], training_stream(state.seed, state.n_epochs)
    ops = ops or training_backend(rows, options)
    ops.seed(rng)
    make_update = partial(
        Update,
        state=state,
        layers=layers,
        n_mean_field=n_mean_field,
        has_gaps=rows.has_gaps,
    )
    update = make_update(ops)
    stopping = None
    if options.early_stopping and not journal.is_interrupted:
        rows, held_out = hold_out(rows, options.validation_fraction, streaming)
        score = HeldOutLikelihood(update, state, held_out, options, n_mean_field)
        stopping = EarlyStopping(update, score, options.n_iter_no_change)
    monitor = Monitor(ops, rows, update.network, update.offsets, n_mean_field, rng)
    mean_weight = state.total_weight / state.n_rows if streaming else None
    passes = passes_over(
        update, make_update, rows, options, state.n_updates, mean_weight
    )

    def result(n_epochs: int) -> State:
        return replace(
            update.export(state), n_epochs=n_epochs, n_updates=passes.n_updates
        )

    n_epochs = run_epochs(
        update,
        passes,
        options,
        journal,
        rng,
        n_epochs=state.n_epochs,
        measure=lambda: monitor.measure() | update.respace_ladders(),
        stopping=stopping,
        # With no draws, which would change the training that follows.
        result=lambda count: _with_some_data_states(result(count)),
    )
    if stopping is not None:
        monitor.measure()
    if options.n_iter and not streaming and not journal.is_interrupted:
        monitor.warn_if_collapsed(options)
    data_states = monitor.data_states(N_REVERSE_CHAINS)
    if streaming and state.data_states:  # A small chunk does not replace them all.
        pairs = zip(data_states, state.data_states, strict=True)
        data_states = [np.vstack(pair)[:N_REVERSE_CHAINS].copy() for pair in pairs]
    return replace(result(n_epochs), data_states=data_states)


def _with_some_data_states(state: State) -> State:
    return replace(state, data_states=state.data_states or state.chains)
