"""What the fits of a deep belief network and of a deep Boltzmann machine do.

A default `DBNTransformer` takes these steps.

1. `Recipe.job` refuses a model that is too large, and codes the table for the visible
   units that `choose_visible` picks.
2. `Pretrain` trains an RBM for each layer, as in steps 2 and 3 of `rbm`. The first
   learns from the rows, and each other one from the hidden means of the one below.
3. `BalanceLayer` follows the first RBM and the top one, as in step 4 there. Each layer
   warns if it has collapsed.

Only on request does `UpDown` then tune all layers. What `transform` puts out is decided
in `features`. A default DBM pretrains its layers too, trains them jointly, and then
balances the whole.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from .._machines.belief import Belief
from .._machines.undirected import Undirected
from .._messages import warn
from .._model.units import GroupedUnits
from .._training.options import Options
from .._training.stages import (
    Balance,
    BalanceLayer,
    Job,
    Joint,
    Pretrain,
    Stage,
    UpDown,
    corrected,
)
from .base import START_ANEW, Recipe
from .likelihood import MIN_UPDATES, balancing_budget, resolve
from .summary import Summary

# Shares of pretraining's rate. Both start from a good model; a dream is a noisy
# teacher, and a DBM's chains mix slowly.
_UP_DOWN_SHARE, _JOINT_SHARE = 0.1, 0.02
# Joint epochs, as a share of pretraining's. They cost ten times as much, and add to the
# likelihood but hardly to the features, which continuous rows mostly come for.
_JOINT_EPOCHS, _CONTINUOUS_JOINT_EPOCHS = 1 / 2, 1 / 10


@dataclass(frozen=True, kw_only=True)
class StackRecipe(Recipe):
    starts_as_rbm: bool
    joint_rate: float | Literal["auto"]
    n_joint_iter: int | Literal["auto"]

    def _after_pretraining(
        self, options: Options, share: float, n_iter: int, data: Summary
    ) -> Options:
        """Give the options of pretraining the next stage's rate and epochs."""
        if self.joint_rate == "auto":
            options = options.having(learning_rate=share * options.learning_rate)
        else:
            auto = options.auto - {"learning_rate"}
            options = options.having(learning_rate=self.joint_rate, auto=auto)
            options = options.where_auto(schedule="constant")
        if not data.streaming:
            n_iter = n_iter if self.n_joint_iter == "auto" else self.n_joint_iter
            options = options.having(n_iter=n_iter)
        return options.having(binarizes=True)

    def _budget(
        self, options: Options, rows: Summary, sizes: list[int], data: Summary
    ) -> int:
        """Pixels come for features, and so do tables, which have better densities."""
        for_features = data.is_continuous or isinstance(data.units, GroupedUnits)
        return balancing_budget(
            options, rows, sizes, for_features=for_features, depth=len(self.sizes)
        )


@dataclass(frozen=True, kw_only=True)
class DBNRecipe(StackRecipe):
    unties: bool

    def stages(self, job: Job, before: Belief | None) -> list[Stage]:
        """Pretrain each layer, or just those that a warm start adds; then up-down."""
        self._check(job, before)
        data = rows = Summary.of(job, before)
        rbms, top = before.rbms if before else [], len(self.sizes) - 1
        is_tuned, is_deeper = before and before.recognition, len(rbms) <= top
        n_kept = len(rbms) if is_tuned or is_deeper else 0
        n_values = data.n_rows * data.n_units
        stages: list[Stage] = []
        for layer, size in enumerate(self.sizes):
            options = resolve(self.layers[layer], rows, [size], n_values=n_values)
            if layer >= n_kept:
                stage = Pretrain(
                    name=f"layer {layer + 1}",
                    options=options,
                    layer=layer,
                    size=size,
                    is_last=layer == top,
                    mirrors=self.starts_as_rbm,
                )
                stages += self._balanced(stage, layer, rows, data)
            if layer < top:
                fitted = rbms[layer].state if layer < len(rbms) else None
                rows = rows.above(size, fitted)
        if not (self.unties and top):
            return stages

        # Chunks must first give the top RBM as many updates as the shortest fit.
        past = None if is_deeper else rbms[-1].state
        n_new = (data.n_rows - (past.n_rows if past else 0)) / options.batch_size
        is_ready = n_new + (past.n_updates if past else 0) >= MIN_UPDATES
        if is_tuned or is_ready or not data.streaming:
            share, n_iter = _UP_DOWN_SHARE, options.n_iter
            options = self._after_pretraining(options, share, n_iter, data)
            stages += self._balanced(UpDown(options=options), top, rows, data)
        return stages

    def _balanced(
        self, stage: Stage, layer: int, rows: Summary, data: Summary
    ) -> list[Stage]:
        """Follow a stage that trains a layer on ``rows``, which stand for the data."""
        options, top = stage.options, len(self.sizes) - 1
        budget = self._budget(options, rows, [self.sizes[layer]], data)
        # Rows are drawn from the top RBM, or given some values, from the first.
        if layer not in (0, top) or not budget:
            return [stage]
        balance = BalanceLayer(
            name=f"{stage.name}, balancing",
            options=options,
            budget=budget,
            layer=layer,
            is_last=layer == top,
        )
        return corrected(stage, [balance])

    def _check(self, job: Job, before: Belief | None) -> None:
        is_joint = self.unties and len(self.sizes) > 1
        if not is_joint and {self.n_joint_iter, self.joint_rate} - {"auto", 0}:
            warn(
                "n_joint_iter and joint_learning_rate have no effect on a DBN, unless "
                "it has fine_tune='up-down' and at least two hidden layers."
            )
        if before and before.recognition:
            if not self.unties or self.sizes != before.hidden_sizes:
                cause = "layers were added" if self.unties else "fine_tune is None"
                raise ValueError(
                    f"The model was tuned by up-down, but {cause}. {START_ANEW}"
                )
        elif self.starts_as_rbm:
            self._check_mirrors(job)

    def _fits(self, trained_sizes: list[int]) -> bool:
        return self.sizes[: len(trained_sizes)] == trained_sizes

    def _check_mirrors(self, job: Job) -> None:
        if not job.rows.units.can_be_hidden:
            kind = job.codec.name.capitalize()
            raise ValueError(f"init='rbm' cannot mirror {kind} visible units.")
        sizes = [job.rows.n_features, *self.sizes]
        if any(low > high for low, high in zip(sizes, sizes[2:], strict=False)):
            raise ValueError(
                "init='rbm' needs each layer to be as large as the one two below it, "
                f"but the sizes from the input up are {sizes}."
            )


@dataclass(frozen=True, kw_only=True)
class DBMRecipe(StackRecipe):
    def stages(self, job: Job, before: Undirected | None) -> list[Stage]:
        """Pretrain the layers of a new model, and then train them jointly."""
        joint = self._joint(data := Summary.of(job, before))
        options = joint.options
        budget = self._budget(options, data, self.sizes, data)
        balance = Balance(options=options, upper=joint.upper, budget=budget)
        pretraining = [] if before else self._pretraining(data)
        return [*pretraining, *corrected(joint, [balance] if budget else [])]

    def _pretraining(self, data: Summary) -> list[Stage]:
        """An inner layer of a DBM hears two neighbours, but in an RBM only one.

        Doubling that input lets the two RBMs around it each supply half of its field.
        """
        depth = 1 if self.starts_as_rbm else len(self.sizes)
        n_values, below = data.n_rows * data.n_units, data
        stages: list[Stage] = []
        for layer, gains in enumerate(pairwise([1.0, *[2.0] * (depth - 1), 1.0])):
            options, size = self.layers[layer], self.sizes[layer]
            if options.algorithm == "pt" and depth > 1:  # Gains cannot be tempered.
                options = options.having(algorithm="pcd")
            # On binary rows the chains freeze, and the weights then grow until the
            # stacked layers heed only each other.
            restarts = "learning_rate" in options.auto
            restarts &= not (options.early_stopping or data.is_continuous)
            options = resolve(
                options, below, [size], n_values=n_values, gain=math.prod(gains)
            ).having(restart_chance=0.2 if restarts else 0.0)
            stage = Pretrain(
                name=f"layer {layer + 1}",
                options=options,
                layer=layer,
                size=size,
                gains=gains,
            )
            stages.append(stage)
            below = below.above(size)
        return stages

    def _joint(self, data: Summary) -> Joint:
        first, *upper = self.layers
        options = resolve(first, data, self.sizes, n_values=data.n_rows * data.n_units)
        n_iter = options.n_iter
        if "n_iter" in first.auto:
            share = _CONTINUOUS_JOINT_EPOCHS if data.is_continuous else _JOINT_EPOCHS
            n_iter = math.ceil(share * n_iter)
        # Chunks give pretraining no time, so joint training does all the work.
        share = 1 if data.streaming else _JOINT_SHARE
        options = self._after_pretraining(options, share, n_iter, data)
        is_ours = "learning_rate" in options.auto
        options = options.having(
            algorithm="pt" if first.algorithm == "pt" else "pcd",
            dropout=0.0,
            # Mean-field can run away into a mode that no chain has found, and the
            # features with it. So now and then a chain starts again at a row.
            restart_chance=0.005 if is_ours and not data.streaming else 0.0,
        )
        return Joint(options=options, sizes=self.sizes, upper=upper)
