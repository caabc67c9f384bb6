"""The stage that unrolls a pretrained model into perceptrons, and tunes them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from ..._backend import Array
from ..._data.codecs import Mixed
from ..._data.ordering import read_sample
from ..._machines.base import Figures
from ..._machines.density import EnergyBased
from ..._machines.state import Progress
from ..._machines.streams import draw_seed
from ..._machines.tuned import Tuned
from ..._model.perceptron import Perceptron
from ..learners.backpropagation import Backpropagation
from ..rectifying import standardized
from ..supervised import train_on_labels
from .base import Stage
from .on_labels import LabelledJob

_N_MEASURED_ROWS = 512
# A number is one input beside its many ramps, so its weights start larger.
_NUMBER_GAIN = 3
# A class that has no weight must still be possible.
_LEAST_SHARE = 1e-6
# Coding a table costs as much as an epoch, so up to this many values are coded once.
MOST_CODED = 2**26


@dataclass(frozen=True, kw_only=True)
class FineTune(Stage):
    """Tune a stack of perceptrons by backpropagation."""

    n_networks: int
    name: str = "fine-tuning"

    def shown(self) -> Figures:
        return super().shown() | {"n_networks": self.n_networks}

    def run(self, before: Tuned | EnergyBased, job: LabelledJob) -> Tuned:
        journal, streaming, options = job.journal, job.streaming, self.options
        rows = job.rows.few() if journal.is_interrupted else job.rows
        tuned = before if isinstance(before, Tuned) else self._start(before, job)
        start = tuned.state.having_counted(rows, add=streaming)

        def model(state: Progress[Perceptron]) -> Tuned:
            return replace(tuned, state=state, **job.fields(options))

        if journal.is_interrupted or not len(rows):
            return model(start)
        rows = tuned.inputs(rows, options.device)
        is_small = len(rows) * rows.n_features <= MOST_CODED
        # Mean-field costs more than an epoch, so it always runs once.
        if start.network.top_down or (job.codec.reads_tables and is_small):
            rows = rows.kept()
        learned = train_on_labels(
            start,
            partial(Backpropagation, state=start, targets=job.targets, options=options),
            rows,
            job.targets,
            options,
            journal.for_stage(None, model),
            streaming=streaming,
        )
        return model(learned)

    def _start(self, pretrained: EnergyBased, job: LabelledJob) -> Tuned:
        """Put an output layer that ignores the input on the pretrained layers."""
        seed, hidden = draw_seed(job.rng), pretrained.unrolled()
        bias = _blind_guess(job)
        output = np.zeros((pretrained.hidden_sizes[-1], bias.size))
        network = replace(
            hidden, weights=[*hidden.weights, output], biases=[*hidden.biases, bias]
        )

        def model(first: Perceptron, *others: Perceptron) -> Tuned:
            state = Progress(first.stacked_on(others), seed)
            return Tuned(
                state=state,
                pretrained=pretrained,
                is_class=job.targets.is_class,
                **job.fields(),
            )

        if not job.codec.reads_tables:
            return model(*[network] * self.n_networks)
        codec, rows = cast(Mixed, job.codec), job.all_rows or job.rows
        network, rng = _for_a_table(network, codec), np.random.default_rng(seed)
        inputs = model(network).inputs(rows, self.options.device)
        sample = read_sample(inputs, _N_MEASURED_ROWS, rng)
        members = [
            _member(network, codec, sample, rng, flips=index > 0)
            for index in range(self.n_networks)
        ]
        return model(*members)


def _blind_guess(job: LabelledJob) -> Array:
    """Get the best output that is the same for all rows; one chunk cannot tell it."""
    rows, size = job.rows, job.targets.table.shape[1]
    if job.streaming or not job.targets.is_class:
        return np.zeros((1, size))
    counts = np.bincount(cast(Array, rows.labels), rows.weight, size + 1)[None, :-1]
    logs: Array = np.log(np.maximum(counts / counts.sum(), _LEAST_SHARE))
    return logs


def _for_a_table(network: Perceptron, codec: Mixed) -> Perceptron:
    """Rectify the units, and add a shortcut and a gate for each column."""
    owners = codec.unit_columns.astype(np.int64)
    for weights in network.top_down:
        owners = np.append(owners, np.full(len(weights), owners[-1] + 1))
    return replace(
        network,
        shortcut=[np.zeros((len(owners), network.biases[-1].size))],
        is_rectified=True,
        gates=[np.ones((1, owners[-1] + 1))],
        owners=owners,
    )


def _member(
    network: Perceptron,
    codec: Mixed,
    sample: Array,
    rng: np.random.Generator,
    *,
    flips: bool,
) -> Perceptron:
    """Draw what the pretrained model leaves open, so that members err differently.

    A scaled number takes the place of a unit that is always on, whose weights mean
    nothing. And an RBM is the same with any hidden unit's on and off swapped, but a
    rectified unit is not.
    """
    network = network.converted(lambda each: np.array(each, float))
    first, groups = network.weights[0], codec.units.groups
    is_number = groups.reach + 1 == groups.sizes[groups.owners]
    first[is_number] = rng.normal(0, _NUMBER_GAIN * first.std(), first[is_number].shape)
    for layer in range(flips * (len(network.weights) - 1)):
        signs = rng.choice([-1, 1], network.biases[layer].shape)
        for weights in network.weights[layer], *network.top_down[layer : layer + 1]:
            weights *= signs
        network.weights[layer + 1][...] *= signs.T
    hidden, _ = standardized(network.weights[:-1], sample, network.top_down)
    return replace(
        network,
        weights=[*hidden.weights, network.weights[-1]],
        biases=[*hidden.biases, network.biases[-1]],
        top_down=hidden.top_down,
    )
