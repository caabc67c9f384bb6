"""Centring and partly whitening pooled features, so that a linear model converges."""

from typing import NamedTuple

import numpy as np
from sklearn.utils.extmath import randomized_svd

from .._backend import Array

# The sum of the features' variances, and the share of a mean variance that is added
# to each before whitening.
_SPREAD, _FLOOR = 30.0, 0.5
# More axes gain nothing, and would cost more than the filters do.
N_AXES = 48
_REMEMBERED = 512


class Decorrelation(NamedTuple):
    """All cells share the ``axes`` along which the channels vary most.

    A cell less its means is multiplied by ``scale``, and along each axis by its gain.
    """

    means: Array  # Cells x channels.
    axes: Array  # Channels x axes.
    gains: Array
    scale: float
    # Within a cell: the variance along each axis, and that of all other directions.
    variances: Array
    rest: float
    n_images: int

    @classmethod
    def learn(cls, pooled: Array, before: "Decorrelation | None") -> "Decorrelation":
        """Measure (images x cells x channels), and add what was measured ``before``."""
        (n_new, n_cells, width), means = pooled.shape, pooled.mean(0, np.float64)
        n_images, rest = n_new + (before.n_images if before else 0), 0.0
        # The products of these rows' columns are the channels' covariance.
        roots = (pooled - np.float32(means)).reshape(-1, width)
        roots /= np.sqrt(n_images * n_cells)
        n_axes = min(N_AXES, width)
        parts: list[Array] = [roots, np.zeros((n_axes, width))]
        if before is not None:
            kept = 1 - n_new / n_images
            parts.append(np.sqrt(kept * before.variances[:, None]) * before.axes.T)
            parts.append(np.sqrt(kept * (1 - kept) / n_cells) * (means - before.means))
            means, rest = (1 - kept) * means + kept * before.means, kept * before.rest
        roots = np.vstack(parts, dtype=np.float32)
        _, spreads, axes = randomized_svd(roots, n_axes, n_iter=2, random_state=0)
        variances = np.square(spreads, dtype=np.float64)
        rest += max(np.square(roots).sum(dtype=np.float64) - variances.sum(), 0)

        # Images that are all alike say nothing about how features vary.
        if (usual := (variances.sum() + rest) / width) < 1e-10:
            gains, total = np.ones(n_axes), width * max(np.mean(means**2), 1e-4)
        else:
            floor = _FLOOR * usual
            gains = np.sqrt((variances[-1] + floor) / (variances + floor))
            total = variances @ gains**2 + rest
        scale = float(np.sqrt(_SPREAD / (n_cells * total)))
        n_images = min(n_images, _REMEMBERED)
        return cls(means, axes.T, gains, scale, variances, float(rest), n_images)

    @classmethod
    def of_mixing(
        cls, means: Array, products: Array, mixing: Array, n_images: int
    ) -> "Decorrelation":
        """Read format 3, which had the whole matrix and the channels' mean products."""
        gains, axes = np.linalg.eigh(mixing)
        covariance = products - means.T @ means / len(means)
        variances = (axes * (covariance @ axes)).sum(axis=0).clip(0)
        return cls(means, axes, gains, 1.0, variances, 0.0, n_images)

    @property
    def change(self) -> Array:
        """What each unit along an axis adds to the channels."""
        change: Array = (self.gains[:, None] - 1) * self.axes.T
        return change

    @property
    def projection(self) -> Array:
        """Get weights onto the axes that halve the logarithms of their variances."""
        largest = self.variances.max() or 1
        return self.axes * (self.variances / largest + 1e-3) ** -0.25
