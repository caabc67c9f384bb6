"""An RBM of patches whose hidden units slide over an image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._backend import Array, Backend, compiled_backend
from .._data.codecs.patches import CONTRAST_FLOOR, Patches
from .._data.decorrelation import Decorrelation
from .._data.images import draw_images
from .._data.rows import Rows
from .._model.network import Network
from .base import TOP_LAYER
from .undirected import Undirected

# A filter has a length of 1, and is rectified at this field.
_THRESHOLD = 1.0
_N_SCALING_IMAGES, _MOST_SCALING_PIXELS = 512, 2**21
_ENTRIES_AT_ONCE, _FEWEST_AT_ONCE = 2**21, 8
_FEW_PIXELS = 2**14


@dataclass(frozen=True, kw_only=True)
class Convolutional(Undirected):
    codec: Patches
    decorrelation: Decorrelation

    def features(
        self, rows: Rows, layers: slice = TOP_LAYER, passthrough: bool = False
    ) -> Array:
        """They are computed in float32, and stay so unless the images are float64."""
        ops, (means, _, mixing, _) = self.backend_for_rows(rows), self.decorrelation
        pool = pooler(ops, self.codec, self.network)
        shifts, mixing = ops.copy(-means @ mixing), ops.copy(mixing)
        dtype = np.float64 if rows.table.dtype == np.float64 else np.float32
        out = np.empty((rows.table.shape[0], means.size), dtype)
        count = max(_ENTRIES_AT_ONCE // (rows.width + means.size), _FEWEST_AT_ONCE)
        room = [ops.zeros(min(count, len(out)), means.size) for _ in range(2)]
        is_direct = dtype == np.float32 and ops.device_memory is None
        for first in range(0, len(out), count):
            images = rows.read(part := slice(first, first + count))
            pooled, mixed = (each[: len(images)] for each in room)
            mixed = out[part] if is_direct else mixed
            pool(pooled, ops.load(images))
            mix = partial(_mix, ops, pooled, mixed, mixing, shifts)
            ops.scanner(mix)(np.zeros((1, 1)))  # One team of threads for all cells.
            if not is_direct:
                out[part] = ops.fetch(mixed)
        return out

    def _are_few(self, rows: Rows) -> bool:
        return bool(rows.table.shape[0] * rows.width <= _FEW_PIXELS)


def _mix(
    ops: Backend, pooled: Array, out: Array, mixing: Array, shifts: Array, _: Array
) -> None:
    for cell in range(len(shifts)):
        part = np.s_[:, cell * len(mixing) : (cell + 1) * len(mixing)]
        ops.matmul(out[part], pooled[part], mixing, shifts[cell : cell + 1])


def pooler(
    ops: Backend, codec: Patches, rbm: Network
) -> Callable[[Array, Array], None]:
    """Build the function that writes the roots of some images' pooled activity."""
    filters, windows = ops.copy(pooling_filters(codec, rbm)), codec.windows
    return partial(ops.pool, filters=filters, windows=windows, floor=CONTRAST_FLOOR)


def pooling_filters(codec: Patches, rbm: Network) -> Array:
    lengths = np.linalg.norm(weights := rbm.weights[0], axis=0)
    return codec.filters(weights / np.where(lengths, lengths, 1), -_THRESHOLD)


def decorrelation_for(
    codec: Patches, rbm: Network, images: Rows, before: Decorrelation | None = None
) -> Decorrelation:
    """Measure the features of some of the images."""
    ops, cells = compiled_backend(), math.prod(codec.windows.grid)
    affordable = max(_MOST_SCALING_PIXELS // images.width, 16)
    count = min(len(images), _N_SCALING_IMAGES, affordable)
    pool, pooled = pooler(ops, codec, rbm), []
    for part in draw_images(images, count, np.random.default_rng(0)):
        pooled.append(ops.zeros(len(part), cells * rbm.sizes[1]))
        pool(pooled[-1], images.read(part))
    return Decorrelation.learn(
        np.vstack(pooled).reshape(-1, cells, rbm.sizes[1]), before
    )
