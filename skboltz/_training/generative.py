"""Training a Boltzmann machine on the likelihood of rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._backend import Backend
from .._data.ordering import is_continuous
from .._data.rows import Rows
from .._evaluation.annealing import N_REVERSE_CHAINS
from .._machines.state import State
from .._model.network import Network
from .learners.contrastive import Update
from .loop.driver import Driver
from .loop.early_stopping import EarlyStopping
from .loop.held_out import HeldOutLikelihood
from .loop.journal import Journal
from .loop.monitor import Monitor
from .options import Options
from .row_statistics import with_row_statistics


def train(
    state: State,
    rows: Rows,
    layers: Sequence[Options],
    journal: Journal,
    *,
    streaming: bool = False,
    ops: Backend | None = None,
) -> State:
    """Train for ``n_iter`` epochs with resolved options, and return the new state."""
    options, state = layers[0], replace(state, lead=None)
    make_update = partial(
        Update,
        state=state,
        layers=layers,
        has_missing=rows.has_missing,
        stays_continuous=not options.binarizes and is_continuous(rows),
    )
    driver = Driver(state, make_update, rows, options, journal, streaming, ops)
    ops, update, rng = driver.ops, driver.learner, driver.rng

    def stopping(held_out: Rows) -> EarlyStopping:
        score = HeldOutLikelihood(update, state, options, held_out)
        return EarlyStopping(update, score, options.n_iter_no_change)

    driver.stop_early(stopping)
    rows, n_steps = driver.rows, options.n_mean_field_steps
    monitor = Monitor(ops, rows, update.network, update.offsets, n_steps, rng)
    trained = driver.run(lambda: monitor.measure() | update.respace_ladders())

    is_done = options.n_iter and not streaming and not journal.is_interrupted
    if is_done and options.warns_of_collapse:
        monitor.warn_if_collapsed(options)
    if not (journal.is_interrupted or trained.network.has_gains):
        try:
            trained = with_row_statistics(trained, rows, n_steps, streaming=streaming)
        except KeyboardInterrupt:
            journal.note_interruption()
    data_states = monitor.data_states(N_REVERSE_CHAINS)
    if streaming and state.data_states:  # A small chunk does not replace them all.
        pairs = zip(data_states, state.data_states, strict=True)
        data_states = [np.vstack(pair)[:N_REVERSE_CHAINS].copy() for pair in pairs]
    return replace(trained, network=regauged(trained), data_states=data_states)


def regauged(state: State) -> Network:
    if not (network := state.network).weights:
        return network
    weights, *others = network.weights
    visible, above, *rest = network.biases
    weights, above = network.units[0].regauged(weights, above, state.base_rates)
    return replace(network, weights=[weights, *others], biases=[visible, above, *rest])
