"""Input past a limit works, or gets an error that names the cause."""

import platform
import sys

import dask.array as da
import numba
import numpy as np
import pytest
from estimators import (
    feed,
    is_imputer,
    is_mixed,
    methods,
    output,
    takes_missing,
)
from llvmlite import binding, ir
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.multioutput import MultiOutputClassifier

from skboltz import (
    BernoulliRBM,
    BoltzmannMachine,
    DBMClassifier,
    DBMTransformer,
    DBNClassifier,
    DBNRegressor,
    DBNTransformer,
    GaussianRBM,
    RBMClassifier,
    RBMImputer,
)
from skboltz._backend.compiled import jit, machine
from skboltz._recipes import memory
from skboltz._training.loop.passes import Passes

pytestmark = pytest.mark.versions


@pytest.fixture
def _no_training(monkeypatch):
    monkeypatch.setattr(Passes, "run", lambda *_: pytest.fail("Training began."))


@pytest.mark.usefixtures("_no_training")
@pytest.mark.parametrize(
    ("large", "cause"),
    [
        (BernoulliRBM(8, algorithm="pt", n_temperatures=10**8), "n_temperatures"),
        (BernoulliRBM(8, n_gibbs_steps=10**10), "n_gibbs_steps"),
        (DBNTransformer((8, 4), batch_size=(10, 10**11)), "batch_size"),
        (DBMTransformer((8, 4), batch_size=(10, 10**11)), "batch_size"),
        (DBNClassifier(batch_size=10**9), "batch_size"),
        (DBMClassifier(batch_size=10**9), "batch_size"),
        (DBNRegressor(batch_size=10**9), "batch_size"),
    ],
)
def test_options_too_large_for_memory_are_refused_at_once(large, cause, small):
    with pytest.raises(MemoryError, match=rf"{cause}=1000.*needs about [\d,.]+ GB"):
        large.fit(*small)


@pytest.mark.usefixtures("_no_training")
@pytest.mark.parametrize("kind", [DBMTransformer, BoltzmannMachine])
def test_endless_mean_field_is_refused_at_once(kind, small):
    with pytest.raises(ValueError, match="n_mean_field_steps must be at most 10000"):
        kind(n_mean_field_steps=10**9).fit(small[0])


@pytest.mark.parametrize("kind", [BernoulliRBM, GaussianRBM, RBMClassifier])
def test_pruned_units_are_named_as_the_cause(kind, small):
    model = kind(8, n_iter=2).fit(*small)
    for name in "components_", "intercept_hidden_", "class_components_":
        if hasattr(model, name):
            setattr(model, name, getattr(model, name)[:5])
    assert model.transform(small[0]).shape == (120, 5)
    with pytest.raises(ValueError, match=r"by hand.*64 and 5.*from_parameters"):
        model.sample()
    with pytest.raises(ValueError, match="by hand"):
        feed(model.set_params(n_components=5), *small)


def test_a_pruned_dbm_names_the_cause(small):
    dbm = DBMTransformer((8, 4), n_iter=2).fit(small[0])
    dbm.coefs_[1], dbm.intercepts_[2] = dbm.coefs_[1][:, :3], dbm.intercepts_[2][:3]
    for call in dbm.sample, lambda: dbm.transform(small[0]):
        with pytest.raises(ValueError, match="by hand"):
            call()


@pytest.mark.parametrize(("weight", "word"), [(1e308, "large"), (1e-320, "small")])
def test_weights_beyond_the_floats_are_named(model, small, weight, word):
    with pytest.raises(ValueError, match=f"sample_weight reaches .* too {word}"):
        model.fit(*small, sample_weight=np.full(120, weight))


def test_weights_just_inside_the_limits_work(model, small):
    X, y = small
    weight = np.random.default_rng(0).uniform(0.5, 1, 120)
    weight[0] = 0
    expected = output(clone(model).fit(X, y, sample_weight=weight), X)
    for scale in 2.0**930, 2.0**-930:
        model.fit(X, y, sample_weight=np.maximum(scale * weight, 1e-320))
        assert_allclose(output(model, X), expected, rtol=1e-6)


def test_a_huge_class_weight_is_named(small):
    with pytest.raises(ValueError, match="class_weight"):
        RBMClassifier(4, class_weight={0: 1e308}).fit(*small)


def test_a_huge_target_is_blamed_on_y(small):
    with pytest.raises(ValueError, match=r"^y contains a value too large: 9e\+200"):
        DBNRegressor().fit(small[0], small[1] * 1e200)


def masked(X):
    return np.ma.array(X, mask=np.random.default_rng(0).random(X.shape) < 0.1)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_the_imputer_fills_masked_values(small, dtype):
    X = masked(small[0].round().astype(dtype))
    kept, imputer = X.copy(), RBMImputer(BernoulliRBM(4, n_iter=2), random_state=0)
    with_nan = (X if dtype == np.float32 else X.astype(float)).filled(np.nan)
    expected = clone(imputer).fit_transform(with_nan)
    assert_array_equal(imputer.fit_transform(X), expected)
    assert_array_equal(imputer.transform(da.from_array(X)).compute(), expected)
    assert_array_equal(X.data, kept.data)


def test_other_estimators_refuse_masked_values(model, small):
    X, y = small
    model.fit(np.ma.array(X), y)  # Nothing is masked.
    with pytest.raises(ValueError, match="sample_weight has masked"):
        model.fit(X, y, sample_weight=masked(np.ones(120)))
    if hasattr(model, "predict"):
        with pytest.raises(ValueError, match="y has masked"):
            model.fit(X, masked(y))
    refusing = [] if is_imputer(model) or is_mixed(model) else methods(model)
    for method in refusing + [lambda X: model.fit(X, y)] * (not takes_missing(model)):
        with pytest.raises(ValueError, match=r"masked.*RBMImputer"):
            method(masked(X))


def test_masked_values_of_given_are_drawn(small):
    rbm = BernoulliRBM(4, n_iter=2).fit(small[0])
    given = masked(np.full(64, 0.5))
    drawn = rbm.sample(given=given, n_steps=2)[0]
    assert_array_equal(drawn == 0.5, ~given.mask)


def test_several_label_columns_point_to_a_wrapper_that_works(model, small):
    if not is_classifier(model):
        pytest.skip("It takes no labels.")
    X, y = small[0], np.column_stack([small[1] % 2, small[1] > 4])
    for labels in y, y.tolist():
        with pytest.raises(ValueError, match="MultiOutputClassifier"):
            model.fit(X, labels)
    assert MultiOutputClassifier(model).fit(X, y).predict(X).shape == y.shape


@pytest.mark.parametrize(
    ("host", "triple", "instruction"),
    [
        ("ARM64", "x86_64-pc-windows-msvc", "llvm.x86.sse2.pause"),
        ("AMD64", "aarch64-pc-windows-msvc", "llvm.aarch64.isb"),
        ("arm64", "arm64-apple-darwin23.0.0", "llvm.aarch64.isb"),
    ],
)
def test_the_pause_is_for_the_process_and_not_the_host(
    monkeypatch, host, triple, instruction
):
    monkeypatch.setattr(platform, "machine", lambda: host)
    monkeypatch.setattr(binding, "get_process_triple", lambda: triple)
    function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "wait")
    machine.pause(ir.IRBuilder(function.append_basic_block()))
    assert set(function.module.globals) == {"wait", instruction}


def nothing(argument):
    pass


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_truncated_kernel_cache_heals(monkeypatch, tmp_path, pattern):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def n_hits():
        return jit.entry_point(nothing, numba.int64).cache_hits

    assert n_hits() == 0
    (path,) = tmp_path.rglob(pattern)
    path.write_bytes(path.read_bytes()[:100])
    assert [n_hits(), n_hits()] == [0, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has cgroups.")
@pytest.mark.parametrize(
    ("line", "limit"),
    [
        ("0::/team/job", "team/memory.max"),
        ("4:memory:/team/job", "memory/team/memory.limit_in_bytes"),
        ("4:memory:/on/the/host", "memory/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_a_parent_cgroup_holds(line, limit, tmp_path, monkeypatch):
    for name, text in ("own", line), ("team/job/memory.max", "max"), (limit, "1000"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_machine_limit", memory._machine_limit.__wrapped__)
    with pytest.raises(MemoryError, match="GB can be had"):
        BernoulliRBM().fit(np.eye(3))
