"""Fine-tuning, the RBM classifier, and unlabelled rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from enumeration import all_states, assert_drawn_from
from estimators import SUPERVISED, each_of, feed, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.datasets import load_wine, make_friedman1
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neural_network import MLPClassifier

from skboltz import (
    BernoulliRBM,
    DBMClassifier,
    DBMTransformer,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
    RBMClassifier,
    log_likelihood_scorer,
)
from skboltz._data import rows
from skboltz._evaluation import partition

network_classifier = each_of(SUPERVISED[:3])
classifier = each_of(
    [*SUPERVISED[:3], GenerativeBayesClassifier(BernoulliRBM(4, n_iter=5), n_em_iter=2)]
)
PAIRS = [(DBNClassifier, DBNTransformer), (DBMClassifier, DBMTransformer)]


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
@pytest.mark.slow
def test_the_defaults_match_a_perceptron(digits):
    X, y = digits
    scores = [
        kind(random_state=0).fit(X[:900], y[:900]).score(X[900:], y[900:])
        for kind in (MLPClassifier, RBMClassifier, DBNClassifier)
    ]
    assert min(scores[1:]) > scores[0] - 0.005


@pytest.mark.parametrize("model", [RBMClassifier(16), DBNClassifier(GaussianRBM(16))])
def test_raw_measurements_need_no_scaling(model):
    X, y = load_wine(return_X_y=True)
    model.set_params(n_iter=60, random_state=0)
    assert cross_val_score(model, X, y, cv=2).mean() > 0.92


@pytest.mark.parametrize("kind", [DBNClassifier, DBMClassifier])
@pytest.mark.usefixtures("brief_defaults")
def test_the_default_estimator_suits_the_data(kind):
    X, y = np.random.default_rng(0).normal(size=(8, 3)), np.arange(8) % 2
    for table, units in (X, "mixed"), (X > 0, "bernoulli"):
        assert kind().partial_fit(table, y, [0, 1]).visible_ == units


@pytest.mark.parametrize(("kind", "deep"), PAIRS)
def test_the_network_starts_from_the_pretrained_features(kind, deep, small):
    inner = deep((9, 7, 5), n_iter=60, output="last")
    if deep is DBMTransformer:
        inner.set_params(n_mean_field_steps=100)
    model = kind(inner, n_iter=0, random_state=0).fit(*small)
    assert_allclose(
        model.transform(small[0]), model.estimator_.transform(small[0]), atol=1e-6
    )


@pytest.mark.parametrize(("kind", "deep"), PAIRS)
@pytest.mark.versions
def test_a_frozen_estimator_serves_a_search_unchanged(kind, deep, digits, small):
    pretrained = deep((16, 8), n_iter=3, random_state=0).fit(digits[0])
    saved, model = pickle.dumps(pretrained), kind(FrozenEstimator(pretrained))
    best = GridSearchCV(model, {"n_iter": [1, 60]}, cv=2).fit(*small).best_estimator_
    best.estimator_.sample()
    assert pickle.dumps(pretrained) == saved
    assert [each["stage"] for each in best.history_] == ["fine-tuning"] * 60


def test_estimators_that_cannot_serve_are_named(small):
    X, y = pd.DataFrame(small[0]).add_prefix("pixel"), small[1]
    frozen = FrozenEstimator(BernoulliRBM(4, n_iter=1).fit(X))
    with pytest.raises(ValueError, match="63 features, but the frozen"):
        DBNClassifier(frozen).fit(X.iloc[:, 1:], y)
    with pytest.raises(ValueError, match="feature names"):
        DBNClassifier(frozen).fit(X.iloc[:, ::-1], y)
    with pytest.raises(TypeError, match="DBMTransformer, or a FrozenEstimator"):
        DBMClassifier(frozen).fit(X, y)
    with pytest.raises(NotFittedError):
        DBNClassifier(FrozenEstimator(BernoulliRBM())).fit(X, y)
    model = DBNClassifier(frozen, n_iter=1, warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ == 2
    with pytest.raises(ValueError, match="changed its kind"):
        model.set_params(estimator=DBNTransformer()).fit(X, y)


def test_top_down_input_from_a_file_gives_the_same_model(small, monkeypatch):
    model, weight = clone(SUPERVISED[2]), np.arange(120) % 3
    expected = output(model.fit(*small, weight), small[0])
    monkeypatch.setattr(rows, "MAX_KEPT_ENTRIES", 0)
    assert_array_equal(output(model.fit(*small, weight), small[0]), expected)


def test_early_stopping_keeps_the_best_epoch(network_classifier, small):
    X, y = small[0], np.random.default_rng(0).integers(2, size=120)
    model = network_classifier.set_params(n_iter=400, learning_rate=0.05)
    model.set_params(early_stopping=True, validation_fraction=0.3, n_iter_no_change=2)
    assert model.fit(X, y).n_iter_ < 100
    assert model.predict_proba(X).max(axis=1).mean() < 0.7


@pytest.mark.parametrize(
    ("class_weight", "expected"), [(None, 0.2), ("balanced", 0.5), ({1: 16}, 0.8)]
)
def test_class_weights_move_the_probabilities(
    network_classifier, class_weight, expected
):
    X, y = np.ones((200, 2)), np.arange(200) % 5 == 0
    network_classifier.set_params(class_weight=class_weight, n_iter=50)
    proba = network_classifier.fit(X, y.astype(int)).predict_proba(X[:1])
    assert proba[0, 1] == pytest.approx(expected, abs=0.07)


@pytest.mark.versions
def test_class_weights_are_those_of_scikit_learn():
    X, y, weight = np.ones((30, 2)), np.arange(30) % 3, np.arange(30) % 3 + 1
    model = RBMClassifier(2, n_iter=1, class_weight="balanced")
    assert_allclose(model.fit(X, y, weight).class_count_, [20, 20, 20])
    model.set_params(class_weight={0: 1, 1: 2, 2: 1, "not in this fold": 9})
    assert_allclose(model.fit(X, y, weight).class_count_, [10, 40, 30])


@pytest.mark.parametrize("scale", [1e-5, 1e3])
def test_chunks_refine_the_scale_of_the_targets(scale):
    X, y = make_friedman1(400, 5, random_state=0)
    frozen = FrozenEstimator(GaussianRBM(16, n_iter=5, random_state=0).fit(X))
    model = DBNRegressor(frozen, dropout=0, random_state=0)
    model.partial_fit(X[:1], scale * y[:1])
    for _ in range(30):
        model.partial_fit(X, scale * y)
    assert model.score(X, scale * y) > 0.6
    before = model.predict(X)
    model.set_params(learning_rate=1e-12).partial_fit(X, 9 * scale * y)
    assert_allclose(model.predict(X), before, rtol=1e-3)
    with pytest.raises(TypeError, match="y is sparse"):
        model.fit(X, sparse.csr_array(y[:, None]))


def test_another_frozen_estimator_cannot_be_swapped_in(small):
    first, second = (
        FrozenEstimator(BernoulliRBM(4, n_iter=1, random_state=seed).fit(small[0]))
        for seed in (0, 1)
    )
    model = DBNClassifier(first, n_iter=1, warm_start=True).fit(*small)
    assert model.fit(*small).n_iter_ == 2
    with pytest.raises(ValueError, match="no longer the one"):
        model.set_params(estimator=second).fit(*small)


def test_class_weights_that_cannot_hold_are_refused(small):
    with pytest.raises(ValueError, match="class_weight has 'a'"):
        RBMClassifier(class_weight={"a": 2}).fit(*small)
    with pytest.raises(ValueError, match="partial_fit cannot use class_weight"):
        feed(RBMClassifier(class_weight="balanced"), *small)
    with pytest.raises(ValueError, match="weight of zero"):
        RBMClassifier(class_weight=dict.fromkeys(range(10), 0)).fit(*small)


def test_several_outputs_on_any_scale():
    X, y = make_friedman1(1200, 5, random_state=0)
    Y = np.column_stack([1e6 + 1e4 * y, 1e-4 * X[:, 0], np.full(1200, 7)])
    model = DBNRegressor(GaussianRBM(32, n_iter=5), dropout=0, random_state=0)
    errors = model.fit(X[:1000], Y[:1000]).predict(X[1000:]) - Y[1000:]
    assert (errors.std(axis=0) <= 0.4 * Y.std(axis=0) + 1e-9).all()
    with pytest.raises(ValueError, match="1 outputs, but the model was trained with 3"):
        model.partial_fit(X, y)


def test_samples_follow_the_model_given_each_class():
    X = np.random.default_rng(0).random((300, 3)) < np.repeat(
        [[0.2], [0.8]], [100, 200], 0
    )
    model = RBMClassifier(4, objective="generative", n_iter=60, random_state=0)
    model.fit(X, np.repeat(["low", "high"], [100, 200]))
    v, code = all_states(3), model.classes_.tolist().index("low")
    field = v @ model.components_.T + model.intercept_hidden_
    field += model.class_components_[:, code]
    exact = softmax(v @ model.intercept_visible_ + np.logaddexp(0, field).sum(axis=1))
    drawn, labels = model.sample(1500, n_steps=100)
    assert np.mean(labels == "low") == pytest.approx(1 / 3, abs=0.05)
    assert_drawn_from(drawn[labels == "low"], exact)
    assert drawn[labels == "low"].mean() < 0.35 < 0.65 < drawn[labels == "high"].mean()


@pytest.mark.parametrize("n_hidden", [3, 9])  # Either side is enumerated.
@pytest.mark.parametrize("anneals", [False, True])
@pytest.mark.versions
def test_score_samples_sums_the_joint_over_the_classes(monkeypatch, n_hidden, anneals):
    y = np.arange(300) % 3
    X = np.random.default_rng(0).random((300, 4)) < 0.2 + 0.3 * y[:, None]
    model = RBMClassifier(n_hidden, objective="generative", n_iter=60, random_state=0)
    v = all_states(4)
    field = v @ model.fit(X, y).components_.T + model.intercept_hidden_
    joint = np.logaddexp(0, field[:, :, None] + model.class_components_).sum(axis=1)
    joint += v @ model.intercept_visible_[:, None] + model.intercept_class_
    monkeypatch.setattr(partition, "is_quick_to_enumerate", lambda _: not anneals)
    found = model.score_samples(v)
    assert_allclose(found, logsumexp(joint, 1) - logsumexp(joint), atol=0.02 * anneals)
    assert log_likelihood_scorer(model, v) == pytest.approx(found.mean())


def test_score_samples_is_a_density_in_the_inputs_units():
    y = np.arange(300) % 2
    X = np.random.default_rng(0).normal(1000 + 90 * y, 30)[:, None]
    model = RBMClassifier(4, objective="generative", visible="gaussian", n_iter=60)
    model.fit(X, y)
    assert np.exp(model.score_samples(np.c_[600:1500])).sum() == pytest.approx(1)
    with pytest.raises(TypeError, match="must be a density"):
        GenerativeBayesClassifier(model).fit(X, y)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 7, -1]),
        np.array([3.0, 7.0, -1.0]),
        np.array(["a", "b", -1]),
        np.array(["a", "b", -1], object),
        np.array([3, 7, -1], object),
        np.array(["a", "b", "-1"], object),
    ],
)
def test_the_mark_is_no_class_and_is_not_scored(classifier, small, labels):
    X, y = small[0], labels[np.arange(120) % 3]
    model, known = classifier.set_params(unlabeled=-1), np.arange(120) % 3 < 2
    assert model.fit(X, y).classes_.tolist() == labels[:2].tolist()
    right = model.predict(X) == y
    assert model.score(X, y) == pytest.approx(right[known].mean())
    assert model.score(X, y, np.arange(120)) == pytest.approx(
        np.average(right[known], weights=np.arange(120)[known])
    )


def test_minus_one_is_a_class_by_default(classifier, small):
    assert_array_equal(classifier.fit(small[0], small[1] % 2 * 2 - 1).classes_, [-1, 1])


def test_marks_that_cannot_work_are_refused(classifier, small):
    X, y = small[0], np.arange(120) % 3 - 1
    with pytest.raises(ValueError, match="Every row of y is unlabelled"):
        classifier.set_params(unlabeled=-1).fit(X, np.full(120, -1))
    with pytest.raises(ValueError, match="has become 255"):
        classifier.fit(X, y.astype(np.uint8))
    with pytest.raises(ValueError, match=r"has become -\."):
        classifier.fit(X, y.astype("U1"))
    classifier.set_params(unlabeled="-1").fit(X, y)
    assert_array_equal(classifier.classes_, [0, 1])
    with pytest.raises(ValueError, match="none can be scored"):
        classifier.score(X, np.full(120, -1))


def test_a_chunk_may_have_no_labels(classifier, small):
    X, y = small[0], np.arange(120) % 3 - 1
    model = classifier.set_params(unlabeled=-1).partial_fit(X, y, classes=np.unique(y))
    before = output(model, X)
    after = output(model.partial_fit(X, np.full(120, -1)), X)
    # Pretraining is over after the first chunk.
    assert np.array_equal(after, before) == hasattr(model, "coefs_")


@pytest.mark.parametrize(
    "model",
    [
        RBMClassifier(64, generative_weight=1.0),
        DBNClassifier(DBNTransformer((64, 64))),
        GenerativeBayesClassifier(BernoulliRBM(8, n_iter=30)),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.slow
def test_unlabelled_rows_help(model):
    # Ten noisy rows hardly show which columns matter; a thousand do.
    rng, y = np.random.default_rng(0), np.arange(1000) % 2
    X = rng.random((1000, 60)) < np.where((np.arange(60) < 15) * y[:, None], 0.75, 0.25)
    model.set_params(unlabeled=-1, random_state=0)
    alone = model.fit(X[:10], y[:10]).score(X, y)
    helped = model.fit(X, np.where(np.arange(1000) < 10, y, -1)).score(X, y)
    assert helped > alone + 0.01


@pytest.mark.parametrize(
    ("n_labels", "options", "rate"),
    [
        (11, {}, 0.3),
        (12, {}, 0.003),
        (11, {"optimizer": "adam"}, 0.003),
        (11, {"learning_rate": 0.003}, 0.003),
    ],
)
def test_scarce_labels_are_followed_by_plain_gradients(small, n_labels, options, rate):
    X, y = small[0], np.where(np.arange(120) < n_labels, small[1], -1)
    model = DBNClassifier(BernoulliRBM(8, n_iter=1), n_iter=2, unlabeled=-1, **options)
    assert model.fit(X, y).learning_rate_ == rate
    assert bool(model._progress["running_sums"]) == (rate == 0.003)
