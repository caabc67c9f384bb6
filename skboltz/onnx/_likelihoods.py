"""``log p(x) + log Z`` as a graph, for the models that find it without draws."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from .._backend import Array, Backend
from .._evaluation.bounds import MAX_LISTED_UNITS, belief_bound
from .._machines.belief import Belief
from .._machines.density import EnergyBased
from .._machines.undirected import Undirected
from .._model.network import Network, free_energy
from .._model.units import BinaryUnits, CoupledUnits, GaussianUnits, GroupedUnits
from ._graph import (
    DOUBLE,
    INTEGER,
    Tensor,
    apply,
    is_nan,
    listed,
    log,
    logsumexp,
    repeat,
    softmax,
    softplus,
    where,
)
from ._layers import field_above, hidden_layers


def log_numerator(model: EnergyBased, visible: Tensor) -> Tensor:
    """Score coded rows, as a column. In a table, unknown cells have NaN as units."""
    score = partial(listed(_NUMERATORS, model), model)
    if model.codec.reads_tables:
        return _with_missing_summed_out(score, model, visible)
    return score(visible)


def all_states(n_units: int) -> Array:
    return BinaryUnits().states(n_units, np.arange(2**n_units)).astype(float)


def _restricted(rbm: Network, visible: Tensor) -> Tensor:
    return _harmony(rbm, [visible]) + softplus(field_above(rbm, visible)).sum()


def _undirected(model: Undirected, visible: Tensor) -> Tensor:
    """As in `undirected_bound`."""
    network, ops = model.network, Backend()
    if network.is_restricted:
        return _restricted(network, visible)
    if not network.factorizes and 0 < sum(network.sizes[1:]) <= MAX_LISTED_UNITS:
        states, blank = all_states(network.sizes[1]), ops.zeros(1, network.sizes[1])
        within = network.units[1].harmony(ops, states, blank)
        joint = field_above(network, visible) @ states.T + within
        return _harmony(network, [visible]) + logsumexp(joint)
    means = [visible, *hidden_layers(model, visible)]
    if not network.factorizes:
        return _mean_field_bound(network, means)
    states = _listed_states(network.sizes[-2])
    top = Network(network.weights[-1:], [0 * network.biases[-2], network.biases[-1]])
    above = _mean_over_states(-free_energy(ops, top, states), states, means[-2])
    return _mean_field_bound(network, means[:-1]) + above


def _belief(model: Belief, visible: Tensor) -> Tensor:
    """As in `belief_bound`. All that is above the first hidden layer is a table."""
    ops, (first, *down) = Backend(), model.down
    if not down:
        return _restricted(first, visible)
    states, means = _listed_states(first.sizes[1]), hidden_layers(model, visible)[0]
    above = free_energy(ops, first.flipped(), states)
    above += belief_bound(ops, model.up[1:], down, states)
    bound = _mean_field_bound(first, [visible, means])
    return bound + _mean_over_states(above, states, means)


def _listed_states(n_units: int) -> Array:
    if n_units > MAX_LISTED_UNITS:
        raise NotImplementedError(
            f"its density draws the states of a layer of {n_units} units at random, "
            f"and lists them only for up to {MAX_LISTED_UNITS}. Use an RBM as estimator"
        )
    return all_states(n_units)


def _mean_over_states(values: Array, states: Array, means: Tensor) -> Tensor:
    log_chances = log(means) @ states.T + log(1 - means) @ (1 - states.T)
    return apply("Exp", log_chances) @ values[:, None]


def _mean_field_bound(network: Network, means: Sequence[Tensor]) -> Tensor:
    bound = _harmony(network, means)
    for each in means[1:]:
        bound -= (each * log(each) + (1 - each) * log(1 - each)).sum()
    return bound


def _harmony(network: Network, states: Sequence[Tensor]) -> Tensor:
    """Compute minus the energy of the lowest layers, as many as have states."""
    terms: list[Tensor] = []
    for layer, (units, own) in enumerate(zip(network.units, states, strict=False)):
        field = listed(_OWN_FIELDS, units)(units, own) + network.biases[layer]
        if layer:
            field = states[layer - 1] @ network.weights[layer - 1] + field
        terms.append((own * field).sum())
    return sum(terms[1:], terms[0])


def _with_missing_summed_out(
    score: Callable[[Tensor], Tensor], model: EnergyBased, visible: Tensor
) -> Tensor:
    """As in `sum_out_missing`. The loop visits only the columns that have any."""
    groups, are_missing = cast(GroupedUnits, model.codec.units).groups, is_nan(visible)
    rows = where(are_missing, model.bottom.base_rates, visible)
    missing = are_missing.take(groups.edges[:-1]).cast(DOUBLE)
    columns = apply("NonZero", missing.any(0)).take(1, axis=0)

    def sum_out(
        index: Tensor, columns: Tensor, missing: Tensor, *before: Tensor
    ) -> list[Tensor]:
        column = columns.take(index).cast(INTEGER)
        picks = apply("NonZero", missing.take(column) >= 1).reshape(-1, 1)
        rows, entropy = (apply("GatherND", each, picks) for each in before[:2])
        size = apply("Gather", groups.sizes, column)
        chosen = apply("Range", 0, size, 1).cast(DOUBLE).reshape(-1, 1)
        is_on = (chosen >= groups.places) & (chosen <= groups.places + groups.reach)
        states, is_own = is_on.cast(DOUBLE), apply("Equal", column, groups.owners)
        whole = where(is_own, states, rows.reshape(0, 1, -1))
        scores = score(whole.reshape(-1, len(groups.owners)))
        scores = apply("Reshape", scores, apply("Shape", whole).take([0, 1]))
        chances = softmax(scores)
        entropy -= (chances * log(chances)).sum()
        total = (chances * scores).sum() + entropy
        new = where(is_own, chances @ states, rows), entropy, total
        pairs = zip(before, new, strict=True)
        return [columns, missing, *(apply("ScatterND", a, picks, b) for a, b in pairs)]

    total = score(rows)
    start = columns.cast(DOUBLE), missing, rows, 0 * total, total
    return repeat(apply("Size", columns), sum_out, *start)[-1]


_NUMERATORS: dict[type, Callable[..., Tensor]] = {
    Undirected: _undirected,
    Belief: _belief,
}
# What a layer adds to its bias, in its harmony with its own states.
_OWN_FIELDS: dict[type, Callable[..., Tensor | float]] = {
    BinaryUnits: lambda units, states: 0.0,
    GroupedUnits: lambda units, states: 0.0,
    GaussianUnits: lambda units, states: states * (-units.precision / 2),
    CoupledUnits: lambda units, states: states @ (units.weights / 2),
}
