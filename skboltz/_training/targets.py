"""What supervised training aims at, and how far it is from that."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning

from .._backend import Array
from .._data.rows import Rows, blocks
from .._messages import warn
from .options import Options

_STILL, _RUINED = 1e-6, 1.5


class Targets(NamedTuple):
    """A row's label picks its target from ``table``: one-hot, or standard values."""

    table: Array
    is_class: bool

    @classmethod
    def of_classes(cls, n_classes: int) -> "Targets":
        """Give the label ``n_classes``, which marks a row as unlabelled, all zeros."""
        return cls(np.eye(n_classes + 1, n_classes, dtype=np.float32), True)

    def mean_loss(self, outputs: Callable[[Array], Array], rows: Rows) -> float:
        """Average the log loss, or half the squared error, over weighted rows."""
        assert rows.weight is not None
        assert rows.labels is not None
        index, total = np.flatnonzero(rows.weight), 0.0
        for part in blocks(len(index), 4 * rows.width):
            picks = index[part]
            found = outputs(rows.read(picks)).astype(np.float64)
            wanted = self.table[rows.labels[picks]]
            if self.is_class:
                losses = -(wanted * log_softmax(found, axis=1)).sum(axis=1)
            else:
                losses = np.square(wanted - found).sum(axis=1) / 2
            total += np.sum(rows.weight[picks] * losses)
        return float(total / rows.total_weight)

    def warn_if_collapsed(
        self, outputs: Callable[[Array], Array], rows: Rows, options: Options
    ) -> None:
        """Compare a trained model with one that ignores its input."""
        assert rows.weight is not None
        assert rows.labels is not None
        index, n_outputs = np.flatnonzero(rows.weight), self.table.shape[1]
        inputs, wanted = rows.read(index), self.table[rows.labels[index]]
        if min(np.ptp(each, axis=0).max() for each in (inputs, wanted)) < _STILL:
            return  # There was nothing to learn.
        found = outputs(inputs)
        blind = self.mean_loss(lambda each: np.zeros((len(each), n_outputs)), rows)
        if self.mean_loss(outputs, rows) > _RUINED * blind:
            symptom = "the model is far worse than a blind guess"
        elif np.ptp(found - found[:, :1] * self.is_class, axis=0).max() < _STILL:
            symptom = "the output is the same for all rows"
        else:
            return
        decay = ", or less l2_decay" if options.l2_decay else ""
        warn(
            f"Training collapsed: {symptom}. Try a lower learning_rate (now "
            f"{options.learning_rate:g}){decay}.",
            ConvergenceWarning,
        )
