"""Training a Boltzmann machine on the likelihood of rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import Backend
from .._data.rows import Rows
from .._evaluation.annealing import N_REVERSE_CHAINS
from .balancing import balanced, is_grey
from .learners.contrastive import Update
from .loop.driver import passes_over, run_epochs, training_backend, training_stream
from .loop.early_stopping import EarlyStopping, hold_out
from .loop.held_out import HeldOutLikelihood
from .loop.journal import Journal
from .loop.monitor import Monitor
from .matching import match_means, softened
from .options import Options
from .state import State
from .survey import surveyed


def train(
    state: State,
    rows: Rows,
    layers: Sequence[Options],
    journal: Journal,
    *,
    streaming: bool = False,
    n_mean_field: int = 1,
    ops: Backend | None = None,
    grey: bool | None = None,
) -> State:
    """Train for ``n_iter`` epochs with resolved options, and return the new state.

    ``streaming`` says that the rows are one chunk of many. ``grey`` is for
    `balanced`; by default the rows themselves say.
    """
    options, rng = layers[0], training_stream(state.seed, state.n_epochs)
    ops = ops or training_backend(rows, options)
    ops.seed(rng)
    state = replace(state, lead=None)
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
    is_whole = n_epochs == state.n_epochs + options.n_iter
    layers = [replace(options, balances=options.balances and is_whole), *layers[1:]]
    trained = result(n_epochs)
    final = finish(ops, trained, rows, layers, n_mean_field, journal, streaming, grey)
    if is_changed := final.network is not trained.network:
        network, offsets = final.network.copy_to(ops), map(ops.copy, final.offsets)
        monitor = Monitor(ops, rows, network, list(offsets), n_mean_field, rng)
    if is_changed or stopping is not None:
        monitor.measure()
    is_done = options.n_iter and not streaming and not journal.is_interrupted
    if is_done and options.warns_of_collapse:
        monitor.warn_if_collapsed(options)
    data_states = monitor.data_states(N_REVERSE_CHAINS)
    if streaming and state.data_states:  # A small chunk does not replace them all.
        pairs = zip(data_states, state.data_states, strict=True)
        data_states = [np.vstack(pair)[:N_REVERSE_CHAINS].copy() for pair in pairs]
    return replace(final, data_states=data_states)


def finish(
    ops: Backend,
    state: State,
    rows: Rows,
    layers: Sequence[Options],
    n_mean_field: int,
    journal: Journal,
    streaming: bool,
    grey: bool | None,
) -> State:
    """Survey a trained model and, if its options say so, balance it."""
    # An RBM that stands in for a part of a DBM is no density.
    if journal.is_interrupted or any(each.gain > 1 for each in state.network.units):
        return state
    try:
        state = surveyed(state, rows, n_mean_field, streaming=streaming)
        if layers[0].kept_share < 1:
            softer = match_means(ops, softened(state, layers[0].kept_share))
            return surveyed(softer, rows, n_mean_field, again=True)
        if layers[0].balances:
            grey = is_grey(rows) if grey is None else grey
            return balanced(ops, state, rows, layers, n_mean_field, journal, grey)
    except KeyboardInterrupt:
        journal.note_interruption()
    return state


def _with_some_data_states(state: State) -> State:
    return replace(state, data_states=state.data_states or state.chains)
