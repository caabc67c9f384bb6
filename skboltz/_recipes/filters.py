"""What the fit of a convolutional RBM does."""

import math
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._data.codecs.patches import Patches
from .._machines.convolutional import Convolutional
from .._training.stages import ImageJob, Job, Stage, TrainFilters
from .base import Recipe
from .likelihood import resolve
from .memory import check_memory
from .summary import Summary

# Filters stop changing after so many updates, or passes over few patches.
_N_UPDATES, _MAX_EPOCHS = 10_000, 100


@dataclass(frozen=True, kw_only=True)
class FilterRecipe(Recipe):
    def stages(self, patches: Summary) -> list[Stage]:
        options = resolve(self.layers[0], patches, self.sizes)
        if not (patches.streaming or options.early_stopping):
            n_iter = math.ceil(_N_UPDATES * options.batch_size / patches.n_rows)
            options = options.where_auto(n_iter=min(n_iter, _MAX_EPOCHS))
        return [TrainFilters(options=options, size=self.sizes[0])]

    def stages_for(self, job: ImageJob, before: Convolutional | None) -> list[Stage]:
        return self.stages(Summary.of(job, before.state if before else None))

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        size = len(self.codec_options["windows"].offsets)
        # Whitening counts as a layer of the patch's size.
        n_weights = size * (size + self.sizes[0])
        check_memory([size, *self.sizes], self.layers[0], 1, n_weights)


def on_patches(job: Job, before: Convolutional | None) -> ImageJob:
    """Draw patches from the job's images, and new ones for a warm start."""
    rng = np.random.default_rng(before.state.n_epochs if before else 0)
    patches = cast(Patches, job.codec).patches(job.rows, rng)
    return ImageJob(**vars(replace(job, rows=patches)), images=job.rows)
