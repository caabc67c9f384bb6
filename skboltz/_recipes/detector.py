"""How the outlier detector trains the density of each fold."""

import math
from dataclasses import replace

from .autoregressive import AutoregressiveRecipe
from .base import Recipe

# The usual fit of fewer rows is brief already.
_FEW_ROWS = 250


def detector_options(n_rows: int) -> dict[str, object]:
    """There are four models, so each has one hidden layer, and a brief training."""
    if n_rows < _FEW_ROWS:
        return {"n_bins": 48}
    n_iter = min(max(round(1000 / math.sqrt(n_rows)), 2), 40)
    sizes = {"n_components": 48, "n_bins": 48}
    return sizes | {
        "learning_rate": 0.012,
        "dropout": 0.05,
        "n_iter": n_iter,
        "early_stopping": True,
    }


def for_detecting(recipe: Recipe) -> Recipe:
    """Learn no difference of two cells, which would vouch for both."""
    options = {k: v for k, v in recipe.codec_options.items() if k != "differences"}
    recipe = replace(recipe, codec_options=options)
    if isinstance(recipe, AutoregressiveRecipe):  # Cells matter more than the density.
        return replace(recipe, ordered_share=0)
    return recipe
