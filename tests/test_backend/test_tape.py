"""A recorded step must do, each time it is replayed, what the plain code does.

Plain NumPy inside a step runs only while it is recorded, so these take many steps.
"""

from inspect import isabstract

import numpy as np
import pytest
from estimators import (
    DEEP_IMAGES,
    ESTIMATORS,
    is_imputer,
    name_of,
    set_training,
    with_missing,
)
from numpy.testing import assert_allclose
from sklearn.base import clone

from skboltz import BernoulliRBM, DBMTransformer, RBMClassifier
from skboltz._backend import Backend, backend_for, compiled_backend
from skboltz._model.units import GaussianUnits
from skboltz._training.learners import contrastive, masked
from skboltz._training.learners.base import Learner
from skboltz._training.learners.proximal import ProximalUpdate
from skboltz._training.loop import driver

OPTIONS = {
    "usual": {},
    "cd": {
        "algorithm": "cd",
        "n_gibbs_steps": 2,
        "optimizer": "sgd",
        "momentum": 0.5,
        "center": False,
    },
    "adam": {
        "optimizer": "adam",
        "l2_decay": 0.01,
        "dropout": 0.3,
        "input_dropout": 0.1,
    },
    "pt": {"algorithm": "pt", "n_temperatures": 3, "sparsity_target": 0.1},
    "unlabelled": {"unlabeled": 2, "generative_weight": 1.0},
}


@pytest.fixture
def trained_on(digits, monkeypatch):
    """Fit with every stage on one backend; get each learner's class and parameters."""
    # With batches of 8 a zero gradient is exact; Adam would blow up rounding errors.
    X, y, run = digits[0][:28, 18:30], digits[1][:28] % 3, driver.Driver.run

    def fit(model, make_backend, **options):
        found, known = [], {name.split("__")[-1] for name in model.get_params()}

        def recorded(self, *arguments):
            result = run(self, *arguments)
            values = list(map(self.ops.fetch, self.learner.parameters))
            found.append((type(self.learner), values))
            return result

        options = {name: value for name, value in options.items() if name in known}
        model = set_training(clone(model), batch_size=8, n_iter=2, **options)
        set_training(model, learning_rate=0.02)
        monkeypatch.setattr(driver, "backend_for", lambda *_: make_backend())
        monkeypatch.setattr(driver.Driver, "run", recorded)
        model.fit(with_missing(X) if is_imputer(model) else X, y)
        return found

    return fit


def assert_same_training(first, second):
    for (_, found), (_, expected) in zip(first, second, strict=True):
        for one, other in zip(found, expected, strict=True):
            assert_allclose(one, other, atol=1e-4)


def plain():
    return Backend(np.float32)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "options"),
    [
        pytest.param(model, options, id=f"{name_of(model)}-{name}")
        for model in ESTIMATORS
        for name, options in OPTIONS.items()
        if name != ("pt" if isinstance(model, RBMClassifier) else "unlabelled")
        # Its second layer's input differs by rounding, which Adam would blow up.
        and (name, model) != ("adam", DEEP_IMAGES)
    ],
)
@pytest.mark.versions
def test_compiled_training_follows_the_plain_array_code(trained_on, model, options):
    backends = compiled_backend, plain
    assert_same_training(*(trained_on(model, each, **options) for each in backends))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_training_on_a_device_follows_the_plain_array_code(
    trained_on, model, device, monkeypatch
):
    monkeypatch.setattr("skboltz._backend.tensors._STEPS_BEFORE_GRAPH", 1)

    def on_device():
        ops = backend_for(np.float32, device)
        ops.seed, stream = (stream := plain()).seed, stream
        # PyTorch has a generator of its own, so it is handed the plain code's numbers.
        ops._noise = lambda shape: ops.load(stream._noise(tuple(shape)))
        ops._normal = lambda shape: ops.load(stream._normal(tuple(shape)))
        ops._capture = lambda work: work
        return ops

    assert_same_training(*(trained_on(model, each) for each in (on_device, plain)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_that_covers_every_learner(trained_on):
    def family(kind):
        return {each for sub in kind.__subclasses__() for each in (sub, *family(sub))}

    seen = {kind for each in ESTIMATORS for kind, _ in trained_on(each, plain)}
    # Balancing steps without a driver, and a stack of columns inside another learner.
    others = {ProximalUpdate, masked._Stack}
    assert seen == {x for x in family(Learner) if not isabstract(x)} - others


def test_it_would_catch_numpy_in_a_step(trained_on, monkeypatch):
    def constrain(units, ops):
        units.precision[...] *= 0.99

    monkeypatch.setattr(GaussianUnits, "constrain", constrain)
    rbm = next(each for each in ESTIMATORS if name_of(each) == "GaussianRBM-real")
    runs = [trained_on(rbm, each) for each in (compiled_backend, plain)]
    with pytest.raises(AssertionError):
        assert_same_training(*runs)


@pytest.mark.parametrize("model", [BernoulliRBM(128), DBMTransformer((256, 128))])
@pytest.mark.parametrize("algorithm", ["pcd", "pt"])
def test_rounded_weights_follow_the_true_ones(monkeypatch, model, algorithm):
    rng = np.random.default_rng(0)
    X = (rng.random((4, 256)) < 0.3)[rng.integers(4, size=320)]
    options = {"algorithm": algorithm, "n_temperatures": 2, "random_state": 0}
    model = clone(model).set_params(n_iter=3, batch_size=16, **options)
    errors = []
    for least in 8, 10**9:
        monkeypatch.setattr(contrastive, "_MIN_QUANTIZED_ROWS", least)
        errors.append(model.fit(X).history_[-1]["reconstruction_error"])
    assert errors[0] != errors[1]
    assert errors[0] == pytest.approx(errors[1], abs=0.003)
    assert errors[0] < 0.02
