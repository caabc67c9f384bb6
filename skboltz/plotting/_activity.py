"""How much hidden units move."""

from typing import Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from .._estimators.common.subject import find_subject
from ._canvas import Display, Matrix, count_ticks

# A unit that stays this near to 0, or to 1, on every row says nothing about the rows.
_MARGIN = 0.05


class ActivityDisplay(Display):
    """Each hidden unit's mean and range over some rows, sorted by the mean.

    A useful unit spans much of [0, 1]. A dead one is under 0.05 on every row, and a
    saturated one over 0.95. A thin band between those marks units with tiny weights.

    Parameters
    ----------
    activities : array-like of shape (n_samples, n_units)
        The probability that each unit is on, for each row.

    Attributes
    ----------
    dead_ : ndarray of int
        The indices of the dead units.
    saturated_ : ndarray of int
        The indices of the saturated units.
    line_ : matplotlib Line2D
        The sorted means.
    ax_ : matplotlib Axes
        The axes that hold it.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import BernoulliRBM
    >>> from skboltz.plotting import ActivityDisplay
    >>> X = load_digits().data / 16
    >>> rbm = BernoulliRBM(16, n_iter=5, random_state=0).fit(X)
    >>> display = ActivityDisplay.from_estimator(rbm, X)
    >>> len(display.dead_), len(display.saturated_)
    (0, 0)
    """

    def __init__(self, activities: ArrayLike) -> None:
        self.activities = activities

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Matrix,
        *,
        layer: int = 1,
        ax: Axes | None = None,
    ) -> Self:
        """Draw the activity of one hidden layer.

        Parameters
        ----------
        estimator : estimator
            A fitted model with hidden units. Of a Pipeline or a search, the last
            skboltz step is drawn.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows as ``estimator`` takes them. With few rows, a unit that is seldom on
            looks dead; a few thousand are enough.
        layer : int, default=1
            The hidden layer, counted from the input.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : ActivityDisplay
        """
        return cls(find_subject(estimator).hidden_means(X, layer)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the activity.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : ActivityDisplay
        """
        activities = check_array(self.activities, input_name="activities")
        low, high = activities.min(axis=0), activities.max(axis=0)
        if low.min() < 0 or high.max() > 1:
            raise ValueError(
                "activities must be probabilities, but they range from "
                f"{low.min():g} to {high.max():g}."
            )
        self.dead_ = np.flatnonzero(high < _MARGIN)
        self.saturated_ = np.flatnonzero(low > 1 - _MARGIN)

        ax, means = self._open(ax), activities.mean(axis=0)
        order = np.argsort(means, kind="stable")
        edges, ranks = np.arange(len(order) + 1) - 0.5, np.argsort(order)
        for label, tail, alpha in [("All rows", 0, 0.15), ("Middle 80%", 0.1, 0.35)]:
            bottom, top = np.quantile(activities, [tail, 1 - tail], axis=0)[:, order]
            band = ax.stairs(top, edges, baseline=bottom, fill=True, label=label)
            band.set(color="tab:blue", alpha=alpha, linewidth=0)
        (self.line_,) = ax.plot(means[order], color="navy", label="Mean")
        for units, marker, color, name in [
            (self.dead_, "v", "black", "Dead"),
            (self.saturated_, "^", "tab:red", "Saturated"),
        ]:
            label = f"{name}: {len(units)}"
            ax.plot(ranks[units], means[units], marker, color=color, label=label)
        count_ticks(ax.xaxis, "Hidden units, by mean activity")
        ax.set_ylabel("Probability of being on")
        # The bands can fill all of [0, 1], so the legend gets room above them.
        ax.set(xlim=edges[[0, -1]], ylim=(-0.03, 1.25), yticks=np.linspace(0, 1, 6))
        ax.legend(loc="upper center", ncols=3, fontsize="small", frameon=False)
        return self
