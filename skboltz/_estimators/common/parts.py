"""Copying the estimators that another one has inside it."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone

from ..._machines.plan import START_ANEW
from ..._machines.streams import draw_seed
from .base import Estimator
from .option_checks import check_device


def new_part(outer: Estimator, template: Any, rng: np.random.Generator) -> Any:
    """Clone and seed an estimator. If the outer one has no seed, it keeps its own."""
    inner = clone(template)
    seeds = {
        name: draw_seed(rng)
        for name, value in inner.get_params().items()
        if name.rpartition("__")[2] == "random_state"
        and (value is None or outer.random_state is not None)
    }
    return _on_device(inner.set_params(**seeds), outer.device)


def resumed_part(outer: Estimator, fitted: Any, template: Any) -> Any:
    """Copy an estimator to train it further, with its template's options."""
    if template is not None and type(template) is not type(fitted):
        raise ValueError(f"estimator has changed its kind. {START_ANEW}")
    options = {} if template is None else template.get_params(deep=False)
    options.pop("random_state", None)
    if not isinstance(fitted, Estimator):  # It may change its attributes in place.
        return copy.deepcopy(fitted).set_params(**options)
    inner = copy.copy(fitted).set_params(**{"device": "cpu", **options})
    return _on_device(inner, outer.device)


def _on_device(inner: Any, device: Any) -> Any:
    if check_device(device) != "cpu":
        if not isinstance(inner, Estimator):
            raise ValueError(
                f"device={device!r} needs one of skboltz's models as the estimator; "
                f"got {inner!r}."
            )
        inner.device = device
    return inner
