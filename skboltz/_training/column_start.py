"""The start of `ColumnNetworks`: their order, what each reads, and its weights."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from .._backend import Array
from .._data.codecs import Mixed
from .._data.rows import blocks
from .._data.tables.network_codes import (
    input_code,
    is_smooth,
    output_basis,
    usual_shares,
)
from .._model.column_networks import NEVER, OPEN, ColumnNetworks

# A number's outputs.
N_OUTPUTS = 48


def started(
    codec: Mixed,
    states: Array,
    n_inputs: int,
    n_waves: int,
    sizes: Sequence[int],
    rng: np.random.Generator,
) -> ColumnNetworks:
    """Start as independent columns, given some rows' ``states``.

    A network reads about ``n_inputs``, so that the work grows as the columns do.
    """
    columns = codec.parts
    is_number = np.array(list(map(is_smooth, columns)))
    # Categories come first. A date's parts stay behind its first, which may be missing.
    is_late = np.ones(len(columns), bool)
    counts = [len(each.parts) for each in codec.columns]
    is_late[: sum(counts)] = np.repeat(is_number[np.cumsum(counts) - counts], counts)
    order = np.argsort(is_late, kind="stable")
    codes = [input_code(each, n_waves).astype(np.float32) for each in columns]
    # A network may do without all of a number's waves but the first.
    n_fine = is_number * np.array([min(n_waves, x.n_values - 1) - 1 for x in columns])
    sources, n_read = _sources(codes, n_fine, states, order, n_inputs, codec.followers)

    bases = [output_basis(each, N_OUTPUTS) for each in columns]
    count, shape = len(columns), np.max([each.shape for each in bases], axis=0)
    readouts = np.zeros((count, *shape), np.float32)
    offsets = np.full((count, shape[1]), NEVER, np.float32)
    for place, (column, basis) in enumerate(zip(columns, bases, strict=True)):
        readouts[place, : len(basis), : basis.shape[1]] = basis
        offsets[place, : basis.shape[1]] = np.log(usual_shares(column))

    widths = [sources.shape[1], *sizes]
    weights = [
        rng.standard_normal((count, *pair), np.float32) * np.float32(2 / pair[0] ** 0.5)
        for pair in pairwise(widths)
    ]
    return ColumnNetworks(
        weights=[*weights, np.zeros((count, sizes[-1], shape[0]), np.float32)],
        biases=[np.zeros((count, each), np.float32) for each in [*sizes, shape[0]]],
        gates=np.ones((count, n_read + 1), np.float32),
        codes=codes,
        sources=sources,
        readouts=readouts,
        offsets=offsets,
        orders=order[None],
    )


def _sources(
    codes: Sequence[Array],
    n_fine: Array,
    states: Array,
    order: Array,
    n_inputs: int,
    followers: Sequence[list[int]],
) -> tuple[Array, int]:
    """List the inputs of each column's most related others; count the most columns.

    The more related a number is, the more of its ``n_fine`` last inputs are read.
    """
    edges = np.cumsum([0, *(each.shape[1] for each in codes)])
    widths, ranks = np.diff(edges) - n_fine, np.argsort(order)
    # A column of many categories must not crowd out all others.
    room = max(n_inputs, n_inputs // 2 + 2 * widths.max())
    coarse = [x[:, : size + 2] for x, size in zip(codes, widths, strict=True)]
    chosen, n_read = [], 0
    for column, own in enumerate(_relatedness(coarse, states)):
        own = own * (1 + (ranks < ranks[column]))  # The likelihood needs only these.
        own *= np.where(n_fine, 1, 3)  # Numbers tend to repeat each other.
        own[widths == 0] = -np.inf
        # Whether a follower is known would tell whether the column is missing.
        own[[column, *followers[column]]] = -np.inf
        others = np.argpartition(-own, min(room, len(own) - 1))[:room]
        others = others[np.lexsort([others, -own[others]])]
        others = others[own[others] > -np.inf]
        has_fine = n_fine[others] > 0
        claims = has_fine * np.cumsum(has_fine).clip(1) ** -1.5
        # Only a close relation is worth leaving other columns out for.
        closeness = min(np.max(own[others] * has_fine, initial=0), 1)
        n_extra = max(room - widths.sum(), closeness * room / 2)
        extra = n_extra * claims / max(claims.sum(), 1)
        sizes = widths[others] + np.minimum(extra.astype(int), n_fine[others])
        sizes = sizes[np.cumsum(sizes) <= room]
        firsts = np.repeat(edges[others[: len(sizes)]] + sizes - sizes.cumsum(), sizes)
        chosen.append(np.sort(firsts + np.arange(len(firsts))))
        n_read = max(n_read, len(sizes))
    sources = np.full((len(codes), max(1, *map(len, chosen))), edges[-1])
    for row, places in zip(sources, chosen, strict=True):
        row[: len(places)] = places
    return sources, n_read


def _relatedness(codes: Sequence[Array], states: Array) -> Iterator[Array]:
    """Yield each column's squared canonical correlations with the others, summed.

    What chance alone would give is taken off.
    """
    whitened = []
    for code, own in zip(codes, states.T, strict=True):
        values = np.zeros((len(own), code.shape[1] + 1))
        if (is_known := own != OPEN).any():
            known = code[own[is_known]]
            values[is_known, 1:] = known - known.mean(axis=0)
        axes, spreads, _ = np.linalg.svd(values, full_matrices=False)
        count = max(np.count_nonzero(spreads > 1e-3), 1)
        whitened.append((axes * (spreads > 1e-3))[:, :count].T.astype(np.float32))
    counts = np.array(list(map(len, whitened)))
    edges, axes = np.cumsum([0, *counts]), np.vstack(whitened)
    for part in blocks(len(codes), edges[-1] * counts.max()):
        starts = edges[part] - edges[part.start]
        squares = np.square(axes[edges[part.start] : edges[part.stop]] @ axes.T)
        sums = np.array([each.sum(axis=0) for each in np.split(squares, starts[1:])])
        sums = np.add.reduceat(sums, edges[:-1], axis=1)
        yield from (sums - np.outer(counts[part], counts) / len(states)) / np.sqrt(
            counts
        )
