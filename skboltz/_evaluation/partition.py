"""The log partition function, and finding it exactly where a network is small."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from .._backend import Array, Backend
from .._model.network import Network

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
    bits = sum(_bits(network, _layers_to_enumerate(network)))
    return bits <= 20 and bool(2**bits * sum(network.sizes) <= budget)


def check_enumerable(bits: float) -> None:
    if bits > MAX_EXACT_UNITS:
        raise ValueError(
            f"An exact log Z can go through the states of at most {MAX_EXACT_UNITS} "
            f"units, but this model would need {bits:.0f}. Use method='ais'."
        )


def enumerate_partition(network: Network) -> LogPartition:
    """Sum over the states of as few units as possible, in float64."""
    listed = _layers_to_enumerate(network)
    check_enumerable(sum(bits := _bits(network, listed)))
    ops, counts = Backend(np.float64), [round(2**each) for each in bits]
    network, n_states, total = network.copy_to(ops), math.prod(counts), -np.inf
    block_size = max(1, _ENTRIES_PER_BLOCK // sum(network.sizes))
    for first in range(0, n_states, block_size):
        codes = np.arange(first, min(first + block_size, n_states))
        states = network.new_states(ops, len(codes))
        places = np.unravel_index(codes, counts, order="F")
        for layer, each in zip(listed, places, strict=True):
            states[layer][...] = network.units[layer].states(network.sizes[layer], each)
        log_weights = log_marginals(ops, network, listed, states)
        total = np.logaddexp(total, logsumexp(log_weights))
    return LogPartition(float(total), 0.0, np.inf, "exact", float(total), 0)


def _layers_to_enumerate(network: Network) -> range:
    """Choose the even or the odd layers, if the others can then be summed out."""
    layers = range(len(network.sizes))
    choices = [layers[1::2], layers[::2]] if network.factorizes else [layers]
    return min(choices, key=lambda each: sum(_bits(network, each)))


def _bits(network: Network, layers: range) -> list[float]:
    return [network.units[layer].bits(network.sizes[layer]) for layer in layers]


def log_marginals(
    ops: Backend, network: Network, listed: range, states: Sequence[Array]
) -> Array:
    """Compute ``log p + log Z`` of the ``listed`` layers, summing the others out."""
    if len(listed) == len(states):
        return ops.fetch(network.harmony(ops, states)).astype(np.float64)
    total = np.zeros(len(states[0]))
    for layer, units in enumerate(network.units):
        if layer in listed:
            total += ops.fetch(units.harmony(ops, states[layer], network.biases[layer]))
        else:
            field = ops.zeros(*states[layer].shape)
            network.field(ops, field, layer, states)
            total += ops.fetch(units.log_normalizer(ops, field))
    return total
