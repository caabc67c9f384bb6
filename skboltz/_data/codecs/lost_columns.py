"""Finding the columns that a map of the input would lose.

Each search looks at a sample of the rows, so its cost does not grow with the table.
"""

import numpy as np
from scipy.special import logit

from ..._backend import Array
from ..._messages import warn
from ..bulk import FEWEST_VALUES, is_much
from ..ranges import column_ranges, sample_of
from ..rows import Weight
from ..storage import Matrix

# A column's bulk leaves out this share of its values at each end.
_TAIL = 0.05
# A bulk is lost on a scale that is so many times as wide. Counts and border pixels
# mostly have one value, and such a bulk is lost only below a pixel's finest level.
_SLIVER, _SLIVER_IF_SPARSE = 30, 256
# In images, at least so many columns use most of the whole range.
_MIN_WIDE = 8
_MAX_LISTED = 5


def listed(columns: Array) -> str:
    """Name some columns, given their indices."""
    names, rest = ", ".join(map(str, columns[:_MAX_LISTED])), columns[_MAX_LISTED:]
    more = f" and {len(rest)} more" if len(rest) else ""
    return f"column{'s' * (len(columns) > 1)} {names}{more}"


def faint_columns(X: Matrix, weight: Weight) -> Array:
    """List the columns in [0, 1] that are lost beside the others, but not alone.

    The columns of tf-idf are all about as faint, so none of them counts.
    """
    ordered, counts = _sorted(sample := sample_of(X, weight))
    spans, widths = (np.ptp(_ends(ordered, 0, counts, x), 0) for x in (0, _TAIL))
    usual = np.sqrt(np.mean(np.nan_to_num(widths) ** 2))
    is_faint = _is_sliver(ordered, 0, counts, usual)
    is_faint &= ~_is_sliver(ordered, 0, counts, spans)
    is_faint &= widths > 10 * np.finfo(X.dtype.name).eps  # Less is rounding.
    faint = np.flatnonzero(is_faint)
    # Hidden means are 0 only where they underflow, and then tiny values are common.
    if len(faint) and np.sum(sample == 0) <= np.sum(sample[sample < 1e-7] > 0):
        faint = faint[~_follow_the_others(np.nan_to_num(sample), faint)]
    return faint


def _follow_the_others(sample: Array, faint: Array) -> Array:
    """Tell a hidden unit that is seldom on, since livelier ones explain most of it."""
    others = np.setdiff1d(np.argsort(-sample.std(axis=0))[: len(sample) // 4], faint)
    odds = logit(sample[:, np.r_[others, faint]].clip(1e-40, 1 - 1e-7))
    known, wanted = np.split(odds - odds.mean(axis=0), [len(others)], axis=1)
    left = wanted - known @ np.linalg.lstsq(known, wanted)[0]
    follows: Array = left.var(axis=0) <= wanted.var(axis=0) / 2
    return follows


def _sorted(sample: Array) -> tuple[Array, Array]:
    """Sort each column, with NaN last, and count its values."""
    return np.sort(sample, axis=0), np.sum(~np.isnan(sample), axis=0)


def _ends(ordered: Array, start: Array | int, stop: Array, share: float) -> Array:
    """Find the ends of a stretch of each column, less a share at either side."""
    tail = np.ceil(share * (stop - start)).astype(int)
    places = np.clip([start + tail, stop - 1 - tail], 0, len(ordered) - 1)
    return np.take_along_axis(ordered, places, axis=0)


def _is_sliver(
    ordered: Array, start: Array | int, stop: Array, scale: Array | float
) -> Array:
    """Say for each column whether the bulk of a stretch varies, but is lost."""
    low, high = _ends(ordered, start, stop, _TAIL)
    is_dense = np.ptp(_ends(ordered, start, stop, 1 / 4), axis=0) > 0
    is_narrow = (high - low) * np.where(is_dense, _SLIVER, _SLIVER_IF_SPARSE) < scale
    found: Array = is_narrow & (low < high) & (stop - start >= FEWEST_VALUES)
    return found


def warn_if_crushed(X: Matrix, weight: Weight, widths: Array) -> bool:
    """Warn of columns that lie mostly in a sliver of their width; say if there are any.

    A value that stands for "unknown" does that, however many rows have it.
    """
    if X.shape[0] < FEWEST_VALUES:
        return False
    ordered, counts = _sorted(sample_of(X, weight))
    bottoms, tops = _ends(ordered, 0, counts, 0)
    n_lowest, n_highest = (np.sum(ordered == end, axis=0) for end in (bottoms, tops))
    whole = np.fmax.reduce(tops) - np.fmin.reduce(bottoms)
    bulks = _ends(ordered, 0, counts, _TAIL)
    if np.sum(bulks[1] - bulks[0] > whole / 2) >= _MIN_WIDE:
        # A dim pixel may be as bright as the others now and then.
        widths = np.where(widths > 2 * whole, widths, 0)
    crushed = _is_sliver(ordered, 0, counts, widths)
    for start, stop in (n_lowest, counts), (0, counts - n_highest):
        found = _is_sliver(ordered, start, stop, widths) & (stop - start >= counts / 2)
        bulks = np.where(found & ~crushed, _ends(ordered, start, stop, _TAIL), bulks)
        crushed |= found
    if not crushed.any():
        return False
    columns, bulks = np.flatnonzero(crushed), bulks[:, crushed]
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


def warn_of_other_units(low: float, high: float, usual: Array) -> None:
    warn(
        f"X has values in [{low:g}, {high:g}], but the model was fitted on values in "
        f"about [{usual.min():.3g}, {usual.max():.3g}]. Scale X as the training data "
        "was scaled, unless these rows are outliers."
    )


def warn_if_outside(
    X: Matrix, weight: Weight, input_map: Array, bounds: Array, *, training: bool
) -> None:
    """Warn of columns that have left their ``bounds``, beyond which all looks alike."""
    sample = sample_of(X, weight)
    counts = np.sum(~np.isnan(sample), axis=0)
    n_outside = np.sum((sample < bounds[0]) | (sample > bounds[1]), axis=0)
    lost = is_much(n_outside, counts, training)
    # A rare value is lost too, if the map makes it the same as all the others.
    kept = np.clip(sample, *input_map)
    is_flat = np.fmin.reduce(kept) == np.fmax.reduce(kept)
    lost |= is_flat & (n_outside >= FEWEST_VALUES / 2)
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
