"""What supervised training aims at, and how far it is from that."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy.special import log_softmax

from .._backend import Array
from .rows import Rows, blocks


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
        return float(self.mean_losses(outputs, [rows])[0])

    def mean_losses(
        self, outputs: Callable[[Array], Array], views: Sequence[Rows]
    ) -> Array:
        """Do that for each member of a stack, on its own view of one table."""
        rows, labels = views[0], views[0].labels
        assert labels is not None
        index = [np.flatnonzero(cast(Array, each.weight)) for each in views]
        picks = np.zeros((len(views), max(map(len, index))), int)
        weight = np.zeros(picks.shape)
        for member, (view, own) in enumerate(zip(views, index, strict=True)):
            picks[member] = np.resize(own, picks.shape[1])
            weight[member, : len(own)] = (
                cast(Array, view.weight)[own] / view.total_weight
            )
        totals = np.zeros(len(views))
        for part in blocks(picks.shape[1], 4 * rows.width * len(views)):
            some = picks[:, part].ravel()
            found = outputs(rows.read(some)).astype(np.float64)
            wanted = self.table[labels[some]]
            if self.is_class:
                losses = -(wanted * log_softmax(found, axis=1)).sum(axis=1)
            else:
                losses = np.square(wanted - found).sum(axis=1) / 2
            totals += np.sum(weight[:, part] * losses.reshape(len(views), -1), axis=1)
        return totals
