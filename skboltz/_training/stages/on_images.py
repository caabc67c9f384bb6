"""Stages that train filters on the patches of images."""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from ..._backend import Windows, compiled_backend
from ..._data.codecs.patches import Patches
from ..._data.decorrelation import Decorrelation
from ..._data.images import draw_images
from ..._data.rows import Rows
from ..._machines.convolutional import Convolutional, ConvolutionalStack, Maps
from ..._machines.undirected import Undirected
from .base import Job, Stage, run_as_part
from .on_rows import Train, small_start

# The second layer learns from the maps of so many images, or of so many pixels.
_MOST_IMAGES, _FEWEST_IMAGES, _MOST_PIXELS = 1200, 32, 2**24
_IMAGES_AT_ONCE = 32
# The maps' channels are half whitened already, so they get this floor in `Patches.of`.
_FLOOR = 3.0


@dataclass(frozen=True)
class ImageJob(Job):
    """Its rows are patches of the images."""

    codec: Patches
    images: Rows

    @classmethod
    def of(cls, job: Job, before: Convolutional | None) -> "ImageJob":
        """Draw patches from a job's images, and new ones for a warm start."""
        rng = np.random.default_rng(before.state.n_epochs if before else 0)
        patches = cast(Patches, job.codec).patches(job.rows, rng)
        fields: dict[str, Any] = vars(job) | {"rows": patches, "images": job.rows}
        return cls(**fields)


@dataclass(frozen=True, kw_only=True)
class TrainFilters(Stage):
    """Train an RBM on patches, and measure its pooled features on the images."""

    size: int
    # As on `Convolutional`, for a new model.
    threshold_share: float

    def run(self, before: Convolutional | None, job: ImageJob) -> Convolutional:
        earlier = before.decorrelation if before and job.streaming else None

        def model(rbm: Undirected) -> Convolutional:
            unmeasured = Convolutional(
                **vars(rbm),
                decorrelation=cast(Decorrelation, None),
                threshold_share=(before or self).threshold_share,
            )
            return unmeasured.measured(job.images, earlier)

        stage = Train(options=self.options, size=self.size, start=small_start)
        journal = job.journal.for_stage(None, model)
        return model(stage.run(before, replace(job, journal=journal)))


@dataclass(frozen=True, kw_only=True)
class TrainLowerFilters(Stage):
    """Run the ``stage`` that trains the first of two layers."""

    stage: TrainFilters
    name: str = "layer 1"

    def run(
        self, before: ConvolutionalStack | None, job: ImageJob
    ) -> Convolutional | ConvolutionalStack:
        first: Convolutional = run_as_part([self.stage], before and before.first, job)
        return replace(before, first=first) if before else first


@dataclass(frozen=True, kw_only=True)
class TrainUpperFilters(Stage):
    """Train a second layer on the maps of the first, which have these ``windows``."""

    size: int
    windows: Windows
    name: str = "layer 2"

    def run(
        self, before: Convolutional | ConvolutionalStack, job: ImageJob
    ) -> ConvolutionalStack:
        if isinstance(before, ConvolutionalStack):
            first, maps, second = before.first, before.maps, before.second
        else:
            first, found, second = before, before.decorrelation, None
            grid = list(self.windows.image[:2])
            maps = Maps(grid, found.means.mean(axis=0), found.projection)

        affordable = max(_MOST_PIXELS // job.images.width, _FEWEST_IMAGES)
        count = min(len(job.images), _MOST_IMAGES, affordable)
        rng = np.random.default_rng(second.state.n_epochs if second else 0)
        to_maps = maps.mapper(compiled_backend(), first, _IMAGES_AT_ONCE)
        X = np.vstack(
            [
                to_maps(job.images.read(part)).copy()
                for some in draw_images(job.images, count, rng)
                for part in np.array_split(some, -(-len(some) // _IMAGES_AT_ONCE))
            ]
        )
        codec = second.codec if second else Patches.of(X, None, self.windows, _FLOOR)

        def stacked(second: Convolutional) -> ConvolutionalStack:
            return ConvolutionalStack(
                first=first, maps=maps, second=second, **job.fields()
            )

        part = ImageJob.of(replace(job, rows=codec.unchecked(X), codec=codec), second)
        stage = TrainFilters(options=self.options, size=self.size, threshold_share=1)
        return stacked(run_as_part([stage], second, part, stacked))
