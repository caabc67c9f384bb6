"""Pictures of fitted models, as Display classes in scikit-learn's style."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "skboltz.plotting needs matplotlib. Install it with `pip install matplotlib`, "
        "or install skboltz with its extra `plot`."
    ) from error

from ._activity import ActivityDisplay
from ._filters import FilterDisplay
from ._history import HistoryDisplay
from ._reconstructions import ReconstructionDisplay
from ._samples import SampleDisplay
from ._surprise import SurpriseDisplay

__all__ = [
    "ActivityDisplay",
    "FilterDisplay",
    "HistoryDisplay",
    "ReconstructionDisplay",
    "SampleDisplay",
    "SurpriseDisplay",
]
