"""What the fit of a deep autoencoder does."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from .._data.linear_code import LinearCode
from .._machines.base import Model
from .._machines.unrolled import Unrolled
from .._training.options import Options
from .._training.stages import Job, LinearJob, Pretrain, Stage, Unroll
from .base import Recipe
from .likelihood import MIN_BATCH, resolve
from .memory import check_memory
from .summary import Summary
from .supervised import MAX_BATCH, until_settled

# The first layer is about as wide as the input, but a vocabulary gets fewer units.
_NARROWEST, _WIDEST, _MOST_WEIGHTS = 128, 512, 2**22
# Pretraining only has to find directions, for which so many rows are enough.
_PRETRAINING_ROWS, _MOST_PRETRAINING_EPOCHS = 30_000, 20
_BATCHES_PER_EPOCH = 30
# Adam's rate for the narrowest layers and this batch. Its first steps are all of full
# length, however small the gradients, so the rate starts low.
_RATE, _USUAL_BATCH, _N_WARM_UP = 0.01, 64, 100
# With fewer rows than this, those held out say too little to be worth losing.
_FEWEST_TO_HOLD_OUT = 20
# Noise keeps rows that are alike close together in the code.
_CODE_NOISE = 0.08


@dataclass(frozen=True, kw_only=True)
class AutoencoderRecipe(Recipe):
    """``sizes`` has the hidden layers, unless they are "auto", and then the code."""

    n_pretrain_iter: int | Literal["auto"]

    def stages(self, data: Summary, before: Unrolled | None = None) -> list[Stage]:
        """Pretrain the layers of a new model; then unroll them, and fine-tune."""
        sizes = before.hidden_sizes if before else self._sizes_for(data.n_units)
        pretraining = [] if before else self._pretraining(data, sizes[:-1])
        options = self._fine_tuning(data, sizes)
        return [
            *pretraining,
            Unroll(options=options, n_codes=sizes[-1], noise=_CODE_NOISE),
        ]

    def stages_for(self, job: Job, before: Unrolled | None) -> list[Stage]:
        return self.stages(Summary.of(job), before)

    def check_memory(self, n_features: int, n_models: int = 1) -> None:
        sizes = [n_features, *self._sizes_for(n_features)]
        options = self.layers[0].having(optimizer="adam")
        check_memory(sizes, options, n_weights=_count_weights(sizes))

    def check_kept(self, model: Model) -> None:
        *hidden, n_codes = model.hidden_sizes
        option: tuple[str, object] = "n_components", self.sizes[-1]
        if n_codes == self.sizes[-1]:
            option = "hidden_layer_sizes", self.sizes[:-1]
        sizes = [*(self.sizes[:-1] or hidden), self.sizes[-1]]
        Recipe.check_kept(replace(self, sizes=sizes, size_option=option), model)

    def _sizes_for(self, n_units: int) -> list[int]:
        if len(self.sizes) > 1:
            return self.sizes
        wanted = min(2 ** round(math.log2(n_units)), _MOST_WEIGHTS // n_units)
        first = max(min(wanted, _WIDEST), _NARROWEST, 4 * self.sizes[0])
        return [first, first // 2, *self.sizes]

    def _pretraining(self, data: Summary, sizes: list[int]) -> list[Stage]:
        n_iter = self.n_pretrain_iter
        if n_iter == "auto":
            n_iter = math.ceil(_PRETRAINING_ROWS / data.n_rows)
            n_iter = min(n_iter, _MOST_PRETRAINING_EPOCHS)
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
        options, n_rows = self.layers[0], data.n_rows
        size = min(max(n_rows // _BATCHES_PER_EPOCH, MIN_BATCH), MAX_BATCH)
        options = options.where_auto(
            batch_size=size,
            schedule="linear" if "learning_rate" in options.auto else "constant",
            early_stopping=n_rows >= _FEWEST_TO_HOLD_OUT and not data.streaming,
        )
        if data.streaming:
            options = options.having(schedule="constant")
        calm = min(options.batch_size / _USUAL_BATCH, 1)
        rate = _RATE * math.sqrt(calm * _NARROWEST / max(*sizes, _NARROWEST))
        n_weights = _count_weights([data.n_units, *sizes])
        options = until_settled(options, rate, n_rows, n_weights)
        options = options.having(optimizer="adam", n_warm_up=_N_WARM_UP)
        return options.having(n_iter=1) if data.streaming else options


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
    return 2 * sum(map(math.prod, zip(sizes, [*sizes[1:], sizes[0]], strict=True)))
