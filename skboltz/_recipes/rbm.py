"""What the fit of an RBM, or of an unrestricted machine, does.

A default `BernoulliRBM` takes these steps.

1. `Recipe.job` refuses a model that is too large, and maps any other range to [0, 1].
2. `resolve` chooses the rate, the batch size and the epochs from the data's `Summary`.
3. `Train` starts near independent units with the data's means. For each minibatch it
   draws binary states from the rows, takes one Gibbs step of persistent chains, and
   follows the centred gradient at a rate that falls linearly to zero. Then it finds
   clusters of the rows, where sampling will start.
4. `Balance` checks the weights of the model's modes, and corrects them if need be. It
   is left out if `balancing_budget` gives it no steps.
5. The last of these stages warns if the model has collapsed.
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

    def stages(self, job: Job, before: Undirected | None) -> list[Stage]:
        data = Summary.of(job, before)
        options = resolve(self.layers[0], data, self.sizes, is_coupled=self.is_coupled)
        train = Train(options=options, size=self.sizes[0], start=self.start)
        return corrected(train, self._corrections(options, data))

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
