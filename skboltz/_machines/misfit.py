"""Telling the user of a density that is wrong, in the methods that rely on it."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._backend import Array, Backend
from .._evaluation.annealing import Path
from .._evaluation.diagnosis import (
    Diagnosis,
    diagnose,
    diagnose_draws,
    diagnose_mixture,
)
from .._inference import run_lengths
from .._messages import warn
from .._model.network import Network
from .state import State
from .streams import Stream

# The fields of results, each under a digest of what it was found for.
Cache: TypeAlias = dict[str, list[Any]]

# A column's mean gets a warning if it is likely to be far off, and sure to be off.
_FAR, _OFF = 0.15, 0.1
_SECOND_DIAGNOSIS = 256, 400  # Chains and steps, for a model that fails the first.
_REMEDY = (
    "Call fit with balance=True, which corrects the weights of the model's modes; or "
    "try a lower learning_rate with algorithm='pt', or some l2_decay."
)


def find_misfit(
    make_backend: Callable[[], Backend],
    state: State,
    cache: Cache,
    descent: Sequence[Network] = (),
    bottom: State | None = None,
) -> str | None:
    """Describe what is wrong with a network's density, if anything clearly is.

    A DBN's top RBM reaches the data, which ``bottom`` has seen, through ``descent``.
    """
    if not state.n_rows:  # It was trained elsewhere.
        return None
    seen = bottom or state
    layers = state.network, *descent
    key = "diagnosis " + digest([each for net in layers for each in net.parameters])
    if key not in cache:
        ops = make_backend()
        ops.seed(Stream.DIAGNOSIS.of(state.seed, state.n_epochs))
        path = Path(
            ops, state.network.fixed_on(ops, quantized=True), state.path_rates()
        )
        descent = [each.copy_to(ops) for each in descent]
        runs = run_lengths.DEFAULT.first_diagnosis, _SECOND_DIAGNOSIS
        found = diagnose(path, seen.offsets[0], _uncertainty(seen), _FAR, runs, descent)
        cache[key] = list(found)
    found = Diagnosis(*cache[key])
    if shortfall := state.shortfall(found.log_partition):
        return (
            f"{'its top layer' if descent else 'it'} is worse than independent columns "
            f"on its training rows, by {shortfall:.3g} nats a row"
        )
    return _wrong_mean(found)


def find_misfit_of_classes(
    ops: Backend, state: State, rbms: Sequence[Network], shares: Array
) -> str | None:
    """Describe what is wrong with the RBMs that a state has for each fixed label."""
    ops.seed(Stream.DIAGNOSIS.of(state.seed, state.n_epochs))
    paths = [
        Path(ops, rbm.fixed_on(ops, quantized=True), state.path_rates()[:2])
        for rbm in rbms
    ]
    found = diagnose_mixture(
        paths, shares, state.offsets[0], _uncertainty(state), _SECOND_DIAGNOSIS
    )
    return _wrong_mean(found)


def find_misfit_of_draws(seen: State, drawn: Array) -> str | None:
    """Describe what is wrong with free samples, as states of the visible units."""
    if not seen.n_rows:
        return None
    scale = seen.network.units[0].error_scale
    return _wrong_mean(
        diagnose_draws(drawn, seen.offsets[0], _uncertainty(seen), scale)
    )


def warn_of_misfit(
    misfit: str | None, subject: str = "The model", remedy: str = _REMEDY
) -> None:
    if misfit is not None:
        warn(f"{subject} is a poor density: {misfit}. {remedy}", ConvergenceWarning)


def _uncertainty(seen: State) -> Array | float:
    """Allow for the means of few rows, which a model is right not to meet."""
    return seen.mean_uncertainty + float(1 / math.sqrt(seen.n_rows))


def _wrong_mean(found: Diagnosis) -> str | None:
    if found.likely_error > _FAR and found.sure_error > _OFF:
        return f"its mean of column {found.column} is far from the training data's"
    return None


def digest(arrays: Sequence[Array]) -> str:
    """Name some values, so that a result is kept only until they change."""
    hasher = hashlib.sha256()
    for values in arrays:
        hasher.update(np.ascontiguousarray(values, "<f8").data)
    return hasher.hexdigest()
