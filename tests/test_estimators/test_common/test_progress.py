"""Progress bars, log lines and scikit-learn's callbacks."""

import io
import pickle
import re
import sys

import numpy as np
import pytest
from estimators import counts_words, is_imputer, is_mixed, output, set_training
from modal_data import clusters
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

from skboltz import (
    BernoulliRBM,
    DBNClassifier,
    DBNTransformer,
    GenerativeBayesClassifier,
    RBMClassifier,
    RBMImputer,
)

pytestmark = pytest.mark.versions


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def callback():
    return pytest.importorskip("sklearn.callback")


def test_a_terminal_gets_bars(small, monkeypatch):
    monkeypatch.setattr(sys, "stdout", shown := Terminal())
    dbn = DBNTransformer((8, 4), n_iter=3, verbose=1).fit(small[0])
    dbn.rbms_[0].set_params(verbose=1).log_partition("ais", n_steps=50)
    lines = [line.rpartition("\r")[2] for line in shown.getvalue().split("\n")[:-1]]
    ending = r" .* 3/3 epochs, pseudo-likelihood = -\d+\.\d\d, 00:00 left"
    patterns = [rf"\[DBNTransformer\] Layer {layer}:{ending}" for layer in (1, 2)]
    patterns += [
        rf"\[BernoulliRBM\] {way}: .* 50/50 steps, 00:00 left"
        for way in ("AIS", "RAISE")
    ]
    for pattern, line in zip(patterns, lines, strict=True):
        assert re.fullmatch(pattern, line.rstrip())


def test_a_log_gets_a_plain_line_for_each_epoch_of_each_stage(small, capsys):
    rbm = BernoulliRBM(4, n_iter=1)
    DBNClassifier(rbm, n_iter=1, early_stopping=True, verbose=1).fit(*small)
    GenerativeBayesClassifier(rbm, verbose=1).fit(
        small[0], np.where(small[1] < 5, "A", "b")
    )
    lines = re.sub(r"-?\d+\.\d+", "#", capsys.readouterr().out).splitlines()
    score, time = "Iteration 1, pseudo-likelihood = #", "time = #s"
    tuning = "Fine-tuning: Iteration 1, loss = #, validation score = #"
    assert lines == [
        f"[DBNClassifier] {score}, {time}",
        f"[DBNClassifier] {tuning}, {time}",
        f"[GenerativeBayesClassifier] Class A: {score}, {time}",
        f"[GenerativeBayesClassifier] Class b: {score}, {time}",
    ]


try:  # From scikit-learn 1.10, a callback must inherit from these.
    from sklearn.callback import AutoPropagatedCallbackMixin, FitCallback

    BASES = AutoPropagatedCallbackMixin, FitCallback
except ImportError:
    BASES = ()


class StopAtTheSecondEpoch(*BASES):
    max_propagation_depth = None

    def __init__(self):
        self.events, self.previews = [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append("begin")

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append("end")
        if context.task_name == "epoch" and fitted_estimator is not None:
            self.previews.append(fitted_estimator)
        return context.task_name == "epoch" and context.task_id == 1


def test_a_callback_stops_every_stage(callback, model, small):
    X, y = small
    stop = StopAtTheSecondEpoch()
    set_training(model, learning_rate=0.01)
    expected = output(set_training(clone(model), n_iter=2).fit(X, y), X)
    set_training(model, n_iter=10**6).set_callbacks(stop).fit(X, y)
    assert_array_equal(output(model, X), expected)
    assert (stop.events[0], stop.events[-1]) == ("setup", "teardown")
    assert stop.events.count("begin") == stop.events.count("end")
    if not (is_imputer(model) or hasattr(model, "estimators_")):
        if is_mixed(model) or counts_words(model):  # Their scale is set at the end.
            last = output(stop.previews[-1], X)[:, 0]
            assert np.corrcoef(last, expected[:, 0])[0, 1] > 0.9
        else:
            assert_array_equal(output(stop.previews[-1], X), expected)
        assert not np.array_equal(output(stop.previews[-2], X), expected)


@pytest.mark.slow
def test_every_stage_of_a_default_fit_gives_whole_previews(callback):
    class Preview(StopAtTheSecondEpoch):
        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            if context.task_name == "epoch" and fitted_estimator is not None:
                self.previews.append(fitted_estimator.transform(X[:1]).shape)
                self.events.append(context.parent.task_name)

    X, seen = clusters(100)[1], Preview()
    DBNTransformer(
        (8, 4), fine_tune="up-down", batch_size=50, random_state=0
    ).set_callbacks(seen).fit(X)
    assert set(seen.previews) == {(1, 12)}
    assert "up-down, balancing" in seen.events


def test_callbacks_reach_a_step_of_a_pipeline(callback, small, capsys):
    pipeline = make_pipeline(DBNTransformer((8, 4), n_iter=50), LogisticRegression())
    bar = callback.ProgressBar(max_propagation_depth=None)
    pipeline.set_callbacks(bar, StopAtTheSecondEpoch()).fit(*small)
    assert pipeline[0].n_iter_ == 2
    assert "DBNTransformer - layer 2" in capsys.readouterr().out
    assert b"allback" not in pickle.dumps(pipeline[0])


def new_monitor(callback, scoring):
    """Return a scoring monitor, and the function that lists its epochs' scores."""
    # scikit-learn 1.10 renamed the option and the log.
    option, log = ("scoring_train", "train_scores") if BASES else ("scoring", "data")
    monitor = callback.ScoringMonitor(**{option: scoring})
    return monitor, lambda name: [
        each[name]
        for each in getattr(monitor.get_logs(), log)
        if each["task_name"] == "epoch"
    ]


@pytest.mark.parametrize("weight", [None, 2.0, np.arange(120) % 3])
def test_a_scoring_monitor_sees_each_epoch(callback, small, weight):
    monitor, scores_of = new_monitor(callback, "accuracy")
    model = RBMClassifier(16, n_iter=20, random_state=0).set_callbacks(monitor)
    model.fit(*small, sample_weight=weight)
    scores, weight = scores_of("accuracy"), weight if np.ndim(weight) else None
    assert len(scores) == 20
    assert scores[0] < scores[-1] == model.score(*small, sample_weight=weight)


@pytest.mark.parametrize("is_requested", [False, True])
def test_routed_weights_reach_the_callbacks_that_ask(callback, small, is_requested):
    if not (is_requested or BASES):
        pytest.skip("scikit-learn 1.9 has no routing to callbacks.")
    weight, stop = np.arange(120) % 3, StopAtTheSecondEpoch()
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("accuracy").set_score_request(sample_weight=is_requested)
        monitor, scores_of = new_monitor(callback, {"accuracy": scorer})
        model = RBMClassifier(16, n_iter=5, random_state=0)
        model.set_callbacks(stop, monitor).fit(*small, sample_weight=weight)
    wanted = model.score(*small, sample_weight=weight if is_requested else None)
    assert scores_of("accuracy")[1:] == [wanted]


@pytest.mark.parametrize(
    ("outer", "n_fits"),
    [
        (lambda rbm: DBNClassifier(rbm, n_iter=3), 1),
        (RBMImputer, 1),
        (GenerativeBayesClassifier, 2),
        (lambda rbm: GenerativeBayesClassifier(rbm, n_jobs=2), 2),
    ],
)
def test_the_callbacks_of_an_inner_estimator_hear_of_its_fits(
    callback, small, outer, n_fits
):
    X, y, stop = small[0].round(), small[1] % 2, StopAtTheSecondEpoch()
    model = outer(BernoulliRBM(4, n_iter=5).set_callbacks(stop)).fit(X, y)
    parts = getattr(model, "estimators_", None) or [model.estimator_]
    assert [each.n_iter_ for each in parts] == [2] * n_fits
    # A fit, its one stage and two epochs.
    counts = list(map(stop.events.count, ["setup", "begin", "end", "teardown"]))
    assert counts == [n_fits, 4 * n_fits, 4 * n_fits, n_fits]
    previews = [each.components_.tolist() for each in stop.previews]
    assert all(each.components_.tolist() in previews for each in parts)
    assert not any("ctx" in name for each in parts for name in vars(each))


def test_inner_and_outer_callbacks_each_score_their_own_estimator(callback, small):
    def likelihood(model, X, y, sample_weight=None):
        return {"score": model.score(X, y, sample_weight)}

    (inner, inner_scores), (outer, outer_scores) = (
        new_monitor(callback, likelihood) for _ in range(2)
    )
    # scikit-learn 1.10 gives no weights to a plain function.
    X, y, weight = small[0].round(), small[1], None if BASES else np.arange(120) % 3
    dbn = DBNTransformer((6,), n_iter=2).set_callbacks(inner)
    model = DBNClassifier(dbn, n_iter=3).set_callbacks(outer).fit(X, y, weight)
    assert (len(inner_scores("score")), len(outer_scores("score"))) == (2, 3)
    assert inner_scores("score")[-1] == model.estimator_.score(X, y, weight)
    assert outer_scores("score")[-1] == model.score(X, y, weight)


def test_further_training_has_the_inner_estimators_present_callbacks(callback, small):
    first, second = StopAtTheSecondEpoch(), StopAtTheSecondEpoch()
    rbm = BernoulliRBM(4).set_callbacks(first)
    imputer = RBMImputer(rbm).partial_fit(small[0])
    rbm.set_callbacks(second)
    imputer.partial_fit(small[0])
    rbm.set_callbacks()
    assert imputer.partial_fit(small[0]).n_iter_ == 3
    assert first.events.count("setup") == second.events.count("setup") == 1
