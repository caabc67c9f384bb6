"""When CUDA graphs are recorded. `torch.cuda` is a mock, and tensors are the CPU's."""

import threading
import weakref
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skboltz import BernoulliRBM, BoltzmannMachine
from skboltz._backend import backend_for

torch = pytest.importorskip("torch")


@pytest.fixture
def cuda(monkeypatch):
    """Let "cuda" pass for a card, whose graphs are listed in ``graphs``."""
    from skboltz._backend import tensors

    card = SimpleNamespace(graphs=[], while_capturing=lambda: None)

    class Graph:
        generator, n_replays = None, 0

        def register_generator_state(self, generator):
            self.generator = generator

        def replay(self):
            self.n_replays += 1

    @contextmanager
    def capture(graph, **options):
        card.graphs.append(graph)
        card.while_capturing()
        yield

    for name, value in {
        "device_count": lambda: 1,
        "mem_get_info": lambda device: (1000, 9000),
        "memory_reserved": lambda device: 5000,
        "memory_allocated": lambda device: 2000,
        "device": nullcontext,
        "Stream": object,
        "CUDAGraph": Graph,
        "graph": capture,
    }.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch, "Generator", lambda device: "generator")
    monkeypatch.setattr(tensors, "_CUDA_THREADS", weakref.WeakSet(), raising=False)
    return card


def run_scans(*lengths):
    """Scan on the mock card; return how often Python went through the step."""
    steps = []
    scan = backend_for(np.float32, "cuda").scanner(steps.append)
    for length in lengths:
        scan(torch.zeros(length, 1))
    return len(steps)


def test_cached_blocks_count_as_free_memory(cuda):
    assert backend_for(np.float32, "cuda").device_memory == (1000 + 3000) // 2


@pytest.mark.parametrize(
    ("version", "generator"),
    [
        ("2.5.1", "generator"),
        ("2.13.0+cu130", "generator"),
        ("2.14.0a0+git1234567", None),
        ("2.14.0", None),
    ],
)
def test_only_old_pytorch_is_told_of_the_generator(
    cuda, monkeypatch, version, generator
):
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)(version))
    run_scans(201)
    assert [graph.generator for graph in cuda.graphs] == [generator]


def test_no_graph_is_recorded_while_another_thread_uses_the_card(cuda):
    has_begun, may_end = threading.Event(), threading.Event()

    def use_the_card():
        run_scans(201)
        has_begun.set()
        may_end.wait()

    backend_for(np.float32, "cuda")
    (other := threading.Thread(target=use_the_card)).start()
    try:
        assert has_begun.wait(60)
        assert (run_scans(201), cuda.graphs) == (201, [])
    finally:
        may_end.set()
        other.join()
    assert (run_scans(201), len(cuda.graphs)) == (64 + 1, 1)


def test_a_new_thread_leaves_the_card_alone_until_a_capture_ends(cuda, monkeypatch):
    events = []
    newcomer = threading.Thread(target=backend_for, args=(np.float32, "cuda"))

    def let_it_try():
        monkeypatch.setattr(
            torch.cuda, "mem_get_info", lambda _: events.append("newcomer") or (1, 1)
        )
        newcomer.start()
        newcomer.join(0.1)  # It rightly cannot end.
        events.append("capture")

    cuda.while_capturing = let_it_try
    run_scans(201)
    newcomer.join()
    assert events == ["capture", "newcomer"]


@pytest.mark.parametrize(
    ("lengths", "n_replays"),
    [([3], []), ([1] * 64, []), ([300], [236]), ([16] * 100, [1536])],
)
def test_a_graph_is_recorded_only_for_a_step_that_recurs(cuda, lengths, n_replays):
    run_scans(*lengths)
    assert [graph.n_replays for graph in cuda.graphs] == n_replays


@pytest.mark.parametrize("model", [BernoulliRBM(4), BoltzmannMachine(3)])
def test_a_graph_gives_the_same_model(model, small, device, monkeypatch):
    def fitted(n_steps):
        monkeypatch.setattr("skboltz._backend.tensors._STEPS_BEFORE_GRAPH", n_steps)
        return model.fit(small[0][:50, 18:21]).transform(small[0][:, 18:21])

    model.set_params(n_iter=2, batch_size=4, device=device, random_state=0)
    assert_array_equal(fitted(1), fitted(np.inf))
