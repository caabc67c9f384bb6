"""A deep belief network: a directed sigmoid network under a top RBM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np

from .._backend import Array, Backend, Operand, backend_at_hand
from .._data.codecs import Codec
from .._data.rows import Rows, blocks
from .._evaluation.bounds import belief_bound
from .._evaluation.partition import LogPartition
from .._inference.gibbs import sample_above
from .._inference.mean_field import hidden_means, pass_down, pass_up
from .._model.network import Network
from .._model.perceptron import Perceptron
from .._model.units import BinaryUnits
from .base import BlockFunction, LayersFunction
from .density import EnergyBased, Way
from .misfit import find_misfit
from .state import State
from .undirected import Undirected


@dataclass(frozen=True, kw_only=True)
class Belief(EnergyBased):
    # The layers from the bottom up, and the ``random_state`` of each.
    rbms: list[Undirected]
    seeds: list[Any]
    # After up-down, the layers under the top one, as in `Untied`.
    recognition: Sequence[Network] = ()
    generative: Sequence[Network] = ()
    n_up_down_epochs: int = 0

    def with_codec(self, codec: Codec) -> Self:
        first, *others = self.rbms
        return replace(self, codec=codec, rbms=[first.with_codec(codec), *others])

    @property
    def up(self) -> list[Network]:
        tied = self.rbms[len(self.recognition) :]
        return [*self.recognition, *(rbm.network for rbm in tied)]

    @property
    def down(self) -> list[Network]:
        return [*self.generative, *self.up[len(self.generative) :]]

    @property
    def bottom(self) -> State:
        return self.rbms[0].state

    @property
    def upward_weights(self) -> list[Array]:
        return [each.weights[0] for each in self.up]

    @property
    def hidden_scaling(self) -> list[tuple[Array, float]]:
        return [rbm.state.hidden_scaling(self.hidden_variance)[0] for rbm in self.rbms]

    def hidden_means(self, ops: Backend) -> LayersFunction:
        return partial(pass_up, ops, _on(ops, self.up))

    def decoder(self, ops: Backend, depth: int) -> BlockFunction:
        return partial(pass_down, ops, _on(ops, self.down[:depth]))

    def numerator(self, ops: Backend) -> BlockFunction:
        return partial(belief_bound, ops, _on(ops, self.up), _on(ops, self.down))

    def log_partition(self, way: Way, rows: Rows | None = None) -> LogPartition:
        if rows is not None:
            rows = reduce(partial(encoded, device=self.device), self.up[:-1], rows)
        top = self.rbms[-1]
        top = replace(top, device=self.device, show_annealing=self.show_annealing)
        return top.log_partition(way, rows)

    def misfit(self, conditional: bool = False) -> str | None:
        first, top = self.rbms[0], self.rbms[-1]
        if conditional:
            return first.misfit()
        descent = [each.flipped() for each in self.down[-2::-1]]
        return find_misfit(self.backend, top.state, top.cache, descent, first.state)

    def draw(
        self,
        ops: Backend,
        out: Array,
        n_steps: int,
        given: Array | None,
        bias: Operand = 0.0,
    ) -> None:
        if given is not None or len(self.rbms) == 1:
            self.rbms[0].draw(ops, out, n_steps, given, bias)
            return
        descent = _on(ops, self.down[-2::-1])
        sizes = [rbm.network.sizes[0] for rbm in self.rbms]
        drawn = np.empty((len(out), sizes[-1]), np.uint8)
        self.rbms[-1].draw(ops, drawn, n_steps, None)
        for part in blocks(len(out), sum(sizes)):
            states = ops.copy(drawn[part])
            for layer in descent:
                states = sample_above(ops, layer.flipped(), states)
            out[part] = ops.fetch(states)

    def unrolled(self) -> Perceptron:
        return Perceptron(self.upward_weights, [each.biases[1] for each in self.up])


def _on(ops: Backend, layers: Sequence[Network]) -> list[Network]:
    return [each.lent_to(ops) for each in layers]


class _Encoder:
    """An RBM's hidden means, on a backend that each process makes for itself."""

    def __init__(self, rbm: Network, device: str) -> None:
        self._rbm, self._device = rbm, device

    def __reduce__(self) -> tuple[type, tuple[Network, str]]:
        return type(self), (self._rbm, self._device)

    @cached_property
    def _encode(self) -> Callable[[Array], Array]:
        ops = backend_at_hand(np.float32, self._device)
        rbm = self._rbm.copy_to(ops)
        return ops.on_numpy(lambda block: hidden_means(ops, rbm, block)[0])

    def __call__(self, block: Array) -> Array:
        return self._encode(block)


def encoded(rows: Rows, rbm: Network, device: str) -> Rows:
    """View the rows as an RBM's hidden means."""
    means = rows.then(_Encoder(rbm, device), rbm.sizes[1])
    return replace(means, units=BinaryUnits()).kept_if_small()
