"""What the fit of a deep autoencoder does."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from .._data.linear_code import LinearCode
from .._machines.unrolled import Unrolled
from .._training.options import Options
from .._training.stages import Job, LinearJob, Pretrain, Stage, Unroll
from .base import Recipe
from .likelihood import MIN_BATCH, resolve, scheduled
from .memory import check_memory, count_weights
from .summary import Summary
from .supervised import MAX_BATCH, until_settled

# The first layer is about as wide as the input, but a vocabulary gets fewer units.
_NARROWEST, _WIDEST, _MOST_WEIGHTS = 128, 512, 2**22
# Adam's rate for the narrowest layers and this batch. Its first steps are all of full
# length, however small the gradients, so the rate starts low.
_RATE, _USUAL_BATCH, _N_WARM_UP = 0.01, 64, 100


@dataclass(frozen=True, kw_only=True)
class AutoencoderRecipe(Recipe):
    """``sizes`` has the hidden layers, unless they are "auto", and then the code."""

    n_pretrain_iter: int | Literal["auto"]

    def stages(self, job: Job, before: Unrolled | None) -> list[Stage]:
        """Pretrain the layers of a new model; then unroll them, and fine-tune."""
        data = Summary.of(job)
        sizes = before.hidden_sizes if before else self._sizes_for(data.n_units)
        pretraining = [] if before else self._pretraining(data, sizes[:-1])
        options = self._fine_tuning(data, sizes)
        # Noise keeps rows that are alike close together in the code.
        return [*pretraining, Unroll(options=options, n_codes=sizes[-1], noise=0.08)]

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        sizes = [n_features, *self._sizes_for(n_features)]
        check_memory(sizes, self.layers[0], n_weights=_count_weights(sizes))

    def _fits(self, trained_sizes: list[int]) -> bool:
        return self.sizes in (trained_sizes, trained_sizes[-1:])

    def _sizes_for(self, n_units: int) -> list[int]:
        if len(self.sizes) > 1:
            return self.sizes
        wanted = min(2 ** round(math.log2(n_units)), _MOST_WEIGHTS // n_units)
        first = max(min(wanted, _WIDEST), _NARROWEST, 4 * self.sizes[0])
        return [first, first // 2, *self.sizes]

    def _pretraining(self, data: Summary, sizes: list[int]) -> list[Stage]:
        n_iter = self.n_pretrain_iter
        if n_iter == "auto":  # It only has to find directions, so few visits will do.
            n_iter = min(math.ceil(30_000 / data.n_rows), 20)
        auto = frozenset({"learning_rate", "batch_size", "optimizer", "schedule"})
        given = Options(n_iter=n_iter, device=self.layers[0].device, auto=auto)
        stages: list[Stage] = []
        for layer, size in enumerate(sizes):
            options = resolve(given, data, [size]).having(warns_of_collapse=False)
            if not n_iter:  # A chunk would get one pass.
                options = options.having(n_iter=0)
            name = f"layer {layer + 1}"
            stages.append(Pretrain(name=name, options=options, layer=layer, size=size))
            data = data.above(size)
        return stages

    def _fine_tuning(self, data: Summary, sizes: list[int]) -> Options:
        n_rows = data.n_rows
        options = scheduled(self.layers[0], data.streaming).where_auto(
            batch_size=min(max(n_rows // 30, MIN_BATCH), MAX_BATCH),
            # Of fewer rows, those held out say too little to be worth losing.
            early_stopping=n_rows >= 20 and not data.streaming,
        )
        calm = min(options.batch_size / _USUAL_BATCH, 1)
        rate = _RATE * math.sqrt(calm * _NARROWEST / max(*sizes, _NARROWEST))
        n_weights = _count_weights([data.n_units, *sizes])
        options = until_settled(options, rate, n_rows, n_weights)
        return options.having(n_warm_up=_N_WARM_UP)


def in_linear_code(job: Job, before: Unrolled | None) -> LinearJob:
    if before is None:
        linear = LinearCode.learn(job.codec, job.rows)
    else:
        linear = replace(before.linear, codec=job.codec)
        linear = linear.refined(job.rows) if job.streaming else linear
    rows = linear.rows(job.rows, training=True)
    rows = rows.kept_if_small() if job.codec.reads_tables else rows
    return LinearJob(**vars(replace(job, rows=rows)), linear=linear)


def _count_weights(sizes: list[int]) -> int:
    """Count both ways, with the shortcuts."""
    return 2 * count_weights([*sizes, sizes[0]])
