"""From a user's ``random_state`` to random streams."""

from enum import Enum
from typing import TypeAlias

import numpy as np
from sklearn.utils import check_random_state

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None


class Stream(Enum):
    """What a model's seed is used for. Saved models rely on the numbers."""

    TRAINING = 1
    LOG_PARTITION = 2
    HELD_OUT = 3
    DATA_STATES = 4
    ROW_STATISTICS = 5
    BALANCING = 6
    DIAGNOSIS = 7

    def of(self, *seeds: int) -> np.random.Generator:
        """Start the stream from a seed and, if it is to differ by them, the epochs."""
        return np.random.default_rng([*seeds, self.value])


def new_streams(
    random_state: Seed,
) -> tuple[np.random.RandomState, np.random.Generator]:
    """Make a new model's stream for sampling, and a separate one for training."""
    sampling, training = np.random.default_rng(draw_seed(random_state)).spawn(2)
    return np.random.RandomState(draw_seed(sampling)), training


def draw_seed(random_state: Seed) -> int:
    """Draw a seed from None, an integer, a ``RandomState`` or a ``Generator``."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(
            "random_state must be None, an integer in [0, 2**32), a RandomState or a "
            f"Generator; got {random_state!r}."
        ) from error
