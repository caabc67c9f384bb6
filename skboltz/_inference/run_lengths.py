"""How long chains run where the caller does not say."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RunLengths:
    """In Gibbs steps. Longer runs are more precise, and change nothing else."""

    # The runs of annealing that are tried in turn, until log Z can be trusted.
    annealing: tuple[int, ...] = (1000, 4000, 16_000, 32_000, 64_000)
    # The multiply-adds of a chain in a run of about a second, which is worth more
    # precision than that.
    cheap_annealing: float = 1.5e8
    # The shortest annealing that scores held-out rows in each epoch.
    held_out: int = 300
    # As in the estimators' own `sample`.
    sampling: int = 1000
    # The chains that look for the modes of missing values, and the steps of a draw.
    n_filling_chains: int = 8
    filling: int = 200
    # The chains and steps of a first diagnosis, which most models pass.
    first_diagnosis: tuple[int, int] = (96, 100)

    @property
    def shortest_annealing(self) -> int:
        """It will do where offsets make up for its errors."""
        return self.annealing[0]


DEFAULT = RunLengths()
