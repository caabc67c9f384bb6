"""The options of training that every machine with one hidden layer has."""

from dataclasses import dataclass

from ..._machines.streams import Seed
from .transformer import Transformer


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingOptions(Transformer):
    """They are described on `BernoulliRBM`."""

    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    algorithm: str = "pcd"
    n_gibbs_steps: int | str = "auto"
    n_temperatures: int = 16
    optimizer: str = "sgd"
    momentum: float = 0.0
    schedule: str = "auto"
    l1_decay: float = 0.0
    l2_decay: float = 0.0
    center: bool = True
    shuffle: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 20
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None
