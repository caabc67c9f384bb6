"""What the fit of an RBM, or of an unrestricted machine, does."""

from dataclasses import dataclass

from .._machines.undirected import Undirected
from .._training.stages import Job, Stage, Start, Train
from .._training.starts import initial_coupled_state, initial_state
from .base import Recipe
from .likelihood import resolve
from .memory import check_memory
from .summary import Summary


@dataclass(frozen=True, kw_only=True)
class RBMRecipe(Recipe):
    # A model that has this one as a part may say how it starts.
    start: Start = initial_state

    def stages(self, data: Summary) -> list[Stage]:
        options = resolve(self.layers[0], data, self.sizes)
        return [Train(options=options, size=self.sizes[0], start=self.start)]

    def stages_for(self, job: Job, before: Undirected | None) -> list[Stage]:
        return self.stages(Summary.of(job, before.state if before else None))


@dataclass(frozen=True, kw_only=True)
class UnrestrictedRecipe(RBMRecipe):
    def stages(self, data: Summary) -> list[Stage]:
        options = resolve(self.layers[0], data, self.sizes, is_coupled=True)
        return [Train(options=options, size=self.sizes[0], start=initial_coupled_state)]

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        sizes = [n_features, *self.sizes]
        check_memory(sizes, self.layers[0], n_models, sum(sizes) ** 2)
