"""Rows that lie in modes, between which Gibbs steps do not move."""

import numpy as np
import pandas as pd

SHARES = 0.6, 0.3, 0.1


def clusters(n_rows=1000, n_columns=30, noise=0.0, seed=1):
    """Return three centres, and rows near them in the proportions of `SHARES`."""
    rng = np.random.default_rng(seed)
    centres = rng.random((3, n_columns)) < 0.5
    rows = centres[rng.choice(3, n_rows, p=SHARES)]
    return centres, np.float64(rows ^ (rng.random(rows.shape) < noise))


def shares_near(centres, rows):
    nearest = abs(rows[:, None] - centres).sum(axis=2).argmin(axis=1)
    return np.bincount(nearest, minlength=len(centres)) / len(rows)


def one_hot_table(n_rows, rare_share=0.12, seed=0):
    """Code columns that follow one hidden kind of row, and tell a little of a label."""
    rng = np.random.default_rng(seed)
    kind, y = rng.choice(3, n_rows, p=SHARES), rng.random(n_rows) < rare_share
    strict = np.repeat(kind[:, None], 4, axis=1)
    loose = rng.binomial(3, 0.3 + 0.15 * y[:, None] + 0.1 * kind[:, None], (n_rows, 6))
    table = pd.DataFrame(np.hstack([strict, loose])).astype(str)
    return pd.get_dummies(table).to_numpy(float), y


def independent_columns(X):
    """Get the mean log-likelihood of binary rows under their columns' means."""
    rates = X.mean(axis=0).clip(1e-9, 1 - 1e-9)
    return np.sum(rates * np.log(rates) + (1 - rates) * np.log1p(-rates))
