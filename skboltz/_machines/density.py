"""What a model of rows adds: likelihoods, samples and reconstructions."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend
from .._data.rows import Rows
from .._evaluation import bounds
from .._evaluation.gaps import sum_out_gaps
from .._evaluation.partition import LogPartition
from .._model.perceptron import Perceptron
from .base import BlockFunction, Model
from .flaws import find_flaw_of_draws
from .state import State

_N_JUDGED_DRAWS = 1000


class Way(NamedTuple):
    """How to find log Z, as in the estimators' ``log_partition``."""

    method: str = "auto"
    n_steps: int | str = "auto"
    random_state: Any = None
    warns: bool = True


@dataclass(frozen=True, kw_only=True)
class Density(Model):
    takes_sparse = True

    @property
    @abstractmethod
    def bottom(self) -> State:
        """The training state of the network that has the visible units."""

    @abstractmethod
    def log_partition(self, way: Way, rows: Rows | None = None) -> LogPartition:
        """Find or recall the log Z of `numerator`; ``rows`` start reverse chains."""

    @abstractmethod
    def numerator(self, ops: Backend) -> BlockFunction:
        """Build the function from coded rows to ``log p(x) + log Z``, or a bound."""

    @abstractmethod
    def decoder(self, ops: Backend, depth: int) -> BlockFunction:
        """Build the function to visible means, from the first layer or the top one."""

    @abstractmethod
    def draw(self, ops: Backend, out: Array, n_steps: int, given: Array | None) -> None:
        """Fill ``out`` with visible states."""

    @abstractmethod
    def flaw(self, conditional: bool = False) -> str | None:
        """Describe what is wrong with the density, or with the one behind ``given``."""

    @abstractmethod
    def unrolled(self) -> Perceptron:
        """View the hidden layers as a feed-forward network."""

    @property
    def n_rows(self) -> int:
        return self.bottom.n_rows

    def normalizer(self, n_steps: int | None = None) -> LogPartition:
        """Get the default log Z or, with no warning, that of a shorter annealing."""
        way = Way() if n_steps is None else Way(n_steps=n_steps, warns=False)
        return self.log_partition(way)

    def log_numerators(self, rows: Rows) -> Array:
        width = bounds.WIDTH
        return self.evaluate(rows, self.numerator, extra_width=width, on_device=False)

    def log_density(self, rows: Rows, log_partition: float | None = None) -> Array:
        """Compute log p(x) in the input's units."""
        if self.codec.no_density:
            raise ValueError(self.codec.no_density)
        if log_partition is None:
            log_partition = self.normalizer().estimate
        density = self.log_numerators(rows)
        units, owners = rows.units, self.codec.owners
        for places, visible in self.codec.incomplete(rows):
            density[places] = sum_out_gaps(
                lambda whole: self.log_numerators(Rows(whole, len(owners))),
                units,
                owners,
                visible,
                self.bottom.base_rates,
            )
        density -= log_partition + self.codec.log_volumes(rows)
        return density

    def reconstruction(self, features: Rows, depth: int) -> Any:
        """Find the mean input for features that start with the layer at ``depth``."""
        size, n_units = self.hidden_sizes[depth - 1], len(self.codec.owners)

        def build(ops: Backend) -> BlockFunction:
            decode = self.decoder(ops, depth)
            return lambda block: decode(block[:, :size])

        means = self.evaluate(features, build, extra_width=n_units)
        return self.codec.present(self.codec.decode(means))

    def sample(
        self, n_samples: int, rng: np.random.Generator, n_steps: int, given: Any = None
    ) -> tuple[Array, str | None]:
        """Draw decoded rows, in whose units ``given`` is too, and describe any flaw."""
        coded = flaw = None
        if given is not None:
            coded = self.codec.encode(given, gaps=True).read(slice(None))
        ops = self.backend()
        ops.seed(rng)
        states: Array = np.empty((n_samples, len(self.codec.owners)), self.dtype)
        self.draw(ops, states, n_steps, coded)
        if given is None:
            flaw = find_flaw_of_draws(self.bottom, states[:_N_JUDGED_DRAWS])
        X = self.codec.draw(states, rng)
        if given is not None:
            np.copyto(X, given[:], where=~np.isnan(given[:]))
        return X, self.flaw(given is not None) or flaw
