"""The course of training."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from matplotlib.axes import Axes
from sklearn.base import BaseEstimator

from .._checks import check_choice
from .._estimators.common.subject import find_subject
from ._canvas import PLAIN, Display, count_ticks

Epoch = Mapping[str, Any]


class HistoryDisplay(Display):
    """One figure from ``history_`` against the epoch, with a line for each stage.

    Parameters
    ----------
    history : list of dict
        As in a model's ``history_``: each has ``epoch``, and perhaps ``stage``.

    Attributes
    ----------
    lines_ : list of matplotlib Line2D
        One for each stage that has the metric.
    ax_ : matplotlib Axes
        The axes that hold them.
    figure_ : matplotlib Figure
        The figure that holds those.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import DBNTransformer
    >>> from skboltz.plotting import HistoryDisplay
    >>> dbn = DBNTransformer((32, 16), n_iter=5, random_state=0)
    >>> display = HistoryDisplay.from_estimator(dbn.fit(load_digits().data / 16))
    >>> [line.get_label() for line in display.lines_]
    ['layer 1', 'layer 2']
    """

    def __init__(self, history: Sequence[Epoch]) -> None:
        self.history = history

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        *,
        metric: str = "auto",
        stage: str | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a model's training history.

        Parameters
        ----------
        estimator : estimator
            A fitted model. Of a Pipeline or a search, the last skboltz step is drawn.
            A `~skboltz.GenerativeBayesClassifier` has a stage for each class.
        metric : str, default="auto"
            A key of the history. "auto" is the first that the last stage has of
            "validation_score", "loss", "pseudo_likelihood" and "reconstruction_error".
        stage : str, default=None
            One stage to draw, such as "layer 2"; by default all that have the metric.
            Stages model different data, so their levels do not compare.
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.

        Returns
        -------
        display : HistoryDisplay
        """
        history = list(find_subject(estimator).model.history_)
        return cls(history).plot(ax, metric=metric, stage=stage)

    def plot(
        self, ax: Axes | None = None, *, metric: str = "auto", stage: str | None = None
    ) -> Self:
        """Draw the history.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default in a new figure.
        metric : str, default="auto"
            As in `from_estimator`.
        stage : str, default=None
            As in `from_estimator`.

        Returns
        -------
        display : HistoryDisplay
        """
        epochs = _check_epochs(self.history, stage)
        metric = _check_metric(metric, epochs)
        curves: dict[str, dict[int, float]] = {}
        for each in epochs:
            if metric in each:
                curve = curves.setdefault(each.get("stage", ""), {})
                curve[each["epoch"]] = each[metric]

        ax, self.lines_ = self._open(ax), []
        for name, curve in curves.items():
            marker = "o" if len(curve) == 1 else ""  # A line needs two points.
            x, y = zip(*curve.items(), strict=True)
            self.lines_ += ax.plot(x, y, marker=marker, label=name)
        count_ticks(ax.xaxis, "Epoch")
        ax.set_ylabel(metric.replace("_", " ").capitalize(), **PLAIN)
        if any(curves):
            for text in ax.legend(ncols=1 + (len(curves) - 1) // 6).get_texts():
                text.set(**PLAIN)
        return self


def _check_epochs(history: Sequence[Epoch], stage: str | None) -> Sequence[Epoch]:
    if not all(isinstance(each, Mapping) and "epoch" in each for each in history):
        raise TypeError("history must be a list of dicts that each have an 'epoch'.")
    if not history:
        raise ValueError("The history is empty: skboltz has trained no epoch of this.")
    if stage is None:
        return history
    stages = dict.fromkeys(each["stage"] for each in history if "stage" in each)
    if not stages:
        raise ValueError(f"stage is {stage!r}, but this history has no stages.")
    check_choice(stage, "stage", list(stages))
    return [each for each in history if each.get("stage") == stage]


def _check_metric(metric: str, epochs: Sequence[Epoch]) -> str:
    if metric == "auto":
        best = "validation_score", "loss", "pseudo_likelihood", "reconstruction_error"
        metric = next((name for name in best if name in epochs[-1]), metric)
    keys = {key for each in epochs for key in each} - {"stage", "epoch"}
    return check_choice(metric, "metric", sorted(keys))
