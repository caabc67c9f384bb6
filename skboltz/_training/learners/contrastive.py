"""One update of a Boltzmann machine: CD, PCD or PT, on the centred gradient."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..._backend import Anchor, Array, Backend
from ..._inference.gibbs import clamped_step, fill_with_means, resample
from ..._inference.mean_field import settle
from ..._inference.origins import warped
from ..._inference.tempering import Ladders, TemperedChains
from ..._machines.state import State
from ..._model.units import Batch, Clamp
from ..loop.journal import Figures
from ..optimizers import Optimizer
from ..options import Options
from .base import Learner
from .dropout import draw_kept

# How far a hidden layer's offset moves towards a batch's mean.
_OFFSET_RATE = 0.01
# Steps of mean-field, and then of Gibbs sampling, for missing values.
_CLAMPED_STEPS = 2
# Fewer products with one state each would not pay for rounding the weights.
_MIN_QUANTIZED_ROWS = 8


class Update(Learner):
    """Working copies of a `State` on a backend, and the step that improves them.

    Each layer has one table: the batch's rows, the chains' rows, and its offset.
    The gradient is a signed sum over those rows, and so a single product.
    ``layers`` has options for each hidden layer; the first also sets what they share.
    ``n_extra`` rows before the offset have no sign, and are a subclass's to use.
    ``stays_continuous`` says that the rows are not all 0 or 1, and are not binarised.
    """

    def __init__(
        self,
        ops: Backend,
        state: State,
        layers: Sequence[Options],
        has_missing: bool = False,
        n_extra: int = 0,
        stays_continuous: bool = False,
        n_chains: int | None = None,
    ) -> None:
        self.ops, self._layers, self._has_missing = ops, layers, has_missing
        self._options = options = layers[0]
        self.network = network = state.network.copy_to(ops)
        size = options.batch_size
        n_chains = n_chains or size
        is_light = options.algorithm != "pt" and options.n_gibbs_steps <= 2
        self.by_units = network.is_restricted and is_light
        self._lay_out(takes_flags=not (stays_continuous or n_extra))

        n_rows = size + n_chains + n_extra + 1
        self._tables = network.new_states(ops, n_rows)
        self._data = [table[:size] for table in self._tables]
        self._model = [table[size : size + n_chains] for table in self._tables]
        self.offsets = [table[-1:] for table in self._tables]
        for offset, saved in zip(self.offsets, state.offsets, strict=True):
            offset[...] = ops.copy(saved)
        # Odd layers enter the gradient as means, so their draws need their own room.
        self.chains = [
            ops.zeros(*states.shape) if layer % 2 else states
            for layer, states in enumerate(self._model)
        ]
        for layer, chains in enumerate(self.chains):
            if state.chains:
                saved = state.chains[layer]
                chains[...] = ops.copy(saved[np.arange(n_chains) % len(saved)])
            else:
                ops.draw(chains, self.offsets[layer])
        self.ladders = (
            self._resume_ladders(state) if options.algorithm == "pt" else None
        )

        self._signs = ops.load(np.zeros((n_rows, 1), ops.dtype))
        self._offset_mix = ops.load(np.zeros((1, n_rows), ops.dtype))
        self.optimizer = optimizer = Optimizer(ops, options, state.running_sums)
        self._weight_rules = [
            optimizer.rule(f"weights {index}", weights, layer.l1_decay, layer.l2_decay)
            for index, (weights, layer) in enumerate(
                zip(network.weights, layers, strict=False)
            )
        ]
        decay = options.l1_decay, options.l2_decay
        self._unit_rules = {
            layer: optimizer.rule(f"units {layer}", values, *decay)
            for layer, units in enumerate(network.units)
            for values in units.parameters
        }
        self._bias_rules = [
            optimizer.rule(f"bias {layer}", bias)
            for layer, bias in enumerate(network.biases)
        ]

    @property
    def parameters(self) -> list[Array]:
        return self.network.parameters

    @property
    def learned(self) -> list[Array]:
        return [*self.parameters, *self.offsets, *self.chains]

    @property
    def shared(self) -> list[Array]:
        rungs = [self.ladders.rungs] if self.ladders else []
        return [*self.parameters, *self.offsets[1:], *rungs]

    @property
    def private(self) -> list[Array]:
        ladders = self.ladders.contents if self.ladders else []
        return [*super().private, *self.chains, *ladders]

    def constrain(self) -> None:
        self.network.constrain(self.ops)

    def export(self, state: State) -> State:
        ladders, fetch = self.ladders, self.ops.fetch
        return replace(
            state,
            network=self.network.converted(fetch),
            offsets=[state.offsets[0], *map(fetch, self.offsets[1:])],
            chains=list(map(fetch, self.chains)),
            ladders=[ladders.betas, *ladders.states_by_rung()] if ladders else [],
            running_sums=self.optimizer.export(),
        )

    def respace_ladders(self) -> Figures:
        """Even out the swaps between temperatures, and report how they have been."""
        if self.ladders is None:
            return {}
        rates = self.ladders.swap_rates()
        self.ladders.respace()
        mean, lowest = float(rates.mean()), float(rates.min())
        return {"swap_rate": mean, "lowest_swap_rate": lowest}

    def get_ready(self, n_rows: int) -> None:
        if self._quantized is not None:
            self._quantized.refresh()
        size = self._options.batch_size
        n_chains = n_rows if self._options.algorithm == "cd" else size
        self._signs[...] = self._offset_mix[...] = 0
        self._signs[:n_rows] = 1 / n_rows
        self._signs[size : size + n_chains] = -1 / n_chains
        self._offset_mix[0, :n_rows] = _OFFSET_RATE / size
        self._offset_mix[0, -1] = 1 - _OFFSET_RATE * n_rows / size

    def __call__(
        self, source: Array, batch: Array, rate: Array, *labels: Array
    ) -> None:
        self._refresh_layouts()
        self._take_batch(source, batch)
        self._move_offsets()
        if self.ladders is None:
            self._run_chains()
        else:
            self._run_ladders(self.ladders)
        self._ascend(rate)

    def _take_batch(self, source: Array, batch: Array) -> None:
        """Put the rows, and the hidden means given them, into the tables."""
        ops, data = self.ops, self._data
        ops.take(data[0], source, batch)
        if self._has_missing:
            self._observe_incomplete()
        elif self._options.binarizes:
            self.network.units[0].observe(ops, data[0])
        n_steps = self._options.n_mean_field_steps
        settle(ops, self._for_data, data, self.offsets, n_steps)

    def _lay_out(self, takes_flags: bool) -> None:
        """Make the views of the network that the rows and the chains pass through."""
        ops, network, options = self.ops, self.network, self._options
        n_rungs = options.n_temperatures if options.algorithm == "pt" else 1
        n_passes = options.batch_size * options.n_gibbs_steps * n_rungs
        self._for_data = self._for_chains = network
        if n_passes >= _MIN_QUANTIZED_ROWS and not options.dropout:
            quantized = network.laid_out(ops, quantized=True)
            self._for_chains = quantized if quantized.is_quantized else network
        is_quantized = takes_flags and self._for_chains.is_quantized
        self._layouts = list(self._for_chains.layouts)
        # The step itself keeps this one up to date.
        follows = is_quantized and self._layouts[0].is_quantized
        self._quantized = self._layouts.pop(0) if follows else None
        if network.weights:
            # Mean-field passes real values up and down the upper weights, many times.
            first = (self._for_chains if is_quantized else network).links(0)
            upper = list(map(ops.layout, network.weights[1:]))
            self._for_data = replace(network, layouts=[first, *upper])
            self._layouts += upper

    def _refresh_layouts(self) -> None:
        for layout in self._layouts:
            layout.refresh()

    def _observe_incomplete(self) -> None:
        """Draw an RBM's missing values, given the rest of their rows."""
        ops, rbm, (visible, _) = self.ops, self.network, self._data
        clamp = Clamp(ops.zeros(*visible.shape), ops.zeros(*visible.shape))
        ops.find_missing(clamp.free, visible)
        rbm.units[0].observe(ops, visible)
        ops.multiply_add(clamp.values, visible, 1.0)
        fill_with_means(ops, rbm, visible, clamp, self.offsets[0], _CLAMPED_STEPS)
        for _ in range(_CLAMPED_STEPS):
            clamped_step(ops, rbm, self._data, clamp)

    def _run_chains(self) -> None:
        ops, network, kept = self.ops, self._for_chains, self._draw_dropout_mask()
        if self._options.algorithm == "cd":
            if not network.factorizes:
                ops.multiply_add(self.chains[0], self._data[0], 1.0)
            for chains, means in zip(self.chains[1:], self._data[1:], strict=True):
                ops.draw(chains, means)
        if chance := self._options.restart_chance:
            self._restart_some_chains(chance)
        for _ in range(self._options.n_gibbs_steps):
            self._drop(self.chains, kept)
            resample(ops, network, self.chains, 0)
            resample(ops, network, self.chains, 1, self._model)
        self._drop(self._data, kept)
        self._drop(self._model, kept)

    def _restart_some_chains(self, chance: float) -> None:
        """Move chains to the batch's rows; the odd layers say where a chain is."""
        ops = self.ops
        restarts = ops.zeros(self._options.batch_size, 1)
        ops.draw(restarts, ops.copy(np.full(1, chance)))
        for chains, means in zip(self.chains[1::2], self._data[1::2], strict=True):
            change = ops.zeros(*chains.shape)
            ops.draw(change, means)
            ops.multiply_add(change, chains, -1.0, change)
            ops.multiply_add(chains, change, restarts, chains)

    def _run_ladders(self, ladders: Ladders) -> None:
        for _ in range(self._options.n_gibbs_steps):
            ladders.sweep()
        ladders.take_coldest(self.chains)
        resample(self.ops, self._for_chains, self.chains, 1, self._model)

    def _resume_ladders(self, state: State) -> Ladders:
        n_rungs = self._options.n_temperatures
        n_chains = n_rungs * self._options.batch_size
        rates = state.path_rates()
        chains = TemperedChains(self.ops, self._for_chains, rates, n_chains)
        betas, *saved = state.ladders or [np.zeros(0)]
        if len(betas) != n_rungs or len(saved[0]) != n_chains:
            betas = warped(np.linspace(0, 1, n_rungs), rates)
            saved = [
                np.tile(self.ops.fetch(each), (n_rungs, 1)) for each in self.chains
            ]
        chains.restart(saved)
        return Ladders(self.ops, chains, betas)

    def _move_offsets(self) -> None:
        for table, offset in zip(self._tables[1:], self.offsets[1:], strict=True):
            moved = self.ops.zeros(*offset.shape)
            self.ops.matmul(moved, self._offset_mix, table)
            self.ops.multiply_add(offset, moved, 1.0)

    def _draw_dropout_mask(self) -> Array | None:
        chance = self._options.dropout
        return draw_kept(self.ops, self._data[1], chance) if chance else None

    def _drop(self, layers: Sequence[Array], kept: Array | None) -> None:
        """Put dropped units at their mean, so the full model needs no rescaling."""
        if kept is not None:
            self._subtract(layers[1], layers[1], self.offsets[1])
            self.ops.multiply_add(layers[1], layers[1], kept, self.offsets[1])

    def _ascend(self, rate: Array) -> None:
        ops, network, tables = self.ops, self.network, self._tables
        slopes = network.new_states(ops, 1)
        for slope, table in zip(slopes, tables, strict=True):
            ops.matmul(slope, self._signs.T, table)
        self._add_extra_slopes(slopes)

        anchors = list(pairwise(map(Anchor, self.offsets, network.biases)))
        for below, weights in enumerate(network.weights):
            above = below + 1
            signed = ops.zeros(*tables[above].shape)
            if self._options.center:
                # sum(sign * outer(below - offset, above - offset)), with `below` left
                # sparse: its offset row meets minus the sum of the other signed rows.
                self._subtract(signed, tables[above], self.offsets[above])
                ops.multiply_add(signed, signed, self._signs)
                ops.multiply_add(signed[-1:], slopes[above], -1.0)
            else:
                ops.multiply_add(signed, tables[above], self._signs)
            self._sign_extra_rows(below, signed)
            pair = anchors[below] if self._options.center else None
            rule = self._weight_rules[below]
            quantized = None if below else self._quantized
            ops.ascend(weights, tables[below], signed, rate, rule, pair, quantized)

        for layer, rule in self._unit_rules.items():
            offset = self.offsets[layer]
            centre = offset if self._options.center else ops.zeros(*offset.shape)
            batch = Batch(tables[layer], self._signs, centre)
            network.units[layer].ascend(ops, batch, network.biases[layer], rate, rule)

        for layer, options in enumerate(self._layers, start=1):
            if options.sparsity_target is not None:
                slope, cost = slopes[layer], options.sparsity_cost
                ops.multiply_add(slope, self.offsets[layer], -cost, slope)
                ops.multiply_add(slope, slope, 1.0, cost * options.sparsity_target)
        one = ops.copy(np.ones(1))
        for bias, slope, rule in zip(
            network.biases, slopes, self._bias_rules, strict=True
        ):
            ops.ascend(bias, one, slope, rate, rule)

    def _add_extra_slopes(self, slopes: Sequence[Array]) -> None:
        """Add what the extra rows mean for the gradient of each bias."""

    def _sign_extra_rows(self, below: int, signed: Array) -> None:
        """Fill the rows that multiply a layer's extra ones in its weights' gradient."""

    def _subtract(self, out: Array, states: Array, offset: Array) -> None:
        self.ops.multiply_add(out, offset, -1.0, states)
