"""The stack's two passes, against finite differences and against its members alone."""

from itertools import pairwise

import numpy as np
import pytest
from enumeration import finite_differences
from numpy.testing import assert_allclose
from scipy.special import expit

from skboltz._data.targets import Targets
from skboltz._machines.state import Progress
from skboltz._model.perceptron import Perceptron
from skboltz._training.learners.backpropagation import Backpropagation
from skboltz._training.loop.cross_validation import MemberStopping
from skboltz._training.options import Options

OWNERS = np.array([0, 0, 1, 2, 3, 3])  # The last two inputs are top-down.


def member(seed, is_rectified=True):
    normal = np.random.default_rng(seed).normal
    return Perceptron(
        [normal(size=shape) for shape in pairwise([4, 3, 2, 3])],
        [normal(size=(1, size)) for size in (3, 2, 3)],
        [normal(size=(2, 3))],
        [normal(size=(6, 3))],
        is_rectified,
        [normal(1, 0.3, size=(1, 4))],
        OWNERS,
    )


def by_hand(network, X):
    def activate(field):
        return expit(field) * (field if network.is_rectified else 1)

    (w1, w2, w3), (b1, b2, b3) = network.weights, network.biases
    X = X * network.gates[0][:, OWNERS]
    first = activate(X[:, :4] @ w1 + X[:, 4:] @ network.top_down[0] + b1)
    return activate(first @ w2 + b2) @ w3 + b3 + X @ network.shortcut[0]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("is_rectified", [False, True])
def test_the_backward_pass_gives_every_gradient(ops, count, is_rectified):
    first, *others = (member(seed, is_rectified) for seed in range(count))
    stack, rng = first.stacked_on(others), np.random.default_rng(9)
    X, error = rng.normal(size=(count, 5, 6)), rng.normal(size=(5 * count, 3))

    def outputs(stack, X=X):
        return np.vstack([by_hand(stack.member(k), X[k]) for k in range(count)])

    copy, found = stack.converted(ops.copy), {}
    trace, by_input = copy.trace(ops, ops.copy(np.vstack(X))), ops.zeros(5 * count, 6)
    assert_allclose(ops.fetch(trace.layers[-1]), outputs(stack), atol=1e-5)

    def step(values, below, above):
        pairs = zip(
            *(np.split(ops.fetch(x), count) for x in (below, above)), strict=True
        )
        found[id(values)] = np.vstack([a.T @ b for a, b in pairs])
        values[...] = np.nan  # It must not be read again.

    copy.backward(ops, trace, ops.copy(error), step, by_input)
    expected = finite_differences(lambda each: np.sum(error * outputs(each)), stack)
    for values, slope in zip(copy.parameters, expected, strict=True):
        assert_allclose(found[id(values)], slope, atol=1e-4)
    for column, nudge in enumerate(1e-6 * np.eye(6)):
        rise = (outputs(stack, X + nudge) - outputs(stack, X - nudge)) / 2e-6
        assert_allclose(
            ops.fetch(by_input)[:, column], (error * rise).sum(1), atol=1e-4
        )


def test_a_member_equals_the_same_network_trained_alone(ops):
    rng, targets = np.random.default_rng(0), Targets.of_classes(3)
    X = np.float32(rng.normal(size=(60, 6)))
    y = np.where(
        rng.random(60) < 0.6, X[:, :3].argmax(axis=1), rng.integers(3, size=60)
    )
    # Epochs, steps, members and rows; each member is judged on ten rows of its own.
    batches = rng.integers(30, size=(40, 2, 3, 8))
    options = Options(batch_size=8, optimizer="adam", early_stopping=True)

    def trained(members):
        first, *others = map(member, members)
        state = Progress(first.stacked_on(others), 0)
        learner = Backpropagation(ops, state, targets, options)
        means, held = learner.average.values, np.arange(30, 60).reshape(3, 10)[members]

        def losses():
            found = ops.fetch(learner.outputs(means, ops.copy(X[held.ravel()])))
            errors = (
                np.log(np.exp(found).sum(1)) - found[range(held.size), y[held.ravel()]]
            )
            return errors.reshape(held.shape).mean(axis=1)

        stopping = MemberStopping(ops, learner.parameters, means, losses, 2)
        learner.get_ready(8)
        scan, rates = ops.scanner(learner), np.full((2, 1, 1), 0.01, ops.dtype)
        for n_epochs in range(len(batches)):
            rows = batches[n_epochs][:, members].reshape(2, -1)
            scan(np.array([X, X]), rows, rates, y[rows])
            if not stopping.judge()[1]:
                break
        stopping.restore_best()
        return learner.export(state).network, n_epochs

    stack, n_epochs = trained([0, 1, 2])
    alone, lengths = zip(*(trained([index]) for index in range(3)), strict=True)
    assert min(lengths) < max(lengths) == n_epochs
    for index, network in enumerate(alone):
        assert not np.allclose(network.gates[0], member(index).gates[0])
        pairs = zip(stack.member(index).parameters, network.parameters, strict=True)
        for found, expected in pairs:
            assert_allclose(found, expected, atol=2e-4)
