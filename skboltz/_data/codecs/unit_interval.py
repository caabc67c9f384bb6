"""The codec for binary units: each column is mapped into [0, 1]."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._backend import Array
from ..._messages import warn
from ..._model.units import BinaryUnits
from ..bulk import tame_range
from ..ordering import is_continuous
from ..ranges import (
    column_ranges,
    count_values,
    has_fractions,
    sample_of,
    span_of_constant,
    value_range,
)
from ..rows import Rows, Weight
from ..storage import Matrix
from . import lost_columns as lost
from .base import SCORING, Codec, Use, unseen_columns

# Training values this close to [0, 1] are rounding errors.
SLACK = 0.01
# Later data is in other units if this share of its nonzero values lies far outside.
_FAR, _FAR_SHARE = 0.5, 0.1
# Fractions in [0, 1] are in other units if the model's range is at least this wide.
_WIDE = 8
# A shared range crushes a column with under this share of it, if so many rows vary.
_NARROW, _BUSY_SHARE, _BUSY_ROWS = 1 / 8, 0.01, 5
# So many rows that never get this far from 0 are on a scale of their own.
_SMALL, _SMALL_ROWS = 0.1, 20
# A column's own range may be overstepped by this share of it.
_MARGIN = 0.1
# Columns share a scale if so many of them cover half of it.
_WIDE_SHARE = 0.25


@dataclass(frozen=True)
class UnitInterval(Codec):
    is_continuous: bool = True

    name = "bernoulli"

    @property
    def has_only_flags(self) -> bool:
        return not self.is_continuous

    @property
    def units(self) -> BinaryUnits:
        return BinaryUnits()

    @classmethod
    def learn(cls, X: Matrix, weight: Weight, use: Use, **_: Any) -> tuple[Self, Rows]:
        (low, high), chosen = value_range(X, use.allow_missing), use.chosen
        ends, outside = cls.identity(X.shape[1]).input_range, low < 0 or high > 1
        if not _is_unit(X, low, high):
            lows, highs = column_ranges(X, weight)
            chosen |= lost.warn_if_crushed(X, weight, highs - lows)  # Warn only once.
            lows, highs = np.clip([lows, highs], *tame_range(X, weight))
            low, high = lows.min(), highs.max()
        if not _is_unit(X, low, high):  # Even without wild rows and those of no weight.
            ends, outside = _range_to_map(X, weight, lows, highs, chosen), True
        elif X.dtype.kind == "f" and len(faint := lost.faint_columns(X, weight)):
            ends[:, faint] = np.array(column_ranges(X, weight))[:, faint]
            if not chosen:
                _warn_of_map(
                    f"X has values in [0, 1], but those in {lost.listed(faint)} vary "
                    "too little for binary units to notice. The range of each of them"
                )
        codec = cls(ends, unseen_columns(X, weight, use.allow_missing))
        rows = _rows(X, codec, weight, outside)
        return replace(codec, is_continuous=is_continuous(rows)), rows

    def extend(self, X: Matrix, weight: Weight, use: Use) -> tuple[Self, Rows]:
        """Give a range to the columns that have their first values in X."""
        (codec, new), ends = self._having_seen(X, weight), self.input_range
        if new is not None:
            value_range(X, allow_missing=True)
            lows, highs = column_ranges(X, weight)
            if (ends == ends[:, :1]).all():  # Like the other ratings, if it fits in.
                (low, high), spans = ends[:, 0], highs - lows
                is_narrow = (spans > 0) & (spans < _NARROW * (high - low))
                new = new & ((lows < low) | (highs > high) | is_narrow)
            ends = np.where(new, _own_ranges(lows, highs), ends)
            codec = replace(codec, input_range=ends)
        return codec, codec.encode(X, weight, use)

    def encode(self, X: Matrix, weight: Weight = None, use: Use = SCORING) -> Rows:
        """Clip what falls outside."""
        (low, high), ends = value_range(X, use.allow_missing), self.input_range
        if low >= 0 and high <= 1 and self.is_identity:
            return Rows.of(X, weight)
        if _is_in_other_units(X, weight, ends, low, high):
            lost.warn_of_other_units(low, high, ends)
        else:
            share = _FAR if self.is_identity else _MARGIN
            bounds = ends + share * (ends - ends[::-1])
            if low < bounds[0].max() or high > bounds[1].min():
                lost.warn_if_outside(X, weight, ends, bounds, training=use.training)
        return _rows(X, self, weight, low < 0 or high > 1)

    def decode_states(self, states: Array, rng: np.random.Generator) -> Array:
        return states.astype(bool) if self.is_identity else self.decode(states)


def _range_to_map(
    X: Matrix, weight: Weight, lows: Array, highs: Array, chosen: bool
) -> Array:
    low, high, spans = lows.min(), highs.max(), (highs - lows)[lows < highs]
    # Pixels, counts and spins share a scale, but a table's columns do not.
    are_alike = not len(spans) or np.mean(spans >= (high - low) / 2) > _WIDE_SHARE
    shared = are_alike and not _crushes_a_column(X, weight, lows, highs)
    ends = _own_ranges(lows, highs)
    if shared:
        ends[0], ends[1] = (low, high) if low < high else sorted((0, high))
    if not chosen:
        advice = " X looks real-valued, which a GaussianRBM would model better."
        _warn_of_map(
            f"X has values in [{low:g}, {high:g}], but binary units need [0, 1]. "
            + ("That range" if shared else "The range of each column"),
            advice if low < 0 and has_fractions(X) else "",
        )
    return ends


def _warn_of_map(what: str, advice: str = "") -> None:
    warn(
        f"{what} is mapped to [0, 1], here and in every method (see input_range_). "
        "Scale X to [0, 1] yourself to choose the map and silence this warning."
        f"{advice}"
    )


def _is_in_other_units(
    X: Matrix, weight: Weight, input_map: Array, low: float, high: float
) -> bool:
    fitted_low, fitted_high = input_map[0].min(), input_map[1].max()
    margin = _FAR * (fitted_high - fitted_low)
    floor, ceiling = fitted_low - margin, fitted_high + margin
    if low < floor or high > ceiling:
        n_far = count_values(X, lambda values: (values < floor) | (values > ceiling))
        return n_far > _FAR_SHARE * count_values(X, np.asarray)
    if not (fitted_high >= _WIDE and low >= 0 and high <= 1 and has_fractions(X)):
        return False
    # The wide columns may be the ones that are missing.
    return not np.isnan(sample_of(X, weight)[:, input_map[1] >= _WIDE]).all()


def _rows(X: Matrix, codec: Codec, weight: Weight, outside: bool) -> Rows:
    as_is = codec.is_identity and not outside
    prepare = None if as_is else partial(_rescale, codec.input_range)
    return Rows(X, X.shape[1], prepare, weight)


def _is_unit(X: Matrix, low: float, high: float) -> bool:
    is_small = low < high and max(-low, high) < _SMALL and X.shape[0] >= _SMALL_ROWS
    return low >= -SLACK and high <= 1 + SLACK and not is_small


def _own_ranges(lows: Array, highs: Array) -> Array:
    highs = np.where(highs > lows, highs, lows + span_of_constant(lows))
    return np.array([lows, highs])


def _rescale(input_map: Array, block: Array) -> Array:
    low, span = input_map[0], input_map[1] - input_map[0]
    if not (span.min() > 1e-30 and abs(input_map).max() < 1e30):  # Beyond float32.
        block = block.astype(np.float64)
    with np.errstate(over="ignore"):
        values: Array = block - low.astype(block.dtype)
        values /= span.astype(block.dtype)
    return np.clip(values, 0, 1, out=values)


def _crushes_a_column(X: Matrix, weight: Weight, lows: Array, highs: Array) -> bool:
    """Tell a flag beside wide columns from a border pixel, which hardly ever varies."""
    spans = highs - lows
    narrow = (spans > 0) & (spans < _NARROW * (highs.max() - lows.min()))
    if not narrow.any():
        return False

    def count(block: Array, _: Weight) -> Array:
        own = block[:, narrow]
        counts: Array = np.sum([own > lows[narrow], own < highs[narrow]], axis=1)
        return counts

    n_varying = Rows.of(X, weight).merged(count, np.zeros((2, 1))).min(axis=0)
    return bool(n_varying.max() >= max(_BUSY_ROWS, _BUSY_SHARE * X.shape[0]))
