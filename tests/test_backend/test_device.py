"""The PyTorch path. The maths is checked on it through the `ops` fixture."""

import pickle
import sys

import numpy as np
import pytest
from enumeration import log_partition, model_of, random_network
from estimators import (
    accuracy,
    can_temper,
    drawn,
    feed,
    methods,
    output,
    set_training,
)
from numpy.testing import assert_allclose, assert_array_equal
from rounding import assert_close, precision_of
from scipy import sparse
from sklearn.base import clone
from sklearn.mixture import GaussianMixture

from skboltz import (
    BernoulliRBM,
    DBNClassifier,
    DBNTransformer,
    GenerativeBayesClassifier,
    RBMClassifier,
)
from skboltz._training.loop.passes import Passes


@pytest.mark.parametrize("options", [{}, {"algorithm": "pt", "early_stopping": True}])
@pytest.mark.usefixtures("short_runs")
def test_every_method_runs_and_agrees_with_the_cpu(model, small, device, options):
    X, y = small[0][:30, 18:24], small[1][:30] % 2
    if options and not can_temper(model):
        options = options | {"algorithm": "cd"}
    set_training(model, n_iter=1, **options).set_params(device=device).fit(X, y)
    saved = pickle.dumps(model)
    assert b"torch._" not in saved
    on_cpu = pickle.loads(saved).set_params(device="cpu")
    for method, expected in zip(methods(model), methods(on_cpu), strict=True):
        found = method(sparse.csr_array(X))
        if method.__name__ != "gibbs" and not sparse.issparse(found):
            assert_close(found, expected(X), precision_of(model))
    if hasattr(model, "inverse_transform"):
        features = model.transform(X)
        assert_allclose(*(each.inverse_transform(features) for each in (model, on_cpu)))
        assert drawn(model, n_steps=4).shape == (4, 6)


@pytest.mark.parametrize("sizes", [(5, 4), (3, 3, 2)])
def test_annealing_finds_log_z(device, sizes):
    network = random_network(sizes)
    model = model_of(network).set_params(device=device)
    found = model.log_partition("ais", n_steps=200, X=np.eye(sizes[0]))
    assert found.estimate == pytest.approx(log_partition(network), abs=0.05)


def test_rows_beyond_the_devices_memory_give_the_same_model(
    device, digits, monkeypatch
):
    X, y = digits
    model = DBNClassifier(
        BernoulliRBM(32, n_iter=4), n_iter=8, device=device, random_state=0
    )
    expected = output(model.fit(X[:1291], y[:1291]), X)
    assert accuracy(model, X, y) > 0.85
    monkeypatch.setattr("skboltz._backend.tensors._HOST_BYTES", 1)
    monkeypatch.setattr("skboltz._backend.tensors._SHARE_FOR_ROWS", 0)
    monkeypatch.setattr("skboltz._training.loop.passes._DEVICE_BLOCK_ENTRIES", 20_000)
    assert_allclose(output(model.fit(X[:1291], y[:1291]), X), expected, atol=1e-3)


def test_each_class_uploads_only_its_own_rows(device, small, monkeypatch):
    X, y, uploaded = small[0].round(), np.arange(120) % 3 > 0, []
    whole_source = Passes._whole_source

    def noted(passes):
        uploaded.append(source := whole_source(passes))
        return source

    monkeypatch.setattr(Passes, "_whole_source", noted)
    rbm = BernoulliRBM(4, n_iter=2)
    bayes = GenerativeBayesClassifier(rbm, device=device, random_state=0).fit(X, y)
    for source, label in zip(uploaded, bayes.classes_, strict=True):
        assert_array_equal(source.cpu().numpy(), X[y == label])
    monkeypatch.setattr(Passes, "_whole_source", lambda _: None)
    assert_allclose(output(clone(bayes).fit(X, y), X), output(bayes, X), atol=1e-4)


def test_a_step_neither_waits_for_the_device_nor_uploads(
    model, small, device, monkeypatch
):
    """That is also what recording a CUDA graph demands."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    from skboltz._backend.tensors import TorchBackend

    n_operations = 0

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            nonlocal n_operations
            n_operations += 1
            name = function.overloadpacket.__name__
            assert name not in (
                "_local_scalar_dense",
                "nonzero",
                "lift_fresh",
                "_to_copy",
            )
            return function(*args, **(kwargs or {}))

    def watched(backend, work):
        def replay():
            with Watch(), monkeypatch.context() as patch:
                patch.setattr(torch.Tensor, "numpy", None)
                work()

        return replay

    monkeypatch.setattr(TorchBackend, "_capture", watched)
    monkeypatch.setattr("skboltz._backend.tensors._STEPS_BEFORE_GRAPH", 1)
    algorithm = "pt" if can_temper(model) else "cd"
    set_training(model, algorithm=algorithm, optimizer="adam").set_params(device=device)
    feed(model, small[0][:30, 18:22], np.zeros(30, int))
    assert n_operations > 50


def test_a_seed_decides_the_model(device, small):
    model = RBMClassifier(4, n_iter=2, device=device)
    first, same, other = (
        output(clone(model).set_params(random_state=seed).fit(*small), small[0])
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, same)
    assert not np.allclose(first, other)


def test_a_missing_gpu_is_named(device, small):
    with pytest.raises(RuntimeError, match=r"CUDA GPUs.*device='cpu'"):
        DBNTransformer(device="cuda:99").fit(small[0])


def test_other_densities_have_no_device(small):
    with pytest.raises(ValueError, match="needs one of skboltz's models"):
        GenerativeBayesClassifier(GaussianMixture(), device="cuda").fit(*small)


def test_without_pytorch_a_model_predicts_and_fit_says_what_to_install(
    small, monkeypatch
):
    X, rbm = small[0], BernoulliRBM(4, n_iter=1).fit(small[0])
    expected = rbm.transform(X)
    # Blocking torch itself would trip SciPy, which looks into it if it is listed.
    monkeypatch.setitem(sys.modules, "skboltz._backend.tensors", None)
    assert_array_equal(rbm.set_params(device="cuda").transform(X), expected)
    assert rbm.sample(2, n_steps=4).shape == (2, 64)
    with pytest.raises(ImportError, match="extra 'gpu'"):
        rbm.fit(X)
