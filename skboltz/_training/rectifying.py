"""Making rectified layers of the weights that RBMs have learned."""

from collections.abc import Sequence

import numpy as np

from .._backend import Array, compiled_backend
from .._model.perceptron import Perceptron

# A spread under this is rounding error.
FAINT = 1e-5


def standardized(
    weights: Sequence[Array], sample: Array, top_down: Sequence[Array] = ()
) -> tuple[Perceptron, Array]:
    """Scale and bias layers so that each field has mean 0 and variance 1 on some rows.

    Also return the last layer's field.
    """
    ops, biases = compiled_backend(), []
    sample = ops.copy(sample)
    weights, top_down = (list(map(ops.copy, each)) for each in (weights, top_down))
    for layer, own in enumerate(weights):
        biases.append(bias := ops.zeros(1, own.shape[1]))
        lower = Perceptron(weights[: layer + 1], biases, top_down, is_rectified=True)
        field = lower.forward(ops, sample)[-1]
        bias -= field.mean(axis=0)
        field += bias
        spreads = spread_of(field)
        for values in own, bias, field, *top_down[layer : layer + 1]:
            values /= spreads
    return lower, field


def spread_of(values: Array) -> Array:
    spreads = values.std(axis=0)
    return np.where(spreads > FAINT, spreads, 1)
