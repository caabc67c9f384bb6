"""Grouped units, and the density of a table, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
from enumeration import all_states, finite_differences
from estimators import may_be_poor
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp, softmax
from scipy.stats import chisquare

from skboltz import DBMTransformer, MixedRBM, RBMImputer
from skboltz._backend import Backend, Groups
from skboltz._model.network import Network, free_energy
from skboltz._model.units import BinaryUnits, GroupedUnits

pytestmark = may_be_poor

# Two categories, and three bins with a missing value that hangs from the second.
UNITS = GroupedUnits(
    groups=Groups(np.bool_([1, 0, 1, 0, 0, 0]), np.r_[0, 0, 0, 1, 1, 2])
)
CHAIN = [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0], [1, 1, 0, 1]]
STATES = np.array([a + b for b in CHAIN for a in ([1, 0], [0, 1])], float)
FIELD = np.random.default_rng(0).normal(size=(3, 6))


def test_the_units_follow_their_states(ops):
    chances = softmax(FIELD @ STATES.T, axis=1)
    means = ops.zeros(3, 6)
    UNITS.activate(ops, ops.copy(FIELD), mean=means)
    assert_allclose(means := ops.fetch(means), chances @ STATES, atol=1e-6)
    assert_allclose(UNITS.log_partitions(FIELD).sum(1), logsumexp(FIELD @ STATES.T, 1))
    assert_allclose(UNITS.entropy(means), entr(chances).sum(axis=1), atol=1e-5)
    assert_allclose(softmax(UNITS.field_for(means) @ STATES.T, 1), chances, atol=1e-5)
    assert_allclose(UNITS.states(6, np.arange(round(2 ** UNITS.bits(6)))), STATES)

    drawn = ops.copy(np.tile(FIELD[0], (4000, 1)))
    UNITS.activate(ops, drawn, sample=drawn)
    counts = (ops.fetch(drawn)[:, None] == STATES).all(axis=2).sum(axis=0)
    assert chisquare(counts, 4000 * chances[0]).pvalue > 1e-4


def test_means_are_the_slope_of_the_likelihood():
    ops, hidden = Backend(), all_states(3)
    rbm = Network(
        [FIELD.T.copy()], [FIELD[:1] / 2, np.ones((1, 3))], [UNITS, BinaryUnits()]
    )
    slope = finite_differences(
        lambda net: logsumexp(-free_energy(ops, net, STATES)), rbm
    )[0]
    means, field = ops.zeros(8, 6), hidden @ FIELD + rbm.biases[0]
    UNITS.activate(ops, field, mean=means)
    chances = softmax(UNITS.log_normalizer(ops, field) + hidden.sum(axis=1))
    assert_allclose((means.T * chances) @ hidden, slope, atol=1e-7)


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=500)
    pet = np.array(["cat", "dog", "eel"])[np.where(rng.random(500) < 0.8, level, 0)]
    count = np.where(rng.random(500) < 0.1, np.nan, level + rng.integers(2, size=500))
    return pd.DataFrame(
        {"pet": pet, "count": count, "flag": rng.random(500) < level / 3}
    )


ROWS = pd.DataFrame(
    itertools.product(["cat", "dog", "eel"], [0, 1, 2, 3, np.nan], [False, True]),
    columns=["pet", "count", "flag"],
)


@pytest.fixture(scope="module")
def rbm(X):
    return MixedRBM(3, n_iter=15, random_state=0).fit(X)


def counts_of(drawn):
    return ROWS.merge(
        drawn.value_counts(dropna=False).rename("n").reset_index(), "left"
    ).n.fillna(0)


def test_likelihoods_sum_to_one_and_annealing_agrees(rbm):
    assert np.exp(rbm.log_likelihood(ROWS)).sum() == pytest.approx(1, abs=1e-4)
    exact, annealed = rbm.log_partition("exact"), rbm.log_partition("ais", n_steps=500)
    assert annealed.estimate == pytest.approx(exact.estimate, abs=0.03)
    assert annealed.pessimistic == pytest.approx(exact.estimate, abs=0.1)


def test_a_deep_bound_sums_to_nearly_one(X):
    dbm = DBMTransformer((3, 2), n_iter=5, random_state=0).fit(X)
    assert 0.9 < np.exp(dbm.log_likelihood(ROWS)).sum() < 1 + 1e-6


def test_draws_follow_the_likelihood(rbm, monkeypatch):
    # Draws would also keep an order that two of the columns happen to have.
    monkeypatch.setitem(rbm._codec, "relations", [])
    chances = softmax(rbm.log_likelihood(ROWS))
    counts = counts_of(rbm.sample(3000, n_steps=100, random_state=0))
    assert chisquare(counts, 3000 * chances).pvalue > 1e-4

    fits = ROWS.pet == "dog"
    counts = counts_of(
        rbm.sample(2000, given={"pet": "dog"}, n_steps=100, random_state=0)
    )
    expected = 2000 * chances[fits] / chances[fits].sum()
    assert chisquare(counts[fits], expected).pvalue > 1e-4


def test_a_missing_value_that_has_no_state_is_summed_out(rbm):
    chances, row = np.exp(rbm.log_likelihood(ROWS)), {"count": [1.0]}
    one, two = (
        np.exp(rbm.log_likelihood(pd.DataFrame({"pet": [None], **row, "flag": [flag]})))
        for flag in (True, None)
    )
    assert one == pytest.approx(
        chances[(ROWS["count"] == 1) & ROWS.flag].sum(), rel=1e-4
    )
    assert 0.8 < two / chances[ROWS["count"] == 1].sum() < 1 + 1e-4


def test_the_imputer_draws_from_the_conditional(X):
    imputer = RBMImputer(MixedRBM(3, n_iter=15), sample_posterior=True, random_state=0)
    rows = pd.DataFrame({"pet": "eel", "count": [np.nan] * 1000, "flag": True})
    imputer.fit(X).estimator_._codec["relations"] = []  # As above.
    filled = imputer.transform(rows)
    fits = (ROWS.pet == "eel") & ROWS["count"].notna() & ROWS.flag
    chances = softmax(imputer.estimator_.log_likelihood(ROWS[fits]))
    assert chisquare(counts_of(filled)[fits], 1000 * chances).pvalue > 1e-4


COLUMNS = {
    "skewed": lambda rng: rng.lognormal(size=400),
    "two modes": lambda rng: rng.normal(30 * rng.integers(2, size=400)),
    "prices with a spike": lambda rng: (
        (rng.random(400) < 0.3) * rng.gamma(2, 3, 400).round(1)
    ),
    "999 for never": lambda rng: np.where(
        rng.random(400) < 0.8, 999, rng.poisson(9, 400)
    ),
    "five rows": lambda rng: rng.normal(size=5),
    "constant": lambda rng: np.full(400, 2.5),
}


@pytest.mark.filterwarnings("ignore:X has values in")
@pytest.mark.parametrize("name", COLUMNS)
def test_the_density_of_a_number_integrates_to_one(name):
    values = COLUMNS[name](np.random.default_rng(0))
    rbm = MixedRBM(2, n_iter=2, random_state=0).fit(values[:, None])
    span = np.ptp(values) + 1
    tail = span * np.geomspace(1, 1e4, 2000)[1:]
    inside = np.linspace(values.min() - span, values.max() + span, 200_001)
    grid = np.r_[values.min() - tail[::-1], inside, values.max() + tail]
    density = np.exp(rbm.log_likelihood(grid[:, None]))
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.01)
