"""Dask arrays, on the local scheduler and on a cluster of two processes."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import sparse as pydata
from distributed import Client, LocalCluster, futures_of, wait
from estimators import (
    DENSITIES,
    SUPERVISED,
    is_imputer,
    is_mixed,
    is_real,
    may_be_poor,
    methods,
    name_of,
    output,
    set_training,
)
from numpy.testing import assert_allclose, assert_array_equal
from rounding import assert_close, precision_of
from scipy import sparse
from sklearn.base import clone
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV

from skboltz import (
    BernoulliRBM,
    ConvolutionalRBM,
    GaussianRBM,
    GenerativeBayesClassifier,
    MixedRBM,
    RBMClassifier,
    RBMImputer,
    log_likelihood_scorer,
)
from skboltz._data.selection import Selection
from skboltz._data.shards import Shards
from skboltz._training.loop import cluster

pytestmark = [
    pytest.mark.xdist_group("dask"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
]


@pytest.fixture(scope="module")
def workers():
    # Even with no dashboard, a scheduler would take port 8787 from another test run.
    address = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    options = {"threads_per_worker": 1, **address}
    with (
        LocalCluster(n_workers=2, **options) as running,
        Client(running, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(workers):
    with workers.as_current(), dask.config.set(scheduler="distributed"):
        yield workers


@pytest.fixture
def few_rounds(monkeypatch):
    monkeypatch.setattr(cluster, "_MIN_ROUNDS", 1)


def placed(client, X, cuts, may_move=False):
    """Cut X into blocks, and put the first half of them on one worker."""
    addresses, parts = sorted(client.nthreads()), np.split(X, cuts)
    blocks = [
        client.submit(
            np.copy,
            part,
            workers=addresses[2 * index // len(parts)],
            allow_other_workers=may_move,
            pure=False,
        )
        for index, part in enumerate(parts)
    ]
    wait(blocks)
    return da.concatenate(
        [
            da.from_delayed(b, p.shape, X.dtype)
            for b, p in zip(blocks, parts, strict=True)
        ]
    )


@pytest.fixture(scope="module")
def binary_digits(digits):
    X, y = digits[0].round(), digits[1]
    rbms = [BernoulliRBM(12, n_iter=30, random_state=seed) for seed in range(4)]
    scores = [clone(each).fit(X[:1500]).log_likelihood(X[1500:]) for each in rbms]
    return X[:1500], y[:1500], X[1500:], rbms[0], np.mean(scores)


@may_be_poor
@pytest.mark.parametrize(
    ("is_sorted", "cuts", "slack"),
    [
        pytest.param(False, [400, 750, 1100], 0.02, marks=pytest.mark.slow),
        pytest.param(True, [400, 750, 1100], 0.05, marks=pytest.mark.slow),
        (True, [0, 3, 90, 200, 1400], 0.05),
    ],
)
@pytest.mark.slow
def test_two_workers_learn_what_one_process_does(
    client, binary_digits, is_sorted, cuts, slack
):
    X, y, held_out, rbm, expected = binary_digits
    rbm = clone(rbm).fit(placed(client, X[np.argsort(y)] if is_sorted else X, cuts))
    assert rbm.log_likelihood(held_out).mean() > (1 + slack) * expected


@pytest.mark.versions
@pytest.mark.slow
def test_two_workers_move_as_far_as_one_process(client, digits):
    # At so low a rate, the weights move in a straight line.
    X, rbm = digits[0][:1200], BernoulliRBM(8, learning_rate=1e-3, random_state=0)
    start = rbm.set_params(n_iter=0).fit(X).components_
    alone, together = (
        np.linalg.norm(rbm.set_params(n_iter=4).fit(each).components_ - start)
        for each in (X, placed(client, X, [600]))
    )
    assert together == pytest.approx(alone, rel=0.15)


def test_momentum_cannot_make_a_precision_negative(client, few_rounds, monkeypatch):
    X, ahead = (
        np.random.default_rng(0).normal(size=(80, 3)),
        cluster.ClusterPasses._ahead_of,
    )
    monkeypatch.setattr(
        cluster.ClusterPasses,
        "_ahead_of",
        lambda *given: [-each for each in ahead(*given)],
    )
    rbm = GaussianRBM(2, n_iter=1, random_state=0).fit(placed(client, X, [40]))
    assert np.isfinite(rbm.log_likelihood(X)).all()


@pytest.mark.parametrize(
    "model", [each for each in DENSITIES if not is_imputer(each)], ids=name_of
)
@may_be_poor
@pytest.mark.usefixtures("short_runs")
@pytest.mark.slow
def test_rows_stay_on_their_workers(client, few_rounds, model, digits, monkeypatch):
    X, y, fetch, fetched = digits[0][:, 18:30], digits[1] % 2, Shards.__getitem__, []
    monkeypatch.setattr(
        Shards,
        "__getitem__",
        lambda *given: fetched.append(len(given[1])) or fetch(*given),
    )
    X, weight = X if is_real(model) else X.round(), np.arange(len(y)) % 3
    model = set_training(clone(model), n_iter=3, optimizer="adam", algorithm="pt")
    set_training(model, batch_size=32, n_temperatures=3)
    model.fit(placed(client, X, [900]), da.from_array(y), da.from_array(weight))
    # Bins and relations each come from a larger sample.
    assert max(fetched[2 * is_mixed(model) :]) <= 256
    others = (set_training(clone(model), n_iter=n).fit(X, y, weight) for n in (3, 0))
    together, alone, untrained = (
        log_likelihood_scorer(each, X) for each in (model, *others)
    )
    # In three rounds, momentum has not yet made up for the averaging.
    assert together - untrained > 0.2 * (alone - untrained) > 0.01


def test_early_stopping_em_and_calibration_on_a_cluster(client, few_rounds, digits):
    X, y = digits[0][digits[1] < 2], digits[1][digits[1] < 2]
    rbm = BernoulliRBM(4, n_iter=3, early_stopping=True)
    model = GenerativeBayesClassifier(
        rbm, calibrate=True, unlabeled=-1, n_em_iter=1, n_jobs=2, random_state=0
    )
    lazy = placed(client, X, [150])
    model.fit(lazy, np.where(np.arange(len(y)) % 4, -1, y))
    assert model.score(lazy, y) > 0.97
    assert GenerativeBayesClassifier(GaussianMixture()).fit(lazy, y).score(X, y) > 0.97


@pytest.mark.versions
def test_scales_are_learned_from_all_blocks(client, few_rounds):
    X = np.random.default_rng(0).normal(size=(90, 5)).cumsum(axis=0) * [
        1,
        1,
        1,
        10,
        1000,
    ]
    lazy = da.from_array(X, (20, 2))
    lazy = lazy[lazy[:, 0] < np.inf]  # The lengths of its blocks are now unknown.
    assert_allclose(
        *(GaussianRBM(2, n_iter=1).fit(each).input_range_ for each in (lazy, X))
    )
    with pytest.warns(UserWarning, match="each column.*GaussianRBM"):
        found = BernoulliRBM(2, n_iter=1).fit(lazy).input_range_
    assert_array_equal(found, [X.min(axis=0), X.max(axis=0)])
    with pytest.raises(ValueError, match="NaN"):
        GaussianRBM().fit(da.where(lazy > 0, np.nan, lazy))


@pytest.mark.versions
def test_sparse_blocks_and_chunks(client, few_rounds, small):
    lazy = da.from_array(small[0], (50, -1))
    blocks = lazy.map_blocks(sparse.csr_matrix)
    rbm = BernoulliRBM(4, random_state=0).partial_fit(blocks).partial_fit(blocks)
    assert rbm.n_iter_ == 2
    assert_allclose(rbm.transform(blocks).compute(), rbm.transform(small[0]))


@pytest.mark.parametrize("layout", [pydata.COO, pydata.GCXS])
@pytest.mark.filterwarnings("ignore:.*gathers")
@pytest.mark.slow  # pydata/sparse compiles its kernels.
def test_pydata_sparse_blocks(small, layout):
    X, y = small
    lazy = da.from_array(X, (50, -1)).map_blocks(layout.from_numpy)
    for model in BernoulliRBM(4, n_iter=2), RBMClassifier(4, n_iter=2):
        expected = clone(model.set_params(random_state=0)).fit(X, y).transform(X)
        assert_allclose(model.fit(lazy, y).transform(lazy), expected, atol=1e-5)


@pytest.mark.slow
def test_pydata_sparse_blocks_on_a_cluster(client, few_rounds, small):
    lazy = da.from_array(small[0], (50, -1)).map_blocks(pydata.GCXS.from_numpy)
    rbm = BernoulliRBM(4, n_iter=1, random_state=0).fit(lazy)
    assert_allclose(rbm.transform(lazy), rbm.transform(small[0]))


@pytest.mark.slow
def test_pydata_sparse_images_and_missing_values(small):
    X = np.where(small[0] > 0.9, np.nan, small[0])
    imputer = RBMImputer(BernoulliRBM(4, n_iter=1), random_state=0).fit(X)
    lazy = da.from_array(pydata.COO.from_numpy(X[:4], fill_value=np.nan), (2, 32))
    assert_allclose(imputer.transform(lazy), imputer.transform(X[:4]))
    images = small[0].reshape(-1, 8, 8)
    rbm = ConvolutionalRBM(2, n_iter=1, random_state=0)
    lazy = da.from_array(pydata.COO.from_numpy(images), (50, 8, 8))
    assert_allclose(rbm.fit(lazy).transform(lazy), rbm.transform(images), atol=1e-5)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.coo_matrix])
def test_a_selection_has_the_located_rows(layout):
    rng = np.random.default_rng(0)
    X, index = rng.random((200, 500)), rng.integers(10, 200, 300)
    owners, places, order = Shards(da.from_array(X, ((10, 70, 120), -1))).locate(index)
    blocks = np.split(X, [10, 80])
    table = Selection([layout(blocks[each]) for each in owners], places, order)
    assert table.shape == X[index].shape
    for part in slice(3, 9), rng.integers(300, size=400), slice(290, 310):
        assert_array_equal(table[part], X[index][part])


def test_a_worker_does_not_copy_a_round_whole(client, few_rounds):
    lazy = da.random.default_rng(0).random((40_000, 500), np.float32, chunks=(5000, -1))
    rbm = BernoulliRBM(2, batch_size=100, n_iter=1, random_state=0)
    (lazy,) = dask.persist(lazy)
    rbm.fit(lazy)  # Load the kernels first.
    client.run(tracemalloc.start)
    try:
        rbm.fit(lazy)
        peaks = client.run(lambda: tracemalloc.get_traced_memory()[1])
    finally:
        client.run(tracemalloc.stop)
    assert max(peaks.values()) < lazy.nbytes / 4


@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_model_is_not_taken_for_stray_data(client, few_rounds, small):
    lazy = placed(client, small[0], [60])
    key = "distributed.admin.large-graph-warning-threshold"
    with dask.config.set({key: "100 kB"}):
        BernoulliRBM(1000, n_iter=1, random_state=0).fit(lazy)
        assert dask.config.get(key) == "100 kB"


def test_searches_and_classes_run_through_joblib(client, small):
    bayes = GenerativeBayesClassifier(
        BernoulliRBM(4, n_iter=3), n_jobs=2, random_state=0
    )
    search = GridSearchCV(
        BernoulliRBM(4, random_state=0), {"n_iter": [0, 20]}, cv=2, n_jobs=2
    )
    expected = output(bayes.fit(*small), small[0])
    with joblib.parallel_config("dask"):
        assert search.fit(small[0]).best_params_ == {"n_iter": 20}
        assert_array_equal(output(bayes.fit(*small), small[0]), expected)


@pytest.mark.slow
@pytest.mark.parametrize("has_classes", [False, True])
def test_a_search_on_a_dask_array_ends_though_it_fills_every_thread(
    client, small, has_classes
):
    X, y = da.from_array(small[0].round(), (60, -1)), small[1] % 2
    model, option = BernoulliRBM(4, batch_size=30, random_state=0), "n_iter"
    if has_classes:  # They wait in threads of their own, and then use joblib.
        model, option = GenerativeBayesClassifier(model, n_jobs=2), "estimator__n_iter"
    grid = {option: [1, 2]}
    search = GridSearchCV(model, grid, cv=2, n_jobs=-1, error_score="raise")

    def fit():
        with client.as_current(), joblib.parallel_config("dask"):
            return search.fit(X, y)

    pool = ThreadPoolExecutor(1)  # So that a deadlock fails this test, and ends.
    try:
        found = pool.submit(fit).result(timeout=300)
    except TimeoutError:
        client.restart()
        raise
    assert np.isfinite(found.cv_results_["mean_test_score"]).all()


@pytest.fixture
def shares(monkeypatch):
    """Collect how many rows each worker has in each epoch."""
    found, holdings = [], cluster.ClusterPasses._holdings

    def noted(passes):
        spans = holdings(passes)
        found.append(sorted(np.diff(each).sum() for each in spans.values()))
        return spans

    monkeypatch.setattr(cluster.ClusterPasses, "_holdings", noted)
    return found


def test_blocks_that_both_workers_hold_are_shared_evenly(
    client, few_rounds, small, shares
):
    lazy = placed(client, small[0], [10, 30, 60]).persist()
    wait(lazy)
    client.amm.stop()  # It would drop the copies at a time of its own.
    try:
        client.replicate(futures_of(lazy))
        BernoulliRBM(4, n_iter=2, random_state=0).fit(lazy)
    finally:
        client.amm.start()
    assert shares == [[60, 60]] * 2


def test_a_worker_keeps_its_share_when_dask_moves_its_blocks(
    client, few_rounds, small, shares, monkeypatch
):
    holders = Shards.holders

    def later_all_on_one(shards):
        found = holders(shards)
        return [found[0]] * len(found) if shares else found

    monkeypatch.setattr(Shards, "holders", later_all_on_one)
    BernoulliRBM(4, n_iter=2, random_state=0).fit(placed(client, small[0], [50]))
    assert shares == [[50, 70]] * 2


@pytest.mark.slow
def test_a_worker_is_killed(client, binary_digits, monkeypatch):
    X, _, held_out, rbm, expected = binary_digits
    lazy = placed(client, X, [400, 750, 1100], may_move=True)
    train = cluster.ClusterPasses._train
    victims = list(client.run(os.getpid).values())[:1]

    def train_after_a_death(passes, *arguments):
        if passes.n_updates > 100 and victims:
            psutil.Process(victims.pop()).kill()
        return train(passes, *arguments)

    monkeypatch.setattr(cluster.ClusterPasses, "_train", train_after_a_death)
    assert clone(rbm).fit(lazy).log_likelihood(held_out).mean() > 1.05 * expected
    assert not victims
    client.wait_for_workers(2, timeout=120)


@pytest.mark.parametrize("window", [2**26, 64 * 400])
@pytest.mark.versions
def test_without_a_client(binary_digits, monkeypatch, window):
    for module in "_data.ordering", "_data.shards", "_data.containers.partitions":
        monkeypatch.setattr(f"skboltz.{module}.WINDOW_ENTRIES", window)
    X, y, held_out, rbm, expected = binary_digits
    rbm = clone(rbm).fit(da.from_array(X[np.argsort(y)], (170, 40)))
    assert rbm.log_likelihood(held_out).mean() > 1.02 * expected


@pytest.mark.versions
def test_results_are_lazy_and_equal(model, small):
    X, y = small
    lazy, computed = da.from_array(X, ((50, 0, 70), (60, 4))), []
    lazy = lazy.map_blocks(lambda block: computed.append(1) or block, meta=X[:0])
    calls = [each for each in methods(model.fit(X, y)) if each.__name__ != "gibbs"]
    results, expected = [each(lazy) for each in calls], [each(X) for each in calls]
    assert not computed
    model.fit(1 - X, y)
    for result, values in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (values.shape, values.dtype)
        assert_close(result.compute(), values, precision_of(model))


@pytest.mark.parametrize(
    "model",
    [*SUPERVISED[:3], RBMImputer(BernoulliRBM(4, n_iter=2), random_state=0)],
    ids=name_of,
)
def test_the_others_say_that_they_gather(model, small):
    X, y = small
    with pytest.warns(UserWarning, match=f"{type(model).__name__}.*gathers"):
        found = clone(model).fit(da.from_array(X, 50), da.from_array(y))
    assert_array_equal(output(found, X), output(clone(model).fit(X, y), X))


@pytest.mark.filterwarnings("ignore:.*gathers")
@pytest.mark.versions
def test_the_columns_of_dataframes_are_checked(model, small):
    frame = pd.DataFrame(small[0]).add_prefix("pixel")
    lazy = dd.from_pandas(frame, npartitions=2)
    assert_array_equal(model.fit(lazy, small[1]).feature_names_in_, frame.columns)
    method = methods(model)[0]
    assert_close(method(lazy).compute(), method(frame), precision_of(model))
    with pytest.raises(ValueError, match="same order"):
        method(lazy[list(frame.columns[::-1])])


@pytest.mark.parametrize("kind", [GaussianRBM, MixedRBM])
@pytest.mark.parametrize(
    "on_cluster", [False, pytest.param(True, marks=pytest.mark.slow)]
)
def test_flags_and_nullable_integers_beside_floats(
    kind, on_cluster, few_rounds, request
):
    if on_cluster:
        request.getfixturevalue("client")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=60), "flag": rng.random(60) < 0.5})
    frame["count"] = pd.array(rng.integers(5, size=60), "Int64")
    frame["answer"] = pd.array(rng.random(60) < 0.5, "boolean")
    if kind is MixedRBM:
        frame.loc[::7, ["count", "answer"]] = pd.NA
    lazy = dd.from_pandas(frame, npartitions=2)
    found, expected = (
        kind(2, n_iter=1, random_state=0).fit(each) for each in (lazy, frame)
    )
    assert_allclose(found.input_range_, expected.input_range_)
    assert_array_equal(*(each.get_feature_names_out() for each in (found, expected)))
    assert_allclose(found.transform(lazy).compute(), found.transform(frame))
    if not on_cluster:
        assert_allclose(found.components_, expected.components_)


def test_arrays_that_are_no_tables_are_refused():
    for array in da.ones(5), da.ones((5, 2), dtype=complex):
        with pytest.raises(ValueError, match="2D Dask array of numbers"):
            BernoulliRBM().fit(array)
    with pytest.raises(ValueError, match="needs rows and columns"):
        BernoulliRBM().fit(da.ones((0, 3)))
    with pytest.raises(ValueError, match="inconsistent numbers"):
        GenerativeBayesClassifier().fit(da.ones((4, 3)), [0, 1])


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.versions
def test_dask_ml_feeds_the_blocks_in_turn(digits):
    Incremental = pytest.importorskip("dask_ml.wrappers").Incremental
    X, y = da.from_array(digits[0], (600, -1)), da.from_array(digits[1], 600)
    wrapped = Incremental(BernoulliRBM(8, random_state=0)).fit(X)
    assert wrapped.estimator_.n_iter_ == 3
    assert_allclose(wrapped.transform(X), wrapped.estimator_.transform(digits[0]))
    wrapped = Incremental(RBMClassifier(random_state=0), scoring="accuracy")
    assert wrapped.fit(X, y, classes=range(10)).score(X, y) > 0.8
