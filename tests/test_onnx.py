"""Each exported graph against its estimator, in onnxruntime."""

import copy
import importlib
import re
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from estimators import name_of
from made_up_tables import customers, of_many_types
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

# It fails to import under a scikit-learn that is too new for it.
pytest.importorskip("skl2onnx", exc_type=ImportError)

from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

import skboltz.onnx
from skboltz import (
    AutoregressiveRBM,
    BernoulliRBM,
    BoltzmannMachine,
    ConvolutionalDBN,
    ConvolutionalRBM,
    DBMClassifier,
    DBMTransformer,
    DBNAutoencoder,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
    RBMOutlierDetector,
    ReplicatedSoftmaxRBM,
)
from skboltz.onnx import input_types, input_values

pytestmark = [
    pytest.mark.versions,
    pytest.mark.usefixtures("brief_defaults"),
    # The models are hardly trained, and the later rows are strange on purpose.
    pytest.mark.filterwarnings("ignore::UserWarning"),
]

N_ROWS, TOLERANCE = 90, 1e-4
LABELS = np.arange(N_ROWS) % 3
QUICK = {"n_iter": 2, "random_state": 0}
DEEP = {"n_joint_iter": 1, **QUICK}
AUTOENCODED = QUICK | {"n_pretrain_iter": 1}
TUNED = {"learning_rate": 0.1, **QUICK}
TABLE = {"categorical_features": [2, 3], "n_bins": 4, "max_categories": 4, **QUICK}


@pytest.fixture(autouse=True)
def _no_diagnosis(monkeypatch):
    """Its chains would take longer than the fits."""
    for module in "belief", "undirected":
        monkeypatch.setattr(f"skboltz._machines.{module}.find_flaw", lambda *_: None)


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
    assert_allclose(found, wanted, rtol=0, atol=TOLERANCE)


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
        each((5, 4, 3), visible=kind, **DEEP)
        for each in (DBNTransformer, DBMTransformer)
    )
    return [
        dbn,
        dbm,
        DBNAutoencoder(2, hidden_layer_sizes=(5, 4), visible=kind, **AUTOENCODED),
        RBMClassifier(5, visible=kind, **TUNED),
        DBNClassifier(clone(dbn).set_params(hidden_layer_sizes=(8, 6)), **TUNED),
        DBMClassifier(dbm, **TUNED),
        DBNRegressor(clone(dbn).set_params(hidden_layer_sizes=5), **TUNED),
    ]


CASES = {
    "bernoulli": [
        BernoulliRBM(5, **QUICK),
        RBMOutlierDetector(BernoulliRBM(4, n_iter=2), random_state=0),
        BoltzmannMachine(5, n_mean_field_steps=2, **QUICK),
        DBNTransformer((5, 4), fine_tune="up-down", output="last", **DEEP),
        DBMTransformer((5, 4), n_mean_field_steps=1, output="last", **DEEP),
        bayes(BernoulliRBM(4, n_iter=2), calibrate=True),
        *(bayes(BoltzmannMachine(size, n_iter=2)) for size in (0, 3, 11)),
        bayes(DBNTransformer((4, 3, 2), fine_tune="up-down", **DEEP)),
    ],
    "gaussian": [
        GaussianRBM(5, **QUICK),
        RBMOutlierDetector(GaussianRBM(4, n_iter=2), random_state=0),
        bayes(GaussianRBM(4, n_iter=2), priors=[0.3, 0, 0.7]),
        bayes(DBMTransformer((4, 3, 2), visible="gaussian", **DEEP)),
        bayes(DBNTransformer((4, 3), visible="gaussian", **DEEP)),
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
        bayes(DBMTransformer((4, 3), visible="mixed", **DEEP)),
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
            make_union(DBMTransformer((5, 4), **DEEP), BoltzmannMachine(3, **QUICK)),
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
    for row in np.isnan(X).sum(axis=1).argsort()[[0, -1]]:
        found = serve(model, X[[row]], options={"zipmap": False}, target_opset=opset)
        assert_close(found[1], proba[[row]])


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (RBMImputer(GaussianRBM(4, **QUICK)), "chains of random draws"),
        (RBMImputer(MixedRBM(4, **QUICK)), "chains of random draws"),
        (RBMImputer(BernoulliRBM(4, **QUICK), sample_posterior=True), "at random"),
        (RBMOutlierDetector(MixedRBM(4, **QUICK)), "must be an AutoregressiveRBM"),
        (bayes(GaussianMixture()), "GaussianMixture"),
        (bayes(DBNTransformer((11, 2), **DEEP)), "11 units at random"),
        (bayes(DBMTransformer((11, 2), **DEEP)), "11 units at random"),
        (BoltzmannMachine(0, **QUICK), "no features"),
    ],
)
def test_what_is_left_out_is_refused_by_name(estimator, reason):
    model, X = fitted(estimator)
    with pytest.raises(NotImplementedError, match=f"{type(model).__name__} .*{reason}"):
        to_onnx(model, X)


def raw_table():
    """Make training rows of every kind of column, and later ones with gaps and news."""
    X, y = customers(3 * N_ROWS)
    rng, count = np.random.default_rng(0), len(X)
    minutes = pd.to_timedelta(rng.integers(60 * 24 * 300, size=count), "min")
    X = X.assign(
        visit=(pd.Timestamp("2024-01-01", tz="UTC") + minutes).tz_convert(
            "Europe/Oslo"
        ),
        login=pd.Timestamp("1969-12-28") + minutes / 40,
        code=pd.Categorical(X.age % 3 + 10),
        card=2**60 + X.age.astype(int) % 3,
        town=[f"town {each}" for each in X.age],
        charge=X.gain.astype(str).mask(X.age % 9 == 0, " "),
        name=[f"user {each}" for each in range(count)],
        unused=np.nan,
    )
    X.loc[::11, "joined"], X.loc[::13, "job"] = pd.Timestamp("2199-12-31"), None
    later = X[-N_ROWS:].mask(rng.random((N_ROWS, X.shape[1])) < 0.15)
    later["card"] = X.card[-N_ROWS:] + 1
    later.loc[later.index[::7], "job"] = "pilot"
    later.loc[later.index[::9], "score"] *= 9
    return X[:-N_ROWS], y[:-N_ROWS], later


RAW = {"n_bins": 4, "max_categories": 6, **QUICK}


@pytest.mark.parametrize(
    "estimator",
    [
        MixedRBM(5, **RAW),
        AutoregressiveRBM(5, **RAW),
        RBMOutlierDetector(AutoregressiveRBM(5, **RAW)),
        bayes(MixedRBM(4, **RAW)),
        bayes(AutoregressiveRBM(4, **RAW)),
        *with_each_kind("mixed")[2:4],
        with_each_kind("mixed")[-1],
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_raw_table(estimator):
    X, y, later = raw_table()
    model = shaken(clone(estimator).fit(X, y), np.random.default_rng(0))
    assert_served_alike(model, later, **declared(model, later))


@pytest.mark.parametrize("library", ["polars", "numpy"])
def test_other_containers(library):
    model = MixedRBM(4, **QUICK).fit(X := of_many_types(library))
    assert_served_alike(model, X, **declared(model, X))


@pytest.mark.parametrize(
    "estimator", [MixedRBM(4, **QUICK), RBMImputer(AutoregressiveRBM(4, **QUICK))]
)
def test_a_stream_with_spare_units(estimator):
    X, later = rows_for("mixed")
    model = clone(estimator).partial_fit(X[:20]).partial_fit(X[20:])
    assert_served_alike(model, later)


def test_dates_at_the_turns_of_the_calendar_and_of_the_clock():
    rng, zone = np.random.default_rng(0), "America/New_York"
    seconds = rng.integers(-2.3e9, 4e9, 300)
    X = pd.DataFrame(
        {"at": pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone)}
    )
    days = [f"{y}-{m}-01" for y in (1904, 1969, 2000, 2023, 2072) for m in range(1, 13)]
    turns = pd.to_datetime(days).tz_localize(zone)
    changes = pd.to_datetime(["2024-03-10 07:00", "2024-11-03 06:00"], utc=True)
    turns = turns.append(changes.tz_convert(zone))
    later = pd.DataFrame({"at": turns.append(turns - pd.Timedelta(seconds=1))})
    model = MixedRBM(4, **QUICK).fit(X)
    feed = {"at": later["at"].dt.as_unit("s").astype("int64").to_numpy(float)[:, None]}
    assert_served_alike(model, later, feed=feed, initial_types=input_types(model))
    in_nanoseconds = {"at": 1e9 * feed["at"]}
    found = serve(model, None, in_nanoseconds, initial_types=input_types(model))
    assert np.isnan(found[0]).all()


def test_text_matches_in_the_spellings_that_python_takes():
    words = [
        "New York",
        "Zürich",
        "Straße",
        "us",
        "US",
        "a.b",
        "(x|y)",
        "01067",
        "1.50",
    ]
    X = pd.DataFrame({"word": np.resize([*words, None, "True"], N_ROWS), "n": LABELS})
    others = [
        " new  YORK\t",
        "ZÜRICH",
        "Zu\u0308rich",
        "STRASSE",
        "Us",
        " US",
        "axb",
        "x",
    ]
    others += [
        "1067",
        "1067.0",
        "1.5",
        "15",
        "1",
        "TRUE",
        "",
        " ",
        "?",
        "NA",
        "null",
        None,
    ]
    later = pd.DataFrame({"word": pd.Series([*words, *others], dtype=object), "n": 1})
    assert_served_alike(MixedRBM(4, **QUICK).fit(X), later)


def test_many_long_categories_are_matched_quietly(capfd):
    words = [f"skills & tasks of rank {each}" for each in range(600)]
    X = pd.DataFrame({"word": words * 2})
    model = MixedRBM(2, max_categories=600, **QUICK).fit(X)
    assert_served_alike(model, X[::29].map(str.upper))
    assert not capfd.readouterr().err


def test_numbers_in_text_are_read_or_their_row_is_refused():
    X = pd.DataFrame({"amount": (np.arange(N_ROWS) % 20).astype(str), "n": LABELS})
    model = MixedRBM(4, **QUICK).fit(X)
    texts = [
        "12.5",
        " 7 ",
        "-1e1",
        ".5",
        "",
        "?",
        "yes",
        "unknown",
        "1,234",
        "$5",
        "inf",
    ]
    later = pd.DataFrame({"amount": texts, "n": 1})
    assert_served_alike(model, later[:-3])
    assert np.isnan(serve(model, later[-3:])[0]).all()


@pytest.mark.parametrize("column", [["$1", "$2", "$3"], ["2020-01-05", "2021-02-06"]])
def test_text_that_a_graph_cannot_parse_is_fed_as_numbers(column):
    X = pd.DataFrame({"odd": np.resize(column, N_ROWS), "n": LABELS})
    model = MixedRBM(4, **QUICK).fit(X)
    with pytest.raises(NotImplementedError, match=r"'odd' holds .*input_types"):
        to_onnx(model, X)
    assert_served_alike(model, X, **declared(model, X))


def test_an_imputer_of_ratings_is_refused_by_name():
    X = np.where(np.eye(5), np.arange(5), np.nan)
    with pytest.raises(NotImplementedError, match=r"RBMImputer .*ratings"):
        to_onnx(RBMImputer().fit(X), X)


def test_text_needs_an_input_and_an_opset_that_hold_it():
    X = customers(N_ROWS)[0][["job", "score"]]
    model = MixedRBM(4, **QUICK).fit(X)
    with pytest.raises(NotImplementedError, match="'job' has the category 'clerk'"):
        to_onnx(model, np.zeros((1, 2)))
    with pytest.raises(NotImplementedError, match="target_opset=20"):
        to_onnx(model, X, target_opset=19)
    assert_served_alike(model, X, target_opset=20)


def test_raw_columns_in_a_pipeline_keep_their_types():
    X, y = customers(N_ROWS)
    X = X[["job", "score", "gain"]].assign(score=X.score + 1e9)
    both = make_column_transformer(
        (MixedRBM(4, **QUICK), ["job", "score"]), (StandardScaler(), ["gain"])
    )
    for first in MixedRBM(4, **QUICK), both:
        assert_served_alike(make_pipeline(first, LogisticRegression()).fit(X, y), X)


def test_float64_columns_before_a_classifier_with_zipmap():
    X, y = customers(N_ROWS)
    X = X[["score", "job"]]
    model = make_pipeline(MixedRBM(4, **QUICK), LogisticRegression()).fit(X, y)
    _, rows = serve(model, X)
    assert_close(pd.DataFrame(rows).to_numpy(), model.predict_proba(X))


def test_an_imputer_fills_each_column_and_keeps_their_relations():
    X, _, later = raw_table()
    X, later = (
        each.drop(columns=["joined", "visit", "login", "wait", "charge", "card"])
        for each in (X, later)
    )
    rng = np.random.default_rng(0)
    for each in X, later:
        price, count = rng.integers(100, 999, (2, len(each))) / [[100], [1]]
        new = {"price": price, "count": count, "cost": price * count}
        new |= {"sum": price + count, "room": count % 9, "floor": count % 3}
        for name, values in new.items():
            each[name] = np.where(rng.random(len(each)) < 0.1, np.nan, values)
    imputer = RBMImputer(AutoregressiveRBM(5, **RAW)).fit(X)
    shaken(imputer, rng)
    wanted = imputer.transform(later)
    found = serve(imputer, later, **declared(imputer, later))
    assert_allclose(
        wanted.cost[later.cost.isna()],
        (wanted.price * wanted["count"])[later.cost.isna()],
        atol=0.01,
    )
    for name, column in zip(wanted, found, strict=True):
        if column.dtype == object:
            assert_array_equal(column[:, 0], wanted[name], err_msg=name)
        else:
            assert_allclose(
                column[:, 0], wanted[name].astype(float), 1e-5, err_msg=name
            )


def test_an_imputer_of_text_before_other_steps():
    X, y = customers(N_ROWS)
    X = X[["score", "job"]].mask(np.eye(N_ROWS, 2, -1, dtype=bool))
    imputer = RBMImputer(AutoregressiveRBM(5, **QUICK))
    coder = make_column_transformer(
        (StandardScaler(), ["score"]), (OneHotEncoder(), ["job"])
    )
    for step in MixedRBM(4, **QUICK), coder:
        model = make_pipeline(imputer, step, LogisticRegression()).fit(X, y)
        assert_served_alike(model, X, **declared(model, X))
    with pytest.raises(NotImplementedError, match="takes only the first"):
        to_onnx(make_column_transformer((imputer, ["job", "score"])).fit(X), X)
    with pytest.raises(NotImplementedError, match="'joined' holds dates"):
        to_onnx(imputer.fit(customers(N_ROWS)[0]), initial_types=input_types(imputer))


@pytest.mark.parametrize("estimator", [GaussianRBM(4, **QUICK), MixedRBM(4, **QUICK)])
def test_columns_are_matched_by_name(estimator):
    X = pd.DataFrame(rows_for("gaussian")[0][:, :3], columns=["a b", "c.d", "1st"])
    model, legal = clone(estimator).fit(X), X.set_axis(["a_b", "c_d", "_1st"], axis=1)
    assert_close(serve(model, legal.iloc[:, ::-1])[0], model.transform(X))
    with pytest.warns(UserWarning, match="'a b': 'a_b', 'c.d': 'c_d', '1st': '_1st'"):
        found = serve(model, X.iloc[:, ::-1], input_values(model, X))
    assert_close(found[0], model.transform(X))
    with pytest.raises(NotImplementedError, match=r"lacks \['1st'\].*know \['e'\]"):
        to_onnx(model, X.set_axis(["c.d", "a b", "e"], axis=1))
    X = X.set_axis(["a b", "a_b", "c"], axis=1)
    with pytest.raises(NotImplementedError, match=r"\['a b', 'a_b'\] get the same"):
        to_onnx(model.fit(X), X)


@pytest.mark.parametrize(
    "estimator",
    [
        MixedRBM(4, **QUICK),
        RBMClassifier(5, **TUNED),
        RBMOutlierDetector(GaussianRBM(4, **QUICK)),
    ],
    ids=name_of,
)
def test_a_column_keeps_its_name_though_an_output_would_have_it(estimator):
    X = pd.DataFrame(
        rows_for("gaussian")[0][:, :3], None, ["label", "scores", "variable"]
    )
    assert_served_alike(clone(estimator).fit(X, LABELS), X)


def test_a_target_with_more_digits_than_float32_comes_as_float64():
    X = rows_for("gaussian")[0].astype(np.float32)
    model = DBNRegressor(GaussianRBM(5, **QUICK), **TUNED).fit(X, 1.7e9 + LABELS)
    assert assert_served_alike(model, X).dtype == np.float64
    serve(model, X, final_types=[("y", DoubleTensorType([None, 1]))])
    with pytest.raises(NotImplementedError, match="too few digits for its targets"):
        to_onnx(model, X, final_types=[("y", FloatTensorType([None, 1]))])


@pytest.mark.parametrize(
    "estimator", [each(4, **QUICK) for each in (BernoulliRBM, GaussianRBM, MixedRBM)]
)
def test_a_column_with_more_digits_than_float32_needs_float64(estimator):
    X = rows_for("gaussian")[0] + [0, 1e7, 0, 0, 0, 0]
    model, single = clone(estimator).fit(X), X.astype(np.float32)
    with pytest.raises(NotImplementedError, match=r"digits for column 1.*float64"):
        to_onnx(model, single)
    assert_served_alike(model, X)
    assert_served_alike(model.fit(single), single)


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
