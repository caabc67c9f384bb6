"""The regressor that fine-tunes a DBN."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from .._backend import Array
from .._training.targets import Targets
from .dbn import DBNTransformer
from .fine_tuning import FineTuned
from .gaussian import GaussianRBM
from .lazy import lazy_on_dask
from .rbm import BernoulliRBM
from .standardization import column_moments, standard_map, standard_rows
from .unit_interval import to_input_units


class DBNRegressor(MultiOutputMixin, RegressorMixin, FineTuned):  # type: ignore[misc]
    """A deep belief network under a linear layer, tuned by backpropagation.

    It lowers the squared error of the standardised targets, so these may have any
    scale, and each of several outputs counts alike.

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
        a standard deviation. The first chunk of `partial_fit` settles it.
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

    _kinds = DBNTransformer, BernoulliRBM, GaussianRBM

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
        standard = self._evaluate(X, self._output).astype(np.float64)
        y = to_input_units(standard, self.target_range_)
        return y[:, 0] if self._is_flat else y

    def _learn_targets(
        self, y: Array, weight: Array | None, classes: Any, **how: bool
    ) -> tuple[Targets, Array, Array]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        table = y.reshape(len(y), -1)
        if not how["resume"]:
            self.target_range_ = standard_map(column_moments(table, weight))
            self._is_flat = y.ndim == 1
        elif table.shape[1] != self.target_range_.shape[1]:
            raise ValueError(
                f"y has {table.shape[1]} outputs, but the model was trained with "
                f"{self.target_range_.shape[1]}."
            )
        targets = standard_rows(table, self.target_range_).read(slice(None))
        weight = np.ones(len(y)) if weight is None else weight
        return Targets(targets, False), np.arange(len(y), dtype=np.int64), weight
