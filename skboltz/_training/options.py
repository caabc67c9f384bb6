"""The training options of one layer."""

import math
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    """Named and meant as on `BernoulliRBM`; `defaults.resolve` replaces "auto"."""

    learning_rate: Any = "auto"
    batch_size: Any = "auto"
    n_iter: Any = "auto"
    algorithm: str = "pcd"
    n_gibbs_steps: Any = "auto"
    n_temperatures: int = 16
    optimizer: str = "sgd"
    momentum: float = 0.0
    schedule: str = "auto"
    l1_decay: float = 0.0
    l2_decay: float = 0.0
    sparsity_target: float | None = None
    sparsity_cost: float = 1.0
    dropout: float = 0.0
    center: bool = True
    shuffle: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 20
    # From here on, all layers of a model share them.
    input_dropout: float = 0.0
    n_mean_field_steps: int = 1
    device: str = "cpu"
    # Not the user's: `defaults` derives these from what was left at "auto".
    balances: bool = False
    kept_share: float = 1.0  # Of the interactions, when training ends.
    is_grey: bool | None = None  # For `balanced`; by default the rows say.
    n_values: float = math.inf  # In the data of a deep model.
    draws_grey: bool = True
    warns_of_collapse: bool = True
    restart_chance: float = 0.0
