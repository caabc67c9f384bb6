"""Comparing two routes to one result, whose sums are taken in different orders."""

import numpy as np
from numpy.testing import assert_allclose

from skboltz import ConvolutionalDBN, ConvolutionalRBM


def precision_of(model):
    """Get the dtype in which a model computes with float64 rows."""
    return (
        np.float32
        if isinstance(model, ConvolutionalRBM | ConvolutionalDBN)
        else np.float64
    )


def assert_close(found, expected, dtype):
    """Allow the last third of the dtype's digits to differ.

    The order of a sum depends on the processor and on the number of rows. Its error
    goes with the size of its terms, so small results get the large ones' tolerance.
    """
    tolerance = float(np.finfo(dtype).eps) ** (2 / 3)
    sizes = np.abs(np.asarray(expected, float))
    scale = sizes.max(initial=0, where=np.isfinite(sizes))
    assert_allclose(found, expected, rtol=0, atol=tolerance * scale)
