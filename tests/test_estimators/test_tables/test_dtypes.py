"""What comes out has the container, dtypes, index and names that went in."""

import datetime as dt
import pickle
import uuid
from decimal import Decimal
from pathlib import Path

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import skops.io
from dateutil import tz
from estimators import may_be_poor
from made_up_tables import of_many_types
from numpy.testing import assert_allclose

from skboltz import GaussianRBM, MixedRBM, RBMImputer

pytestmark = [pytest.mark.usefixtures("short_runs"), pytest.mark.versions, may_be_poor]

N_ROWS = 90
UNITS, ZONES = ["s", "ms", "us", "ns"], [None, "UTC", "Europe/Oslo", "+05:30"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
WORDS = pa.dictionary(pa.int8(), pa.string())
ARROW = [
    *map(pa.type_for_alias, [*INTEGERS, "float16", "float32", "float64", "bool"]),
    *map(pa.type_for_alias, ["string", "large_string", "binary", "date32", "date64"]),
    *(pa.timestamp(unit, zone) for unit, zone in zip(UNITS, ZONES, strict=True)),
    *map(pa.duration, UNITS),
    *[pa.time32("s"), pa.time64("us"), pa.decimal128(8, 2), pa.decimal256(50, 3)],
    *[WORDS, pa.dictionary(pa.int32(), pa.int64(), ordered=True), pa.string_view()],
]


def arrow_column(rng, dtype):
    """Draw from a pool with repeats, over all of the dtype's digits, and with NaN."""
    if pa.types.is_dictionary(dtype):
        return arrow_column(rng, dtype.value_type).dictionary_encode().cast(dtype)
    small, size = rng.integers(1, 10**5, 25), 25
    if pa.types.is_integer(dtype):
        info = np.iinfo(str(dtype))
        pool = [info.max, *rng.integers(info.min, info.max, size, str(dtype)).tolist()]
    elif pa.types.is_floating(dtype):
        pool = rng.normal(size=size).astype(dtype.to_pandas_dtype()).tolist()
    elif pa.types.is_timestamp(dtype) or pa.types.is_duration(dtype):
        pool = rng.integers(10**8 * 1000 ** UNITS.index(dtype.unit), size=size).tolist()
    elif pa.types.is_date(dtype):
        pool = [dt.date.max, *(dt.date.fromordinal(730_000 + x // 50) for x in small)]
    elif pa.types.is_time(dtype):
        pool = [dt.time(each % 24, each % 60) for each in small]
    elif pa.types.is_decimal(dtype):
        pool = [Decimal(int(each)) / 100 for each in small]
    else:
        pool = [True, False] if dtype == pa.bool_() else ["a", "A", "1.1", "1.10", "é"]
    picks = rng.integers(len(pool), size=N_ROWS)
    is_missing = rng.random(N_ROWS) < 0.15
    return pa.array(
        [None if x else pool[i] for i, x in zip(picks, is_missing, strict=True)], dtype
    )


def in_pyarrow(rng):
    return pa.table({str(each): arrow_column(rng, each) for each in ARROW})


def in_arrow_pandas(rng):
    table = in_pyarrow(rng).drop_columns("string_view")  # pandas cannot print it.
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def in_polars(rng):
    left_out = ("decimal256", "dictionary", "timestamp[ns", "halffloat")
    table = in_pyarrow(rng)
    X = pl.from_arrow(
        table.select([x for x in table.column_names if not x.startswith(left_out)])
    )
    return X.with_columns(
        categorical=X["string"].cast(pl.Categorical),
        enum=X["string"].cast(pl.Enum(["é", "1.10", "1.1", "A", "a", "unused"])),
        nanoseconds=X["duration[ns]"]
        .cast(pl.Int64)
        .cast(pl.Datetime("ns", "Asia/Kolkata")),
        wide=X["int32"].cast(pl.Int128),
    )


def in_pandas(rng):
    X = in_pyarrow(rng).drop_columns(["string_view"]).to_pandas()
    times, numbers, words = X["timestamp[ms, tz=UTC]"], X["double"], X["string"]
    naive = times.dt.tz_localize(None)
    arrow = in_arrow_pandas(rng)
    more = {
        **{
            name: arrow[name].astype(name.title().replace("Ui", "UI"))
            for name in INTEGERS
        },
        **{
            f"full {name}": arrow[name].bfill().ffill().astype(name)
            for name in INTEGERS
        },
        "boolean": X["bool"].astype("boolean"),
        "full bool": X["bool"].astype(bool),
        "Float32": numbers.astype("Float32"),
        "sparse": numbers.astype("Sparse[float]"),
        "python string": words.astype("string[python]"),
        "object": words.astype(object),
        "ordered": pd.Categorical(words, ["é", "1.10", "1.1", "A", "a", "z"], True),
        "cut": pd.cut(numbers, 4),
        "interval": pd.cut(numbers, 4).astype("interval"),
        "period": naive.dt.to_period("M"),
        "dates as categories": naive.astype("category"),
        "dateutil": times.dt.tz_convert(tz.gettz("America/New_York")),
        "offset": times.dt.tz_convert(dt.timezone(dt.timedelta(hours=-1))),
    }
    # Each row comes twice, since a dtype loses the categories that one row alone has.
    return pd.concat([X.assign(**more).set_index(rng.integers(9, size=N_ROWS))] * 2)


def dtypes_of(table):
    return table.schema.types if isinstance(table, pa.Table) else list(table.dtypes)


def columns_of(table):
    if isinstance(table, pd.DataFrame):
        return [[None if pd.isna(x) else x for x in each] for _, each in table.items()]
    if isinstance(table, pl.DataFrame):
        table = table.cast({pl.Int128: pl.Int64}).to_arrow()
    # Python's times would drop the nanoseconds.
    return [
        (
            x.cast(pa.int64())
            if hasattr(x.type, "unit") and x.type.bit_width == 64
            else x
        ).to_pylist()
        for x in table.columns
    ]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("make", [in_pandas, in_arrow_pandas, in_polars, in_pyarrow])
def test_every_dtype_comes_back(make, seed):
    X = make(np.random.default_rng(seed))
    imputer = RBMImputer(MixedRBM(2, n_iter=1), sample_posterior=bool(seed)).fit(X)
    saved = skops.io.dumps(imputer)
    imputer = skops.io.loads(saved, trusted=skops.io.get_untrusted_types(data=saved))
    filled, drawn = imputer.transform(X), imputer.estimator_.sample(30, n_steps=2)
    for out in filled, drawn:
        assert type(out) is type(X)
        assert nw.from_native(out).columns == nw.from_native(X).columns
        assert dtypes_of(out) == dtypes_of(X)
    assert np.array_equal(getattr(filled, "index", 0), getattr(X, "index", 0))
    everything = zip(
        nw.from_native(X).columns, *map(columns_of, (X, filled, drawn)), strict=True
    )
    for (name, before, after, draws), own in zip(
        everything, imputer.estimator_.categories_, strict=True
    ):
        seen = [each for each in before if each is not None]
        assert [
            new for old, new in zip(before, after, strict=True) if old is not None
        ] == seen
        assert None not in after + draws, name
        if own is not None:
            assert set(after + draws) <= set(seen), name


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_column_of_nulls_keeps_its_dtype(library):
    table = pa.table({"none": pa.nulls(30), "kg": np.arange(30.0) % 4})
    X = {
        "pandas": table.to_pandas(types_mapper=pd.ArrowDtype),
        "polars": pl.from_arrow(table),
    }.get(library, table)
    assert dtypes_of(MixedRBM(2, n_iter=1).fit(X).sample(3, n_steps=2)) == dtypes_of(X)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_model_of_plain_numbers_fills_a_frame_too(library):
    values = {"order": [2**62 + 1, 2**62 + 2] * 20, "stars": [0, None, 0, 255] * 10}
    X = library.DataFrame(values)
    X = X.cast({"stars": pl.UInt8}) if library is pl else X.astype({"stars": "UInt8"})
    filled = RBMImputer(GaussianRBM(2, n_iter=1), sample_posterior=True).fit_transform(
        X
    )
    assert dtypes_of(filled) == dtypes_of(X)
    assert list(filled["order"]) == values["order"]
    assert not nw.from_native(filled)["stars"].null_count()


def test_categories_of_an_unknown_class_are_found_again():
    X = pd.DataFrame({"key": [uuid.UUID(int=each % 3) for each in range(30)]})
    rbm = pickle.loads(pickle.dumps(MixedRBM(2, n_iter=1).fit(X)))
    assert len(np.unique(rbm.transform(X), axis=0)) == 3


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_swapped_columns_are_refused(make):
    columns = {"a": np.arange(30.0), "b": np.ones(30)}
    for model in MixedRBM(2, n_iter=1), GaussianRBM(2, n_iter=1):
        assert list(model.fit(make(columns)).feature_names_in_) == ["a", "b"]
        with pytest.raises(ValueError, match="same order"):
            model.transform(make(dict(reversed(columns.items()))))


def test_a_lazy_frame_is_told_what_to_call():
    with pytest.raises(TypeError, match=r"X\.collect\(\)"):
        MixedRBM().fit(pl.LazyFrame({"a": [1, 2]}))


@pytest.mark.parametrize("library", ["pandas", "polars", "numpy"])
def test_a_table_model_of_format_3_does_what_it_did(library):
    path = Path(__file__).parents[2] / "saved" / "tables" / f"{library}-3.pickle"
    rbm, features, scores = pickle.loads(path.read_bytes())
    X = of_many_types(library)
    assert_allclose(rbm.transform(X[:8]), features, atol=1e-6)
    assert_allclose(rbm.log_likelihood(X[:8]), scores, rtol=1e-6)
    drawn = rbm.partial_fit(X).sample(40, n_steps=2)
    if library != "numpy":
        assert dtypes_of(drawn) == dtypes_of(X)
        assert set(drawn["stars"]) <= set(X["stars"])
        assert X["zoned"].min() <= drawn["zoned"].min() <= X["zoned"].max()
    assert np.isfinite(rbm.log_likelihood(drawn)).all()
