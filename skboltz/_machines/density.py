"""What a model of rows adds: likelihoods, samples and reconstructions."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from .._backend import Array, Backend, Operand
from .._data.codecs import Mixed
from .._data.codecs.drawing import draw_cells
from .._data.containers.libraries import Native
from .._data.containers.table import Table
from .._data.rows import Rows
from .._data.tables.conditions import Condition
from .._evaluation import bounds
from .._evaluation.missing import sum_out_missing
from .._evaluation.partition import LogPartition
from .._model.perceptron import Perceptron
from .base import BlockFunction, Model
from .misfit import find_misfit_of_draws
from .state import State
from .streams import Seed


class Way(NamedTuple):
    """How to find log Z, as in the estimators' ``log_partition``."""

    method: str = "auto"
    n_steps: int | str = "auto"
    random_state: Seed = None
    warns: bool = True


@dataclass(frozen=True, kw_only=True)
class Density(Model):
    @property
    @abstractmethod
    def n_rows(self) -> int:
        """The number of training rows."""

    @abstractmethod
    def log_partition(self, way: Way, rows: Rows | None = None) -> LogPartition:
        """Find or recall the log Z of `numerator`; ``rows`` start reverse chains."""

    @abstractmethod
    def numerator(self, ops: Backend) -> BlockFunction:
        """Build the function from coded rows to ``log p(x) + log Z``, or a bound."""

    @abstractmethod
    def log_density(self, rows: Rows, log_partition: float | None = None) -> Array:
        """Compute log p(x) in the input's units."""

    @abstractmethod
    def states(
        self,
        rng: np.random.Generator,
        n_steps: int,
        n_rows: int,
        given: Array | None,
        evidence: Array | None,
    ) -> Array:
        """Draw visible states; the last three arguments are those of `DrawStates`."""

    def misfit(self, conditional: bool = False) -> str | None:
        """Describe what is wrong with the density, or with the one behind ``given``."""
        return None

    def misfit_of_draws(self, states: Array) -> str | None:
        return None

    def normalizer(self, n_steps: int | None = None) -> LogPartition:
        """Get the default log Z or, with no warning, that of a shorter annealing."""
        way = Way() if n_steps is None else Way(n_steps=n_steps, warns=False)
        return self.log_partition(way)

    def log_numerators(self, rows: Rows) -> Array:
        width = 2**bounds.MAX_LISTED_UNITS
        return self.evaluate(rows, self.numerator, extra_width=width, on_device=False)

    def sample(
        self,
        n_samples: int,
        rng: np.random.Generator,
        n_steps: int,
        given: Table | Array | None = None,
        conditions: Sequence[Condition] = (),
    ) -> tuple[Array, str | None]:
        """Draw decoded rows, in whose units ``given`` is too, and name any misfit."""
        misfits = [self.misfit(given is not None)]

        def draw(n_rows: int, coded: Array | None, evidence: Array | None) -> Array:
            states = self.states(rng, n_steps, n_rows, coded, evidence)
            if given is None:
                misfits.append(self.misfit_of_draws(states))
            return states

        X = draw_cells(self.codec, draw, n_samples, rng, given, conditions)
        return X, next(filter(None, misfits), None)


@dataclass(frozen=True, kw_only=True)
class EnergyBased(Density):
    """A density whose visible units belong to a Boltzmann machine."""

    takes_sparse = True

    @property
    @abstractmethod
    def bottom(self) -> State:
        """The training state of the network that has the visible units."""

    @abstractmethod
    def decoder(self, ops: Backend, depth: int) -> BlockFunction:
        """Build the function to visible means, from the first layer or the top one."""

    @abstractmethod
    def draw(
        self,
        ops: Backend,
        out: Array,
        n_steps: int,
        given: Array | None,
        bias: Operand = 0.0,
    ) -> None:
        """Fill ``out`` with visible states. With ``given``, ``bias`` is added."""

    @abstractmethod
    def unrolled(self) -> Perceptron:
        """View the hidden layers as a feed-forward network."""

    @property
    def n_rows(self) -> int:
        return self.bottom.n_rows

    def log_density(self, rows: Rows, log_partition: float | None = None) -> Array:
        if self.codec.no_density:
            raise ValueError(self.codec.no_density)
        if log_partition is None:
            log_partition = self.normalizer().estimate
        density = self.log_numerators(rows)
        units, owners = rows.units, self.codec.owners
        for places, visible in self.codec.incomplete(rows):
            density[places] = sum_out_missing(
                lambda whole: self.log_numerators(Rows(whole, len(owners))),
                units,
                owners,
                visible,
                self.bottom.base_rates,
            )
        density -= log_partition + self.codec.log_volumes(rows)
        return density

    def reconstruction(self, features: Rows, depth: int) -> Native:
        """Find the mean input for features that start with the layer at ``depth``."""
        size, n_units = self.hidden_sizes[depth - 1], len(self.codec.owners)

        def build(ops: Backend) -> BlockFunction:
            decode = self.decoder(ops, depth)
            return lambda block: decode(block[:, :size])

        means = self.evaluate(features, build, extra_width=n_units)
        return self.codec.present(self.codec.decode(means))

    def states(
        self,
        rng: np.random.Generator,
        n_steps: int,
        n_rows: int,
        given: Array | None,
        evidence: Array | None,
    ) -> Array:
        ops, bias = self.backend(), np.zeros(len(self.codec.owners), self.dtype)
        ops.seed(rng)
        if evidence is not None:
            bias = cast(Mixed, self.codec).units.field_of_scores(evidence[None])
        states: Array = np.empty((n_rows, len(self.codec.owners)), self.dtype)
        self.draw(ops, states, n_steps, given, bias)
        return states

    def misfit_of_draws(self, states: Array) -> str | None:
        return find_misfit_of_draws(self.bottom, states)
