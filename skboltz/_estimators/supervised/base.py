"""What the networks that learn from labels share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array, Backend
from ..._data.rows import Rows
from ..._training.loop.journal import Journal
from ..._training.targets import Targets
from ..common.base import BlockFunction, Estimator, Features
from ..common.lazy import lazy_on_dask
from ..common.validation import (
    check_labelled_table,
    check_sample_weight,
    check_table,
    check_weight_scale,
    float_type,
)
from .labels import Classifier


class SupervisedNetwork(Features, Estimator, ABC):
    """Checks the input and the targets, and hands the model its rows in blocks."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. For binary units, a range other than [0, 1] is mapped to it.
        y : array-like of shape (n_samples,)
            Labels or targets; for a regressor also (n_samples, n_outputs).
        sample_weight : array-like of shape (n_samples,), default=None
            Each epoch draws rows in proportion to their weights.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, None, streaming=False)

    @lazy_on_dask
    def transform(self, X: Any) -> Array:
        """Compute the means of the hidden units next to the output.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        features : ndarray of shape (n_samples, n_features_out)
        """
        return self._evaluate(X, self._encoder)

    @abstractmethod
    def _mapped(self, X: Any) -> Rows:
        """Map a checked table to the scale of the visible units."""

    @abstractmethod
    def _learn_targets(
        self, y: Array, weight: Array | None, classes: Any, **how: bool
    ) -> tuple[Targets, Array, Array]:
        """Return the targets, each row's label, and its weight for that label."""

    @abstractmethod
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
        """Train, and assign the fitted attributes. ``labelled`` gives rows labels."""

    @abstractmethod
    def _encoder(self, ops: Backend) -> BlockFunction:
        """Build the function from mapped rows to features."""

    @abstractmethod
    def _output(self, ops: Backend) -> BlockFunction:
        """Build the function from mapped rows to the output's field."""

    @property
    @abstractmethod
    def _hidden_biases(self) -> list[Array]:
        """The fitted hidden biases, one for each layer."""

    @property
    def _n_features_out(self) -> int:
        return len(self._hidden_biases[-1])

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, classes: Any, *, streaming: bool
    ) -> Self:
        resume = self._resumes(streaming)
        how = {"resume": resume, "streaming": streaming}

        def work(journal: Journal) -> None:
            table, values = check_labelled_table(self, X, y, reset=not resume)
            weight = check_sample_weight(sample_weight, len(values))
            targets, labels, label_weight = self._learn_targets(
                values, weight, classes, **how
            )
            if not (streaming or label_weight.any()):
                raise ValueError("Every row that has a label has a weight of zero.")
            self._train(
                table,
                weight,
                lambda rows: replace(rows, labels=labels, weight=label_weight),
                targets,
                journal,
                **how,
            )

        fitted: Self = self._fit_safely(work, X, y, resume)
        return fitted

    def _read(self, X: Any) -> Rows:
        check_is_fitted(self)
        return self._mapped(check_table(self, X, reset=False))

    def _evaluate(self, X: Any, build: Callable[[Backend], BlockFunction]) -> Array:
        return self._evaluate_rows(self._read(X), build)

    def _evaluate_rows(
        self, rows: Rows, build: Callable[[Backend], BlockFunction]
    ) -> Array:
        dtype = float_type(rows.table, *self._hidden_biases)
        ops, width = self._backend(dtype), 3 * sum(map(len, self._hidden_biases))
        return rows.apply(ops.on_numpy(build(ops)), dtype, width)


class NetworkClassifier(Classifier, SupervisedNetwork):
    """A supervised network whose output is a score for each class."""

    class_weight: Any

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train on one chunk of the data, in one pass of minibatches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A chunk of any size, which need not hold every class.
        y : array-like of shape (n_samples,)
            Labels.
        classes : array-like of shape (n_classes,), default=None
            All labels that will appear. Needed in the first call.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights, on one scale for all chunks.

        Returns
        -------
        self : object
        """
        return self._fit(X, y, sample_weight, classes, streaming=True)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """Find the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        codes = self._evaluate(X, self._output).argmax(axis=1)
        labels: Array = self.classes_[codes]
        return labels

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """Compute p(y | x) for each row and class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
        """
        proba: Array = softmax(self._evaluate(X, self._output), axis=1)
        return proba

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """Compute log p(y | x) for each row and class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
        """
        log_proba: Array = log_softmax(self._evaluate(X, self._output), axis=1)
        return log_proba

    def _learn_targets(
        self, y: Array, weight: Array | None, classes: Any, **how: bool
    ) -> tuple[Targets, Array, Array]:
        codes = self._learn_labels(y, classes, **how)
        weight = (codes < len(self.classes_)) * (1.0 if weight is None else weight)
        if self.class_weight is not None:
            streaming = how["streaming"]
            factors = self._class_weights(self.class_weight, codes, weight, streaming)
            with np.errstate(over="ignore"):
                weight *= factors
            weight = check_weight_scale(weight, "class_weight times sample_weight")
        return Targets.of_classes(len(self.classes_)), codes, weight
