"""The backend's operations as calls of float32 kernels."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse

from ..arrays import (
    QUANTIZATION_STEP,
    Anchor,
    Array,
    Backend,
    Factor,
    Layout,
    Operand,
    Out,
    QuantizedMatrix,
    StepRule,
    sigmoid,
)
from ..groups import Groups
from ..random import normal_quantiles
from ..windows import Windows
from . import team
from .kernels import (
    ascent,
    chains,
    convolution,
    csr_products,
    elementwise,
    flips,
    group_softmax,
    perceptrons,
    products,
    quantization,
    quantized_products,
    word_draws,
)
from .matrix import FLOAT_BYTES, PANEL, Kernel, padded
from .operands import (
    broadcast,
    checked,
    csr_parts,
    factor,
    optional,
    output,
    rows_or_row,
)
from .shorts import LARGEST
from .tape import Tape
from .vectors import LANES

# Work is counted as in `tape`; these are for one entry of a matrix.
_COPY_WORK, _SIGMOID_WORK, _STEP_WORK = 8, 32, 16
_SCALAR_WORK = 512
_MIN_ROWS_PER_TASK = 12
_MIN_HALVED_DEPTH = 4 * PANEL
# Smaller products gain too little from 16 bits.
_MIN_QUANTIZED_WEIGHTS, _MIN_QUANTIZED_SIDE = 2**15, 48
_QUANTIZED_GAIN = 3
# So many rows of a 16-bit panel mostly stay in the first-level cache. Each slab costs
# a pass over the result, which pays for hidden states but not for sparser data.
_SLAB_DEPTH = 400


class CompiledBackend(Backend):
    """Runs each operation as a kernel, and a whole scan in compiled code."""

    def __init__(self, n_threads: int | None = None) -> None:
        super().__init__(np.float32)
        self._n_threads = n_threads or team.thread_limit()
        self._tape: Tape | None = None
        self._by_units = False

    def zeros(self, n_rows: int, n_columns: int) -> Array:
        width = padded(n_columns)
        memory = np.zeros(n_rows * width + LANES, np.float32)
        skip = -memory.ctypes.data // memory.itemsize % LANES
        return memory[skip:][: n_rows * width].reshape(n_rows, width)[:, :n_columns]

    def borrow(self, values: Array) -> Array:
        return self.copy(values)

    def scanner(
        self, step: Callable[..., None], by_units: bool = False
    ) -> Callable[..., None]:
        tapes: dict[Hashable, Tape] = {}

        def scan(*streams: Array) -> None:
            if len({len(stream) for stream in streams}) != 1:
                raise ValueError("Streams must have one length.")
            if not len(streams[0]):
                return
            layout = tuple((s.shape[1:], s.strides[1:], s.dtype) for s in streams)
            if layout not in tapes:
                self._tape, self._by_units = Tape(streams), by_units
                try:
                    step(*(stream[0] for stream in streams))
                    tapes[layout] = self._tape
                finally:
                    self._tape, self._by_units = None, False
            self._play(tapes[layout], streams)

        return scan

    def take(self, out: Array, source: Array, rows: Array) -> None:
        precision = np.float64 if source.dtype == np.float64 else np.float32
        operands = [
            output(out),
            checked(source, (len(source), out.shape[1]), precision),
            checked(rows[None], (1, len(out)), np.int64),
        ]
        self._call_elementwise(elementwise.take_kernel, operands, out, 2 * _COPY_WORK)

    def matmul(self, out: Array, a: Array, b: Factor, add: Array | None = None) -> None:
        if sparse.issparse(a):
            self._multiply_csr(out, a, cast(Array, b), add)
            return
        (rows, columns), depth = out.shape, b.shape[0]
        work = rows * depth * columns
        if isinstance(b, QuantizedMatrix):
            kernel = quantized_products.quantized_matmul_kernel
            room = quantized_products.scratch_size
            panels = checked(b.panels, quantization.table_shape(depth, columns))
            factors, work = [checked(a, (rows, depth)), panels], work // _QUANTIZED_GAIN
            is_upward = b.is_upward
            n_slabs = 1 if is_upward else -(-depth // _SLAB_DEPTH)
            settings = [np.array([[n_slabs]], np.int64)]
        else:
            kernel, room = products.matmul_kernel, products.scratch_size
            factors = [factor(a, (rows, depth)), factor(b, (depth, columns))]
            is_upward, settings = b.strides[1] == FLOAT_BYTES, []
        is_halved = rows > 1 and is_upward and self._is_halved(depth)
        buffer = self.zeros(rows, columns) if is_halved else None
        start = None if add is None else rows_or_row(add, out.shape)
        n_parts = 1 if buffer is None else 2
        by_columns = self._by_units or rows < _MIN_ROWS_PER_TASK * self._n_threads
        limit = -(-columns // PANEL) if by_columns else rows
        self._call(
            kernel,
            [output(out), *factors, start, buffer, *settings],
            n_tasks=n_parts * min(limit, max(1, self._n_threads // n_parts)),
            work=work,
            scratch_floats=room(rows, depth),
            by_columns=by_columns,
        )
        if buffer is not None:
            self.multiply_add(out, out, 1.0, buffer)

    def matmul_each(
        self,
        out: Array,
        a: Array,
        b: Array,
        add: Array | None = None,
        *,
        transposed: bool = False,
    ) -> None:
        (rows, columns), depth = out.shape, a.shape[1]
        shape = (columns, depth) if transposed else (depth, columns)
        if (count := len(b) // shape[0]) == 1:
            self.matmul(out, a, b.T if transposed else b, add)
            return
        rows = rows // count * count  # So the checks refuse members of unequal size.
        if add is not None:
            add = checked(add, (count if len(add) == count else rows, columns))
        operands = [output(out, (rows, columns)), checked(a, (rows, depth))]
        operands += [checked(b, (count * shape[0], shape[1]))]
        # A member is cut up only so that all threads get as much.
        n_parts = self._n_threads // math.gcd(count, self._n_threads)
        self._call(
            perceptrons.matmul_each_kernel,
            [*operands, add, np.array([[count, transposed]], np.int64)],
            n_tasks=count * min(n_parts, -(-rows // count // _MIN_ROWS_PER_TASK)),
            work=rows * depth * columns,
            scratch_floats=products.scratch_size(rows // count, depth),
        )

    def take_columns(
        self, out: Array, source: Array, columns: Array, n_parts: int = 1
    ) -> None:
        if not 0 <= columns.min() <= columns.max() < source.shape[1]:
            raise ValueError(f"A column is not one of the {source.shape[1]} there are.")
        size = len(source) // n_parts
        operands = [
            output(out, (len(columns) * size, columns.shape[1])),
            checked(source, (n_parts * size, source.shape[1])),
            checked(columns, columns.shape, np.int64),
        ]
        kernel, work = perceptrons.take_columns_kernel, out.size * 2 * _COPY_WORK
        self._call(kernel, operands, n_tasks=len(columns), work=work)

    def softmax_error(
        self, field: Array, states: Array, shares: Array, totals: Out = None
    ) -> None:
        shape = len(field), 1
        operands = [output(field), checked(states, shape), checked(shares, shape)]
        self._call(
            perceptrons.softmax_error_kernel,
            [*operands, optional(totals, shape)],
            n_tasks=min(self._n_threads, len(field)),
            work=field.size * _SIGMOID_WORK,
            scratch_floats=padded(field.shape[1]),
        )

    def gate(self, out: Array, values: Array, gates: Array, owners: Array) -> None:
        self._call_by_gate(perceptrons.gate_kernel, output(out), values, gates, owners)

    def sum_by_gate(self, out: Array, a: Array, b: Array, owners: Array) -> None:
        self._call_by_gate(perceptrons.sum_by_gate_kernel, a, b, output(out), owners)

    def activate_hidden(
        self, field: Array, slopes: Out, is_rectified: bool, dropout: float = 0.0
    ) -> None:
        settings = np.array([[is_rectified, 1 - dropout]], np.float32)
        operands = [output(field), optional(slopes, field.shape), settings]
        kernel, draws = perceptrons.activate_hidden_kernel, bool(dropout)
        self._call_elementwise(kernel, operands, field, _SIGMOID_WORK, draws)

    def layout(self, weights: Array, quantized: bool = False) -> Layout:
        rows, columns = checked(weights, weights.shape).shape
        is_quantized = (
            quantized and _gains_from_quantization(weights) and _fits_16_bits(weights)
        )
        if is_quantized:
            up = self._table(rows, columns, is_upward=True)
            down = self._table(columns, rows, is_upward=False)
            kernel = quantization.quantize_weights_kernel
            layout, operands = Layout(up, down), [up.panels, down.panels]
        else:
            kernel, transpose = quantization.transpose_kernel, self.zeros(columns, rows)
            layout, operands = Layout(weights, transpose), [transpose]
        refresh = partial(
            self._call,
            kernel,
            [*operands, weights],
            n_tasks=min(self._n_threads, -(-rows // PANEL)),
            work=weights.size * _COPY_WORK,
            scratch_floats=quantization.TILE_SCRATCH,
        )
        refresh()
        return Layout(layout.up, layout.down, refresh, is_quantized)

    def multiply_add(self, out: Array, a: Array, b: Operand, c: Operand = 0.0) -> None:
        shape = out.shape
        operands = [
            output(out),
            rows_or_row(a, shape),
            broadcast(b, shape),
            broadcast(c, shape),
        ]
        self._call_elementwise(
            elementwise.multiply_add_kernel, operands, out, _COPY_WORK
        )

    def activate(
        self,
        field: Array,
        gain: Operand = 1.0,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        self._activate(elementwise.activate_kernel, field, gain, mean, sample)

    def activate_gaussian(
        self,
        field: Array,
        precision: Array,
        gain: Operand = 1.0,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        tables = checked(precision, (1, field.shape[1])), normal_quantiles()[None]
        self._activate(elementwise.gaussian_kernel, field, gain, mean, sample, *tables)

    def activate_one_of(
        self, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        operands = [checked(field, field.shape)]
        results = [optional(each, field.shape) for each in (mean, sample)]
        self._call(
            elementwise.one_of_kernel,
            [*operands, *results],
            n_tasks=min(self._n_threads, len(field)),
            work=field.size * _SIGMOID_WORK,
            scratch_floats=field.shape[1],
            draws=sample is not None,
        )

    def activate_groups(
        self,
        field: Array,
        groups: Groups,
        noise: Array | None = None,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        (rows, size), n_groups = field.shape, len(groups)
        operands = [
            checked(field, field.shape),
            *(optional(each, field.shape) for each in (mean, sample)),
        ]
        operands += [
            checked(groups.back[None], (1, size), np.int64),
            groups.edges[None],
        ]
        operands += [None if noise is None else checked(noise, (1, n_groups))]
        self._call(
            group_softmax.groups_kernel,
            operands,
            n_tasks=min(self._n_threads, -(-rows // LANES)),
            work=field.size * 2 * _SIGMOID_WORK,
            scratch_floats=group_softmax.scratch_size(size),
            draws=sample is not None,
        )

    def activate_counts(
        self,
        field: Array,
        length: int,
        *,
        mean: Out = None,
        sample: Out = None,
        log_total: Out = None,
    ) -> None:
        rows, size = shape = field.shape
        operands = [
            checked(field, shape),
            optional(mean, shape),
            optional(sample, shape),
        ]
        operands += [optional(log_total, (rows, 1)), np.array([[length]], np.int64)]
        self._call(
            word_draws.counts_kernel,
            operands,
            n_tasks=min(self._n_threads, rows),
            work=rows * (size * _SIGMOID_WORK + length * 4 * _SCALAR_WORK),
            scratch_floats=word_draws.scratch_size(size),
            draws=sample is not None,
        )

    def pool(
        self, out: Array, images: Array, filters: Array, windows: Windows, floor: float
    ) -> None:
        (height, width, n_channels), (high, wide) = windows.image, windows.grid
        depth, n_filters = len(windows.offsets) + 3, filters.shape[1]
        size = -(-n_filters // convolution.STRIP) * convolution.STRIP
        strips = self.zeros(size // convolution.STRIP, depth * convolution.STRIP)
        wider = np.pad(
            checked(filters, (depth, n_filters)), [(0, 0), (0, size - n_filters)]
        )
        strips[...] = (
            wider.reshape(depth, len(strips), -1).swapaxes(0, 1).reshape(strips.shape)
        )
        line, n_images = width * n_channels, len(images)
        n_signs = 1 + (out.shape[1] > high * wide * n_filters)
        sizes = line, n_channels, windows.patch[0], wide, n_filters, n_signs
        operands = [
            output(out, (n_images, high * wide * n_signs * n_filters)),
            checked(images, (n_images, height * line)),
            strips,
            windows.offsets[None],
            *windows.pairs,
            np.array([sizes], np.int64),
            broadcast(floor, (1, 1)),
        ]
        self._call(
            convolution.pool_kernel,
            operands,
            n_tasks=min(self._n_threads, n_images),
            work=n_images * len(windows.corners) * depth * size,
            scratch_floats=convolution.scratch_size(windows.grid, size, line),
        )

    def maximum(self, values: Array, floor: float) -> None:
        operands = [output(values), broadcast(floor, (1, 1))]
        self._call_elementwise(elementwise.maximum_kernel, operands, values, _COPY_WORK)

    def find_missing(self, missing: Array, values: Array) -> None:
        operands = [output(missing), output(values, missing.shape)]
        self._call_elementwise(
            elementwise.find_missing_kernel, operands, missing, _COPY_WORK
        )

    def draw(self, out: Array, probability: Array) -> None:
        operands = [output(out), rows_or_row(probability, out.shape)]
        kernel = elementwise.draw_kernel
        self._call_elementwise(kernel, operands, out, 2 * _COPY_WORK, draws=True)

    def draw_groups(self, out: Array, probability: Array, groups: Groups) -> None:
        operands = [
            output(out, (len(out), len(groups.back))),
            checked(probability, (len(out), 1)),
            groups.edges[None],
        ]
        kernel = group_softmax.draw_groups_kernel
        self._call_by_rows(kernel, operands, out, _COPY_WORK, draws=True)

    def activate_in_turn(
        self,
        states: Array,
        field: Array,
        weights: Array,
        gain: Operand = 1.0,
        base: Operand = 0.0,
        free: Operand = 1.0,
        *,
        draws: bool,
    ) -> None:
        rows, size = shape = states.shape
        operands = [output(states), output(field, shape)]
        operands += [checked(weights, (size, size)), broadcast(gain, (rows, 1))]
        operands += [
            broadcast(base, shape),
            broadcast(free, shape),
            broadcast(draws, (1, 1)),
        ]
        work = _SCALAR_WORK + size
        self._call_by_rows(chains.in_turn_kernel, operands, states, work, draws)

    def swap_rungs(
        self, holders: Array, beta: Array, swaps: Array, harmony: Array, betas: Array
    ) -> None:
        (n_rungs, n_ladders), column = holders.shape, (holders.size, 1)
        operands = [checked(holders, holders.shape, np.int64), output(beta, column)]
        operands += [output(swaps, (n_rungs - 1, n_ladders))]
        operands += [checked(harmony, column), checked(betas, (1, n_rungs))]
        work = holders.size * _SCALAR_WORK
        self._call(chains.swap_kernel, operands, n_tasks=1, work=work, draws=True)

    def add_row_products(self, out: Array, a: Array, b: Array) -> None:
        operands = [
            output(out, (len(a), 1)),
            checked(a, a.shape),
            rows_or_row(b, a.shape),
        ]
        kernel = elementwise.add_row_products_kernel
        self._call_by_rows(kernel, operands, a, _COPY_WORK)

    def sum_softplus(self, out: Array, field: Array) -> None:
        operands = [output(out, (len(field), 1)), checked(field, field.shape)]
        kernel = elementwise.sum_softplus_kernel
        self._call_by_rows(kernel, operands, field, _SIGMOID_WORK)

    def ascend(
        self,
        weights: Array,
        below: Array,
        above: Array,
        rate: Operand,
        rule: StepRule,
        anchors: tuple[Anchor, Anchor] | None = None,
        quantized: Layout | None = None,
    ) -> None:
        (rows, columns), depth = weights.shape, len(above)
        count = rows // (size := below.shape[1])
        n_tasks = count * -(-size // ascent.BAND)
        kernel, room = ascent.ascend_kernel, products.scratch_size
        above = factor(above, (depth, columns))
        tables = [optional(rule.average, weights.shape), broadcast(rule.share, (1, 1))]
        if quantized is not None:
            up, down = cast(tuple[QuantizedMatrix, QuantizedMatrix], quantized[:2])
            tables = [
                output(up.panels, quantization.table_shape(rows, columns)),
                output(down.panels, quantization.table_shape(columns, rows)),
            ]
            kernel, room = (
                ascent.quantized_ascend_kernel,
                quantized_products.scratch_size,
            )
            below, above = checked(below, (depth, rows)), self._quantized(above)
        settings = rule.l1_decay, rule.l2_decay, rule.velocity_memory, rule.power_memory
        operands: list[Array | None] = [
            output(weights, (count * size, columns)),
            factor(below.T, (size, depth // count * count)),
            above,
            broadcast(rate, (1, 1)),
            np.array([settings], np.float32),
            optional(rule.velocity, weights.shape),
            optional(rule.power, weights.shape),
        ]
        if anchors is None:
            operands += [None] * 4
        else:
            lower, upper = anchors
            # All tasks move the upper bias, so each leaves its part here.
            shifts = self.zeros(n_tasks, columns)
            operands += [
                checked(lower.offset, (1, rows)),
                output(lower.bias, (1, rows)),
            ]
            operands += [checked(upper.offset, (1, columns)), shifts]
        scratch = quantization.TILE_SCRATCH + ascent.BAND * padded(columns)
        self._call(
            kernel,
            [*operands, *tables],
            n_tasks=n_tasks,
            work=rows * columns * (depth // count + _STEP_WORK),
            scratch_floats=scratch + room(ascent.BAND, depth // count),
            shared_writes=0 if self._is_halved(rows) or count > 1 else weights.size,
        )
        if anchors is not None:
            self.matmul(
                upper.bias, np.ones((1, n_tasks), np.float32), shifts, upper.bias
            )

    def sum_log_conditionals(
        self, states: Array, field: Array, weights: Array, bias: Array
    ) -> Array:
        states, field, weights, bias = (
            np.ascontiguousarray(each, np.float64)
            for each in (states, field, weights, bias)
        )
        n_tasks = -(-len(weights) // flips.UNITS_PER_TASK)
        parts = np.empty((n_tasks, len(states)))
        self._call(
            flips.flips_kernel,
            [parts, states, field, sigmoid(field), weights, bias],
            n_tasks=n_tasks,
            work=8 * len(states) * weights.size,
            scratch_floats=4 * flips.UNITS_PER_TASK * padded(weights.shape[1] + 1),
        )
        total: Array = parts.sum(axis=0)
        return total

    def _multiply_csr(
        self, out: Array, a: sparse.csr_array, b: Array, add: Array | None
    ) -> None:
        (rows, columns), depth = out.shape, a.shape[1]
        operands = [
            output(out),
            rows_or_row(self.zeros(1, columns) if add is None else add, out.shape),
            checked(
                b if b.strides[1] == FLOAT_BYTES else self.copy(b), (depth, columns)
            ),
            *csr_parts(a, rows),
        ]
        self._call(
            csr_products.csr_matmul_kernel,
            operands,
            n_tasks=min(self._n_threads, rows),
            work=(a.nnz + rows) * columns * _COPY_WORK,
        )

    def _activate(
        self,
        kernel: Kernel,
        field: Array,
        gain: Operand,
        mean: Out,
        sample: Out,
        *tables: Array,
    ) -> None:
        inputs = [checked(field, field.shape), broadcast(gain, (len(field), 1))]
        results = [optional(each, field.shape) for each in (mean, sample)]
        operands, draws = [*inputs, *results, *tables], sample is not None
        self._call_elementwise(kernel, operands, field, _SIGMOID_WORK, draws)

    def _table(self, rows: int, columns: int, *, is_upward: bool) -> QuantizedMatrix:
        panels = self.zeros(*quantization.table_shape(rows, columns))
        panels[:, :PANEL] = QUANTIZATION_STEP
        return QuantizedMatrix(panels, (rows, columns), is_upward)

    def _quantized(self, values: Array) -> Array:
        panels = self.zeros(*quantization.table_shape(*values.shape))
        self._call(
            quantization.quantize_columns_kernel,
            [panels, checked(values, values.shape)],
            n_tasks=min(self._n_threads, len(panels)),
            work=values.size * _COPY_WORK,
            scratch_floats=len(values) * quantization.TILE,
        )
        return panels

    def _is_halved(self, depth: int) -> bool:
        """Say whether a product is summed in two halves of the weights' rows.

        A thread then multiplies by just the rows that it updates. The count is fixed
        so that sums do not depend on the number of threads.
        """
        return self._by_units and depth >= _MIN_HALVED_DEPTH

    def _call_elementwise(
        self,
        kernel: Kernel,
        operands: Sequence[Array | None],
        matrix: Array,
        work_per_entry: int,
        draws: bool = False,
    ) -> None:
        (rows, columns), by_columns = matrix.shape, self._by_units
        self._call(
            kernel,
            operands,
            n_tasks=min(self._n_threads, -(-columns // PANEL) if by_columns else rows),
            work=matrix.size * work_per_entry,
            scratch_floats=columns,
            by_columns=by_columns,
            draws=draws,
        )

    def _call_by_rows(
        self,
        kernel: Kernel,
        operands: Sequence[Array],
        matrix: Array,
        work_per_entry: int,
        draws: bool = False,
    ) -> None:
        n_tasks, work = min(self._n_threads, len(matrix)), matrix.size * work_per_entry
        self._call(kernel, operands, n_tasks=n_tasks, work=work, draws=draws)

    def _call_by_gate(
        self, kernel: Kernel, a: Array, b: Array, gates: Array, owners: Array
    ) -> None:
        shape = len(a) // len(gates) * len(gates), owners.shape[-1]
        if not 0 <= owners.min() <= owners.max() < gates.shape[1]:
            raise ValueError(f"A column's owner is not one of {gates.shape[1]} gates.")
        operands = [checked(a, shape), checked(b, shape), checked(gates, gates.shape)]
        owners = np.broadcast_to(owners, (len(gates), shape[1]))
        self._call(
            kernel,
            [*operands, checked(owners, owners.shape, np.int64)],
            n_tasks=len(gates),
            work=a.size * _COPY_WORK,
            scratch_floats=shape[1],
        )

    def _call(
        self,
        kernel: Kernel,
        operands: Sequence[Array | None],
        *,
        n_tasks: int,
        work: int,
        scratch_floats: int = 0,
        by_columns: bool = False,
        draws: bool = False,
        shared_writes: int = 0,
    ) -> None:
        """Record a kernel call, and outside a scan run it at once."""
        tape = self._tape or Tape()
        tape.record(
            kernel,
            operands,
            n_tasks,
            work,
            scratch_floats,
            by_columns,
            draws,
            shared_writes,
        )
        if tape is not self._tape:
            self._play(tape, ())

    def _play(self, tape: Tape, streams: Sequence[Array]) -> None:
        self._key = tape.play(streams, self._key, self._n_threads)


def _gains_from_quantization(weights: Array) -> bool:
    return (
        weights.size >= _MIN_QUANTIZED_WEIGHTS
        and min(weights.shape) >= _MIN_QUANTIZED_SIDE
    )


def _fits_16_bits(weights: Array) -> bool:
    """Say whether no run of a row's or a column's entries can leave the range.

    Weights that grow past that in training only have their runs' sums cut short.
    """
    squares = (np.einsum(f"ij,ij->{axis}", weights, weights).max() for axis in "ij")
    return bool(
        quantization.RUN * max(squares)
        < ((LARGEST - quantization.RUN) * QUANTIZATION_STEP) ** 2
    )
