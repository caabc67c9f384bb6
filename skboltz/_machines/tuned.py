"""A pretrained model, unrolled into a perceptron and tuned by backpropagation."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from .._backend import Array, Backend, backend_at_hand
from .._data.rows import Rows
from .._model.perceptron import Perceptron
from .base import BlockFunction, LayersFunction, Model
from .density import EnergyBased
from .state import Progress


@dataclass(frozen=True, kw_only=True)
class Tuned(Model):
    state: Progress[Perceptron]
    # It supplies any top-down input.
    pretrained: EnergyBased

    @classmethod
    def untrained(
        cls,
        pretrained: EnergyBased,
        n_outputs: int,
        seed: int,
        dtype: type[np.floating],
        stream: np.random.RandomState,
    ) -> "Tuned":
        """Put an output layer of zeros on the pretrained hidden layers."""
        hidden = pretrained.unrolled()
        output = np.zeros((pretrained.hidden_sizes[-1], n_outputs))
        weights, biases = [*hidden.weights, output], [*hidden.biases, output[:1]]
        state = Progress(Perceptron(weights, biases, hidden.top_down), seed)
        return cls(
            state=state,
            pretrained=pretrained,
            codec=pretrained.codec,
            dtype=dtype,
            history=[],
            stream=stream,
        )

    @property
    def upward_weights(self) -> list[Array]:
        return list(self.state.network.weights[:-1])

    def hidden_means(self, ops: Backend) -> LayersFunction:
        forward = self._forward(ops)
        return lambda visible: forward(visible)[:-1]

    def outputs(self, rows: Rows) -> Array:
        """Compute the field of the output layer."""

        def build(ops: Backend) -> BlockFunction:
            forward = self._forward(ops)
            return lambda visible: forward(visible)[-1]

        rows = self.codec.for_predicting(rows)
        return self.evaluate(rows, build, extra_width=2 * sum(self.hidden_sizes))

    def inputs(self, rows: Rows, device: str) -> Rows:
        """Mean-field costs more than an epoch, so it runs once, on labelled rows."""
        if not self.state.network.top_down:
            return rows
        ops, width = backend_at_hand(np.float32, device), self.state.network.n_inputs
        return rows.then(ops.on_numpy(self._with_top_down(ops)), width).kept()

    def _forward(self, ops: Backend) -> LayersFunction:
        forward = partial(self.state.network.converted(ops.borrow).forward, ops)
        if not self.state.network.top_down:
            return forward
        widen = self._with_top_down(ops)
        return lambda visible: forward(widen(visible))

    def _with_top_down(self, ops: Backend) -> BlockFunction:
        infer = self.pretrained.hidden_means(ops)
        return lambda visible: ops.xp.hstack([visible, *infer(visible)[1:]])
