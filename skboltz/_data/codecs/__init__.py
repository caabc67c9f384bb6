"""Between the user's columns and the visible units."""

from .base import CODECS, Codec, Use
from .unit_interval import UnitInterval

from .standard import Standard  # isort: skip
from .mixed import Mixed  # isort: skip
from .documents import Documents  # isort: skip

__all__ = ["CODECS", "Codec", "Documents", "Mixed", "Standard", "UnitInterval", "Use"]
