"""The log partition function, and finding it exactly where a network is small."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._backend import Array, Backend
from .._model.network import Network
from .._model.units import all_states

MAX_EXACT_UNITS = 25
# Enumeration is chosen while it takes a few seconds: states times the other units.
QUICK_ENUMERATION = 2**28
_ENTRIES_PER_BLOCK = 2**17


class LogPartition(NamedTuple):
    """An estimate of log Z.

    Attributes
    ----------
    estimate : float
        In nats. AIS tends to err low, which flatters the model.
    stderr : float
        Its standard error; 0 if exact. It cannot show modes that no chain found.
    effective_sample_size : float
        How many independent draws the weighted chains are worth; inf if exact.
    method : {"exact", "ais"}
        How it was found.
    pessimistic : float
        The estimate by reverse AIS (RAISE), from chains that start at the data.
        It tends to err high.
    n_steps : int
        The length of the annealing; 0 if exact.

    Examples
    --------
    >>> from skboltz import BernoulliRBM
    >>> found = BernoulliRBM.from_parameters([[0.0]], [0.0], [0.0]).log_partition()
    >>> round(found.estimate, 3), found.method  # Four states of no energy: log 4.
    (1.386, 'exact')
    """

    estimate: float
    stderr: float
    effective_sample_size: float
    method: str
    pessimistic: float
    n_steps: int


def is_quick_to_enumerate(network: Network, budget: int = QUICK_ENUMERATION) -> bool:
    n_units = _count(network, _layers_to_enumerate(network))
    return n_units <= 20 and 2**n_units * sum(network.sizes) <= budget


def enumerate_partition(network: Network) -> LogPartition:
    """Sum over the states of as few units as possible, in float64."""
    listed = _layers_to_enumerate(network)
    n_units = _count(network, listed)
    if n_units > MAX_EXACT_UNITS:
        raise ValueError(
            f"An exact log Z can go through the states of at most {MAX_EXACT_UNITS} "
            f"units, but this model would need {n_units}. Use method='ais'."
        )
    ops = Backend(np.float64)
    network = network.copy_to(ops)
    block_size = max(1, _ENTRIES_PER_BLOCK // sum(network.sizes))
    total = -np.inf
    for first in range(0, 2**n_units, block_size):
        states = ops.copy(all_states(n_units, slice(first, first + block_size)))
        total = np.logaddexp(
            total, logsumexp(_log_weights(ops, network, listed, states))
        )
    return LogPartition(float(total), 0.0, np.inf, "exact", float(total), 0)


def _layers_to_enumerate(network: Network) -> range:
    """Choose the even or the odd layers; the others are then summed out."""
    layers = range(len(network.sizes))
    if network.is_coupled:
        return layers
    if network.is_gaussian:
        return layers[1::2]
    return min(layers[1::2], layers[::2], key=lambda each: _count(network, each))


def _count(network: Network, layers: range) -> int:
    return sum(network.sizes[layer] for layer in layers)


def _log_weights(ops: Backend, network: Network, listed: range, joined: Array) -> Array:
    ends = np.cumsum([network.sizes[layer] for layer in listed])
    parts = np.split(joined, ends[:-1], axis=1)
    if network.is_coupled:
        return network.harmony(ops, parts)
    states = network.new_states(ops, len(joined))
    states[listed.start :: 2] = parts
    total = np.zeros(len(joined))
    for layer, (units, bias) in enumerate(
        zip(network.units, network.biases, strict=True)
    ):
        if layer in listed:
            total += units.harmony(ops, states[layer], bias)
        else:
            network.field(ops, states[layer], layer, states)
            total += units.log_normalizer(ops, states[layer])
    return total
