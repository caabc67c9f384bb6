"""Default densities on data with modes. Any warning fails a test."""

from dataclasses import replace
from itertools import repeat

import numpy as np
import pytest
from modal_data import SHARES, clusters, independent_columns, one_hot_table, shares_near
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris, load_sample_image
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.preprocessing import KBinsDiscretizer

from skboltz import (
    BernoulliRBM,
    BoltzmannMachine,
    DBMTransformer,
    DBNTransformer,
    GaussianRBM,
)
from skboltz._backend import compiled_backend
from skboltz._data.rows import Rows
from skboltz._estimators.common.transformer import model_of
from skboltz._evaluation.annealing import Path
from skboltz._training import balancing
from skboltz._training.learners.proximal import N_GIBBS_STEPS, ProximalUpdate
from skboltz._training.loop.journal import Journal
from skboltz._training.options import Options
from skboltz._training.stages import on_modes


@pytest.fixture
def balanced(monkeypatch):
    """Collect the states from before and after each balancing."""
    pairs = []

    def watched(ops, state, *others):
        pairs.append((state, balancing.balanced(ops, state, *others)))
        return pairs[-1][1]

    monkeypatch.setattr(on_modes, "balanced", watched)
    return pairs


@pytest.mark.parametrize(
    "model",
    [
        BernoulliRBM(32),
        GaussianRBM(16),
        DBNTransformer((32, 16)),
        pytest.param(
            DBNTransformer((32, 16), fine_tune="up-down"), marks=pytest.mark.slow
        ),
        DBMTransformer((32, 16)),
        pytest.param(BoltzmannMachine(8), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_each_cluster_gets_its_share_of_the_samples(model):
    centres, X = clusters()
    if isinstance(model, GaussianRBM):
        X = X + np.random.default_rng(0).normal(0, 0.15, X.shape)
    drawn = model.set_params(random_state=0).fit(X).sample(400, n_steps=300)
    assert_allclose(shares_near(centres, drawn), SHARES, atol=0.1)
    assert shares_near(centres, drawn).min() > 0.03


@pytest.mark.parametrize(
    "container", [np.asarray, pytest.param(sparse.csr_array, marks=pytest.mark.slow)]
)
def test_samples_have_the_column_means_of_a_one_hot_table(container):
    X, _ = one_hot_table(1500)
    rbm = BernoulliRBM(64, random_state=0).fit(container(X))
    assert_allclose(rbm.sample(500, n_steps=300).mean(axis=0), X.mean(axis=0), atol=0.1)


@pytest.mark.versions
def test_weights_set_the_shares():
    centres, X = clusters()
    weight = np.where((centres[2] == X).all(axis=1), 9, 1)
    drawn = (
        BernoulliRBM(32, random_state=0)
        .fit(X, sample_weight=weight)
        .sample(400, n_steps=300)
    )
    expected = shares_near(centres, X.repeat(weight, axis=0))
    assert_allclose(shares_near(centres, drawn), expected, atol=0.1)


def test_a_few_rows_with_counts_as_weights_are_drawn_as_often():
    patterns = np.random.default_rng(0).random((4, 100)) < 0.5
    counts = np.array([1200, 500, 200, 100])
    rbm = BernoulliRBM(64, random_state=0).fit(patterns, sample_weight=counts)
    drawn = rbm.sample(1000, n_steps=300)
    assert_allclose(shares_near(patterns, drawn), counts / 2000, atol=0.05)


@pytest.mark.slow
def test_binned_measurements_are_far_likelier_than_as_independent_columns():
    codes = KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")
    X = codes.fit_transform(load_iris().data)
    score = BernoulliRBM(random_state=1).fit(X).log_likelihood(X).mean()
    assert score > independent_columns(X) + 3


@pytest.mark.slow
@pytest.mark.parametrize("kind", [BernoulliRBM, GaussianRBM])
def test_patches_of_a_photo_come_out_both_dark_and_bright(kind):
    photo = load_sample_image("china.jpg")
    patches = extract_patches_2d(photo, (8, 8), max_patches=1000, random_state=0)
    X = patches.reshape(1000, -1) / 255
    drawn = kind(64, random_state=0).fit(X).sample(300)
    dark = [(each.mean(axis=1) < 0.5).mean() for each in (X, drawn)]
    assert_allclose(*dark, atol=0.2)


def test_a_sound_model_is_left_as_it_is(balanced):
    X = np.random.default_rng(0).random((3000, 8)) < np.linspace(0.1, 0.6, 8)
    BernoulliRBM(4, random_state=0).fit(X)
    ((before, after),) = balanced
    assert after is before


def test_a_refit_that_does_harm_is_undone(balanced, monkeypatch):
    def ruin(ops, state, *others):
        refitted.append(state)
        visible, hidden = state.network.biases
        network = replace(state.network, biases=[visible + 5, hidden])
        return repeat(replace(state, network=network))

    refitted = []
    monkeypatch.setattr(balancing, "_refit", ruin)
    monkeypatch.setattr(balancing, "_TOLERANCE", 0.01)  # The noise then asks for one.
    X = np.random.default_rng(0).random((3000, 8)) < np.linspace(0.1, 0.6, 8)
    BernoulliRBM(4, random_state=0).fit(X)
    ((before, after),) = balanced
    assert after is before is refitted[0]


def test_balance_is_an_option_of_its_own(balanced):
    X = clusters(200)[1]
    BernoulliRBM(8, balance=False).fit(X)
    assert not balanced
    default = BernoulliRBM(8, random_state=0).fit(X)
    stated = BernoulliRBM(8, n_iter=default.n_iter_, random_state=0).fit(X)
    assert len(balanced) == 2
    assert_array_equal(stated.components_, default.components_)


def test_a_rate_of_the_users_is_not_balanced_and_the_warning_says_how(balanced):
    centres, X = clusters()
    rbm = BernoulliRBM(32, learning_rate=0.5, n_iter=10, random_state=0).fit(X)
    assert not balanced
    with pytest.warns(ConvergenceWarning, match="poor density.*balance=True"):
        rbm.sample(100, n_steps=100)
    drawn = rbm.set_params(balance=True).fit(X).sample(400, n_steps=300)
    assert_allclose(shares_near(centres, drawn), SHARES, atol=0.1)


@pytest.mark.parametrize("share", [1 / 24, 1 / 4, 1])
def test_balancing_keeps_near_its_budget(monkeypatch, share):
    def counted(self, betas, n_chains):
        sweeps.append(n_chains * (len(betas) - 1))
        return anneal(self, betas, n_chains)

    def counted_step(self, rows, rate):
        sweeps.append(N_GIBBS_STEPS * len(self.chances))
        step(self, rows, rate)

    X, sweeps = clusters(300)[1], []
    anneal, step = Path.anneal, ProximalUpdate.step
    state = model_of(BernoulliRBM(16, balance=False, random_state=0).fit(X)).state
    monkeypatch.setattr(Path, "anneal", counted)
    monkeypatch.setattr(ProximalUpdate, "step", counted_step)
    budget = round(share * balancing.LARGEST_BUDGET)
    ops, rows = compiled_backend(), Rows(X, X.shape[1])
    balancing.balanced(ops, state, rows, [Options()], budget, Journal())
    assert budget / 4 < sum(sweeps) <= budget


def test_a_rate_that_ruins_the_fit_is_named_even_if_balancing_follows():
    rbm = BernoulliRBM(8, learning_rate=300, n_iter=20, balance=True, random_state=0)
    with pytest.warns(ConvergenceWarning, match="lower learning_rate"):
        rbm.fit(clusters(200, noise=0.1)[1])


def test_chunks_are_not_balanced(balanced):
    assert BernoulliRBM(8).partial_fit(clusters(200)[1]).n_iter_ == 1
    assert not balanced


def test_a_chunk_is_balanced_on_request():
    centres, X = clusters()
    rbm = BernoulliRBM(16, learning_rate=0.5, balance=True, random_state=0)
    drawn = rbm.partial_fit(X).sample(400, n_steps=300)
    assert_allclose(shares_near(centres, drawn), SHARES, atol=0.1)


def test_balancing_is_seeded_and_adds_no_epochs(balanced):
    X = clusters(300)[1]
    first, second = (BernoulliRBM(16, random_state=0).fit(X) for _ in range(2))
    before, after = balanced[0]
    assert after is not before
    assert_array_equal(first.components_, second.components_)
    assert len(first.history_) == first.n_iter_ == before.n_epochs
    assert first.h_samples_.shape == (first.batch_size_, 16)


@pytest.mark.parametrize("step", ["diagnose", "ProximalUpdate"])
def test_ctrl_c_while_balancing_keeps_the_trained_model(monkeypatch, step):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    X, rbm = clusters(300)[1], BernoulliRBM(16, random_state=0)
    monkeypatch.setattr(balancing, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        rbm.fit(X)
    unbalanced = BernoulliRBM(16, balance=False, random_state=0).fit(X)
    assert_array_equal(rbm.components_, unbalanced.components_)


@pytest.mark.parametrize("seed", [0, 4])
@pytest.mark.slow
def test_a_dbms_layers_do_not_lock_each_other_in_one_state(seed):
    centres, X = clusters()
    dbm = DBMTransformer((32, 16), output="last", random_state=seed).fit(X)
    assert pdist(dbm.transform(centres), "chebyshev").max() > 0.5


def test_a_few_dense_rows_among_sparse_ones_leave_no_dense_mode():
    rng = np.random.default_rng(0)
    rates = np.where(rng.random((4000, 1)) < 0.004, 0.6, 0.01)
    X = rng.random((4000, 60)) < rates
    rbm = BernoulliRBM(64, random_state=0).fit(X)
    assert np.mean(rbm.sample(300).sum(axis=1) > 15) < 0.03
    assert rbm.log_likelihood(X).mean() > independent_columns(X)
