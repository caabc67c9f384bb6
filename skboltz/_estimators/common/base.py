"""What every estimator shares: one safe way to fit, and saving."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._checks import check_flag, check_verbose
from ..._data.codecs import Codec
from ..._data.containers.entry import ANY_COLUMN, Tables
from ..._data.containers.spelling import POINT
from ..._data.containers.stacks import flattened
from ..._data.storage import Labels, Matrix, MatrixLike
from ..._machines.streams import Seed, draw_seed
from ..._training.loop.journal import Figures, Journal, Listener
from .callbacks import CallbackSupportMixin, tasks_of, with_callbacks
from .dask_input import freeing_worker_thread
from .progress import show_training
from .validation import (
    check_column_types,
    check_labels,
    check_sample_weight,
    check_table,
    check_types_kept,
    spellings_of,
)

# Raise this when the fitted state changes, and migrate in `__setstate__`.
FORMAT_VERSION = 5


@dataclass(frozen=True)
class Call:
    """The checked arguments of a fit, and whether it goes on from an earlier one."""

    X: Matrix
    y: Any  # An array, if the estimator requires it.
    weight: Array | None
    classes: Labels | None
    journal: Journal
    resume: bool
    streaming: bool
    # Of one image, if X was a stack.
    item_shape: tuple[int, ...]


class Estimator(CallbackSupportMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The base of every public estimator.

    Options are dataclass fields, so a model saved before one existed has its default.
    """

    device: str
    random_state: Seed
    verbose: int
    warm_start: bool
    history_: list[Figures]
    stages_: list[Figures]
    random_state_: np.random.RandomState

    # Whether it trains on a Dask array where that is.
    _takes_shards: ClassVar[bool] = False
    # Whether it takes a stack of images, and has `image_shape_` once it is fitted.
    _takes_images: ClassVar[bool] = False
    # Turns the plain model so far into fitted attributes, for callbacks.
    _preview: Any = None

    @property
    def column_types_(self) -> dict[Hashable, str]:
        if not hasattr(self, "column_types"):
            raise AttributeError(f"{type(self).__name__} takes no tables.")
        check_is_fitted(self)
        codec, spellings = self._fitted_codec(), spellings_of(self)
        plain = dict.fromkeys(range(self.n_features_in_), "number")
        types = (codec and codec.column_types) or plain
        entries = (spellings.get(*each) for each in enumerate(types.values()))
        return dict(
            zip(getattr(self, "feature_names_in_", types), entries, strict=True)
        )

    def fit(
        self,
        X: MatrixLike,
        y: Labels | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For binary units, values in [0, 1]; any other range is mapped to that, with
            a warning. For Gaussian units, any real values. For mixed units, a table of
            numbers, categories, times and NaN. An imputer takes NaN with any units.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each epoch draws rows in proportion to their weights.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, streaming=False)

    def partial_fit(
        self,
        X: MatrixLike,
        y: Labels | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train on one chunk of the data, in one pass of minibatches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A chunk of any size. For binary units the first settles ``input_range_``,
            so it should cover each column's range.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, on one scale for all chunks.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, streaming=True)

    def set_params(self, **params: Any) -> Self:
        """Set options, as scikit-learn does; those of a part need that part."""
        nested = [name for name in params if name.startswith("estimator__")]
        if nested and params.get("estimator", getattr(self, "estimator", self)) is None:
            raise ValueError(
                f"{nested[0]} cannot be set while estimator is None, since the default "
                f"is chosen in fit. Pass an estimator to {type(self).__name__} first."
            )
        super().set_params(**params)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.__skboltz_tables__(fitted=False) != "none"
        if tags.transformer_tags is not None:
            tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __skboltz_tables__(self, *, fitted: bool) -> Tables:
        """Say which inputs it reads as tables: by its options, or as it was fitted."""
        return "none"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "history_")

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_skboltz_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_skboltz_format", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but this "
                f"skboltz reads formats up to {FORMAT_VERSION}. Upgrade skboltz."
            )
        if version < 4 and ("history_" in state or "classes_" in state):
            state.setdefault("stages_", [])
        if version < 5 and "n_features_in_" in state:  # There, 1,250 was thousands.
            state["_spellings"] = {ANY_COLUMN: POINT}
        super().__setstate__(state)

    def _fitted_codec(self) -> Codec | None:
        """Get the codec that reads X, if one does."""
        return None

    @abstractmethod
    def _learn(self, call: Call) -> None:
        """Train, and assign (never mutate) the fitted attributes."""

    @with_callbacks
    @freeing_worker_thread
    def _fit(
        self,
        X: MatrixLike,
        y: Labels | None,
        weight: ArrayLike | None,
        classes: Labels | None = None,
        *,
        streaming: bool,
    ) -> Self:
        """Check the input and learn from it; undo all assignments if that raises.

        If the journal notes Ctrl-C instead, keep the model and raise afterwards.
        """
        goes_on = streaming or check_flag(self.warm_start, "warm_start")
        resume, listeners = goes_on and self.__sklearn_is_fitted__(), listeners_of(self)
        tasks = tasks_of(self, X, y, weight)
        history = self.history_ if resume else []
        journal = Journal(history, [*listeners, *tasks], assemble=self._preview)
        before, types = dict(vars(self)), check_column_types(self)
        shape: tuple[int, ...] = ()
        if self._takes_images:
            X, shape = flattened(X, vars(self)["image_shape_"] if resume else None)
        try:
            shards = self._takes_shards
            checked = check_table(self, X, reset=not resume, shards=shards, types=types)
            if get_tags(self).target_tags.required:
                y = check_labels(self, y, checked)
            weight = check_sample_weight(weight, checked.shape[0])
            self._learn(
                Call(checked, y, weight, classes, journal, resume, streaming, shape)
            )
            check_types_kept(self, checked)
        except BaseException:
            self.__dict__ = before  # In one step, which a second Ctrl-C cannot split.
            raise
        if journal.is_interrupted:
            raise KeyboardInterrupt
        for each in tasks:
            each.finish()
        return self

    def _sampling_stream(self, random_state: Seed) -> np.random.Generator:
        """With no seed it is NumPy's global one, which a copy does not take along."""
        if random_state is None and self.random_state is not None:
            random_state = self.random_state_
        return np.random.default_rng(draw_seed(random_state))


def listeners_of(estimator: Estimator) -> list[Listener]:
    show = partial(show_training, type(estimator).__name__)
    return [show] if check_verbose(estimator.verbose) else []
