"""What the fit of an RBM, or of an unrestricted machine, does.

`Recipe.job` codes the table, and `resolve` chooses the rate, the batch and the epochs.
`Train` runs persistent contrastive divergence, and measures the rows' clusters, where
sampling will start. `Balance` then checks the weights of the modes, and corrects them
if need be. A model that has collapsed gets a warning.
"""

from dataclasses import dataclass
from typing import ClassVar

from .._machines.undirected import Undirected
from .._training.options import Options
from .._training.stages import Balance, Job, Stage, Start, Train, corrected
from .._training.starts import initial_coupled_state, initial_state
from .base import Recipe
from .likelihood import balancing_budget, resolve
from .memory import check_memory
from .summary import Summary


@dataclass(frozen=True, kw_only=True)
class RBMRecipe(Recipe):
    # A model that has this one as a part may say how it starts.
    start: Start = initial_state

    # Whether units are also joined inside their layers.
    is_coupled: ClassVar[bool] = False

    def stages(self, data: Summary) -> list[Stage]:
        options = resolve(self.layers[0], data, self.sizes, is_coupled=self.is_coupled)
        train = Train(options=options, size=self.sizes[0], start=self.start)
        return corrected(train, self._corrections(options, data))

    def stages_for(self, job: Job, before: Undirected | None) -> list[Stage]:
        return self.stages(Summary.of(job, before))

    def _corrections(self, options: Options, data: Summary) -> list[Stage]:
        """Continuous rows, such as pixels, mostly come for features."""
        budget = balancing_budget(
            options, data, self.sizes, for_features=data.is_continuous
        )
        return [Balance(options=options, budget=budget)] if budget else []


@dataclass(frozen=True, kw_only=True)
class UnrestrictedRecipe(RBMRecipe):
    start: Start = initial_coupled_state

    is_coupled = True

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        sizes = [n_features, *self.sizes]
        check_memory(sizes, self.layers[0], n_models, sum(sizes) ** 2)
