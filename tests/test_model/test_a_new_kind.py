"""Spins of -1 and +1: a kind of units that the package knows nothing about."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from enumeration import all_states, assert_drawn_from
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from skboltz import DBMTransformer, DBNTransformer, RBMImputer
from skboltz._data.codecs import Codec
from skboltz._data.rows import Rows
from skboltz._estimators.density.restricted import RestrictedModel
from skboltz._model.units import BinaryUnits, Units


class SpinUnits(Units):
    def activate(self, ops, field, *, mean=None, sample=None):
        ops.activate(field, 2.0, mean=mean, sample=sample)
        for out in mean, sample:
            if out is not None:
                ops.multiply_add(out, out, 2.0, -1.0)

    def log_partitions(self, field):
        return np.logaddexp(field, -field)

    def field_for(self, means):
        return np.arctanh(means)

    def smoothed(self, means, n_rows):
        return means * n_rows / (n_rows + 1)

    def variance(self, means):
        return 1 - means**2

    def entropy(self, means):
        return BinaryUnits().entropy((1 + means) / 2)

    def draw_alike(self, means, rng):
        means[...] = np.sign(means - rng.uniform(-1, 1, means.shape[1]))


@dataclass(frozen=True)
class Spins(Codec):
    name, units = "spins", SpinUnits()

    @classmethod
    def learn(cls, X, weight, use):
        return (codec := cls.identity(X.shape[1])), codec.encode(X, weight)

    def encode(self, X, weight=None, use=None):
        return Rows(X, X.shape[1], weight=weight, units=self.units)


class SpinRBM(RestrictedModel):
    _visible = "spins"


SPINS = 2 * all_states(4) - 1


@pytest.fixture(scope="module")
def X():
    """Noisy copies of one spin, which is up in 70% of the rows."""
    rng = np.random.default_rng(0)
    flips = rng.choice([-1.0, 1.0], (600, 4), p=[0.1, 0.9])
    return flips * rng.choice([-1, 1], (600, 1), p=[0.3, 0.7])


def log_weights(weights, biases):
    """Sum the hidden layers out by brute force, for each row of `SPINS`."""
    table = SPINS @ biases[0]
    for states, each, bias in zip(
        [SPINS, *(all_states(len(each)) for each in biases[1:])],
        weights,
        biases[1:],
        strict=False,
    ):
        above = all_states(len(bias))
        table = table[..., None] + states @ each @ above.T + above @ bias
    return logsumexp(table.reshape(len(SPINS), -1), axis=1)


@pytest.mark.parametrize(
    "model", [SpinRBM(3), DBMTransformer((3, 2), visible="spins")], ids=["rbm", "dbm"]
)
def test_it_trains_samples_and_anneals(model, X):
    model.set_params(random_state=0).fit(X)
    if isinstance(model, SpinRBM):
        biases = [model.intercept_visible_, model.intercept_hidden_]
        unnormalised = log_weights([model.components_.T], biases)
    else:
        unnormalised = log_weights(model.coefs_, model.intercepts_)
    log_z = logsumexp(unnormalised)
    chances = np.exp(unnormalised - log_z)

    assert_allclose(chances @ SPINS, X.mean(axis=0), atol=0.1)
    assert_allclose((SPINS.T * chances) @ SPINS, X.T @ X / len(X), atol=0.15)
    drawn = model.sample(2000, n_steps=300)
    assert set(drawn.ravel()) == {-1, 1}
    assert_drawn_from(drawn > 0, chances)
    assert model.log_partition("exact").estimate == pytest.approx(log_z)
    annealed = model.log_partition("ais", n_steps=1000)
    assert annealed.estimate == pytest.approx(log_z, abs=0.03)
    assert annealed.pessimistic == pytest.approx(log_z, abs=0.1)
    assert (model.log_likelihood(SPINS) < np.log(chances) + 1e-9).all()


def test_other_estimators_take_it_too(X):
    dbn = DBNTransformer((3, 2), visible="spins", n_iter=20, random_state=0).fit(X)
    assert type(dbn.rbms_[0]) is SpinRBM
    assert_array_equal(pickle.loads(pickle.dumps(dbn)).transform(X), dbn.transform(X))
    imputer = RBMImputer(SpinRBM(3, n_iter=20), random_state=0).fit(X)
    filled = imputer.transform([[np.nan, 1, 1, 1], [np.nan, -1, -1, -1]])[:, 0]
    assert_allclose(filled, [0.8, -0.8], atol=0.25)
