"""Gaussian visible units against the mixture that they stand for."""

from dataclasses import replace

import numpy as np
import pytest
from enumeration import all_states, finite_differences, random_network
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax
from sklearn import datasets
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB

from skboltz import (
    AutoregressiveRBM,
    BernoulliRBM,
    DBMTransformer,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
)
from skboltz._data.rows import Rows
from skboltz._machines.state import State
from skboltz._model.units import BinaryUnits, GaussianUnits
from skboltz._training.generative import train
from skboltz._training.loop.journal import Journal
from skboltz._training.options import Options

TABLES = [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer]
BATCH = 100_000
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)
ROWS = np.array([[0.3, -1.2], [1.5, 0.4], [-0.7, 0.1], [0.0, 2.0]])


def gaussian_network(scale=1.0):
    units = [GaussianUnits(precision=np.array([[0.8, 2.0]])), BinaryUnits()]
    return replace(random_network([2, 3], scale=scale), units=units)


def mixture(network):
    """Return each hidden state's weight and visible means, and the spreads."""
    hidden, precision = all_states(3), network.units[0].precision[0]
    field = hidden @ network.weights[0].T + network.biases[0]
    weights = softmax(hidden @ network.biases[1][0] + (field**2 / precision).sum(1) / 2)
    return weights, field / precision, precision**-0.5


def log_density(network, X=ROWS):
    weights, means, spread = mixture(network)
    return logsumexp(stats.norm.logpdf(X[:, None], means, spread).sum(2), 1, weights)


def rbm_of(network):
    (weights,), (visible, hidden) = network.weights, network.biases
    precision = network.units[0].precision[0]
    return GaussianRBM.from_parameters(
        weights.T, visible[0], hidden[0], precision=precision
    )


def test_likelihood_is_that_of_the_mixture():
    rbm = rbm_of(network := gaussian_network())
    assert_allclose(rbm.score_samples(ROWS), log_density(network))
    exact, annealed = rbm.log_partition(), rbm.log_partition("ais")
    assert_allclose(rbm.log_likelihood(ROWS), -rbm.free_energy(ROWS) - exact.estimate)
    assert annealed.estimate == pytest.approx(exact.estimate, abs=4 * annealed.stderr)
    assert annealed.pessimistic == pytest.approx(exact.estimate, abs=0.05)


@pytest.mark.parametrize("given", [None, [1.0, np.nan]])
def test_samples_follow_the_mixture(given):
    network = gaussian_network(scale=2)
    weights, means, spread = mixture(network)
    if given is not None:
        weights = weights * stats.norm.pdf(1.0, means[:, 0], spread[0])

    def cdf(x):
        return (
            stats.norm.cdf(x[:, None], means[:, 1], spread[1]) @ weights / sum(weights)
        )

    drawn = rbm_of(network).sample(3000, given=given, n_steps=300)
    assert stats.kstest(drawn[:, 1], cdf).pvalue > 1e-3


def test_expected_update_is_the_likelihood_gradient(ops):
    network = gaussian_network(scale=0.5)
    picks = np.random.default_rng(0).choice(8, BATCH, p=mixture(network)[0])
    chains = [np.zeros((1, 2)), all_states(3)[picks]]
    offsets = [np.zeros((1, 2)), np.zeros((1, 3))]
    state = State(network, 0, offsets, chains, n_rows=BATCH, total_weight=BATCH)
    rows = Rows(np.tile(ROWS, (BATCH // 4, 1)), 2, units=network.units[0])
    options = Options(0.1, BATCH, 1, n_gibbs_steps=1, schedule="constant", center=False)
    after = train(state, rows, [options], Journal(), streaming=True, ops=ops).network
    gradient = finite_differences(lambda each: log_density(each).mean(), network)
    for new, old, slope in zip(
        after.parameters, network.parameters, gradient, strict=True
    ):
        assert_allclose((new - old) / 0.1, slope, atol=0.02)


@pytest.mark.parametrize("n_features", [1, 2])
@pytest.mark.parametrize(
    ("model", "least", "most"),
    [
        (GaussianRBM(8), 1 - 1e-4, 1 + 1e-4),
        pytest.param(GaussianRBM(), 0.97, 1.03, marks=pytest.mark.slow),
        (DBNTransformer((6, 4), visible="gaussian"), 0.7, 1),
        (DBMTransformer((6, 4), visible="gaussian"), 0.7, 1),
    ],
    ids=["exact", "annealed", "dbn", "dbm"],
)
def test_the_density_integrates_to_one_in_the_inputs_units(
    model, least, most, n_features
):
    X = (datasets.make_moons(500, noise=0.1, random_state=0)[0] * [300, 0.01] + 7)[
        :, :n_features
    ]
    model.set_params(random_state=0).fit(X)
    axes = np.linspace(X.mean(0) - 7 * X.std(0), X.mean(0) + 7 * X.std(0), 120).T
    grid = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, n_features)
    cell = np.prod(axes[:, 1] - axes[:, 0])
    assert least < np.exp(model.log_likelihood(grid)).sum() * cell < most


@pytest.mark.parametrize("load", TABLES)
@pytest.mark.slow
def test_defaults_beat_a_diagonal_gaussian_on_raw_tables(load):
    X, y = load(return_X_y=True)
    ours, diagonal = (
        cross_val_score(model, X, y, cv=FOLDS).mean()
        for model in (
            GaussianRBM(random_state=0),
            GaussianMixture(covariance_type="diag"),
        )
    )
    assert ours > diagonal + 1


def test_defaults_survive_awkward_columns():
    rng = np.random.default_rng(0)
    common = rng.normal(size=(2000, 1))
    twins = 1e9 + common + 0.01 * rng.normal(size=(2000, 10))
    X = np.hstack(
        [twins, 1e-9 * common, rng.standard_cauchy((2000, 3)), common * 0 + 5]
    )
    with pytest.warns(UserWarning, match="column 11 has"):  # A Cauchy column.
        rbm = GaussianRBM(random_state=0).fit(X)
    drawn = rbm.sample(300)
    assert np.corrcoef(drawn[:, 0], drawn[:, 10])[0, 1] > 0.5
    assert_allclose(drawn[:, :11].std(axis=0), X[:, :11].std(axis=0), rtol=0.4)
    assert (rbm.variances_[:11] < X[:, :11].var(axis=0) / 2).all()
    assert np.isfinite(rbm.free_energy(np.vstack([X, np.r_[1e100, X[0, 1:]]]))).all()


def test_a_long_constant_column_is_seen_as_constant():
    rbm = GaussianRBM(2, n_iter=0).fit(np.full((400_000, 2), 0.1))
    assert_allclose(rbm.input_range_, [[0.1, 0.1], [1.1, 1.1]])


def test_chunks_refine_the_scale():
    X, rbm = datasets.load_wine().data, GaussianRBM(4)
    weight = np.arange(len(X)) % 3 + 1
    for part in np.split(np.arange(len(X)), [1, 3, 100]):
        rbm.partial_fit(X[part], sample_weight=weight[part])
    X = X.repeat(weight, axis=0)
    assert_allclose(rbm.input_range_, [X.mean(axis=0), X.mean(axis=0) + X.std(axis=0)])


def test_visible_units_cannot_change_between_chunks(small):
    dbm = DBMTransformer((4, 3), visible="gaussian").partial_fit(small[0])
    with pytest.raises(ValueError, match="visible has changed"):
        dbm.set_params(visible="bernoulli").partial_fit(small[0])
    assert not hasattr(dbm.set_params(n_iter=0).fit(small[0]), "precision_")


@pytest.mark.slow
def test_default_bayes_classifier_matches_naive_bayes_on_raw_tables():
    ours, naive = (
        np.array(
            [
                cross_val_score(model, *load(return_X_y=True), cv=FOLDS).mean()
                for load in TABLES
            ]
        )
        for model in (GenerativeBayesClassifier(random_state=0), GaussianNB())
    )
    assert min(ours - naive) > -0.01
    assert ours.mean() > naive.mean()


@pytest.mark.filterwarnings("ignore:X has values in")
@pytest.mark.slow
def test_all_classes_get_one_fitting_kind_even_a_class_of_one_row(small):
    X, y = datasets.load_iris(return_X_y=True)
    pixels, digit = small[0][small[1] < 2], small[1][small[1] < 2]
    for rows, labels, kind in [
        (X[:101], y[:101], AutoregressiveRBM),
        (X[:101] / 10, y[:101], AutoregressiveRBM),
        (pixels, digit, BernoulliRBM),
    ]:
        bayes = GenerativeBayesClassifier(random_state=0).fit(rows, labels)
        assert {type(each) for each in bayes.estimators_} == {kind}
        assert np.isfinite(bayes.predict_joint_log_proba(rows)).all()
        assert bayes.score(rows, labels) > 0.98
