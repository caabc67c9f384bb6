"""Mean-field against enumeration."""

import enumeration
import numpy as np
import pytest
from enumeration import all_states, random_network
from numpy.testing import assert_allclose
from scipy.special import entr, expit, logsumexp

from skboltz import DBMTransformer
from skboltz._inference.mean_field import hidden_means


@pytest.mark.parametrize(
    ("sizes", "coupled"),
    [([3, 4], False), ([3, 3, 2], False), ([3, 2, 2, 2], False), ([3, 4], True)],
)
def test_mean_field_is_the_closest_factorised_posterior(ops, sizes, coupled):
    network = random_network(sizes, scale=0.7, coupled=coupled)
    visible, hidden = all_states(sizes[0]), all_states(sum(sizes[1:]))
    joint = enumeration.log_weights(network)[1].reshape(len(visible), -1)
    log_posterior = joint - logsumexp(joint, axis=1, keepdims=True)

    def divergence(means):
        chance = np.where(hidden, means[:, None], 1 - means[:, None]).prod(axis=2)
        return (-entr(chance) - chance * log_posterior).sum(axis=1)

    start = [ops.copy(np.full(size, 0.5)) for size in sizes]
    found = hidden_means(ops, network.copy_to(ops), ops.copy(visible), start, 30)
    means = np.hstack(list(map(ops.fetch, found)), dtype=float)
    tolerance = 1e-6 if network.is_restricted else 0.05
    assert_allclose(means, np.exp(log_posterior) @ hidden, atol=tolerance)
    for nudge in 1e-3 * np.vstack([np.eye(means.shape[1]), -np.eye(means.shape[1])]):
        assert (divergence(means + nudge) > divergence(means)).all()


def test_dbm_features_solve_the_mean_field_equations(digits):
    X = digits[0][:200]
    dbm = DBMTransformer((8, 5), n_iter=10, n_mean_field_steps=200, random_state=0).fit(
        X
    )
    first, second = np.split(dbm.transform(X), [8], axis=1)
    (lower, upper), (_, bias_1, bias_2) = dbm.coefs_, dbm.intercepts_
    assert_allclose(first, expit(X @ lower + second @ upper.T + bias_1), atol=1e-5)
    assert_allclose(second, expit(first @ upper + bias_2), atol=1e-9)
