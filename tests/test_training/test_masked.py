"""The networks of the columns: their update, and the chain rule over them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skboltz import AutoregressiveRBM
from skboltz._backend import Backend, Groups
from skboltz._inference.any_order import Chain
from skboltz._machines.state import Progress
from skboltz._model.column_networks import NEVER, OPEN, ColumnNetworks
from skboltz._model.units import GroupedUnits
from skboltz._training.learners import backpropagation, masked
from skboltz._training.learners.masked import MaskedUpdate, as_examples
from skboltz._training.options import Options

# A category of three, a number of three bins, and a flag.
GROUPS = Groups(
    np.array([1, 0, 0, 1, 0, 0, 1, 0], bool), np.array([0, 0, 0, 0, 1, 1, 0, 0])
)
UNITS = GroupedUnits(groups=GROUPS)
ROWS = UNITS.states(8, np.arange(18)).astype(float)


def networks_of(*sizes):
    normal = np.random.default_rng(0).normal
    shapes = zip([5, *sizes], [*sizes, 2], strict=True)
    return ColumnNetworks(
        weights=[normal(size=(3, *shape)) / 2 for shape in shapes],
        biases=[normal(size=(3, size)) for size in [*sizes, 2]],
        gates=normal(1, 0.2, (3, 3)),
        codes=[np.float32(normal(size=shape)) for shape in [(3, 3), (3, 2), (2, 1)]],
        sources=np.array([[3, 4, 5, 6, 6], [0, 1, 2, 5, 6], [0, 1, 2, 3, 4]]),
        readouts=normal(size=(3, 2, 3)),
        offsets=np.array([[0, 1, 0], [1, 0, 0], [0, 1, NEVER]]),
        orders=np.array([[2, 0, 1]]),
    )


@pytest.mark.parametrize(("sizes", "stack_size"), [((4,), 3), ((3, 2), 2)])
def test_the_step_follows_finite_differences(sizes, stack_size, monkeypatch):
    """Half of the batch climbs the likelihood, and half the conditionals."""
    monkeypatch.setattr(masked, "_FEWEST_MEMBERS", stack_size)
    monkeypatch.setattr(masked, "_STACK_WORK", 0)
    monkeypatch.setattr(backpropagation, "_GATE_SPEED", 1)
    monkeypatch.setattr(backpropagation, "_GATE_PENALTY", 0)
    networks, ops, masks = networks_of(*sizes), Backend(), []
    draw = ops.draw
    ops.draw = lambda out, *x: (draw(out, *x), masks.append(out > 0))
    update = MaskedUpdate(ops, Progress(networks, 0), Options(1.0, 18), 0.5)
    update.get_ready(18)
    states = Chain(ops, networks, UNITS).states_of(ROWS)
    states[::4, 0] = OPEN
    update(as_examples(networks, states), np.arange(18), np.ones((1, 1)))
    (is_seen,) = masks
    assert is_seen[:9].all()
    assert 0 < is_seen[9:].mean() < 1

    def objective():
        chain = Chain(ops, networks, UNITS)
        total = chain.log_likelihood(states[:9], networks.orders).sum()
        found = chain.given_the_rest(np.where(is_seen, states, OPEN)[9:])
        for logs, own in zip(found, states[9:].T, strict=True):
            total += logs[np.arange(9), own] @ (own != OPEN)
        return total / 18

    learned = update.export(Progress(networks, 0)).network
    pairs = zip(networks.stack.parameters, learned.stack.parameters, strict=True)
    for values, stepped in pairs:
        slopes = np.zeros(values.shape)
        for place in np.ndindex(values.shape):
            for step in 1e-6, -1e-6:
                values[place] += step
                slopes[place] += objective() / step / 2
                values[place] -= step
        assert_allclose(stepped - values, slopes, atol=1e-7)


def test_networks_learn_alike_in_stacks_of_any_size(monkeypatch):
    """So the stacks that have stopped can be left out."""
    X = np.random.default_rng(0).normal(size=(100, 5)).cumsum(axis=1)
    model = AutoregressiveRBM(4, n_bins=4, n_iter_no_change=1, random_state=0)
    together = model.fit(X).log_likelihood(X)
    monkeypatch.setattr(masked, "_FEWEST_MEMBERS", 2)
    monkeypatch.setattr(masked, "_STACK_WORK", 0)
    assert_allclose(model.fit(X).log_likelihood(X), together, atol=1e-4)


def test_a_network_that_lists_its_own_column_does_not_see_it():
    networks = replace(networks_of(4), sources=np.tile(np.arange(1, 6), (3, 1)))
    chain = Chain(Backend(), networks, UNITS)
    states = chain.states_of(ROWS)
    for group, logs in enumerate(chain.given_the_rest(states)):
        hidden = np.where(np.arange(3) == group, OPEN, states)
        assert_allclose(logs, chain.log_chances(hidden, group))


def test_draws_follow_the_likelihood_which_sums_to_one():
    chain = Chain(Backend(), networks_of(4, 3), UNITS)
    states, orders = chain.states_of(ROWS), np.array([[0, 1, 2], [2, 0, 1]])
    chances = np.exp(chain.log_likelihood(states, orders))
    assert chances.sum() == pytest.approx(1)
    assert_allclose(chain.units_of(states), ROWS)

    blank, rng = np.full((40_000, 3), -1), np.random.default_rng(0)
    drawn = chain.drawn(blank, orders, rng, np.zeros(8))
    shares = (drawn[:, None] == states).all(axis=2).mean(axis=0)
    assert (abs(shares - chances) < 4 * np.sqrt(chances / len(blank))).all()


def test_several_conditions_are_weighed_together():
    chain, order = Chain(Backend(), networks_of(4), UNITS), np.array([[0, 1, 2]])
    states, shares = chain.states_of(ROWS), np.array([1, 0.5, 1e-9, 1e-9, 1, 0.2, 1, 1])
    wanted = np.exp(chain.log_likelihood(states, order))
    wanted *= shares[states[:, 0]] * shares[3 + states[:, 1]]
    blank, rng = np.full((5000, 3), -1), np.random.default_rng(0)
    drawn = chain.drawn(blank, order, rng, np.zeros(8), np.log(shares))
    found = (drawn[:, None] == states).all(axis=2).mean(axis=0)
    assert_allclose(found, wanted / wanted.sum(), atol=0.025)


def test_a_class_has_the_networks_with_its_label_fixed():
    rng, ops = np.random.default_rng(0), Backend(np.float64)
    whole = networks_of(4, 3).with_label(3, rng)
    whole = replace(whole, gates=rng.normal(1, 0.5, whole.gates.shape))
    states = Chain(ops, whole, UNITS).states_of(ROWS)
    for label, own in enumerate(whole.by_class()):
        labelled = np.c_[states, np.full(len(states), label)]
        for column in range(3):
            outputs = [
                each.member(column).forward(
                    ops, each.inputs(x)[:, each.sources[column]]
                )
                for each, x in [(own, states), (whole, labelled)]
            ]
            assert_allclose(outputs[0][-1], outputs[1][-1], atol=1e-6)
