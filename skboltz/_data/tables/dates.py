"""A column of dates, as its place in time and its parts in the calendar.

A timestamp is its year, month, weekday and hour, and then one of that month's days and
the seconds past the hour. No two parts overlap, so every state of the units is some
timestamp, and the density is normalised. Dates that span under two years count weeks in
place of years and months, and those that span under two weeks count days.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from ..._backend import Array
from ..containers.clocks import DAY, calendar, first_days
from .base import Column, Naming
from .categories import Categories
from .histogram import MOST_LEVELS, SPIKE_ROWS, histogram
from .numbers import ROWS_BESIDE_SPIKES, Numbers

# The longest cycle that the dates go round about twice is used.
_LEAST_DAYS = {"year": 700, "week": 14, "day": 2}
# 1970 began on a Thursday.
_MONDAY = -3
# Of the 12 months, so many have each day other than as their last; all have a last.
_MONTHS_WITH_DAY = np.r_[[12] * 27, 11, 11, 7, 12]
# Dates on so few days of the month, such as the first, do not follow the week.
_FEW_DAYS = 4


@dataclass(frozen=True, kw_only=True)
class Dates:
    cycle: str
    # The cycle first, and then any of "month", "weekday", "hour" and "second".
    named_parts: dict[str, Column]
    # Whether the hours are the few exact times of day that there are.
    has_exact_hours: bool
    # How likely each day of a month is; the last is that of any month's last.
    day_weights: Array
    # Values such as 9999-12-31, which have a year to themselves and so need no parts.
    sentinels: Array
    # The least and greatest of the other values.
    range: Array
    # As in `Histogram`.
    grain: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def learn(
        cls, cells: Array, weights: Array, missing_mass: float, n_bins: int
    ) -> Self | Numbers:
        """Few dates, or those of one day, have only their place in time."""
        values, counts = np.unique(cells, return_counts=True)
        years = np.unique(calendar(values)[0], return_inverse=True)[1]
        sentinels = values[(np.bincount(years)[years] == 1) & (counts >= SPIKE_ROWS)]
        is_usual = ~np.isin(cells, sentinels)
        usual, masses = cells[is_usual], weights[is_usual]
        is_few = len(values) - len(sentinels) <= min(n_bins, MOST_LEVELS)
        found = histogram(*((cells, weights) if is_few else (usual, masses)), n_bins)
        span = 0 if is_few else np.ptp(found.core) / DAY
        cycle = next((x for x, days in _LEAST_DAYS.items() if span >= days), None)
        if cycle is None:
            return Numbers.learn(cells, weights, missing_mass, n_bins)

        day_masses = np.bincount(calendar(usual)[2], masses, len(_MONTHS_WITH_DAY))
        is_monthly = cycle == "year" and np.count_nonzero(day_masses) <= _FEW_DAYS
        # Months are a chain, so that a trend runs through them as through years.
        months = ["month"] * (cycle == "year")
        names = ["weekday"] * (cycle != "day" and not is_monthly) + ["hour"]
        day_weights = day_masses + (ROWS_BESIDE_SPIKES if is_monthly else 1)
        dates = cls(
            cycle=cycle,
            named_parts={},
            has_exact_hours=len(np.unique(usual % DAY)) <= 24,
            day_weights=day_weights / _MONTHS_WITH_DAY,
            sentinels=sentinels,
            range=np.array([usual.min(), usual.max()]),
            grain=found.grain,
        )
        place = Numbers.learn(dates._cells(cells)[cycle], weights, missing_mass, n_bins)
        own = dates._cells(usual)
        parts: dict[str, Column] = {
            cycle: replace(place, core=place.core + np.array([-0.5, 0.5])),
            **{x: Numbers.learn(own[x], masses, 0, 12) for x in months},
            **{x: Categories.of_cells(own[x], masses, 0, 24) for x in names},
            "second": Numbers.learn(own["second"], masses, 0, 1),
        }
        return replace(dates, named_parts=parts)

    @property
    def parts(self) -> list[Column]:
        """Those that vary, and so have units."""
        return [self.named_parts[each] for each in self.part_names]

    @property
    def part_names(self) -> list[str]:
        varied = (x for x, part in self.named_parts.items() if len(part.shares) > 1)
        return list(dict.fromkeys([self.cycle, *varied]))

    def split(self, cells: Array, *, is_smooth: bool = False) -> list[Array]:
        found = self._cells(cells)
        if is_smooth:
            starts, ends = (self._start(found[self.cycle] + step) for step in (0, 1))
            shifts = (cells - starts) / (ends - starts) - 0.5
            found[self.cycle] += np.where(np.isin(cells, self.sentinels), 0, shifts)
        return [found[each] for each in self.part_names]

    def decoded(self, chances: list[Array], rng: np.random.Generator | None) -> Array:
        pairs = zip(self.parts, chances, strict=True)
        found = [part.decoded([each], rng) for part, each in pairs]
        if rng is None and "month" in self.part_names:
            # A mean of December and January is in neither month, and in either year.
            years, months = cast(list[Numbers], self.parts[:2])
            values = months.guess(np.eye(months.n_values))
            angles = np.exp(2j * np.pi * values / 12)
            nearest = np.outer(chances[1] @ angles, angles.conj()).real.argmax(axis=1)
            found[1] = values[nearest]
            shifts = (chances[1] @ values - found[1]) / 12
            guesses = years.guess(chances[0][:, : years.n_used], shifts)
            found[0] = np.where(np.isnan(found[0]), np.nan, guesses)
        return self.joined(found, rng)

    def joined(self, parts: list[Array], rng: np.random.Generator | None) -> Array:
        """Make timestamps of their parts; what is left open is drawn, or central."""
        count, found = len(parts[0]), {}
        for name, part in self.named_parts.items():
            if name in self.part_names:
                found[name] = np.nan_to_num(parts[self.part_names.index(name)])
            else:
                found[name] = part.decoded([np.ones((count, 1))], rng)
        place = found[self.cycle]
        luck = rng.random(count) if rng else np.full(count, 0.5)
        cells, (low, high) = self._timestamps(found, luck), self.range
        # The first and last cycles are not whole, but their neighbours have each part.
        found[self.cycle] = place + (cells < low) - (cells > high)
        cells = self._timestamps(found, luck).clip(low, high)
        taken = self._cells(self.sentinels)[self.cycle]
        for sentinel, own in zip(self.sentinels, taken, strict=True):
            cells[place == own] = sentinel
        return np.where(np.isnan(parts[0]), np.nan, cells)

    def log_density(self, cells: Array) -> Array:
        """Get the log-density of each cell, per second, given its parts' states."""
        found, logs = self._cells(cells), np.zeros(len(cells))
        for name, part in self.named_parts.items():
            logs += part.log_density(found[name])
        is_usual = ~np.isnan(found["hour"])
        if self.cycle == "year":
            usual = {name: each[is_usual] for name, each in found.items()}
            own = self.day_weights[calendar(cells[is_usual])[2]]
            logs[is_usual] += np.log(own / self._days(usual)[1].sum(axis=1))
        is_taken = np.isin(found[self.cycle], self._cells(self.sentinels)[self.cycle])
        logs[is_usual & is_taken] += np.log(ROWS_BESIDE_SPIKES)
        return logs

    def are_lost(self, cells: Array) -> Array:
        margin, (low, high) = np.ptp(self.range) / 10, self.range
        is_outside = (cells < low - margin) | (cells > high + margin)
        lost: Array = is_outside & ~np.isin(cells, self.sentinels)
        return lost

    @property
    def edges(self) -> Array:
        """The timestamps between the bins of its place in time."""
        return self._start(np.ceil(cast(Numbers, self.parts[0]).edges))

    def unit_labels(self, naming: Naming) -> list[str]:
        place, *others = self.parts

        def show(cell: float) -> object:
            return naming.show(float(self._start(np.array([cell]))[0]))

        labels = place.unit_labels(naming._replace(show=show))
        plain = naming._replace(show="{:g}".format)
        for name, part in zip(self.part_names[1:], others, strict=True):
            labels += [f"{name}_{x}".rstrip("_") for x in part.labels(plain)]
        return labels

    def _cells(self, cells: Array) -> dict[str, Array]:
        """Find all parts. NaN has none, and a sentinel only its place in time."""
        is_missing, cells = np.isnan(cells), np.nan_to_num(cells)
        days, clock = np.divmod(cells, DAY)
        weeks, weekdays = np.divmod(days - _MONDAY, 7)
        years, months, _ = calendar(cells)
        hours = clock / 3600 if self.has_exact_hours else clock // 3600
        seconds = np.zeros(len(cells)) if self.has_exact_hours else clock % 3600
        parts = {"month": months, "weekday": weekdays, "hour": hours, "second": seconds}
        is_open = is_missing | np.isin(cells, self.sentinels)
        found = {name: np.where(is_open, np.nan, each) for name, each in parts.items()}
        place = {"year": years, "week": weeks, "day": days}[self.cycle]
        return found | {self.cycle: np.where(is_missing, np.nan, place)}

    def _start(self, places: Array) -> Array:
        if self.cycle == "year":
            return DAY * first_days(np.nan_to_num(places), 1)
        return DAY * (7 * places + _MONDAY if self.cycle == "week" else places)

    def _days(self, found: dict[str, Array]) -> tuple[Array, Array]:
        """List the days of each row's month, with weights of 0 off its weekday."""
        first, after = (first_days(found["year"], found["month"] + x) for x in (0, 1))
        days = first[:, None] + np.arange(31)
        is_last = days == after[:, None] - 1
        weights = np.where(is_last, self.day_weights[-1], self.day_weights)
        weights *= days < after[:, None]
        if "weekday" in self.named_parts:
            weights *= (days - _MONDAY) % 7 == found["weekday"][:, None]
        return days, weights

    def _timestamps(self, found: dict[str, Array], luck: Array) -> Array:
        if self.cycle == "year":
            days, weights = self._days(found)
            totals = weights.cumsum(axis=1)
            n_before = (totals <= luck[:, None] * totals[:, -1:]).sum(axis=1)
            starts = DAY * (days[:, 0] + n_before)
        else:
            starts = self._start(found[self.cycle]) + DAY * found.get("weekday", 0)
        clock = (3600 * found["hour"]).round(6) + found["second"]
        timestamps: Array = starts + clock
        return timestamps
