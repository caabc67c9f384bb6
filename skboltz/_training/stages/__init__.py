"""A fit is a list of stages: values that say all about the training that they do."""

from .base import Job, Stage, run, run_as_part
from .fine_tuning import FineTune
from .layerwise import Joint, Pretrain, UpDown
from .masking import TrainGivenLabel, TrainMasked
from .on_images import ImageJob, TrainFilters, TrainLowerFilters, TrainUpperFilters
from .on_labels import LabelledJob, TrainWithLabel
from .on_modes import Balance, BalanceLayer, RemoveSpuriousModes, Shrink, corrected
from .on_rows import Start, Train
from .unrolling import LinearJob, Unroll

__all__ = [
    "Balance",
    "BalanceLayer",
    "FineTune",
    "ImageJob",
    "Job",
    "Joint",
    "LabelledJob",
    "LinearJob",
    "Pretrain",
    "RemoveSpuriousModes",
    "Shrink",
    "Stage",
    "Start",
    "Train",
    "TrainFilters",
    "TrainGivenLabel",
    "TrainLowerFilters",
    "TrainMasked",
    "TrainUpperFilters",
    "TrainWithLabel",
    "Unroll",
    "UpDown",
    "corrected",
    "run",
    "run_as_part",
]
