"""Graphs that have an input for each column of a raw table."""

import numpy as np
import pandas as pd
import pytest
from estimators import name_of
from made_up_tables import customers, of_many_types
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# It fails to import under a scikit-learn that is too new for it.
pytest.importorskip("skl2onnx", exc_type=ImportError)

from onnx_serving import (
    LABELS,
    MARKS,
    N_ROWS,
    QUICK,
    TUNED,
    assert_close,
    assert_served_alike,
    bayes,
    declared,
    no_diagnosis,  # noqa: F401
    rows_for,
    serve,
    shaken,
    with_each_kind,
)
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType

from skboltz import (
    AutoregressiveRBM,
    BernoulliRBM,
    DBNRegressor,
    GaussianRBM,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
    RBMOutlierDetector,
)
from skboltz.onnx import input_types, input_values

pytestmark = MARKS


def raw_table():
    """Make training rows of every kind of column, and later ones with new values."""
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


@pytest.mark.parametrize("columns", [["day", "count", "age", "fee"], ["town", "size"]])
def test_a_detector_of_codes_fractions_and_later_rows(columns):
    rng, steps = np.random.default_rng(0), np.arange(260)
    X = pd.DataFrame(
        {
            "day": pd.date_range("2020-01-01", periods=260, freq="4D"),
            "count": steps // 2,
            "age": np.where(steps % 9, rng.integers(20, 60, 260), 999.0),
            "fee": rng.normal(np.where(steps % 12, 0, 30)),
            "town": rng.choice(["Oslo", "Bern"], 260),
            "size": rng.choice(["S", "M", "L"], 260),
        }
    )
    X.loc[250:, "age"] += 0.5
    model = RBMOutlierDetector(
        AutoregressiveRBM(5, n_bins=16, n_iter=3), random_state=0
    )
    model, later = model.fit(X[columns][:200]), X[columns][180:]
    assert_served_alike(model, later, **declared(model, later))


@pytest.mark.parametrize("library", ["polars", "numpy"])
def test_other_containers(library):
    model = MixedRBM(4, **QUICK).fit(X := of_many_types(library))
    assert_served_alike(model, X, **declared(model, X))


@pytest.mark.parametrize(
    "estimator", [MixedRBM(4, **QUICK), RBMImputer(AutoregressiveRBM(4, **QUICK))]
)
def test_a_stream_with_reserved_units(estimator):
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
    # After whole numbers, its point may mark thousands.
    assert np.isnan(serve(model, later[:1].assign(amount="1.250"))[0]).all()


def test_numbers_in_text_need_no_decimal_point_of_the_runtimes_locale():
    values = np.random.default_rng(0).normal(0, 100, N_ROWS)
    formats = "{:.3f}", "{:+.1f}", "{:.4E}", "{:e}", "{}", " {:.0f}. ", "{:.2f} "
    texts = [
        x.format(y) for x, y in zip(np.resize(formats, N_ROWS), values, strict=True)
    ]
    X = pd.DataFrame({"amount": [*texts, "-.5", "-0.05", "12"], "n": 1})
    model = MixedRBM(4, **QUICK).fit(X)
    assert_served_alike(model, X)
    nodes = to_onnx(model, X).graph.node
    makers = {name: each.op_type for each in nodes for name in each.output}
    assert "StringSplit" in makers.values()


@pytest.mark.parametrize(
    "estimator",
    [MixedRBM(4, **QUICK), RBMOutlierDetector(AutoregressiveRBM(5, **RAW))],
    ids=name_of,
)
def test_words_among_numbers_have_their_states(estimator):
    levels = np.resize([*map(str, range(12)), "<0.5", "<0.5", "NA", "NA"], N_ROWS)
    model = clone(estimator).fit(X := pd.DataFrame({"level": levels, "n": LABELS}))
    later = pd.concat([X[:16], X[:3].assign(level=["", " <0.5 ", "99"])])
    assert_served_alike(model, later)
    assert_served_alike(model, later, **declared(model, later))
    with pytest.raises(NotImplementedError, match=r"'level' has words such as '<0\.5'"):
        to_onnx(RBMImputer(AutoregressiveRBM(5, **RAW)).fit(X), X)


@pytest.mark.parametrize("format", ["%Y%m", "%Y%m%d", "%Y%m%d%H%M%S"])
def test_dates_that_were_integers_are_fed_so(format):
    days = pd.date_range("2019-11-30", periods=N_ROWS, freq="1123111s")
    days = days.append(pd.to_datetime(["2020-02-29", "2020-12-31", "2021-01-01"]))
    X = pd.DataFrame({"day": days.strftime(format).astype(int), "n": 1})
    model = MixedRBM(4, column_types={"day": format}, **QUICK).fit(X)
    assert_served_alike(model, X)
    assert_served_alike(model, X, **declared(model, X))
    wrong = [0, int("20211301000000"[: len(format) + 2]), 20210229]
    assert np.isnan(serve(model, X[:3].assign(day=wrong))[0]).all()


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
        since, other = rng.uniform(0, 1000, (2, len(each))).round(1)
        new |= {"since": since, "until": since + rng.integers(1, 20, len(each))}
        new |= {"asked": other, "paid": np.where(count % 8, other, other[::-1])}
        for name, values in new.items():
            each[name] = np.where(rng.random(len(each)) < 0.1, np.nan, values)
    imputer = RBMImputer(AutoregressiveRBM(5, **RAW)).fit(X)
    names = {"until_minus_since", "paid_minus_asked"}
    assert names <= set(imputer.estimator_.visible_names_)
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
            assert_array_equal(column[:, 0], wanted[name].fillna(""), err_msg=name)
        else:
            assert_allclose(
                column[:, 0], wanted[name].astype(float), 1e-5, err_msg=name
            )


def test_an_imputer_never_overwrites_a_word():
    X = customers(N_ROWS)[0][["job", "age"]].astype(str)
    X.loc[0] = ""
    imputer = RBMImputer(AutoregressiveRBM(5, **QUICK)).fit(X)
    jobs, ages = serve(imputer, pd.DataFrame({"job": ["NA", "?"], "age": ["NA", "?"]}))
    assert (jobs[0, 0], np.isnan(ages[0, 0])) == ("NA", True)
    assert jobs[1, 0] in set(X.job)
    assert 10 < ages[1, 0] < 90
    with pytest.raises(NotImplementedError, match="add_indicator"):
        to_onnx(imputer.set_params(add_indicator=True).fit(X), X)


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
