"""RBMs of patches whose hidden units slide over an image: one, or one on another."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._backend import Array, Backend, Windows, compiled_backend
from .._data.codecs.patches import CONTRAST_FLOOR, Patches
from .._data.decorrelation import Decorrelation
from .._data.images import sample_images
from .._data.rows import Rows
from .base import TOP_LAYER, BlockFunction, LayersFunction, Model
from .undirected import Undirected

# Fields have a spread of about 1, so over this an untrained unit would stay silent.
_HIGHEST_THRESHOLD = 2.0
# Smaller blocks lose much of what a second thread gains.
_ENTRIES_AT_ONCE, _FEWEST_AT_ONCE = 2**22, 8
_FEW_PIXELS = 2**14


@dataclass(frozen=True, kw_only=True)
class Sliding(Model):
    """A model whose features are pooled over the places of an image."""

    codec: Patches

    @property
    @abstractmethod
    def layers(self) -> list["Convolutional"]: ...

    @abstractmethod
    def encoders(self, ops: Backend, count: int) -> list[BlockFunction]:
        """Build the function from up to ``count`` images to each layer's features.

        A result lasts until the function's next call.
        """

    def features(
        self, rows: Rows, layers: slice = TOP_LAYER, passthrough: bool = False
    ) -> Array:
        """They have the precision of float32, and its type unless X is float64."""
        # In float32, NumPy's rounding would depend on a row's place among the others.
        is_plain = (
            self.device == "cpu" and rows.table.shape[0] * rows.width <= _FEW_PIXELS
        )
        ops = Backend(np.float64) if is_plain else self.backend()
        dtype = np.float64 if rows.table.dtype == np.float64 else np.float32
        n_features = sum(each.n_cells * each.n_channels for each in self.layers)
        out = np.empty((rows.table.shape[0], n_features), dtype)
        n_entries = 4 * rows.width + n_features  # Reading makes several copies.
        count = max(_ENTRIES_AT_ONCE // n_entries, _FEWEST_AT_ONCE)
        encoders = list(map(ops.on_numpy, self.encoders(ops, min(count, len(out)))))
        for first in range(0, len(out), count):
            images = rows.read(part := slice(first, first + count), ops.dtype)
            np.concatenate([each(images) for each in encoders], axis=1, out=out[part])
        return out


@dataclass(frozen=True, kw_only=True)
class Convolutional(Sliding, Undirected):
    """A cell has a channel for each filter, and then one for minus each filter."""

    decorrelation: Decorrelation
    # A field is rectified at this share of where its unit turns on. None is format 3,
    # which had a threshold of 1, and no channels for minus the filters.
    threshold_share: float | None

    @property
    def n_signs(self) -> int:
        return 1 if self.threshold_share is None else 2

    @property
    def n_channels(self) -> int:
        return self.n_signs * self.hidden_sizes[0]

    @property
    def n_cells(self) -> int:
        return math.prod(self.codec.windows.grid)

    @property
    def layers(self) -> list["Convolutional"]:
        return [self]

    @cached_property
    def filters(self) -> Array:
        """Get the weights at a length of 1, as `Backend.pool` takes them."""
        lengths = np.linalg.norm(weights := self.network.weights[0], axis=0)
        if (share := self.threshold_share) is None:
            thresholds = np.ones_like(lengths)
        else:  # By its own length, a unit that has faded would never be active.
            thresholds = -share * self.network.biases[1][0] / (lengths.max() or 1)
            thresholds = np.minimum(thresholds, _HIGHEST_THRESHOLD)
        return self.codec.filters(weights / np.where(lengths, lengths, 1), thresholds)

    def pooler(self, ops: Backend, count: int, windows: Windows) -> BlockFunction:
        """Build the function to the roots of the pooled activity, a cell a row."""
        filters = ops.copy(self.filters)
        room = _unpadded(ops, count, math.prod(windows.grid) * self.n_channels)

        def pool(images: Array) -> Array:
            out = room[: len(images)]
            ops.pool(out, images, filters, windows, CONTRAST_FLOOR)
            return out.reshape(-1, self.n_channels)

        return pool

    def encoders(self, ops: Backend, count: int) -> list[BlockFunction]:
        pool, found = self.pooler(ops, count, self.codec.windows), self.decorrelation
        axes, change = ops.copy(found.axes), ops.copy(found.change)
        shifts = ops.copy(-found.scale * found.means.ravel())
        room = ops.zeros(count * len(found.means), len(found.gains))

        def encode(images: Array) -> Array:
            features = (cells := pool(images)).reshape(len(images), -1)
            ops.multiply_add(features, features, found.scale, shifts)
            cells = features.reshape(cells.shape)
            ops.matmul(along := room[: len(cells)], cells, axes)
            ops.matmul(cells, along, change, cells)
            return cells.reshape(features.shape)

        return [encode]

    def measured(self, images: Rows, before: Decorrelation | None) -> "Convolutional":
        """Learn the decorrelation from some of the images."""
        parts = sample_images(images, most=512, fewest=16)
        pool = self.pooler(compiled_backend(), len(parts[0]), self.codec.windows)
        cells = np.vstack([pool(images.read(part)).copy() for part in parts])
        pooled = cells.reshape(-1, self.n_cells, self.n_channels)
        return replace(self, decorrelation=Decorrelation.learn(pooled, before))


@dataclass(frozen=True)
class Maps:
    """The image that a second layer sees: a fine grid of the first layer's cells.

    Their channels, less the ``centre``, go through a ``projection`` onto a few.
    """

    grid: list[int]
    centre: Array
    projection: Array

    def windows(self, below: Convolutional) -> Windows:
        return replace(below.codec.windows, grid=(self.grid[0], self.grid[1]))

    def mapper(
        self, ops: Backend, below: Convolutional, count: int, ends: Array | None = None
    ) -> BlockFunction:
        """Build the function from images to maps, in which ``ends`` become 0 and 1."""
        low, high = (0, 1) if ends is None else ends
        weights = ops.copy(self.projection / (high - low))
        shift = ops.copy(-(self.centre @ self.projection + low) / (high - low))
        pool = below.pooler(ops, count, self.windows(below))
        room = _unpadded(ops, count * math.prod(self.grid), weights.shape[1])

        def to_maps(images: Array) -> Array:
            cells = pool(images)
            ops.matmul(maps := room[: len(cells)], cells, weights, shift)
            return maps.reshape(len(images), -1)

        return to_maps


@dataclass(frozen=True, kw_only=True)
class ConvolutionalStack(Sliding):
    """Its features are the first layer's, and then the second's."""

    first: Convolutional
    maps: Maps
    second: Convolutional

    @property
    def layers(self) -> list[Convolutional]:
        return [self.first, self.second]

    @property
    def upward_weights(self) -> list[Array]:
        """Only the first layer's are weights on the input."""
        return self.first.upward_weights

    @property
    def hidden_sizes(self) -> list[int]:
        return self.first.hidden_sizes + self.second.hidden_sizes

    def hidden_means(self, ops: Backend) -> LayersFunction:
        return self.first.hidden_means(ops)

    def encoders(self, ops: Backend, count: int) -> list[BlockFunction]:
        ends = self.second.codec.input_range[:, 0]
        to_maps = self.maps.mapper(ops, self.first, count, ends)
        (encode,) = self.second.encoders(ops, count)
        return [*self.first.encoders(ops, count), lambda each: encode(to_maps(each))]


def _unpadded(ops: Backend, n_rows: int, n_columns: int) -> Array:
    """Make zeros whose rows can be regrouped without a copy."""
    return ops.zeros(1, n_rows * n_columns).reshape(n_rows, n_columns)
