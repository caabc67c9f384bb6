"""What a trained model remembers of its rows, to temper from and to be judged by."""

from dataclasses import replace

import numpy as np

from .._backend import Array, compiled_backend
from .._data.ordering import draw_order, pick_rows, read_sample
from .._data.rows import BLOCK_ENTRIES, FEW_ROWS, Rows
from .._evaluation.annealing import N_REVERSE_CHAINS
from .._evaluation.bounds import is_tight, undirected_bound
from .._inference.gibbs import resample
from .._inference.label_posterior import LabelPosterior, log_marginal
from .._inference.mean_field import hidden_means
from .._machines.state import State
from .._machines.streams import Stream

_MIN_ROWS, _MAX_ROWS = 128, 1024
_N_CLUSTERS, _ROWS_PER_CLUSTER, _N_ROUNDS = 31, 4, 4
# A cluster's means lean to those of all rows by this many rows.
_PRIOR_ROWS = 2
_MIN_JUDGED_ROWS = 32  # Fewer say too little about the likelihood.


def with_row_statistics(
    state: State,
    rows: Rows,
    n_mean_field: int,
    *,
    streaming: bool = False,
    again: bool = False,
) -> State:
    """Renew ``lead``, ``mean_uncertainty``, ``spreads`` and ``clusters``.

    ``again`` says that the state's clusters are already those of these rows. A
    chunk leaves them as they are.
    """
    state = replace(state, lead=None)
    if streaming and len(rows) < _MIN_JUDGED_ROWS:
        return state
    ops, rng = compiled_backend(), Stream.ROW_STATISTICS.of(state.seed)
    ops.seed(rng)
    size = min(max(BLOCK_ENTRIES // rows.width, _MIN_ROWS), _MAX_ROWS)
    size = rows.storage.affordable(size, FEW_ROWS)
    size = _MIN_ROWS if streaming else size
    if rows.weight is None or rows.weight.max() * len(rows) == rows.total_weight:
        size = min(size, len(rows))  # Only unequal weights need repeats to show.
    sample = rows.read(draw_sample(rows, rng, size))
    visible = ops.copy(sample)
    np.copyto(visible, state.offsets[0], where=np.isnan(sample))
    network = state.network.copy_to(ops)
    offsets = list(map(ops.copy, state.offsets))
    network.units[0].observe(ops, visible)
    means = [visible, *hidden_means(ops, network, visible, offsets, n_mean_field)]
    rates = [each[:1] for each in state.path_rates()]
    state = replace(state, spreads=[float(each.var(0).sum()) for each in means[1:]])
    if rows.has_missing:
        state = replace(state, mean_uncertainty=np.isnan(sample).mean(axis=0) / 2)
    if is_tight(network) and not rows.has_missing:
        state = _with_lead(state, visible, undirected_bound(ops, network, means))
    if streaming:
        return state
    if again:
        members = _k_means(visible, state.clusters[0], 1)
    else:
        members = _k_means(visible, _far_apart(visible, rng), _N_ROUNDS)
    counts = members.sum(axis=1, keepdims=True) + _PRIOR_ROWS
    clusters = [
        np.float32((product(members, each) + _PRIOR_ROWS * rate) / counts)
        for each, rate in zip(means, rates, strict=True)
    ]
    repeats = np.rint(members.mean(axis=1) * _N_CLUSTERS).clip(1).astype(int)
    return replace(state, clusters=[each.repeat(repeats, axis=0) for each in clusters])


def with_label_statistics(state: State, rows: Rows) -> State:
    """Renew ``lead`` and ``data_states`` of a network that has a label on top."""
    if len(rows) < _MIN_JUDGED_ROWS:
        return replace(state, lead=None)
    ops, rng = compiled_backend(), Stream.ROW_STATISTICS.of(state.seed)
    ops.seed(rng)
    network = state.network.copy_to(ops)
    visible = ops.copy(rng.permutation(read_sample(rows, _MIN_ROWS, rng)))
    network.units[0].observe(ops, visible)
    states = [visible, *network.new_states(ops, len(visible))[1:]]
    scores = LabelPosterior(ops, network, network.field_above(ops, visible)).scores
    network.units[2].activate(ops, scores, sample=states[2])
    resample(ops, network, states, 1)
    starts = [ops.fetch(each[:N_REVERSE_CHAINS]) for each in states]
    state = _with_lead(state, visible, log_marginal(ops, network, visible))
    return replace(state, data_states=starts)


def draw_sample(rows: Rows, rng: np.random.Generator, size: int) -> Array:
    """Pick so many rows by weight, with repeats if there are too few."""
    if len(rows) >= size:
        return np.resize(pick_rows(rows, size, rng), size)
    return np.resize(draw_order(rows, rng, size, shuffle=False), size)


def _with_lead(state: State, visible: Array, log_numerators: Array) -> State:
    units = state.network.units[0]
    leads = log_numerators - units.independent_log_likelihood(visible, state.base_rates)
    # With the benefit of the doubt, since the rows are a sample.
    lead = leads.mean() + 2 * leads.std() / np.sqrt(len(leads))
    return replace(state, lead=float(lead))


def _far_apart(rows: Array, rng: np.random.Generator) -> Array:
    """Pick the first centres, as k-means++ does."""
    lengths = np.einsum("ij,ij->i", rows, rows)
    picks: list[int] = []
    nearest = np.ones(len(rows))
    n_clusters = min(-(-len(rows) // _ROWS_PER_CLUSTER), _N_CLUSTERS)
    while len(picks) < n_clusters and nearest.any():
        picks.append(pick := rng.choice(len(rows), p=nearest / nearest.sum()))
        last = lengths + lengths[pick] - 2 * np.einsum("ij,j->i", rows, rows[pick])
        nearest = last.astype(float).clip(0, nearest if len(picks) > 1 else None)
    return rows[picks]


def _k_means(rows: Array, centres: Array, n_rounds: int) -> Array:
    """Mark each cluster's rows.

    scikit-learn's would wake threads that spin against the kernels', and its sums
    depend on their number.
    """
    for _ in range(n_rounds):
        distances = np.square(centres).sum(axis=1) - 2 * product(rows, centres.T)
        codes = distances.argmin(axis=1)
        members: Array = np.unique(codes)[:, None] == codes
        centres = product(members, rows) / members.sum(axis=1, keepdims=True)
    return members


def product(left: Array, right: Array) -> Array:
    """Multiply on the kernels, which leave BLAS and its threads asleep."""
    ops = compiled_backend()
    out = ops.zeros(len(left), right.shape[1])
    ops.matmul(out, np.asarray(left, np.float32), np.asarray(right, np.float32))
    return out
