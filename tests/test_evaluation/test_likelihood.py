"""Partition functions, likelihoods and their bounds against enumeration."""

from itertools import pairwise

import enumeration
import numpy as np
import pytest
from enumeration import (
    all_states,
    codes,
    dbn_of,
    log_marginal,
    model_of,
    random_network,
)
from estimators import may_be_poor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import comb, logsumexp, softmax
from sklearn import neural_network
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer

from skboltz import (
    BernoulliRBM,
    BoltzmannMachine,
    DBMTransformer,
    DBNTransformer,
    GenerativeBayesClassifier,
    log_likelihood_scorer,
)
from skboltz._backend import compiled_backend
from skboltz._backend.arrays import QUANTIZATION_STEP
from skboltz._estimators.common import progress
from skboltz._evaluation import annealing, bounds
from skboltz._model.network import Network

NETWORKS = {
    "wide rbm": random_network([3, 7]),
    "narrow rbm": random_network([7, 3]),
    "tiny rbm": random_network([1, 1]),
    "dbm": random_network([5, 4, 3]),
    "wide dbm": random_network([2, 6, 2]),
    "deeper dbm": random_network([3, 3, 2, 3, 2]),
    "ising": random_network([6], coupled=True),
    "unrestricted": random_network([5, 4], coupled=True),
}
networks = pytest.mark.parametrize("network", NETWORKS.values(), ids=NETWORKS)


@may_be_poor
@networks
@pytest.mark.versions
def test_exact_partition_and_likelihood(network):
    model, truth = model_of(network), pytest.approx(enumeration.log_partition(network))
    assert model.log_partition() == (truth, 0, np.inf, "exact", truth, 0)
    missing = log_marginal(network) - model.log_likelihood(all_states(network.sizes[0]))
    if len(network.sizes) <= 2:
        assert_allclose(missing, 0, atol=1e-9)
    else:
        assert 0 < missing.min() < missing.max() < 0.5


def test_free_energy_and_pseudo_likelihood():
    network = random_network([5, 4])
    rbm, visible, log_p = model_of(network), all_states(5), log_marginal(network)
    assert_allclose(
        rbm.free_energy(visible), -log_p - enumeration.log_partition(network)
    )
    assert_allclose(
        rbm.log_likelihood(visible, log_partition=0), -rbm.free_energy(visible)
    )
    flips = [log_p[codes(abs(visible - unit))] for unit in np.eye(5)]
    expected = sum(log_p - np.logaddexp(log_p, flipped) for flipped in flips)
    assert_allclose(rbm.score_samples(visible), expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "sizes", [[4, 3], [4, 3, 3], [4, 3, 2, 3], [4, 12, 3]], ids=str
)
def test_dbn_bound_is_a_bound(sizes, seed):
    pairs = pairwise(sizes)
    dbn, probability = dbn_of([random_network(pair, seed, 0.7) for pair in pairs])
    assert (dbn.log_likelihood(all_states(4)) < np.log(probability) + 1e-9).all()


def test_a_dbns_log_z_is_that_of_its_top_rbm():
    networks = [random_network(pair) for pair in ([5, 4], [4, 3])]
    (dbn, _), truth = dbn_of(networks), enumeration.log_partition(networks[1])
    assert dbn.log_partition().estimate == pytest.approx(truth)
    found = dbn.log_partition("ais", n_steps=500, X=np.eye(5))
    assert_allclose([found.estimate, found.pessimistic], truth, atol=0.05)
    unnormalised = dbn.log_likelihood(np.eye(5), log_partition=0)
    assert_allclose(dbn.log_likelihood(np.eye(5)), unnormalised - truth)


def test_dbn_bound_is_tight_under_the_transposed_rbm():
    rbm = random_network([5, 4])
    dbn, _ = dbn_of([rbm, rbm.flipped()])
    assert_allclose(dbn.score_samples(all_states(5)), log_marginal(rbm))


@pytest.mark.parametrize(
    ("deep", "untrained"), [(DBNTransformer, {}), (DBMTransformer, {"n_joint_iter": 0})]
)
def test_a_deep_model_can_start_at_the_likelihood_of_its_rbm(digits, deep, untrained):
    X = digits[0][:, 18:32].round()
    shallow, deeper = (
        deep(sizes, init="rbm", n_iter=n_iter, random_state=0, **untrained).fit(X)
        for sizes, n_iter in [(8, 20), ((8, 16, 9), (20, 0, 0))]
    )
    assert deeper.score(X) == pytest.approx(shallow.score(X), abs=0.05)


def test_mean_field_bounds_a_larger_unrestricted_machine():
    network = random_network([3, 11], scale=0.4, coupled=True)
    missing = log_marginal(network) - model_of(network).log_likelihood(all_states(3))
    assert 0 < missing.min() < missing.max() < 0.5


@pytest.mark.parametrize("deep", [DBNTransformer, DBMTransformer])
@may_be_poor
def test_drawn_bounds_are_close_to_enumerated_ones(digits, deep, monkeypatch):
    X = digits[0][:300].round()
    model = deep((10, 8, 12), n_iter=40, random_state=0).fit(X)
    listed = model.log_likelihood(X)
    monkeypatch.setattr(bounds, "MAX_LISTED_UNITS", 0)
    error = model.log_likelihood(X) - listed
    assert abs(error.mean()) < 0.02
    assert 0 < error.std() < 0.1


def test_annealing_makes_up_for_rounded_weights():
    # Weights under half a step all round to 0, which would lose 10 nats.
    ops, sizes, weight = compiled_backend(), (256, 128), 0.32 * QUANTIZATION_STEP
    biases = [np.zeros((1, size)) for size in sizes]
    rbm = Network([np.full(sizes, weight)], biases).fixed_on(ops, quantized=True)
    assert rbm.is_quantized
    n_on = np.arange(sizes[1] + 1)
    truth = logsumexp(
        np.log(comb(sizes[1], n_on)) + sizes[0] * np.logaddexp(0, weight * n_on)
    )
    path = annealing.Path(ops, rbm, [0.5 + each for each in biases])
    forward, _, states = path.anneal(np.linspace(0, 1, 3), 4000)
    assert abs(logsumexp(forward, b=1 / 4000) - truth) < 0.1
    picks = np.random.default_rng(0).choice(4000, 4000, p=softmax(forward))
    reverse = path.anneal(np.linspace(1, 0, 3), [each[picks] for each in states])[0]
    assert abs(-logsumexp(-reverse, b=1 / 4000) - truth) < 0.1


@networks
def test_annealing_is_unbiased_in_both_directions_even_when_short(ops, network):
    rates = [np.linspace(0.2, 0.7, size)[None] for size in network.sizes]
    path = annealing.Path(ops, network.fixed_on(ops), rates)
    layers, harmony = enumeration.log_weights(network)
    picks = np.random.default_rng(0).choice(len(harmony), 20_000, p=softmax(harmony))
    betas, truth = np.linspace(0, 1, 9), enumeration.log_partition(network)
    forward = path.anneal(betas, len(picks))[0]
    reverse = path.anneal(betas[::-1], [each[picks] for each in layers])[0]
    assert forward.mean() < truth < reverse.mean()
    for ratios in np.exp(forward - truth), np.exp(truth - reverse):
        assert abs(ratios.mean() - 1) < 4 * ratios.std() / np.sqrt(len(ratios)) < 0.1


@pytest.mark.parametrize(
    "model",
    [
        BernoulliRBM(14, random_state=0),
        DBMTransformer((12, 20), n_iter=30, random_state=0),
        BoltzmannMachine(4, n_iter=30, random_state=0),
    ],
    ids=lambda each: type(each).__name__,
)
@pytest.mark.slow
def test_error_bars_cover_the_truth_at_their_rate(digits, model):
    model.fit(digits[0][:, 18:32] if isinstance(model, BoltzmannMachine) else digits[0])
    truth = model.log_partition("exact").estimate
    runs = [model.log_partition("ais", n_steps=200, random_state=s) for s in range(60)]
    errors = np.array([abs(run.estimate - truth) / run.stderr for run in runs])
    assert 0.5 < np.mean(errors < 1) < 0.85
    assert np.mean(errors < 2) > 0.85
    assert np.mean([run.pessimistic for run in runs]) > truth - 0.02


@pytest.mark.slow
def test_the_length_follows_the_error():
    easy, hard = (
        model_of(random_network([150, 150], scale=scale)).log_partition()
        for scale in (0.1, 2.0)
    )
    assert easy.n_steps < hard.n_steps
    assert max(easy.stderr, hard.stderr) <= 0.1
    assert 30 < hard.effective_sample_size < easy.effective_sample_size <= 96


def test_log_partition_is_seeded_and_kept_until_the_parameters_change(monkeypatch):
    network = random_network([30, 30], scale=0.2)
    rbm = model_of(network)
    first = rbm.log_partition()
    assert first.method == "ais"
    assert (
        first == model_of(network).log_partition() != rbm.log_partition(random_state=1)
    )
    with monkeypatch.context() as patch:
        patch.delattr(annealing, "estimate_partition")
        assert_array_equal(*(rbm.log_likelihood(np.eye(30)) for _ in range(2)))
    rbm.intercept_visible_ += 1
    assert rbm.log_partition().estimate > first.estimate + 5
    with pytest.raises(ValueError, match="at most 25 units"):
        rbm.log_partition("exact")


def test_reverse_annealing_finds_a_mode_that_forward_chains_miss():
    # Nearly all the mass is in the state of all ones, far from the base rates.
    rbm = BernoulliRBM.from_parameters(
        np.full((20, 30), 1.0),
        np.full(30, -9.0),
        np.full(20, -15.0),
        visible_mean=np.zeros(30),
    )
    truth = rbm.log_partition("exact").estimate
    with pytest.warns(ConvergenceWarning, match="unreliable.*reverse AIS"):
        found = rbm.log_partition("ais", n_steps=500, X=np.ones((1, 30)))
    assert found.stderr < 0.1
    assert found.estimate + 10 < truth < found.pessimistic


def test_long_annealing_shows_progress_if_verbose(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    for verbose in 0, 1:
        rbm = model_of(NETWORKS["wide rbm"]).set_params(verbose=verbose)
        rbm.log_partition("ais", n_steps=2000)
        assert ("RAISE: step 1000 of 2000" in capsys.readouterr().out) == verbose


@pytest.mark.parametrize("deep", [DBNTransformer, DBMTransformer])
@pytest.mark.slow
def test_grid_search_without_labels_chooses_an_architecture(digits, deep):
    grid = {"hidden_layer_sizes": [(2, 2), (24, 12)]}
    search = GridSearchCV(deep(n_iter=40, random_state=0), grid, cv=2)
    assert search.fit(digits[0].round()).best_index_ == 1


@pytest.mark.parametrize(
    "density",
    [DBNTransformer((12, 8)), DBMTransformer((12, 8)), BoltzmannMachine(0)],
    ids=str,
)
@pytest.mark.slow
def test_every_model_can_be_a_class_density(digits, density):
    X, y = (each[digits[1] < 4] for each in digits)
    bayes = GenerativeBayesClassifier(density, random_state=0).fit(X[:400], y[:400])
    assert bayes.score(X[400:], y[400:]) > 0.95
    assert bayes.sample(3)[0].shape == (3, 64)


def test_the_scorer_gives_the_mean_log_likelihood(small):
    X = small[0]
    pipeline = make_pipeline(Binarizer(threshold=0.5), BernoulliRBM(4, n_iter=5)).fit(X)
    expected = pipeline[-1].log_likelihood(X > 0.5).mean()
    assert log_likelihood_scorer(pipeline, X) == pytest.approx(expected)
    mixture = GaussianMixture().fit(X)
    assert log_likelihood_scorer(mixture, X) == pytest.approx(mixture.score(X))
    with pytest.raises(ValueError, match="pseudo-likelihood"):
        log_likelihood_scorer(neural_network.BernoulliRBM(2).fit(X), X)
