"""What the classifiers share: labels, the mark of an unlabelled row, and scoring."""

import re
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from ..._backend import Array
from ..common.masks import check_unmasked
from ..common.option_checks import check_choice, check_count, check_number


class Classifier(ClassifierMixin):  # type: ignore[misc]
    """A label's code is its place in ``classes_``; the next code means unlabelled."""

    unlabeled: Any
    classes_: Array

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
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
            known = self._is_labelled(y := column_or_1d(y))
            if not known.any():
                raise ValueError("Every row of y is unlabelled, so none can be scored.")
            found, y = found[known], _plain(y[known])
            if sample_weight is not None:
                sample_weight = np.asarray(sample_weight)[known]
        return float(accuracy_score(y, found, sample_weight=sample_weight))

    def _learn_labels(
        self, y: Array, classes: Any, *, resume: bool, streaming: bool
    ) -> Array:
        """Set or check ``classes_``, and return the code of each row."""
        known = self._is_labelled(y)
        if len(labels := y if known.all() else _plain(y[known])):
            check_classification_targets(labels)
        elif not streaming:
            raise ValueError(f"Every row of y is unlabelled ({self.unlabeled!r}).")
        if classes is not None:
            # Keep the mark out of the classes, when they are all the values of y.
            classes = np.asarray(classes)
            classes = unique_labels(_plain(classes[self._is_labelled(classes)]))
            if resume and not np.array_equal(classes, self.classes_):
                raise ValueError(
                    f"classes={classes!r} is not the same as on the first call: "
                    f"{self.classes_!r}."
                )
        if not resume:
            if streaming and classes is None:
                raise ValueError(
                    "classes must be passed on the first call to partial_fit."
                )
            self.classes_ = classes if streaming else np.unique(labels)
        codes = np.full(len(y), len(self.classes_), np.int64)
        codes[known] = self._encode(labels)
        return codes

    def _is_labelled(self, y: Array) -> Array:
        mark = self.unlabeled
        if mark is None:
            return np.ones(len(y), bool)
        if isinstance(mark, bool) or not isinstance(mark, Integral | str):
            raise TypeError(
                f"unlabeled must be None, an integer or a string; got {mark!r}."
            )
        # -1 and "-1" are one mark, since containers turn each into the other.
        text = str(mark)
        number = int(text) if re.fullmatch(r"-?\d+", text) else text
        if y.dtype.kind == "U" or (y.dtype.kind == "u" and number != text):
            stored = np.array(number).astype(y.dtype)
            if str(stored) != text and (y == stored).any():
                raise ValueError(
                    f"y is {y.dtype}, in which unlabeled={mark} has become {stored}. "
                    "Convert y to a type that can hold the mark, such as object."
                )
        known: Array = (y != number) & (y != text)
        return known

    def _encode(self, y: Any) -> Array:
        labels, inverse = np.unique(y, return_inverse=True)
        codes = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in codes]:
            raise ValueError(
                f"y has labels {unknown} that are not in classes {list(codes)}."
            )
        encoded: Array = np.array([codes[each] for each in labels.tolist()], int)
        return np.take(encoded, inverse)

    def _class_weights(
        self, class_weight: Any, codes: Array, weight: Array, streaming: bool
    ) -> Array:
        """Get each row's factor for its class; an unlabelled row's is 0."""
        classes = self.classes_.tolist()
        if isinstance(class_weight, Mapping):
            # A fold may lack a rare class. With a class left over too, it is a typo.
            unknown = [label for label in class_weight if label not in classes]
            if unknown and not set(classes) <= set(class_weight):
                raise ValueError(
                    f"class_weight has {unknown[0]!r}, which is not among the classes "
                    f"{classes}."
                )
            factors: Any = [
                check_number(class_weight.get(label, 1), "class_weight")
                for label in classes
            ]
        elif check_choice(class_weight, "class_weight", ["balanced"]) and streaming:
            raise ValueError(
                "partial_fit cannot use class_weight='balanced', since it sees only "
                "a chunk. Pass a dict of weights."
            )
        else:
            totals = np.bincount(codes, weight, len(classes) + 1)[:-1]
            factors = totals.mean() / np.where(totals > 0, totals, np.inf)
        return np.append(factors, 0).take(codes)

    def _codes_to_draw(
        self, n_samples: int, y: Any, prior: Array, rng: np.random.Generator
    ) -> Array:
        """Get the class of each row that `sample` should draw."""
        n_samples = check_count(n_samples, "n_samples")
        if y is None:
            return rng.choice(len(prior), n_samples, p=prior / prior.sum())
        codes = self._encode(np.full(n_samples, y) if np.ndim(y) == 0 else y)
        if codes.ndim != 1 or n_samples not in (1, len(codes)):
            raise ValueError(
                f"y has shape {codes.shape}, but n_samples is {n_samples}."
            )
        return codes


def _plain(labels: Array) -> Array:
    """Let labels that shared an object array with the mark find their own type."""
    is_mixed = labels.dtype == object and len(labels) and not isinstance(labels[0], str)
    return np.array(labels.tolist()) if is_mixed else labels
