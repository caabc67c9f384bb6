"""Axes, and text that matplotlib must not read as maths."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.sparse import sparray, spmatrix

Matrix: TypeAlias = ArrayLike | sparray | spmatrix

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
INCHES_PER_LINE, INCHES_PER_LETTER = 0.18, 0.07


class Display:
    """The base of every display."""

    ax_: Axes
    figure_: Figure

    def _open(self, ax: Axes | None, size: tuple[float, float] | None = None) -> Axes:
        """Set ``ax_`` and ``figure_``, with a new figure unless there are axes."""
        if ax is None:
            _, ax = pyplot.subplots(figsize=size, layout="constrained")
        elif not isinstance(ax, Axes):
            raise TypeError(f"ax must be one matplotlib Axes; got {ax!r}.")
        self.ax_, self.figure_ = ax, ax.figure.figure
        return ax


def count_ticks(axis: Axis, label: str) -> None:
    whole = MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    axis.set_major_locator(whole)
    axis.set_label_text(label)


def name_ticks(
    axis: Axis, places: ArrayLike, names: Iterable[object], **style: Any
) -> None:
    axis.set_ticks(places, [str(name) for name in names], **PLAIN, **style)


def shortened(value: object, n_letters: int) -> str:
    is_float = isinstance(value, float | np.floating)
    text = f"{value:.4g}" if is_float else " ".join(str(value).split())
    return text if len(text) <= n_letters else f"{text[: n_letters - 1]}…"
