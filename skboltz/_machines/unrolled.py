"""A stack of RBMs, unrolled into an autoencoder."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._backend import Array, Backend
from .._data.linear_code import LinearCode
from .._data.rows import Rows
from .._model.perceptron import Autoencoder
from .._model.units import Units
from .base import BlockFunction, LayersFunction, Model
from .state import Progress


@dataclass(frozen=True, kw_only=True)
class Unrolled(Model):
    """Its hidden layers are the encoder's, of which the last is the code."""

    state: Progress[Autoencoder]
    linear: LinearCode

    @property
    def upward_weights(self) -> list[Array]:
        return list(self.state.network.encoder.weights)

    def filter_names(self, names: Sequence[str] | None) -> Sequence[str] | None:
        return self.linear.names(names)

    def readable(self, filters: Array) -> Array:
        return filters

    def hidden_means(self, ops: Backend) -> LayersFunction:
        return partial(self.state.network.encoder.converted(ops.borrow).forward, ops)

    def reconstruction(self, codes: Rows) -> Array:
        """Decode to cells in the input's units."""

        def build(ops: Backend) -> BlockFunction:
            network = self.state.network.converted(ops.borrow)
            return partial(
                _decoded, ops, network, self.linear.units.converted(ops.copy)
            )

        means = self.evaluate(codes, build, extra_width=self.linear.width)
        return self.linear.decode(means)

    def errors(self, rows: Rows) -> Array:
        def build(ops: Backend) -> BlockFunction:
            network = self.state.network.converted(ops.borrow)
            return squared_errors(ops, network, self.linear.units)

        extra = sum(self.hidden_sizes) + self.linear.width
        return self.evaluate(self.linear.rows(rows), build, extra_width=extra)

    def _coded(self, rows: Rows, passthrough: bool = False) -> Rows:
        return self.linear.rows(rows)


def squared_errors(ops: Backend, network: Autoencoder, units: Units) -> BlockFunction:
    """Build the function from rows to the sum of each one's squared errors."""
    units = units.converted(ops.copy)

    def errors(rows: Array) -> Array:
        means = _decoded(ops, network, units, network.encoder.forward(ops, rows)[-1])
        total: Array = ((means - rows) ** 2).sum(axis=1)
        return total

    return errors


def mean_error(errors: BlockFunction, rows: Rows) -> float:
    total = 0.0
    for block, weight in rows.weighted_blocks(np.float32):
        total += np.sum(
            errors(block) * (1.0 if weight is None else weight), dtype=float
        )
    return float(total / rows.total_weight)


def _decoded(ops: Backend, network: Autoencoder, units: Units, codes: Array) -> Array:
    means = network.decoder.forward(ops, codes)[-1]
    units.activate(ops, means, mean=means)
    return means
