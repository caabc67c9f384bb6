"""Finding the columns that a map of the input would lose.

Each search looks at a sample of the rows, so its cost does not grow with the table.
"""

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..bulk import FEWEST_VALUES
from ..ranges import column_ranges, sample_of
from ..rows import Weight
from ..storage import Matrix

# A column is faint if it varies by under this share of what columns usually do.
_FAINT = 1 / 16
# It must vary in so many rows; in fewer if it is finer than a pixel's grey levels.
_BUSY, _BUSY_IF_FINE, _GREY_LEVEL = 0.5, 0.05, 1 / 256
# Stretched to [0, 1], it must lie this far from its median on average, to gain by it.
_SPREAD = 0.03
# Other columns carry a faint one if so many of them leave this much unexplained.
_MAX_PREDICTORS, _UNEXPLAINED, _TINY = 64, 0.5, 1e-7
# A column's bulk leaves out this share at each end, and is crushed at this size.
_TAIL, _CRUSHED = 0.05, 1 / 30
# Counts have long tails, so a bulk whose middle half is one value must be smaller.
_CRUSHED_IF_SPARSE = 1 / 300
# In images, so many columns and such a share of them use most of the whole range.
_MIN_WIDE, _WIDE_SHARE = 8, 0.25
# A column is clipped if this share of its values lies beyond the margin.
_CLIPPED_SHARE, _MIN_CLIPPED = 0.25, 10
_MAX_LISTED = 5


def listed(columns: Array) -> str:
    """Name some columns, given their indices."""
    names, rest = ", ".join(map(str, columns[:_MAX_LISTED])), columns[_MAX_LISTED:]
    more = f" and {len(rest)} more" if len(rest) else ""
    return f"column{'s' * (len(columns) > 1)} {names}{more}"


def faint_columns(X: Matrix, weight: Weight) -> Array:
    """List the columns of a table in [0, 1] that vary too little to be noticed.

    Border pixels seldom vary, and the columns of tf-idf are all about as faint.
    """
    sample = sample_of(X, weight)
    seen = ~np.isnan(sample)
    counts = np.maximum(seen.sum(axis=0), 1)
    sample = np.where(seen, sample, np.nansum(sample, axis=0) / counts)
    spreads = sample.std(axis=0) * np.sqrt(len(sample) / counts)
    spans, rounding = np.ptp(sample, axis=0), 10 * np.finfo(X.dtype.name).eps
    is_faint = spreads < _FAINT * np.sqrt(np.mean(spreads**2))
    is_faint &= (counts >= FEWEST_VALUES) & (spans > min(rounding, _GREY_LEVEL / 1000))
    found = np.flatnonzero(is_faint)
    if not len(found):
        return found

    values = np.where(seen[:, found], sample[:, found], np.nan)
    distances = np.nanmean(abs(values - np.nanmedian(values, axis=0)), axis=0)
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    busy = 1 - np.max([(values == end).sum(axis=0) for end in ends], 0) / counts[found]
    is_busy = busy >= np.where(spans[found] < _GREY_LEVEL, _BUSY_IF_FINE, _BUSY)
    faint: Array = found[is_busy & (distances > _SPREAD * spans[found])]
    # Hidden means are 0 only where they underflow, and then tiny values are common.
    if len(faint) and np.sum(sample == 0) <= np.sum((sample > 0) & (sample < _TINY)):
        faint = faint[~_follow_the_others(sample, faint, spreads)]
    return faint


def _follow_the_others(sample: Array, faint: Array, spreads: Array) -> Array:
    """Tell a unit that is seldom on, which repeats what the livelier ones say."""
    n_predictors = min(_MAX_PREDICTORS, len(sample) // 4)
    others = np.setdiff1d(np.argsort(-spreads)[:n_predictors], faint)
    odds = sample[:, np.r_[others, faint]].clip(1e-40, 1 - _TINY)
    odds = np.log(odds / (1 - odds))
    known, wanted = np.split(odds - odds.mean(axis=0), [len(others)], axis=1)
    left = wanted - known @ np.linalg.lstsq(known, wanted)[0]
    follows: Array = left.var(axis=0) <= _UNEXPLAINED * wanted.var(axis=0)
    return follows


def warn_if_crushed(X: Matrix, weight: Weight, widths: Array) -> bool:
    """Warn of columns that lie mostly in a sliver of their width; say if there are any.

    A value that stands for "unknown" does that, however many rows have it.
    """
    if X.shape[0] < FEWEST_VALUES:
        return False
    sample = np.sort(sample_of(X, weight), axis=0)  # NaN comes last.
    counts, columns = np.sum(~np.isnan(sample), axis=0), np.arange(X.shape[1])
    bottoms, tops = sample[0], sample[counts - 1, columns]
    n_lowest, n_highest = (np.sum(sample == end, axis=0) for end in (bottoms, tops))
    whole = np.fmax.reduce(tops) - np.fmin.reduce(bottoms)

    def ends(start: Array | int, stop: Array, share: float) -> Array:
        tail = np.ceil(share * (stop - start)).astype(int)
        places = np.clip([start + tail, stop - 1 - tail], 0, len(sample) - 1)
        found: Array = sample[places, columns]
        return found

    crushed, bulks = np.zeros(len(columns), bool), np.zeros((2, len(columns)))
    n_wide = np.sum(np.ptp(ends(0, counts, _TAIL), axis=0) > whole / 2)
    if n_wide >= max(_MIN_WIDE, _WIDE_SHARE * np.sum(tops > bottoms)):
        # A dim pixel may be as bright as the others now and then.
        widths = np.where(widths > 2 * whole, widths, 0)
    for start, stop in (n_lowest, counts), (0, counts - n_highest), (0, counts):
        low, high = bulk = ends(start, stop, _TAIL)
        is_dense = np.ptp(ends(start, stop, 0.25), axis=0) > 0
        found = (stop - start >= np.maximum(FEWEST_VALUES, counts / 2)) & (low < high)
        found &= high - low < np.where(is_dense, _CRUSHED, _CRUSHED_IF_SPARSE) * widths
        bulks[:, found] = bulk[:, found]
        crushed |= found
    if not crushed.any():
        return False
    columns, bulks = columns[crushed], bulks[:, crushed]
    extremes = np.array(column_ranges(X, weight))[:, crushed]
    distances = abs(extremes - bulks) / (bulks[1] - bulks[0])
    side, worst = np.unravel_index(distances.argmax(), extremes.shape)
    warn(
        f"X has values in {listed(columns)} very far from the others: column "
        f"{columns[worst]} has {extremes[side, worst]:g}, but lies mostly in "
        f"[{bulks[0, worst]:g}, {bulks[1, worst]:g}]. Training clips a few such "
        "values, but many make the others look alike to the model. If it stands for a "
        "missing value, make it NaN and fill it with skboltz.RBMImputer. Even out a "
        "long tail with sklearn.preprocessing.QuantileTransformer."
    )
    return True


def is_lost(
    n_outside: Array | int, n_values: Array | int, training: bool
) -> Array | bool:
    # A stream may come a few rows at a time, but a few rows to score may be outliers.
    fewest = np.clip(n_values, 1, _MIN_CLIPPED) if training else _MIN_CLIPPED
    return n_outside >= np.maximum(fewest, _CLIPPED_SHARE * n_values)


def warn_if_outside(
    X: Matrix, weight: Weight, input_map: Array, bounds: Array, *, training: bool
) -> None:
    """Warn of columns that have left their ``bounds``, beyond which all looks alike."""
    sample = sample_of(X, weight)
    counts = np.sum(~np.isnan(sample), axis=0)
    n_outside = np.sum((sample < bounds[0]) | (sample > bounds[1]), axis=0)
    lost = is_lost(n_outside, counts, training)
    # A rare value is lost too, if the map makes it the same as all the others.
    kept = np.clip(sample, *input_map)
    is_flat = np.fmin.reduce(kept) == np.fmax.reduce(kept)
    lost |= is_flat & (n_outside >= _MIN_CLIPPED)
    if lost.any():
        columns = np.flatnonzero(lost)
        values, (low, high) = sample[:, columns[0]], input_map[:, columns[0]]
        warn(
            f"X has values in {listed(columns)} that the model cannot tell apart: "
            f"column {columns[0]} spans [{np.nanmin(values):g}, {np.nanmax(values):g}]"
            f", but the model was fitted on [{low:g}, {high:g}] there. Start from "
            "training rows that cover each column's range; for partial_fit, shuffle "
            "the rows or put such rows in the first chunk."
        )
