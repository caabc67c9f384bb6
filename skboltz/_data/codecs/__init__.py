"""Between the user's columns and the visible units."""

from .base import CODECS, Codec
from .unit_interval import UnitInterval

from .standard import Standard  # isort: skip

__all__ = ["CODECS", "Codec", "Standard", "UnitInterval"]
