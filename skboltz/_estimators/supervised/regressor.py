"""The regressor that fine-tunes a DBN."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from ..._backend import Array
from ..._data.codecs.standard import column_moments, standard_map, standard_rows
from ..._data.codecs.unit_interval import LARGEST, to_input_units, value_range
from ..._data.rows import Rows
from ..._training.loop.journal import Journal
from ..._training.targets import Targets
from ..common.lazy import lazy_on_dask
from .extrapolation import learn_trends, warn_if_extrapolating
from .fine_tuned import FineTuned


class DBNRegressor(MultiOutputMixin, RegressorMixin, FineTuned):  # type: ignore[misc]
    """A deep belief network under a linear layer, tuned by backpropagation.

    It lowers the squared error of the standardised targets, so these may have any
    scale, and each of several outputs counts alike. Its sigmoid units cannot carry a
    trend beyond the training rows, and `predict` warns when it is asked to.

    Parameters
    ----------
    estimator, learning_rate, batch_size, n_iter, optimizer, momentum, schedule, \
l2_decay, dropout, input_dropout, early_stopping, validation_fraction, \
n_iter_no_change, warm_start, device, verbose, random_state
        As on `DBNClassifier`, with the same defaults.

    Attributes
    ----------
    target_range_ : ndarray of shape (2, n_outputs)
        The targets for which the output layer gives 0 and 1: their mean, and that plus
        a standard deviation. Each chunk of `partial_fit` refines it.
    estimator_, coefs_, intercepts_, learning_rate_, batch_size_, n_iter_, history_, \
n_features_in_, feature_names_in_
        As on `DBNClassifier`; the loss is half the squared error.

    Examples
    --------
    >>> import numpy as np
    >>> from skboltz import DBNRegressor, GaussianRBM
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> y = np.column_stack([X[:, 0] * X[:, 1], 100 * np.sin(X[:, 0])])
    >>> model = DBNRegressor(GaussianRBM(32), dropout=0, random_state=0)
    >>> model.fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.9
    True
    """

    target_range_: Array
    _trends: Array | None = None

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on one chunk of the data, in one pass of minibatches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A chunk of any size.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, on one scale for all chunks.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, None, streaming=True)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            With as many dimensions as the training targets had.
        """
        rows = self._read(X)
        if self._trends is not None:
            warn_if_extrapolating(rows.table, self._trends)
        standard = self._evaluate_rows(rows, self._output).astype(np.float64)
        y = to_input_units(standard, self.target_range_)
        return y[:, 0] if self._is_flat else y

    def _train(
        self,
        X: Any,
        weight: Array | None,
        labelled: Callable[[Rows], Rows],
        targets: Targets,
        journal: Journal,
        *,
        resume: bool,
        streaming: bool,
    ) -> None:
        value_range(X)
        # A model saved without its trends cannot know its earlier rows' range.
        if not resume or self._trends is not None:
            before = self._trends if resume else None
            self._trends = learn_trends(X, targets.table, weight, before)
        super()._train(
            X, weight, labelled, targets, journal, resume=resume, streaming=streaming
        )

    def _learn_targets(
        self, y: Array, weight: Array | None, classes: Any, **how: bool
    ) -> tuple[Targets, Array, Array]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if (largest := abs(y).max()) > LARGEST:
            raise ValueError(
                f"y contains a value too large: {largest:g}, where the limit is "
                f"{LARGEST:g}. Rescale y, or take its logarithm."
            )
        table = y.reshape(len(y), -1)
        if not how["resume"]:
            self._target_moments = column_moments(table, weight)
            self.target_range_ = standard_map(self._target_moments)
            self._is_flat = y.ndim == 1
        elif table.shape[1] != self.target_range_.shape[1]:
            raise ValueError(
                f"y has {table.shape[1]} outputs, but the model was trained with "
                f"{self.target_range_.shape[1]}."
            )
        elif how["streaming"]:
            self._target_moments = column_moments(table, weight, self._target_moments)
            self._move_target_range(standard_map(self._target_moments))
        targets = standard_rows(table, self.target_range_).read(slice(None))
        weight = np.ones(len(y)) if weight is None else weight
        return Targets(targets, False), np.arange(len(y), dtype=np.int64), weight

    def _move_target_range(self, new: Array) -> None:
        """Rescale the output layer with it, so that predictions stay as they are."""
        old, span = self.target_range_, new[1] - new[0]
        gain, shift = (old[1] - old[0]) / span, (old[0] - new[0]) / span
        *hidden, weights = self.coefs_
        *hidden_biases, bias = self.intercepts_
        self.coefs_ = [*hidden, (gain * weights).astype(weights.dtype)]
        self.intercepts_ = [*hidden_biases, (gain * bias + shift).astype(bias.dtype)]
        self.target_range_ = new
