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
    softmax,
)
from .matrix import Kernel, padded
from .operands import broadcast, checked, factor, output, positions, rows_or_row
from .tape import Call, Tape
from .vectors import LANES, PANEL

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
            self._key = tapes[layout].play(streams, self._key, self._n_threads)

        return scan

    # Products and steps.

    def matmul(self, out: Array, a: Array, b: Factor, add: Array | None = None) -> None:
        if sparse.issparse(a):
            self._multiply_csr(out, a, cast(Array, b), add)
            return
        (rows, columns), depth = out.shape, b.shape[0]
        work, n_slabs = rows * depth * columns, 1
        if isinstance(b, QuantizedMatrix):
            kernel = quantized_products.quantized_matmul_kernel
            room = quantized_products.scratch_size(rows, depth)
            panels = checked(b.panels, quantization.table_shape(depth, columns))
            factors, work = [checked(a, (rows, depth)), panels], work // _QUANTIZED_GAIN
            if not (is_upward := b.is_upward):
                n_slabs = -(-depth // _SLAB_DEPTH)
        else:
            kernel, room = products.matmul_kernel, products.scratch_size(rows, depth)
            factors = [factor(a, (rows, depth)), factor(b, (depth, columns))]
            is_upward = b.strides[1] == b.itemsize
        n_halves = 2 if rows > 1 and is_upward and self._is_halved(depth) else 1
        buffer = self.zeros(rows, columns) if n_halves == 2 else None
        start = None if add is None else rows_or_row(add, out.shape)
        by_columns = self._by_units or rows < _MIN_ROWS_PER_TASK * self._n_threads
        limit = -(-columns // PANEL) if by_columns else rows
        n_tasks = n_halves * min(limit, max(1, self._n_threads // n_halves))
        operands = [output(out), buffer, start, *factors]
        self._run(Call(kernel, operands, n_tasks, work, room, [n_slabs], by_columns))
        if buffer is not None:
            self.multiply_add(out, out, 1.0, buffer)

    def _multiply_csr(
        self, out: Array, a: sparse.csr_array, b: Array, add: Array | None
    ) -> None:
        """This alone also works in float64, for which SciPy has no fast code."""
        (rows, columns), dtype, a = out.shape, out.dtype, a.tocsr()
        a.check_format(full_check=True)
        add = np.zeros((1, columns), dtype) if add is None else add
        b = b if columns == 1 or b.strides[1] == b.itemsize else self.copy(b)
        parts = (a.indptr, np.int64), (a.indices, np.int64), (a.data, dtype)
        operands = [
            output(out, (a.shape[0], columns), dtype),
            rows_or_row(add, out.shape, dtype),
            checked(b, (a.shape[1], columns), dtype),
            *(np.ascontiguousarray(*each)[None] for each in parts),
        ]
        kernel, work = csr_products.floats_kernel, (a.nnz + rows) * columns * _COPY_WORK
        if dtype == np.float64:
            kernel, work = csr_products.doubles_kernel, 2 * work
        self._run(Call(kernel, operands, self._cut(rows), work))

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
        operands = [output(out, (rows, columns)), add, checked(a, (rows, depth))]
        operands += [checked(b, (count * shape[0], shape[1]))]
        # A member is cut up only so that all threads get as much.
        n_parts = self._n_threads // math.gcd(count, self._n_threads)
        n_tasks = count * min(n_parts, -(-rows // count // _MIN_ROWS_PER_TASK))
        kernel, work = perceptrons.matmul_each_kernel, rows * depth * columns
        room = products.scratch_size(rows // count, depth)
        self._run(Call(kernel, operands, n_tasks, work, room, [count, transposed]))

    def layout(self, weights: Array, quantized: bool = False) -> Layout:
        rows, columns = checked(weights).shape
        is_large = weights.size >= _MIN_QUANTIZED_WEIGHTS
        is_large &= min(rows, columns) >= _MIN_QUANTIZED_SIDE
        if quantized and is_large and quantization.fits_16_bits(weights):
            kernel = quantization.quantize_weights_kernel
            copies = [self._table(rows, columns), self._table(columns, rows)]
            up = QuantizedMatrix(copies[0], (rows, columns), is_upward=True)
            down = QuantizedMatrix(copies[1], (columns, rows), is_upward=False)
            layout = Layout(up, down)
        else:
            kernel, copies = quantization.transpose_kernel, [self.zeros(columns, rows)]
            layout = Layout(weights, copies[0])
        operands, room = [*copies, weights], quantization.TILE_SCRATCH
        n_tasks, work = self._cut(rows, PANEL), weights.size * _COPY_WORK
        self._run(call := Call(kernel, operands, n_tasks, work, room))
        return layout._replace(refresh=partial(self._run, call))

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
        (rows, columns), size = weights.shape, below.shape[1]
        count = rows // size
        n_tasks, depth = count * -(-size // ascent.BAND), len(above) // count
        kernel, room = ascent.ascend_kernel, products.scratch_size(ascent.BAND, depth)
        above = factor(above, (count * depth, columns))
        tables: list[Out] = [None] * 2
        centring: list[Out] = [None] * 4
        if quantized is not None:
            kernel = ascent.quantized_ascend_kernel
            room = quantized_products.scratch_size(ascent.BAND, depth)
            below, above = checked(below, (depth, rows)), self._quantized(above)
            up, down = cast(tuple[QuantizedMatrix, QuantizedMatrix], quantized[:2])
            tables = [output(up.panels, quantization.table_shape(rows, columns))]
            tables += [output(down.panels, quantization.table_shape(columns, rows))]
        if anchors is not None:
            (lower, upper), shifts = anchors, self.zeros(n_tasks, columns)
            centring = [checked(lower.offset, (1, rows)), output(lower.bias, (1, rows))]
            centring += [checked(upper.offset, (1, columns)), shifts]
        settings = rule.l1_decay, rule.l2_decay, rule.velocity_memory, rule.power_memory
        running = rule.velocity, rule.power, rule.average
        operands = [
            output(weights, (count * size, columns)),
            factor(below.T, (size, count * depth)),
            above,
            broadcast(rate),
            np.array([settings], np.float32),
            *(output(each, weights.shape) for each in running),
            broadcast(rule.share),
            *centring,
            *tables,
        ]
        room += quantization.TILE_SCRATCH + ascent.BAND * padded(columns)
        work = weights.size * (depth + _STEP_WORK)
        shared = 0 if self._is_halved(rows) or count > 1 else weights.size
        self._run(Call(kernel, operands, n_tasks, work, room, shared_writes=shared))
        if anchors is not None:
            ones = np.ones((1, n_tasks), np.float32)
            self.matmul(upper.bias, ones, shifts, upper.bias)

    def _table(self, rows: int, columns: int) -> Array:
        table = self.zeros(*quantization.table_shape(rows, columns))
        table[:, :PANEL] = QUANTIZATION_STEP
        return table

    def _quantized(self, values: Array) -> Array:
        table, kernel = self._table(*values.shape), quantization.quantize_columns_kernel
        n_tasks, work = self._cut(len(table)), values.size * _COPY_WORK
        self._run(Call(kernel, [table, checked(values)], n_tasks, work))
        return table

    def _is_halved(self, depth: int) -> bool:
        """Say whether a product is summed in two halves of the weights' rows.

        A thread then multiplies by just the rows that it updates. The count is fixed
        so that sums do not depend on the number of threads.
        """
        return self._by_units and depth >= _MIN_HALVED_DEPTH

    # Entry by entry.

    def take(self, out: Array, source: Array, rows: Array) -> None:
        precision = np.float64 if source.dtype == np.float64 else np.float32
        source = checked(source, (len(source), out.shape[1]), precision)
        operands = [output(out), source, checked(rows[None], (1, len(out)), np.int64)]
        self._map(elementwise.take_kernel, out, operands, 2 * _COPY_WORK)

    def multiply_add(self, out: Array, a: Array, b: Operand, c: Operand = 0.0) -> None:
        operands = [output(out), rows_or_row(a, out.shape)]
        operands += [broadcast(b, out.shape), broadcast(c, out.shape)]
        self._map(elementwise.multiply_add_kernel, out, operands, _COPY_WORK)

    def maximum(self, values: Array, floor: float) -> None:
        operands = [output(values), broadcast(floor)]
        self._map(elementwise.maximum_kernel, values, operands, _COPY_WORK)

    def find_missing(self, missing: Array, values: Array) -> None:
        operands = [output(missing), output(values, missing.shape)]
        self._map(elementwise.find_missing_kernel, values, operands, _COPY_WORK)

    def draw(self, out: Array, probability: Array) -> None:
        operands = [output(out), broadcast(probability, out.shape)]
        self._map(elementwise.draw_kernel, out, operands, 2 * _COPY_WORK, draws=True)

    def activate(
        self, field: Array, gain: Operand = 1.0, *, mean: Out = None, sample: Out = None
    ) -> None:
        operands = [*_of_units(field, mean, sample), broadcast(gain, (len(field), 1))]
        draws = sample is not None
        self._map(elementwise.activate_kernel, field, operands, _SIGMOID_WORK, draws)

    def activate_gaussian(
        self,
        field: Array,
        precision: Array,
        gain: Operand = 1.0,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        operands = [*_of_units(field, mean, sample), broadcast(gain, (len(field), 1))]
        operands += [checked(precision, (1, field.shape[1])), normal_quantiles()[None]]
        draws = sample is not None
        self._map(elementwise.gaussian_kernel, field, operands, _SIGMOID_WORK, draws)

    def activate_hidden(
        self, field: Array, slopes: Out, is_rectified: bool, dropout: float = 0.0
    ) -> None:
        operands = [output(field), output(slopes, field.shape)]
        operands += [broadcast(is_rectified), broadcast(1 - dropout)]
        kernel = perceptrons.activate_hidden_kernel
        self._map(kernel, field, operands, _SIGMOID_WORK, draws=bool(dropout))

    # Row by row.

    def activate_softmax(
        self,
        field: Array,
        n_draws: int = 1,
        *,
        mean: Out = None,
        sample: Out = None,
        log_total: Out = None,
    ) -> None:
        (rows, size), draws = field.shape, sample is not None
        operands = [*_of_units(field, mean, sample), output(log_total, (rows, 1))]
        work = rows * (size * _SIGMOID_WORK + draws * n_draws * _SCALAR_WORK)
        n_tasks = self._cut(rows)
        kernel, room = softmax.softmax_kernel, 2 * padded(size)
        self._run(Call(kernel, operands, n_tasks, work, room, [n_draws], draws=draws))

    def softmax_error(
        self, field: Array, states: Array, shares: Array, totals: Out = None
    ) -> None:
        column, room = (len(field), 1), padded(field.shape[1])
        operands = [output(field), output(totals, column)]
        operands += [checked(states, column), checked(shares, column)]
        n_tasks, work = self._cut(len(field)), field.size * _SIGMOID_WORK
        self._run(Call(softmax.softmax_error_kernel, operands, n_tasks, work, room))

    def activate_groups(
        self,
        field: Array,
        groups: Groups,
        noise: Array | None = None,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        (rows, size), kernel = field.shape, group_softmax.groups_kernel
        noise = None if noise is None else checked(noise, (1, len(groups)))
        back = checked(groups.back[None], (1, size), np.int64)
        operands = [*_of_units(field, mean, sample), noise, back, groups.edges[None]]
        n_tasks, work = self._cut(rows, LANES), field.size * 2 * _SIGMOID_WORK
        draws = sample is not None
        self._run(Call(kernel, operands, n_tasks, work, 2 * size * LANES, draws=draws))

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
        (rows, size), kernel = states.shape, chains.in_turn_kernel
        operands = [output(states), output(field, states.shape)]
        operands += [checked(weights, (size, size)), broadcast(gain, (rows, 1))]
        operands += [broadcast(base, states.shape), broadcast(free, states.shape)]
        n_tasks, work = self._cut(rows), states.size * (_SCALAR_WORK + size)
        self._run(Call(kernel, operands, n_tasks, work, settings=[draws], draws=draws))

    def add_row_products(self, out: Array, a: Array, b: Array) -> None:
        operands = [output(out, (len(a), 1)), checked(a), rows_or_row(b, a.shape)]
        n_tasks, work = self._cut(len(a)), a.size * _COPY_WORK
        self._run(Call(elementwise.add_row_products_kernel, operands, n_tasks, work))

    def sum_softplus(self, out: Array, field: Array) -> None:
        operands = [output(out, (len(field), 1)), checked(field)]
        n_tasks, work = self._cut(len(field)), field.size * _SIGMOID_WORK
        self._run(Call(elementwise.sum_softplus_kernel, operands, n_tasks, work))

    def pool(
        self, out: Array, images: Array, filters: Array, windows: Windows, floor: float
    ) -> None:
        count, n_filters = len(images), filters.shape[1]
        depth, size = len(windows.offsets) + 3, math.prod(windows.grid) * n_filters
        wider = np.zeros((depth, -(-n_filters // LANES) * LANES), np.float32)
        wider[:, :n_filters] = checked(filters, (depth, n_filters))
        strips = wider.reshape(depth, -1, LANES).swapaxes(0, 1).reshape(-1, LANES)
        operands = [
            output(out, (count, size if out.shape[1] <= size else 2 * size)),
            checked(images, (count, math.prod(windows.image))),
            self.copy(strips),
            windows.offsets[None],
            *windows.pairs,
            broadcast(floor),
        ]
        sizes = *windows.image[1:], *windows.patch, *windows.grid, n_filters
        room = convolution.scratch_size(windows, wider.shape[1])
        n_tasks, work = self._cut(count), count * len(windows.corners) * wider.size
        self._run(Call(convolution.pool_kernel, operands, n_tasks, work, room, sizes))

    # Other shares of the work.

    def take_columns(
        self, out: Array, source: Array, columns: Array, n_parts: int = 1
    ) -> None:
        size, (n_tasks, width) = len(source) // n_parts, columns.shape
        operands = [
            output(out, (n_tasks * size, width)),
            checked(source, (n_parts * size, source.shape[1])),
            positions(columns, columns.shape, source.shape[1], "columns"),
        ]
        work = out.size * 2 * _COPY_WORK
        self._run(Call(perceptrons.take_columns_kernel, operands, n_tasks, work))

    def gate(self, out: Array, values: Array, gates: Array, owners: Array) -> None:
        self._by_gate(perceptrons.gate_kernel, output(out), values, gates, owners)

    def sum_by_gate(self, out: Array, a: Array, b: Array, owners: Array) -> None:
        self._by_gate(perceptrons.sum_by_gate_kernel, a, b, output(out), owners)

    def swap_rungs(
        self, holders: Array, beta: Array, swaps: Array, harmony: Array, betas: Array
    ) -> None:
        (n_rungs, n_ladders), column = holders.shape, (holders.size, 1)
        operands = [output(holders, dtype=np.int64), output(beta, column)]
        operands += [output(swaps, (n_rungs - 1, n_ladders))]
        operands += [checked(harmony, column), checked(betas, (1, n_rungs))]
        work = holders.size * _SCALAR_WORK
        self._run(Call(chains.swap_kernel, operands, 1, work, draws=True))

    def sum_log_conditionals(
        self, states: Array, field: Array, weights: Array, bias: Array
    ) -> Array:
        given = [np.ascontiguousarray(x, float) for x in (states, field, weights, bias)]
        parts = np.empty((-(-len(weights) // flips.UNITS_PER_TASK), len(states)))
        operands = [parts, *given, sigmoid(given[1])]
        work = 8 * len(states) * weights.size
        room = 4 * flips.UNITS_PER_TASK * padded(weights.shape[1] + 1)
        self._run(Call(flips.flips_kernel, operands, len(parts), work, room))
        total: Array = parts.sum(axis=0)
        return total

    def _by_gate(
        self, kernel: Kernel, a: Array, b: Array, gates: Array, owners: Array
    ) -> None:
        (count, n_gates), width = gates.shape, owners.shape[-1]
        operands = [checked(each, (len(a) // count * count, width)) for each in (a, b)]
        owners = positions(owners, (count, width), n_gates, "gates")
        work = a.size * _COPY_WORK
        self._run(Call(kernel, [*operands, checked(gates), owners], count, work, width))

    def _map(
        self,
        kernel: Kernel,
        matrix: Array,
        operands: Sequence[Out],
        work_per_entry: int,
        draws: bool = False,
    ) -> None:
        """Run a kernel whose tasks may have any `portion` of a matrix."""
        (rows, columns), work = matrix.shape, matrix.size * work_per_entry
        by_columns = self._by_units
        n_tasks = self._cut(columns, PANEL) if by_columns else self._cut(rows)
        self._run(Call(kernel, operands, n_tasks, work, 0, (), by_columns, draws))

    def _cut(self, size: int, least: int = 1) -> int:
        """Count the tasks for so many rows or columns: at most one for each thread."""
        return min(self._n_threads, -(-size // least))

    def _run(self, call: Call) -> None:
        """Record a call, and outside a scan run it at once."""
        (tape := self._tape or Tape()).record(call)
        if tape is not self._tape:
            self._key = tape.play((), self._key, self._n_threads)


def _of_units(field: Array, mean: Out, sample: Out) -> list[Out]:
    return [checked(field), output(mean, field.shape), output(sample, field.shape)]
