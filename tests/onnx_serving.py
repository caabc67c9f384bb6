"""Fitting small models, and serving their graphs in onnxruntime."""

import re

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

# It fails to import under a scikit-learn that is too new for it.
pytest.importorskip("skl2onnx", exc_type=ImportError)

from skl2onnx import to_onnx

from skboltz import (
    DBMClassifier,
    DBMTransformer,
    DBNAutoencoder,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GenerativeBayesClassifier,
    RBMClassifier,
)
from skboltz.onnx import input_types, input_values

MARKS = [
    pytest.mark.versions,
    pytest.mark.usefixtures("brief_defaults", "no_diagnosis"),
    # The models are hardly trained, and the later rows are strange on purpose.
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

N_ROWS, TOLERANCE = 90, 1e-4
LABELS = np.arange(N_ROWS) % 3
QUICK = {"n_iter": 2, "random_state": 0}
AUTOENCODED = QUICK | {"n_pretrain_iter": 1}
TUNED = {"learning_rate": 0.1, **QUICK}
TABLE = {"categorical_features": [2, 3], "n_bins": 4, "max_categories": 4, **QUICK}


def rows_for(kind):
    """Make training rows, and later ones that go beyond them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2 * N_ROWS, 6)) + np.tile(LABELS, 2)[:, None] / 2
    X[N_ROWS::5] *= 3
    if kind == "counts":
        X = np.rint(abs(X) ** 2)
        X[-1] = 0
    elif kind == "mixed":
        X[:, 1] = np.maximum(X[:, 1], 0)  # A spike.
        X[:, 2:4] = np.rint(X[:, 2:4] * [0.3, 2])  # Few codes, and too many.
        X[:, 4] = X[:, 4] > 0
        X[::7, [0, 3]] = np.nan
        X[N_ROWS:][rng.random((N_ROWS, 6)) < 0.2] = np.nan
        X[-3:, 2] = 77
    else:
        X = X * [1, 2, 3, 4, 5, 6] + [0, 0, 0, -50, 1e3, 1e4]
    return X[:N_ROWS], X[N_ROWS:]


def session_of(exported):
    onnx.checker.check_model(exported, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), settings)


def serve(model, X, feed=None, **options):
    """Run the graph on X, and check that it gives nothing for no rows."""
    session = session_of(to_onnx(model, X, **options))
    if feed is None and isinstance(X, pd.DataFrame):
        feed = {name: np.array(X[name])[:, None] for name in X}
    feed = feed or {"X": X}
    found = session.run(None, feed)
    if not isinstance(model, Pipeline | GridSearchCV):
        empty = session.run(None, {name: each[:0] for name, each in feed.items()})
        assert [np.shape(x) for x in empty[:2]] == [np.shape(x[:0]) for x in found[:2]]
    return found


def declared(model, X):
    return {"initial_types": input_types(model), "feed": input_values(model, X)}


def assert_close(found, wanted):
    assert found.shape == wanted.shape
    assert_allclose(found, wanted, rtol=np.finfo(np.float32).eps, atol=TOLERANCE)


def assert_served_alike(model, X, **options):
    if is_classifier(model):
        labels, found = serve(model, X, options={"zipmap": False}, **options)
        assert_array_equal(labels, model.predict(X))
        wanted = model.predict_proba(X)
    elif is_outlier_detector(model):
        labels, decisions, found = serve(
            model, X, options={"score_samples": True}, **options
        )
        wanted = model.score_samples(X)[:, None]
        assert_close(decisions, wanted - model.offset_)
        assert_array_equal(labels, np.where(decisions < 0, -1, 1))
    else:
        (found,) = serve(model, X, **options)
        method = model.predict if is_regressor(model) else model.transform
        wanted = method(X).reshape(len(X), -1)
    assert np.ptp(wanted, axis=0).max() > 100 * TOLERANCE
    assert_close(found, wanted)
    return found


def fitted(model, kind="gaussian", y=LABELS):
    X, later = rows_for(kind)
    return shaken(clone(model).fit(X, y), np.random.default_rng(0)), later


def shaken(model, rng):
    """Add noise to the parameters, which so short a fit leaves too small to matter."""
    for name, value in vars(model).items():
        for each in value if isinstance(value, list) else [value]:
            if name in ("estimator_", "estimators_", "rbms_"):
                shaken(each, rng)
            elif name == "weights_" and each.ndim == 2:
                noise = np.triu(rng.normal(size=each.shape), 1)
                each += noise + noise.T
            elif re.search(r"(coefs|components)_$|intercept", name):
                each += rng.normal(size=each.shape) * (2 if "coefs" in name else 1)
    return model


def bayes(density, **options):
    return GenerativeBayesClassifier(density, random_state=0, **options)


def with_each_kind(kind):
    dbn, dbm = (
        each((5, 4, 3), visible=kind, **QUICK)
        for each in (DBNTransformer, DBMTransformer)
    )
    return [
        dbn,
        dbm,
        DBNAutoencoder(2, hidden_layer_sizes=(5, 4), visible=kind, **AUTOENCODED),
        RBMClassifier(5, visible=kind, **TUNED),
        DBNClassifier(clone(dbn).set_params(hidden_layer_sizes=(8, 6)), **TUNED),
        DBMClassifier(dbm, n_networks=2, **TUNED),
        DBNRegressor(
            clone(dbn).set_params(hidden_layer_sizes=5), n_networks=3, **TUNED
        ),
    ]


@pytest.fixture
def no_diagnosis(monkeypatch):
    """Its chains would take longer than the fits."""
    for module in "belief", "undirected":
        monkeypatch.setattr(f"skboltz._machines.{module}.find_misfit", lambda *_: None)
