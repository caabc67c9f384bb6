"""The odd cells of odd rows."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib.axes import Axes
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
from ._canvas import PLAIN, Display, Matrix, name_ticks, shortened

_MOST_LETTERS = 12


@dataclass(eq=False, repr=False)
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

    surprise: ArrayLike
    _: KW_ONLY
    values: ArrayLike | None = None
    expected: ArrayLike | None = None
    row_names: Sequence[object] | None = None
    feature_names: Sequence[object] | None = None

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
        display = cls(surprise, values=_objects(rows), expected=expected)
        display.row_names = row_labels(table, oddest)
        display.feature_names = getattr(detector, "feature_names_in_", None)
        return display.plot(ax)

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
        values, expected = (np.asarray(x, object) for x in (self.values, self.expected))
        style = {"ha": "center", "va": "center", "size": 8, **PLAIN}
        for (row, column), nats in np.ndenumerate(surprise) if values.ndim else ():
            text = shortened(values[row, column], _MOST_LETTERS)
            if expected.ndim and column == surprise[row].argmax():
                text += f"\n({shortened(expected[row, column], _MOST_LETTERS)})"
            ax.text(column, row, text, c="w" if nats > 0.6 * top else "k", **style)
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
