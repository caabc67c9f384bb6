"""A column of numbers, as a chain of units over its bins.

The model learns which bin a row is in. Inside a bin, a number follows the column's
`Histogram`; beyond the range, a tail.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._backend import Array
from .base import Column, Naming, pick, with_missing
from .histogram import Histogram, histogram

_FEWEST_ROWS, _LEAST_SHARE = 5, 0.005
# A hole or a tail counts as one row, but far less where the column has only spikes.
ROWS_BESIDE_SPIKES = 1e-4
# A guess is a spike if the spike is this likely, and otherwise the mean.
_SURE = 0.75
# Ramps are many, so a linear model's penalty should weigh more on each.
_RAMP_SCALE = 0.35
# In a stream, bins that so many rows have shaped no longer move.
_SETTLING_ROWS = 4096

# For outliers, in standard deviations. No bin counts as narrower than the first, or
# else a value that many rows repeat would make any row look normal. One deviation
# from all training values is then worth 6 nats, and ten are worth 14.
_NARROWEST, _TAIL_SCALE, _TAIL_POWER = 0.1, 0.3, 4


@dataclass(frozen=True, kw_only=True)
class Numbers(Column, Histogram):
    # The first piece of each bin, and the bin's mean.
    firsts: Array
    centres: Array
    spread: float

    @classmethod
    def learn(
        cls, cells: Array, weights: Array, missing_mass: float, n_bins: int
    ) -> Self:
        found = histogram(cells, weights, n_bins)
        firsts = _first_pieces(found, n_bins)
        masses = np.add.reduceat(found.masses, firsts)
        bins = np.searchsorted(found.borders[firsts[1:] - 1], cells, "right")
        values = found.fenced(cells) - found.core[0]
        centres = np.bincount(bins, weights * values, len(firsts)) / masses
        variance = np.cov(values, aweights=weights, ddof=0)
        return cls(
            firsts=firsts,
            centres=found.core[0] + centres,
            spread=float(np.sqrt(variance)),
            **vars(found),
            **with_missing(masses, missing_mass),
        )

    def with_words(self, masses: Array) -> Self:
        """Give a state to each of the words that stand among the numbers."""
        own = masses * self.shares[: self.n_values].sum() / self.masses.sum()
        shares = np.insert(self.shares, self.n_values, own)
        return replace(self, shares=shares / shares.sum(), n_words=len(masses))

    @property
    def edges(self) -> Array:
        """The values between the bins."""
        edges: Array = self.borders[self.firsts[1:] - 1]
        return edges

    @property
    def lone_spikes(self) -> tuple[Array, Array]:
        """Each bin's value if it has only one, and whether that is a sentinel."""
        is_alone = np.diff(self.firsts, append=len(self.masses)) == 1
        spikes = np.where(is_alone, self.spikes[self.firsts], np.nan)
        return spikes, abs(self.fenced(spikes) - spikes) > 0

    @property
    def anchors(self) -> Array:
        """The bins' centres, with the edges between them, for `smooth_units`."""
        centres = np.r_[self.core[0], self.centres[1:-1], self.core[1]]
        lows, highs = np.r_[-np.inf, self.edges], np.r_[self.edges, np.inf]
        centres = centres[: self.n_used].clip(lows, highs)
        anchors: Array = np.c_[centres, highs].ravel()[:-1]
        return anchors

    @property
    def back(self) -> Array:
        """Words and NaN hang from the median, so that a rare one looks ordinary."""
        others = np.arange(self.n_values, len(self.shares)) - self._median
        return np.array([0, *[1] * (self.n_values - 1), *others], np.int64)

    @property
    def means(self) -> Array:
        return self.shares @ self.units(np.arange(len(self.shares)))

    def grown(self, cells: Array, weights: Array) -> Self:
        """Learn the bins anew, from these cells and from draws for the old ones."""
        n_old, is_known = self.masses.sum(), np.isin(cells, self.spikes).all()
        is_settled = n_old > _SETTLING_ROWS and np.isnan(self.spikes).any()
        if is_known or is_settled or not self.n_reserved:
            return self
        counts = np.ceil(self.masses * min(1, _SETTLING_ROWS / n_old)).astype(int)
        pieces = np.repeat(np.arange(len(counts)), counts)
        old = self.within(pieces, np.random.default_rng(0))
        old[[0, -1]] = self.range
        cells = np.r_[old, cells]
        weights = np.r_[(self.masses / counts)[pieces], weights]
        odds = self.has_missing and self.shares[-1] / (1 - self.shares[-1])
        grown = self.learn(cells, weights, odds * weights.sum(), self.n_values)
        return grown.widened(self.n_values)

    def units(self, states: Array) -> Array:
        heights = np.where(states >= self.n_values, self._median, states)
        on: Array = heights[:, None] >= (places := np.arange(len(self.shares)))
        on[:, self.n_values :] = states[:, None] == places[self.n_values :]
        return on

    def smooth_units(self, cells: Array, states: Array) -> Array:
        """A unit rises from one bin's centre to the next, by a half at the edge."""
        anchors, places = self.anchors, np.arange(len(self.shares))
        heights = np.interp(cells, anchors, np.arange(len(anchors)) / 2)
        heights[states >= self.n_values] = self._median
        ramps: Array = heights[:, None] + (1 - places)
        ramps[:, self.n_values :] = states[:, None] == places[self.n_values :]
        return ramps.clip(0, 1, out=ramps)

    def passthrough(self, cells: Array, smooth: Array) -> Array:
        """The first unit is always on, so the scaled number takes its place."""
        coded = super().passthrough(cells, smooth)
        if self.n_used > 2:
            coded[:, : self.n_values] *= _RAMP_SCALE
        coded[:, 0] = np.nan_to_num(self._scores(self.without_words(cells)))
        return coded

    def readable(self, weights: Array) -> Array:
        """The first unit's place gets the whole effect of one standard deviation."""
        shares = self.shares[: self.n_used]
        by_state = self._scores(self.centres) * shares / shares.sum()
        slopes = weights[:, : self.n_used].cumsum(axis=1) @ by_state
        return np.column_stack([slopes, weights[:, 1:]])

    def log_density(self, cells: Array) -> Array:
        is_known = ~np.isnan(self.without_words(cells))
        knots, is_spike = self.ends.ravel(), ~np.isnan(self.spikes)
        cells = np.where(is_known, cells, knots[0])
        # Stretches are the lower tail, a piece, a hole, a piece, ..., the upper tail.
        widths = np.r_[1, np.diff(knots), 1]
        is_quiet = np.r_[True, is_spike] & np.r_[is_spike, True]
        holes = np.where(is_quiet, ROWS_BESIDE_SPIKES, 1) * (widths[::2] > 0)
        masses = np.append(np.c_[holes[:-1], self.masses], holes[-1])
        totals = self.masses + (holes[:-1] + holes[1:]) / 2
        totals[0] += holes[0] / 2
        totals[-1] += holes[-1] / 2
        totals = np.add.reduceat(totals, self.firsts)
        stretch = np.searchsorted(knots, cells, "right")
        logs = np.log(masses[stretch] / totals[self._states(cells)])
        logs -= np.log(widths[stretch])
        # In a tail, the logarithm of one plus the distance is half-normal.
        scale = max(np.ptp(self.core) / self.n_used, widths[1:-1:2].min())
        distances = abs(cells - cells.clip(knots[0], knots[-1]))
        far = np.log(scale + distances) - np.log(scale)
        tails = np.log(2 / np.pi) / 2 - np.log(scale) - far - far**2 / 2
        is_outside = (stretch == 0) | (stretch == len(knots))
        return np.where(is_known, logs + is_outside * tails, 0)

    def remoteness(self, cells: Array) -> Array:
        """It grows with the distance from the nearest piece, as in a Student's tail."""
        knots = np.concatenate([[-np.inf], self.ends.ravel(), [np.inf]])
        cells = np.nan_to_num(self.without_words(cells), nan=self.core[0])
        after = np.searchsorted(knots, cells)
        distances = np.minimum(cells - knots[after - 1], knots[after] - cells)
        return tail_cost(distances * (after % 2) / (self.spread or 1))

    @property
    def log_widths(self) -> Array:
        count, ends = len(self.firsts), self.ends.clip(*self.core)
        widths = np.add.reduceat(ends[:, 1] - ends[:, 0], self.firsts)
        logs = np.log(np.hypot(widths, _NARROWEST * (self.spread or 1)))
        logs -= np.average(logs, weights=self.shares[:count])
        return np.pad(logs, (0, len(self.shares) - count))

    def draw(self, states: Array, rng: np.random.Generator) -> Array:
        lasts = np.append(self.firsts[1:], len(self.masses)) - 1
        pieces = pick(self.masses, self.firsts[states], lasts[states], rng)
        return self.within(pieces, rng)

    def guess(self, chances: Array, shifts: Array | float = 0) -> Array:
        # A sentinel is guessed where it is likelier than not, and is in no mean.
        spikes, is_far = self.lone_spikes
        usual, tiny = chances * ~is_far, np.finfo(float).tiny
        means = shifts + usual @ self.centres / usual.sum(axis=1).clip(tiny)
        best = chances.argmax(axis=1)
        likeliest, least = spikes[best], np.where(is_far[best], 0.5, _SURE)
        is_sure = (chances.max(axis=1) > least) & ~np.isnan(likeliest)
        means = np.where(is_sure, likeliest, means)
        return self.inside(means, np.searchsorted(self.borders, means))

    def labels(self, naming: Naming) -> list[str]:
        least = self.inside(self.ends[self.firsts, 0], self.firsts)
        for digits in range(3, 18):  # As short as tells the bins apart.
            short = [float(f"{each:.{digits}g}") for each in least]
            if (abs(short - least)[1:] <= np.diff(least) / 20).all():
                break
        values = least.tolist() if self.grain[0] and self.grain[1] == 1 else short
        return ["", *(f"{naming.at_least}{naming.show(x)}" for x in values[1:])]

    def are_lost(self, cells: Array) -> Array:
        margin, (low, high) = np.ptp(self.core) / 10, self.ends.flat[[0, -1]]
        lost: Array = (cells < low - margin) | (cells > high + margin)
        return lost

    @property
    def _median(self) -> int:
        totals = np.cumsum(self.shares[: self.n_values])
        return int(np.searchsorted(totals, totals[-1] / 2))

    def _states(self, cells: Array) -> Array:
        return np.searchsorted(self.edges, cells, "right")

    def _scores(self, cells: Array) -> Array:
        mean = np.average(self.centres, weights=self.shares[: self.n_used])
        scores: Array = (self.fenced(cells) - mean) / (self.spread or 1)
        return scores


def tail_cost(deviations: Array) -> Array:
    return _TAIL_POWER * np.log1p(deviations / _TAIL_SCALE)


def _claims(found: Histogram) -> Array:
    """Weigh each piece's claim on the bins.

    By mass alone, a small group far out would share the last bin with ordinary rows. So
    half of a claim goes by the root of the density, as in a quantiser of least error.
    """
    claims, is_spread = found.masses.copy(), np.isnan(found.spikes)
    widths = np.diff(found.ends[is_spread].clip(*found.core))[:, 0]
    if (roots := np.sqrt(claims[is_spread] * widths)).any():
        claims[is_spread] += roots * claims[is_spread].sum() / roots.sum()
        claims[is_spread] /= 2
    return claims


def _first_pieces(found: Histogram, n_bins: int) -> Array:
    """Share the pieces out among bins of equal mass. A large spike fills just one.

    A bin that spanned a hole would mix two clusters, so the widest holes end bins.
    """
    masses, is_spike = _claims(found), ~np.isnan(found.spikes)
    if is_spike.all() and len(masses) <= n_bins:
        return np.arange(len(masses))
    holes = (found.ends[1:, 0] - found.ends[:-1, 1]) * ~(is_spike[1:] | is_spike[:-1])
    is_hole = holes > np.sort(np.append(holes, [0] * n_bins))[-1 - n_bins // 2]
    total = masses.sum()
    ranked = np.sort(masses)[::-1][: n_bins - 1]
    rests = total - np.r_[0, np.cumsum(ranked)]
    quota = (rests / (n_bins - np.arange(len(rests)))).min()
    quota = max(quota, _LEAST_SHARE * total, min(_FEWEST_ROWS, total / 4))
    while True:
        loads, is_large = np.minimum(masses / quota, 1), is_spike & (masses >= quota)
        is_full = np.diff(np.floor(np.cumsum(loads) - loads / 2)) > 0
        cuts = np.flatnonzero(is_full | is_hole | is_large[:-1] | is_large[1:])
        if len(cuts) < n_bins:
            return np.append(0, cuts + 1)
        quota *= 1.05
