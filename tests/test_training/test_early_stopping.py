from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from enumeration import random_network
from estimators import feed, may_be_poor, output, set_training
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from skboltz import BernoulliRBM, BoltzmannMachine, DBMTransformer, DBNTransformer
from skboltz._backend import Backend
from skboltz._data.rows import Rows
from skboltz._model.units import BinaryUnits
from skboltz._training.loop import early_stopping
from skboltz._training.loop.held_out import _without_gains


def held_out(X):
    return early_stopping.hold_out(Rows(X, X.shape[1]), 0.1, False)[1].weight


@may_be_poor
@pytest.mark.filterwarnings("ignore:The estimate of log Z")
@pytest.mark.parametrize(
    "model",
    [
        BernoulliRBM(64),
        DBNTransformer((48, 16)),
        DBMTransformer((48, 16)),
        BoltzmannMachine(4, optimizer="adam", learning_rate=0.01),
    ],
    ids=str,
)
@pytest.mark.slow
def test_it_stops_before_the_rows_are_memorised(digits, model):
    train, test = digits[0][:100].round(), digits[0][1000:].round()
    model.set_params(n_iter=600, n_iter_no_change=5, balance=False, random_state=0)
    stopped = clone(model).set_params(early_stopping=True).fit(train)
    assert stopped.n_iter_ < 500

    def score(fitted):
        # A short annealing errs in favour of the model that has memorised.
        log_z = fitted.log_partition(n_steps=2000).estimate
        return fitted.log_likelihood(test, log_partition=log_z).mean()

    assert score(stopped) > score(model.fit(train)) + 1


def test_the_best_weights_are_kept(digits):
    X = digits[0][:200].round()
    rbm = BernoulliRBM(10, early_stopping=True, n_iter=1000, random_state=0).fit(X)
    history = pd.DataFrame(rbm.history_)
    assert history.validation_score.idxmax() <= len(history) - 11
    score = rbm.log_likelihood(X[held_out(X)]).mean()
    assert score == pytest.approx(history.validation_score.max(), abs=1e-3)
    assert history.learning_rate.iloc[-1] < rbm.learning_rate_ / 27


@may_be_poor
@pytest.mark.filterwarnings("ignore:The estimate of log Z")
def test_it_notices_stuck_chains_where_pseudo_likelihood_does_not():
    rng = np.random.default_rng(0)
    patterns = rng.random((6, 60)) < 0.5
    train, test = patterns[rng.integers(6, size=(2, 600))]
    rbm = BernoulliRBM(16, learning_rate=0.3, n_iter=60, balance=False, random_state=0)
    stopped = clone(rbm).set_params(early_stopping=True).fit(train)
    assert rbm.fit(train).score(test) > stopped.score(test)
    with pytest.warns(ConvergenceWarning, match="poor density"):
        stuck = rbm.log_likelihood(test).mean()
    assert stopped.log_likelihood(test).mean() > stuck + 2


def test_held_out_rows_are_not_trained_on(monkeypatch):
    monkeypatch.setattr(early_stopping.EarlyStopping, "restore_best", lambda _: None)
    X = np.zeros((100, 3))
    X[held_out(X), 0] = 1
    rbm = BernoulliRBM(2, early_stopping=True, n_iter=200, random_state=0).fit(X)
    assert np.exp(rbm.log_likelihood([[1, 0, 0]])) < 0.02


def test_gains_unfold_to_the_same_fields():
    network = replace(random_network([4, 3]), units=[BinaryUnits(2), BinaryUnits(1)])
    unfolded, copies = _without_gains(network)
    states = [np.ones((1, 4)), np.ones((1, 3))]
    for layer, size in enumerate(network.sizes):
        field, tiled = np.zeros((1, size)), np.zeros((1, size * copies[layer]))
        network.field(Backend(), field, layer, states)
        unfolded.field(Backend(), tiled, layer, list(map(np.tile, states, copies)))
        assert_allclose(tiled[:, :size], network.units[layer].gain * field)


def test_it_is_reproducible_and_says_what_it_cannot_do(model, small):
    X, y = small
    set_training(model, early_stopping=True)
    assert_array_equal(output(model.fit(X, y), X), output(clone(model).fit(X, y), X))
    with pytest.raises(ValueError, match="partial_fit cannot stop early"):
        feed(model, X, y)
    with pytest.raises(ValueError, match="2 rows or more"):
        model.fit(X[:1, :1] if hasattr(model, "pool_grid") else X[:1], y[:1])
