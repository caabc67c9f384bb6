import gc

import numpy as np
import pytest
from estimators import BINARY, CAPABLE, DENSITIES, ESTIMATORS, TRANSFORMERS, each_of
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from skboltz._backend import backend_for
from skboltz._inference import run_lengths

model = each_of(ESTIMATORS)
density = each_of(DENSITIES)
binary = each_of(BINARY)
transformer = each_of(TRANSFORMERS)
each_capable = each_of(CAPABLE)


@pytest.fixture
def capable(each_capable, monkeypatch):
    """Its tests judge features, so balancing gets a quarter of its least work."""
    monkeypatch.setattr("skboltz._recipes.likelihood._LEAST_WORK", 2e10)
    return each_capable


def pytest_collection_finish():
    gc.freeze()  # Or each full collection walks through every library and test.


@pytest.fixture
def short_runs(monkeypatch):
    """Shorten chains, for tests of what a call returns rather than of its precision."""
    short = run_lengths.RunLengths(
        annealing=(25, 400),
        cheap_annealing=0,
        held_out=20,
        sampling=20,
        n_filling_chains=2,
        filling=20,
        first_diagnosis=(32, 10),
    )
    monkeypatch.setattr(run_lengths, "DEFAULT", short)


@pytest.fixture
def brief_defaults(monkeypatch, short_runs):
    """Let default fits end after two epochs, for tests of what a default chooses."""
    monkeypatch.setattr("skboltz._recipes.likelihood._MAX_VISITS", 1)
    monkeypatch.setattr("skboltz._recipes.likelihood._LEAST_WORK", 0)


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread(worker_id):
    """Under xdist every core has a worker, so more threads would only spin."""
    with threadpool_limits(None if worker_id == "master" else 1):
        yield


@pytest.fixture(autouse=True)
def _seeded():
    """An estimator with no random_state draws from NumPy's global stream."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(scope="session")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    X, y = X[order] / 16, y[order]
    X.flags.writeable = False
    return X, y


@pytest.fixture
def device(monkeypatch):
    """Name a GPU, or else PyTorch's CPU device made as strict as one."""
    torch = pytest.importorskip("torch")

    def refuse(*arguments, **options):
        raise TypeError("NumPy cannot read a tensor on a GPU.")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    return "cuda" if torch.cuda.is_available() else "torch-cpu"


@pytest.fixture(params=["plain", "compiled", "torch"])
def ops(request):
    if request.param == "torch":
        backend = backend_for(np.float32, request.getfixturevalue("device"))
    else:
        backend = backend_for(np.float64 if request.param == "plain" else np.float32)
    backend.seed(np.random.default_rng(0))
    return backend


@pytest.fixture
def small(digits):
    return digits[0][:120].copy(), digits[1][:120]
