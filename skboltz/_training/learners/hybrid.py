"""One update of an RBM over features and a label, on p(y | x), p(x, y) or both."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._backend import Array, Backend
from ..._data.targets import Targets
from ..._inference.label_posterior import LabelPosterior
from ..._machines.state import State
from ..optimizers import RunningAverage
from ..options import Options
from .contrastive import Update
from .dropout import draw_kept, dropped

# Added to the field of a hidden unit that is dropped.
_SILENCE = -1e4


class HybridUpdate(Update):
    """Follows ``discriminative * log p(y | x) + generative * log p(x, y)``.

    The layers are the features, the hidden units and the label. The generative term
    is `Update`'s, on the first rows of a batch, with missing labels drawn from their
    posterior. The discriminative one is exact, on the last rows, and joins the same
    products through the tables' extra rows.
    """

    n_members = 1

    def __init__(
        self,
        ops: Backend,
        state: State,
        options: Options,
        *,
        discriminative: bool,
        generative: float,
        has_unlabelled: bool,
    ) -> None:
        size, (_, n_hidden, n_classes) = options.batch_size, state.network.sizes
        self._supervised, self._discriminative = options, discriminative
        self._generative, self._has_unlabelled = generative, has_unlabelled
        options = replace(options, dropout=0.0)
        layers = [options, replace(options, sparsity_target=None)]
        n_extra = max(size, n_classes) if discriminative else 0
        super().__init__(ops, state, layers, n_extra=n_extra)
        self._one_hot = ops.copy(Targets.of_classes(n_classes).table)
        self._is_unlabelled = ops.copy(np.eye(n_classes + 1, 1, -n_classes))
        self._shares = ops.zeros(size, 1)
        self._rows = slice(2 * size, 3 * size)
        self._classes = slice(2 * size, 2 * size + n_classes)
        # The slopes of log p(y | x) by each row's label scores, and hidden field.
        self._errors = ops.zeros(size, n_classes)
        self._pulls = ops.zeros(size, n_hidden)
        self.average = None
        if options.early_stopping:
            self.average = RunningAverage(ops, self.parameters)

    def outputs(self, parameters: Sequence[Array], rows: Array) -> Array:
        """Compute the label's scores under these parameters."""
        new = dict(zip(map(id, self.parameters), parameters, strict=True))
        network = self.network.converted(lambda each: new.get(id(each), each))
        field = network.field_above(self.ops, rows)
        return LabelPosterior(self.ops, network, field).scores

    def get_ready(self, n_rows: int) -> None:
        super().get_ready(n_rows)
        self._signs *= self._generative
        self._shares[...] = 0
        self._shares[:n_rows] = 1 / n_rows

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        size, (codes,) = self._options.batch_size, labels
        if self._discriminative:
            self._discriminate(source, batch[-size:], codes[-size:])
        if self._generative:
            self._refresh_layouts()
            self._observe(source, batch[:size], codes[:size])
            self._run_chains()
        self._move_offsets()
        self._ascend(rate)
        if self.average is not None:
            self.average.follow()

    def _observe(self, source: Array, batch: Array, codes: Array) -> None:
        ops, network, (visible, hidden, label) = self.ops, self.network, self._data
        ops.take(visible, source, batch)
        network.units[0].observe(ops, visible)
        ops.take(label, self._one_hot, codes)
        field = network.field_above(ops, visible)
        if self._has_unlabelled:
            guess, is_open = ops.zeros(*label.shape), ops.zeros(len(label), 1)
            scores = LabelPosterior(ops, network, field).scores
            ops.activate_softmax(scores, sample=guess)
            ops.take(is_open, self._is_unlabelled, codes)
            ops.multiply_add(label, guess, is_open, label)
        ops.matmul(hidden, label, network.weights[1].T, field)
        ops.activate(hidden, mean=hidden)

    def _discriminate(self, source: Array, batch: Array, codes: Array) -> None:
        ops, options, errors = self.ops, self._supervised, self._errors
        visible = self._tables[0][self._rows]
        ops.take(visible, source, batch)
        if options.input_dropout:
            ops.multiply_add(visible, dropped(ops, visible, options.input_dropout), 1.0)
        field, gain = self.network.field_above(ops, visible), 1 / (1 - options.dropout)
        if not self._generative:  # The offsets still need the hidden means.
            ops.activate(field, mean=self._data[1])
            ops.take(self._data[2], self._one_hot, codes)
        if options.dropout:
            silence = draw_kept(ops, field, options.dropout)
            ops.multiply_add(silence, silence, -_SILENCE, _SILENCE)
            ops.multiply_add(field, field, 1.0, silence)
        posterior = LabelPosterior(ops, self.network, field, gain)
        chances, shares = (ops.zeros(*errors.shape) for _ in range(2))
        ops.activate_softmax(posterior.scores, mean=chances)
        ops.take(errors, self._one_hot, codes)
        ops.multiply_add(errors, chances, -1.0, errors)
        ops.multiply_add(errors, errors, self._shares)
        ops.multiply_add(shares, errors, gain)
        posterior.mix_means(self._pulls, shares, self._tables[1][self._classes])

    def _add_extra_slopes(self, slopes: Sequence[Array]) -> None:
        if self._discriminative:
            ones = self.ops.copy(np.ones(len(self._errors)))
            self.ops.matmul(slopes[1], ones, self._pulls, slopes[1])
            self.ops.matmul(slopes[2], ones, self._errors, slopes[2])

    def _sign_extra_rows(self, below: int, signed: Array) -> None:
        if not self._discriminative:
            return
        if below == 0:
            self.ops.multiply_add(signed[self._rows], self._pulls, 1.0)
        else:
            centring = -1.0 if self._options.center else 0.0
            classes = signed[self._classes]
            self.ops.multiply_add(
                classes, self.offsets[2], centring, self._one_hot[:-1]
            )
