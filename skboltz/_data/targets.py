"""What supervised training aims at, and how far it is from that."""

from collections.abc import Callable
from typing import NamedTuple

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
