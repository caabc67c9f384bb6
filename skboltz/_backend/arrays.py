"""The backend's operations as plain array code, which defines what they mean.

PyTorch runs this same code, so it keeps to what both libraries spell alike, and
never branches on an array's values.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .groups import Groups
from .random import KEY_STEP, N_QUANTILES, normal_quantiles, uniform
from .windows import Windows

Array: TypeAlias = NDArray[Any]
Operand: TypeAlias = Array | float
Out: TypeAlias = Array | None  # Where to write a result, if it is wanted.

ADAM_EPSILON = 1e-8
_FLIPS_AT_ONCE = _FIELDS_AT_ONCE = 2**25
LEAST_GAIN = 1e-12  # For Gaussian units, whose variance would be infinite at 0.
QUANTIZATION_STEP = 2.0**-8  # In nats; see `Backend.layout`.


class StepRule(NamedTuple):
    """How `ascend` turns a gradient into a step.

    With no running sum it is plain gradient ascent, with ``velocity`` momentum,
    and with ``power`` (the running squared gradient) as well, Adam. After the step,
    an ``average`` of the weights moves a ``share`` of the way towards them.
    """

    l1_decay: float = 0.0
    l2_decay: float = 0.0
    velocity: Array | None = None
    velocity_memory: float = 0.0
    power: Array | None = None
    power_memory: float = 0.0
    average: Array | None = None
    share: Operand = 1.0


class Anchor(NamedTuple):
    """A layer's mean state, and its bias, which `ascend` adjusts."""

    offset: Array
    bias: Array


class QuantizedMatrix(NamedTuple):
    """A matrix of this shape in 16 bits, which only the backend that made it reads."""

    panels: Array
    shape: tuple[int, int]
    is_upward: bool


Factor: TypeAlias = Array | QuantizedMatrix


class Layout(NamedTuple):
    """Weights and their transpose, as right factors for `matmul` and nothing else.

    After the weights change, ``refresh`` makes both follow.
    """

    up: Factor
    down: Factor
    refresh: Callable[[], None] = lambda: None

    @property
    def is_quantized(self) -> bool:
        return isinstance(self.up, QuantizedMatrix)


class Backend:
    """Operations on two-dimensional arrays; each writes into its first argument."""

    xp: ModuleType = np
    # Bytes of training rows worth keeping on a device; None if arrays are NumPy's.
    device_memory: int | None = None

    def __init__(self, dtype: DTypeLike = np.float64) -> None:
        self.dtype = np.dtype(dtype)
        self._key = 0

    def seed(self, rng: np.random.Generator) -> None:
        """Restart the stream that `activate` and `draw` use."""
        self._key = int(rng.integers(2**63))

    def zeros(self, n_rows: int, n_columns: int) -> Array:
        return np.zeros((n_rows, n_columns), self.dtype)

    def copy(self, values: Array) -> Array:
        """Copy into the backend's own precision and layout; a vector is one row."""
        values = np.atleast_2d(values)
        out = self.zeros(*values.shape)
        out[...] = values
        return out

    def borrow(self, values: Array) -> Array:
        """Do as `copy` does, for a matrix that is only read, and so may be shared."""
        return np.asarray(values, self.dtype)

    def load(self, values: Array) -> Array:
        """Bring a NumPy array within reach as it is. The two may share memory."""
        return values

    def fetch(self, values: Array) -> Array:
        """Copy one of the backend's arrays into a new NumPy array."""
        return np.array(values)

    def on_numpy(self, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        """Let a function of the backend's arrays take and return NumPy's."""
        if self.device_memory is None:
            return function
        return lambda values: self.fetch(function(self.load(values)))

    def scanner(
        self, step: Callable[..., None], by_units: bool = False
    ) -> Callable[..., None]:
        """Make a function that calls ``step`` on each slice of its array arguments.

        A backend may record one call and replay it ever after. So ``step`` must do
        the same each time, and touch arrays only through this backend's operations.
        A stream that it writes to must come from `load`.

        ``by_units`` asks threads to divide the units rather than the rows, which
        pays when the weights change after every few products.
        """

        def scan(*streams: Array) -> None:
            for slices in zip(*streams, strict=True):
                step(*slices)

        return scan

    def take(self, out: Array, source: Array, rows: Array) -> None:
        """Copy the given rows of a float32 or float64 array."""
        out[...] = source[rows]

    def matmul(self, out: Array, a: Array, b: Factor, add: Array | None = None) -> None:
        """Compute ``a @ b + add``, where ``add`` may be one row, or ``out``.

        Outside a scan, ``a`` may be a CSR matrix.
        """
        product = a @ cast(Array, b)
        out[...] = product if add is None else product + add

    def matmul_each(
        self,
        out: Array,
        a: Array,
        b: Array,
        add: Array | None = None,
        *,
        transposed: bool = False,
    ) -> None:
        """Do a `matmul` for each member of a stack, by ``b`` or by its transpose.

        A stack has its members' matrices one below the other. ``add`` may have one row
        for each member, or be ``out``.
        """
        count = len(b) // (out if transposed else a).shape[1]
        if count == 1:
            self.matmul(out, a, b.T if transposed else b, add)
            return
        right = _members(b, count)
        product = _members(a, count) @ (right.swapaxes(1, 2) if transposed else right)
        if add is not None:
            product += _members(add, count)
        out[...] = product.reshape(out.shape)

    def take_columns(
        self, out: Array, source: Array, columns: Array, n_parts: int = 1
    ) -> None:
        """Give each member of a stack all rows of ``source``, in columns of its own.

        The rows are in ``n_parts`` equal parts. ``columns`` has a row for each part of
        each member.
        """
        parts = self._indices(np.arange(len(columns))[:, None] % n_parts)
        taken = _members(source, n_parts)[parts, :, self._indices(columns)]
        out[...] = taken.swapaxes(1, 2).reshape(out.shape)

    def softmax_error(
        self, field: Array, states: Array, shares: Array, totals: Out = None
    ) -> None:
        """Replace each row by the gradient of its state's log-softmax, times its share.

        That product itself is added to ``totals``. All but ``field`` are columns, and
        a negative state counts for nothing.
        """
        xp, shares = self.xp, shares * (states >= 0)
        logs = field - xp.amax(field, axis=1, keepdims=True)
        logs -= xp.log(xp.exp(logs).sum(axis=1, keepdims=True))
        wanted = shares * (xp.ones_like(field[:1]).cumsum(1) - 1 == states)
        if totals is not None:
            totals += (wanted * logs).sum(axis=1, keepdims=True)
        field[...] = wanted - shares * xp.exp(logs)

    def gate(self, out: Array, values: Array, gates: Array, owners: Array) -> None:
        """Multiply each column of a stack by the gate that ``owners`` names for it.

        Each member has a row of ``gates``. ``owners`` is one for all, or has a row too.
        """
        members = self._indices(np.arange(len(gates))[:, None])
        factors = gates[members, self._indices(owners)][:, None]
        out[...] = (_members(values, len(gates)) * factors).reshape(out.shape)

    def sum_by_gate(self, out: Array, a: Array, b: Array, owners: Array) -> None:
        """Sum ``a * b`` over the entries of each gate; ``owners`` counts up from 0."""
        gates = np.arange(out.shape[1])
        ends = [np.searchsorted(row, gates, "right") for row in np.atleast_2d(owners)]
        places = np.arange(len(out))[:, None], np.array(ends) - 1
        totals = _members(a * b, len(out)).sum(axis=1).cumsum(1)
        totals = totals[tuple(map(self._indices, places))]
        out[...] = totals
        out[:, 1:] -= totals[:, :-1]

    def activate_hidden(
        self, field: Array, slopes: Out, is_rectified: bool, dropout: float = 0.0
    ) -> None:
        """Turn a perceptron's fields into its outputs, and write their derivatives.

        An output is the field's sigmoid, times the field if the layer ``is_rectified``.
        With the chance ``dropout`` it is 0, and the others make up for that.
        """
        means = self._sigmoid(field)
        values = field * means if is_rectified else means
        kept: Operand = 1.0
        if dropout:
            kept = (self._noise(field.shape) < 1 - dropout) * (0 * means + 1)
            kept /= 1 - dropout
        if slopes is not None:
            slopes[...] = kept * (values * (1 - means) + is_rectified * means)
        field[...] = kept * values if dropout else values

    def layout(self, weights: Array, quantized: bool = False) -> Layout:
        """Arrange weights for many products.

        ``quantized`` says that the left factors will mostly hold 0 and 1, and lets a
        backend round the weights to multiples of `QUANTIZATION_STEP`.
        """
        return Layout(weights, weights.T)

    def multiply_add(self, out: Array, a: Array, b: Operand, c: Operand = 0.0) -> None:
        """Compute ``a * b + c`` with broadcasting."""
        out[...] = a * b + c

    def activate(
        self,
        field: Array,
        gain: Operand = 1.0,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        """Write ``sigmoid(gain * field)`` to ``mean`` and a draw from it to ``sample``.

        ``gain`` is one value, or a column with one for each row.
        """
        is_scaled = not isinstance(gain, float) or gain != 1
        probability = self._sigmoid(gain * field if is_scaled else field, mean)
        if sample is not None:
            self.draw(sample, probability)

    def activate_groups(
        self,
        field: Array,
        groups: Groups,
        noise: Array | None = None,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        """Write the means and a draw of groups that are each in one state.

        ``noise``, a row of uniform numbers, makes all rows draw alike.
        """
        xp, (tour, signs, entries), (slots, is_padding) = (
            self.xp,
            groups.tour,
            groups.slots,
        )
        owners, places = self._indices(groups.owners), self._indices(groups.places)
        lasts = places + self._indices(groups.reach)
        sums = (field[:, self._indices(tour)] * self.copy(signs)).cumsum(1)
        scores = sums[:, self._indices(entries[slots])]
        scores += self.copy(np.where(is_padding, -np.inf, 0))
        chances = xp.exp(scores - xp.amax(scores, axis=2, keepdims=True))
        chances /= chances.sum(axis=2, keepdims=True)
        totals = chances.cumsum(2)
        if sample is not None:
            own = self._noise((len(field), len(groups)))
            passed = (totals <= (own if noise is None else noise)[..., None]).sum(
                axis=2
            )
            chosen = xp.minimum(passed, self._indices(groups.sizes - 1))[:, owners]
            sample[...] = (places <= chosen) & (chosen <= lasts)
        if mean is not None:
            below = totals[:, owners, lasts] - totals[:, owners, places]
            mean[...] = below + chances[:, owners, places]

    def activate_softmax(
        self,
        field: Array,
        n_draws: int = 1,
        *,
        mean: Out = None,
        sample: Out = None,
        log_total: Out = None,
    ) -> None:
        """Write the mean counts, and a sample, of ``n_draws`` from each row's softmax.

        ``log_total`` is a column, for the logarithm of the sum of ``exp(field)``.
        """
        xp, highest = self.xp, self.xp.amax(field, axis=1, keepdims=True)
        odds = xp.exp(field - highest)
        total = odds.sum(axis=1, keepdims=True)
        if log_total is not None:
            log_total[...] = highest + xp.log(total)
        if mean is not None:
            mean[...] = n_draws * odds / total
        if sample is not None:
            goals = self._noise((len(field), n_draws)) * total
            below = self._count_below(goals, odds[:, :-1].cumsum(1))
            sample[:, -1:] = 0 * highest + n_draws
            sample[:, :-1] = below
            sample[:, 1:] -= below

    def pool(
        self, out: Array, images: Array, filters: Array, windows: Windows, floor: float
    ) -> None:
        """Write the root of each filter's mean rectified field, cell after cell.

        The filters have a row for each value of a patch, then one for its mean, one
        for 1, and their thresholds. The first rows sum to 0, and meet the patch over
        the root of its variance plus ``floor``. If ``out`` has room, each cell then has
        the same for minus the field. This cannot be part of a scan.
        """
        xp, (down, across) = self.xp, map(self.copy, windows.shares)
        index = self._indices(windows.corners[:, None] + windows.offsets)
        n_signs = out.shape[1] // (down.shape[1] * across.shape[1] * filters.shape[1])
        count = max(1, _FIELDS_AT_ONCE // (len(index) * 2 * sum(filters.shape)))
        for first in range(0, len(images), count):
            patches = images[first : first + count][:, index]
            means = patches.mean(axis=2, keepdims=True)
            patches -= means
            patches /= xp.sqrt((patches**2).mean(axis=2, keepdims=True) + floor)
            field = patches @ filters[:-3] + means * filters[-3] + filters[-2]
            signed = [field - filters[-1], -field - filters[-1]][:n_signs]
            active = xp.concatenate(signed, axis=2).clip(0)
            lines = across.T @ active.reshape(len(field), *windows.places, -1)
            cells = down.T @ lines.reshape(len(field), len(down), -1)
            out[first : first + count] = xp.sqrt(cells.reshape(len(field), -1))

    def draw(self, out: Array, probability: Array) -> None:
        """Set each entry to 1 with its probability, which may broadcast, else to 0."""
        out[...] = self._noise(out.shape) < probability

    def activate_gaussian(
        self,
        field: Array,
        precision: Array,
        gain: Operand = 1.0,
        *,
        mean: Out = None,
        sample: Out = None,
    ) -> None:
        """Write ``field / precision`` to ``mean``, and a normal draw to ``sample``.

        The draw's precision is the row ``precision`` times the column ``gain``.
        """
        centre = field / precision
        if sample is not None:
            tempered = self.xp.maximum(precision * gain, precision * LEAST_GAIN)
            sample[...] = centre + self._normal(field.shape) / self.xp.sqrt(tempered)
        if mean is not None:
            mean[...] = centre

    def maximum(self, values: Array, floor: float) -> None:
        """Raise the entries that are under ``floor`` to it."""
        values[...] = values.clip(floor)

    def find_missing(self, missing: Array, values: Array) -> None:
        """Mark the NaN in ``values`` with 1 in ``missing``, and replace them by 0."""
        missing[...] = is_missing = self.xp.isnan(values)
        values[...] = self.xp.where(is_missing, 0, values)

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
        """Set one column after another to ``sigmoid(base + gain * field)``, or a draw.

        Each change reaches ``field`` through ``weights`` before the next column's
        turn. Entries stay as they are where ``free`` is 0.
        """
        xp, noise = self.xp, self._noise(states.shape) if draws else None
        gains, bases, frees = (
            (xp.zeros_like(states) + each).T for each in (gain, base, free)
        )
        for unit, state in enumerate(states.T):
            new = self._sigmoid(bases[unit] + gains[unit] * field[:, unit])
            new = new if noise is None else noise[:, unit] < new
            new = xp.where(frees[unit] != 0, new, state)
            field += xp.outer(new - state, weights[unit])
            state[...] = new

    def swap_rungs(
        self, holders: Array, beta: Array, swaps: Array, harmony: Array, betas: Array
    ) -> None:
        """Offer Metropolis swaps to the even pairs of rungs, then to the odd ones.

        ``holders`` has the chain at each rung (row) of each ladder (column), and
        ``betas`` the rungs. Adds each pair's chance to ``swaps``, and writes each
        chain's new inverse temperature to ``beta``.
        """
        xp = self.xp
        noise, steps = self._noise(swaps.shape), xp.diff(betas).T
        for pairs in slice(0, None, 2), slice(1, None, 2):
            hot, cold = holders[:-1][pairs], holders[1:][pairs]
            gain = steps[pairs] * (harmony[hot, 0] - harmony[cold, 0])
            chance = xp.exp(gain.clip(None, 0))
            swaps[pairs] += chance
            shift = (cold - hot) * (noise[pairs] < chance)
            hot += shift
            cold -= shift
        beta[holders, 0] = betas.T

    def add_row_products(self, out: Array, a: Array, b: Array) -> None:
        """Add the sum of ``a * b`` along each row to a column; ``b`` may be one row."""
        out += (a * b).sum(axis=1, keepdims=True)

    def sum_softplus(self, out: Array, field: Array) -> None:
        """Sum ``log(1 + exp(field))`` along each row, into a column."""
        out[...] = self._softplus(field).sum(axis=1, keepdims=True)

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
        """Step ``weights`` along the gradient ``below.T @ above``.

        With ``anchors`` (below, above), each layer's bias absorbs the change in
        the field that it gets from the other layer's mean state. ``quantized`` is a
        layout of the weights, which follows the step. It says that ``below`` mostly
        holds 0 and 1, and lets a backend round ``above`` to 16 bits.

        Without those two, all three arrays may be stacks, as in `matmul_each`.
        """
        count = len(weights) // below.shape[1]
        step = _members(below, count).swapaxes(1, 2) @ _members(above, count)
        step = step.reshape(weights.shape)
        if rule.l1_decay or rule.l2_decay:
            step -= rule.l2_decay * weights + rule.l1_decay * self.xp.sign(weights)
        if rule.power is not None:
            rule.power[...] = rule.power_memory * rule.power + step**2
        if rule.velocity is not None:
            rule.velocity[...] = step = rule.velocity_memory * rule.velocity + step
        if rule.power is not None:
            step /= self.xp.sqrt(rule.power) + ADAM_EPSILON
        step *= rate
        weights += step
        if rule.average is not None:
            rule.average[...] += rule.share * (weights - rule.average)
        if anchors is not None:
            lower, upper = anchors
            lower.bias[...] -= upper.offset @ step.T
            upper.bias[...] -= lower.offset @ step

    def sum_log_conditionals(
        self, states: Array, field: Array, weights: Array, bias: Array
    ) -> Array:
        """Sum over units of the log-probability of a state against its flip.

        ``field`` is what ``states`` send through ``weights`` to a layer that is
        summed out. Returns one value a row, and cannot be part of a scan.
        """
        unflipped, changes = self._softplus(field).sum(axis=1), 1 - 2 * states.T
        total: Array = self.xp.zeros_like(unflipped)
        count = max(1, _FLIPS_AT_ONCE // (len(field) * field.shape[1]))
        for first in range(0, len(weights), count):
            units = slice(first, first + count)
            moved = field + changes[units, :, None] * weights[units, None]
            gain = self._softplus(moved).sum(axis=2) - unflipped
            total -= self._softplus(changes[units] * bias.T[units] + gain).sum(axis=0)
        return total

    def _count_below(self, values: Array, limits: Array) -> Array:
        """Count, in each row, the values under each of the limits."""
        return np.array(list(map(np.searchsorted, np.sort(values), limits)))

    def _indices(self, values: Array) -> Array:
        return values

    def _sigmoid(self, x: Array, out: Out = None) -> Array:
        return sigmoid(x, out)

    def _softplus(self, x: Array) -> Array:
        return softplus(x)

    def _normal(self, shape: tuple[int, ...]) -> Array:
        noise: Array = normal_quantiles()[
            (self._noise(shape) * N_QUANTILES).astype(int)
        ]
        return noise

    def _noise(self, shape: tuple[int, ...]) -> Array:
        self._key = key = (self._key + KEY_STEP) % 2**64
        positions = np.arange(np.prod(shape), dtype=np.uint32).reshape(shape)
        noise: Array = uniform(positions, np.uint32(key % 2**32), np.uint32(key >> 32))
        return noise


def _members(stack: Array, count: int) -> Array:
    return stack.reshape(count, -1, stack.shape[1])


def sigmoid(x: Array, out: Out = None) -> Array:
    # NumPy's exp is vectorised, and SciPy's expit is not.
    result: Array = np.negative(x, out=out)
    with np.errstate(over="ignore"):
        np.exp(result, out=result)
    result += 1
    return np.reciprocal(result, out=result)


def logsumexp(x: Array) -> Array:
    """Reduce each row. SciPy's is several times slower, and no graph can record it."""
    highest = x.max(axis=1, keepdims=True)
    result: Array = highest[:, 0] + np.log(np.exp(x - highest).sum(axis=1))
    return result


def softplus(x: Array) -> Array:
    result: Array = np.log1p(np.exp(-np.abs(x)))
    result += np.maximum(x, 0)
    return result
