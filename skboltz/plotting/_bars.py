"""Each unit's strongest weights as named bars, in a grid of panels on one Axes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from .._backend import Array
from ._canvas import PLAIN

_N_HIGHEST, _N_LOWEST, _MOST_LETTERS, _MOST_PANELS_WIDE = 7, 3, 32, 8
_INCHES_PER_LINE, _INCHES_PER_LETTER = 0.17, 0.068


class Bars:
    """The layout for filters in [-1, 1]. A panel is 1 wide, and a bar's line 1 high."""

    def __init__(self, filters: Array, names: Sequence[str]) -> None:
        filters, n_units = np.nan_to_num(filters), len(filters)
        order = np.argsort(-filters, axis=1, kind="stable")
        order = np.delete(order, slice(_N_HIGHEST, -_N_LOWEST), axis=1)
        self.weights = np.take_along_axis(filters, order, axis=1).ravel()
        self.names = [_shortened(names[column]) for column in order.ravel().tolist()]
        n_wide = min(math.ceil(math.sqrt(1.5 * n_units)), _MOST_PANELS_WIDE, n_units)
        panels, ranks = np.mgrid[:n_units, : order.shape[1]]
        self.x = panels % n_wide + 0.04
        self.y = panels // n_wide * (order.shape[1] + 2) + 1 + ranks
        width = 0.35 + _INCHES_PER_LETTER * max(14, *map(len, self.names))
        self.figure_size = n_wide * width, (self.y.max() + 2) * _INCHES_PER_LINE + 0.5

    def draw(self, ax: Axes, units: Sequence[str]) -> BarContainer:
        x, y = self.x.ravel(), self.y.ravel()
        colors = np.where(self.weights > 0, "#f4a582", "#92c5de")
        bars = ax.barh(y, 0.88 * abs(self.weights), 0.85, x, color=colors)
        style = {"va": "center", "fontsize": 8, **PLAIN}
        for left, middle, name in zip(x, y, self.names, strict=True):
            ax.text(left + 0.01, middle, name, **style)
        for left, top, unit in zip(self.x[:, 0], self.y[:, 0], units, strict=True):
            ax.text(left, top - 1, f"Unit {unit}", weight="bold", **style)
        ax.set(xlim=(0, math.ceil(x.max())), ylim=(y.max() + 1, -1))
        ax.set(xticks=[], yticks=[], frame_on=False)
        ax.set_xlabel("Strongest weights: red turns a unit on, and blue off")
        return bars


def _shortened(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"
