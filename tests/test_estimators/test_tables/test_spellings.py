"""A table as people save it gives what the clean table gives."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from estimators import may_be_poor
from made_up_tables import customers
from numpy.testing import assert_allclose, assert_array_equal

from skboltz import GaussianRBM, MixedRBM, RBMClassifier, RBMImputer

pytestmark = [pytest.mark.usefixtures("short_runs"), pytest.mark.versions, may_be_poor]

X, y = customers(120)
X = X[["job", "member", "joined", "wait"]].assign(
    price=(900 * X.score).round(2), at=X.joined + 20 * X.wait
)
X.loc[::9, ["job", "price", "at"]] = None


def fitted(table, **options):
    return MixedRBM(2, n_iter=1, random_state=0, **options).fit(table)


def swapped(text):
    return text.translate(str.maketrans(",.", ".,"))


SPELLINGS = [
    ("job", str.upper, "?"),
    ("job", " {:<12}".format, "NA"),
    ("member", lambda x: f" {x}".upper(), ""),
    ("price", str, "?"),
    ("price", "{:,.2f}".format, "-"),
    ("price", lambda x: swapped(f"{x:,.2f} €"), "n/a"),
    ("price", lambda x: f"(${-x:,.2f})" if x < 0 else f"${x:,.2f}", " "),
    ("price", lambda x: f"{x:,}%".replace(",", "\xa0").replace("-", "\u2212"), "NULL"),
    ("wait", str, ""),
    *(
        ("joined", f"{{:{each}}}".format, "")
        for each in ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d %b %Y", "%A, %B %d, %Y")
    ),
    *(
        ("at", f"{{:{each}}}".format, "NaT")
        for each in ("%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %I:%M:%S %p", "%c", "%d%b%Y:%X")
    ),
]


@pytest.mark.parametrize(("name", "spell", "missing"), SPELLINGS)
def test_a_column_of_text_is_its_values(name, spell, missing):
    saved = X.assign(**{name: [missing if pd.isna(x) else spell(x) for x in X[name]]})
    rbm = fitted(saved)
    clean = fitted(X, column_types=rbm.column_types_)
    assert_allclose(clean.transform(saved), clean.transform(X), atol=1e-9)
    assert_allclose(rbm.transform(X), rbm.transform(saved), atol=1e-9)
    assert_allclose(rbm.transform(saved), clean.transform(X), atol=1e-9)
    if missing != "NA":  # That is one more category to draw.
        drawn = (each.transform(each.sample(20, n_steps=2)) for each in (rbm, clean))
        assert_allclose(*drawn, atol=1e-9)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("case", [str.lower, str.upper, str.title])
def test_true_and_false_in_text_are_a_flag(case, make):
    flags = [True, False, True, None] * 9
    clean = make({"x": flags})
    saved = make({"x": [None if each is None else case(str(each)) for each in flags]})
    rbm, texts = fitted(saved), {case("true"), case("false")}
    assert rbm.column_types_ == {"x": "number"}
    assert_array_equal(rbm.visible_names_, fitted(clean).visible_names_)
    assert_array_equal(rbm.transform(saved), fitted(clean).transform(clean))
    assert {x for x in rbm.sample(40, n_steps=2)["x"] if not pd.isna(x)} == texts
    mixed = RBMImputer(MixedRBM(2, n_iter=1)).fit(saved)
    assert mixed.transform(make({"x": ["?"]}))["x"][0] in texts
    for imputer in mixed, RBMImputer(GaussianRBM(2, n_iter=1)).fit(saved):
        assert set(imputer.transform(saved)["x"]) == texts
        assert set(map(str, imputer.transform(clean)["x"])) == {"True", "False"}


def test_fills_are_spelled_as_their_column_is():
    saved = X.assign(
        price=X.price.map(lambda x: swapped(f"{x:.2f} €"), "ignore").fillna("?"),
        at=X["at"].dt.strftime("%d/%m/%Y %H:%M:%S"),
        job=X.job.str.upper(),
    )
    imputer = RBMImputer(MixedRBM(2, n_iter=1), column_types={"at": "%d/%m/%Y"})
    filled = imputer.fit(X).transform(saved)
    assert filled.price.str.fullmatch(r"-?\d+(,\d\d?)? €").all()
    assert pd.to_datetime(filled["at"], format="%d/%m/%Y %H:%M:%S").notna().all()
    assert set(filled.job) == {"CLERK", "NURSE", "RETIRED"}


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["01.03.2020", "01.04.2021"], [dt.date(2020, 3, 1), dt.date(2021, 4, 1)]),
        (["25.03.2020", "3/26/20"], [dt.date(2020, 3, 25), dt.date(2020, 3, 26)]),
        (["3.4.2020", "3.25.2020"], [dt.date(2020, 3, 4), dt.date(2020, 3, 25)]),
        (
            ["Sept 3rd, 2020", "2020年9月4日"],
            [dt.date(2020, 9, 3), dt.date(2020, 9, 4)],
        ),
        (
            ["3/25/2020 1:05 p.m.", "3/4/2020 12 AM"],
            [dt.datetime(2020, 3, 25, 13, 5), dt.datetime(2020, 3, 4)],
        ),
        (["March 2020", "2020-04"], [dt.date(2020, 3, 1), dt.date(2020, 4, 1)]),
        (["52:49.5", "1:02:10"], pd.to_timedelta([3169.5, 3730], "s").tolist()),
        (["13 02 2020", "03 04 2020"], [dt.date(2020, 2, 13), dt.date(2020, 4, 3)]),
        (["12:30 AM", "1:05 pm"], [dt.time(0, 30), dt.time(13, 5)]),
        (["9:30 a.m.", "5:00 p.m."], [dt.time(9, 30), dt.time(17)]),
        (["12,34,567.5", "1,23,456"], [1234567.5, 123456]),
        (["EUR 5.25", "EUR 7.50-"], [5.25, -7.5]),
        (["980", "1,200", "7.5"], [980, 1200, 7.5]),
        (["980", "1.200", "1.350.000"], [980, 1200, 1350000]),
        (["4", "3.401", "0.125"], [4, 3.401, 0.125]),
    ],
)
def test_a_column_settles_what_one_value_leaves_open(texts, values):
    text, clean = (pd.DataFrame({"x": each * 9}) for each in (texts, values))
    assert_array_equal(fitted(text).input_range_, fitted(clean).input_range_)


def test_a_row_of_missing_values_is_filled_with_values_of_the_right_types():
    imputer = RBMImputer(MixedRBM(2, n_iter=1)).fit(X)
    filled = imputer.transform(pd.DataFrame(np.nan, [0], X.columns))
    assert X.joined.min() < filled.joined[0] < X.joined.max()
    assert filled.job[0] in set(X.job)


def test_blank_lines_are_left_out():
    assert_array_equal(
        fitted(X.reindex(range(130))).visible_names_, fitted(X).visible_names_
    )


def test_a_model_of_numbers_reads_numbers_in_text():
    numbers = X[["price"]].dropna()
    text = numbers.map(lambda x: swapped(str(x)))
    rbm = GaussianRBM(2, n_iter=1).fit(text)
    assert_array_equal(rbm.transform(text), rbm.transform(numbers))


@pytest.mark.parametrize(
    "values",
    [
        ["a", "A", "b"],
        ["007", "012", "100"],
        [2**62, 2**62 + 1, 2**62 + 2],
        ["NA", "EU", "APAC"],
        ["1-2", "3-5", "6-10"],
        ["May 2020|10:30", "%d 20200131", "May\n20200131"],
        ["May", "June", "July"],
        ["1.2.3", "1.2.4", "2.0.1"],
        ["10²", "10³", "10⁴"],
        ["1)", "2)", "3)"],
        ["10.10.100", "10.20.100", "10.30.100"],
        ["2020-01-01-0001", "2020-01-01-0002", "2020-01-02-0001"],
        ["2020-01-01 10.30", "2020-01-01 10.45", "2020-01-01 11.15"],
        ["1990-1999", "2000-2009", "2010-2019"],
    ],
)
def test_categories_stay_the_values_that_they_are(values):
    rbm = fitted(table := pl.DataFrame({"kind": values * 10}))
    assert set(rbm.categories_[0]) == set(values)
    assert len(np.unique(rbm.transform(table), axis=0)) == 3


def test_categories_that_look_alike_are_one():
    towns = ["São Paulo"] * 3 + ["São\xa0Paulo", "Sa\u0303o  Paulo ", "Oslo", "Oslo"]
    rbm = fitted(table := pd.DataFrame({"town": towns}))
    assert rbm.categories_ == [["Oslo", "São Paulo"]]
    assert len(np.unique(rbm.transform(table), axis=0)) == 2


@pytest.mark.parametrize("later", [[1067, 2134], [1067.0, 2134.0], ["1067", " 2134.0"]])
def test_codes_match_whether_they_are_text_or_numbers(later):
    codes, later = (
        pd.DataFrame({"zip": ["01067", "02134"]}),
        pd.DataFrame({"zip": later}),
    )
    for first, second in (codes, later), (later, codes):
        rbm = fitted(pd.concat([first] * 9), categorical_features=["zip"])
        assert_array_equal(rbm.transform(second), rbm.transform(first))


def test_a_column_that_has_changed_is_named():
    rbm = fitted(X)
    with pytest.warns(UserWarning, match=r"column 'job'.*100%.*'clerk'"):
        rbm.transform(X.assign(job=X.job.str[:2]))
    with pytest.raises(ValueError, match=r"'joined' of X has numbers.*on dates"):
        rbm.transform(X.assign(joined=1))


@pytest.mark.parametrize(
    "ids",
    [
        np.arange(120)[::-1],
        10**18 + 10**9 * np.arange(120),
        np.random.default_rng(0).integers(10**9, size=120),
        [f"I liked it, {each} times" for each in range(120)],
    ],
)
def test_an_identifier_is_named_once_and_changes_nothing(ids):
    table = X[["price", "member"]].fillna(0).assign(order_id=ids)
    for model in RBMClassifier(2, n_iter=1), MixedRBM(2, n_iter=1):
        with pytest.warns(UserWarning, match=r"'order_id'.*an ID or free text") as said:
            model.fit(table, y)
        assert len(said) == 1
    others = table.assign(order_id=2 * table.order_id)
    assert_array_equal(model.transform(others), model.transform(table))
    assert_array_equal(model.free_energy(others), model.free_energy(table))
    if not isinstance(ids, np.ndarray) or ids.max() > 2**53:
        assert not model.sample(9, n_steps=2).order_id.isin(ids).any()
    given = {"order_id": others.order_id[0]}
    assert model.sample(given=given, n_steps=2).order_id[0] == given["order_id"]


def test_measurements_that_all_differ_are_no_identifier():
    cents = np.random.default_rng(0).integers(10**7, size=120)
    table = pd.DataFrame({"paid": cents, "year": 1900 + np.arange(120)})
    assert all(len(each) == 15 for each in fitted(table).bin_edges_)


def test_given_values_are_known_or_refused():
    rbm = fitted(X)
    drawn = rbm.sample(3, given={"job": " Nurse", "at": "2021-03-04 05:06"}, n_steps=2)
    assert set(drawn.job) == {"nurse"}
    assert set(drawn["at"]) == {pd.Timestamp(2021, 3, 4, 5, 6)}
    with pytest.raises(ValueError, match=r"'nurs' for column 'job'.*'nurse'"):
        rbm.sample(given={"job": "nurs"})
    with pytest.raises(ValueError, match=r"'cheap' for column 'price'.*numbers"):
        rbm.sample(given={"price": "cheap"})
    towns = pd.DataFrame(
        {"town": [f"town {each}" for each in range(40)] * 2 + ["Oslo"] * 2}
    )
    with pytest.raises(ValueError, match=r"knows are \['Oslo'"):
        fitted(towns).sample(given={"town": "Olso"})
