"""Saving, resuming and random streams."""

import itertools
import pickle
import pickletools
import signal
import sys
import threading
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from estimators import (
    can_temper,
    drawn,
    draws_nothing,
    feed,
    is_imputer,
    may_be_poor,
    output,
    set_training,
)
from numpy.testing import assert_allclose, assert_array_equal
from rounding import assert_close
from sklearn.base import clone

import skboltz
from skboltz import (
    BernoulliRBM,
    DBMTransformer,
    DBNTransformer,
    GenerativeBayesClassifier,
)
from skboltz._data.rows import Rows
from skboltz._estimators.common import base
from skboltz._training.loop.monitor import Monitor
from skboltz._training.loop.passes import Passes

SAVED = sorted(Path(__file__).parents[2].joinpath("saved").glob("*.pickle"))


def through_pickle(model, path):
    return pickle.loads(pickle.dumps(model))


def through_memmap(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    skops.io.dump(model, path)
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


@pytest.mark.parametrize(
    ("dtype", "algorithm"),
    [(np.float32, "pcd"), pytest.param(np.float64, "pt", marks=pytest.mark.slow)],
)
@pytest.mark.versions
def test_a_saved_model_goes_on_as_if_it_had_not_been(
    model, small, dtype, algorithm, tmp_path
):
    X, y = small[0].astype(dtype), small[1] % 2
    algorithm = algorithm if can_temper(model) else "cd"
    output(feed(set_training(model, optimizer="adam", algorithm=algorithm), X, y), X)
    reloads = through_pickle, through_memmap, through_skops
    copies = [reload(model, tmp_path / reload.__name__) for reload in reloads]
    for result in (
        lambda each: output(each, X),
        drawn,
        lambda each: output(feed(each, X, y), X),
    ):
        expected = result(model)
        for loaded in copies:
            assert_array_equal(result(loaded), expected)


def test_pickles_name_only_public_classes(model, small):
    strings = [
        each for _, each, _ in pickletools.genops(pickle.dumps(model.fit(*small)))
    ]
    assert {each for each in map(str, strings) if each.startswith("skboltz")} == {
        "skboltz"
    }


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(base, "FORMAT_VERSION", base.FORMAT_VERSION + 1)
        saved = pickle.dumps(BernoulliRBM())
    with pytest.raises(ValueError, match="Upgrade skboltz"):
        pickle.loads(saved)


def test_a_model_from_before_an_option_existed_has_its_default(model, small):
    expected, defaults = output(model.fit(*small), small[0]), type(model)().get_params()
    for name in "device", "verbose", "warm_start":
        del vars(model)[name]
    loaded = pickle.loads(pickle.dumps(model))
    assert clone(loaded).device == loaded.device == defaults["device"]
    assert_array_equal(output(loaded, small[0]), expected)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
@pytest.mark.versions
def test_models_from_released_formats_open_whole(path):
    model, X, y, expected = pickle.loads(path.read_bytes())
    # An imputer draws, and convolutions are in float32.
    slack = 0.02 * is_imputer(model) + 1e-4 * hasattr(model, "pool_grid")
    for name, (rows, result) in expected.items():
        assert_allclose(getattr(model, name)(rows), result, rtol=1e-5, atol=slack)
    assert clone(model).get_params().keys() == model.get_params().keys()
    assert model.history_
    if not hasattr(model, "partial_fit"):
        return
    assert drawn(model).shape == (4, X.shape[1])
    before = output(model, X)
    assert not np.array_equal(output(model.partial_fit(X, y), X), before)


@pytest.mark.versions
def test_a_few_rows_need_no_kernel_and_agree_with_many(model, small, monkeypatch):
    if is_imputer(model):
        pytest.skip("It runs chains.")
    X, y = np.float32(small[0]), small[1]
    many = output(model.fit(X, y), np.tile(X, (3, 1)))
    loaded = pickle.loads(pickle.dumps(model))
    monkeypatch.setitem(sys.modules, "skboltz._backend.compiled.backend", None)
    assert_close(output(loaded, X[:5]), many[:5], X.dtype)


def test_every_estimator_has_a_saved_model():
    saved = {path.stem.split("-")[0] for path in SAVED}
    assert saved == {
        name for name in skboltz.__all__ if hasattr(getattr(skboltz, name), "fit")
    }


def test_sampling_advances_and_leaves_training_alone(model, small):
    if draws_nothing(model):
        pytest.skip("It draws nothing.")
    X, y = small
    untouched = feed(clone(model), X, y)
    first = drawn(feed(model, X, y))
    assert not np.array_equal(drawn(model), first)
    if not is_imputer(model):
        assert_array_equal(drawn(model, random_state=3), drawn(model, random_state=3))
    assert_array_equal(output(feed(model, X, y), X), output(feed(untouched, X, y), X))


def test_gibbs_advances_and_a_refit_resets_it(small):
    X, rbm = small[0], BernoulliRBM(4, n_iter=2, random_state=0)
    first = rbm.fit(X).gibbs(X)
    assert not np.array_equal(rbm.gibbs(X), first)
    assert_array_equal(rbm.fit(X).gibbs(X), first)


def test_warm_start_goes_on(transformer, digits):
    X = digits[0]
    transformer.set_params(n_iter=1, warm_start=True)
    errors = [
        np.mean((transformer.inverse_transform(transformer.fit_transform(X)) - X) ** 2)
        for _ in range(4)
    ]
    assert errors[-1] < errors[0]
    assert transformer.n_iter_ == transformer.history_[-1]["epoch"] == 4
    with pytest.raises(ValueError, match="features"):
        transformer.fit(X[:, 1:])


def interrupt_at(monkeypatch, owner, name, *counts):
    original, calls = getattr(owner, name), itertools.count(1)

    def interrupted(*arguments, **options):
        if next(calls) in counts:
            raise KeyboardInterrupt
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


@may_be_poor
@pytest.mark.parametrize("count", [3, 15])
def test_ctrl_c_leaves_a_model_that_warm_start_continues(
    model, small, count, monkeypatch
):
    X, y = small
    interrupt_at(monkeypatch, Passes, "run", count)
    with pytest.raises(KeyboardInterrupt):
        set_training(model, n_iter=10**6).fit(X, y)
    before = output(model, X)
    assert np.isfinite(before).all()
    assert drawn(model).shape == (4, 64)
    inner = model.estimators_[0] if hasattr(model, "estimators_") else model
    history = inner.history_
    assert len(history) == count - 1

    set_training(model, n_iter=3).set_params(warm_start=True).fit(X, y)
    inner = model.estimators_[0] if hasattr(model, "estimators_") else model
    assert inner.history_[: len(history)] == history != inner.history_
    assert not np.array_equal(output(model, X), before)


@pytest.mark.parametrize("deep", [DBNTransformer, DBMTransformer])
def test_ctrl_c_between_layers_keeps_the_lower_ones(deep, small, monkeypatch):
    model = deep((8, 6, 4), n_iter=3)
    interrupt_at(monkeypatch, Rows, "then", 1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(small[0])
    assert [epoch["stage"] for epoch in model.history_] == ["layer 1"] * 3
    assert model.transform(small[0]).shape == (120, 18)


def test_ctrl_c_stops_classes_that_train_in_threads(small, request):
    # A job that a shell starts in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    model = GenerativeBayesClassifier(BernoulliRBM(4, n_iter=10**7), n_jobs=2)
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(*small)
    assert model.score(*small) > 0.5


def test_a_second_ctrl_c_keeps_the_model_from_before(small, monkeypatch):
    dbn = DBNTransformer((8, 4), n_iter=3).fit(small[0])
    before = dbn.transform(small[0])
    interrupt_at(monkeypatch, Monitor, "measure", 1)
    interrupt_at(monkeypatch, Rows, "then", 1)
    with pytest.raises(KeyboardInterrupt):
        dbn.fit(small[0][:, 1:])
    assert_array_equal(dbn.transform(small[0]), before)
