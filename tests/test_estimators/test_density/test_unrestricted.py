"""The unrestricted Boltzmann machine."""

import numpy as np
import pytest
from enumeration import all_states, log_marginal, random_network
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from skboltz import BoltzmannMachine


@pytest.mark.parametrize("algorithm", ["pcd", "cd"])
def test_it_recovers_an_ising_model(algorithm):
    truth = random_network([10], scale=0.7, coupled=True)
    rng = np.random.default_rng(0)
    X = rng.choice(all_states(10), 30_000, p=np.exp(log_marginal(truth)))
    ising = BoltzmannMachine(0, algorithm=algorithm, random_state=0).fit(X)
    assert abs(ising.weights_ - truth.units[0].weights).mean() < 0.05
    assert abs(ising.intercept_ - truth.biases[0]).mean() < 0.15


def test_hidden_units_learn_what_pairs_cannot():
    parity = all_states(3)[all_states(3).sum(axis=1) % 2 == 0].repeat(100, axis=0)
    pairs, hidden = (
        BoltzmannMachine(size, n_iter=200, random_state=0).fit(parity).score(parity)
        for size in (0, 8)
    )
    assert pairs == pytest.approx(np.log(1 / 8), abs=0.01)
    assert hidden > pairs + 0.1


def test_features_solve_the_mean_field_equations(small):
    X = small[0]
    machine = BoltzmannMachine(5, n_iter=20, n_mean_field_steps=100, random_state=0)
    states, weights = np.hstack([X, machine.fit_transform(X)]), machine.weights_
    assert_array_equal(weights, weights.T)
    assert not weights.diagonal().any()
    expected = expit(states @ weights + machine.intercept_)
    assert_allclose(states[:, 64:], expected[:, 64:], atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_no_hidden_units_give_no_features(small, dtype):
    X = small[0].astype(dtype)
    ising = BoltzmannMachine(0, n_iter=2, algorithm="pt").fit(X).partial_fit(X)
    assert ising.transform(X).shape == (len(X), 0)
    assert ising.get_feature_names_out().size == 0
    with pytest.raises(ValueError, match="no features to invert"):
        ising.inverse_transform(ising.transform(X))
