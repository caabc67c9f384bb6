"""Each unit's strongest weights as named bars, in a grid of panels on one Axes."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import BarContainer

from .._backend import Array
from ._canvas import PLAIN

_N_BARS, _N_LOWEST, _MOST_LETTERS, _MOST_PANELS_WIDE = 10, 3, 32, 8
# A panel is 1 wide, and its bars start this far in.
_MARGIN, _LONGEST_BAR = 0.04, 0.88
_INCHES_PER_LINE, _INCHES_PER_LETTER = 0.17, 0.068
_ON, _OFF = "#f4a582", "#92c5de"


def figure_size(filters: Array, names: Sequence[str]) -> tuple[float, float]:
    wide, lines = _layout(filters)
    longest = max(len(_shortened(names[each])) for each in _strongest(filters).flat)
    height = math.ceil(len(filters) / wide) * lines * _INCHES_PER_LINE
    return wide * (0.35 + _INCHES_PER_LETTER * max(longest, 14)), height + 0.5


def draw_bars(ax: Axes, filters: Array, names: Sequence[str]) -> BarContainer:
    """``filters`` are scaled to [-1, 1]."""
    (wide, lines), order = _layout(filters), _strongest(filters)
    units, ranks = np.indices(order.shape).reshape(2, -1)
    weights = np.nan_to_num(filters[units, order.ravel()])
    x, y = units % wide + _MARGIN, units // wide * lines + 1 + ranks
    colors = np.where(weights > 0, _ON, _OFF)
    bars = ax.barh(y, _LONGEST_BAR * abs(weights), 0.85, x, color=colors)
    style = {"va": "center", "fontsize": 8, **PLAIN}
    for left, middle, column in zip(x, y, order.ravel(), strict=True):
        ax.text(left + 0.01, middle, _shortened(names[column]), **style)
    for unit, left, top in zip(
        *(each[ranks == 0] for each in (units, x, y)), strict=True
    ):
        ax.text(left, top - 1, f"Unit {unit}", weight="bold", **style)
    ax.set(xlim=(0, wide), ylim=(y.max() + 1, -1), xticks=[], yticks=[], frame_on=False)
    ax.set_xlabel("Strongest weights: red turns a unit on, and blue off")
    return bars


def _layout(filters: Array) -> tuple[int, int]:
    """Count the panels in a line of the grid, and the lines of text in a panel."""
    wide = min(
        math.ceil(math.sqrt(1.5 * len(filters))), _MOST_PANELS_WIDE, len(filters)
    )
    return wide, min(_N_BARS, filters.shape[1]) + 2


def _strongest(filters: Array) -> Array:
    """List what most turns each unit on, and then what most turns it off."""
    order = np.argsort(-np.nan_to_num(filters), axis=1, kind="stable")
    if order.shape[1] <= _N_BARS:
        return order
    return np.hstack([order[:, : _N_BARS - _N_LOWEST], order[:, -_N_LOWEST:]])


def _shortened(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"
