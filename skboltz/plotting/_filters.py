"""What hidden units respond to."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._backend import Array
from .._checks import check_choice, check_count
from .._estimators.common.subject import find_subject
from .._estimators.common.transformer import model_of
from ._bars import draw_bars
from ._tiles import MAX_NAMES, RowDisplay, as_images, check_names, check_rows


@dataclass(eq=False, repr=False)
class FilterDisplay(RowDisplay):
    """The weights of hidden units on the input columns.

    Red columns turn a unit on, and blue ones turn it off. Each filter is scaled to
    its own largest weight, so use `ActivityDisplay` to find idle units.

    Parameters
    ----------
    filters : array-like of shape (n_filters, n_features)
        One row for each hidden unit.
    feature_names : array-like of shape (n_features,), default=None
        Names for the bars, or for the columns of a heat map.
    image_shape : tuple of int, default=None
        The shape in which `plot` draws each filter, unless it is given another.
    units : array-like of shape (n_filters,), default=None
        The units' numbers, which label the bars and the rows of a heat map.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The tiles, or the heat map, which is hidden when bars are drawn.
    bars_ : matplotlib BarContainer
        Any bars, unit after unit.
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

    filters: ArrayLike
    _: KW_ONLY
    feature_names: ArrayLike | None = None
    image_shape: tuple[int, ...] | None = None
    units: ArrayLike | None = None

    _colormap = colormaps["RdBu_r"].with_extremes(bad="0.3")

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        layer: int = 1,
        units: ArrayLike | None = None,
        n_filters: int = 40,
        feature_names: ArrayLike | None = None,
        image_shape: tuple[int, ...] | None = None,
        kind: str = "auto",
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
        units : array-like of int, default=None
            The units to draw, in this order. They are counted from 0 in their layer.
        n_filters : int, default=40
            How many of the layer's first units to draw, if ``units`` is None.
        feature_names : array-like of shape (n_features,), default=None
            By default the names that the model saw in ``fit``.
        image_shape : tuple of int, default=None
            (height, width) or (height, width, 3), to draw each filter as an image.
            A `ConvolutionalRBM` needs none.
        kind : {"auto", "map", "bars"}, default="auto"
            "map" draws every weight: as images, or with a row of a heat map for each
            unit. "bars" draws a unit's seven highest and three lowest, by name. "auto"
            is "bars" for words, tables, and over 64 columns that are no image.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : FilterDisplay
        """
        subject = find_subject(estimator)
        n_units = subject.weights_up_to(layer)[-1].shape[1]
        if units is None:
            units = range(min(check_count(n_filters, "n_filters"), n_units))
        units = _check_units(units, n_units)
        filters = subject.filters(layer, units)
        names, model = subject.unit_names(feature_names), subject.model
        own_shape = None
        if hasattr(model, "filters_"):
            filters, own_shape = _as_tiles(filters, model.filters_.shape[1:])
            names = image_shape = None
        elif kind == "auto" and not image_shape and model_of(model).codec.has_terms:
            kind = "bars"
        display = cls(filters, feature_names=names, image_shape=own_shape, units=units)
        return display.plot(ax, image_shape=image_shape, kind=kind)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        image_shape: tuple[int, ...] | None = None,
        kind: str = "auto",
    ) -> Self:
        """Draw the filters.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        image_shape : tuple of int, default=None
            As in `from_estimator`.
        kind : {"auto", "map", "bars"}, default="auto"
            Likewise; "auto" goes by the number of columns.

        Returns
        -------
        display : FilterDisplay
        """
        (filters,) = check_rows(filters=self.filters)
        n_units, n_features = filters.shape
        units = range(n_units) if self.units is None else self.units
        titles = check_names(units, "units", n_units, "filters")
        largest = np.fmax.reduce(abs(filters), axis=1, keepdims=True)
        scaled = filters / np.where(largest > 0, largest, 1)
        image_shape = self.image_shape if image_shape is None else image_shape
        if check_choice(kind, "kind", ["auto", "map", "bars"]) == "auto":
            kind = "bars" if image_shape is None and n_features > MAX_NAMES else "map"
        if kind == "bars":
            names = self._names(n_features) or [f"x{x}" for x in range(n_features)]
            self.bars_ = draw_bars(scaled, names, titles, partial(self._open, ax))
            self.im_ = self.ax_.imshow(scaled, self._colormap, aspect="auto")
            self.im_.set_visible(False)
        elif image_shape is not None:
            self._draw_tiles(as_images(scaled, image_shape), [], (-1, 1), ax)
        else:
            self._draw_heat_map(scaled, [], -1, "Weight / unit's largest", ax)
            title_at: dict[float, str] = dict(enumerate(titles))
            self.ax_.yaxis.set_major_formatter(lambda row, _: title_at.get(row, ""))
            self.ax_.set_ylabel("Hidden unit")
        return self


def _check_units(units: ArrayLike, n_units: int) -> Array:
    numbers = np.array(units, ndmin=1)
    is_list = numbers.ndim == 1 and numbers.dtype.kind in "iu" and numbers.size
    if not is_list or numbers.min() < 0 or numbers.max() >= n_units:
        raise ValueError(
            f"units must list integers from 0 to {n_units - 1}; got {units!r}."
        )
    return numbers


def _as_tiles(filters: Array, shape: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
    """Keep three channels of an image as colours, and stack any others."""
    if len(shape) == 3 and shape[2] == 3:
        return filters, shape
    stacked = np.moveaxis(filters.reshape(-1, *shape), -1, 1).reshape(filters.shape)
    return stacked, (filters.shape[1] // shape[-2], shape[-2])
