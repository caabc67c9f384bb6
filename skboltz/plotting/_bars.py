"""Each unit's strongest weights as named bars, in a grid of panels on one Axes."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from .._backend import Array
from ._canvas import INCHES_PER_LETTER, INCHES_PER_LINE, PLAIN, shortened

_N_HIGHEST, _N_LOWEST, _MOST_LETTERS, _MOST_PANELS_WIDE = 7, 3, 32, 8


def draw_bars(
    filters: Array, names: list[str], units: list[str], axes_of: Callable[..., Axes]
) -> BarContainer:
    """Draw filters in [-1, 1] on ``axes_of(size)``. A panel is 1 wide, a bar 1 high."""
    filters, n_units = np.nan_to_num(filters), len(filters)
    order = np.argsort(-filters, axis=1, kind="stable")
    order = np.delete(order, slice(_N_HIGHEST, -_N_LOWEST), axis=1)
    weights = np.take_along_axis(filters, order, axis=1).ravel()
    names = [shortened(names[column], _MOST_LETTERS) for column in order.flat]
    n_wide = min(math.ceil(math.sqrt(1.5 * n_units)), _MOST_PANELS_WIDE, n_units)
    panels, ranks = np.mgrid[:n_units, : order.shape[1]].reshape(2, -1)
    x, y = panels % n_wide + 0.04, panels // n_wide * (order.shape[1] + 2) + 1 + ranks
    width = 0.35 + INCHES_PER_LETTER * max(14, *map(len, names))
    ax = axes_of((n_wide * width, (y.max() + 2) * INCHES_PER_LINE + 0.5))

    colors = np.where(weights > 0, "#f4a582", "#92c5de")
    bars = ax.barh(y, 0.88 * abs(weights), 0.85, x, color=colors)
    style = {"va": "center", "fontsize": 8, **PLAIN}
    for left, middle, name in zip(x, y, names, strict=True):
        ax.text(left + 0.01, middle, name, **style)
    for left, top, unit in zip(x[ranks == 0], y[ranks == 0], units, strict=True):
        ax.text(left, top - 1, f"Unit {unit}", weight="bold", **style)
    ax.set(xlim=(0, math.ceil(x.max())), ylim=(y.max() + 1, -1))
    ax.set(xticks=[], yticks=[], frame_on=False)
    ax.set_xlabel("Strongest weights: red turns a unit on, and blue off")
    return bars
