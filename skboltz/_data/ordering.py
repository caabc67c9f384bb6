"""The order in which training visits rows."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from .._backend import Array
from .rows import FEW_ROWS, Rows, Weight
from .storage import WINDOW_ENTRIES

_MAX_WINDOW_ROWS = 2**21


def pick_rows(rows: Rows, size: int, rng: np.random.Generator) -> Array:
    """Pick up to so many rows by weight, in the table's order."""
    pool = len(rows) if rows.weight is None else draw_order(rows, rng, len(rows), False)
    size = min(size, pool if isinstance(pool, int) else len(pool))
    return np.sort(rng.choice(pool, size, replace=False))


def read_sample(
    rows: Rows,
    size: int = FEW_ROWS,
    rng: np.random.Generator | None = None,
    dtype: DTypeLike = np.float32,
) -> Array:
    """Read the rows that `pick_rows` gives; by default the same ones each time."""
    if rng is None and rows.table.shape[0] <= size and rows.weight is None:
        return rows.read(np.arange(len(rows)), dtype)  # A generator is slow to make.
    return rows.read(pick_rows(rows, size, rng or np.random.default_rng(0)), dtype)


def is_continuous(rows: Rows) -> bool:
    """Say whether rows are no states of their units, and so have no probability."""
    return rows.units.are_continuous(read_sample(rows, size=64))


def draw_order(
    rows: Rows, rng: np.random.Generator, n_draws: float, shuffle: bool
) -> Array:
    """List the rows, each about as often as its weight asks."""
    share = n_draws / rows.total_weight
    return _resampled(rows.table.shape[0], rows.weight, share, rng, shuffle)


def draw_windows(
    rows: Rows,
    rng: np.random.Generator,
    n_draws: float,
    shuffle: bool,
    spans: Array | None = None,
) -> Iterator[Array]:
    """Yield an epoch's order in windows, each of which reads long runs of rows.

    ``spans`` has the starts and stops of the only stretches to use.
    """
    n_rows, width = rows.table.shape
    if spans is None:
        if n_rows * width <= WINDOW_ENTRIES or sparse.issparse(rows.table):
            yield draw_order(rows, rng, n_draws, shuffle)
            return
        spans = np.array([[0, n_rows]])
    per_window = rows.storage.runs_per_window
    size = max(1, min(WINDOW_ENTRIES // width, _MAX_WINDOW_ROWS) // per_window)
    cuts = ([*range(start, stop, size), stop] for start, stop in spans)
    runs = np.array([run for each in cuts for run in pairwise(each)])
    runs = rng.permutation(runs) if shuffle else runs
    share = n_draws / rows.total_weight
    n_windows = -(-np.diff(runs).sum() // (size * per_window))
    for some in np.array_split(runs, n_windows):
        window = np.concatenate([np.arange(*run) for run in some])
        weight = None if rows.weight is None else rows.weight[window]
        yield window[_resampled(len(window), weight, share, rng, shuffle)]


def _resampled(
    n_rows: int, weight: Weight, share: float, rng: np.random.Generator, shuffle: bool
) -> Array:
    """List each row about ``share`` times its weight."""
    order = np.arange(n_rows, dtype=np.int64)
    if weight is not None or share != 1:
        # Systematic resampling: a count is never off by a whole row.
        weight = np.ones(n_rows) if weight is None else weight
        edges = np.cumsum(weight * share) + rng.random()
        counts: Array = np.diff(edges.astype(np.int64), prepend=0)
        order = np.repeat(order, counts)
    if shuffle:
        rng.shuffle(order)
    return order
