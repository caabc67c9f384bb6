"""The Bayes classifier's own densities, beside naive Bayes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from modal_data import one_hot_table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import BernoulliNB

from skboltz import GenerativeBayesClassifier


def test_nine_distinct_rows_are_told_apart():
    rng = np.random.default_rng(1)
    centres, kinds = rng.random((9, 30)) < 0.5, rng.integers(9, size=900)
    model = GenerativeBayesClassifier(random_state=0).fit(centres[kinds], kinds % 3)
    assert model.score(centres, np.arange(9) % 3) == 1


@pytest.mark.parametrize(
    ("rare_share", "calibrate"), [(0.12, False), (0.12, True), (0.02, False)]
)
@pytest.mark.slow
def test_a_rare_class_of_a_one_hot_table_is_ranked_as_well(rare_share, calibrate):
    X, y = one_hot_table(12_000, rare_share)
    ours = GenerativeBayesClassifier(calibrate=calibrate, random_state=0)
    ours, naive = (
        model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
        for model in (ours, BernoulliNB())
    )
    assert roc_auc_score(y[2000:], ours) > roc_auc_score(y[2000:], naive) - 0.015
    assert ours.mean() == pytest.approx(rare_share, rel=0.2 if calibrate else 0.5)


@pytest.mark.slow
def test_it_learns_what_naive_bayes_cannot():
    X = np.random.default_rng(0).random((3000, 6)) < 0.5
    y = X[:, 0] ^ X[:, 1]
    model = GenerativeBayesClassifier(random_state=0).fit(X[:2000], y[:2000])
    assert model.score(X[2000:], y[2000:]) > 0.95


@pytest.mark.parametrize("n_rows", [1, 3])
@pytest.mark.slow
def test_a_tiny_class_keeps_its_rows_and_takes_no_others(n_rows):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1, 2], [200, 200, n_rows])
    X = (rng.random((3, 30)) < 0.5)[y] ^ (rng.random((len(y), 30)) < 0.05)
    model = GenerativeBayesClassifier(random_state=0).fit(X, y)
    assert_array_equal(model.predict(X), y)


def test_a_warm_start_keeps_a_class_that_it_does_not_see():
    X, y = load_wine(return_X_y=True)
    model = GenerativeBayesClassifier(warm_start=True, random_state=0).fit(X, y)
    prior, weights = model.class_prior_, model.estimators_[2].coefs_[0]
    model.fit(X[y < 2], y[y < 2])
    assert_allclose(model.class_prior_, prior)
    assert_array_equal(model.estimators_[2].coefs_[0], weights)
    assert model.score(X[y == 2], y[y == 2]) > 0.95


def test_a_class_is_shrunk_unless_it_is_of_pixels(digits):
    X, y = (each[digits[1] < 3][::2] for each in digits)
    for rows, last in (X, "balancing"), (X.round(), "shrinking"):
        model = GenerativeBayesClassifier(random_state=0).fit(rows, y)
        stages = [each["stage"] for each in model.estimators_[0].stages_]
        assert stages == ["training", last]


def coded_table(n_rows, seed=0):
    """Two columns agree in class 0 and differ in class 1; class 2 is rare and large."""
    rng = np.random.default_rng(seed)
    y, first = rng.choice(3, n_rows, p=[0.48, 0.48, 0.04]), rng.integers(3, size=n_rows)
    columns = {"a": first, "b": (first + y) % 3, "size": 2 * (y == 2) + (first > 0)}
    return pd.DataFrame(columns).astype("category"), y


def test_the_classes_of_a_table_share_one_normalised_model():
    X, y = coded_table(600)
    model = GenerativeBayesClassifier(random_state=0).fit(X, y)
    assert model.score(*coded_table(300, seed=1)) == 1
    levels = [X[name].cat.categories for name in X]
    every = pd.MultiIndex.from_product(levels, names=X.columns).to_frame(index=False)
    joint = np.exp(model.predict_joint_log_proba(every))
    assert_allclose(joint.sum(axis=0), model.class_prior_)
    for density, own in zip(model.estimators_, joint.T, strict=True):
        assert_allclose(np.exp(density.score_samples(every)), own / own.sum())
    assert np.mean(model.predict(model.sample(200, y=2)[0]) == 2) > 0.75
    drawn = model.estimators_[0].sample(200, given={"size": 0})
    assert np.mean(drawn.a == 0) > 0.8
    first, second, _ = pickle.loads(pickle.dumps(model)).estimators_
    assert all(map(np.shares_memory, first.coefs_, second.coefs_))


def test_a_class_of_a_table_without_weight_has_no_density():
    X, y = coded_table(200)
    model = GenerativeBayesClassifier(random_state=0).fit(X, y, sample_weight=y != 1)
    assert not hasattr(model.estimators_[1], "coefs_")
    assert_array_equal(model.predict(X[y == 0]), 0)
    assert 1 in model.set_params(warm_start=True).fit(X, y).predict(X)


def test_unlabelled_rows_of_a_table_fill_in_its_clusters():
    rng, y, gains = np.random.default_rng(0), np.arange(400) % 2, []
    model = GenerativeBayesClassifier(unlabeled=-1, n_em_iter=5, random_state=0)
    for X in rng.normal(size=(3, 400, 6)) + 1.5 * y[:, None]:
        alone = model.fit(X[:12], y[:12]).score(X, y)
        helped = model.fit(X, np.where(np.arange(400) < 12, y, -1)).score(X, y)
        gains.append(helped - alone)
    assert np.mean(gains) > 0.02
