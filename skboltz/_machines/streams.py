"""From a user's ``random_state`` to random streams."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def new_streams(random_state: Any) -> tuple[np.random.RandomState, np.random.Generator]:
    """Make a new model's stream for sampling, and a separate one for training."""
    sampling, training = np.random.default_rng(draw_seed(random_state)).spawn(2)
    return np.random.RandomState(draw_seed(sampling)), training


def draw_seed(random_state: Any) -> int:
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
