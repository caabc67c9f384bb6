"""What the epoch loop needs from any kind of training."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from ..._backend import Array, Backend
from ..optimizers import Optimizer


class Learner(ABC):
    """Working copies of a model on a backend, and the step that improves them."""

    ops: Backend
    optimizer: Optimizer
    # See `Backend.scanner`.
    by_units = False

    @property
    @abstractmethod
    def parameters(self) -> list[Array]:
        """The arrays that steps change along the gradient."""

    @property
    def learned(self) -> list[Array]:
        """The arrays to copy, and write back, to return to an earlier model."""
        return self.parameters

    @property
    def shared(self) -> list[Array]:
        """The arrays that replicas on a cluster average."""
        return self.parameters

    @property
    def private(self) -> list[Array]:
        """All else that a replica carries from one step to the next."""
        return list(self.optimizer.running_sums.values())

    def scanner(self) -> Callable[..., None]:
        """Get the function that steps through streams of the arguments of a call."""
        return self.ops.scanner(self, self.by_units)

    def constrain(self) -> None:  # noqa: B027
        """Bring parameters that were set from outside back into their ranges."""

    @abstractmethod
    def export(self, start: Any) -> Any:
        """Put what has been learned into the progress that this began with."""

    @abstractmethod
    def get_ready(self, n_rows: int) -> None:
        """Get ready for steps on batches that are padded after ``n_rows``.

        Parameters may be set from outside before this, but not between those steps.
        """

    @abstractmethod
    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        """Step on the ``batch`` rows of ``source``, with any labels they have."""
