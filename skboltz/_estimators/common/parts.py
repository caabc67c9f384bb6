"""Copying and training the estimators that another one has inside it."""

import copy
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, clone

from ..._backend import Array
from ..._checks import check_device
from ..._data.containers.table import Table
from ..._data.storage import Matrix, storage_of
from ..._machines.base import Model
from ..._machines.streams import draw_seed
from ..._recipes.base import START_ANEW, Recipe
from ..._training.loop.journal import Journal
from ..._training.stages import Job, run_as_part
from .base import Estimator, listeners_of
from .callbacks import take_callbacks, tasks_of, with_callbacks
from .transformer import Holder, Transformer, holding


def new_part(
    outer: Estimator, template: BaseEstimator, rng: np.random.Generator
) -> BaseEstimator:
    """Clone and seed an estimator. If the outer one has no seed, it keeps its own."""
    inner = clone(template)
    seeds = {
        name: draw_seed(rng)
        for name, value in inner.get_params().items()
        if name.rpartition("__")[2] == "random_state"
        and (value is None or outer.random_state is not None)
    }
    return _on_device(inner.set_params(**seeds), outer.device)


def resumed_part(
    outer: Estimator, fitted: BaseEstimator, template: BaseEstimator | None
) -> BaseEstimator:
    """Copy an estimator to train it further, with its template's options."""
    if template is not None and type(template) is not type(fitted):
        raise ValueError(f"estimator has changed its kind. {START_ANEW}")
    options = {} if template is None else template.get_params(deep=False)
    options.pop("random_state", None)
    if not isinstance(fitted, Estimator):  # It may change its attributes in place.
        return copy.deepcopy(fitted).set_params(**options)
    inner = copy.copy(fitted).set_params(**{"device": "cpu", **options})
    if template is not None:
        take_callbacks(inner, template)
    return _on_device(inner, outer.device)


def trained_part(
    inner: Holder,
    recipe: Recipe,
    before: Model | None,
    job: Job,
    X: Matrix,
    y: Array | None = None,
) -> Holder:
    """Train a copy of an estimator, whose own callbacks hear of it as of any fit.

    They get the checked X, unless its rows are elsewhere.
    """
    shown = (
        X.source if isinstance(X, Table) else X if storage_of(X).is_at_hand else None
    )
    _train(inner := copy.copy(inner), recipe, before, job, shown, y)
    return inner


@with_callbacks
def _train(
    inner: Transformer,
    recipe: Recipe,
    before: Model | None,
    job: Job,
    X: object,
    y: object,
) -> None:
    tasks = tasks_of(inner, X, y, job.rows.weight)
    journal = Journal(
        listeners=tasks,
        parent=job.journal.for_stage(None),  # A part is no preview of the whole.
        assemble=lambda model: dict(vars(holding(inner, model))),
    )
    job = replace(job, journal=journal)
    stages, listeners = recipe.stages(job, before), listeners_of(inner)
    model = run_as_part(stages, before, job, lambda model: model, listeners)
    inner.__skboltz_hold__(model)
    if not journal.is_interrupted:
        for each in tasks:
            each.finish()


def _on_device(inner: BaseEstimator, device: str) -> BaseEstimator:
    if check_device(device) != "cpu":
        if not isinstance(inner, Estimator):
            raise ValueError(
                f"device={device!r} needs one of skboltz's models as the estimator; "
                f"got {inner!r}."
            )
        inner.device = device
    return inner
