"""Generative fine-tuning of a DBN: wake-sleep under a top RBM that keeps training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._backend import Anchor, Array, Backend
from ..._inference.gibbs import sample_above
from ..._machines.state import Progress, State
from ..._model.network import Network
from ..._model.units import Batch
from ..options import Options
from .base import Learner
from .contrastive import Update


@dataclass(frozen=True)
class Untied:
    """A DBN's top RBM, and each layer below it as one network a direction.

    ``up`` is read for its weights and upper bias, ``down`` for its weights, lower bias
    and lower units. ``offsets`` has the mean state of each layer under the top one.
    """

    up: Sequence[Network]
    down: Sequence[Network]
    top: State
    offsets: Sequence[Array]


class UpDown(Learner):
    """Each direction learns to undo what the other has just drawn."""

    def __init__(self, ops: Backend, dbn: Untied, options: Options) -> None:
        self.ops, self._size = ops, options.batch_size
        self.up = [layer.copy_to(ops) for layer in dbn.up]
        self.down = [layer.flipped().copy_to(ops) for layer in dbn.down]
        self.top = Update(ops, dbn.top, [options])
        self.optimizer = optimizer = self.top.optimizer
        self._offsets = list(map(ops.copy, dbn.offsets))
        self._shares = ops.zeros(self._size, 1)
        self._all_rows = ops.load(np.arange(self._size, dtype=np.int64))
        decay = options.l1_decay, options.l2_decay
        self._rules = {
            id(values): optimizer.rule(f"untied {index} {kind}", values, *penalty)
            for index, layer in enumerate([*self.up, *self.down])
            for kind, values, penalty in [
                ("weights", layer.weights[0], decay),
                ("bias", layer.biases[1], ()),
                *(("units", each, ()) for each in layer.units[1].parameters),
            ]
        }

    @property
    def parameters(self) -> list[Array]:
        layers = [*self.up, *self.down, self.top.network]
        return [each for layer in layers for each in layer.parameters]

    @property
    def shared(self) -> list[Array]:
        layers = [*self.up, *self.down]
        return [each for layer in layers for each in layer.parameters] + self.top.shared

    @property
    def private(self) -> list[Array]:
        return self.top.private

    def constrain(self) -> None:
        for layer in *self.up, *self.down:
            layer.constrain(self.ops)

    def export(self, start: Progress[Untied]) -> Progress[Untied]:
        up = [layer.converted(self.ops.fetch) for layer in self.up]
        down = [layer.converted(self.ops.fetch).flipped() for layer in self.down]
        top = self.top.export(start.network.top)
        return replace(start, network=replace(start.network, up=up, down=down, top=top))

    def get_ready(self, n_rows: int) -> None:
        self.top.get_ready(n_rows)
        self._shares[...] = 0
        self._shares[:n_rows] = 1 / n_rows

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        ops = self.ops
        wake = [ops.zeros(self._size, self.up[0].sizes[0])]
        ops.take(wake[0], source, batch)
        self.up[0].units[0].observe(ops, wake[0])
        for layer in self.up:
            wake.append(sample_above(ops, layer, wake[-1]))
        self.top(wake[-1], self._all_rows, rate)

        dream = [self.top.chains[0]]
        for layer in reversed(self.down):
            dream.insert(0, sample_above(ops, layer, dream[0]))
        for index, (up, down) in enumerate(zip(self.up, self.down, strict=True)):
            below, above = self._offsets[index : index + 2]
            self._teach(down, wake[index + 1], wake[index], above, rate)
            self._teach(up, dream[index], dream[index + 1], below, rate)

    def _teach(
        self, layer: Network, inputs: Array, wanted: Array, offset: Array, rate: Array
    ) -> None:
        """Step along the centred gradient of log p(wanted | inputs): the delta rule."""
        ops, size, units, rules = self.ops, self._size, layer.units[1], self._rules
        (weights,), (_, bias) = layer.weights, layer.biases
        field = layer.field_above(ops, inputs)
        # A last row each centres the inputs and leaves them sparse, as in `Update`.
        table, signed = (ops.zeros(size + 1, each) for each in layer.sizes)
        error, slope = signed[:-1], ops.zeros(*bias.shape)
        units.activate(ops, field, mean=error)
        ops.multiply_add(error, error, -1.0, wanted)
        ops.multiply_add(error, error, self._shares)
        ops.matmul(slope, ops.copy(np.ones(size)), error)
        ops.multiply_add(table[:-1], inputs, 1.0)
        ops.multiply_add(table[-1:], offset, 1.0)
        ops.multiply_add(signed[-1:], slope, -1.0)
        for values in units.parameters:  # A precision compares the data with draws.
            both, signs = ops.zeros(2 * size, layer.sizes[1]), ops.zeros(2 * size, 1)
            ops.multiply_add(both[:size], wanted, 1.0)
            units.activate(ops, field, sample=both[size:])
            ops.multiply_add(signs[:size], self._shares, 1.0)
            ops.multiply_add(signs[size:], self._shares, -1.0)
            units.ascend(ops, Batch(both, signs, bias), bias, rate, rules[id(values)])
        anchors = (
            Anchor(offset, ops.zeros(*offset.shape)),
            Anchor(ops.zeros(*bias.shape), bias),
        )
        ops.ascend(weights, table, signed, rate, rules[id(weights)], anchors)
        ops.ascend(bias, ops.copy(np.ones(1)), slope, rate, rules[id(bias)])
