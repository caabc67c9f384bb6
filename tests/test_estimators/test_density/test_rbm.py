"""`BernoulliRBM` as a drop-in for scikit-learn's class, and its options."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import shift
from scipy.special import expit
from sklearn import neural_network
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skboltz import BernoulliRBM


def adopt(theirs):
    return BernoulliRBM.from_parameters(
        theirs.components_, theirs.intercept_visible_, theirs.intercept_hidden_
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_attributes_and_results_look_like_scikit_learns(small, dtype):
    X = small[0].round().astype(dtype)
    theirs = neural_network.BernoulliRBM(5, random_state=0).fit(X)
    ours = BernoulliRBM(**theirs.get_params()).fit(X)
    names = ["components_", "intercept_hidden_", "intercept_visible_", "h_samples_"]
    pairs = [(getattr(ours, name), getattr(theirs, name)) for name in names]
    for name in "transform", "gibbs", "score_samples":
        for rows in X, X.astype(np.float32), X.astype(float):
            pairs.append((getattr(ours, name)(rows), getattr(theirs, name)(rows)))
    for one, other in pairs:
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


def test_the_same_weights_give_the_same_features_and_mean_score(small):
    X = small[0]
    theirs = neural_network.BernoulliRBM(5, random_state=0).fit(X)
    ours = adopt(theirs)
    assert_allclose(ours.transform(X), theirs.transform(X), rtol=1e-12)
    copies = np.tile(X[0], (20_000, 1))
    random = theirs.score_samples(copies)
    (exact,) = set(ours.score_samples(copies[:300]).round(10))
    assert exact == pytest.approx(
        random.mean(), abs=4 * random.std() / len(random) ** 0.5
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"learning_rate": 0.06, "n_iter": 10}, {"learning_rate": 0.01, "n_iter": 20}],
)
@pytest.mark.parametrize("n_components", [16, 100])
def test_the_same_call_gives_a_model_at_least_as_good(digits, options, n_components):
    train, test = np.split(digits[0].round(), [1300])
    theirs = neural_network.BernoulliRBM(n_components, random_state=0, **options)
    ours = BernoulliRBM(n_components, random_state=0, **options)
    assert ours.fit(train).score(test) > adopt(theirs.fit(train)).score(test)


def test_verbose_prints_scikit_learns_line(small, capsys):
    rbm = BernoulliRBM(5, n_iter=2, verbose=True).fit(small[0][:50])
    line = r"\[BernoulliRBM\] Iteration (\d), pseudo-likelihood = (-\d+\.\d\d), "
    line += r"time = \d+\.\d\ds\n"
    printed = re.fullmatch(line * 2, capsys.readouterr().out)
    assert printed.group(1, 3) == ("1", "2")
    assert float(printed[4]) == pytest.approx(rbm.score(small[0][:50]), abs=0.01)


def test_a_given_rate_is_constant_on_batches_of_ten(digits):
    rbm = BernoulliRBM(5, learning_rate=0.05, n_iter=3).fit(digits[0])
    assert (rbm.learning_rate_, rbm.batch_size_, rbm.n_iter_) == (0.05, 10, 3)
    assert [epoch["learning_rate"] for epoch in rbm.history_] == [0.05] * 3


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("constant", [1, 1, 1]),
        ("linear", [1, 2 / 3, 1 / 3]),
        ("cosine", [1, 0.75, 0.25]),
    ],
)
def test_schedules(small, schedule, shares):
    rbm = BernoulliRBM(5, n_iter=3, schedule=schedule).fit(small[0])
    assert_allclose(
        pd.DataFrame(rbm.history_).learning_rate / rbm.learning_rate_, shares
    )


def test_auto_follows_the_sizes(digits):
    few, many = BernoulliRBM(64).fit(digits[0][:100]), BernoulliRBM(64).fit(digits[0])
    assert few.n_iter_ > many.n_iter_
    assert few.batch_size_ < many.batch_size_
    wide = BernoulliRBM(1024, n_iter=0, batch_size=many.batch_size_).fit(digits[0])
    assert wide.learning_rate_ < many.learning_rate_


def held_out_score(digits, **options):
    train, test = np.split(digits[0].round(), [1300])
    return BernoulliRBM(32, random_state=0, **options).fit(train).score(test)


@pytest.fixture(scope="module")
def untrained_and_usual(digits):
    return held_out_score(digits, n_iter=0), held_out_score(digits, n_iter=40)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "cd"},
        {"n_gibbs_steps": 3},
        {"optimizer": "adam"},
        {"momentum": 0.9},
        {"schedule": "constant"},
        {"center": False},
        {"shuffle": False},
        {"dropout": 0.2},
    ],
    ids=str,
)
def test_each_option_changes_the_model_and_still_learns(
    digits, untrained_and_usual, options
):
    untrained, usual = untrained_and_usual
    changed = held_out_score(digits, n_iter=40, **options)
    assert changed != usual
    assert changed - untrained > 0.7 * (usual - untrained) > 0


@pytest.mark.parametrize("target", [0.05, 0.6])
def test_sparsity_target_sets_each_units_activity(digits, target):
    rbm = BernoulliRBM(32, sparsity_target=target, random_state=0)
    assert_allclose(
        rbm.fit_transform(digits[0].round()).mean(axis=0), target, atol=0.05
    )


def test_l1_zeroes_more_weights_than_l2(digits):
    free, l1, l2 = (
        abs(BernoulliRBM(32, random_state=0, **each).fit(digits[0]).components_)
        for each in ({}, {"l1_decay": 0.003}, {"l2_decay": 0.003})
    )
    assert max(l1.mean(), l2.mean()) < 0.8 * free.mean()
    assert np.mean(l1 < 0.005) > 1.5 * np.mean(l2 < 0.005)


def test_options_may_change_between_chunks(digits):
    X, rbm = digits[0].round(), BernoulliRBM(16, random_state=0)
    scores = []
    for options in {}, {"optimizer": "adam", "batch_size": 16}, {"optimizer": "sgd"}:
        scores.append(rbm.set_params(**options).partial_fit(X).score(X))
    assert scores == sorted(scores)
    assert rbm.h_samples_.shape == (16, 16)


def test_inverse_transform_gives_the_visible_means(small):
    rbm = BernoulliRBM(5, n_iter=5).fit(small[0])
    hidden = rbm.transform(small[0])
    expected = expit(hidden @ rbm.components_ + rbm.intercept_visible_)
    assert_allclose(rbm.inverse_transform(hidden), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_huge_weights_give_finite_scores(dtype):
    rng = np.random.default_rng(0)
    weights = (1e4 * rng.normal(size=(6, 9))).astype(dtype)
    rbm = BernoulliRBM.from_parameters(weights, weights[0], weights[:, 0])
    X = rng.choice([0, 0.3, 1], (20, 9)).astype(dtype)
    for method in rbm.transform, rbm.free_energy, rbm.score_samples, rbm.log_likelihood:
        assert np.isfinite(method(X)).all()


def test_from_parameters_checks_its_arguments():
    with pytest.raises(ValueError, match="intercept_visible has shape"):
        BernoulliRBM.from_parameters(np.zeros((2, 3)), np.zeros(2), np.zeros(3))
    with pytest.raises(ValueError, match="visible_mean"):
        BernoulliRBM.from_parameters([[0.0]], [0], [0], visible_mean=[255])


@pytest.mark.slow
@pytest.mark.parametrize("C", [1, 6000])
def test_scikit_learns_gallery_settings_classify_as_well(digits, C):
    images = digits[0].reshape(-1, 8, 8)
    moves = (0, 0), (-1, 0), (0, -1), (0, 1), (1, 0)
    X = np.concatenate([shift(images, (0, *each), order=0) for each in moves])
    X, X_test, y, y_test = train_test_split(
        X.reshape(-1, 64), np.tile(digits[1], 5), test_size=0.2, random_state=0
    )
    ours, theirs = (
        make_pipeline(
            kind(100, learning_rate=0.06, n_iter=10, random_state=0),
            LogisticRegression(solver="newton-cg", C=C),
        )
        .fit(X, y)
        .score(X_test, y_test)
        for kind in (BernoulliRBM, neural_network.BernoulliRBM)
    )
    assert ours > theirs - 0.01
