"""What the deep transformers share: options for a stack of hidden layers."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias, TypeVar

from ..._checks import (
    check_auto_or_count,
    check_auto_or_flag,
    check_auto_or_rate,
    check_choice,
    check_layer_sizes,
)
from ..._data.codecs.choice import check_visible
from ..._data.containers.column_types import ColumnTypes
from ..._machines.base import ALL_LAYERS, TOP_LAYER
from ..._machines.density import EnergyBased
from ..._machines.streams import Seed
from ..._recipes.features import hidden_variance, passes_through
from ..._training.options import Options
from ..common.transformer import model_of
from .base import DensityModel

Value = TypeVar("Value")
PerLayer: TypeAlias = Value | Sequence[Value]


@dataclass(eq=False, repr=False)
class DeepModel(DensityModel):
    hidden_layer_sizes: PerLayer[int] = (512, 256)
    _: KW_ONLY
    output: str = "all"
    passthrough: bool | str = "auto"
    visible: str = "auto"
    column_types: ColumnTypes = None
    init: str = "layerwise"
    n_joint_iter: int | str = "auto"
    joint_learning_rate: float | str = "auto"
    learning_rate: PerLayer[float | str] = "auto"
    batch_size: PerLayer[int | str] = "auto"
    n_iter: PerLayer[int | str] = "auto"
    algorithm: PerLayer[str] = "pcd"
    n_gibbs_steps: PerLayer[int | str] = "auto"
    n_temperatures: PerLayer[int] = 16
    optimizer: PerLayer[str] = "auto"
    momentum: PerLayer[float] = 0.0
    schedule: PerLayer[str] = "auto"
    l1_decay: PerLayer[float] = 0.0
    l2_decay: PerLayer[float] = 0.0
    sparsity_target: PerLayer[float | None] = None
    sparsity_cost: PerLayer[float] = 1.0
    dropout: PerLayer[float] = 0.0
    center: PerLayer[bool] = True
    shuffle: PerLayer[bool] = True
    early_stopping: PerLayer[bool] = False
    validation_fraction: PerLayer[float] = 0.1
    n_iter_no_change: PerLayer[int] = 20
    balance: bool | str = "auto"
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("visible") is None:  # Formats 1 to 3.
            state = state | {"visible": "auto"}
        super().__setstate__(state)

    @abstractmethod
    def __skboltz_model__(self) -> EnergyBased: ...

    def __skboltz_hold__(self, model: Any) -> None:
        super().__skboltz_hold__(model)
        self._hidden_variance = hidden_variance(model.n_rows, len(model.hidden_sizes))

    def _layers_out(self) -> slice:
        output = check_choice(self.output, "output", ["last", "all"])
        return ALL_LAYERS if output == "all" else TOP_LAYER

    def _passes_through(self) -> bool:
        wanted = check_auto_or_flag(self.passthrough, "passthrough")
        if wanted == "auto":
            return self._layers_out() == ALL_LAYERS and passes_through(model_of(self))
        return wanted

    def _deep_fields(self) -> dict[str, Any]:
        sizes = check_layer_sizes(self.hidden_layer_sizes)
        rate = check_auto_or_rate(self.joint_learning_rate, "joint_learning_rate")
        init = check_choice(self.init, "init", ["layerwise", "rbm"])
        # Check these before the work.
        self._layers_out(), check_auto_or_flag(self.passthrough, "passthrough")
        return self._recipe_fields("hidden_layer_sizes") | {
            "sizes": sizes,
            "layers": Options.by_layer(self, len(sizes)),
            "codec": check_visible(self.visible),
            "starts_as_rbm": init == "rbm",
            "n_joint_iter": check_auto_or_count(self.n_joint_iter, "n_joint_iter", 0),
            "joint_rate": rate,
        }
