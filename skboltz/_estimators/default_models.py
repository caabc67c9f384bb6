"""Choosing an RBM for data that comes with none."""

from typing import Any

import numpy as np

from .._training.rows import Rows
from .gaussian import GaussianRBM
from .rbm import BernoulliRBM
from .restricted import RestrictedModel

_N_SAMPLED_VALUES, _MIN_SAMPLED_ROWS = 2**20, 16
_BINARY_SHARE = 0.3


def fitting_rbm_type(X: Any) -> type[RestrictedModel]:
    """Choose binary units if many values are 0, or sit at an end of their column.

    That holds for flags, pixels and sparse counts in any units, and fails for
    measurements, which Gaussian units suit.
    """
    n_sampled = max(_N_SAMPLED_VALUES // X.shape[1], _MIN_SAMPLED_ROWS)
    index = np.arange(0, X.shape[0], -(-X.shape[0] // n_sampled))
    sample = Rows(X, X.shape[1]).read(index, np.float64)
    values = sample[~np.isnan(sample)]
    # One value at each end is no sign: every column has them.
    n_repeats = sum(
        np.maximum((sample == end.reduce(sample)).sum(axis=0) - 1, 0).sum()
        for end in (np.fmin, np.fmax)
    )
    n_at_ends = max(n_repeats, np.sum(values == 0))
    is_flags = np.isin(values, [-1, 0, 1]).all()
    is_binary = is_flags or n_at_ends > _BINARY_SHARE * len(values)
    return BernoulliRBM if is_binary else GaussianRBM
