"""Centring and partly whitening pooled features, so that a linear model converges."""

from typing import NamedTuple

import numpy as np

from .._backend import Array

# The sum of the features' variances, and the share of a mean variance that is added
# to each before whitening.
_SPREAD, _FLOOR = 30.0, 0.2
_REMEMBERED = 512


class Decorrelation(NamedTuple):
    """All cells share one ``mixing`` of the filters, the nearest to leaving them be."""

    # The means (cells x filters), and the mean products of filters within a cell.
    means: Array
    products: Array
    mixing: Array
    n_images: int

    @classmethod
    def learn(cls, pooled: Array, before: "Decorrelation | None") -> "Decorrelation":
        """Measure (images x cells x filters), and add what was measured ``before``."""
        cells = pooled.reshape(-1, pooled.shape[2]).astype(np.float64)
        means, products = pooled.mean(0, np.float64), cells.T @ cells / len(cells)
        n_images = len(pooled) + (before.n_images if before else 0)
        if before is not None:
            share = len(pooled) / n_images
            means = share * means + (1 - share) * before.means
            products = share * products + (1 - share) * before.products
        variances, axes = np.linalg.eigh(products - means.T @ means / len(means))
        variances = variances.clip(0)
        # Images that are all alike say nothing about how features vary.
        if variances.mean() < 1e-10:
            variances = np.full_like(variances, max(np.mean(means**2), 1e-4))
        gains = 1 / np.sqrt(variances + _FLOOR * variances.mean())
        gains *= np.sqrt(_SPREAD / (len(means) * variances @ gains**2))
        return cls(means, products, axes * gains @ axes.T, min(n_images, _REMEMBERED))
