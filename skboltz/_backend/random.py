"""Counter-based random numbers.

A number depends only on its position and a key, so kernels need no shared
generator and draw what the plain array code draws, on any number of threads.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

# The golden ratio in 64 bits: adding it walks evenly through all keys.
KEY_STEP = 0x9E3779B97F4A7C15
N_QUANTILES = 2**16
HASH_FACTORS = 0x21F0AAAD, 0x735A2D97, 0x846CA68B


@functools.cache
def normal_quantiles() -> NDArray[np.float32]:
    """Get a table that turns uniform numbers into normal ones, out to 4.3."""
    return np.asarray(ndtri((np.arange(N_QUANTILES) + 0.5) / N_QUANTILES), np.float32)


def uniform(position: Any, key_low: np.uint32, key_high: np.uint32) -> Any:
    """Hash uint32 positions, an array or one, to float32 values in [0, 1)."""
    a, b, c = HASH_FACTORS
    # The casts keep compiled code in 32-bit lanes.
    bits = np.uint32(position + key_low)
    bits = np.uint32(np.uint32(bits ^ (bits >> 16)) * np.uint32(a))
    bits = np.uint32(np.uint32(bits ^ (bits >> 15) ^ key_high) * np.uint32(b))
    bits = np.uint32(np.uint32(bits ^ (bits >> 15)) * np.uint32(c))
    return np.float32(np.int32(bits >> 8)) * np.float32(2.0**-24)
