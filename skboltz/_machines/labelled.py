"""An RBM over features and a label."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Backend
from .._data.codecs.drawing import draw_cells
from .._data.rows import Rows
from .._inference.label_posterior import LabelPosterior, log_marginal
from .._inference.sampling import draw_rows
from .._model.network import Network
from .base import BlockFunction, LayersFunction
from .misfit import find_misfit_of_classes
from .undirected import Undirected


@dataclass(frozen=True, kw_only=True)
class Labelled(Undirected):
    """Its layers are the features, the hidden units and the label."""

    # The labelled rows seen in each class, by weight.
    counts: Array

    takes_sparse = False
    remedy = (
        "For samples and likelihoods, use GenerativeBayesClassifier, or "
        "objective='generative' with more n_gibbs_steps."
    )

    @property
    def upward_weights(self) -> list[Array]:
        return [self.network.weights[0]]

    @property
    def shares(self) -> Array:
        return class_shares(self.counts)

    def hidden_means(self, ops: Backend) -> LayersFunction:
        network = self.network.lent_to(ops)

        def infer(visible: Array) -> list[Array]:
            found = LabelPosterior(ops, network, network.field_above(ops, visible))
            means = ops.zeros(len(visible), network.sizes[1])
            ops.activate_softmax(found.scores, mean=found.scores)
            found.mix_means(means, found.scores)
            return [means]

        return infer

    def outputs(self, rows: Rows) -> Array:
        """Compute log p(x, y), but for terms that all classes share."""

        def build(ops: Backend) -> BlockFunction:
            net = self.network.lent_to(ops)
            return lambda x: LabelPosterior(ops, net, net.field_above(ops, x)).scores

        return self.evaluate(rows, build, extra_width=2 * self.hidden_sizes[0])

    def numerator(self, ops: Backend) -> BlockFunction:
        return partial(log_marginal, ops, self.network.lent_to(ops))

    def sample_classes(
        self, codes: Array, rng: np.random.Generator, n_steps: int
    ) -> tuple[Any, str | None]:
        """Draw a row of each class in ``codes``; also name any misfit of p(x | y)."""
        ops, rbm = self.backend(), self.network.bottom()
        ops.seed(rng)
        by_class: list[Network] = [  # A fixed label only shifts the hidden biases.
            replace(rbm, biases=[rbm.biases[0], rbm.biases[1] + shift])
            for shift in self.network.weights[1].T
        ]

        def draw(code: int, n_rows: int, *_: Array | None) -> Array:
            states: Array = np.empty((n_rows, rbm.sizes[0]), self.dtype)
            draw_rows(ops, by_class[code], self.state.path_rates()[:2], states, n_steps)
            return states

        dtype = np.float64 if self.codec.reads_tables else self.dtype
        X: Array = np.empty((len(codes), len(self.codec.spans)), dtype)
        for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
            X[codes == code] = draw_cells(self.codec, partial(draw, code), count, rng)
        misfit = find_misfit_of_classes(ops, self.state, by_class, self.shares)
        return self.codec.present(X), misfit


def class_shares(counts: Array) -> Array:
    """Get the classes' shares; before any label is seen they are even."""
    counts = counts if counts.any() else counts + 1
    shares: Array = counts / counts.sum()
    return shares
