"""Greedy pretraining: each RBM learns from the means of the one below."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .._backend import Array, backend_at_hand
from .._data.ordering import is_grey
from .._data.rows import Rows
from .._inference.mean_field import hidden_means
from .._machines.state import State
from .._model.network import Network
from .._model.units import BinaryUnits
from .defaults import resolve_pretraining
from .generative import train
from .loop.journal import Journal
from .options import Options
from .starts import initial_state

Layer = TypeVar("Layer")


class _Encoder:
    """An RBM's hidden means, on a backend that each process makes for itself."""

    def __init__(self, rbm: Network, device: str) -> None:
        self._rbm, self._device = rbm, device

    def __reduce__(self) -> tuple[Any, ...]:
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


def train_layers(
    rows: Rows,
    layers: Sequence[Options],
    journal: Journal,
    train_layer: Callable[[Sequence[Layer], Rows, str], Layer],
    network_of: Callable[[Layer], Network],
) -> list[Layer]:
    """Call ``train_layer`` with the layers so far, their top means, and a stage."""
    trained: list[Layer] = []

    def train_next(below: Rows) -> tuple[Layer, Rows]:
        rows = below.few() if journal.is_interrupted else below
        if trained:
            rows = encoded(rows, network_of(trained[-1]), layers[len(trained)].device)
        return train_layer(trained, rows, f"layer {len(trained) + 1}"), rows

    for _ in layers:
        layer, rows = journal.see_through(partial(train_next, rows))
        trained.append(layer)
    return trained


def pretrain_dbm(
    rows: Rows,
    sizes: Sequence[int],
    layers: Sequence[Options],
    rng: np.random.Generator,
    journal: Journal,
    *,
    streaming: bool,
) -> State:
    """Train a stack of RBMs whose weights can be joined into a DBM.

    An inner layer of a DBM hears two neighbours, but in an RBM only one. Doubling
    that input lets the two RBMs around the layer each supply half of its field.
    """
    gains = list(pairwise([1.0, *[2.0] * (len(sizes) - 1), 1.0]))
    grey = is_grey(rows)

    def pretrain(below: Sequence[State], rows: Rows, stage: str) -> State:
        index, options = len(below), layers[len(below)]
        seed = int(rng.integers(2**31))
        state = initial_state(rows, sizes[index], seed, gains[index])
        if options.algorithm == "pt" and len(sizes) > 1:
            # A gain has no energy to temper.
            options = replace(options, algorithm="pcd")
        options = resolve_pretraining(options, state, streaming, grey)
        return train(
            state, rows, [options], journal.for_stage(stage), streaming=streaming
        )

    rbms = train_layers(rows, layers, journal, pretrain, lambda state: state.network)
    return join_rbms(rbms, int(rng.integers(2**31)))


def join_rbms(rbms: Sequence[State], seed: int) -> State:
    biases = [rbms[0].network.biases[0]]
    for lower, upper in pairwise(rbms):
        biases.append(lower.network.biases[1] + upper.network.biases[0])
    biases.append(rbms[-1].network.biases[1])
    return State(
        Network(
            [rbm.network.weights[0] for rbm in rbms],
            biases,
            [rbms[0].network.units[0], *[BinaryUnits()] * len(rbms)],
        ),
        seed,
        offsets=[rbms[0].offsets[0], *(rbm.offsets[1] for rbm in rbms)],
        chains=[rbms[0].chains[0], *(rbm.chains[1] for rbm in rbms)],
        n_rows=rbms[0].n_rows,
        total_weight=rbms[0].total_weight,
    )
