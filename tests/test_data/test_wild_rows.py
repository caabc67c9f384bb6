"""A few wild rows do not spoil a fit, and nothing else is taken for them."""

import numpy as np
import pytest
from estimators import name_of
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier

from skboltz import (
    BernoulliRBM,
    ConvolutionalRBM,
    DBNAutoencoder,
    DBNRegressor,
    GaussianRBM,
    GenerativeBayesClassifier,
    MixedRBM,
)
from skboltz._data.bulk import tame_range

pytestmark = pytest.mark.filterwarnings("ignore:X has values in")

X, Y = make_blobs(600, 16, centers=4, cluster_std=3, random_state=0)
WILD = np.vstack([abs(X[:3]) * np.resize([1000, -1000], 16), X[3:]])


def test_only_a_few_values_beyond_a_wide_empty_stretch_are_wild():
    rng = np.random.default_rng(0)
    usual = np.c_[
        rng.lognormal(0, 1.5, 600),
        rng.normal(size=600) + 100 * (np.arange(600) < 30),
        np.where(np.arange(600) < 25, rng.normal(size=600), np.nan),
        np.r_[255, 1, 1, [0] * 597],
        rng.integers(256, size=600),
    ]
    assert np.isinf(tame_range(usual, None)).all()
    assert_array_equal(tame_range(WILD, None)[1, ::2], X[3:, ::2].max(axis=0))
    assert np.isinf(tame_range(WILD, np.arange(600) > 2)).all()


def test_a_wild_row_that_the_sample_misses_is_clipped():
    many = np.random.default_rng(0).normal(size=(50_000, 2))
    many[7, 0] = 1e6
    assert 3 < tame_range(many, None)[1, 0] < 5


@pytest.mark.parametrize(
    "model",
    [
        BernoulliRBM(8, n_iter=40, balance=False),
        GaussianRBM(8, n_iter=20, balance=False),
        DBNAutoencoder(2, n_iter=10),
        DBNAutoencoder(2, n_iter=10, visible="gaussian"),
    ],
    ids=name_of,
)
def test_features_keep_the_clusters(model):
    features = clone(model).set_params(random_state=0).fit_transform(WILD)[3:]
    neighbours = KNeighborsClassifier().fit(features[:300], Y[3:303])
    assert neighbours.score(features[300:], Y[303:]) > 0.95


@pytest.mark.parametrize(
    "model", [GaussianRBM(2, n_iter=0), ConvolutionalRBM(2, n_iter=0)], ids=name_of
)
def test_scales_are_those_of_the_other_rows(model):
    clean, found = (np.ptp(clone(model).fit(x).input_range_, axis=0) for x in (X, WILD))
    assert_allclose(found, clean, rtol=0.1)


def test_a_later_chunk_keeps_the_scales():
    rbm = GaussianRBM(2).partial_fit(X[300:]).partial_fit(WILD[:300])
    assert_allclose(np.ptp(rbm.input_range_, axis=0), X.std(axis=0), rtol=0.1)


def test_a_table_passes_its_numbers_on_at_their_own_scale():
    rbm = MixedRBM(2, n_iter=0).fit(WILD)
    assert rbm.transform(X)[:, 2].std() == pytest.approx(1, abs=0.15)


def test_each_class_keeps_its_density():
    density = GaussianRBM(2, n_iter=2, balance=False)
    classifier = GenerativeBayesClassifier(density, random_state=0).fit(WILD, Y)
    assert classifier.score(X, Y) > 0.97


def test_a_regressor_withstands_wild_rows_and_targets():
    regressor = DBNRegressor(n_iter=20, random_state=0).fit(WILD, WILD[:, 0])
    assert regressor.score(X, X[:, 0]) > 0.95
    beyond = X[:20] + 40 * np.eye(16)[0]
    assert_allclose(regressor.predict(beyond), beyond[:, 0], rtol=0.25)
