"""Default features keep what a linear model could read from the input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skboltz import DBMTransformer, DBNTransformer

DEEP = pytest.mark.parametrize("deep", [DBNTransformer, DBMTransformer])


@DEEP
@pytest.mark.parametrize("kind", ["flags", "measurements"])
def test_a_linear_label_survives(deep, kind):
    rng = np.random.default_rng(0)
    X = rng.random((900, 20)) < 0.3 if kind == "flags" else rng.normal(50, 9, (900, 20))
    scores = X @ rng.normal(size=20)
    y = scores > np.median(scores)
    features = deep((24, 8), n_iter=10, balance=False, random_state=0)
    model = make_pipeline(features, LogisticRegression()).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.92


@DEEP
def test_flags_follow_layers_that_are_wider_than_they(deep, small):
    X = small[0][:, 20:30].round()
    model = deep((8, 4), n_iter=3, random_state=0).fit(X)
    features = model.transform(X)
    assert_array_equal(features[:, 12:], X)
    assert list(model.get_feature_names_out()[12:14]) == ["x0", "x1"]
    rebuilt = model.inverse_transform(features)

    hidden = model.set_params(passthrough=False).transform(X)
    assert hidden.shape == (120, 12)
    assert_allclose(model.inverse_transform(hidden), rebuilt, atol=1e-6)
    assert deep((6, 3), n_iter=1).fit_transform(X).shape == (120, 9)
    assert deep((8, 4), n_iter=1).fit_transform(small[0][:, 20:30]).shape == (120, 12)


@DEEP
def test_rare_flags_follow_narrower_layers_too(deep):
    X = np.random.default_rng(0).random((200, 30)) < 0.02
    assert deep((6, 3), n_iter=1).fit_transform(X).shape == (200, 39)
    assert deep((4, 3), n_iter=1).fit_transform(X).shape == (200, 7)
