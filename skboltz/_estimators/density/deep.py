"""What the deep transformers share: options for a stack of hidden layers."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from ..._backend import Array
from ..._training.options import Options
from ..common.option_checks import check_choice, check_layer_sizes, options_by_layer

Value = TypeVar("Value")
PerLayer: TypeAlias = Value | Sequence[Value]


class HiddenLayers:
    """A mixin for transformers with ``hidden_layer_sizes`` and ``output``."""

    hidden_layer_sizes: Any
    output: str
    init: str
    visible: str
    _hidden_biases: Any

    def _check_layers(self) -> tuple[list[int], list[Options]]:
        sizes = check_layer_sizes(self.hidden_layer_sizes)
        self._outputs_all()
        self._starts_as_rbm()
        return sizes, options_by_layer(self, len(sizes))

    def _wants_real_units(self) -> bool:
        kind = check_choice(self.visible, "visible", ["bernoulli", "gaussian"])
        return kind == "gaussian"

    def _starts_as_rbm(self) -> bool:
        return check_choice(self.init, "init", ["layerwise", "rbm"]) == "rbm"

    def _outputs_all(self) -> bool:
        return check_choice(self.output, "output", ["last", "all"]) == "all"

    def _select(self, layers: Sequence[Array], xp: Any = np) -> Array:
        return xp.hstack(layers) if self._outputs_all() else layers[-1]

    def _first_layer(self, features: Array) -> Array:
        """Cut "all" features down to the layer that determines the visible means."""
        return features[:, : len(self._hidden_biases[0])]

    @property
    def _n_features_out(self) -> int:
        return len(self._select(self._hidden_biases))
