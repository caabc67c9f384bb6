"""The step on weighted chains, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from enumeration import all_states, log_marginal, random_network, two_modes
from numpy.testing import assert_allclose
from scipy.special import softmax

from skboltz._backend import Backend, StepRule, compiled_backend
from skboltz._data.rows import Rows
from skboltz._machines.state import State
from skboltz._model.network import Network
from skboltz._model.units import Batch, CoupledUnits, GaussianUnits
from skboltz._training.balancing import LARGEST_BUDGET, balanced
from skboltz._training.learners.proximal import ProximalUpdate, implicit_log_shares
from skboltz._training.loop.journal import Journal
from skboltz._training.options import Options
from skboltz._training.row_statistics import with_row_statistics


def state_of(network, X):
    offsets = [X.mean(axis=0, keepdims=True)]
    offsets += [np.full((1, size), 0.5) for size in network.sizes[1:]]
    chains = [np.zeros((4, size)) for size in network.sizes]
    state = State(network, 0, offsets, chains=chains, n_rows=len(X))
    return with_row_statistics(state, Rows(X, X.shape[1]), 5)


def fully_balanced(state, rows):
    ops = compiled_backend()
    return balanced(ops, state, rows, [Options()], LARGEST_BUDGET, Journal())


def true_means(network):
    return np.exp(log_marginal(network)) @ all_states(network.sizes[0])


@pytest.mark.parametrize("stiffness", [0.1, 10, 1000])
def test_the_shares_are_those_after_the_step(stiffness):
    rng = np.random.default_rng(0)
    statistics = rng.normal(size=(50, 4)) * stiffness**0.5
    kernel, pull = statistics @ statistics.T, 50 * statistics[:, 0] / stiffness**0.5
    shares = np.exp(implicit_log_shares(pull, kernel, np.zeros(50)))
    assert_allclose(shares, softmax(pull - kernel @ shares), atol=0.005)


@pytest.mark.parametrize(
    "units",
    [
        GaussianUnits(precision=np.full((1, 3), 9.0)),
        CoupledUnits(weights=np.zeros((3, 3))),
    ],
    ids=lambda units: type(units).__name__,
)
def test_a_units_kernel_is_the_effect_of_its_step(units):
    ops, rng, bias = Backend(), np.random.default_rng(0), np.zeros((1, 3))
    left, right = np.float64(rng.random((2, 5, 3)) < 0.5)
    offset, signs = np.full((1, 3), 0.3), rng.normal(size=(5, 1))
    kernel, before = np.zeros((5, 5)), units.harmony(ops, left, bias)
    units.add_parameter_kernel(ops, kernel, left, right, offset)
    units.ascend(ops, Batch(right, signs, offset), bias, 1.0, StepRule())
    change = units.harmony(ops, left, bias) - before - kernel @ signs[:, 0]
    assert_allclose(change, change[0], atol=1e-12)  # A constant changes no weight.


@pytest.mark.parametrize(
    "network",
    [
        random_network([4, 3]),
        random_network([4, 2, 2]),
        random_network([4, 2], coupled=True),
    ],
    ids=["rbm", "dbm", "unrestricted"],
)
def test_weighted_chains_follow_the_model_to_the_datas_means(ops, network):
    rng = np.random.default_rng(0)
    X = np.float32(rng.random((200, 4)) < [0.1, 0.3, 0.6, 0.9])
    state = state_of(network, X)
    layers = [Options()] * len(network.weights)
    update = ProximalUpdate(ops, state, layers, False, np.zeros(400), len(X))
    for rate in np.geomspace(5, 0.2, 20):
        update.step(X, rate)
    state = update.export(state)
    assert abs(true_means(network) - X.mean(axis=0)).max() > 0.2
    assert_allclose(true_means(state.network), X.mean(axis=0), atol=0.05)


def test_resampling_evens_the_weights_and_keeps_the_weighted_means():
    rng, network = np.random.default_rng(0), random_network([4, 3])
    chains = [np.float32(rng.random((4000, size)) < 0.5) for size in network.sizes]
    state = replace(state_of(network, chains[0]), chains=chains)
    log_weights = chains[0] @ [3.0, -2.0, 1.0, 0.0]
    update = ProximalUpdate(Backend(), state, [Options()], False, log_weights, 10)
    means, heaviest = update.chances @ update.chains[0], update.chances.max()
    update.resample_if_uneven(rng)
    assert_allclose(update.chances @ update.chains[0], means, atol=0.02)
    assert update.chances.max() < heaviest / 2


def test_weight_moves_between_modes_that_no_chain_crosses():
    X = np.float32(np.repeat([[1] * 6, [0] * 6], [100, 300], axis=0))
    state, rows = state_of(two_modes(), X), Rows(X, 6)
    assert_allclose(true_means(state.network), 0.75, atol=0.01)
    state = fully_balanced(state, rows)
    assert_allclose(true_means(state.network), 0.25, atol=0.04)


def test_a_dense_mode_that_no_path_from_the_data_finds_loses_its_weight():
    X = np.float32(np.random.default_rng(0).random((500, 60)) < 0.018)
    biases = [np.full((1, 60), -4.0), np.full((1, 1), -160.0)]
    state = state_of(Network([np.full((60, 1), 7.0)], biases), X)

    def log_odds(network):
        (weights,), (visible, hidden) = network.weights, network.biases
        on, off = (np.logaddexp(0, visible + h * weights.T).sum() for h in (1, 0))
        return on + hidden.item() - off

    assert log_odds(state.network) > 20
    state = fully_balanced(state, Rows(X, 60))
    assert log_odds(state.network) < -4
