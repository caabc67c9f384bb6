"""Rows that a model makes up."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier

from .._backend import Array
from .._checks import check_count
from .._estimators.common.subject import find_subject
from .._machines.streams import Seed
from ._tiles import ValueDisplay, check_names, check_rows


@dataclass(eq=False, repr=False)
class SampleDisplay(ValueDisplay):
    """Rows drawn from a model, or any other rows.

    Dark is high, and NaN is blue. In a heat map of values outside [0, 1], each column
    is scaled to its own range. Each category of a table gets a shade.

    Parameters
    ----------
    samples : array-like of shape (n_samples, n_features)
        The rows.
    labels : array-like of shape (n_samples,), default=None
        A class or a caption for each row. Neighbours with the same label form one
        line of images, or one band of a heat map.
    feature_names : array-like of shape (n_features,), default=None
        Names for the columns of a heat map. More than 64 are not drawn.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The tiles, or the heat map.
    ax_ : matplotlib Axes
        The axes that hold it.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import BernoulliRBM
    >>> from skboltz.plotting import SampleDisplay
    >>> rbm = BernoulliRBM(16, n_iter=5, random_state=0).fit(load_digits().data / 16)
    >>> display = SampleDisplay.from_estimator(rbm, n_samples=12, image_shape=(8, 8))
    >>> display.samples.shape
    (12, 64)
    """

    samples: ArrayLike
    _: KW_ONLY
    labels: ArrayLike | None = None
    feature_names: ArrayLike | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        n_samples: int = 40,
        random_state: Seed = None,
        feature_names: ArrayLike | None = None,
        image_shape: tuple[int, ...] | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw rows from a model's ``sample``.

        Parameters
        ----------
        estimator : estimator
            A fitted model that has ``sample``. Of a Pipeline or a search, the last
            skboltz step is drawn, in the units that reach it.
        n_samples : int, default=40
            Number of rows. A classifier's are shared equally among its classes,
            rounding up.
        random_state : int, RandomState or Generator, default=None
            By default the model's own stream is used, and advances.
        feature_names : array-like of shape (n_features,), default=None
            By default the names that the model saw in ``fit``.
        image_shape : tuple of int, default=None
            (height, width) or (height, width, 3), to draw each row as an image. By
            default the rows form a heat map.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : SampleDisplay
        """
        subject = find_subject(estimator)
        subject.require("sample", "samples")
        model, n_samples = subject.model, check_count(n_samples, "n_samples")
        if is_classifier(model):
            y = np.repeat(model.classes_, math.ceil(n_samples / len(model.classes_)))
            samples, labels = model.sample(y=y, random_state=random_state)
        else:
            samples, labels = model.sample(n_samples, random_state=random_state), None
        names = subject.feature_names(feature_names)
        display = cls(samples, labels=labels, feature_names=names)
        return display.plot(ax, image_shape=image_shape)

    def _labelled_rows(self) -> tuple[Array, list[str]]:
        (samples,) = check_rows(samples=self.samples)
        return samples, check_names(self.labels, "labels", len(samples), "samples")
