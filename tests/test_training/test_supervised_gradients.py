"""Training on labels, and up-down, against enumeration and finite differences."""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from enumeration import all_states, codes, finite_differences, random_network
from numpy.testing import assert_allclose
from scipy.optimize import check_grad
from scipy.special import expit, log_expit, log_softmax, logsumexp, softmax

from skboltz._backend import Backend
from skboltz._data.rows import Rows
from skboltz._data.targets import Targets
from skboltz._estimators.bayes import calibration
from skboltz._evaluation.bounds import belief_bound
from skboltz._inference.label_posterior import LabelPosterior
from skboltz._machines.state import Progress, State
from skboltz._model.network import Network
from skboltz._model.perceptron import Autoencoder, Perceptron
from skboltz._model.units import (
    BinaryUnits,
    CategoricalUnits,
    CountUnits,
    GaussianUnits,
)
from skboltz._training.learners.backpropagation import Backpropagation, Reconstruction
from skboltz._training.learners.hybrid import HybridUpdate
from skboltz._training.learners.up_down import Untied
from skboltz._training.loop.driver import Driver
from skboltz._training.loop.journal import Journal
from skboltz._training.options import Options
from skboltz._training.supervised import train_on_labels
from skboltz._training.untying import train_up_down

DATA = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 1]], float)
LABELS, CLASSES = np.array([0, 2, 1, 2]), Targets.of_classes(3)
MANY, NOISE = 100_000, 0.008


def one_step(size, **options):
    return Options(1.0, size, 1, n_gibbs_steps=1, schedule="constant", **options)


def rows_of(X, labels, size):
    copies = size // len(X)
    table, weight = np.tile(X, (copies, 1)), np.ones(size)
    return Rows(table, X.shape[1], weight=weight, labels=np.tile(labels, copies))


def assert_step(before, after, objective, atol):
    expected = finite_differences(objective, before)
    for old, new, slope in zip(
        before.parameters, after.parameters, expected, strict=True
    ):
        assert_allclose(new - old, slope, atol=atol)


def random_perceptron(has_top_down):
    normal = np.random.default_rng(0).normal
    shapes = (4, 3), (3, 2), (2, 2), (2, 3)
    return Perceptron(
        [normal(size=shape) for shape in shapes],
        [normal(size=(1, shape[1])) for shape in shapes],
        [normal(size=(2, 3)), normal(size=(2, 2))] * has_top_down,
    )


def backpropagate(ops, network, rows, targets, options):
    state = Progress(network, 0, n_rows=len(rows), total_weight=len(rows))
    return train_on_labels(
        state,
        lambda ops: Backpropagation(ops, state, targets, options),
        rows,
        targets,
        options,
        Journal(),
        streaming=True,
        ops=ops,
    ).network


@pytest.mark.parametrize("has_top_down", [False, True])
@pytest.mark.parametrize("is_class", [False, True])
def test_backpropagation_follows_the_gradient(ops, has_top_down, is_class):
    network, rng = random_perceptron(has_top_down), np.random.default_rng(1)
    X = rng.random((4, network.n_inputs))
    targets = CLASSES if is_class else Targets(rng.normal(size=(3, 3)), False)

    def objective(network):
        below, wanted = X[:, :4], targets.table[LABELS]
        for layer, weights in enumerate(network.weights):
            field = below @ weights + network.biases[layer]
            if layer < len(network.top_down):
                field += X[:, 4 + 2 * layer :][:, :2] @ network.top_down[layer]
            below = expit(field)
        fit = (
            wanted * log_softmax(field, 1) if is_class else -((wanted - field) ** 2) / 2
        )
        decayed = [*network.weights, *network.top_down]
        return fit.sum(axis=1).mean() - 0.1 * sum(np.sum(w**2) for w in decayed) / 2

    rows, options = rows_of(X, LABELS, 4), one_step(4, l2_decay=0.1)
    after = backpropagate(ops, network, rows, targets, options)
    assert_step(network, after, objective, 1e-5)


@pytest.mark.parametrize(
    "units",
    [BinaryUnits(), GaussianUnits(precision=np.ones((1, 4))), CountUnits(length=3)],
)
def test_an_autoencoder_follows_the_gradient(ops, units):
    rng = np.random.default_rng(0)
    X = 3 * rng.dirichlet([5] * 4, 4)

    def half(*sizes):
        return Perceptron(
            [rng.normal(0, 0.5, shape) for shape in pairwise(sizes)],
            [rng.normal(0, 0.5, (1, size)) for size in sizes[1:]],
            shortcut=[rng.normal(0, 0.5, (sizes[0], sizes[-1]))],
            is_rectified=True,
        )

    def objective(network):
        values = X
        for each in network:
            below = values
            for weights, bias in zip(each.weights, each.biases, strict=True):
                field = below @ weights + bias
                below = field * expit(field)
            values = field + values @ each.shortcut[0]
        decayed = [w for each in network for w in [*each.weights, *each.shortcut]]
        fit = np.sum(X * values - units.log_partitions(values)) / len(X)
        return fit - 0.1 * sum(np.sum(w**2) for w in decayed) / 2

    state = Progress(Autoencoder(half(4, 5, 3, 2), half(2, 3, 5, 4)), 0)
    options = one_step(4, l2_decay=0.1)
    learner = partial(
        Reconstruction, state=state, units=units, options=options, noise=0
    )
    after = Driver(state, learner, Rows(X, 4), options, Journal(), ops=ops).run(dict)
    assert_step(state.network, after.network, objective, 2e-5)


def test_dropout_follows_the_gradient_of_the_mean_over_masks(ops):
    normal = np.random.default_rng(0).normal
    network = Perceptron(
        [normal(size=(4, 2)), normal(size=(2, 3))],
        [normal(size=(1, 2)), normal(size=(1, 3))],
    )

    def objective(network):
        (lower, upper), (hidden_bias, bias), total = network.weights, network.biases, 0
        keep = np.array([0.8] * 4 + [0.6] * 2)
        for mask in all_states(6):
            scale = mask / keep
            hidden = expit(DATA * scale[:4] @ lower + hidden_bias) * scale[4:]
            fit = log_softmax(hidden @ upper + bias, 1)[range(4), LABELS].mean()
            total += np.where(mask, keep, 1 - keep).prod() * fit
        return total

    options = one_step(MANY, dropout=0.4, input_dropout=0.2)
    rows = rows_of(DATA, LABELS, MANY)
    after = backpropagate(ops, network, rows, CLASSES, options)
    assert_step(network, after, objective, NOISE)


def labelled_network(sizes=(4, 3, 3)):
    return replace(
        random_network(sizes), units=[BinaryUnits(), BinaryUnits(), CategoricalUnits()]
    )


def log_joint(network):
    """Get log p(x, h, y) for all states."""
    (lower, upper), (a, b, d) = network.weights, network.biases
    x, h = all_states(4), all_states(3)
    table = (x @ lower @ h.T + x @ a.T + b @ h.T)[:, :, None] + h @ upper + d
    return table - logsumexp(table)


def hybrid_step(ops, network, options, labels=LABELS, **terms):
    size, joint = options.batch_size, log_joint(network)
    picks = np.random.default_rng(0).choice(joint.size, size, p=np.exp(joint).ravel())
    x, h, y = np.unravel_index(picks, joint.shape)
    chains = [all_states(4)[x], all_states(3)[h], np.eye(3)[y]]
    offsets = [DATA.mean(axis=0)[None], np.full((1, 3), 0.3), np.full((1, 3), 0.4)]
    state = State(network, 0, offsets, chains, n_rows=size, total_weight=size)
    rows = rows_of(DATA, labels, size)
    is_open = rows.labels == 3
    return train_on_labels(
        state,
        lambda ops: HybridUpdate(
            ops, state, options, has_unlabelled=is_open.any(), **terms
        ),
        rows.only(~is_open),
        CLASSES,
        options,
        Journal(),
        streaming=True,
        unlabelled=rows.only(is_open) if is_open.any() else None,
        ops=ops,
    )


def test_the_posterior_of_the_label_is_exact(ops):
    network = labelled_network()
    copy = network.copy_to(ops)
    posterior = LabelPosterior(ops, copy, copy.field_above(ops, ops.copy(DATA)))
    joint = np.exp(log_joint(network)[codes(DATA)])
    joint /= joint.sum(axis=(1, 2), keepdims=True)
    assert_allclose(softmax(ops.fetch(posterior.scores), 1), joint.sum(1), atol=1e-6)
    means = ops.zeros(4, 3)
    posterior.mix_means(means, ops.copy(joint.sum(axis=1)))
    assert_allclose(ops.fetch(means), joint.sum(axis=2) @ all_states(3), atol=1e-6)


@pytest.mark.parametrize(
    ("discriminative", "generative", "labels"),
    [
        (True, 0.0, LABELS),
        (False, 1.0, LABELS),
        (True, 0.5, LABELS),
        (True, 1.0, np.array([0, 3, 1, 3])),
    ],
)
def test_the_hybrid_update_follows_the_gradient(
    ops, discriminative, generative, labels
):
    network, known = labelled_network(), labels < 3

    def objective(network):
        joint = logsumexp(log_joint(network), axis=1)[codes(DATA)]
        marginal = logsumexp(joint, axis=1)
        seen = np.column_stack([joint, marginal])[range(4), labels]
        return (
            discriminative * (seen - marginal)[known].mean() + generative * seen.mean()
        )

    options = one_step(MANY if generative else 4, center=False)
    terms = {"discriminative": discriminative, "generative": generative}
    after = hybrid_step(ops, network, options, labels, **terms).network
    assert_step(network, after, objective, NOISE if generative else 1e-5)


def test_the_discriminative_gradient_is_centred_like_the_other(ops):
    network, terms = labelled_network(), {"discriminative": True, "generative": 0.0}
    plain, centred = (
        hybrid_step(ops, network, one_step(4, center=center), **terms)
        for center in (False, True)
    )
    slopes = [a - b for a, b in zip(plain.network.biases, network.biases, strict=True)]
    for layer, offset in enumerate(centred.offsets[:2]):
        above = centred.offsets[layer + 1]
        shift = offset.T @ slopes[layer + 1] + slopes[layer].T @ above
        expected = plain.network.weights[layer] - shift
        assert_allclose(centred.network.weights[layer], expected, atol=1e-5)


def test_hybrid_dropout_follows_the_gradient_of_the_mean_over_masks(ops):
    def objective(network):
        (lower, upper), (_, b, d), total = network.weights, network.biases, 0
        keep = np.array([0.8] * 4 + [0.6] * 3)
        for mask in all_states(7):
            scale = mask / keep
            field = (DATA * scale[:4] @ lower + b)[:, :, None] + upper
            scores = scale[4:] @ np.logaddexp(0, field) + d
            fit = log_softmax(scores, 1)[range(4), LABELS].mean()
            total += np.where(mask, keep, 1 - keep).prod() * fit
        return total

    network = labelled_network()
    options = one_step(MANY, center=False, dropout=0.4, input_dropout=0.2)
    after = hybrid_step(ops, network, options, discriminative=True, generative=0.0)
    assert_step(network, after.network, objective, NOISE)


def conditional(layer, given, states):
    """Get log p(states | given) for all pairs, going up through a layer."""
    field = given @ layer.weights[0] + layer.biases[1]
    return log_expit(field) @ states.T + log_expit(-field) @ (1 - states).T


def untied_layers():
    up, down = (random_network([4, 3], seed=seed) for seed in (1, 2))
    top, h, g = random_network([3, 2], seed=3), all_states(3), all_states(2)
    table = h @ top.weights[0] @ g.T + h @ top.biases[0].T + top.biases[1] @ g.T
    return up, down, top, table


def test_the_untied_bound_is_the_variational_one():
    up, down, top, table = untied_layers()
    h = all_states(3)
    log_q = conditional(up, DATA, h)
    joint = conditional(down.flipped(), h, DATA).T + logsumexp(table, axis=1)
    found = belief_bound(Backend(), [up, top], [down, top], DATA)
    assert_allclose(found, (np.exp(log_q) * (joint - log_q)).sum(axis=1))
    assert (found < logsumexp(joint, axis=1)).all()


def up_down_step(ops, up, down, top, table, data):
    picks = np.random.default_rng(0).choice(table.size, MANY, p=softmax(table.ravel()))
    h, g = np.unravel_index(picks, table.shape)
    offsets = [np.zeros((1, size)) for size in (4, 3, 2)]
    chains = [all_states(3)[h], all_states(2)[g]]
    state = State(top, 0, offsets[1:], chains, n_rows=MANY, total_weight=MANY)
    dbn = Untied([up], [down], state, offsets[:2])
    options = one_step(MANY, center=False)
    rows = Rows(np.tile(data, (MANY // 4, 1)), 4)
    return train_up_down(dbn, rows, options, Journal(), n_epochs=0, ops=ops).network


def test_up_down_follows_the_wake_and_the_sleep_gradients(ops):
    up, down, top, table = untied_layers()
    after = up_down_step(ops, up, down, top, table, DATA)
    v, h, g = all_states(4), all_states(3), all_states(2)
    wake = np.exp(conditional(up, DATA, h)) / 4
    dream = np.exp(conditional(down.flipped(), h, v)).T * softmax(logsumexp(table, 1))

    def top_likelihood(top):
        table = h @ top.weights[0] @ g.T + h @ top.biases[0].T + top.biases[1] @ g.T
        return wake.sum(axis=0) @ log_softmax(logsumexp(table, axis=1))

    def generation(layer):
        return np.sum(wake * conditional(layer.flipped(), h, DATA).T)

    def recognition(layer):
        return np.sum(dream * conditional(layer, v, h))

    assert_step(top, after.top.network, top_likelihood, NOISE)
    assert_step(down, after.down[0], generation, NOISE)
    assert_step(up, after.up[0], recognition, NOISE)


def test_up_down_learns_the_precision_of_real_values(ops):
    up, down, top, table = untied_layers()
    units = [GaussianUnits(precision=np.full((1, 4), 3.0)), BinaryUnits()]
    up, down = (Network(each.weights, each.biases, units) for each in (up, down))
    after = up_down_step(ops, up, down, top, table, DATA - 0.3)
    wake = np.exp(conditional(up, DATA - 0.3, all_states(3))) / 4

    def generation(layer):
        precision = layer.units[0].precision
        means = (all_states(3) @ layer.weights[0].T + layer.biases[0]) / precision
        squares = precision * ((DATA - 0.3)[:, None] - means) ** 2
        return np.sum(wake * (np.log(precision) - squares).sum(axis=2) / 2)

    assert_step(down, after.down[0], generation, NOISE)


def test_the_gradient_of_calibration():
    rng = np.random.default_rng(0)
    data = log_softmax(5 * rng.normal(size=(9, 3)), 1), np.arange(9) % 3, rng.random(9)
    error = check_grad(
        lambda values: calibration.loss(values, *data)[0],
        lambda values: calibration.loss(values, *data)[1],
        rng.normal(size=7),
    )
    assert error < 1e-4
