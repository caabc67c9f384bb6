"""Noticing units that were removed from a fitted model, or added to it, by hand."""

from collections.abc import Sequence

from .._backend import Array
from .network import Network


def check_unedited(network: Network, means: Sequence[Array]) -> None:
    """Compare the layers' sizes with those of the ``means`` that training left."""
    trained = [each.shape[-1] for each in means]
    for layer, weights in enumerate(network.weights):
        wanted = trained[layer : layer + 2]
        for found in list(weights.shape), network.sizes[layer : layer + 2]:
            if found != wanted:
                raise ValueError(
                    "Units were removed or added by hand: the parameters join layers "
                    f"of {found[0]} and {found[1]} units, but the model was trained "
                    f"with {wanted[0]} and {wanted[1]}, and its training state no "
                    "longer fits. For an RBM, build a new model from the edited "
                    "parameters with from_parameters; otherwise fit a new one."
                )
