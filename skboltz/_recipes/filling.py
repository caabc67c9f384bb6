"""What the imputer's fit does: it trains an RBM, on rows that have gaps."""

from dataclasses import replace

from .._data.codecs import Codec
from .._training.stages import Job
from .._training.stages.on_rows import small_start
from .base import Recipe
from .likelihood import SCANT_SHARE
from .shallow import RBMRecipe

_SCANT_DECAY = 5.0  # Over the number of rows.
_UNITS, _TABLE_UNITS = (
    256,
    128,
)  # More would only memorise a table.


def default_size(kind: type[Codec]) -> int:
    return _TABLE_UNITS if kind.reads_tables else _UNITS


def default_decay(job: Job) -> float:
    """Rows that are mostly gaps are soon memorised."""
    is_scant = job.rows.observed_share < SCANT_SHARE and not job.streaming
    return is_scant * _SCANT_DECAY / len(job.rows)


def for_gaps(recipe: Recipe, job: Job) -> Recipe:
    """From large weights, a drawn value would hardly move from its first guess.

    Only mean-field finds its way from there, and only if it has enough values.
    """
    rows = job.rows
    if not isinstance(recipe, RBMRecipe):
        return recipe
    if rows.units.fills_by_mean_field and rows.observed_share >= SCANT_SHARE:
        return recipe
    return replace(recipe, start=small_start)
