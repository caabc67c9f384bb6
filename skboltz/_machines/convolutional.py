"""An RBM of patches whose hidden units slide over an image, and how it is trained."""

import math
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from .._backend import Array, Backend, compiled_backend
from .._data.codecs.patches import CONTRAST_FLOOR, Patches
from .._data.decorrelation import Decorrelation
from .._data.images import draw_images
from .._data.rows import Rows
from .._model.network import Network
from .._training.options import Options
from .._training.starts import initial_state
from .._training.state import State
from .base import TOP_LAYER, BlockFunction
from .memory import check_memory
from .plan import Job
from .undirected import Undirected
from .undirected_plans import UndirectedPlan

# A filter has a length of 1, and is rectified at this field.
_THRESHOLD = 1.0
_N_SCALING_IMAGES, _MOST_SCALING_PIXELS = 512, 2**21
_ENTRIES_AT_ONCE, _FEWEST_AT_ONCE = 2**21, 8
_N_UPDATES, _MAX_EPOCHS = 10_000, 100


@dataclass(frozen=True, kw_only=True)
class Convolutional(Undirected):
    codec: Patches
    decorrelation: Decorrelation

    def features(
        self, rows: Rows, layers: slice = TOP_LAYER, passthrough: bool = False
    ) -> Array:
        """They are computed in float32, and stay so unless the images are float64."""
        ops, (means, _, mixing, _) = self.backend(), self.decorrelation
        roots = _pooled_roots(ops, self.codec, self.network)
        shifts, mixing = ops.copy(-means @ mixing), ops.copy(mixing)

        def features(images: Array) -> Array:
            pooled, size = roots(images), len(mixing)
            mixed = ops.zeros(len(images), means.size)
            for cell in range(len(shifts)):
                part = np.s_[:, cell * size : (cell + 1) * size]
                ops.matmul(mixed[part], pooled[part], mixing, shifts[cell : cell + 1])
            return mixed

        dtype = np.float64 if rows.table.dtype == np.float64 else np.float32
        out = np.empty((rows.table.shape[0], means.size), dtype)
        count = max(_ENTRIES_AT_ONCE // (rows.width + means.size), _FEWEST_AT_ONCE)
        for first in range(0, len(out), count):
            part = slice(first, first + count)
            out[part] = ops.on_numpy(features)(rows.read(part))
        return out


def _pooled_roots(ops: Backend, codec: Patches, rbm: Network) -> BlockFunction:
    """Build the function from images to the roots of their pooled activity."""
    (weights,), windows = rbm.weights, codec.windows
    lengths = np.linalg.norm(weights, axis=0)
    filters = ops.copy(
        codec.filters(weights / np.where(lengths, lengths, 1), -_THRESHOLD)
    )

    def roots(images: Array) -> Array:
        out = ops.zeros(len(images), math.prod(windows.grid) * len(lengths))
        ops.pool(out, images, filters, windows, CONTRAST_FLOOR)
        return out

    return roots


@dataclass(frozen=True, kw_only=True)
class ConvolutionalPlan(UndirectedPlan):
    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        size = len(self.codec_options["windows"].offsets)
        # Whitening counts as a layer of the patch's size.
        check_memory(
            [size, *self.sizes], self.layers[0], 1, size * (size + self.sizes[0])
        )

    def train(self, before: Any, job: Job) -> Convolutional:
        codec = cast(Patches, job.codec)
        n_epochs = before.state.n_epochs if before else 0
        patches = codec.patches(job.rows, np.random.default_rng(n_epochs))

        def model(rbm: Undirected) -> Convolutional:
            ops, images = compiled_backend(), job.rows
            roots, most = _pooled_roots(ops, codec, rbm.network), _MOST_SCALING_PIXELS
            count = min(len(images), _N_SCALING_IMAGES, max(most // images.width, 16))
            parts = draw_images(images, count, np.random.default_rng(0))
            pooled = np.vstack([roots(images.read(part)) for part in parts])
            pooled = pooled.reshape(len(pooled), -1, self.sizes[0])
            earlier = before.decorrelation if before and job.streaming else None
            return Convolutional(
                **vars(rbm), decorrelation=Decorrelation.learn(pooled, earlier)
            )

        journal = job.journal.for_stage(None, model)
        return model(super().train(before, replace(job, rows=patches, journal=journal)))

    def _new_state(self, job: Job, rng: np.random.Generator) -> State:
        return initial_state(
            job.rows, self.sizes[0], int(rng.integers(2**31)), large_weights=False
        )

    def _resolved(self, state: State, job: Job) -> list[Options]:
        (options,) = super()._resolved(state, job)
        if self.layers[0].n_iter == "auto" and not (
            job.streaming or options.early_stopping
        ):
            n_iter = math.ceil(_N_UPDATES * options.batch_size / len(job.rows))
            options = replace(options, n_iter=min(n_iter, _MAX_EPOCHS))
        # Only the filters are used, so the density needs no balancing.
        return [replace(options, balances=False)]
