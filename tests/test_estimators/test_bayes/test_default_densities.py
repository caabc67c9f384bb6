"""The Bayes classifier's own densities, beside naive Bayes."""

import numpy as np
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
    prior, weights = model.class_prior_, model.estimators_[2].components_
    model.fit(X[y < 2], y[y < 2])
    assert_allclose(model.class_prior_, prior)
    assert_array_equal(model.estimators_[2].components_, weights)
    assert model.score(X[y == 2], y[y == 2]) > 0.95


def test_a_class_is_shrunk_unless_it_is_of_pixels(digits):
    X, y = (each[digits[1] < 3][::2] for each in digits)
    for rows, last in (X, "balancing"), (X.round(), "shrinking"):
        model = GenerativeBayesClassifier(random_state=0).fit(rows, y)
        stages = [each["stage"] for each in model.estimators_[0].stages_]
        assert stages == ["training", last]
