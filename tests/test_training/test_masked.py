"""The masked update climbs the log-likelihood, averaged over all orders."""

from itertools import pairwise, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skboltz._backend import Backend, Groups
from skboltz._inference.any_order import Chain
from skboltz._machines.state import Progress
from skboltz._model.conditioner import Conditioner
from skboltz._model.units import GroupedUnits
from skboltz._training.learners.masked import MaskedUpdate, strata
from skboltz._training.options import Options

# A category of three, a number of three bins, and a flag.
GROUPS = Groups(
    np.array([1, 0, 0, 1, 0, 0, 1, 0], bool), np.array([0, 0, 0, 0, 1, 1, 0, 0])
)
UNITS = GroupedUnits(groups=GROUPS)
ROWS = UNITS.states(8, np.arange(18)).astype(float)


def network_of(*sizes):
    rng, sizes = np.random.default_rng(0), [8, *sizes, 8]
    weights = [rng.normal(size=shape) / 2 for shape in pairwise(sizes)]
    biases = [rng.normal(size=(1, size)) for size in sizes[1:]]
    return Conditioner(weights, biases, rng.random((1, 8)))


def log_chances(network, rows, is_hidden):
    """Sum each row's hidden groups' log-probabilities."""
    field = network.output(Backend(), (rows - network.centre) * ~is_hidden)
    return np.sum((rows * field - UNITS.log_partitions(field)) * is_hidden, axis=1)


@pytest.mark.parametrize("sizes", [(4,), (4, 3)])
def test_the_step_follows_finite_differences(sizes):
    network, ops, masks = network_of(*sizes), Backend(), []
    draw_groups = ops.draw_groups
    ops.draw_groups = lambda out, *x: (draw_groups(out, *x), masks.append(out > 0))
    update = MaskedUpdate(ops, Progress(network, 0), UNITS, Options(1.0, 18))
    update.get_ready(18)
    source, is_known = ROWS.copy(), np.ones(ROWS.shape, bool)
    source[::4, :3], is_known[::4, :3] = np.nan, False
    update(source, np.arange(18), 1.0)

    def objective():
        inputs = (ROWS - network.centre) * (is_known & ~masks[0])
        field = network.output(ops, inputs)
        logs = (ROWS * field - UNITS.log_partitions(field)) * (is_known & masks[0])
        return np.sum(update._shares * logs)

    for values, stepped in zip(network.parameters, update.parameters, strict=True):
        slopes = np.zeros(values.shape)
        for place in np.ndindex(values.shape):
            for step in 1e-6, -1e-6:
                values[place] += step
                slopes[place] += objective() / step / 2
                values[place] -= step
        assert_allclose(stepped - values, slopes, atol=1e-7)


def test_the_masked_objective_is_the_mean_over_all_orders():
    network, row = network_of(4), ROWS[7:8]
    chain = Chain(Backend(), network, UNITS)
    orders = np.array(list(permutations(range(3))))
    exact = np.mean([chain.log_likelihood(chain.states_of(row), [x]) for x in orders])
    # Many columns would make the floor of the chances negligible.
    (chances, shares), total = strata(2000, 10**6), 0
    for is_hidden in np.ndindex(2, 2, 2):
        odds = np.where(is_hidden, chances, 1 - chances).prod(axis=1)
        mask = np.array(is_hidden, bool)[GROUPS.owners]
        total += odds @ shares[:, 0] * log_chances(network, row, mask)[0]
    assert total == pytest.approx(exact, rel=1e-4)


def test_draws_follow_the_likelihood_which_sums_to_one():
    chain = Chain(Backend(), network_of(4, 3), UNITS)
    states, orders = chain.states_of(ROWS), np.array([[0, 1, 2], [2, 0, 1]])
    chances = np.exp(chain.log_likelihood(states, orders))
    assert chances.sum() == pytest.approx(1)
    assert_allclose(chain.units_of(states), ROWS)

    blank, rng = np.full((40_000, 3), -1), np.random.default_rng(0)
    drawn = chain.drawn(blank, orders, rng, np.zeros(8))
    shares = (drawn[:, None] == states).all(axis=2).mean(axis=0)
    assert (abs(shares - chances) < 4 * np.sqrt(chances / len(blank))).all()


def test_several_conditions_are_weighed_together():
    chain, order = Chain(Backend(), network_of(4), UNITS), np.array([[0, 1, 2]])
    states, shares = chain.states_of(ROWS), np.array([1, 0.5, 1e-9, 1e-9, 1, 0.2, 1, 1])
    wanted = np.exp(chain.log_likelihood(states, order))
    wanted *= shares[states[:, 0]] * shares[3 + states[:, 1]]
    blank, rng = np.full((5000, 3), -1), np.random.default_rng(0)
    drawn = chain.drawn(blank, order, rng, np.zeros(8), np.log(shares))
    found = (drawn[:, None] == states).all(axis=2).mean(axis=0)
    assert_allclose(found, wanted / wanted.sum(), atol=0.025)
