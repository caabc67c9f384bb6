"""The values of one column, as a fine histogram that keeps spikes and holes.

It is made of *pieces*. A value that many rows share is a piece of its own, one rounding
step wide. Between two pieces lies a hole, which mostly has no width.
"""

import math
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ..._backend import Array
from ..bulk import WILD_SPANS, bulk, few_of

_MAX_DECIMALS, _FINEST_STEP = 6, 1e-9
# A spike has so many rows, and this share of all.
SPIKE_ROWS, _SPIKE_SHARE = 3, 1 / 256
# Other pieces have several rows each, so that the values themselves are not kept.
_FEWEST_ROWS, _USUAL_ROWS, _PIECES_PER_BIN = 2, 8, 8
# More bins than this are only finer: they keep no more values, and have no more pieces.
MOST_LEVELS = 32
# The core leaves this share out at each end. A hole is this share of it.
_TRIMMED, _FEWEST_TO_TRIM, _HOLE = 0.002, 20, 0.25

# Each end may have so many sentinels, which lie as far out as wild values do.
_MOST_SENTINELS = 3


@dataclass(frozen=True, kw_only=True)
class Histogram:
    # Each piece's two ends, its rows by weight, and for a spike its value, else NaN.
    ends: Array
    masses: Array
    spikes: Array
    # The least and greatest value, and the same without sentinels and outliers.
    range: Array
    core: Array
    # All values are multiples of the first over the second, unless the first is 0.
    grain: tuple[float, float]
    # Pieces of one or two stray rows. They are not drawn, which would give those away.
    strays: list[int] = field(default_factory=list)

    @property
    def borders(self) -> Array:
        """The values between the pieces."""
        borders: Array = (self.ends[:-1, 1] + self.ends[1:, 0]) / 2
        return borders

    def fenced(self, cells: Array) -> Array:
        """Stop values at one width of the core beyond it."""
        fenced: Array = cells.clip(*self.core + (self.core - self.core[::-1]))
        return fenced

    def within(self, pieces: Array, rng: np.random.Generator) -> Array:
        """Draw a value in each piece or, for a stray one, in the nearest other."""
        if self.strays:
            others = np.delete(np.arange(len(self.masses)), self.strays)
            nearest = abs(others - np.c_[: len(self.masses)]).argmin(axis=1)
            pieces = others[nearest[pieces]]
        ends = self.ends if self.grain[0] else self.ends.clip(*self.range)
        return self.inside(rng.uniform(ends[pieces, 0], ends[pieces, 1]), pieces)

    def inside(self, values: Array, pieces: Array) -> Array:
        """Move each value to the nearest one that its piece can hold."""
        (lows, highs), (factor, power) = self.ends[pieces].T, self.grain
        if factor:
            step = factor / power
            wholes = np.rint(values / step).clip(np.ceil(lows / step), highs // step)
            values = wholes * factor / power + 0.0
        else:
            values = values.clip(lows, highs).clip(*self.range)
        return np.where(np.isnan(self.spikes[pieces]), values, self.spikes[pieces])


def histogram(cells: Array, weights: Array, n_bins: int) -> Histogram:
    (cells, grain), n_bins = _rounded(cells), min(n_bins, MOST_LEVELS)
    values, codes, counts = np.unique(cells, False, True, True)
    n_rows, spaces = len(cells), np.diff(values)
    is_spike = counts >= max(SPIKE_ROWS, _SPIKE_SHARE * n_rows)
    usual = _without_sentinels(values, is_spike)
    ranked = np.repeat(values[usual], counts[usual])
    ranked = ranked.clip(*bulk(ranked[:, None], few_of(len(ranked)), WILD_SPANS))
    trim = math.ceil(_TRIMMED * len(ranked)) * (len(ranked) >= _FEWEST_TO_TRIM)
    core = ranked[[trim, -1 - trim]]
    core = core if core[0] < core[1] else ranked[[0, -1]]
    span = core[1] - core[0]
    step = 1 / grain[1] if grain[0] else _FINEST_STEP * span

    is_spike |= len(values) <= min(n_bins, max(n_rows / 2, 2))
    is_hole = (spaces > _HOLE * span) | (is_spike[:-1] & is_spike[1:])
    is_hole |= _between_clusters(values)
    fewest = np.clip(n_rows / n_bins, _FEWEST_ROWS, _USUAL_ROWS)
    quota = max(fewest, n_rows / (_PIECES_PER_BIN * n_bins))
    is_full = np.diff((np.cumsum(counts) - counts / 2) // quota) > 0
    cuts = np.flatnonzero(is_hole | is_full | is_spike[:-1] | is_spike[1:])

    # Values that are not rounded would otherwise make a lone piece a needle.
    widths = np.where(is_spike | bool(grain[0]), step, span / n_rows)
    margins = np.maximum(widths / 2, 2 * np.spacing(abs(values)))
    tops = values[:-1] + np.minimum(margins[:-1], spaces / 2)
    bottoms = np.maximum(values[1:] - np.minimum(margins[1:], spaces / 2), tops)
    halves = (bottoms - tops) / 2
    middles = tops + (np.floor(halves / step + 0.25) * step if grain[0] else halves)
    joints = np.where(is_spike[:-1], tops, np.where(is_spike[1:], bottoms, middles))
    joints = np.clip(joints, tops, bottoms)
    is_hole &= bottoms - tops > step / 2
    lows = np.r_[values[0] - margins[0], np.where(is_hole, bottoms, joints)[cuts]]
    highs = np.r_[np.where(is_hole, tops, joints)[cuts], values[-1] + margins[-1]]

    firsts = np.r_[0, cuts + 1]
    is_apart = np.r_[True, lows[1:] > highs[:-1], True]
    is_stray = (np.add.reduceat(counts**2, firsts) <= 2) & is_apart[:-1] & is_apart[1:]
    return Histogram(
        ends=np.c_[lows, highs],
        masses=np.add.reduceat(np.bincount(codes, weights), firsts),
        spikes=np.where(is_spike[firsts], values[firsts], np.nan),
        range=values[[0, -1]],
        core=core,
        grain=grain,
        strays=[] if is_stray.all() else np.flatnonzero(is_stray).tolist(),
    )


def _between_clusters(values: Array) -> Array:
    """Mark the spaces that are wider than several on each side together.

    Inside one smooth density that happens to about one space in 65,000.
    """
    is_wide, n = np.zeros(len(values) - 1, bool), _USUAL_ROWS
    reaches = values[n:] - values[:-n]
    is_wide[n:-n] = np.diff(values)[n:-n] > reaches[: -n - 1] + reaches[n + 1 :]
    return is_wide


def _without_sentinels(values: Array, is_spike: Array) -> slice:
    """Leave out the few spikes, such as -9999, that lie far from all other values."""
    counts = range(_MOST_SENTINELS * is_spike.any(), -1, -1)
    for n_low, n_high in sorted(product(counts, counts), key=sum, reverse=True):
        stop = len(values) - n_high
        if stop - n_low < max(n_low + n_high + 1, _MOST_SENTINELS):
            continue
        reach = WILD_SPANS * (values[stop - 1] - values[n_low])
        is_far = (values < values[n_low] - reach) | (values > values[stop - 1] + reach)
        if np.count_nonzero(is_far & is_spike) == n_low + n_high:
            return slice(n_low, stop)
    return slice(None)


def _rounded(cells: Array) -> tuple[Array, tuple[float, float]]:
    """Find the grain of whole numbers, prices or days, even if rounded to float32."""
    for decimals in range(_MAX_DECIMALS + 1):
        wholes = np.rint(scaled := cells * 10.0**decimals)
        if (abs(scaled - wholes) <= np.minimum(1e-7 * abs(scaled), 0.01)).all():
            is_exact = abs(wholes).max() < 2**53
            factor = np.gcd.reduce(wholes.astype(np.int64)) if is_exact else 1
            return wholes / 10.0**decimals, (float(factor or 1), 10.0**decimals)
    return cells, (0.0, 1.0)
