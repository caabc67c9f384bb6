"""The methods that all models of rows without labels share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, Backend, backend_for
from ..._data.codecs.unit_interval import to_input_units, unit_rows
from ..._data.rows import Rows
from ..._training.loop.journal import Journal
from ..._training.options import Options
from .base import BlockFunction, Features
from .lazy import lazy_on_dask
from .memory import check_memory
from .scaled import ScaledInput
from .validation import check_hidden_table, check_sample_weight, check_table, float_type


class Transformer(Features, ScaledInput, ABC):
    """Checks and maps the input, and hands it to the model in blocks."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train the model for ``n_iter`` epochs.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For binary units, values in [0, 1]; any other range is mapped to that, with
            a warning. For Gaussian units, any real values.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Each epoch draws rows in proportion to their weights.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, streaming=False)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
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

    @lazy_on_dask
    def transform(self, X: Any) -> Array:
        """Compute the probability that each hidden unit is on.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
            Deterministic, and each row independent of the others.
        """
        rows = self._read(X)
        return self._evaluate(rows, self._encoder, takes_sparse=True, on_device=True)

    def inverse_transform(self, X: Any) -> Array:
        """Compute the mean input that goes with hidden features.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features_out)
            Features as `transform` returns them.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            In the input's units.
        """
        check_is_fitted(self)
        rows = unit_rows(check_hidden_table(X, self._n_features_out))
        means = self._evaluate(
            rows, self._decoder, extra_width=self.n_features_in_, on_device=True
        )
        return to_input_units(means, self.input_range_)

    @abstractmethod
    def _check_layers(self) -> tuple[list[int], list[Options]]:
        """Check each hidden layer's size and training options."""

    @abstractmethod
    def _train(
        self,
        rows: Rows,
        dtype: type,
        journal: Journal,
        *,
        resume: bool,
        streaming: bool,
    ) -> None:
        """Train, and assign (never mutate) the fitted attributes."""

    @abstractmethod
    def _encoder(self, ops: Backend) -> BlockFunction:
        """Build the function from mapped rows to features."""

    @abstractmethod
    def _decoder(self, ops: Backend) -> BlockFunction:
        """Build the function from features to visible means."""

    @property
    @abstractmethod
    def _hidden_biases(self) -> list[Array]:
        """The fitted hidden biases, one for each layer."""

    @property
    def _dtype(self) -> type:
        return float_type(*self._hidden_biases)

    def _n_weights(self, sizes: list[int]) -> int:
        return sum(below * above for below, above in pairwise(sizes))

    def _check_memory(self, n_features: int, n_models: int = 1) -> None:
        hidden, layers = self._check_layers()
        sizes = [n_features, *hidden]
        check_memory(sizes, self._n_weights(sizes), layers[0], n_models)
        # The first layer's options also train the whole; the others only their own.
        for pair, options in zip(pairwise(hidden), layers[1:], strict=True):
            check_memory(pair, math.prod(pair), options)

    def _fit(self, X: Any, y: Any, sample_weight: Any, *, streaming: bool) -> Self:
        resume = self._resumes(streaming)

        def work(journal: Journal) -> None:
            table = check_table(self, X, reset=not resume, shards=True)
            weight = check_sample_weight(sample_weight, table.shape[0])
            self._check_memory(table.shape[1])
            if resume:
                self._check_shape_kept()
            rows = self._learn_scale(table, weight, resume=resume, streaming=streaming)
            dtype = self._dtype if resume else float_type(table)
            self._train(rows, dtype, journal, resume=resume, streaming=streaming)

        fitted: Self = self._fit_safely(work, X, y, resume)
        return fitted

    def _train_as_part(
        self, rows: Rows, input_range: Array, dtype: type, parent: Journal, **how: Any
    ) -> Self:
        """Train inside another estimator, which has checked and mapped the rows."""
        if resume := self.__sklearn_is_fitted__():
            self._check_shape_kept()
        self.n_features_in_, self.input_range_ = rows.n_features, input_range
        self._is_real = rows.is_real
        journal = Journal(self.history_ if resume else [], self._listeners(), parent)
        self._train(rows, dtype, journal, resume=resume, **how)
        return self

    def _check_shape_kept(self) -> None:
        self._check_kept(list(map(len, self._hidden_biases)), self._check_layers()[0])

    def _evaluate(
        self,
        rows: Rows,
        build: Callable[[Backend], BlockFunction],
        *,
        takes_sparse: bool = False,
        extra_width: int = 0,
        on_device: bool = False,
    ) -> Array:
        """Apply a function that, to run ``on_device``, uses only the backend."""
        dtype = float_type(rows.table, *self._hidden_biases)
        ops = self._backend(dtype) if on_device else backend_for(dtype)
        width = sum(map(len, self._hidden_biases)) + extra_width
        takes_sparse &= ops.device_memory is None
        return rows.apply(
            ops.on_numpy(build(ops)), dtype, width, takes_sparse=takes_sparse
        )
