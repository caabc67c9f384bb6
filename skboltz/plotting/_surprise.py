"""The odd cells of odd rows."""

from collections.abc import Sequence
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._backend import Array
from .._checks import check_count
from .._data.containers.libraries import Native
from .._data.containers.series import is_frame
from .._data.listing import row_labels
from .._estimators.common.subject import find_subject
from .._estimators.outliers import RBMOutlierDetector
from ._canvas import PLAIN, Display, Matrix, name_ticks

_MOST_LETTERS = 12


class SurpriseDisplay(Display):
    """Rows of a table, with each cell shaded by its surprise given the rest.

    Parameters
    ----------
    surprise : array-like of shape (n_rows, n_features)
        In nats, as `RBMOutlierDetector.explain` gives it.
    values : array-like of shape (n_rows, n_features), default=None
        What to write in the cells.
    expected : array-like of shape (n_rows, n_features), default=None
        Written in brackets, in the most surprising cell of each row.
    row_names, feature_names : sequence, default=None
        Labels for the axes.

    Attributes
    ----------
    im_ : matplotlib AxesImage
        The shades.
    ax_ : matplotlib Axes
        The axes that hold it.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skboltz.plotting import SurpriseDisplay
    >>> display = SurpriseDisplay([[0.2, 9.0]], values=[["cat", 40]]).plot()
    >>> [text.get_text() for text in display.ax_.texts]
    ['cat', '40']
    """

    im_: AxesImage

    def __init__(
        self,
        surprise: ArrayLike,
        *,
        values: ArrayLike | None = None,
        expected: ArrayLike | None = None,
        row_names: Sequence[object] | None = None,
        feature_names: Sequence[object] | None = None,
    ) -> None:
        self.surprise, self.values, self.expected = surprise, values, expected
        self.row_names, self.feature_names = row_names, feature_names

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Matrix,
        *,
        n_rows: int = 10,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the oddest rows of a table, with its index labels or else positions.

        Parameters
        ----------
        estimator : RBMOutlierDetector
            A fitted one, or a Pipeline that has one.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows as ``estimator`` takes them.
        n_rows : int, default=10
            The most to draw.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : SurpriseDisplay
        """
        subject, count = find_subject(estimator), check_count(n_rows, "n_rows")
        if not isinstance(detector := subject.model, RBMOutlierDetector):
            raise TypeError(
                f"estimator must be an RBMOutlierDetector; got {detector!r}."
            )
        table = subject.inputs(X)
        oddest = np.argsort(detector.score_samples(table), kind="stable")[:count]
        if is_frame(table):
            rows = nw.from_native(table, eager_only=True)[oddest.tolist()].to_native()
        else:
            rows = check_array(
                table, accept_sparse="csr", dtype=None, ensure_all_finite=False
            )[oddest]
            rows = rows.toarray() if hasattr(rows, "toarray") else rows
        surprise, expected = map(_objects, detector.explain(rows))
        names = getattr(detector, "feature_names_in_", None)
        return cls(
            surprise,
            values=_objects(rows),
            expected=expected,
            row_names=row_labels(table, oddest),
            feature_names=names,
        ).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the rows.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : SurpriseDisplay
        """
        surprise = check_array(self.surprise, input_name="surprise")
        n_rows, n_columns = surprise.shape
        ax = self._open(ax, (min(2 + 1.1 * n_columns, 30), 1.2 + 0.45 * n_rows))
        # One far value would leave all other cells white.
        top = np.median(surprise.max(axis=1))
        self.im_ = ax.imshow(surprise, cmap="Reds", vmin=0, vmax=top, aspect="auto")
        self.figure_.colorbar(self.im_, ax=ax, label="Surprise, in nats", extend="max")
        if self.values is not None:
            values = np.asarray(self.values, object)
            for (row, column), nats in np.ndenumerate(surprise):
                text = _short(values[row, column])
                if self.expected is not None and column == surprise[row].argmax():
                    text += (
                        f"\n({_short(np.asarray(self.expected, object)[row, column])})"
                    )
                color = "white" if nats > 0.6 * top else "black"
                ax.text(
                    column,
                    row,
                    text,
                    ha="center",
                    va="center",
                    color=color,
                    size=8,
                    **PLAIN,
                )
        for axis, names, count in (
            (ax.xaxis, self.feature_names, n_columns),
            (ax.yaxis, self.row_names, n_rows),
        ):
            name_ticks(axis, range(count), range(count) if names is None else names)
        ax.set_ylabel("Row")
        return self


def _objects(table: Native) -> Array:
    rows = nw.from_native(table).rows() if is_frame(table) else table
    return np.array(rows, object)


def _short(value: object) -> str:
    text = f"{value:.4g}" if isinstance(value, float | np.floating) else str(value)
    return text if len(text) <= _MOST_LETTERS else f"{text[: _MOST_LETTERS - 1]}…"
