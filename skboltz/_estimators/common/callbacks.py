"""scikit-learn's callback protocol, which versions before 1.9 lack."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.utils.metadata_routing import MetadataRouter

from ..._training.loop.journal import Figures, Hooks, Preview

Method = TypeVar("Method")
with_callbacks: Callable[[Method], Method]

try:
    from sklearn.callback import (  # type: ignore[no-redef]
        CallbackSupportMixin,
        with_callbacks,
    )
except ImportError:  # pragma: no cover

    class CallbackSupportMixin:  # type: ignore[no-redef]
        pass

    def with_callbacks(method: Method) -> Method:
        return method


__all__ = ["CallbackSupportMixin", "take_callbacks", "tasks_of", "with_callbacks"]

# Classes that train in threads share one parent task.
_NUMBERING = threading.Lock()


def _metadata_for(hook: str, estimator: BaseEstimator, weight: object) -> object:
    """Offer the weights to a hook, or under routing give what it has asked for."""
    # Scorers take no single number as the weight of all rows.
    if weight is None or np.isscalar(weight):
        return None
    offered = {"sample_weight": weight}
    if get_config()["enable_metadata_routing"]:
        routing = estimator.get_metadata_routing()
        if isinstance(routing, MetadataRouter):  # Callbacks are routed since 1.10.
            return routing.route_params(caller="fit", params=offered).callback[hook]
    return offered


class Tasks:
    """Tells an estimator's callbacks of its fit, of each stage, and of each epoch."""

    def __init__(
        self, estimator: BaseEstimator, X: object, y: object, weight: object
    ) -> None:
        self._begin, self._end = (
            {
                "estimator": estimator,
                "X": X,
                "y": y,
                "metadata": _metadata_for(hook, estimator, weight),
            }
            for hook in ("on_fit_task_begin", "on_fit_task_end")
        )
        self._root = estimator._init_callback_context(max_subtasks=None)  # noqa: SLF001
        self._root.call_on_fit_task_begin(**self._begin)

    def finish(self) -> None:
        self._root.call_on_fit_task_end(**self._end, reconstruction_attributes={})

    @contextmanager
    def __call__(self, stage: str, n_epochs: int) -> Iterator[Hooks]:
        with _NUMBERING:
            task = self._root.subcontext(stage or "training", max_subtasks=n_epochs)
        task.call_on_fit_task_begin(**self._begin)
        epoch = task

        def begin() -> None:
            nonlocal epoch
            epoch = task.subcontext("epoch").call_on_fit_task_begin(**self._begin)

        def end(_: Figures, preview: Preview) -> bool:
            call = self._end | {"reconstruction_attributes": preview}
            return bool(epoch.call_on_fit_task_end(**call))

        yield Hooks(begin, end)
        task.call_on_fit_task_end(**self._end)


def tasks_of(
    estimator: BaseEstimator, X: object, y: object, weight: object
) -> list[Tasks]:
    """Begin a fit's tasks, inside a function that is wrapped `with_callbacks`."""
    has_callbacks = hasattr(estimator, "set_callbacks")
    return [Tasks(estimator, X, y, weight)] if has_callbacks else []


def take_callbacks(estimator: BaseEstimator, template: BaseEstimator) -> None:
    """Give an estimator another's callbacks, which only a clone has a way to get."""
    if hasattr(estimator, "set_callbacks"):
        estimator.set_callbacks()
        estimator.__dict__ = vars(clone(template)) | vars(estimator)
