"""The plain models as graphs: from visible units to hidden means and outputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from .._backend import Windows
from .._data.codecs import Mixed
from .._data.codecs.patches import CONTRAST_FLOOR
from .._machines.autoregressive import Autoregressive
from .._machines.base import Model
from .._machines.belief import Belief
from .._machines.convolutional import Convolutional, ConvolutionalStack
from .._machines.labelled import Labelled
from .._machines.replicated import Replicated
from .._machines.tuned import REACH, Tuned
from .._machines.undirected import Undirected
from .._machines.unrolled import Unrolled
from .._model.network import Network
from .._model.perceptron import Perceptron
from ._coding import encode
from ._graph import (
    DOUBLE,
    Tensor,
    apply,
    hstack,
    listed,
    repeat,
    row_by_row,
    sigmoid,
    softmax,
    softplus,
    sqrt,
    swish,
    where,
)
from ._tables import passed_through


def hidden_layers(model: Model, visible: Tensor) -> list[Tensor]:
    """Compute what `Model.features` chooses from, for each hidden layer."""
    return listed(_HIDDEN, model)(model, visible)


def field_above(network: Network, visible: Tensor) -> Tensor:
    return visible @ network.weights[0] + network.biases[1]


def label_scores(model: Labelled, visible: Tensor) -> Tensor:
    """Compute log p(x, y), but for terms that all classes share."""
    totals = softplus(_fields_by_class(model.network, visible)).sum()
    return totals.reshape(0, 0) + model.network.biases[2]


def forward(
    network: Perceptron, row: Tensor, above: Sequence[Tensor] = ()
) -> list[Tensor]:
    """As in `Perceptron.forward`, for one member; ``above`` is the top-down input."""
    parts = [row, *above]
    if network.owners is not None:
        ends = np.cumsum(
            [len(each) for each in [network.weights[0], *network.top_down]]
        )
        gates = np.split(network.gates[0][0, network.owners], ends[:-1])
        parts = [part * gate for part, gate in zip(parts, gates, strict=True)]
    layers, activate = parts[:1], swish if network.is_rectified else sigmoid
    for layer, weights in enumerate(network.weights):
        field = layers[-1] @ weights + network.biases[layer]
        if layer < len(network.top_down):
            field += parts[1 + layer] @ network.top_down[layer]
        layers.append(field if layer == len(network.weights) - 1 else activate(field))
    for weights in network.shortcut:
        layers[-1] += hstack(parts) @ weights
    return layers[1:]


def tuned_inputs(model: Tuned, X: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Get what each member reads: its features, and any top-down input."""
    network, visible = model.state.network, encode(model.codec, X, is_smooth=True)
    above = hidden_layers(model.pretrained, visible)[1:] if network.top_down else []
    if not network.is_rectified:
        return visible, above
    row = passed_through(cast(Mixed, model.codec), X, visible)
    return row / sqrt(1 + row * row / REACH**2), above


def _conditioned(model: Autoregressive, visible: Tensor) -> list[Tensor]:
    return forward(model.on_units, visible)[:-1]


def _encoded(model: Unrolled, row: Tensor) -> list[Tensor]:
    """The row is in the model's linear code."""
    return forward(model.state.network.encoder, row)


def _passed_up(model: Belief, visible: Tensor) -> list[Tensor]:
    layers = [visible]
    for rbm in model.up:
        layers.append(sigmoid(field_above(rbm, layers[-1])))
    return layers[1:]


def _settled(model: Undirected, visible: Tensor) -> list[Tensor]:
    """Make the mean-field updates of `settle`, in the same order."""
    network, weights = model.network, model.network.weights
    if not weights:
        return []
    from_visible = field_above(network, visible)
    if network.is_restricted:
        return [sigmoid(from_visible)]

    def update_layers(_: Tensor, from_visible: Tensor, *old: Tensor) -> list[Tensor]:
        new = [from_visible]
        for layer in range(1, len(weights) + 1):
            field = from_visible
            if layer > 1:
                field = new[-1] @ weights[layer - 1] + network.biases[layer]
            if layer < len(weights):
                field += old[layer] @ weights[layer].T
            new.append(sigmoid(field))
        return new

    def update_unit(index: Tensor, from_visible: Tensor, means: Tensor) -> list[Tensor]:
        unit = apply("Mod", index, network.sizes[1]).reshape(1)
        couplings = apply("Gather", network.units[1].parameters[0], unit, axis=1)
        new = sigmoid(from_visible.take(unit) + means @ couplings)
        is_next = unit.cast(DOUBLE).equals(np.arange(network.sizes[1]))
        return [from_visible, where(is_next, new, means)]

    starts = [0 * visible.take([0]) + each for each in model.state.offsets[1:]]
    count = model.n_mean_field * (1 if network.factorizes else network.sizes[1])
    update = update_layers if network.factorizes else update_unit
    return repeat(count, update, from_visible, *starts)[1:]


def _mixed_over_classes(model: Labelled, visible: Tensor) -> list[Tensor]:
    shares = softmax(label_scores(model, visible)).reshape(0, 1, -1)
    means = shares @ sigmoid(_fields_by_class(model.network, visible))
    return [means.reshape(0, -1)]


def _fields_by_class(network: Network, visible: Tensor) -> Tensor:
    fields = field_above(network, visible).reshape(0, 1, network.sizes[1])
    return fields + network.weights[1].T


def _pool(model: Convolutional, windows: Windows, image: Tensor) -> Tensor:
    """Do what `Backend.pool` does for one image, and give a cell a row."""
    filters, size, (down, across) = model.filters, len(windows.offsets), windows.shares
    corners = image.graph.tensor(windows.corners[:, None])
    patches = image.take(apply("Add", corners, windows.offsets))
    means = patches.sum() / size
    patches -= means
    patches /= sqrt((patches * patches).sum() / size + CONTRAST_FLOOR)
    field = patches @ filters[:-3] + means * filters[-3] + filters[-2]
    signed = hstack([field - filters[-1], -filters[-1] - field][: model.n_signs])
    lines = across.T @ signed.at_least(0).reshape(*windows.places, -1)
    return sqrt(down.T @ lines.reshape(len(down), -1)).reshape(-1, model.n_channels)


def _decorrelated(model: Convolutional, image: Tensor) -> Tensor:
    found = model.decorrelation
    cells = (_pool(model, model.codec.windows, image) - found.means) * found.scale
    return (cells + cells @ found.axes @ found.change).reshape(-1)


def _pooled(model: Convolutional, images: Tensor) -> list[Tensor]:
    return [row_by_row(partial(_decorrelated, model), images)]


def _pooled_twice(model: ConvolutionalStack, images: Tensor) -> list[Tensor]:
    first = model.first
    maps = model.maps
    low, high = model.second.codec.input_range[:, 0]

    def above(image: Tensor) -> Tensor:
        cells = (
            _pool(first, maps.windows(first), image) - maps.centre
        ) @ maps.projection
        return _decorrelated(model.second, ((cells - low) / (high - low)).reshape(-1))

    return [hstack([*_pooled(first, images), row_by_row(above, images)])]


_HIDDEN: dict[type, Callable[..., list[Tensor]]] = {
    Undirected: _settled,
    Replicated: _settled,
    Belief: _passed_up,
    Labelled: _mixed_over_classes,
    Convolutional: _pooled,
    ConvolutionalStack: _pooled_twice,
    Unrolled: _encoded,
    Autoregressive: _conditioned,
}
