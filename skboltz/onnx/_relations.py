"""The relations between a table's columns as a graph, for the imputer's fills."""

import math

import numpy as np

from .._data.codecs import Mixed
from .._data.relations.solving import Limits, Relation, in_turn
from ._graph import DOUBLE, Tensor, apply, is_nan, where
from ._tables import difference


def consistent(codec: Mixed, cells: Tensor, is_free: Tensor) -> Tensor:
    """As `Mixed.consistent` and `settle`. Free cells are 1 in ``free``."""
    width, limits = len(codec.columns), codec.limits
    places = np.arange(len(codec.variables))
    for place, each in enumerate(codec.differences, width):
        is_unusable = is_nan(difference(each, cells))
        if not each.is_close:
            is_unusable |= ~cells.equals(0)
        cells = where(is_unusable & (places == place), np.nan, cells)
    free = (
        is_free.cast(DOUBLE).take(places.clip(max=width - 1)).at_least(places >= width)
    )
    is_used = free < 0
    for relation, is_exact in in_turn(codec.equations):
        columns = relation.columns
        own = cells.take(columns)
        is_open = ~is_nan(own).any(1)
        if is_exact:
            is_open &= free.take(columns).sum(1).equals(1)
        elif relation.kind == "order":
            is_open &= _solved(relation, 0, own) - own.take([0]) > relation.slack
        is_beyond = _exclude(limits, own, columns).any(1)
        is_beyond |= relation.n_filled == 1
        for place, column in enumerate(columns[: relation.n_filled]):
            wanted, (factor, power) = (
                _solved(relation, place, own),
                limits.grains[column],
            )
            if factor and relation.kind != "lookup":
                wanted = (wanted * power / factor).round() * factor / power
            rows = is_open & (free.take([column]) > 0) & (abs(wanted) < np.inf)
            if not is_exact:
                rows &= ~is_used.take([column])
                rows &= is_beyond | ~_exclude(limits, wanted, [column])
            cells, is_open = (
                where(rows & (places == column), wanted, cells),
                is_open & ~rows,
            )
            if is_exact:
                free = where(rows & (places == column), 0.0, free)
            elif relation.kind != "order":
                is_used |= rows & np.isin(places, columns)
    return cells.take(places[:width])


def _exclude(limits: Limits, cells: Tensor, columns: list[int]) -> Tensor:
    return (cells < limits.lows[columns]) | (cells > limits.highs[columns])


def _solved(relation: Relation, place: int, own: Tensor) -> Tensor:
    others = own.take(np.delete(np.arange(len(relation.columns)), place))
    if relation.kind == "lookup":
        is_key = others.equals(relation.keys)
        found = (is_key.cast(DOUBLE) * relation.values).sum(1)
        return where(is_key.any(1), found, np.nan)
    keys = relation.keys_for(place)
    if relation.kind == "product":
        powers = apply("Pow", others, keys[:-1])
        found = math.prod(
            (powers.take([each]) for each in range(1, len(keys) - 1)),
            start=powers.take([0]) * np.exp(keys[-1]),
        )
    else:
        found = (others * keys[:-1]).sum(1) + keys[-1]
    return 2 * found - own.take([place]) if relation.kind == "order" else found
