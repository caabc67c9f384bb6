"""The Bayes classifier's own densities; see `_recipes.bayes`."""

import copy
from functools import cached_property
from typing import cast

from ..._backend import Array
from ..._data.ordering import is_continuous
from ..._machines.state import State
from ..._recipes.base import Recipe
from ..._recipes.bayes import (
    class_options,
    common_options,
    for_continuous,
    from_common,
)
from ..._training.loop.journal import Journal
from ..._training.stages import Job, run_as_part
from ..common.transformer import recipe_of
from ..density.base import DensityModel
from ..density.restricted import RestrictedModel
from .densities import BoltzmannDensities


class DefaultDensities(BoltzmannDensities):
    """Continuous rows, such as pixels, get the RBM's own defaults."""

    _common: State | None = None

    @cached_property
    def _is_continuous(self) -> bool:
        return is_continuous(self._coding.rows)

    def prepare(self, density: DensityModel, members: Array, journal: Journal) -> None:
        """Train the model that all classes start from."""
        if not self._is_continuous:
            job = self._job(density, None, members, journal, False)
            density = copy.copy(density).set_params(**common_options(job))
            recipe = from_common(
                recipe_of(cast(RestrictedModel, density)), None, job, softens=False
            )
            self._common = run_as_part(recipe.stages_for(job, None), None, job).state

    def _tailored(self, density: DensityModel, job: Job) -> tuple[DensityModel, Recipe]:
        if self._is_continuous:
            return density, for_continuous(recipe_of(cast(RestrictedModel, density)))
        density = copy.copy(density).set_params(**class_options(job))
        recipe, softens = recipe_of(cast(RestrictedModel, density)), not job.streaming
        return density, from_common(recipe, self._common, job, softens=softens)
