"""What the defaults make of noisy tables, rare classes and unlabelled rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from skboltz import (
    DBMClassifier,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
)
from skboltz._data.rows import Rows
from skboltz._data.targets import Targets
from skboltz._estimators.common.transformer import model_of
from skboltz._training.loop.cross_validation import folds


def noisy(n_rows, n_columns=12):
    """Make normal columns, and a target of which four of them explain half."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :4].sum(axis=1) / 2 + rng.normal(size=n_rows)


def tuning(model):
    return model.stages_[-1]


@pytest.mark.parametrize("kind", [DBNClassifier, DBMClassifier, RBMClassifier])
def test_probabilities_on_a_noisy_table_beat_the_class_shares(kind):
    X, y = noisy(1500)
    model = kind(random_state=0).fit(X[:500], y[:500] > 0)
    # The shares have 0.69, and the truth 0.50.
    assert log_loss(y[500:] > 0, model.predict_proba(X[500:])) < 0.58


def test_labels_that_are_noise_get_the_class_shares():
    X, y = noisy(900)[0], np.arange(900) % 5 == 0
    proba = DBNClassifier(random_state=0).fit(X[:400], y[:400]).predict_proba(X[400:])
    assert log_loss(y[400:], proba) < log_loss(y[400:], np.full(500, 0.2)) + 0.01


def test_the_regressor_learns_the_signal_and_not_the_noise():
    X, y = noisy(1500, 20)
    model = DBNRegressor(random_state=0).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.4
    gates = abs(model_of(model).state.network.gates[0]).mean(axis=0)
    assert gates[:4].min() > gates[4:].max()
    assert model.fit(X[:400], y[1000:1400]).score(X[700:], y[:800]) > -0.03


def test_the_regressor_follows_a_trend_beyond_its_rows():
    rng = np.random.default_rng(0)
    X = rng.random((300, 2))
    model = DBNRegressor(random_state=0).fit(X, 3 * X[:, 0] + rng.normal(0, 0.1, 300))
    assert_allclose(model.predict([[5, 0.5], [-4, 0.5]]), [15, -12], rtol=0.05)


@pytest.mark.parametrize("count", [1, 5])
def test_folds_are_fair_to_each_class_and_keep_its_only_row(count):
    labels, weight = np.repeat([0, 1, 2, 3, 4], [50, 10, 2, 1, 7]), np.ones(70)
    weight[labels == 4] = 0
    rows = Rows(np.zeros((70, 1)), 1, weight=weight, labels=labels)
    kept, held = folds(rows, Targets.of_classes(4), count, 0.2)
    for own, others in zip(kept, held, strict=True):
        assert_array_equal(own.weight + others.weight, weight)
        assert_array_equal(np.bincount(labels, others.weight)[[0, 1, 3]], [10, 2, 0])
        assert np.bincount(labels, own.weight)[:4].all()
    if count > 1:
        assert_array_equal(sum(each.weight for each in held), labels < 3)


def test_classes_of_one_and_two_rows_are_learned():
    y = np.repeat([0, 1, 2, 3], [100, 100, 2, 1])
    X = pd.DataFrame({"kind": np.array(list("abcd"))[y], "noise": noisy(203)[1]})
    assert_array_equal(DBNClassifier(random_state=0).fit(X, y).predict(X), y)


@pytest.mark.parametrize("how", ["class_weight", "sample_weight"])
def test_weights_move_the_probabilities_of_a_stopped_fit(how):
    X, y = noisy(400)[0], (np.arange(400) % 5 == 0).astype(int)
    model = DBNClassifier(class_weight={1: 4} if how == "class_weight" else None)
    model.fit(X, y, 1 + 3 * y if how == "sample_weight" else None)
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize(
    ("options", "n_rows", "stops", "count"),
    [
        ({}, 60, True, 5),
        ({}, 9, False, 1),
        ({}, 20_001, True, 1),
        ({"n_iter": 2}, 60, False, 1),
        ({"n_iter": 2, "n_networks": 3}, 60, False, 3),
        ({"n_iter": 2, "early_stopping": True}, 60, True, 5),
        ({"early_stopping": False}, 60, False, 1),
        ({"n_networks": 1}, 60, True, 1),
    ],
)
@pytest.mark.usefixtures("brief_defaults")
def test_what_auto_stands_for(options, n_rows, stops, count):
    model = DBNRegressor(MixedRBM(4, n_iter=1), **options).fit(*noisy(n_rows, 4))
    assert ("validation_score" in model.history_[-1]) == stops
    assert tuning(model)["n_networks"] == count
    assert model_of(model).state.network.n_members == count


@pytest.mark.usefixtures("brief_defaults")
def test_only_pixels_are_dropped_by_default(small):
    X, y = small
    for rows, expected in (X, 0.2), (X > 0.5, 0), (X[:, :20], 0), (16 * X, 0):
        assert tuning(RBMClassifier(4).fit(rows, y))["input_dropout"] == expected


@pytest.mark.usefixtures("brief_defaults")
def test_plain_gradients_reserved_no_scarce_label(digits):
    X, y = digits[0][:400], np.where(np.arange(400) < 30, digits[1][:400], -1)
    model = DBNClassifier(DBNTransformer(8, n_iter=1), unlabeled=-1)
    assert not tuning(model.fit(X, y))["early_stopping"]
    assert tuning(model.set_params(optimizer="adam").fit(X, y))["early_stopping"]


def test_every_member_starts_from_the_frozen_estimator():
    X, y = noisy(100, 3)
    dbn = DBNTransformer((8, 6), n_iter=5, random_state=0).fit(X)
    model = DBNRegressor(FrozenEstimator(dbn), n_networks=3, n_iter=0, random_state=0)
    stack = model_of(model.fit(X, y)).state.network
    ramps = np.diff(model_of(dbn).codec.owners, prepend=-1) == 0
    signs = []
    for index in range(3):
        ratios = stack.member(index).weights[0] / dbn.rbms_[0].components_.T
        assert_allclose(ratios[ramps] / ratios[ramps][0], 1, rtol=1e-4)
        signs.append(tuple(ratios[ramps][0] > 0))
    assert all(signs[0])
    assert len(set(signs)) == 3
    assert_array_equal(model.coefs_[0], stack.member(0).weights[0])


def test_the_prediction_is_the_mean_of_the_networks():
    X, y = noisy(100, 3)
    model = DBNRegressor(MixedRBM(8, n_iter=1), n_networks=4, n_iter=2).fit(X, y)
    before, features = model.predict(X), model.transform(X)
    model.intercepts_[-1] += 1
    assert_allclose(model.predict(X) - before, y.std() / 4)
    assert features.shape == (100, 8)


def test_chunks_go_on_with_all_networks_and_rescale_them():
    X, y = noisy(200, 4)
    model = DBNRegressor(MixedRBM(8, n_iter=1), random_state=0).fit(X, y)
    before, rate = model.predict(X), model.learning_rate
    model.set_params(learning_rate=1e-12).partial_fit(X, 9 * y + 5)
    assert_allclose(model.predict(X), before, atol=1e-4)
    assert tuning(model)["n_networks"] == 5
    with pytest.raises(ValueError, match="n_networks is now 2, but the model was"):
        model.set_params(n_networks=2, learning_rate=rate).partial_fit(X, y)


def test_networks_that_cannot_be_had_are_refused():
    X, y = noisy(6, 4)
    with pytest.raises(ValueError, match="n_networks"):
        DBNRegressor(n_networks=0).fit(X, y)
    with pytest.raises(ValueError, match="needs 7 rows or more; got n_samples=6"):
        DBNRegressor(n_networks=7, early_stopping=True).fit(X, y)
    with pytest.raises(ValueError, match="in classes of several rows"):
        DBNClassifier(early_stopping=True).fit(X, np.arange(6))


@pytest.mark.versions
def test_the_networks_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    X, y = noisy(1100)
    model = DBNRegressor(n_iter=2, early_stopping=True, random_state=0)
    found = []
    for count in 1, 2, 3:
        monkeypatch.setattr("skboltz._backend.compiled.team._n_cores", lambda: 3)
        monkeypatch.setattr(
            "skboltz._backend.compiled.team.thread_limit", lambda count=count: count
        )
        with threadpool_limits(1):
            found.append(clone(model).fit(X, y).predict(X))
    assert_array_equal(found[0], found[1])
    assert_array_equal(found[0], found[2])


def test_pytorch_trains_the_same_stack(device):
    X, y = noisy(500, 6)
    model = DBNRegressor(MixedRBM(16, n_iter=1), n_iter=15, early_stopping=True)
    model.set_params(device=device, random_state=0).fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.35


@pytest.mark.parametrize(
    "spell",
    [
        lambda y: y,
        lambda y: pd.Series(y).astype("Int64"),
        lambda y: pd.Series(y).map({0: "a", 1: "b", 2: "c"}).astype("category"),
        lambda y: pd.Series(y).map({0: "a", 1: "b", 2: "c"}).astype("string"),
        lambda y: [None if np.isnan(each) else int(each) for each in y],
    ],
)
def test_nan_marks_any_missing_label(spell):
    X, y = load_wine(return_X_y=True)
    hidden = spell(np.where(np.arange(len(y)) % 3, y, np.nan))
    model = DBNClassifier(unlabeled=np.nan, n_iter=10, random_state=0).fit(X, hidden)
    assert len(model.classes_) == 3
    assert model.score(X, hidden) > 0.95
    assert model.score(X, model.classes_[y]) > 0.9


@pytest.mark.parametrize("classes_are_clusters", [True, False])
def test_the_labels_decide_whether_em_runs(classes_are_clusters):
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    clusters = y if classes_are_clusters else rng.integers(2, size=2000)
    X = rng.normal(size=(2000, 20)) + 0.7 * clusters[:, None]
    X[:, 0] += 2 * y
    hidden = np.where(np.arange(1000) < 60, y[:1000], -1)
    density = GaussianMixture(
        covariance_type="full" if classes_are_clusters else "diag"
    )
    model = GenerativeBayesClassifier(density, unlabeled=-1, random_state=0)
    alone, helped = (
        (
            model.score(X[1000:], y[1000:]),
            log_loss(y[1000:], model.predict_proba(X[1000:])),
        )
        for count in (60, 1000)
        if model.fit(X[:count], hidden[:count])
    )
    assert helped[1] < alone[1]
    if classes_are_clusters:
        assert helped[0] > alone[0] + 0.03
    else:
        assert helped[0] == alone[0]


@pytest.mark.parametrize(
    "kind", [DBNClassifier, DBNRegressor, GenerativeBayesClassifier]
)
def test_an_option_of_the_default_estimator_asks_for_an_estimator(kind):
    with pytest.raises(ValueError, match="Pass an estimator"):
        kind().set_params(estimator__n_iter=3)
    model = kind().set_params(estimator=MixedRBM(), estimator__n_iter=3)
    assert model.estimator.n_iter == 3
