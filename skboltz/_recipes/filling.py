"""What the imputer's fit does: it trains a density, on rows that have gaps."""

from dataclasses import replace

from .._backend import Array
from .._data.codecs import Codec, Mixed, UnitInterval
from .._data.ranges import value_range
from .._data.storage import Matrix
from .._training.stages import Job
from .._training.stages.on_rows import small_start
from .base import Recipe
from .likelihood import SCANT_SHARE
from .orders import smooth_options
from .shallow import RBMRecipe
from .visible import choose_visible

# Ratings have so few levels that even a wide matrix of them can have bins.
_HIGHEST_RATING = 10
_SCANT_DECAY = 5.0  # Over the number of rows.
# With a few values in each row and column, one narrow layer is all that can be learned.
_SCANT_UNITS = 64


def default_kind(X: Matrix, weight: Array | None) -> type[Codec]:
    """Choose the units. Mixed ones get an autoregressive model, others an RBM."""
    kind = choose_visible(X, weight, gaps=True)
    is_rating = kind is UnitInterval and 2 < value_range(X, True)[1] <= _HIGHEST_RATING
    return Mixed if is_rating else kind


def default_options(job: Job) -> dict[str, object]:
    is_scant, n_rows = job.rows.observed_share < SCANT_SHARE, len(job.rows)
    if job.streaming:
        return {}
    if not job.codec.reads_tables:
        return {"l2_decay": is_scant * _SCANT_DECAY / n_rows}
    options = smooth_options(n_rows)
    if is_scant:
        return options | {
            "n_components": _SCANT_UNITS,
            "l2_decay": 3 * _SCANT_DECAY / n_rows,
        }
    return options


def for_gaps(recipe: Recipe, job: Job) -> Recipe:
    """From an RBM's large weights, a drawn value would hardly leave its first guess.

    Only mean-field finds its way from there, and only if it has enough values.
    """
    rows = job.rows
    is_sure = rows.units.fills_by_mean_field and rows.observed_share >= SCANT_SHARE
    if is_sure or not isinstance(recipe, RBMRecipe):
        return recipe
    return replace(recipe, start=small_start)
