"""The imputer's model of sparse ratings."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer

from skboltz import BernoulliRBM, RBMImputer
from skboltz._inference.ratings import Ratings

rng = np.random.RandomState(0)
STARS = 3.5 + rng.normal(0, 0.5, (400, 1)) + rng.normal(0, 0.4, 60)
STARS += 0.4 * rng.normal(size=(400, 2)) @ rng.normal(size=(2, 60))
STARS = rng.normal(STARS, 0.4).round().clip(1, 5)
IS_MISSING = rng.random(STARS.shape) < 0.75
X = np.where(IS_MISSING, np.nan, STARS)


def error(imputer, rows=slice(None)):
    return np.mean((imputer.transform(X[rows]) - STARS[rows])[IS_MISSING[rows]] ** 2)


@pytest.fixture(scope="module")
def imputer():
    return RBMImputer(random_state=0).fit(X)


def test_sure_weights_give_the_conditional_of_their_gaussian():
    weights, sure = np.random.default_rng(0).normal(size=(4, 3)), 1e12
    precisions, levels = np.tile(sure * np.eye(3), (4, 1, 1)), np.arange(-30, 30, 0.01)
    model = Ratings(precisions, sure * weights, 0.3, levels, 1.0)
    joint, mean = weights[:, :2] @ weights[:, :2].T + 0.3 * np.eye(4), weights[:, 2]
    row, slopes = np.r_[0, 2, np.nan, np.nan], np.linalg.solve(joint[:2, :2], joint[:2])
    wanted = (mean + (row - mean)[:2] @ slopes)[2:]
    assert_allclose(model.guesses(row[None], None)[0, 2:], wanted)
    draws = model.guesses(np.tile(row, (8000, 1)), np.random.default_rng(0))[:, 2:]
    assert_allclose(draws.mean(axis=0), wanted, atol=0.05)
    assert_allclose(np.cov(draws.T), (joint - joint[:, :2] @ slopes)[2:, 2:], atol=0.06)


def test_means_are_on_the_scale_and_far_better_than_the_columns(imputer):
    filled = imputer.transform(X)
    assert_array_equal(filled[~IS_MISSING], X[~IS_MISSING])
    assert (filled.min(), filled.max()) == (1, 5)
    assert error(imputer) < 0.45 * error(SimpleImputer().fit(X))


def test_draws_are_ratings_that_spread_as_the_errors_do():
    imputer = RBMImputer(sample_posterior=True, random_state=0).fit(X)
    draws = np.array([imputer.transform(X)[IS_MISSING] for _ in range(20)])
    assert set(draws.ravel()) == {1, 2, 3, 4, 5}
    errors = np.mean((draws.mean(axis=0) - STARS[IS_MISSING]) ** 2)
    assert draws.var(axis=0).mean() == pytest.approx(errors, rel=0.25)


def test_a_rating_of_zero_is_a_rating(imputer):
    shifted = RBMImputer(random_state=0).fit_transform(X - 3)
    assert_allclose(shifted + 3, imputer.transform(X), atol=1e-6)


@pytest.mark.parametrize("dtype", ["float64", "float32", "Int64"])
def test_a_frame_comes_back(imputer, dtype):
    frame = pd.DataFrame(X).add_prefix("film ").astype(dtype)
    filled = RBMImputer(random_state=0).fit_transform(frame)
    assert filled.dtypes.equals(frame.dtypes)
    wanted = imputer.transform(X)
    wanted = wanted.round() if dtype == "Int64" else wanted
    assert_allclose(filled.to_numpy(float), wanted, atol=1e-5)


def test_rows_of_no_weight_and_empty_columns_change_nothing(imputer):
    more = np.c_[np.r_[X, 20 * X[:9]], np.full(409, np.nan)]
    other = RBMImputer(keep_empty_features=True, random_state=0)
    filled = other.fit(more, sample_weight=7 * (np.arange(409) < 400)).transform(more)
    assert_allclose(filled[:400, :-1], imputer.transform(X), atol=0.05)
    assert not filled[:, -1].any()


def test_later_chunks_and_warm_starts_add_to_it():
    imputer, later = RBMImputer(random_state=0).fit(X[:100]), slice(300, None)
    before = error(imputer, later)
    assert error(imputer.partial_fit(X[100:300]), later) < 0.95 * before
    assert imputer.set_params(warm_start=True).fit(X).n_iter_ == 101
    with pytest.raises(ValueError, match="changed its kind"):
        imputer.set_params(estimator=BernoulliRBM(2, n_iter=1)).fit(X)
    imputer.set_params(warm_start=False).fit(X / 5)
    assert imputer.visible_ == "bernoulli"


def test_infinity_is_refused(imputer):
    for call in RBMImputer().fit, imputer.transform, imputer.partial_fit:
        with pytest.raises(ValueError, match="infinity"):
            call(np.where(X == 5, np.inf, X))


def test_saved_models_fill_alike(imputer):
    saved = skops.io.dumps(imputer)
    (own,) = skops.io.get_untrusted_types(data=saved)
    assert_array_equal(skops.io.loads(saved, [own]).transform(X), imputer.transform(X))
    path = Path(__file__).parents[2] / "saved" / "tables" / "ratings-4.pickle"
    old, filled = pickle.loads(path.read_bytes())
    assert_allclose(old.transform(X[:8, :6]), filled)
