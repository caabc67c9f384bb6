"""The codec for images: patches of even contrast, whitened, for Gaussian units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ..._backend import Array, Windows
from ..._model.units import GaussianUnits
from ..bulk import tame_range
from ..images import cut_patches, draw_images, sample_images
from ..ranges import column_ranges, value_range
from ..rows import Rows, Weight
from .base import SCORING, Codec, Use
from .lost_columns import warn_if_crushed, warn_of_other_units
from .standard import standardized

# Against an image variance of 1: what is added to a patch's before it is normalised.
CONTRAST_FLOOR = 0.01
# What a patch keeps of its mean, and what is added to the variances before whitening.
_LEVEL, _WHITENING_FLOOR = 0.1, 0.3
_N_PATCHES, _PATCHES_PER_IMAGE, _MOST_VALUES = 60_000, 100, 2**23
_MOST_IMAGES, _FEWEST_IMAGES, _MOST_PIXELS = 4000, 200, 2**24
# Later images are in other units if their values are this many times more or less.
_OTHER_SCALE, _N_COMPARED = 12, 64
# Most pixels span this many times less than all, if a few are outliers.
_CRUSHED = 100


@dataclass(frozen=True)
class Patches(Codec):
    """``input_range`` has the pixels' mean, and that plus their standard deviation."""

    # The fields of `Windows`.
    geometry: list[list[int]] = field(default_factory=list)
    # What is taken from a normalised patch, and what it is then multiplied by.
    centre: Array = field(default_factory=lambda: np.zeros(0))
    whitening: Array = field(default_factory=lambda: np.zeros(0))

    name, is_a_choice = "patches", False

    @cached_property
    def windows(self) -> Windows:
        return Windows(*map(tuple, self.geometry))  # type: ignore[arg-type]

    @property
    def units(self) -> GaussianUnits:
        return GaussianUnits(precision=np.ones((1, len(self.centre))))

    @classmethod
    def learn(cls, X: Any, weight: Weight, use: Use, **own: Any) -> tuple[Self, Rows]:
        """The rows are those of the images; see `patches`."""
        span, pixels = np.ptp(value_range(X)), _some_pixels(X, weight)
        if 0 < _CRUSHED * np.ptp(np.quantile(pixels, [0.05, 0.95])) < span:
            warn_if_crushed(X, weight, np.ptp(column_ranges(X, weight), axis=0))
        codec = cls.of(X, weight, own["windows"], _WHITENING_FLOOR)
        return codec, codec.unchecked(X, weight)

    @classmethod
    def of(cls, X: Any, weight: Weight, windows: Windows, floor: float) -> Self:
        """Before whitening, each variance gains ``floor`` times their mean."""
        pixels, rng = _some_pixels(X, weight), np.random.default_rng(0)
        pixels = pixels.clip(*tame_range(pixels, None))
        mean, spread = pixels.mean(), pixels.std() if np.ptp(pixels) else 0
        ends = [[mean], [mean + (spread or max(1, abs(mean)))]]
        geometry = [*map(list, (windows.image, windows.patch, windows.grid))]
        codec = cls(np.broadcast_to(ends, (2, X.shape[1])), geometry=geometry)
        images = codec.unchecked(X, weight)

        patches = codec._normalized(images, rng).astype(np.float64)
        centre = patches.mean(axis=0)
        patches -= centre
        variances, axes = np.linalg.eigh(patches.T @ patches / len(patches))
        floor *= max(variances.mean(), CONTRAST_FLOOR)
        gains = 1 / np.sqrt(variances + floor)
        gains /= np.sqrt(max(np.mean(variances * gains**2), CONTRAST_FLOOR))
        return replace(codec, centre=centre, whitening=axes * gains @ axes.T)

    def encode(self, X: Any, weight: Weight = None, use: Use = SCORING) -> Rows:
        (low, high), images = value_range(X), self.unchecked(X, weight)
        picks = np.concatenate(sample_images(images, _N_COMPARED))
        spread = np.sqrt(np.square(images.read(picks), dtype=np.float64).mean())
        mean, end = self.input_range[:, 0]
        usual = mean + (end - mean) * np.array([-2, 2])
        is_faint = low < high and _OTHER_SCALE * max(-low, high) < abs(usual).max()
        if is_faint or spread > _OTHER_SCALE:
            warn_of_other_units(low, high, usual)
        return images

    def patches(self, images: Rows, rng: np.random.Generator) -> Rows:
        """Draw the rows that the RBM learns from."""
        patches = self._normalized(images, rng)
        patches -= self.centre
        whitened = patches @ np.float32(self.whitening)
        return Rows(whitened, len(self.centre), units=self.units)

    def filters(self, weights: Array, thresholds: Array) -> Array:
        """Fold the whitening into an RBM's weights, as `Backend.pool` takes them."""
        filters = self.whitening @ weights
        level, shift = _LEVEL * filters.sum(axis=0), -self.centre @ filters
        return np.vstack([filters - filters.mean(axis=0), level, shift, thresholds])

    def filter_names(self, names: Sequence[str] | None) -> Sequence[str]:
        shape = *self.windows.patch, self.windows.image[2]
        return [f"row{y}_column{x}_channel{c}" for y, x, c in np.ndindex(shape)]

    def readable(self, filters: Array) -> Array:
        return filters @ self.whitening

    def unchecked(self, X: Any, weight: Weight = None) -> Rows:
        prepare = partial(standardized, self.input_range[:, 0])
        return Rows(X, X.shape[1], prepare, weight)

    def _normalized(self, images: Rows, rng: np.random.Generator) -> Array:
        """Draw patches. Flat ones teach nothing, so few of them are kept."""
        windows = self.windows
        n_images, per_image = _draws(windows, len(images))
        parts = map(images.read, draw_images(images, n_images, rng))
        patches = np.vstack([cut_patches(x, windows, per_image, rng) for x in parts])
        variances = patches.var(axis=1, keepdims=True)
        is_kept = variances[:, 0] > CONTRAST_FLOOR
        if is_kept.mean() > 0.05:
            patches, variances = patches[is_kept], variances[is_kept]
        means = patches.mean(axis=1, keepdims=True)
        patches -= means
        patches /= np.sqrt(variances + CONTRAST_FLOOR)
        patches += _LEVEL * means
        return patches


def count_patches(windows: Windows, n_images: int) -> int:
    """Count the patches that are drawn from so many images, with the flat ones."""
    return math.prod(_draws(windows, n_images))


def _draws(windows: Windows, n_images: int) -> tuple[int, int]:
    """Choose how many images to cut patches from, and how many from each."""
    n_places, n_pixels = math.prod(windows.places), math.prod(windows.image)
    wanted = min(_N_PATCHES, _MOST_VALUES // len(windows.offsets) + 1)
    affordable = max(_MOST_PIXELS // n_pixels, _FEWEST_IMAGES)
    n_images = min(n_images, _MOST_IMAGES, affordable)
    most = max(min(_PATCHES_PER_IMAGE, n_places), n_places // 8)
    return n_images, min(most, math.ceil(wanted / n_images))


def _some_pixels(X: Any, weight: Weight) -> Array:
    raw = Rows.of(X, weight)
    return raw.read(np.concatenate(sample_images(raw, _FEWEST_IMAGES)), np.float64)
