"""Each exported graph against its estimator, in onnxruntime."""

import copy
import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from estimators import name_of
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler, StandardScaler

# It fails to import under a scikit-learn that is too new for it.
pytest.importorskip("skl2onnx", exc_type=ImportError)

from onnx_serving import (
    LABELS,
    MARKS,
    QUICK,
    TABLE,
    TUNED,
    assert_close,
    assert_served_alike,
    bayes,
    fitted,
    no_diagnosis,  # noqa: F401
    rows_for,
    serve,
    session_of,
    with_each_kind,
)
from skl2onnx import to_onnx

import skboltz.onnx
from skboltz import (
    AutoregressiveRBM,
    BernoulliRBM,
    BoltzmannMachine,
    ConvolutionalDBN,
    ConvolutionalRBM,
    DBMTransformer,
    DBNRegressor,
    DBNTransformer,
    GaussianRBM,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
    RBMOutlierDetector,
    ReplicatedSoftmaxRBM,
)
from skboltz.onnx._graph import Node
from skboltz.onnx._tensors import Tensor

pytestmark = MARKS


CASES = {
    "bernoulli": [
        BernoulliRBM(5, **QUICK),
        RBMOutlierDetector(BernoulliRBM(4, n_iter=2), random_state=0),
        BoltzmannMachine(5, n_mean_field_steps=2, **QUICK),
        DBNTransformer((5, 4), fine_tune="up-down", output="last", **QUICK),
        DBMTransformer((5, 4), n_mean_field_steps=1, output="last", **QUICK),
        bayes(BernoulliRBM(4, n_iter=2), calibrate=True),
        *(bayes(BoltzmannMachine(size, n_iter=2)) for size in (0, 3, 11)),
        bayes(DBNTransformer((4, 3, 2), fine_tune="up-down", **QUICK)),
    ],
    "gaussian": [
        GaussianRBM(5, **QUICK),
        RBMOutlierDetector(GaussianRBM(4, n_iter=2), random_state=0),
        bayes(GaussianRBM(4, n_iter=2), priors=[0.3, 0, 0.7]),
        bayes(DBMTransformer((4, 3, 2), visible="gaussian", **QUICK)),
        bayes(DBNTransformer((4, 3), visible="gaussian", **QUICK)),
    ],
    "mixed": [
        MixedRBM(5, **TABLE),
        MixedRBM(5, passthrough=False, **TABLE),
        AutoregressiveRBM((5, 4), **TABLE),
        RBMImputer(AutoregressiveRBM((5, 4), **TABLE)),
        RBMOutlierDetector(AutoregressiveRBM((5, 4), **TABLE)),
        bayes(AutoregressiveRBM(5, **TABLE)),
        bayes(None),
        bayes(MixedRBM(4, **TABLE), calibrate=True),
        bayes(DBMTransformer((4, 3), visible="mixed", **QUICK)),
    ],
    "counts": [
        ReplicatedSoftmaxRBM(5, **QUICK),
        ReplicatedSoftmaxRBM(5, log_counts=False, normalize=False, **QUICK),
    ],
}


@pytest.mark.parametrize(
    ("kind", "estimator"),
    [(kind, each) for kind in CASES for each in CASES[kind] + with_each_kind(kind)],
    ids=lambda each: each if isinstance(each, str) else type(each).__name__,
)
def test_the_graph_gives_what_the_estimator_gives(kind, estimator):
    model, X = fitted(estimator, kind)
    assert assert_served_alike(model, X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("name", ["ConvolutionalRBM-3", "RBMOutlierDetector-4"])
def test_a_model_of_an_earlier_format_computes_as_it_did(name):
    path = Path(__file__).parent / "saved" / f"{name}.pickle"
    assert_served_alike(*pickle.loads(path.read_bytes())[:2])


@pytest.mark.parametrize(
    "step", [bool, np.array, np.sort, lambda x: x[x > 0], lambda x: x[[0], [1]]]
)
def test_a_step_that_a_graph_cannot_record_is_refused(step):
    with pytest.raises(NotImplementedError, match="graph"):
        step(Tensor(np.ones((1, 2)), Node()) + 1)


def test_every_estimator_is_among_the_cases():
    cases = [each for kind in CASES for each in CASES[kind] + with_each_kind(kind)]
    names = {
        type(each).__name__ for each in [*cases, ConvolutionalRBM(), ConvolutionalDBN()]
    }
    assert names == {n for n in skboltz.__all__ if hasattr(getattr(skboltz, n), "fit")}


@pytest.mark.parametrize(
    ("shape", "image_shape"), [((64,), None), ((7, 9, 3), None), ((20, 2), 20)]
)
@pytest.mark.parametrize("model", [ConvolutionalRBM(4), ConvolutionalDBN((4, 3))])
def test_images_and_signals(model, shape, image_shape):
    X = 100 + np.random.default_rng(0).random((20, *shape), np.float32).cumsum(1)
    rbm = clone(model).set_params(image_shape=image_shape, pool_grid=2, **QUICK).fit(X)
    assert_served_alike(rbm, X)
    assert_served_alike(rbm, X.reshape(len(X), -1).astype(float))
    assert_served_alike(rbm.fit(X.astype(float)), X)


def test_a_stack_of_another_shape_is_refused():
    X = np.random.default_rng(0).random((20, 6, 8))
    with pytest.raises(ValueError, match="fitted on"):
        to_onnx(ConvolutionalRBM(4, **QUICK).fit(X), X.reshape(20, 8, 6))


@pytest.mark.parametrize("keeps", [False, True])
def test_an_imputer_that_lists_all_fills(keeps):
    X, later = (np.hstack([each[:, :5], each[:, :1]]) for each in rows_for("mixed"))
    X[:, 5] = later[0] = np.nan
    imputer = RBMImputer(BernoulliRBM(5, **QUICK), keep_empty_features=keeps).fit(X)
    assert_served_alike(imputer, later)


@pytest.mark.parametrize(
    "estimator", [MixedRBM(4, **QUICK), bayes(MixedRBM(4, **QUICK))]
)
def test_cells_at_and_beside_the_edges_of_bins(estimator):
    X, _ = rows_for("mixed")
    X[:, 2], X[:, 3], X[:, 5] = 4.5, np.nan, X[:, 5] + 1e9
    model = clone(estimator).fit(X, LABELS)
    all_edges = getattr(model, "estimators_", [model])[0].bin_edges_
    later = np.transpose(
        [np.resize(np.r_[e, 4.5] if e is not None else 1, 20) for e in all_edges]
    )
    later = np.vstack(
        [later, np.nextafter(later, np.inf), np.nextafter(later, -np.inf)]
    )
    assert_served_alike(model, later)


def test_large_free_energies_keep_their_difference():
    model, X = fitted(bayes(GaussianRBM(4, n_iter=2)))
    model.estimators_ = [copy.deepcopy(model.estimators_[0]) for _ in range(3)]
    model.estimators_[1].intercept_visible_[0] += 1e-4
    X[:, 0] *= 1e4
    assert model.predict_joint_log_proba(X).min() < -1e7
    assert_served_alike(model, X.astype(np.float32))


def test_a_class_that_has_had_no_row_is_never_predicted():
    X, later = rows_for("gaussian")
    model = bayes(GaussianRBM(4)).partial_fit(X, LABELS + 1, classes=range(4))
    assert not assert_served_alike(model, later)[:, 0].any()


@pytest.mark.parametrize(
    "names",
    [["ant", "bée", "cat"], [-5, 7, 2**40], [1.0, 2.0, 4.0], [True, False, True]],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_labels_and_zipmap(names, dtype):
    model, X = fitted(RBMClassifier(5, **TUNED), y=np.array(names)[LABELS])
    proba = assert_served_alike(model, X := X.astype(dtype))
    labels, rows = serve(model, X)
    assert_array_equal(labels, model.predict(X))
    assert_close(np.array([[row[y] for y in model.classes_] for row in rows]), proba)


def test_the_other_options_of_a_classifier():
    model, X = fitted(RBMClassifier(5, **TUNED), y=np.array(list("abc"))[LABELS])
    _, *columns = serve(model, X, options={"zipmap": "columns"})
    assert_close(np.transpose(columns), model.predict_proba(X))
    codes, _ = serve(model, X, options={"nocl": True, "zipmap": False})
    assert_array_equal(model.classes_[codes], model.predict(X))
    *_, classes = serve(
        model, X, options={"output_class_labels": True, "zipmap": False}
    )
    assert_array_equal(classes, model.classes_)


def test_a_regressor_of_several_targets():
    y = np.c_[LABELS, 1e6 + 50 * (LABELS == 1)]
    assert_served_alike(*fitted(DBNRegressor(GaussianRBM(5, **QUICK), **TUNED), y=y))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "steps",
    [
        (MinMaxScaler(), BernoulliRBM(5, **QUICK), StandardScaler(), Ridge()),
        (StandardScaler(), GaussianRBM(5, **QUICK), RBMClassifier(5, **TUNED)),
        (
            make_union(DBMTransformer((5, 4), **QUICK), BoltzmannMachine(3, **QUICK)),
            LogisticRegression(),
        ),
        (
            make_column_transformer(
                (MixedRBM(4, **QUICK), [0, 1]), (MinMaxScaler(), [2])
            ),
            DBNRegressor(GaussianRBM(5, **QUICK), **TUNED),
        ),
    ],
    ids=lambda steps: name_of(steps[-1]),
)
def test_pipelines(steps, dtype):
    X, later = (each[:, :4].astype(dtype) for each in rows_for("gaussian"))
    pipeline = clone(make_pipeline(*steps)).fit(X, LABELS)
    assert assert_served_alike(pipeline, later).dtype == dtype


def test_a_search_over_a_pipeline():
    pipeline = make_pipeline(GaussianRBM(5, **QUICK), RBMClassifier(5, **TUNED))
    model, X = fitted(GridSearchCV(pipeline, {}, cv=2))
    assert_served_alike(model, X.astype(np.float32))


def test_a_predictor_inside_a_union_or_a_search_is_not_taken_for_its_labels():
    step = RBMClassifier(5, **TUNED)
    search = GridSearchCV(make_pipeline(step, Ridge()), {}, cv=2)
    for outer in make_union(step, MinMaxScaler()), search:
        model, X = fitted(outer)
        with pytest.raises(NotImplementedError, match="takes its features"):
            to_onnx(model, X)
        assert_served_alike(model, X, options={RBMClassifier: {"transform": True}})


@pytest.mark.parametrize("step", with_each_kind("mixed")[3:], ids=name_of)
def test_a_predictor_whose_features_feed_a_later_step(step):
    model, X = fitted(step, "mixed")
    # The features of so brief a fit vary little, so a penalty would flatten the output.
    pipeline = make_pipeline(model, Ridge(1e-3).fit(model.transform(X), LABELS))
    with pytest.raises(NotImplementedError, match=f"{type(step).__name__}.*transform"):
        to_onnx(pipeline, X)
    assert_served_alike(pipeline, X, options={id(pipeline[0]): {"transform": True}})


def test_a_frame_of_numbers_has_an_input_for_each_column():
    X = pd.DataFrame(
        rows_for("mixed")[0][:, [0, 2, 4]], columns=["size", "code", "flag"]
    )
    X = X.astype({"code": int, "flag": bool}).astype({"code": "category"})
    rbm = MixedRBM(4, **QUICK).fit(X)
    assert_served_alike(rbm, X)


@pytest.mark.parametrize(
    ("kind", "value"),
    [("bernoulli", np.nan), ("gaussian", np.inf), ("mixed", -np.inf), ("counts", -1)],
)
def test_a_row_that_python_refuses_gets_nan(kind, value):
    for estimator in CASES[kind][0], RBMClassifier(5, visible=kind, **TUNED):
        model, X = fitted(estimator, kind)
        X[1, 0] = value
        with pytest.raises(ValueError, match=r"NaN|infinity|Negative"):
            model.transform(X)
        found = serve(model, X, options={RBMClassifier: {"zipmap": False}})[-1]
        assert np.isnan(found[1]).all()
        assert np.isfinite(np.delete(found, 1, axis=0)).all()


def test_the_oldest_opset_and_single_rows():
    (model, X), opset = fitted(CASES["mixed"][-1], "mixed"), 13
    proba = assert_served_alike(model, X, target_opset=opset)
    graph = to_onnx(model, X, options={"zipmap": False}, target_opset=opset)
    session = session_of(graph)
    for row in np.isnan(X).sum(axis=1).argsort()[[0, -1]]:
        assert_close(session.run(None, {"X": X[[row]]})[1], proba[[row]])


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (RBMImputer(GaussianRBM(4, **QUICK)), "chains of random draws"),
        (RBMImputer(MixedRBM(4, **QUICK)), "chains of random draws"),
        (RBMImputer(BernoulliRBM(4, **QUICK), sample_posterior=True), "at random"),
        (RBMOutlierDetector(MixedRBM(4, **QUICK)), "must be an AutoregressiveRBM"),
        (bayes(GaussianMixture()), "GaussianMixture"),
        (bayes(DBNTransformer((11, 2), **QUICK)), "11 units at random"),
        (bayes(DBMTransformer((11, 2), **QUICK)), "11 units at random"),
        (BoltzmannMachine(0, **QUICK), "no features"),
    ],
)
def test_what_is_left_out_is_refused_by_name(estimator, reason):
    model, X = fitted(estimator)
    with pytest.raises(NotImplementedError, match=f"{type(model).__name__} .*{reason}"):
        to_onnx(model, X)


def test_unfit_inputs_are_refused():
    model, X = fitted(GaussianRBM(4, **QUICK))
    with pytest.raises(NotImplementedError, match="takes 6 features, but is given 5"):
        to_onnx(model, X[:, :5])
    with pytest.raises(NotImplementedError, match="'X' is text"):
        to_onnx(model, X.astype(str))
    with pytest.raises(NotImplementedError, match="target_opset=13"):
        to_onnx(model, X, target_opset=12)
    with pytest.raises(NotFittedError):
        to_onnx(clone(model), X)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import absent_package", "absent_package"),
        ("from sklearn.linear_model import Removed", "cannot import name 'Removed'"),
    ],
)
def test_a_failed_import_names_its_cause_and_the_extra(
    source, cause, monkeypatch, tmp_path
):
    (tmp_path / "skl2onnx.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    for name in "skl2onnx", "skboltz.onnx":
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ImportError, match=f"{cause}.*extra `onnx`"):
        importlib.import_module("skboltz.onnx")
