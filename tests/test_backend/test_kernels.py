"""Each kernel against the plain array code."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

from skboltz._backend import (
    Anchor,
    Backend,
    Groups,
    StepRule,
    Windows,
    backend_for,
    compiled_backend,
)
from skboltz._backend.arrays import QUANTIZATION_STEP

pytestmark = pytest.mark.versions

SHAPES = [(1, 1), (1, 70), (9, 1), (7, 64), (33, 131), (300, 20)]


def assert_backends_agree(compute, tolerance=2e-5):
    results = []
    for ops in Backend(np.float32), compiled_backend():
        ops.seed(np.random.default_rng(1))
        results.append(compute(ops, np.random.default_rng(0)))
    for plain, compiled in zip(*results, strict=True):
        assert_allclose(compiled, plain, rtol=tolerance, atol=tolerance)


def noise(ops, rng, *shape, density=1.0):
    return ops.copy(rng.normal(size=shape) * (rng.random(shape) < density))


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("depth", [1, 5, 8, 96, 203])
@pytest.mark.parametrize("density", [0.0, 0.2, 1.0])
def test_matmul(rows, columns, depth, density):
    def compute(ops, rng):
        a = noise(ops, rng, rows, depth, density=density)
        b = noise(ops, rng, depth, columns)
        for left in a, ops.copy(a.T).T, np.ascontiguousarray(a):
            for right in b, ops.copy(b.T).T, np.ascontiguousarray(b):
                out = noise(ops, rng, rows, columns)
                for add in out, noise(ops, rng, 1, columns), None:
                    ops.matmul(out, left, right, add)
                    yield out.copy()

    assert_backends_agree(compute)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("density", [0.0, 0.1, 1.0])
def test_matmul_of_a_csr_matrix(rows, columns, density):
    def compute(ops, rng):
        a = sparse.csr_array(noise(ops, rng, rows, 23, density=density))
        b, out = noise(ops, rng, 23, columns), noise(ops, rng, rows, columns)
        for right in b, ops.copy(b.T).T:
            for add in out, noise(ops, rng, 1, columns), None:
                ops.matmul(out, a, right, add)
                yield out.copy()

    assert_backends_agree(compute)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("density", [0.0, 0.1, 1.0])
def test_a_csr_matrix_keeps_the_digits_of_float64(rows, columns, density):
    ops, rng = backend_for(np.float64), np.random.default_rng(0)
    a = noise(ops, rng, rows, 23, density=density)
    b, out = noise(ops, rng, 23, columns), noise(ops, rng, rows, columns)
    for right in b, b.T.copy().T:
        for add in out, noise(ops, rng, 1, columns), None:
            expected = a @ b + (0 if add is None else add)
            ops.matmul(out, sparse.csr_array(a), right, add)
            assert_allclose(out, expected, atol=1e-13)


def test_a_csr_matrix_cannot_point_outside_the_weights():
    ops, a = compiled_backend(), sparse.csr_array(np.eye(3, dtype=np.float32))
    a.indices[0] = 3
    with pytest.raises(ValueError, match="must be < 3"):
        ops.matmul(ops.zeros(3, 64), a, ops.zeros(3, 64))


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_matmul_stays_inside_its_operands(rows, columns):
    ops = compiled_backend()

    def fenced(n_rows, n_columns):
        fence = np.full((n_rows + 16, n_columns + 128), np.nan, np.float32)
        inside = fence[8:-8, 64:-64]
        inside[...] = 1
        return fence, inside

    fence, out = fenced(rows, columns)
    for a in fenced(rows, 13)[1], fenced(13, rows)[1].T:
        for b in fenced(13, columns)[1], fenced(columns, 13)[1].T:
            ops.matmul(out, a, b, fenced(1, columns)[1])
            assert_array_equal(out, 14)
            assert np.isfinite(fence).sum() == out.size


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_one_of_many(rows, columns):
    def compute(ops, rng):
        field, drawn = 3 * noise(ops, rng, rows, columns), ops.zeros(rows, columns)
        ops.activate_softmax(field, mean=field, sample=drawn)
        assert_array_equal(drawn.sum(axis=1), 1)
        return field, drawn

    assert_backends_agree(compute)


@pytest.mark.parametrize("depth", [70, 256, 333])
def test_dividing_by_units_computes_the_same(depth):
    def compute(ops, rng):
        a, b = noise(ops, rng, 9, depth, density=0.3), noise(ops, rng, depth, 200)
        field, drawn = noise(ops, rng, 9, 200), np.zeros((3, 9, 200), np.float32)

        def step(out):
            ops.matmul(field, a, b, field)
            ops.activate(field, 0.1, mean=field, sample=out)

        ops.scanner(step, by_units=np.True_)(drawn)  # As options from NumPy give it.
        return field, drawn

    assert_backends_agree(compute)


def test_sparse_and_dense_products_round_alike():
    ops, rng = compiled_backend(), np.random.default_rng(0)
    a, b = noise(ops, rng, 12, 300), noise(ops, rng, 300, 100)
    a[0, 30:] = 0
    together, alone = ops.zeros(12, 100), ops.zeros(1, 100)
    ops.matmul(together, a, b)
    ops.matmul(alone, a[:1], b)
    assert_array_equal(alone, together[:1])


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_multiply_add_broadcasts(rows, columns):
    def compute(ops, rng):
        shapes = [(rows, columns), (1, columns), (rows, 1), (1, 1)]
        operands = [0.5, *(noise(ops, rng, *shape) for shape in shapes)]
        for b in operands:
            for c in operands:
                out = noise(ops, rng, rows, columns)
                for a in out, operands[2]:
                    ops.multiply_add(out, a, b, c)
                    yield out.copy()

    assert_backends_agree(compute)


@pytest.mark.parametrize(("rows", "columns"), [*SHAPES, (3, 2500)])
@pytest.mark.parametrize("scale", [0.0, 3.0, 1e6])
def test_activations(rows, columns, scale):
    def compute(ops, rng):
        field = ops.copy(scale * rng.normal(size=(rows, columns)))
        for gain in 2.0, ops.copy(rng.random((rows, 1))):
            mean, sample, drawn = (ops.zeros(rows, columns) for _ in range(3))
            total = ops.zeros(rows, 1)
            ops.activate(field, gain, mean=mean, sample=sample)
            ops.draw(drawn, mean[:, :1])
            yield drawn.copy()
            ops.draw(drawn, mean[:1])
            ops.sum_softplus(total, field)
            ops.add_row_products(total, mean, sample)
            ops.add_row_products(total, drawn, mean[:1])
            yield from (mean, sample, drawn, total)

    assert_backends_agree(compute, 2e-6)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("draws", [False, True])
def test_activate_in_turn(rows, columns, draws):
    def compute(ops, rng):
        states, free = (ops.copy(rng.random((rows, columns)) < 0.7) for _ in range(2))
        field, base = noise(ops, rng, rows, columns), noise(ops, rng, 1, columns)
        weights = ops.copy(0.2 * rng.normal(size=(columns, columns)))
        for options in (), (ops.copy(rng.random((rows, 1))), base, free):
            ops.activate_in_turn(states, field, weights, *options, draws=draws)
            yield from (states.copy(), field.copy())

    assert_backends_agree(compute)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
def test_gaussian_units_floors_and_missing_values(rows, columns):
    def compute(ops, rng):
        field = noise(ops, rng, rows, columns)
        precision = ops.copy(0.5 + rng.random(columns))
        mean, missing = ops.zeros(rows, columns), ops.zeros(rows, columns)
        for gain in 1.0, ops.copy(rng.random((rows, 1))), 0.0:
            ops.activate_gaussian(field, precision, gain, mean=mean, sample=field)
            yield from (mean.copy(), field.copy())
        ops.maximum(mean, 0.1)
        field[field < 0] = np.nan
        ops.find_missing(missing, field)
        yield from (mean, field, missing)

    assert_backends_agree(compute)


@pytest.mark.parametrize(("n_rungs", "n_ladders"), [(2, 1), (3, 5), (16, 40)])
def test_swap_rungs(n_rungs, n_ladders):
    def compute(ops, rng):
        holders = np.arange(n_rungs * n_ladders).reshape(n_rungs, -1)
        beta, swaps = ops.zeros(holders.size, 1), ops.zeros(n_rungs - 1, n_ladders)
        betas = ops.copy(np.sort(10 * rng.random(n_rungs)))
        for _ in range(5):
            harmony = noise(ops, rng, holders.size, 1)
            ops.swap_rungs(holders, beta, swaps, harmony, betas)
        return holders, beta, swaps

    assert_backends_agree(compute)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [1, 37])
def test_take(dtype, columns):
    def compute(ops, rng):
        out = ops.zeros(4, columns)
        ops.take(out, rng.random((9, columns)).astype(dtype), np.array([8, 0, 3, 3]))
        yield out

    assert_backends_agree(compute, 0)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("n_sums", [0, 1, 2], ids=["sgd", "momentum", "adam"])
@pytest.mark.parametrize("anchored", [False, True])
@pytest.mark.parametrize("decay", [0.0, 0.1])
def test_ascend(rows, columns, n_sums, anchored, decay):
    def compute(ops, rng):
        weights = noise(ops, rng, rows, columns, density=0.9)
        velocity = noise(ops, rng, rows, columns) if n_sums else None
        power = ops.copy(1 + rng.random((rows, columns))) if n_sums == 2 else None
        rule = StepRule(decay, 2 * decay, velocity, 0.9, power, 0.99)
        pair = tuple(
            Anchor(noise(ops, rng, 1, size), noise(ops, rng, 1, size))
            for size in (rows, columns)
        )
        for depth in 1, 21, 130:
            below = noise(ops, rng, depth, rows, density=0.3)
            above = noise(ops, rng, depth, columns)
            ops.ascend(weights, below, above, 0.01, rule, pair if anchored else None)
        return weights, pair[0].bias, pair[1].bias

    assert_backends_agree(compute)


@pytest.mark.parametrize("scale", [0.1, 3.0, 12.0, 1000.0])
@pytest.mark.parametrize("n_hidden", [1, 70])
def test_sum_log_conditionals(scale, n_hidden):
    def compute(ops, rng):
        states = rng.choice([0, 0, 1, 0.3], size=(40, 37))
        weights = scale * rng.normal(size=(37, n_hidden))
        bias = scale * rng.normal(size=(1, 37))
        yield ops.sum_log_conditionals(states, states @ weights, weights, bias)

    assert_backends_agree(compute, 1e-8)


def test_scan_moves_along_its_streams_and_the_random_stream():
    def compute(ops, rng):
        scales = rng.random((20, 1, 1), np.float32)
        sums = np.zeros((20, 5, 1), np.float32)
        state, chance = ops.zeros(5, 9), ops.copy(rng.random(9))

        def step(scale, total):
            ops.draw(state, chance)
            ops.activate(state, scale, sample=state)
            ops.sum_softplus(total, state)

        scan = ops.scanner(step)
        for part in slice(0), slice(7), slice(7, None):
            scan(scales[part].copy(), sums[part])
        ops.draw(state, chance)
        return sums, state

    assert_backends_agree(compute)


def test_draws_are_independent_along_rows_columns_and_calls(ops):
    draws = ops.load(np.zeros((200, 50, 64), ops.dtype))
    chance = ops.copy(np.full(64, 0.5))
    ops.scanner(lambda out: ops.draw(out, chance))(draws)
    for axis in range(3):
        lines = np.moveaxis(ops.fetch(draws), axis, -1)
        patterns = lines[..., : lines.shape[-1] // 8 * 8].reshape(
            -1, 8
        ) @ 2 ** np.arange(8)
        assert stats.chisquare(np.bincount(patterns.astype(int))).pvalue > 1e-3


def test_kernels_refuse_operands_that_they_would_overrun():
    ops = compiled_backend()
    square = ops.zeros(4, 4)
    for wrong in ops.zeros(4, 5), np.zeros((4, 4)), ops.zeros(8, 8)[::2, ::2]:
        with pytest.raises(ValueError, match="A kernel needs"):
            ops.matmul(square, square.copy(), wrong)
    with pytest.raises(ValueError, match="read-only"):
        ops.draw(np.broadcast_to(square, (4, 4)), square)
    with pytest.raises(ValueError, match="one length"):
        ops.scanner(print)(square, square[:2])


@pytest.mark.parametrize("rows", [1, 7, 16, 131])
@pytest.mark.parametrize("repeats", [1, 3])
def test_activate_groups(rows, repeats):
    # One state alone, three categories, and a chain with a branch.
    opens, back = np.bool_([1, 1, 0, 0, 1, 0, 0, 0, 0]), [0, 0, 0, 0, 0, 1, 1, 1, 3]
    groups = Groups(np.tile(opens, repeats), np.tile(back, repeats))

    def compute(ops, rng):
        for alike in None, ops.copy(rng.random(len(groups))):
            field, mean = (noise(ops, rng, rows, 9 * repeats) for _ in range(2))
            field[0, 5] = 500
            ops.activate_groups(field, groups, alike, mean=mean, sample=field)
            yield from (mean, field)

    assert_backends_agree(compute, 1e-4)


@pytest.mark.parametrize(("rows", "columns"), SHAPES)
@pytest.mark.parametrize("length", [0, 1, 9])
def test_activate_softmax(rows, columns, length):
    def compute(ops, rng):
        field, mean = (noise(ops, rng, rows, columns) for _ in range(2))
        field[0, -1], total = 500, ops.zeros(rows, 1)
        ops.activate_softmax(field, length, mean=mean, sample=field, log_total=total)
        assert_array_equal(field.sum(axis=1), length)
        return mean, field, total

    assert_backends_agree(compute)


@pytest.mark.parametrize(
    "geometry",
    [
        ((1, 1, 1), (1, 1), (1, 1)),
        ((1, 12, 2), (1, 4), (1, 9)),
        ((6, 8, 3), (2, 3), (2, 3)),
        ((5, 9, 1), (5, 2), (1, 1)),
    ],
)
@pytest.mark.parametrize("n_filters", [1, 37])
def test_pool(geometry, n_filters):
    windows = Windows(*geometry)

    def compute(ops, rng):
        images = noise(ops, rng, 3, np.prod(windows.image))
        filters = noise(ops, rng, len(windows.offsets) + 3, n_filters)
        images[0], filters[:-3] = 0.5, filters[:-3] - filters[:-3].mean(axis=0)
        outs = [ops.zeros(3, np.prod(windows.grid) * n_filters * n) for n in (1, 2)]
        for out in outs:
            ops.pool(out, images, filters, windows, 0.01)
        return [out**2 for out in outs]

    assert_backends_agree(compute, 1e-4)


QUANTIZED_SHAPES = [(512, 64), (203, 171), (48, 700)]


def flags(ops, rng, *shape, density=0.3, n_fractional=0):
    values = 1.0 * (rng.random(shape) < density)
    values[len(values) - n_fractional :] *= rng.random((n_fractional, shape[1]))
    return ops.copy(values)


@pytest.mark.parametrize("shape", QUANTIZED_SHAPES)
@pytest.mark.parametrize(("rows", "density"), [(1, 0.3), (7, 0), (7, 1), (300, 0.3)])
@pytest.mark.parametrize("by_units", [False, True])
def test_a_quantized_layout_multiplies_by_the_rounded_weights(
    shape, rows, density, by_units
):
    ops, rng = compiled_backend(), np.random.default_rng(0)
    weights = ops.zeros(*shape)
    layout = ops.layout(weights, quantized=True)
    assert layout.is_quantized
    weights[...] = 0.5 * rng.normal(size=shape)
    layout.refresh()
    rounded = np.rint(weights / QUANTIZATION_STEP) * QUANTIZATION_STEP
    for table, exact in (layout.up, rounded), (layout.down, rounded.T):
        states = flags(
            ops, rng, rows, len(exact), density=density, n_fractional=rows // 3
        )
        fence = np.full((rows + 2, exact.shape[1] + 80), np.nan, np.float32)
        out = fence[1:-1, 8:-72]
        for add in None, noise(ops, rng, 1, exact.shape[1]):
            step = partial(ops.matmul, out, b=table, add=add)
            ops.scanner(step, by_units)(states[None])
            assert_allclose(
                out, states @ exact + (0 if add is None else add), atol=1e-4
            )
        assert np.isnan(fence).sum() == fence.size - out.size


def test_small_or_huge_weights_are_not_rounded():
    ops, rng = compiled_backend(), np.random.default_rng(0)
    huge = ops.zeros(512, 64)
    huge[:32, 0] = 4.1
    for weights in noise(ops, rng, 70, 33), huge:
        layout = ops.layout(weights, quantized=True)
        assert not layout.is_quantized
        assert_array_equal(layout.down, weights.T)


def test_weights_that_outgrow_16_bits_keep_their_sign():
    ops = compiled_backend()
    weights, out = ops.zeros(512, 64), ops.zeros(1, 64)
    layout = ops.layout(weights, quantized=True)
    weights[...] = np.tile([10, -10, 1e9, -1e9], 16)
    layout.refresh()
    ops.matmul(out, ops.copy(np.ones(512)), layout.up)
    assert (out * np.sign(weights[0]) > 100).all()


@pytest.mark.parametrize("shape", QUANTIZED_SHAPES)
@pytest.mark.parametrize("depth", [3, 21, 129])
@pytest.mark.parametrize("kind", ["usual", "decay", "momentum", "uncentred"])
def test_a_quantized_step_is_close_to_the_exact_one(shape, depth, kind):
    def compute(ops, rng):
        weights = ops.copy(0.3 * rng.normal(size=shape))
        layout = ops.layout(weights, quantized=True)
        below = flags(ops, rng, depth, shape[0], n_fractional=2)
        below[:, 0] = 1
        # Each column has its own scale, and one is all zeros.
        scales = np.linspace(0, 0.1, shape[1])
        above = ops.copy(scales * rng.normal(0.5, size=(depth, shape[1])) / depth)
        velocity = noise(ops, rng, *shape) if kind == "momentum" else None
        rule = StepRule(0.0, 0.1 * (kind == "decay"), velocity, 0.5)
        lower, upper = (
            Anchor(ops.copy(rng.random(size) / 4), noise(ops, rng, 1, size))
            for size in shape
        )
        anchors = None if kind == "uncentred" else (lower, upper)
        ops.ascend(weights, below, above, 0.5, rule, anchors, layout)
        if isinstance(ops, type(compiled_backend())):
            fresh = ops.layout(weights, quantized=True)
            for followed, made in zip(layout[:2], fresh[:2], strict=True):
                assert followed.panels.tobytes() == made.panels.tobytes()
        return weights, lower.bias / 30, upper.bias / 30

    assert_backends_agree(compute, 1e-4)
