import pickle

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from estimators import name_of
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from skboltz import (
    AutoregressiveRBM,
    DBNTransformer,
    GaussianRBM,
    MixedRBM,
    RBMOutlierDetector,
)
from skboltz.plotting import SurpriseDisplay


def pets(n_rows, seed):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "pet": np.take(["cat", "dog", "$pony$"], kind),
            "kg": np.take([4, 20, 200], kind) * rng.lognormal(0, 0.15, n_rows),
            "food": np.take(["fish", "meat", "hay"], kind),
            "age": np.where(rng.random(n_rows) < 0.3, np.nan, rng.gamma(5, 1, n_rows)),
            "cm": rng.normal(50, 5, n_rows),
        },
        index=np.arange(n_rows)[::-1],
    )


X, NEW = pets(800, 0), pets(1500, 1)
ROW = pd.DataFrame({"pet": ["dog"], "kg": 20.0, "food": "meat", "age": 5.0, "cm": 50.0})


def linked(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    common = rng.normal(size=n_rows)
    return pd.DataFrame({x: common + rng.normal(0, 0.3, n_rows) for x in "abcd"})


def quick(**options):
    density = AutoregressiveRBM(16, n_bins=8, n_iter=30)
    return RBMOutlierDetector(density, random_state=0, **options)


def flags(detector, table):
    return detector.predict(table) < 0


@pytest.fixture(scope="module")
def detector():
    density = AutoregressiveRBM(32, n_bins=8, n_iter=60)
    return RBMOutlierDetector(density, contamination=0.05, random_state=0).fit(X)


def test_the_threshold_holds_on_new_rows(detector):
    assert np.mean(detector.predict(X) < 0) == pytest.approx(0.05, abs=0.003)
    assert np.mean(detector.predict(NEW) < 0) == pytest.approx(0.05, abs=0.02)
    loaded = pickle.loads(pickle.dumps(detector))
    assert_array_equal(loaded.score_samples(NEW), detector.score_samples(NEW))


def test_a_farther_value_is_odder(detector):
    for values in [75, 80, 100, 1e3, 1e9], [25, 20, 0, -1e3, -1e9]:
        scores = detector.score_samples(pd.concat([ROW.assign(cm=x) for x in values]))
        assert (np.diff(scores) < 0).all()
        assert scores[1] < detector.offset_


@pytest.mark.parametrize(
    "change", [{"pet": "emu"}, {"pet": "cat"}, {"kg": 200.0}, {"cm": np.nan}], ids=repr
)
def test_the_odd_cell_is_found(detector, change):
    assert_array_equal(
        detector.predict(pd.concat([ROW, ROW.assign(**change)])), [1, -1]
    )
    surprise, expected = detector.explain(ROW.assign(**change))
    (name,) = change
    assert surprise.idxmax(axis=1).item() == name
    wanted = ROW[name].item()
    assert expected[name].item() == (
        wanted if name == "pet" else pytest.approx(wanted, rel=0.5)
    )


def test_a_usual_missing_value_is_neither_odd_nor_much_more_normal(detector):
    whole = NEW.dropna()
    shift = detector.score_samples(whole.assign(age=np.nan)) - detector.score_samples(
        whole
    )
    assert abs(shift.mean()) < 1


def test_an_outlier_among_the_training_rows_is_as_odd_as_a_new_one():
    table = X[:300].copy()
    table.iloc[0, 4], table.iloc[1, 0] = 5000.0, "emu"
    density = AutoregressiveRBM(16, n_bins=8, n_iter=30)
    detector = RBMOutlierDetector(density, random_state=0)
    assert_array_equal(detector.fit_predict(table)[:2], -1)
    assert detector.score_samples(table).argmin() == 0
    assert np.mean(detector.predict(table) < 0) < 0.15


@pytest.mark.parametrize("kind", ["one number", "four rows"])
def test_common_rows_are_known_to_their_own_fold(kind):
    if kind == "one number":
        table, odd = np.random.default_rng(0).normal(size=(600, 1)), [[6.0]]
    else:
        table, odd = np.tile([[0, 4], [0, 5], [1, 20], [1, 30]], (50, 1)), [[0, 30]]
    density = AutoregressiveRBM(16, n_bins=8, n_iter=150)
    detector = RBMOutlierDetector(density, random_state=0).fit(table)
    assert np.percentile(detector.score_samples(table), 10) > -6
    assert detector.score_samples(odd) < -8


@pytest.mark.parametrize("codes", [[999] * 5 + [-9999] * 5, [999] * 150, [0] * 80])
def test_a_code_for_unknown_is_odd_however_often_it_repeats(codes):
    ages = np.r_[codes, np.random.default_rng(0).integers(25, 70, 500 - len(codes))]
    table = linked(500).assign(age=ages, weight=np.where(ages > 99, 999, ages + 30))
    detector = quick(contamination=1.2 * len(codes) / 500).fit(table)
    assert flags(detector, table)[: len(codes)].mean() >= 0.9
    surprise, expected = detector.explain(table[: len(codes)])
    assert surprise.age.median() > 4
    assert expected.age.between(25, 70).all()


def test_the_default_threshold_is_not_moved_by_a_common_code():
    ages = np.r_[[999] * 120, np.random.default_rng(0).integers(25, 70, 280)]
    found = quick().fit_predict(linked(400).assign(age=ages)) < 0
    assert found[:120].all()
    assert found[120:].mean() < 0.03


def test_rare_categories_are_no_outliers_among_categories():
    chances = [0.7, 0.2, 0.05, 0.03, 0.02]
    table = np.random.default_rng(0).choice(list("abcde"), (500, 4), p=chances)
    assert np.mean(quick().fit_predict(pd.DataFrame(table)) < 0) < 0.02


def test_a_far_value_that_most_rows_have_or_that_its_row_explains_is_no_error():
    rng, is_large = np.random.default_rng(0), np.arange(500) % 12 == 0
    table = pd.DataFrame(
        {
            "days": np.where(rng.random(500) < 0.8, 999, rng.integers(30, size=500)),
            "plan": np.where(is_large, "large", "small"),
            "fee": rng.normal(np.where(is_large, 100, 20), 5),
        }
    )
    table.loc[1, "fee"] = 100
    detector = quick().set_params(estimator__n_iter=100).fit(table)
    cells = detector.odd_cells(table)
    assert detector.explain(table).expected.days.median() == 999
    assert (cells.row[0], cells.column[0]) == (1, "fee")
    assert set(cells.column) == {"fee"}
    assert not is_large[cells.row].any()


def test_a_dear_level_of_a_price_list_is_no_code():
    plans = np.random.default_rng(0).integers(4, size=400)
    table = pd.DataFrame(
        {"plan": np.take([*"ABCD"], plans), "fee": np.take([5, 9, 15, 199], plans)}
    )
    detector = quick().fit(table)
    assert len(detector.odd_cells(table)) == 0
    assert not flags(detector, table).any()


@pytest.mark.parametrize("step", ["1B", "3B"])
def test_being_later_is_not_odd(step):
    days = pd.date_range("2021-01-04", periods=480, freq=step)
    table = linked(480).assign(day=days, mileage=np.cumsum(3 + linked(480).a))
    detector, later = quick(contamination=0.02).fit(table[:400]), table[400:]
    assert flags(detector, later).mean() < 0.05
    sunday = days[-1] + pd.offsets.Week(weekday=6)
    for day in sunday, pd.Timestamp("1900-01-01"), pd.Timestamp("2099-01-01"):
        cells = detector.odd_cells(later[:10].assign(day=day), 10)
        assert (cells.column == "day").sum() >= 9
        assert flags(detector, later.assign(day=day)).mean() > 0.8
    assert flags(detector, later.assign(mileage=1e5)).all()


def test_a_sorted_amount_is_no_counter():
    table = linked(400).sort_values("a")
    assert flags(quick().fit(table), table[-1:].assign(a=9.0)).all()


def test_a_constant_that_changes_is_odd_at_any_scale():
    table = linked(200).assign(small=0.002, zero=0, large=5e6)
    detector = quick().fit(table)
    for change in {"small": 0.01}, {"zero": 1e-4}, {"large": 5.1e6}:
        assert flags(detector, table.assign(**change)).all()
    assert flags(detector, table.astype(np.float32)).mean() < 0.05


def test_a_fraction_among_whole_numbers_is_odd():
    table = linked(300).assign(rooms=np.arange(300) % 20, price=lambda x: x.a.round(2))
    detector = quick().fit(table)
    for name in "rooms", "price":
        changed = table[:20].assign(**{name: table[name] + 0.004})
        assert (detector.odd_cells(changed, 20).column == name).sum() >= 19


def test_the_default_threshold_flags_few_clean_rows():
    numbers = np.random.default_rng(0).normal(size=(1300, 2))
    assert flags(quick().fit(numbers[:300]), numbers[300:]).mean() < 0.025


@pytest.mark.parametrize(("n_odd", "n_flagged"), [(12, 12), (30, 30), (250, 0), (0, 0)])
def test_rows_that_tie_are_flagged_together_if_they_are_odd(n_odd, n_flagged):
    is_odd = np.arange(600) < n_odd
    table = pd.DataFrame(
        {"state": np.where(is_odd, "down", "up"), "code": 200 + is_odd}
    )
    found = quick(contamination=0.01).fit_predict(table) < 0
    assert_array_equal(found, np.arange(600) < n_flagged)


def test_a_small_far_group_is_odd_but_a_rare_category_is_not():
    rng, is_odd = np.random.default_rng(0), np.arange(600) < 50
    table = pd.DataFrame(rng.normal(size=(600, 8)), columns=list("abcdefgh"))
    table[is_odd] = rng.normal(2.2, 0.2, (50, 8))  # No one cell is out of range.
    table["town"] = rng.choice(list("ABCDEFGHIJK"), 600, p=[0.8] + [0.02] * 10)
    detector = quick().fit(table)
    assert roc_auc_score(is_odd, -detector.score_samples(table)) > 0.95
    assert flags(detector, table)[~is_odd & (table.town != "A")].mean() < 0.1


def test_linked_cells_that_are_wrong_together_make_their_row_odd():
    table = linked(500) + 3
    detector = quick().set_params(estimator__n_iter=60).fit(table)
    assert flags(detector, pd.DataFrame([[0.0, 0, 0, 4]], columns=list("abcd"))).all()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_odd_cells_are_listed_in_the_tables_library(detector, library):
    table = pd.concat([ROW.assign(cm=500.0), ROW, ROW.assign(food="tea")]).set_axis(
        [*"xyz"]
    )
    if library is not pd.DataFrame:
        table = table.reset_index(drop=True)
    given = library(table)
    cells = detector.odd_cells(given, 2)
    assert type(cells) is type(given)
    far, new = nw.from_native(cells).rows(named=True)
    assert list(far) == ["row", "column", "value", "expected", "surprise"]
    assert [far["row"], far["column"]] == [table.index[0], "cm"]
    assert list(new.values())[:4] == [table.index[2], "food", "tea", "meat"]
    assert far["value"] == ("500.0" if library is pa.table else 500)
    assert float(far["expected"]) == pytest.approx(50, abs=3)
    assert far["surprise"] == detector.explain(table).surprise.cm.iloc[0]
    assert len(detector.odd_cells(given)) == 2
    assert len(detector.odd_cells(library(ROW))) == 0
    assert len(detector.odd_cells(given, 99)) == 15


def test_expected_cells_have_their_columns_type_and_spelling():
    days = pd.date_range("2024-01-01", periods=200)
    table = pd.DataFrame({"day": days.strftime("%d/%m/%Y"), "stamp": days})
    table["fee"] = [f"{x % 30},5 €" for x in range(200)]
    table["rooms"] = np.arange(200) % 5
    detector = quick().set_params(estimator__n_iter=2).fit(table)
    cells = detector.odd_cells(table[:1], 4).set_index("column")
    assert cells.value.to_dict() == table.iloc[0].to_dict()
    assert pd.to_datetime(cells.expected["day"], format="%d/%m/%Y").year == 2024
    assert cells.expected["fee"].endswith(",5 €")
    assert cells.expected.map(type).equals(cells.value.map(type))


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, np.ndarray.tolist])
def test_odd_cells_of_an_array_are_a_structured_array(container):
    numbers = linked(100).to_numpy(copy=True)
    numbers[7, 2] = 50
    detector = quick().set_params(estimator__n_iter=2).fit(container(numbers))
    (cell,) = detector.odd_cells(container(numbers), 1)
    assert (cell["row"], cell["column"], cell["value"]) == (7, 2, 50)
    assert abs(cell["expected"]) < 3


def test_an_explanation_is_shaped_like_the_table(detector):
    surprise, expected = detector.explain(NEW[:9])
    for each in surprise, expected:
        assert each.index.equals(NEW.index[:9])
        assert each.columns.equals(NEW.columns)
    assert expected.pet.equals(NEW.pet[:9])
    other = detector.explain(pl.from_pandas(NEW[:9]))
    assert_allclose(other.surprise.to_numpy(), surprise)
    assert other.expected["pet"].to_list() == list(expected.pet)


@pytest.mark.parametrize(
    "density",
    [GaussianRBM(4, n_iter=5), MixedRBM(4, n_iter=5), DBNTransformer((4, 3), n_iter=5)],
    ids=name_of,
)
def test_any_density_serves(density):
    numbers = np.random.default_rng(0).normal(size=(200, 3))
    detector = RBMOutlierDetector(density, random_state=0).fit(numbers)
    assert_array_equal(detector.predict([[0, 0, 0], [0, 15, 0]]), [1, -1])
    surprise, expected = detector.explain([[0, 15, 0]])
    assert surprise.argmax() == 1
    assert abs(expected[0, 1]) < 3


def test_an_identifier_is_no_surprise_to_any_density():
    table = linked(40).assign(name=[f"user {each}" for each in range(40)])
    detector = quick(column_types={"name": "identifier"})
    detector.set_params(estimator=MixedRBM(2, n_iter=1)).fit(table)
    assert not detector.explain(table[:3]).surprise["name"].any()


def test_bad_options_are_named():
    with pytest.raises(
        ValueError, match=r"contamination must be 'auto' or in \(0, 0.5]"
    ):
        RBMOutlierDetector(contamination=0.7).fit(X)
    with pytest.raises(TypeError, match="one of skboltz's densities"):
        RBMOutlierDetector(IsolationForest()).fit(X)


def test_the_display_writes_the_oddest_rows_as_text(detector):
    table = pd.concat([NEW[:20], ROW.assign(pet="$pony$").set_axis(["new"])])
    display = SurpriseDisplay.from_estimator(detector, table, n_rows=3)
    assert display.row_names[0] == "new"
    first = display.ax_.texts[0]
    assert (first.get_text(), first.get_parse_math()) == ("$pony$\n(dog)", False)
    pyplot.close("all")
