"""An RBM over features and a label, and how it is trained."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._backend import Array, Backend
from .._data.rows import Rows
from .._data.targets import Targets
from .._inference.label_posterior import LabelPosterior, log_marginal
from .._inference.sampling import draw_rows
from .._model.network import Network
from .._training.defaults import resolve_supervised
from .._training.learners.hybrid import HybridUpdate
from .._training.starts import initial_labelled_state
from .._training.supervised import train_on_labels
from .._training.survey import surveyed_with_label
from .base import BlockFunction, LayersFunction
from .flaws import find_flaw_of_classes
from .memory import check_memory
from .plan import Job, Plan
from .state import State
from .streams import draw_seed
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
        return _shares(self.counts)

    def hidden_means(self, ops: Backend) -> LayersFunction:
        network = self.network.lent_to(ops)

        def infer(visible: Array) -> list[Array]:
            found = LabelPosterior(ops, network, network.field_above(ops, visible))
            means = ops.zeros(len(visible), network.sizes[1])
            ops.activate_one_of(found.scores, mean=found.scores)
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
        """Draw a row of each class in ``codes``; also describe any flaw of p(x | y)."""
        ops, rbm = self.backend(), self.network.bottom()
        ops.seed(rng)
        by_class: list[Network] = [  # A fixed label only shifts the hidden biases.
            replace(rbm, biases=[rbm.biases[0], rbm.biases[1] + shift])
            for shift in self.network.weights[1].T
        ]
        X: Array = np.empty((len(codes), rbm.sizes[0]), self.dtype)
        for code in np.unique(codes):
            rows = X[codes == code]
            draw_rows(ops, by_class[code], self.state.path_rates()[:2], rows, n_steps)
            X[codes == code] = rows
        flaw = find_flaw_of_classes(ops, self.state, by_class, self.shares)
        return self.codec.present(self.codec.draw(X, rng)), flaw


@dataclass(frozen=True, kw_only=True)
class LabelledPlan(Plan):
    n_classes: int
    # As in `HybridUpdate`.
    discriminative: bool
    generative: float
    # Each row's weight for its label, which is 0 if it has none.
    label_weight: Array | None = None

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        check_memory([n_features, *self.sizes, self.n_classes], self.layers[0])

    def train(self, before: Labelled | None, job: Job) -> Labelled:
        rows, n_classes, streaming = job.rows, self.n_classes, job.streaming
        assert rows.labels is not None
        known = replace(rows, weight=self.label_weight)
        counts = np.bincount(rows.labels, known.weight, n_classes + 1)[:-1]
        counts = counts + (before.counts if before and streaming else 0)
        others: Rows | None = rows.only(rows.labels == n_classes)
        if not (self.generative and others):
            rows, others = known, None
        if not len(rows):
            if before is None:
                raise ValueError("The first chunk needs a labelled row of some weight.")
            return replace(before, codec=job.codec)

        stream, rng = self._streams(before)
        if before is None:
            # One chunk says little about the classes, and biases move slowly.
            shares = _shares(np.ones(n_classes) if streaming else counts)
            state = initial_labelled_state(rows, self.sizes[0], shares, draw_seed(rng))
        else:
            state = before.state.having_seen(rows, add=streaming)
        n_weights = self.sizes[0] * (rows.n_features + n_classes)
        options = resolve_supervised(self.layers[0], len(rows), n_weights, streaming)

        def model(state: State) -> Labelled:
            return Labelled(state=state, counts=counts, **job.fields(stream, options))

        learner = partial(
            HybridUpdate,
            state=state,
            options=options,
            discriminative=self.discriminative and bool(known),
            generative=self.generative,
            has_unlabelled=bool(others),
        )
        state = train_on_labels(
            replace(state, lead=None),
            learner,
            known,
            Targets.of_classes(n_classes),
            options,
            job.journal.for_stage(None, model),
            streaming=streaming,
            unlabelled=others,
        )
        return model(job.journal.see_through(partial(surveyed_with_label, state, rows)))


def _shares(counts: Array) -> Array:
    """Get the classes' shares; before any label is seen they are even."""
    counts = counts if counts.any() else counts + 1
    shares: Array = counts / counts.sum()
    return shares
