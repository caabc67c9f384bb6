"""What each kind of units says of itself, against sums over its states."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp, softmax

from skboltz._backend import Backend
from skboltz._model.units import (
    BinaryUnits,
    CategoricalUnits,
    CoupledUnits,
    GaussianUnits,
    Units,
)

FIELD = np.array([[0.7, -1.2]])
STEP = 0.05


@pytest.fixture(
    params=[
        BinaryUnits(),
        CategoricalUnits(),
        GaussianUnits(precision=np.array([[0.8, 2.0]])),
    ],
    ids=lambda units: type(units).__name__,
)
def units(request):
    return request.param


def all_of(units):
    """List the states, on a grid if they are real, with their log-weights."""
    if np.isfinite(bits := units.bits(2)):
        states, cell = 1.0 * units.states(2, np.arange(round(2**bits))), 1
    else:
        axis = np.arange(-9, 9, STEP)
        states, cell = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2), STEP**2
    return states, units.harmony(Backend(), states, FIELD) + np.log(cell), cell


def means_of(units, n_rows=1):
    means = FIELD.repeat(n_rows, axis=0)
    units.activate(Backend(), means, mean=means)
    return means


def test_the_normaliser_sums_over_the_states(units):
    expected = logsumexp(all_of(units)[1])
    assert_allclose(units.log_normalizer(Backend(), FIELD), expected)
    assert_allclose(units.log_partitions(FIELD).sum(), expected)


def test_means_variances_and_entropy(units):
    (states, log_weights, cell), means = all_of(units), means_of(units)
    chances = softmax(log_weights)
    assert_allclose(means[0], chances @ states)
    assert_allclose(units.variance(means)[0], chances @ (states - means) ** 2)
    assert_allclose(units.entropy(means), entr(chances).sum() + np.log(cell))


def test_the_field_for_some_means_gives_those_means(units):
    field = units.field_for(means := means_of(units))
    units.activate(Backend(), field, mean=field)
    assert_allclose(field, means)


def test_independent_units_are_a_distribution(units):
    states, _, cell = all_of(units)
    scores = units.independent_log_likelihood(states, means_of(units))
    assert np.exp(scores).sum() * cell == pytest.approx(1)


@pytest.mark.parametrize(
    "units", [BinaryUnits(), GaussianUnits(precision=np.array([[0.8, 2.0]]))]
)
def test_draws_alike_share_their_noise_and_have_the_right_moments(units):
    rng, draws = np.random.default_rng(0), np.tile(means_of(units, 2), (3000, 1, 1))
    for pair in draws:
        units.draw_alike(pair, rng)
    assert_allclose(draws[:, 0], draws[:, 1])
    assert_allclose(draws.mean(axis=0), means_of(units, 2), atol=0.08)
    assert_allclose(draws.var(axis=0), units.variance(means_of(units, 2)), rtol=0.15)


def test_what_a_kind_cannot_do_is_an_error():
    with pytest.raises(TypeError, match="abstract"):
        Units()
    with pytest.raises(TypeError, match="cannot be summed out"):
        CoupledUnits(weights=np.zeros((2, 2))).log_normalizer(Backend(), FIELD)
    with pytest.raises(TypeError, match="cannot be listed"):
        GaussianUnits(precision=FIELD).states(2, np.arange(2))
