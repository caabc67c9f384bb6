"""The exact posterior of a label, in a network of features, hidden units and label."""

from collections.abc import Iterator

import numpy as np
from scipy.special import logsumexp

from .._backend import Array, Backend
from .._model.network import Network


class LabelPosterior:
    """Sums the hidden layer out, once for each class, given its ``field`` from below.

    ``gain`` scales that sum, which makes up for units that dropout has silenced.
    """

    def __init__(
        self, ops: Backend, network: Network, field: Array, gain: float = 1.0
    ) -> None:
        self._ops, self._field, n_classes = ops, field, network.sizes[2]
        self._class_rows = ops.zeros(n_classes, network.sizes[1])
        ops.matmul(self._class_rows, ops.copy(np.eye(n_classes)), network.weights[1].T)
        # log p(x, y), but for terms that all classes share.
        self.scores = scores = ops.zeros(len(field), n_classes)
        for code, total in self._fields():
            ops.sum_softplus(scores[:, code : code + 1], total)
        ops.multiply_add(scores, scores, gain, network.biases[2])

    def mix_means(
        self, out: Array, shares: Array, by_class: Array | None = None
    ) -> None:
        """Sum the hidden means given each class, times each row's share for it.

        The sum over classes goes to ``out``, and that over rows to ``by_class``.
        """
        ops = self._ops
        for code, means in self._fields():
            share = shares[:, code : code + 1]
            ops.activate(means, mean=means)
            ops.multiply_add(out, means, share, out if code else 0.0)
            if by_class is not None:
                ops.matmul(by_class[code : code + 1], share.T, means)

    def _fields(self) -> Iterator[tuple[int, Array]]:
        total = self._ops.zeros(*self._field.shape)
        for code in range(len(self._class_rows)):
            row = self._class_rows[code : code + 1]
            self._ops.multiply_add(total, self._field, 1.0, row)
            yield code, total


def log_marginal(ops: Backend, network: Network, visible: Array) -> Array:
    """Compute ``log p(x) + log Z``, with the hidden units and the label summed out."""
    scores = LabelPosterior(ops, network, network.field_above(ops, visible)).scores
    total: Array = network.harmony(ops, [visible]) + logsumexp(scores, axis=1)
    return total
