"""What hidden units respond to."""

from functools import reduce
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes

from .._estimators.common.option_checks import check_count
from ._subject import find_subject
from ._tiles import Palette, RowDisplay, check_rows


class FilterDisplay(RowDisplay):
    """The weights of hidden units on the input columns.

    Red columns turn a unit on, and blue ones turn it off. Each filter is scaled to
    its own largest weight, so use `ActivityDisplay` to find idle units.

    Parameters
    ----------
    filters : array-like of shape (n_filters, n_features)
        One row for each hidden unit.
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
    >>> from skboltz.plotting import FilterDisplay
    >>> rbm = BernoulliRBM(16, n_iter=5, random_state=0).fit(load_digits().data / 16)
    >>> display = FilterDisplay.from_estimator(rbm, image_shape=(8, 8))
    >>> display.filters.shape
    (16, 64)
    """

    def __init__(self, filters: Any, *, feature_names: Any = None) -> None:
        self.filters = filters
        self.feature_names = feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        *,
        layer: int = 1,
        n_filters: int = 40,
        feature_names: Any = None,
        image_shape: tuple[int, ...] | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the filters of one hidden layer.

        Parameters
        ----------
        estimator : estimator
            A fitted model with hidden units. Of a Pipeline or a search, the last
            skboltz step is drawn.
        layer : int, default=1
            The hidden layer, counted from the input. A higher layer's filter is the
            sum of the filters below, each times its weight: a linear sketch.
        n_filters : int, default=40
            The most to draw. They are the layer's first units, not a selection.
        feature_names : array-like of shape (n_features,), default=None
            By default the names that the model saw in ``fit``.
        image_shape : tuple of int, default=None
            (height, width) or (height, width, 3), to draw each filter as an image.
            By default each is a row of a heat map.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : FilterDisplay
        """
        subject = find_subject(estimator)
        *below, top = subject.weights_up_to(layer)
        chosen = top[:, : check_count(n_filters, "n_filters")].T.copy()
        filters = reduce(lambda rows, weights: rows @ weights.T, below[::-1], chosen)
        display = cls(filters, feature_names=subject.feature_names(feature_names))
        return display.plot(ax, image_shape=image_shape)

    def plot(
        self, ax: Axes | None = None, *, image_shape: tuple[int, ...] | None = None
    ) -> Self:
        """Draw the filters.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        image_shape : tuple of int, default=None
            As in `from_estimator`.

        Returns
        -------
        display : FilterDisplay
        """
        filters = check_rows(self.filters, "filters")
        largest = np.fmax.reduce(abs(filters), axis=1, keepdims=True)
        scaled = filters / np.where(largest > 0, largest, 1)
        palette = Palette(
            "RdBu_r", "0.3", -1, 1, "Weight / unit's largest", "Hidden unit"
        )
        self._draw(scaled, None, image_shape, palette, ax)
        return self
