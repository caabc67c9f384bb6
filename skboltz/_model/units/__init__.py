"""Kinds of units: how a layer responds to the field that its neighbours send it."""

from .base import Batch, Clamp, Units
from .binary import BinaryUnits
from .categorical import CategoricalUnits
from .counts import CountUnits
from .coupled import CoupledUnits
from .gaussian import GaussianUnits
from .grouped import GroupedUnits

__all__ = [
    "Batch",
    "BinaryUnits",
    "CategoricalUnits",
    "Clamp",
    "CountUnits",
    "CoupledUnits",
    "GaussianUnits",
    "GroupedUnits",
    "Units",
]
