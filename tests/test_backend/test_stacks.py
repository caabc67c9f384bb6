"""The operations on stacks, on every backend, against one member at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_softmax

from skboltz._backend import Backend, StepRule, compiled_backend

pytestmark = pytest.mark.versions

# Members, and each one's rows, inputs and outputs.
SHAPES = [(1, 7, 5, 3), (3, 1, 1, 1), (3, 1, 40, 70), (5, 33, 131, 2), (2, 300, 9, 64)]


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def stacked(ops, members):
    return ops.copy(np.vstack(members))


@pytest.mark.parametrize(("count", "rows", "depth", "size"), SHAPES)
def test_each_member_is_multiplied_by_its_own_matrix(ops, count, rows, depth, size):
    a, b, bias = normal((count, rows, depth), (count, depth, size), (count, 1, size))
    out, left = ops.zeros(count * rows, size), stacked(ops, a)
    ops.matmul_each(out, left, stacked(ops, b), stacked(ops, bias))
    assert_allclose(ops.fetch(out), np.vstack(a @ b + bias), atol=1e-4)
    ops.matmul_each(out, left, stacked(ops, b.swapaxes(1, 2)), out, transposed=True)
    assert_allclose(ops.fetch(out), np.vstack(2 * a @ b + bias), atol=1e-4)
    ops.matmul_each(out, left, stacked(ops, b))
    assert_allclose(ops.fetch(out), np.vstack(a @ b), atol=1e-4)


@pytest.mark.parametrize(("count", "rows", "depth", "size"), SHAPES)
def test_each_member_steps_along_its_own_gradient(ops, count, rows, depth, size):
    below, above, start = normal(
        (count, rows, depth), (count, rows, size), (count, depth, size)
    )
    weights, average = stacked(ops, start), stacked(ops, start)
    rule = StepRule(average=average, share=ops.copy(np.full(1, 0.25)))
    ops.ascend(weights, stacked(ops, below), stacked(ops, above), 0.5, rule)
    step = 0.5 * below.swapaxes(1, 2) @ above
    assert_allclose(ops.fetch(weights), np.vstack(start + step), atol=1e-4)
    assert_allclose(ops.fetch(average), np.vstack(start + step / 4), atol=1e-4)


@pytest.mark.parametrize(("count", "rows", "depth", "size"), SHAPES)
def test_a_gate_spans_the_inputs_of_its_column(ops, count, rows, depth, size):
    owners = np.sqrt(np.arange(depth)).astype(np.int64)
    spans = owners[:, None] == np.unique(owners)
    a, b, gates = normal(*[(count, rows, depth)] * 2, (count, 1, spans.shape[1]))
    out, sums = ops.zeros(count * rows, depth), stacked(ops, gates)
    ops.gate(out, stacked(ops, a), sums, owners)
    assert_allclose(ops.fetch(out), np.vstack(a * gates[..., owners]), atol=1e-5)
    ops.sum_by_gate(sums, stacked(ops, a), stacked(ops, b), owners)
    assert_allclose(ops.fetch(sums), (a * b).sum(axis=1) @ spans, atol=1e-4)


def test_members_may_have_gates_of_their_own(ops):
    owners = np.array([[0, 0, 1, 2], [0, 1, 1, 1]])
    spans = owners[..., None] == np.arange(3)
    a, b, gates = normal((2, 5, 4), (2, 5, 4), (2, 1, 3))
    out, sums = ops.zeros(10, 4), stacked(ops, gates)
    ops.gate(out, stacked(ops, a), sums, owners)
    wanted = a * (gates @ spans.swapaxes(1, 2))
    assert_allclose(ops.fetch(out), np.vstack(wanted), atol=1e-5)
    ops.sum_by_gate(sums, stacked(ops, a), stacked(ops, b), owners)
    assert_allclose(ops.fetch(sums), ((a * b) @ spans).sum(axis=1), atol=1e-4)


@pytest.mark.parametrize("n_parts", [1, 2, 6])
def test_each_member_takes_its_own_columns(ops, n_parts):
    (source,), out = normal((6, 9)), ops.zeros(3 * 6, 20)
    columns = np.random.default_rng(0).integers(9, size=(3 * n_parts, 20))
    ops.take_columns(out, ops.copy(source), columns, n_parts)
    parts = zip(3 * np.split(source, n_parts), columns, strict=True)
    assert_allclose(ops.fetch(out), np.vstack([x[:, y] for x, y in parts]), atol=1e-6)


@pytest.mark.parametrize("size", [1, 5, 16, 131])
def test_the_error_of_a_softmax(ops, size):
    field, shares, before = normal((7, size), (7, 1), (7, 1))
    states = np.array([[-1, 0, 1, 4, 15, 16, 130]]).T.clip(max=size - 1)
    logs = log_softmax(10 * field, axis=1)
    wanted = shares * (states == range(size))
    error, totals = ops.copy(10 * field), ops.copy(before)
    ops.softmax_error(error, ops.copy(states), ops.copy(shares), totals)
    slopes = wanted - wanted.sum(axis=1, keepdims=True) * np.exp(logs)
    assert_allclose(ops.fetch(error), slopes, atol=1e-5)
    gains = (wanted * logs).sum(axis=1, keepdims=True)
    assert_allclose(ops.fetch(totals), before + gains, atol=1e-4)


@pytest.mark.parametrize("is_rectified", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.25])
def test_hidden_units_and_their_slopes(ops, is_rectified, dropout):
    def output(field):
        return expit(field) * (field if is_rectified else 1)

    (field,) = normal((40, 70))
    values, slopes = ops.copy(field), ops.zeros(40, 70)
    ops.activate_hidden(values, slopes, is_rectified, dropout)
    kept = (ops.fetch(values) != 0) / (1 - dropout)
    assert np.mean(kept == 0) == pytest.approx(dropout, abs=0.03)
    assert_allclose(ops.fetch(values), kept * output(field), atol=1e-5)
    rise = (output(field + 1e-6) - output(field - 1e-6)) / 2e-6
    assert_allclose(ops.fetch(slopes), kept * rise, atol=1e-5)


def test_the_kernel_drops_the_units_that_plain_code_drops():
    masks = []
    for ops in Backend(np.float32), compiled_backend():
        ops.seed(np.random.default_rng(0))
        ops.activate_hidden(values := ops.zeros(9, 70), None, False, 0.3)
        masks.append(values == 0)
    assert_array_equal(*masks)


def test_kernels_refuse_stacks_that_do_not_match():
    ops = compiled_backend()
    with pytest.raises(ValueError, match="A kernel needs"):
        ops.matmul_each(ops.zeros(7, 4), ops.zeros(7, 3), ops.zeros(6, 4))
    with pytest.raises(ValueError, match="A kernel needs"):
        ops.ascend(ops.zeros(6, 4), ops.zeros(7, 3), ops.zeros(7, 4), 1.0, StepRule())
    with pytest.raises(ValueError, match="not one of 2 gates"):
        ops.gate(ops.zeros(4, 3), ops.zeros(4, 3), ops.zeros(2, 2), np.arange(3))
