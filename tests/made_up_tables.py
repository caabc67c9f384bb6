"""Generated tables whose columns depend on each other."""

import numpy as np
import pandas as pd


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
