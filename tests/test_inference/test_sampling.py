"""Gibbs sampling and parallel tempering against enumeration."""

import enumeration
import numpy as np
import pandas as pd
import pytest
from enumeration import (
    all_states,
    assert_drawn_from,
    dbn_of,
    log_marginal,
    model_of,
    random_network,
    two_modes,
)
from estimators import counts_words, is_mixed, is_real, may_be_poor
from numpy.testing import assert_array_equal
from scipy.special import softmax

from skboltz import BernoulliRBM
from skboltz._inference.gibbs import resample

NETWORKS = {
    "rbm": random_network([4, 3]),
    "dbm": random_network([4, 2, 2]),
    "deeper dbm": random_network([4, 1, 2, 1]),
    "ising": random_network([4], coupled=True),
    "unrestricted": random_network([4, 2], coupled=True),
}


def networks(test):
    each = pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)
    return may_be_poor(each(test))


@networks
def test_chains_reach_the_joint_distribution(ops, network):
    states, copy = network.new_states(ops, 20_000), network.copy_to(ops)
    for parity in [0, 1] * 20:
        resample(ops, copy, states, parity)
    assert_drawn_from(
        np.hstack(list(map(ops.fetch, states))),
        softmax(enumeration.log_weights(network)[1]),
    )


@networks
def test_samples_follow_the_model(network):
    assert_drawn_from(
        model_of(network).sample(3000, n_steps=200), np.exp(log_marginal(network))
    )


def test_gibbs_steps_keep_the_distribution():
    rbm = model_of(NETWORKS["rbm"])
    probability = np.exp(log_marginal(NETWORKS["rbm"]))
    assert_drawn_from(rbm.gibbs(rbm.sample(3000, n_steps=200)), probability)


def test_dbn_samples_descend_from_the_top_rbm():
    pairs = [4, 3], [3, 2], [2, 2]
    dbn, probability = dbn_of([random_network(pair, sum(pair)) for pair in pairs])
    assert_drawn_from(dbn.sample(3000, n_steps=200), probability)


def test_tempering_weighs_two_modes_between_which_gibbs_sticks():
    network = two_modes(strength=5.0)
    rbm, rows = model_of(network), np.zeros((50, 6))
    for _ in range(300):
        rows = rbm.gibbs(rows)
    assert not rows.any()
    probability, drawn = np.exp(log_marginal(network)), rbm.sample(4000)
    assert (np.ptp(drawn, axis=1) == 0).mean() > 0.999
    assert_drawn_from(drawn[:, :1], probability[[0, -1]])


@networks
@pytest.mark.parametrize("n_given", [1, 500])
def test_inpainting_draws_from_the_conditional(network, n_given):
    given = np.tile([1, np.nan, 0, np.nan], (n_given, 1))
    drawn = model_of(network).sample(500, given=given, n_steps=100)
    assert_array_equal(drawn[:, ::2], [[1, 0]] * 500)
    fits = (all_states(4)[:, ::2] == [1, 0]).all(axis=1)
    assert_drawn_from(drawn[:, 1::2], np.exp(log_marginal(network))[fits])


def test_each_row_follows_its_own_given_values():
    first = np.random.default_rng(0).integers(2, size=(300, 1))
    given = np.hstack([first, np.full((300, 5), np.nan)])
    drawn = model_of(two_modes(strength=5.0)).sample(given=given, n_steps=200)
    assert (drawn == first).mean() > 0.99


@pytest.mark.filterwarnings("ignore:X has values in")
def test_given_is_checked_and_in_the_inputs_units(transformer, small):
    if counts_words(transformer):
        pytest.skip("Counts cannot be given.")
    X = pd.DataFrame(16 * small[0]).add_prefix("pixel")
    transformer.fit(X)
    given = X[:3].mask(X[:3] > 8)
    for rows in given, given.iloc[0]:
        drawn = np.asarray(transformer.sample(3, given=rows, n_steps=20))
        known = np.broadcast_to(rows.notna(), drawn.shape)
        assert_array_equal(drawn[known], np.broadcast_to(rows, drawn.shape)[known])
        values = set(range(17)) if is_mixed(transformer) else {0, 16}
        assert is_real(transformer) or {0} < set(drawn[~known]) <= values
    for bad, message in [
        (given[:2], "n_samples is 3"),
        (given.to_numpy()[:, 1:], "64 features"),
        (given.iloc[:, ::-1], "same order"),
        (given.fillna(np.inf), "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            transformer.sample(3, given=bad)


def test_tempered_training_weighs_distant_modes():
    X = np.repeat([[0] * 14, [1] * 14], [200, 600], axis=0)
    rbm = BernoulliRBM(6, algorithm="pt", n_iter=60, balance=False, random_state=0)
    rbm.fit(X)
    assert np.exp(rbm.log_likelihood(X[[0, -1]])) == pytest.approx(
        [0.25, 0.75], abs=0.07
    )


def test_swap_rates_are_recorded_and_evened_out(transformer, digits):
    transformer.set_params(algorithm="pt", n_temperatures=6, n_iter=10)
    last = transformer.fit(digits[0][:500]).history_[-1]
    assert (
        0
        < last["swap_rate"] - 0.15
        < last["lowest_swap_rate"]
        <= last["swap_rate"]
        <= 1
    )


def test_tempering_refuses_dropout(small):
    with pytest.raises(ValueError, match="dropout cannot"):
        BernoulliRBM(algorithm="pt", dropout=0.1).fit(small[0])
