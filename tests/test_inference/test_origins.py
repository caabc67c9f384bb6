"""Tempering from several clusters, and what is built on it, against enumeration."""

import enumeration
import numpy as np
import pytest
from enumeration import (
    all_states,
    assert_drawn_from,
    log_marginal,
    random_network,
    two_modes,
)
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skboltz._backend import compiled_backend
from skboltz._evaluation import conditionals
from skboltz._evaluation.annealing import Path
from skboltz._evaluation.diagnosis import diagnose, diagnose_mixture
from skboltz._inference.sampling import draw_rows

NETWORKS = {
    "rbm": random_network([4, 3]),
    "dbm": random_network([4, 2, 2]),
    "unrestricted": random_network([4, 2], coupled=True),
}
networks = pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)


@pytest.fixture
def compiled():
    ops = compiled_backend()
    ops.seed(np.random.default_rng(0))
    return ops


def any_origins(network):
    """Results must hold for clusters that have nothing to do with the model."""
    rng = np.random.default_rng(1)
    return [rng.uniform(0.1, 0.9, (4, size)) for size in network.sizes]


def true_means(network):
    return np.exp(log_marginal(network)) @ all_states(network.sizes[0])


def path_to(ops, network):
    return Path(ops, network.fixed_on(ops), any_origins(network))


@networks
def test_annealing_finds_log_z(ops, network):
    log_weights, _, _ = path_to(ops, network).anneal(np.linspace(0, 1, 40), 2000)
    assert logsumexp(log_weights, b=1 / 2000) == pytest.approx(
        enumeration.log_partition(network), abs=0.04
    )


@networks
def test_draws_follow_the_model_and_its_conditionals(compiled, network):
    probability, drawn = np.exp(log_marginal(network)), np.empty((3000, 4))
    draw_rows(compiled, network, any_origins(network), drawn, 300)
    assert_drawn_from(drawn, probability)
    given = np.array([[1, np.nan, np.nan, np.nan]])
    draw_rows(compiled, network, any_origins(network), drawn, 300, given)
    assert_drawn_from(drawn[:, 1:], probability[8:])


@networks
def test_a_diagnosis_names_the_column_that_is_off(compiled, network):
    path, means = path_to(compiled, network), true_means(network)[None]
    found = diagnose(path, means, 0, 0.1, [(512, 100)])
    assert found.sure_error < 0 < found.error < 0.04
    found = diagnose(path, means + np.array([0, 0, 0.3, 0]), 0, 0.1, [(512, 100)])
    assert (found.column, found.error) == (2, pytest.approx(0.3, abs=0.04))


def test_a_mixture_is_judged_by_its_shares(compiled):
    parts, shares = [random_network([4, 3], s) for s in (0, 1)], np.array([0.8, 0.2])
    paths = [path_to(compiled, each) for each in parts]
    each = np.array(list(map(true_means, parts)))
    for data_shares in shares, shares[::-1]:
        means = data_shares[None] @ each
        found = diagnose_mixture(paths, shares, means, 0, (512, 100))
        assert found.error == pytest.approx(abs(shares @ each - means).max(), abs=0.04)


@pytest.mark.parametrize(("n_listed", "tolerance"), [(10, 1e-5), (0, 0.08)])
def test_fills_weigh_the_modes(compiled, monkeypatch, n_listed, tolerance):
    monkeypatch.setattr(conditionals, "MAX_LISTED_BITS", n_listed)
    network = two_modes(8)
    network.weights[0][0] = 0  # The one value that is known tells nothing.
    network.biases[0][0, 0], network.biases[1][...] = 0, -10.5
    rbm, rows = network.fixed_on(compiled), np.full((400, 8), np.nan, np.float32)
    rows[:, 0], rates = 1, np.outer([0.5, 0.05, 0.95], np.ones(8))
    expected = true_means(network)[1:]
    assert 0.6 < expected[0] < 0.8
    means = conditionals.impute(compiled, rbm, rows[:1], rates, None)
    assert_allclose(means[0, 1:], expected, atol=tolerance)
    rngs = np.random.default_rng(0).spawn(4)  # Equal rows share one set of chains.
    drawn = np.vstack(
        [conditionals.impute(compiled, rbm, rows[:100], rates, each) for each in rngs]
    )
    assert np.mean(np.ptp(drawn[:, 1:], axis=1) == 0) > 0.98
    assert_allclose(drawn[:, 1:].mean(axis=0), expected, atol=0.1)
