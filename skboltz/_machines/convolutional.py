"""An RBM of patches whose hidden units slide over an image, and how it is trained."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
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
from .base import TOP_LAYER
from .memory import check_memory
from .plan import Job
from .state import State
from .undirected import Undirected
from .undirected_plans import UndirectedPlan

# A filter has a length of 1, and is rectified at this field.
_THRESHOLD = 1.0
_N_SCALING_IMAGES, _MOST_SCALING_PIXELS = 512, 2**21
_ENTRIES_AT_ONCE, _FEWEST_AT_ONCE = 2**21, 8
_FEW_PIXELS = 2**14
_N_UPDATES, _MAX_EPOCHS = 10_000, 100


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


@dataclass(frozen=True, kw_only=True)
class ConvolutionalPlan(UndirectedPlan):
    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        size = len(self.codec_options["windows"].offsets)
        # Whitening counts as a layer of the patch's size.
        check_memory(
            [size, *self.sizes], self.layers[0], 1, size * (size + self.sizes[0])
        )

    def train(self, before: Any, job: Job) -> Convolutional:
        codec, history = cast(Patches, job.codec), job.journal.history
        n_epochs = before.state.n_epochs if before else 0
        patches = codec.patches(job.rows, np.random.default_rng(n_epochs))

        def model(rbm: Undirected) -> Convolutional:
            earlier = before.decorrelation if before and job.streaming else None
            found = decorrelation_for(codec, rbm.network, job.rows, earlier)
            return Convolutional(
                **vars(replace(rbm, history=history)), decorrelation=found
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
