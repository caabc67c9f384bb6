"""One type and one spelling for each column, which a user can see and set."""

import _strptime
import calendar
import datetime as dt
import decimal
import re

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from estimators import may_be_poor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from skboltz import (
    AutoregressiveRBM,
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
)

pytestmark = [pytest.mark.usefixtures("short_runs"), pytest.mark.versions, may_be_poor]

N_ROWS = 120
RNG = np.random.default_rng(0)
DAYS = pd.Timestamp(2022, 1, 1) + pd.to_timedelta(RNG.integers(999, size=N_ROWS), "D")
BORN = pd.Timestamp(1940, 1, 1) + pd.to_timedelta(RNG.integers(23000, size=N_ROWS), "D")
SECONDS, CENTS = RNG.integers(2400, 4800, N_ROWS), RNG.integers(10**6, size=N_ROWS)


def table(values):
    return pd.DataFrame({"x": pd.Series(list(values))})


def fitted(values, entry=None):
    types = entry and {"x": entry}
    return MixedRBM(2, n_iter=1, column_types=types, random_state=0).fit(table(values))


def features(values, entry=None):
    return fitted(values, entry).transform(table(values))


def clock(seconds):
    return str(dt.timedelta(seconds=int(seconds))).removeprefix("0:")


@pytest.mark.parametrize(
    ("texts", "entry", "values"),
    [
        (["03/04/2026", "05/06/2026"], "%m/%d/%Y", ["2026-03-04", "2026-05-06"]),
        (["01/03/2020", "01/04/2021"], "%d/%m/%Y", ["2020-03-01", "2021-04-01"]),
        (["24-03-14", "23-11-02"], "%y-%m-%d", ["2024-03-14", "2023-11-02"]),
        (BORN.strftime("%d/%m/%y"), "%d/%m/%y", BORN),
        (list(map(clock, SECONDS)), "%M:%S", pd.to_timedelta(SECONDS, "s")),
        (["3.401", "2.999", "4"], "1,234.5", [3.401, 2.999, 4]),
        (["980", "1.250", "2.001"], "1.234,5", [980, 1250, 2001]),
        (["$980", "$1,250"], "1,234.5", [980, 1250]),
    ],
)
def test_a_doubt_about_order_is_refused_with_the_entry_that_ends_it(
    texts, entry, values
):
    advice = re.escape(f"column_types={{'x': {entry!r}}}")
    with pytest.raises(ValueError, match=f"Column 'x'.* may mean .* or .*{advice}"):
        fitted(texts)
    assert_array_equal(fitted(texts, entry).input_range_, fitted(values).input_range_)
    assert_allclose(features(texts, entry), features(values))


@pytest.mark.parametrize(
    ("texts", "entry", "values"),
    [
        (["1,234", "5,678", "0"], "1,234.5", [1234, 5678, 0]),
        (["9:30", "14:05"], "%H:%M", [dt.time(9, 30), dt.time(14, 5)]),
        (["25 Aug 60", "13 Jan 41"], "%d %b %y", ["1960-08-25", "1941-01-13"]),
        (["25 Aug 24", "13 Jan 33"], "%d %b %y", ["2024-08-25", "2033-01-13"]),
        (DAYS.strftime("%Y%m%d").astype(int), "%Y%m%d", DAYS),
        (DAYS.strftime("%Y%m%d%H%M"), "%Y%m%d%H%M", DAYS),
        ([202312, 202401], "%Y%m", ["2023-12-01", "2024-01-01"]),
        (["3.9", "3.10", "3.11"], "category", None),
        (["1E5", "2E3", "100000"], "category", None),
    ],
)
def test_any_other_doubt_is_one_warning(texts, entry, values):
    advice = re.escape(f"column_types={{'x': {entry!r}}}")
    with pytest.warns(UserWarning, match=f"Column 'x'.*{advice}") as said:
        rbm = fitted(texts)
    assert (len(said), rbm.column_types_) == (1, {"x": entry})
    assert_array_equal(rbm.transform(table(texts)), features(texts, entry))
    if values is None:
        assert set(fitted(texts * 2, entry).categories_[0]) == set(texts)
    else:
        assert_array_equal(rbm.input_range_, fitted(values).input_range_)


def test_a_format_of_the_users_own_is_read_and_written():
    for format in "%Y-%d-%m", "day %j of %Y", "%d%m%Y":
        rbm = fitted(texts := DAYS.strftime(format), format)
        assert_allclose(rbm.transform(table(texts)), features(DAYS))
        drawn = pd.to_datetime(rbm.sample(9, n_steps=2).x, format=format)
        assert drawn.between(DAYS.min(), DAYS.max()).all()


@pytest.mark.parametrize(
    ("format", "entry"), [("%d%m%Y",) * 2, ("%d%m%y",) * 2, ("%Y%m%d", "date")]
)
def test_integers_can_be_declared_to_be_dates(format, entry):
    integers = DAYS.strftime(format).astype(int)
    for values in integers, integers.astype(str):
        assert_allclose(features(values, entry), features(DAYS))


def test_years_that_fill_a_century_are_those_of_a_spreadsheet():
    years = [each for each in range(1930, 2030) if each not in (1975, 1976)]
    rbm = fitted([f"25 Aug {each % 100:02}" for each in years], "%d %b %y")
    assert_array_equal(
        rbm.input_range_, fitted(["1930-08-25", "2029-08-25"]).input_range_
    )


def test_a_spelling_can_be_declared_for_later_text():
    rbm = fitted(DAYS, "%m/%d/%Y %H:%M")
    assert_allclose(rbm.transform(table(DAYS.strftime("%m/%d/%Y"))), features(DAYS))


def test_integers_that_are_dates_come_back_as_integers():
    X = (
        table(DAYS.strftime("%Y%m%d").astype(int))
        .astype("Int32")
        .mask(table(DAYS.day < 4))
    )
    imputer = RBMImputer(MixedRBM(2, n_iter=1), column_types={"x": "%Y%m%d"}).fit(X)
    for out in imputer.transform(X), imputer.estimator_.sample(9, n_steps=2).dropna():
        assert out.x.dtype == "Int32"
        assert pd.to_datetime(out.x.astype(str)).between(DAYS.min(), DAYS.max()).all()


@pytest.mark.parametrize(
    ("known", "later", "value"),
    [
        (DAYS.strftime("%d/%m/%Y"), "03/04/2023 10:00", dt.datetime(2023, 4, 3, 10)),
        (DAYS.strftime("%d/%m/%Y"), "12/25/2023", dt.date(2023, 12, 25)),
        (DAYS.strftime("%m/%d/%Y"), "3 April 2023", dt.date(2023, 4, 3)),
        (BORN, "25 Aug 60", dt.date(1960, 8, 25)),
        (DAYS, "25 Aug 60", dt.date(2060, 8, 25)),
        (["12,50 €", "3,10 €"], "1.250 €", 1250),
        (["12.50 EUR", "3.10 EUR"], "1.250 €", 1.25),
        ([12.5, 3.1], "1.250", 1.25),
        (["12.5", "3.1"], "7,5", 7.5),
        (
            DAYS.tz_localize("UTC"),
            "Mon Jan 02 2023 00:30:00 GMT+0100 (Central European Standard Time)",
            dt.datetime(2023, 1, 1, 23, 30),
        ),
    ],
)
def test_later_text_is_read_by_the_fits_spelling_or_in_its_only_one(
    known, later, value
):
    rbm = fitted(known)
    assert_array_equal(rbm.transform(table([later])), rbm.transform(table([value])))
    assert rbm.log_likelihood(table([later])) == rbm.log_likelihood(table([value]))


@pytest.mark.parametrize(
    ("known", "later"),
    [
        (DAYS, ["03/04/2023"]),
        (DAYS, ["2023-02-31"]),
        (DAYS, ["Q1 2023"]),
        (DAYS.tz_localize("UTC"), ["2023-01-02 10:00 CST"]),
        (DAYS.strftime("%d/%m/%Y"), ["03-04-2023"]),
        (DAYS.strftime("%d/%m/%Y"), ["12/25/2023", "03/04/2023"]),
        ([dt.date(1890, 1, 1), dt.date(2020, 1, 1)], ["25 Aug 10"]),
        (["12 €", "980 €"], ["1.250 €"]),
        ([12.5, 3.1], ["1.250 €"]),
        ([12.5, 3.1], ["7,5", "1.250"]),
        ([12, 980], ["1.250"]),
        ([12, 980], ["12 kg"]),
        (["1:02:10", "0:52:49"], ["52:49"]),
    ],
)
def test_later_text_that_is_in_doubt_is_refused_and_shown(known, later):
    with pytest.raises(ValueError, match=f"Column 'x'.*'{later[0]}'"):
        fitted(known).transform(table(later))


def test_two_units_are_refused():
    with pytest.raises(ValueError, match=r"Column 'x'.*in \$ and in ¥"):
        fitted(["$100", "¥100"])
    for fraction in "0.58", "-0.58":
        with pytest.raises(ValueError, match=r"Column 'x'.*in % and in fractions"):
            fitted(["37%", fraction])
    with pytest.raises(ValueError, match=r"Column 'x'.*in \$ and in €"):
        fitted(["$100", "50"]).transform(table(["100 EUR"]))


@pytest.mark.parametrize(
    "model", [GaussianRBM(2), DBNTransformer(2, visible="gaussian")]
)
def test_a_model_of_plain_numbers_keeps_the_spelling_too(model):
    model = clone(model).set_params(n_iter=1).fit(table(["1.250", "7,5", "980"]))
    assert_array_equal(
        model.transform(table(["1.250"])), model.transform(table([1250]))
    )
    assert getattr(model, "column_types_", {"x": "1.234,5"}) == {"x": "1.234,5"}


def test_neither_the_locale_nor_the_decimal_context_matters(monkeypatch):
    texts, codes = DAYS.strftime("%a %d %B %Y %I %p"), [1234561, 1234562, 1234563]
    expected, rbm = features(DAYS), fitted(codes, "category")
    # This is where `strptime` gets the locale's names.
    monkeypatch.setattr(calendar, "month_name", ["", *(f"mes{x}" for x in range(12))])
    monkeypatch.setattr("_strptime._TimeRE_cache", _strptime.TimeRE())
    monkeypatch.setattr("_strptime._regex_cache", {})
    assert_allclose(features(texts), expected)
    with decimal.localcontext(prec=4, traps=[]):
        found = rbm.transform(table(f"{each}.0" for each in codes))
    assert_array_equal(found, rbm.transform(table(codes)))


def test_a_zone_with_no_name_is_refused_in_training_and_converted_later():
    times = DAYS.tz_localize("Europe/Oslo")
    unnamed = [x.astimezone(tz.tzstr("CET-1CEST")) for x in times.to_pydatetime()]
    objects = pd.DataFrame({"x": unnamed}, dtype=object)
    with pytest.raises(ValueError, match=r"Column 'x'.*tzstr.*tz_convert"):
        MixedRBM().fit(objects)
    assert_array_equal(fitted(times).transform(objects), features(times))


def messy():
    rng = np.random.default_rng(1)
    return pd.DataFrame(
        {
            "day": DAYS.strftime("%d/%m/%Y"),
            "born": BORN,
            "stamp": DAYS.strftime("%Y%m%d").astype(int),
            "lap": [f"{each // 60}:{each % 60:02}" for each in SECONDS],
            "price": [f"{each / 100:.2f} €".replace(".", ",") for each in CENTS],
            "level": np.where(CENTS % 5, (CENTS % 97).astype(str), "<0.5"),
            "dose": ["see note", *(CENTS[1:] % 31).astype(str)],
            "order_id": 7000 + np.arange(N_ROWS),
            "name": [f"user {each}" for each in range(N_ROWS)],
            "version": rng.choice(["3.9", "3.10"], N_ROWS),
            "code": pd.Categorical(CENTS % 3),
            "blank": np.nan,
        }
    )


ESTIMATORS = [
    RBMClassifier(2, n_iter=1),
    GenerativeBayesClassifier(MixedRBM(2, n_iter=1)),
    DBNClassifier(DBNTransformer(2, n_iter=1), n_iter=1),
    DBMClassifier(DBMTransformer((2, 2), n_iter=1, n_joint_iter=1), n_iter=1),
    DBNRegressor(MixedRBM(2, n_iter=1), n_iter=1),
    DBNAutoencoder(2, hidden_layer_sizes=2, n_iter=1),
    MixedRBM(2, n_iter=1),
    AutoregressiveRBM(2, n_iter=1),
    DBNTransformer((2, 2), n_iter=1),
    DBMTransformer((2, 2), n_iter=1, n_joint_iter=1),
    RBMImputer(MixedRBM(2, n_iter=1), keep_empty_features=True),
    RBMOutlierDetector(AutoregressiveRBM(2, n_iter=1)),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_the_settled_types_give_the_same_model_with_no_warning(estimator):
    X, y, estimator = messy(), CENTS % 2, clone(estimator).set_params(random_state=0)
    with pytest.warns(UserWarning, match="column_types") as said:
        first = clone(estimator).fit(X, y)
    assert len(said) == 6
    assert first.column_types_ == {
        "day": "%d/%m/%Y",
        "born": "date",
        "stamp": "%Y%m%d",
        "lap": "%H:%M",
        "price": "1.234,5",
        "level": "number",
        "dose": "number",
        "order_id": "identifier",
        "name": "identifier",
        "version": "category",
        "code": "category",
        "blank": "number",
    }
    second = estimator.set_params(column_types=first.column_types_).fit(X, y)
    assert second.column_types_ == first.column_types_
    method = next(
        x for x in ("transform", "predict_proba", "score_samples") if hasattr(first, x)
    )
    assert_array_equal(getattr(first, method)(X[1:]), getattr(second, method)(X[1:]))


@pytest.mark.parametrize(
    "make", [np.asarray, sparse.csr_array, da.from_array, pd.DataFrame]
)
def test_columns_of_an_array_go_by_position(make):
    X = np.c_[CENTS % 3, CENTS / 100]
    listed = MixedRBM(2, n_iter=1, categorical_features=[0], random_state=0).fit(X)
    assert listed.column_types_ == {0: "category", 1: "number"}
    rbm = MixedRBM(2, n_iter=1, column_types={-2: "category"}, random_state=0)
    assert_allclose(rbm.fit(make(X)).transform(X), listed.transform(X))
    assert np.asarray(rbm.sample(3, n_steps=2)).dtype == float


def test_declared_numbers_leave_the_choice_of_units_to_the_data():
    X = pd.DataFrame({"a": CENTS % 2, "b": SECONDS % 2})
    dbn = DBNTransformer(2, n_iter=1, column_types={"a": "number"}).fit(X)
    assert (dbn.visible_, dbn.column_types_) == (
        "bernoulli",
        dict.fromkeys(X, "number"),
    )
    assert dbn.set_params(column_types={"a": "category"}).fit(X).visible_ == "mixed"
    with pytest.raises(ValueError, match=r"'category' for column 'a'.*mixed"):
        dbn.set_params(visible="bernoulli").fit(X)


def test_an_outer_estimator_adds_its_types_to_those_of_its_part():
    X = pd.DataFrame({"a": CENTS % 3, "b": CENTS % 4, "c": CENTS % 5})
    inner = MixedRBM(2, n_iter=1, column_types={"a": "category", "b": "category"})
    imputer = RBMImputer(inner, column_types={1: "number", "c": "category"}).fit(X)
    assert list(imputer.column_types_.values()) == ["category", "number", "category"]


def test_a_type_that_comes_too_late_is_refused():
    X, types = table(CENTS % 3).assign(blank=None), {"blank": "date"}
    rbm = MixedRBM(2, n_iter=1, column_types=types).partial_fit(X)
    assert rbm.column_types_ == {"x": "number", "blank": "date"}
    frozen = DBNClassifier(
        FrozenEstimator(rbm), n_iter=1, column_types={"x": "category"}
    )
    for fit in frozen.fit, rbm.set_params(column_types={"x": "category"}).partial_fit:
        with pytest.raises(ValueError, match=r"'category' for column 'x'.*'number'"):
            fit(X, CENTS % 2)


def test_a_model_that_lacks_the_option_says_so():
    with pytest.raises(ValueError, match=r"Convert the column.*GaussianRBM does not"):
        GaussianRBM().fit(table(["980", "1,250"]))


def test_a_declared_identifier_is_neither_drawn_nor_saved():
    for names in [f"Person{each % 9}x" for each in range(N_ROWS)], 5000 + CENTS % 9:
        X = pd.DataFrame({"who": pd.Categorical(names), "age": CENTS % 9})
        rbm = MixedRBM(2, n_iter=1, column_types={"who": "identifier"}, random_state=0)
        assert not rbm.fit(X).sample(50, n_steps=2).who.isin(names).any()
        assert "Person" not in repr(vars(rbm))


@pytest.mark.parametrize(
    ("types", "message"),
    [
        (["x"], "must be a dict"),
        ({"y": "number"}, "has 'y', which is neither"),
        ({3: "number"}, "has 3, which is neither"),
        ({"x": "float"}, "has 'float', but"),
        ({"x": "%d/%m"}, "with a year"),
        ({"x": "%c %Y"}, "with a year"),
        ({"x": "number"}, "'red', which cannot be read as the numbers"),
        ({"x": "%Y"}, "'red', which cannot be read as the dates"),
    ],
)
def test_bad_types_are_named(types, message):
    with pytest.raises((TypeError, ValueError), match=message) as caught:
        DBNTransformer(column_types=types).fit(table(["red", "blue"]))
    assert "column_types" in str(caught.value)


def test_a_dask_frame_takes_types(monkeypatch):
    monkeypatch.setattr("skboltz._data.containers.partitions.WINDOW_ENTRIES", 1)
    frame = dd.from_pandas(table(["03/04/2026", "05/06/2026"] * 9), npartitions=2)
    rbm = MixedRBM(2, n_iter=1, column_types={"x": "%m/%d/%Y"}).fit(frame)
    assert_array_equal(
        rbm.input_range_, fitted(["2026-03-04", "2026-05-06"]).input_range_
    )


def test_numpy_strings_and_bytes_are_text():
    words = np.array([["Zürich"], ["Malmö"]] * 9)
    for X in words.astype(np.dtypes.StringDType()), np.char.encode(words, "utf-8"):
        assert MixedRBM(2, n_iter=1).fit(X).categories_ == [["Malmö", "Zürich"]]
        masked = np.ma.array(X, mask=words == "Malmö")
        assert MixedRBM(2, n_iter=1).fit(masked).categories_ == [["Zürich"]]
    days = np.ma.array(DAYS.to_numpy()[:, None], mask=DAYS.day < 4)
    assert MixedRBM(2, n_iter=1).fit(days).column_types_ == {0: "date"}


@pytest.mark.parametrize("in_pandas", [False, True])
def test_an_ordered_arrow_dictionary_keeps_its_order(in_pandas):
    order, codes = (
        ["low", "unused", "high"],
        pa.array([2] * 30 + [0, 0, None], pa.int8()),
    )
    X = pa.table({"x": pa.DictionaryArray.from_arrays(codes, order, ordered=True)})
    X = X.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else X
    imputer = RBMImputer(MixedRBM(2, n_iter=1)).fit(X)
    for out in imputer.transform(X), imputer.estimator_.sample(9, n_steps=2):
        assert pa.table(out)["x"].combine_chunks().dictionary.to_pylist() == order


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_value_that_its_dtype_cannot_hold_gets_another(library):
    imputer = RBMImputer(MixedRBM(2, n_iter=1)).fit(library({"x": ["a"] * 30 + ["7"]}))
    filled = imputer.transform(library({"x": [7, None]}))
    assert [str(each).removesuffix(".0") for each in filled["x"]] == ["7", "a"]
    times = library({"x": np.array(["2020-01-01", "2021-01-01"], "M8[ns]")})
    drawn = (
        MixedRBM(2, n_iter=1).fit(times).sample(given={"x": "2021-01-01"}, n_steps=2)
    )
    assert str(drawn["x"][0]).startswith("2021-01-01")
