"""The backend's operations as calls of float32 kernels."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Anchor, Array, Backend, Operand, Out, StepRule, sigmoid
from ..groups import Groups
from ..random import normal_quantiles
from ..windows import Windows
from . import team
from .kernels import (
    ascent,
    chains,
    convolution,
    elementwise,
    flips,
    group_softmax,
    products,
    word_draws,
)
from .matrix import FLOAT_BYTES, PANEL, padded
from .tape import Tape
from .vectors import LANES

# Work is counted as in `tape`; these are for one entry of a matrix.
_COPY_WORK, _SIGMOID_WORK, _STEP_WORK = 8, 32, 16
_SCALAR_WORK = 512
_MIN_ROWS_PER_TASK = 12
_MIN_HALVED_DEPTH = 4 * PANEL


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

    def scanner(
        self, step: Callable[..., None], by_units: bool = False
    ) -> Callable[..., None]:
        tapes: dict[tuple[Any, ...], Tape] = {}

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
            _output(out),
            _checked(source, (len(source), out.shape[1]), precision),
            _checked(rows[None], (1, len(out)), np.int64),
        ]
        self._call_elementwise(elementwise.take_kernel, operands, out, 2 * _COPY_WORK)

    def matmul(self, out: Array, a: Array, b: Array, add: Array | None = None) -> None:
        if sparse.issparse(a):
            super().matmul(out, a, b, add)
            return
        (rows, columns), depth = out.shape, len(b)
        is_halved = rows > 1 and b.strides[1] == FLOAT_BYTES and self._is_halved(depth)
        spare = self.zeros(rows, columns) if is_halved else None
        n_parts = 1 if spare is None else 2
        by_columns = self._by_units or rows < _MIN_ROWS_PER_TASK * self._n_threads
        limit = -(-columns // PANEL) if by_columns else rows
        self._call(
            products.matmul_kernel,
            [
                _output(out),
                _factor(a, (rows, depth)),
                _factor(b, (depth, columns)),
                None if add is None else _rows(add, out.shape),
                spare,
            ],
            n_tasks=n_parts * min(limit, max(1, self._n_threads // n_parts)),
            work=rows * depth * columns,
            scratch_floats=products.scratch_size(rows, depth),
            by_columns=by_columns,
        )
        if spare is not None:
            self.multiply_add(out, out, 1.0, spare)

    def multiply_add(self, out: Array, a: Array, b: Operand, c: Operand = 0.0) -> None:
        shape = out.shape
        operands = [_output(out), _rows(a, shape), _any(b, shape), _any(c, shape)]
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
        tables = _checked(precision, (1, field.shape[1])), normal_quantiles()[None]
        self._activate(elementwise.gaussian_kernel, field, gain, mean, sample, *tables)

    def activate_one_of(
        self, field: Array, *, mean: Out = None, sample: Out = None
    ) -> None:
        operands = [_checked(field, field.shape)]
        results = [_optional(each, field.shape) for each in (mean, sample)]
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
            _checked(field, field.shape),
            *(_optional(each, field.shape) for each in (mean, sample)),
        ]
        operands += [
            _checked(groups.back[None], (1, size), np.int64),
            groups.edges[None],
        ]
        operands += [None if noise is None else _checked(noise, (1, n_groups))]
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
            _checked(field, shape),
            _optional(mean, shape),
            _optional(sample, shape),
        ]
        operands += [_optional(log_total, (rows, 1)), np.array([[length]], np.int64)]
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
        depth, n_filters = len(windows.offsets) + 2, filters.shape[1]
        size = -(-n_filters // convolution.STRIP) * convolution.STRIP
        strips = self.zeros(size // convolution.STRIP, depth * convolution.STRIP)
        wider = np.pad(
            _checked(filters, (depth, n_filters)), [(0, 0), (0, size - n_filters)]
        )
        strips[...] = (
            wider.reshape(depth, len(strips), -1).swapaxes(0, 1).reshape(strips.shape)
        )
        line, n_images = width * n_channels, len(images)
        operands = [
            _output(out, (n_images, high * wide * n_filters)),
            _checked(images, (n_images, height * line)),
            strips,
            windows.offsets[None],
            *windows.pairs,
            np.array([[line, n_channels, windows.patch[0], wide, n_filters]], np.int64),
            _any(floor, (1, 1)),
        ]
        self._call(
            convolution.pool_kernel,
            operands,
            n_tasks=min(self._n_threads, n_images),
            work=n_images * len(windows.corners) * depth * size,
            scratch_floats=convolution.scratch_size(windows.grid, size, line),
        )

    def maximum(self, values: Array, floor: float) -> None:
        operands = [_output(values), _any(floor, (1, 1))]
        self._call_elementwise(elementwise.maximum_kernel, operands, values, _COPY_WORK)

    def find_gaps(self, gaps: Array, values: Array) -> None:
        operands = [_output(gaps), _output(values, gaps.shape)]
        self._call_elementwise(elementwise.find_gaps_kernel, operands, gaps, _COPY_WORK)

    def draw(self, out: Array, probability: Array) -> None:
        operands = [_output(out), _rows(probability, out.shape)]
        kernel = elementwise.draw_kernel
        self._call_elementwise(kernel, operands, out, 2 * _COPY_WORK, draws=True)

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
        operands = [_output(states), _output(field, shape)]
        operands += [_checked(weights, (size, size)), _any(gain, (rows, 1))]
        operands += [_any(base, shape), _any(free, shape), _any(draws, (1, 1))]
        work = _SCALAR_WORK + size
        self._call_by_rows(chains.in_turn_kernel, operands, states, work, draws)

    def swap_rungs(
        self, holders: Array, beta: Array, swaps: Array, harmony: Array, betas: Array
    ) -> None:
        (n_rungs, n_ladders), column = holders.shape, (holders.size, 1)
        operands = [_checked(holders, holders.shape, np.int64), _output(beta, column)]
        operands += [_output(swaps, (n_rungs - 1, n_ladders))]
        operands += [_checked(harmony, column), _checked(betas, (1, n_rungs))]
        work = holders.size * _SCALAR_WORK
        self._call(chains.swap_kernel, operands, n_tasks=1, work=work, draws=True)

    def add_row_products(self, out: Array, a: Array, b: Array) -> None:
        operands = [_output(out, (len(a), 1)), _checked(a, a.shape), _rows(b, a.shape)]
        kernel = elementwise.add_row_products_kernel
        self._call_by_rows(kernel, operands, a, _COPY_WORK)

    def sum_softplus(self, out: Array, field: Array) -> None:
        operands = [_output(out, (len(field), 1)), _checked(field, field.shape)]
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
    ) -> None:
        (rows, columns), depth = weights.shape, len(above)
        n_tasks = -(-rows // ascent.BAND)
        settings = rule.l1_decay, rule.l2_decay, rule.velocity_memory, rule.power_memory
        operands: list[Array | None] = [
            _output(weights),
            _factor(below.T, (rows, depth)),
            _factor(above, (depth, columns)),
            _any(rate, (1, 1)),
            np.array([settings], np.float32),
            _optional(rule.velocity, weights.shape),
            _optional(rule.power, weights.shape),
        ]
        if anchors is None:
            operands += [None] * 4
        else:
            lower, upper = anchors
            # All tasks move the upper bias, so each leaves its part here.
            shifts = self.zeros(n_tasks, columns)
            operands += [
                _checked(lower.offset, (1, rows)),
                _output(lower.bias, (1, rows)),
            ]
            operands += [_checked(upper.offset, (1, columns)), shifts]
        self._call(
            ascent.ascend_kernel,
            operands,
            n_tasks=n_tasks,
            work=rows * columns * (depth + _STEP_WORK),
            scratch_floats=ascent.BAND * padded(columns)
            + products.scratch_size(ascent.BAND, depth),
            shared_writes=0 if self._is_halved(rows) else weights.size,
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

    def _activate(
        self,
        kernel: Callable[..., None],
        field: Array,
        gain: Operand,
        mean: Out,
        sample: Out,
        *tables: Array,
    ) -> None:
        inputs = [_checked(field, field.shape), _any(gain, (len(field), 1))]
        results = [_optional(each, field.shape) for each in (mean, sample)]
        operands, draws = [*inputs, *results, *tables], sample is not None
        self._call_elementwise(kernel, operands, field, _SIGMOID_WORK, draws)

    def _is_halved(self, depth: int) -> bool:
        """Say whether a product is summed in two halves of the weights' rows.

        A thread then multiplies by just the rows that it updates. The count is fixed
        so that sums do not depend on the number of threads.
        """
        return self._by_units and depth >= _MIN_HALVED_DEPTH

    def _call_elementwise(
        self,
        kernel: Callable[..., None],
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
        kernel: Callable[..., None],
        operands: Sequence[Array],
        matrix: Array,
        work_per_entry: int,
        draws: bool = False,
    ) -> None:
        n_tasks, work = min(self._n_threads, len(matrix)), matrix.size * work_per_entry
        self._call(kernel, operands, n_tasks=n_tasks, work=work, draws=draws)

    def _call(self, *call: Any, **details: Any) -> None:
        """Record a kernel call, and outside a scan run it at once."""
        tape = self._tape or Tape()
        tape.record(*call, **details)
        if tape is not self._tape:
            self._play(tape, ())

    def _play(self, tape: Tape, streams: Sequence[Array]) -> None:
        self._key = tape.play(streams, self._key, self._n_threads)


# Kernels check no bounds, so every operand passes through one of these.


def _checked(array: Array, shape: tuple[int, ...], dtype: type = np.float32) -> Array:
    contiguous_rows = shape[1] == 1 or array.strides[-1] == array.itemsize
    if array.shape != shape or array.dtype != dtype or not contiguous_rows:
        raise ValueError(
            f"A kernel needs {np.dtype(dtype)} rows of shape {shape}, but got "
            f"{array.dtype} of shape {array.shape} with strides {array.strides}."
        )
    return array if array.strides[1] else array[:, 0].reshape(shape)


def _output(array: Array, shape: tuple[int, ...] | None = None) -> Array:
    if not array.flags.writeable:
        raise ValueError("A kernel cannot write to a read-only array.")
    return _checked(array, shape or array.shape)


def _optional(array: Array | None, shape: tuple[int, ...]) -> Array | None:
    return None if array is None else _output(array, shape)


def _factor(array: Array, shape: tuple[int, ...]) -> Array:
    """Accept a matrix or a transposed one."""
    if array.strides[1] == array.itemsize or shape[1] == 1:
        return _checked(array, shape)
    return _checked(array.T, shape[::-1]).T


def _rows(array: Array, shape: tuple[int, ...]) -> Array:
    """Accept a matrix, or one row that stands for all."""
    if len(array) == 1 and shape[0] > 1:
        return np.broadcast_to(_checked(array, (1, shape[1])), shape)
    return _checked(array, shape)


def _any(value: Operand, shape: tuple[int, ...]) -> Array:
    """Accept a matrix, a row, a column or a number."""
    array = value if isinstance(value, np.ndarray) else np.array([[value]], np.float32)
    if array.shape[1] == 1 and shape[1] > 1:
        return np.broadcast_to(_rows(array, (shape[0], 1)), shape)
    return _rows(array, shape)
