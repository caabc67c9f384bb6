"""Tables as people save them: whether they are read alike, and at what cost.

Supply ``tables/telco_churn.csv.gz``; see tables.py.
"""

import csv
import io
import time
import tracemalloc
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
from common import run_sections
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skboltz import MixedRBM
from skboltz._data.codecs import Mixed, Use
from skboltz._data.containers.entry import read

Frame = pd.DataFrame
READERS: dict[str, Callable[[bytes, str], object]] = {
    "pandas": lambda file, sep: pd.read_csv(io.BytesIO(file), sep=sep),
    "pandas, all text": lambda file, sep: pd.read_csv(
        io.BytesIO(file), sep=sep, dtype=str, keep_default_na=False
    ),
    "polars": lambda file, sep: pl.read_csv(
        file, separator=sep, infer_schema_length=None
    ),
    "pyarrow": lambda file, sep: pa.csv.read_csv(
        io.BytesIO(file), parse_options=pa.csv.ParseOptions(delimiter=sep)
    ),
}


def clean_table(folder: Path) -> Frame:
    """Take 1,500 customers, and add NaN, the day of signing and the last visit."""
    X = pd.read_csv(folder / "tables/telco_churn.csv.gz", nrows=1500, na_values=" ")
    X, rng = X.drop(columns="target"), np.random.default_rng(0)
    days = pd.to_timedelta(30 * X.tenure + rng.integers(30, size=len(X)), "D")
    minutes = pd.to_timedelta(rng.integers(200 * 24 * 60, size=len(X)), "min")
    X = X.assign(
        signed=pd.Timestamp(2020, 1, 1) - days, visit=pd.Timestamp(2019, 6, 1) + minutes
    )
    for name in "TotalCharges", "PaymentMethod", "signed":
        X[name] = X[name].mask(rng.random(len(X)) < 0.12)
    return X


def ways_of_saving(X: Frame) -> dict[str, tuple[Frame, dict[str, object]]]:
    """Name each changed table, with the options of its ``to_csv``."""

    def changed(dtypes: list[str], change: Callable[[object], str]) -> Frame:
        columns = X.select_dtypes(dtypes)
        return X.assign(**columns.map(change, na_action="ignore"))

    def dated(day: str, clock: str = " %H:%M:%S") -> Frame:
        return X.assign(
            signed=X.signed.dt.strftime(day), visit=X.visit.dt.strftime(day + clock)
        )

    def grouped(marks: str) -> Frame:
        return changed(
            ["float"], lambda x: f"{x:,.2f}".translate(str.maketrans(",.", marks))
        )

    words, swapped = partial(changed, ["str", "object"]), {"sep": ";", "decimal": ","}
    tables = {
        "upper case": words(str.upper),
        "lower case": words(str.lower),
        "title case": words(str.title),
        "padded words": words("{:<30}".format),
        "all padded": X.map(" {} ".format, na_action="ignore").fillna(" "),
        "no-break spaces": words(lambda x: x.replace(" ", "\xa0")),
        "1,234.50": grouped(",."),
        "1.234,50": grouped(".,"),
        "1 234,50": grouped("\u202f,"),
        "1'234.50": grouped("'."),
        "dollars": changed(["float"], "${:,.2f}".format),
        "euros": changed(["float"], lambda x: f"{x:.2f} €".replace(".", ",")),
        "signs": changed(["float"], "{:+}".format),
        "exponents": changed(["float"], "{:.6E}".format),
        "integers as floats": changed(["int"], "{:.1f}".format),
        "ISO with T": dated("%Y-%m-%d", "T%H:%M:%S"),
        "ISO with Z": dated("%Y-%m-%d", "T%H:%M:%S.000Z"),
        "12 hours": dated("%m/%d/%Y", " %I:%M %p"),
        "no zeros": dated("%-m/%-d/%Y", " %-H:%M"),
        **{
            each: dated(each)
            for each in [
                *(
                    "%d/%m/%Y",
                    "%d.%m.%Y",
                    "%d-%m-%Y",
                    "%m/%d/%y",
                    "%Y/%m/%d",
                    "%Y.%m.%d",
                ),
                *("%d-%b-%y", "%d %B %Y", "%b %d, %Y", "%A, %B %d, %Y", "%d%b%Y"),
            ]
        },
        "empty rows": X.reindex(range(len(X) + 20)),
    }
    options = {
        "as it is": {},
        "tabs": {"sep": "\t"},
        "semicolons and decimal commas": swapped,
        "quoted decimal commas": {"decimal": ","},
        "all quoted": {"quoting": csv.QUOTE_ALL},
        "Windows": {"lineterminator": "\r\n", "encoding": "utf-8-sig"},
        **{
            f"missing values as {x!r}": {"na_rep": x}
            for x in ["?", " ", "NA", "N/A", "NULL", "nan", r"\N", "#N/A"]
        },
    }
    return {name: (each, {}) for name, each in tables.items()} | {
        name: (X, each) for name, each in options.items()
    }


def outcome_of(job: Callable[[], np.ndarray], expected: np.ndarray) -> tuple[str, str]:
    """Compare features with the clean table's, and get any message."""
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            found = job()[: len(expected), 1:]
        except ValueError as error:
            return "refused", str(error)
    is_same = found.shape == expected.shape and np.allclose(found, expected, atol=1e-6)
    outcome = ("alike" if is_same else "different") + ", with a warning" * bool(said)
    return outcome, str(said[0].message) if said else ""


def saved(folder: Path) -> None:
    """Features from each file against the clean table's, in fit and after it.

    A model that was fitted on parsed dates is also tried with the file's spellings.
    """
    X, outcomes = clean_table(folder), defaultdict(Counter)

    def features(known: object, later: object, types: object = None) -> np.ndarray:
        model = MixedRBM(1, n_iter=0, column_types=types, random_state=0)
        return model.fit(known).transform(later)

    def with_spellings(frame: object) -> np.ndarray:
        types = MixedRBM(1, n_iter=0).fit(frame).column_types_
        return features(X, frame, types)

    expected = features(X, X)[:, 1:]
    for way, (table, options) in ways_of_saving(X).items():
        table.to_csv(file := io.BytesIO(), index=False, **options)
        for reader, load in READERS.items():
            frame = load(file.getvalue(), options.get("sep", ","))
            for name, job in {
                "in fit": partial(features, frame, frame),
                "after a clean fit": partial(features, X, frame),
                "after one with column_types": partial(with_spellings, frame),
            }.items():
                outcome, message = outcome_of(job, expected)
                outcomes[name][outcome] += 1
                if outcome != "alike":
                    print(f"{way}, {reader}, {name}: {outcome}", message)
    for name, counts in outcomes.items():
        print(f"{counts.total()} files, {name}:", dict(counts))


def mixed_table(n_rows: int, n_categories: int) -> Frame:
    """Make ten columns of numbers and ten of words."""
    rng = np.random.default_rng(0)
    words = pd.array([f"word {each}" for each in range(n_categories)], "str")
    chances = 1 / np.arange(1, n_categories + 1) ** 1.2
    numbers = [rng.lognormal(3, 1, n_rows).round(each % 3) for each in range(10)]
    codes = rng.choice(n_categories, (10, n_rows), p=chances / chances.sum())
    return Frame(
        {f"x{i}": each for i, each in enumerate([*numbers, *map(words.take, codes)])}
    )


def coded(X: object) -> None:
    """Learn the columns and code every row, as a fit does before and in an epoch."""
    rows = Mixed.learn(read(X, "all", ""), None, Use(training=True))[1]
    for _ in rows.weighted_blocks(np.float32):
        pass


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start


def text_table(n_rows: int) -> Frame:
    """Make columns of text that must be parsed, nearly all of whose values differ."""
    rng = np.random.default_rng(0)
    seconds = pd.to_timedelta(rng.integers(10**8, size=n_rows), "s")
    times, amounts = pd.Timestamp(2020, 1, 1) + seconds, rng.lognormal(8, 2, n_rows)
    columns = {
        "plain numbers": map("{:.2f}".format, amounts),
        "amounts": map("${:,.2f}".format, amounts),
        "ISO times": times.strftime("%Y-%m-%d %H:%M:%S"),
        "British times": times.strftime("%d/%m/%Y %H:%M:%S"),
        "named days": times.strftime("%d %b %Y"),
    }
    return Frame({name: list(each) for name, each in columns.items()})


def parsing(_: Path) -> None:
    """CPU time of reading one column of 200,000 texts."""
    for name, column in text_table(200_000).items():
        seconds = min(cpu_seconds(partial(coded, column.to_frame())) for _ in range(2))
        print(f"{name}: {seconds:.2f} s")


def cost(_: Path) -> None:
    """CPU time of reading 20 mixed columns, and its memory beyond X."""
    X, words = mixed_table(10**6, 10), make_column_selector(dtype_exclude="number")
    peer = make_column_transformer((OneHotEncoder(), words), remainder=StandardScaler())
    jobs = {"ColumnTransformer": partial(peer.fit_transform, X)}
    for name, frame in (
        ("pandas", X),
        ("polars", pl.from_pandas(X)),
        ("pyarrow", pa.table(X)),
    ):
        jobs[name] = partial(coded, frame)
    for name, job in jobs.items():
        print(f"{name}: {min(cpu_seconds(job) for _ in range(2)):.2f} s")
    for shape in (10**5, 10), (10**6, 10), (10**5, 100), (10**5, 1000), (10**5, 10**4):
        seconds = cpu_seconds(job := partial(coded, mixed_table(*shape)))
        tracemalloc.start()
        job()
        size = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{shape[0]} rows, {shape[1]} categories: {seconds:.2f} s, {size:.0f} MB")


if __name__ == "__main__":
    run_sections(__doc__, [saved, cost, parsing])
