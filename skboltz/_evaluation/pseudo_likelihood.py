"""The pseudo-likelihood of an RBM, which needs no partition function."""

from .._backend import Array, Backend, compiled_backend
from .._model.network import Network


def pseudo_likelihood(ops: Backend, rbm: Network, visible: Array) -> Array:
    """Sum ``log p(v_i | the other features)`` over all features, for each row."""
    field = rbm.field_above(ops, visible)
    # The kernel works in float64, so on the CPU it serves either precision.
    ops = ops if ops.device_memory else compiled_backend()
    return ops.sum_log_conditionals(visible, field, rbm.weights[0], rbm.biases[0])
