"""The regressor that fine-tunes a DBN."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from ..._backend import Array
from ..._data.bulk import tame_range
from ..._data.codecs.choice import MOST_MEASUREMENTS
from ..._data.codecs.standard import Standard, column_moments
from ..._data.ranges import LARGEST
from ..._data.rows import Rows
from ..._data.storage import Labels, MatrixLike
from ..._data.targets import Targets
from ..._data.trend import Trend
from ..common.base import Call
from ..common.lazy import lazy_on_dask
from ..common.transformer import model_of
from ..common.validation import check_table
from .fine_tuned import FineTuned


class DBNRegressor(MultiOutputMixin, RegressorMixin, FineTuned):  # type: ignore[misc]
    """A deep belief network under a linear layer, tuned by backpropagation.

    It lowers the squared error of the standardised targets, so these may have any
    scale, and each of several outputs counts alike. Beyond the training range of a
    column that a target follows, predictions go on along a line, for input of up to 256
    columns.

    The first three options are the ones most often changed.

    Parameters
    ----------
    estimator : DBNTransformer, RBM or FrozenEstimator of one, default=None
        The model to pretrain, as on `DBNClassifier`. The default for a table has two
        layers of 64 units.
    n_networks : int or "auto", default="auto"
        How many networks are averaged. "auto" is 5 on small data, and otherwise 1.
    dropout : float, default=0.2
        The chance that a hidden unit is silenced for one row of an update.
    learning_rate, batch_size, n_iter, optimizer, momentum, schedule, l2_decay, \
input_dropout, early_stopping, validation_fraction, n_iter_no_change, column_types, \
warm_start, device, verbose, random_state
        As on `DBNClassifier`, with the same defaults.

    Attributes
    ----------
    target_range_ : ndarray of shape (2, n_outputs)
        The targets for which the output layer gives 0 and 1: their mean, and that plus
        a standard deviation. Each chunk of `partial_fit` refines it.
    estimator_, coefs_, intercepts_, learning_rate_, batch_size_, n_iter_, history_, \
n_features_in_, feature_names_in_, stages_, visible_, column_types_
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
    # The fields of a `Trend`. Formats 1 to 3 have none.
    _trend: dict[str, Any] | None = None

    def fit(  # type: ignore[override]
        self, X: MatrixLike, y: Labels, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Each epoch draws rows in proportion to their weights.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, streaming=False)

    def partial_fit(  # type: ignore[override]
        self, X: MatrixLike, y: Labels, sample_weight: ArrayLike | None = None
    ) -> Self:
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
        return self._fit(X, y, sample_weight, streaming=True)

    @lazy_on_dask
    def predict(self, X: MatrixLike) -> Array:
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
        model, inside, rest = model_of(self), None, np.zeros(1)
        codec = model.codec
        cells = codec.cells_of(check_table(self, X))
        if trend := trend_of(self):
            inside, rest = trend.split(Rows.of(cells))
        outputs = model.outputs(codec.encode_cells(cells if inside is None else inside))
        y: Array = (
            Standard(self.target_range_).decode(outputs.astype(np.float64)) + rest
        )
        return y[:, 0] if self._is_flat else y

    def _learn(self, call: Call) -> None:
        super()._learn(call)
        before, codec = trend_of(self) if call.resume else None, model_of(self).codec
        # Pixels and counts have a given range. A model saved without its trend cannot
        # know that of its earlier rows.
        if self.n_features_in_ > MOST_MEASUREMENTS or (call.resume and not before):
            self._trend = None
            return
        cells = Rows(codec.cells_of(call.X), self.n_features_in_, weight=call.weight)
        targets = np.asarray(call.y, np.float64).reshape(len(call.y), -1)
        targets = targets.clip(*tame_range(targets, call.weight))
        self._trend = Trend.learn(cells, codec.is_ordered, targets, before)._asdict()

    def _learn_targets(self, call: Call) -> tuple[Targets, Array, Array]:
        y = check_array(call.y, ensure_2d=False, dtype=np.float64, input_name="y")
        if (largest := abs(y).max()) > LARGEST:
            raise ValueError(
                f"y contains a value too large: {largest:g}, where the limit is "
                f"{LARGEST:g}. Rescale y, or take its logarithm."
            )
        table, weight = y.reshape(len(y), -1), call.weight
        table = table.clip(*tame_range(table, weight))
        if not call.resume:
            self._target_moments = column_moments(table, weight)
            self.target_range_ = Standard.of_moments(self._target_moments).input_range
            self._is_flat = y.ndim == 1
        elif table.shape[1] != self.target_range_.shape[1]:
            raise ValueError(
                f"y has {table.shape[1]} outputs, but the model was trained with "
                f"{self.target_range_.shape[1]}."
            )
        elif call.streaming:
            self._target_moments = column_moments(table, weight, self._target_moments)
            self._move_target_range(
                Standard.of_moments(self._target_moments).input_range
            )
        targets = Standard(self.target_range_).unchecked(table).read(slice(None))
        weight = np.ones(len(y)) if weight is None else weight
        return Targets(targets, False), np.arange(len(y), dtype=np.int64), weight

    def _move_target_range(self, new: Array) -> None:
        """Rescale the output layer with it, so that predictions stay as they are."""
        old, span = self.target_range_, new[1] - new[0]
        gain, shift = (old[1] - old[0]) / span, (old[0] - new[0]) / span
        stack = model_of(self).state.network
        *hidden, weights = stack.weights
        *hidden_biases, bias = stack.biases
        stack = replace(
            stack,
            weights=[*hidden, gain * weights],
            biases=[*hidden_biases, gain * bias + shift],
            shortcut=[gain * each for each in stack.shortcut],
        )
        self._hold_networks(stack, weights.dtype.type)
        self.target_range_ = new


def trend_of(regressor: DBNRegressor) -> Trend | None:
    fields = vars(regressor).get("_trend")
    return Trend(**fields) if fields else None
