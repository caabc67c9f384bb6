"""What every estimator shares: safe fitting, saving, devices and random streams."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    clone,
)
from sklearn.utils import Tags

from ..._backend import Array, Backend, backend_at_hand
from ..._training.loop.journal import Figures, Journal, Listener
from .callbacks import CallbackSupportMixin, Tasks, with_callbacks
from .option_checks import check_device, check_flag, check_verbose
from .progress import show_training
from .validation import draw_seed

# Raise this whenever the fitted state changes, and migrate in `__setstate__`.
FORMAT_VERSION = 3
START_ANEW = "Call fit with warm_start=False to start a new model."

BlockFunction = Callable[[Array], Array]


class Features(ClassNamePrefixFeaturesOutMixin, TransformerMixin):  # type: ignore[misc]
    """A mixin for estimators whose ``transform`` gives the means of hidden units."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Estimator(CallbackSupportMixin, BaseEstimator):  # type: ignore[misc]
    """The base of every public estimator."""

    device: Any
    random_state: Any
    verbose: Any
    warm_start: Any
    history_: list[Figures]
    random_state_: np.random.RandomState

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_skboltz_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_skboltz_format", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but this "
                f"skboltz reads formats up to {FORMAT_VERSION}. Upgrade skboltz."
            )
        if version < FORMAT_VERSION:  # A newer option's default is the old behaviour.
            for name, option in inspect.signature(type(self)).parameters.items():
                state.setdefault(name, option.default)
        super().__setstate__(state)

    def _resumes(self, streaming: bool) -> bool:
        goes_on = streaming or check_flag(self.warm_start, "warm_start")
        return goes_on and self.__sklearn_is_fitted__()

    @with_callbacks  # type: ignore[untyped-decorator]
    def _fit_safely(
        self, work: Callable[[Journal], None], X: Any, y: Any, resume: bool
    ) -> Self:
        """Do the work of a fit, and undo all assignments to attributes if it raises.

        If it notes Ctrl-C in the journal instead, keep its model and raise afterwards.
        """
        listeners = self._listeners()
        tasks = Tasks(self, X, y) if hasattr(self, "set_callbacks") else None
        history = getattr(self, "history_", []) if resume else []
        journal = Journal(history, listeners if tasks is None else [*listeners, tasks])
        before = dict(vars(self))
        try:
            work(journal)
        except BaseException:
            self.__dict__ = before  # In one step, which a second Ctrl-C cannot split.
            raise
        if journal.is_interrupted:
            raise KeyboardInterrupt
        if tasks is not None:
            tasks.finish()
        return self

    def _listeners(self) -> list[Listener]:
        show = partial(show_training, type(self).__name__)
        return [show] if check_verbose(self.verbose) else []

    def _keeping(
        self, journal: Journal, keep: Callable[[Self, Any], None]
    ) -> Callable[[Any], None]:
        """Bind the function that stores a result; callbacks get it on a copy."""

        def preview(result: Any) -> dict[str, Any]:
            keep(model := copy.copy(self), result)
            return dict(vars(model))

        journal.preview = preview
        return partial(keep, self)

    def _backend(self, dtype: Any = np.float32) -> Backend:
        """Get the backend for a fitted model's methods."""
        return backend_at_hand(dtype, check_device(self.device))

    def _start_streams(self) -> np.random.Generator:
        """Reset the stream for sampling, and return a separate one for training."""
        root = np.random.default_rng(draw_seed(self.random_state))
        sampling, training = root.spawn(2)
        self.random_state_ = np.random.RandomState(draw_seed(sampling))
        return training

    def _sampling_stream(self, random_state: Any) -> np.random.Generator:
        source = self.random_state_ if random_state is None else random_state
        return np.random.default_rng(draw_seed(source))

    def _inner(self, template: Any, rng: np.random.Generator) -> Any:
        """Clone and seed an inner estimator. With no seed here, it keeps its own."""
        inner = clone(template)
        seeds = {
            name: draw_seed(rng)
            for name, value in inner.get_params().items()
            if name.rpartition("__")[2] == "random_state"
            and (value is None or self.random_state is not None)
        }
        return self._on_device(inner.set_params(**seeds))

    def _resumed(self, fitted: Any, template: Any) -> Any:
        """Copy an inner estimator to train it further, with its template's options."""
        if template is not None and type(template) is not type(fitted):
            raise ValueError(f"estimator has changed its kind. {START_ANEW}")
        options = {} if template is None else template.get_params(deep=False)
        options.pop("random_state", None)
        if not isinstance(fitted, Estimator):  # It may change its attributes in place.
            return copy.deepcopy(fitted).set_params(**options)
        inner = copy.copy(fitted).set_params(**{"device": "cpu", **options})
        return self._on_device(inner)

    def _on_device(self, inner: Any) -> Any:
        if check_device(self.device) != "cpu":
            if not isinstance(inner, Estimator):
                raise ValueError(
                    f"device={self.device!r} needs one of skboltz's models as the "
                    f"estimator; got {inner!r}."
                )
            inner.device = self.device
        return inner
