"""Binary data with modes: one-hot tables, the density sets and generated clusters."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

N_BINS = 8


def table_names(folder: Path) -> list[str]:
    return sorted(path.name.split(".")[0] for path in folder.glob("tables/*.csv.gz"))


def one_hot_table(folder: Path, name: str, n_rows: int) -> tuple[np.ndarray, ...]:
    """Shuffle a table and code it: numbers by quantiles, and NaN as a level."""
    table = pd.read_csv(folder / f"tables/{name}.csv.gz", low_memory=False)
    table = table.sample(min(n_rows, len(table)), random_state=0)
    y = pd.factorize(table.pop("target"), sort=True)[0]
    categories = json.loads((folder / "tables/categorical.json").read_text())[name]
    for column in table.columns.difference(categories):
        if table[column].nunique() > N_BINS:
            bins = pd.qcut(table[column], N_BINS, labels=False, duplicates="drop")
            # Quantiles would put a column that is nearly all one value in one bin.
            is_spike = bins.nunique() == 1
            table[column] = table[column] > table[column].median() if is_spike else bins
    return pd.get_dummies(table.astype(str).fillna("")).to_numpy(np.float32), y


def clusters(n_rows: int, n_columns: int, noise: float, seed: int) -> np.ndarray:
    """Flip some bits of five random rows, whose shares are far from equal."""
    rng = np.random.default_rng(seed)
    centres = rng.random((5, n_columns)) < 0.5
    rows = centres[rng.choice(5, n_rows, p=[0.5, 0.25, 0.15, 0.07, 0.03])]
    return np.float32(rows ^ (rng.random(rows.shape) < noise))
