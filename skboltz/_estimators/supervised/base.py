"""What the classifiers share."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from ..._backend import Array
from ..._checks import check_count
from ..._data.containers.masks import check_unmasked
from ..._data.storage import Labels, MatrixLike
from ..._data.targets import Targets
from ..common.base import Call, Estimator
from ..common.lazy import lazy_on_dask
from ..common.transformer import read
from ..common.validation import check_weight_scale
from .labels import (
    ClassWeight,
    Mark,
    class_factors,
    encode,
    is_labelled,
    is_nan,
    plain,
    with_none_for_missing,
)


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    class_weight: ClassWeight
    unlabeled: Mark
    classes_: Array

    def fit(  # type: ignore[override]
        self, X: MatrixLike, y: Labels, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Train the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. For binary units, a range other than [0, 1] is mapped to it.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Each epoch draws rows in proportion to their weights.

        Returns
        -------
        self : object
        """
        return self._fit(X, self._marked(y), sample_weight, streaming=False)

    def partial_fit(  # type: ignore[override]
        self,
        X: MatrixLike,
        y: Labels,
        classes: Labels | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Train on one chunk of the data, in one pass of minibatches.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            A chunk of any size, which need not hold every class. For binary units the
            first settles ``input_range_``.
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
        return self._fit(X, self._marked(y), sample_weight, classes, streaming=True)

    @lazy_on_dask
    def predict(self, X: MatrixLike) -> Array:
        """Find the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        y : ndarray of shape (n_samples,)
        """
        return self._from_scores(X, lambda each: self.classes_[each.argmax(axis=1)])

    @lazy_on_dask
    def predict_proba(self, X: MatrixLike) -> Array:
        """Compute p(y | x) for each row and class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        proba : ndarray of shape (n_samples, n_classes)
        """
        return self._from_scores(X, partial(softmax, axis=1))

    @lazy_on_dask
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """Compute log p(y | x) for each row and class.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        log_proba : ndarray of shape (n_samples, n_classes)
        """
        return self._from_scores(X, partial(log_softmax, axis=1))

    def score(
        self, X: MatrixLike, y: Labels, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the accuracy on the rows that have a label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        score : float
        """
        check_unmasked(y, "y")
        found = np.asarray(self.predict(X))
        if self.unlabeled is not None:
            check_consistent_length(found, y, sample_weight)
            labels = column_or_1d(self._marked(y))
            known = is_labelled(labels, self.unlabeled)
            if not known.any():
                raise ValueError("Every row of y is unlabelled, so none can be scored.")
            found, y = found[known], plain(labels[known])
            if sample_weight is not None:
                sample_weight = np.asarray(sample_weight)[known]
        return float(accuracy_score(y, found, sample_weight=sample_weight))

    def _marked(self, y: Labels) -> Labels:
        if y is None or sparse.issparse(y) or not is_nan(self.unlabeled):
            return y
        check_unmasked(y, "y")
        return with_none_for_missing(y)

    def _from_scores(self, X: MatrixLike, function: Callable[[Array], Array]) -> Array:
        """Apply a function to log p(y | x), give or take a constant in each row."""
        model, rows = read(self, X)
        return function(model.outputs(rows))

    def _learn_labels(self, call: Call) -> Array:
        """Set or check ``classes_``, and return the code of each row."""
        y, known = call.y, is_labelled(call.y, self.unlabeled)
        if len(labels := y if known.all() else plain(y[known])):
            check_classification_targets(labels)
        elif not call.streaming:
            raise ValueError(f"Every row of y is unlabelled ({self.unlabeled!r}).")
        if call.classes is not None:
            # Keep the mark out of the classes, when they are all the values of y.
            given = np.asarray(call.classes)
            classes = unique_labels(plain(given[is_labelled(given, self.unlabeled)]))
            if call.resume and not np.array_equal(classes, self.classes_):
                raise ValueError(
                    f"classes={classes!r} is not the same as on the first call: "
                    f"{self.classes_!r}."
                )
            self.classes_ = classes
        elif call.streaming and not call.resume:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        elif not call.resume:
            self.classes_ = np.unique(labels)
        codes = np.full(len(y), len(self.classes_), np.int64)
        codes[known] = encode(labels, self.classes_)
        return codes

    def _learn_targets(self, call: Call) -> tuple[Targets, Array, Array]:
        """Return the targets, each row's code, and its weight for that label."""
        codes, classes = self._learn_labels(call), self.classes_.tolist()
        weight = (codes < len(classes)) * (1.0 if call.weight is None else call.weight)
        if self.class_weight is not None and (call.streaming or weight.any()):
            given = self.class_weight, classes, codes, weight, call.streaming
            with np.errstate(over="ignore"):
                weight *= class_factors(*given)
            weight = check_weight_scale(weight, "class_weight times sample_weight")
        if not (call.streaming or weight.any()):
            raise ValueError("Every row that has a label has a weight of zero.")
        return Targets.of_classes(len(classes)), codes, weight

    def _codes_to_draw(
        self, n_samples: int, y: Any, prior: Array, rng: np.random.Generator
    ) -> Array:
        """Get the class of each row that `sample` should draw."""
        n_samples = check_count(n_samples, "n_samples")
        if y is None:
            return rng.choice(len(prior), n_samples, p=prior / prior.sum())
        codes = encode(np.full(n_samples, y) if np.ndim(y) == 0 else y, self.classes_)
        if codes.ndim != 1 or n_samples not in (1, len(codes)):
            raise ValueError(
                f"y has shape {codes.shape}, but n_samples is {n_samples}."
            )
        return codes
