"""Generated tables whose columns depend on each other."""

import numpy as np
import pandas as pd
import polars as pl


def customers(n_rows=600, seed=0):
    """Return a table that has every kind of column, and a label that it predicts."""
    rng = np.random.default_rng(seed)
    is_old = rng.random(n_rows) < 0.4
    noisy = is_old ^ (rng.random((3, n_rows)) < 0.05)
    days = pd.to_timedelta(rng.integers(400, size=n_rows) + 500 * is_old, "D")
    table = {
        "job": np.where(noisy[0], "retired", rng.choice(["clerk", "nurse"], n_rows)),
        "size": pd.Categorical.from_codes(1 + noisy[1], ["S", "M", "L"], ordered=True),
        "member": noisy[2],
        "age": np.rint(rng.normal(35 + 35 * is_old, 5)).astype(np.int16),
        "gain": (rng.random(n_rows) < 0.1) * rng.lognormal(7, 1.5, n_rows).round(2),
        "score": rng.normal(is_old, 0.3),
        "visits": pd.array(rng.poisson(2 + 3 * is_old), "Int64"),
        "joined": pd.Timestamp("2020-01-01") + days,
        "wait": pd.to_timedelta(rng.integers(3600, size=n_rows), "s"),
    }
    X = pd.DataFrame(table)
    X.loc[rng.random(n_rows) < 0.1, "visits"] = pd.NA
    return X, is_old.astype(int)


def assert_valid(rows, like):
    pd.testing.assert_series_equal(rows.dtypes, like.dtypes)
    assert (rows.isna().any() <= like.isna().any()).all()
    for name in "job", "size":
        assert set(rows[name]) <= set(like[name])
    for name in "age", "gain", "score", "visits", "joined", "wait":
        assert rows[name].dropna().between(like[name].min(), like[name].max()).all()
    assert (rows.gain == rows.gain.round(2)).all()
    assert (rows.joined == rows.joined.dt.normalize()).all()


def of_many_types(library):
    """Return `customers` with more dtypes, as the models in saved/tables saw it."""
    X = customers(200)[0]
    X = X.assign(
        zoned=X.joined.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        wait=X.wait.dt.as_unit("us"),  # Versions of pandas choose different units.
        day=X.joined.dt.date,
        code=(X.age % 3).astype("category"),
        stars=(X.age % 4).astype(str),
        weight=X.gain.astype(str),
        town=[f"town {each}" for each in X.age],
    )
    if library == "pandas":
        return X
    if library == "numpy":
        return X.to_numpy()
    columns = X.astype(object).where(X.notna(), None).to_dict("list")
    return pl.DataFrame(columns).cast({"size": pl.Enum(["S", "M", "L"])})


def as_saved():
    """Return columns of text, as the model in saved/tables/text-4.pickle saw them."""
    X = customers(200)[0]
    at, amounts = X.joined + 20 * X.wait, (900 * X.score).round(2)
    is_odd, is_rare = X.index % 2 == 1, X.index % 9 == 0
    columns = {
        "british": at.dt.strftime("%d/%m/%Y").mask(is_rare, "NA"),
        "american": at.dt.strftime("%m/%d/%y %I:%M %p"),
        "mixed": at.dt.strftime("%d-%m-%Y").mask(is_odd, at.dt.strftime("%d/%m/%y")),
        "named": (at - pd.Timedelta(days=20_000)).dt.strftime("%a, %d %b %y"),
        "offset": at.dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
        "gmt": at.dt.strftime("%b %d %Y %H:%M:%S GMT+0100"),
        "euros": amounts.map("{:.2f} €".format).str.replace(".", ","),
        "thousands": (X.age * 37.0).map("{:,.0f}".format),
        "currencies": np.char.add(np.where(is_odd, "$", "£"), X.age.to_numpy(str)),
        "level": amounts.astype(str).mask(is_rare, "<0.5"),
        "clock": at.dt.strftime("%H:%M"),
        "job": X.job.mask(is_rare, "NA"),
        "stamp": at.dt.strftime("%Y%m%d").astype(int),
        "order_id": X.index + 7000,
        "name": [f"user {each}" for each in X.index],
    }
    return pd.DataFrame(columns)
