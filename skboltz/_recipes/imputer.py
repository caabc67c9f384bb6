"""What the imputer's fit does: it trains a density, on incomplete rows."""

import math
from dataclasses import replace

import numpy as np

from .._backend import Array
from .._data.ranges import count_values
from .._data.rows import Rows
from .._data.storage import Matrix
from .._training.options import Options
from .._training.stages import Job, Stage
from .._training.stages.on_ratings import VariationalBayes
from .._training.stages.on_rows import small_start
from .autoregressive import AutoregressiveRecipe
from .base import Recipe
from .likelihood import MIN_OBSERVED_SHARE
from .rbm import RBMRecipe

# Ratings are mostly missing, and all columns together have from 3 to so many values.
_MOST_LEVELS = 21
# Finer bins make the fills no better.
N_BINS = 32


def are_ratings(X: Matrix, weight: Array | None) -> bool:
    if 1 - count_values(X, np.isnan) / math.prod(X.shape) >= MIN_OBSERVED_SHARE:
        return False
    levels, rows = np.zeros(0), Rows(X, X.shape[1], weight=weight)
    for block, _ in rows.weighted_blocks(np.float64):
        if len(levels := np.union1d(levels, block[~np.isnan(block)])) > _MOST_LEVELS:
            return False
    return len(levels) > 2


def ratings_stages(streaming: bool) -> list[Stage]:
    """Unused hidden units shrink to 0. Further sweeps move the error by under 1%."""
    options = Options(n_iter=1 if streaming else 50)
    return [VariationalBayes(options=options, size=16)]


def rbm_options(job: Job) -> dict[str, object]:
    """Mostly missing rows hardly hold the weights back, so a penalty has to."""
    is_needed = job.rows.observed_share < MIN_OBSERVED_SHARE and not job.streaming
    return {"l2_decay": 5 / len(job.rows) if is_needed else 0.0}


def for_missing(recipe: Recipe, job: Job) -> Recipe:
    """From an RBM's large weights, a drawn value would hardly leave its first guess.

    Only mean-field finds its way from there, and only if it has enough values.
    """
    if isinstance(recipe, AutoregressiveRecipe):  # Fills need no likelihood.
        return replace(recipe, ordered_share=0)
    rows = job.rows
    is_sure = (
        rows.units.fills_by_mean_field and rows.observed_share >= MIN_OBSERVED_SHARE
    )
    if is_sure or not isinstance(recipe, RBMRecipe):
        return recipe
    return replace(recipe, start=small_start)
