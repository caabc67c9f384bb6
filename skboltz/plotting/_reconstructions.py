"""Rows beside what a model's features keep of them."""

from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import indexable

from .._backend import Array
from .._checks import check_count
from .._estimators.common.subject import find_subject
from ._canvas import Matrix
from ._tiles import ValueDisplay, check_rows


@dataclass(eq=False, repr=False)
class ReconstructionDisplay(ValueDisplay):
    """Rows above their reconstructions, on one scale.

    Dark is high, and NaN is blue. In a heat map of values outside [0, 1], each column
    is scaled to its own range.

    Parameters
    ----------
    inputs : array-like of shape (n_samples, n_features)
        The rows.
    reconstructions : array-like of shape (n_samples, n_features)
        What the model makes of them.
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
    >>> from sklearn.datasets import load_wine
    >>> from skboltz import GaussianRBM
    >>> from skboltz.plotting import ReconstructionDisplay
    >>> X = load_wine().data
    >>> rbm = GaussianRBM(16, n_iter=20, random_state=0).fit(X)
    >>> display = ReconstructionDisplay.from_estimator(rbm, X)
    >>> display.reconstructions.shape
    (10, 13)
    """

    inputs: ArrayLike
    reconstructions: ArrayLike
    _: KW_ONLY
    feature_names: ArrayLike | None = None

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Matrix,
        *,
        n_samples: int = 10,
        feature_names: ArrayLike | None = None,
        image_shape: tuple[int, ...] | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw rows and ``inverse_transform(transform(rows))``.

        A deep model reconstructs from its top layer if its ``output`` is "last", and
        otherwise from its first.

        Parameters
        ----------
        estimator : estimator
            A fitted model that has ``inverse_transform``. Of a Pipeline or a search,
            the last skboltz step is drawn, with X as it reaches that step.
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows as ``estimator`` takes them.
        n_samples : int, default=10
            The most to draw, from the start of X.
        feature_names : array-like of shape (n_features,), default=None
            By default the names that the model saw in ``fit``.
        image_shape : tuple of int, default=None
            (height, width) or (height, width, 3), to draw each row as an image. By
            default the rows form a heat map.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : ReconstructionDisplay
        """
        subject = find_subject(estimator)
        subject.require("inverse_transform", "reconstructions")
        model, n_samples = subject.model, check_count(n_samples, "n_samples")
        if np.ndim(X) == 0:
            raise TypeError(f"X must be a table of rows; got {X!r}.")
        inputs = subject.inputs(indexable(X)[0][:n_samples])
        reconstructions = model.inverse_transform(model.transform(inputs))
        names = subject.feature_names(feature_names)
        display = cls(inputs, reconstructions, feature_names=names)
        return display.plot(ax, image_shape=image_shape)

    def _labelled_rows(self) -> tuple[Array, list[str]]:
        inputs, reconstructions = check_rows(
            inputs=self.inputs, reconstructions=self.reconstructions
        )
        if inputs.shape != reconstructions.shape:
            raise ValueError(
                f"inputs has shape {inputs.shape}, but reconstructions has shape "
                f"{reconstructions.shape}."
            )
        labels = ["Input"] * len(inputs) + ["Reconstruction"] * len(inputs)
        return np.vstack([inputs, reconstructions]), labels
