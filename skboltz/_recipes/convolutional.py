"""What the fits of a convolutional RBM and of a convolutional DBN do."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._backend import Windows
from .._data.codecs.patches import count_patches
from .._data.decorrelation import N_AXES
from .._machines.convolutional import Sliding
from .._model.units import GaussianUnits
from .._training.options import Options
from .._training.stages import (
    ImageJob,
    Stage,
    TrainFilters,
    TrainLowerFilters,
    TrainUpperFilters,
)
from .base import Recipe
from .likelihood import resolve
from .memory import check_memory
from .summary import Summary

# Filters stop changing after so many updates, or passes over few patches. The last is
# a ceiling on the time: patches visited, times the number of weights.
_N_UPDATES, _MAX_EPOCHS, _MAX_WORK = 10_000, 100, 3e10
# Filters for each value of a patch, in one channel and in several; and their limits.
_PER_VALUE, _PER_COLOUR_VALUE, _FEWEST_FILTERS, _MOST_FILTERS = 4, 8, 96, 384
# Under a second layer, the first has this share of them.
_LOWER_SHARE = 2 / 3
# The second layer's patches, and the fewest cells of the maps, along a side.
_UPPER_PATCH, _FEWEST_CELLS = 2, 8


@dataclass(frozen=True, kw_only=True)
class ConvolutionalRecipe(Recipe):
    def stages(self, job: ImageJob, before: Sliding | None) -> list[Stage]:
        """Train filters on the images' patches, and any second layer on their maps."""
        patches = Summary.of(job, before.layers[0] if before else None)
        options = _resolved(self.layers[0], patches, self.sizes[0])
        # A sparse RBM's units are on far less often than a linear model wants.
        first = TrainFilters(options=options, size=self.sizes[0], threshold_share=1 / 8)
        if len(self.sizes) == 1:
            return [first]
        lower = TrainLowerFilters(options=options, stage=first)
        return [lower, self._second_layer(patches, job)]

    def _second_layer(self, patches: Summary, job: ImageJob) -> Stage:
        windows, size = _windows_above(job.codec.windows, self.sizes[0]), self.sizes[1]
        n_units = len(windows.offsets)
        above = replace(
            patches,
            n_rows=count_patches(windows, len(job.images)),
            n_units=n_units,
            variance=n_units,
            units=GaussianUnits(precision=np.ones((1, n_units))),
        )
        options = _resolved(self.layers[1], above, size)
        # This layer is wide, so it gets few updates, which must go further.
        options = options.where_auto(learning_rate=4 * options.learning_rate)
        return TrainUpperFilters(options=options, size=size, windows=windows)

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        windows = self.codec_options["windows"]
        for size, options in zip(self.sizes, self.layers, strict=True):
            n_units = len(windows.offsets)
            # Whitening counts as a layer of the patch's size.
            check_memory([n_units, size], options, 1, n_units * (n_units + size))
            windows = _windows_above(windows, size)


def usual_width(windows: Windows) -> int:
    """Count the filters for "auto". Colours take far more than shapes alone do."""
    per_value = _PER_VALUE if windows.image[2] == 1 else _PER_COLOUR_VALUE
    return min(max(per_value * len(windows.offsets), _FEWEST_FILTERS), _MOST_FILTERS)


def usual_widths(windows: Windows) -> list[int]:
    """Count those of two layers. The second has a quarter of an image's cells."""
    lower = round(_LOWER_SHARE * usual_width(windows))
    return [lower, 4 * lower]


def _windows_above(windows: Windows, n_filters: int) -> Windows:
    """The maps have twice the cells of the first layer, and the second layer half."""
    sides, patch, grid = [], [], []
    for n_places, n_cells in zip(windows.places, windows.grid, strict=True):
        sides.append(side := min(max(2 * n_cells, _FEWEST_CELLS), n_places))
        patch.append(min(_UPPER_PATCH, side))
        grid.append(min(math.ceil(n_cells / 2), side - patch[-1] + 1))
    image = sides[0], sides[1], min(N_AXES, 2 * n_filters)
    return Windows(image, (patch[0], patch[1]), (grid[0], grid[1]))


def _resolved(options: Options, patches: Summary, size: int) -> Options:
    options = resolve(options, patches, [size])
    if options.early_stopping:
        return options
    n_visits = min(
        _N_UPDATES * options.batch_size, _MAX_WORK / (size * patches.n_units)
    )
    return options.where_auto(
        n_iter=min(math.ceil(n_visits / patches.n_rows), _MAX_EPOCHS)
    )
