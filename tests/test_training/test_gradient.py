"""The training update against enumeration and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from enumeration import (
    all_states,
    codes,
    finite_differences,
    log_marginal,
    log_weights,
    random_network,
)
from numpy.testing import assert_allclose
from scipy.special import entr, expit, softmax

from skboltz._backend import Backend
from skboltz._data.rows import Rows
from skboltz._inference.mean_field import hidden_means
from skboltz._machines.state import State
from skboltz._model.network import Network
from skboltz._model.units import BinaryUnits
from skboltz._training.generative import train
from skboltz._training.loop.journal import Journal
from skboltz._training.options import Options
from skboltz._training.starts import joined_state

DATA = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 1]], float)
BATCH = 100_000
NOISE = 0.007  # Over four standard errors of a mean of BATCH binary draws.


def parameters(network):
    return network.parameters


def mean_log_likelihood(network):
    return log_marginal(network)[codes(DATA)].mean()


def one_update(ops, network, data=DATA, offset=0.3, **options):
    """Return the change in each parameter, from chains at equilibrium."""
    layers, weight = log_weights(network)
    picks = np.random.default_rng(0).choice(len(weight), BATCH, p=softmax(weight))
    offsets = [
        data.mean(0)[None],
        *(np.full((1, n), offset) for n in network.sizes[1:]),
    ]
    chains = [layer[picks] for layer in layers]
    state = State(network, 0, offsets, chains, n_rows=BATCH, total_weight=BATCH)
    rows = Rows(np.tile(data, (BATCH // len(data), 1)), data.shape[1])
    options = {"center": False, "n_gibbs_steps": 1, "n_mean_field_steps": 10, **options}
    each = [Options(1.0, BATCH, 1, schedule="constant", **options)] * max(
        len(chains) - 1, 1
    )
    after = train(state, rows, each, Journal(), streaming=True, ops=ops)
    pairs = zip(parameters(after.network), parameters(network), strict=True)
    return [new - old for new, old in pairs], after


def assert_all_close(actual, expected, atol=NOISE):
    for one, other in zip(actual, expected, strict=True):
        assert_allclose(one, other, atol=atol)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"n_gibbs_steps": 3},
        {"algorithm": "cd", "n_gibbs_steps": 12},
        {"algorithm": "pt", "n_temperatures": 3, "n_gibbs_steps": 6},
    ],
)
def test_expected_update_is_the_likelihood_gradient(ops, options):
    rbm = random_network([4, 3])
    change, _ = one_update(ops, rbm, **options)
    assert_all_close(change, finite_differences(mean_log_likelihood, rbm))


def test_cd1_compares_the_data_with_one_gibbs_step_from_it(ops):
    rbm = random_network([4, 3], scale=2)
    (weights,), (visible_bias, hidden_bias) = rbm.weights, rbm.biases
    v, h = all_states(4), all_states(3)
    up = softmax((DATA @ weights + hidden_bias) @ h.T, axis=1)
    down = softmax((h @ weights.T + visible_bias) @ v.T, axis=1)
    reached = (up @ down).mean(axis=0)
    expected = DATA.T @ expit(DATA @ weights + hidden_bias) / len(DATA)
    expected -= (v.T * reached) @ expit(v @ weights + hidden_bias)
    assert_allclose(one_update(ops, rbm, algorithm="cd")[0][0], expected, atol=NOISE)


def test_continuous_values_are_probabilities(ops):
    rbm, continuous = random_network([4, 3], scale=2), np.array([[0.2, 0.5, 0.9, 0.4]])
    chance = np.where(all_states(4), continuous, 1 - continuous).prod(axis=1)
    expected = finite_differences(lambda network: chance @ log_marginal(network), rbm)
    assert_all_close(one_update(ops, rbm, continuous)[0], expected)


def test_centred_update_is_the_gradient_of_the_centred_model(ops):
    rbm = random_network([4, 3])
    change, after = one_update(ops, rbm, center=True)
    below, above = after.offsets

    def uncentre(network, sign=1):
        (weights,), (visible, hidden) = network.weights, network.biases
        shifted = [visible - sign * above @ weights.T, hidden - sign * below @ weights]
        return Network([weights], shifted)

    step = finite_differences(
        lambda n: mean_log_likelihood(uncentre(n)), uncentre(rbm, -1)
    )
    assert_all_close(change, parameters(uncentre(Network(step[:1], step[1:]))))


def test_decay_is_the_gradient_of_its_penalties(ops):
    def objective(network):
        (weights,) = network.weights
        penalty = 0.1 * abs(weights).sum() + 0.3 * (weights**2).sum() / 2
        return mean_log_likelihood(network) - penalty

    rbm = random_network([4, 3])
    change, _ = one_update(ops, rbm, l1_decay=0.1, l2_decay=0.3)
    assert_all_close(change, finite_differences(objective, rbm))


def test_first_adam_step_has_the_size_of_the_rate(ops):
    rbm = random_network([4, 3])
    gradient, _ = one_update(ops, rbm)
    change, _ = one_update(ops, rbm, optimizer="adam")
    assert_all_close(change, map(np.sign, gradient), atol=1e-3)


def mean_field_bound(network):
    start = [np.full((1, size), 0.3) for size in network.sizes]
    means = np.hstack([DATA, *hidden_means(Backend(), network, DATA, start, 60)])
    layers, harmony = log_weights(network)
    chances = np.where(np.hstack(layers), means[:, None], 1 - means[:, None]).prod(2)
    total = chances @ harmony + (entr(means) + entr(1 - means)).sum(axis=1)
    return total.mean() - np.logaddexp.reduce(harmony)


@pytest.mark.parametrize("sizes", [[4, 3, 2], [4, 2, 2, 2]])
def test_dbm_update_is_the_gradient_of_the_variational_bound(ops, sizes):
    dbm = random_network(sizes, scale=0.7)
    assert mean_field_bound(dbm) < mean_log_likelihood(dbm)
    assert_all_close(one_update(ops, dbm)[0], finite_differences(mean_field_bound, dbm))


@pytest.mark.parametrize("sizes", [[4], [4, 3]])
@pytest.mark.parametrize("options", [{}, {"algorithm": "cd", "n_gibbs_steps": 8}])
def test_unrestricted_update_is_the_gradient_of_the_bound(ops, sizes, options):
    machine = random_network(sizes, scale=0.7, coupled=True)
    expected = finite_differences(mean_field_bound, machine)
    for within in expected[-len(sizes) :]:  # Each such weight is stored twice.
        within[...] = np.triu(within, 1) + np.triu(within, 1).T
    assert_all_close(one_update(ops, machine, **options)[0], expected)


def test_centring_a_coupled_layer_keeps_the_field_of_its_mean_state(ops):
    machine = random_network([4], coupled=True)
    (slope, plain), _ = one_update(ops, machine)
    (bias, centred), after = one_update(ops, machine, center=True)
    cross = after.offsets[0].T @ slope
    assert_allclose(centred, (plain - cross - cross.T) * (1 - np.eye(4)), atol=1e-3)
    assert_allclose(bias + after.offsets[0] @ centred, slope, atol=1e-3)


def test_joined_layer_gets_the_mean_of_its_two_pretraining_fields():
    rng, ops = np.random.default_rng(0), Backend()
    lower = replace(random_network([4, 3], 1), units=[BinaryUnits(1), BinaryUnits(2)])
    upper = replace(random_network([3, 2], 2), units=[BinaryUnits(2), BinaryUnits(1)])
    rbms = [State(each, 0, each.biases, [None, None]) for each in (lower, upper)]
    states = [rng.random((5, size)) for size in (4, 3, 2)]
    fields = np.zeros((3, 5, 3))
    lower.field(ops, fields[0], 1, states[:2])
    upper.field(ops, fields[1], 0, states[1:])
    joined_state(rbms, 0).network.field(ops, fields[2], 1, states)
    assert_allclose(fields[2], (2 * fields[0] + 2 * fields[1]) / 2)
