"""Speed beside scikit-learn, other libraries and the dense matrix-product floor."""

import itertools
from functools import partial
from pathlib import Path

import numpy as np
import peers
from common import load, race, run_sections, seconds
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skboltz import BernoulliRBM, DBMTransformer
from skboltz._backend import compiled_backend
from skboltz._evaluation.annealing import Path as AnnealingPath
from skboltz._model.network import Network

N_ROWS, N_EPOCHS, N_SEEDS = 25_600, 2, 3
SIZES = [(256, 10), (256, 64), (500, 100), (1024, 256)]


def thresholded(folder: Path, split: str = "train") -> np.ndarray:
    return (load(folder, "mnist")[split][:N_ROWS] > 127).astype(np.float32)


def multiply_adds_per_second() -> float:
    square = np.ones((2048, 2048), np.float32)
    return len(square) ** 3 / race({"": lambda: square @ square}, 5)[""]


def compare_fits(X: np.ndarray, others: dict[str, peers.Trainer]) -> None:
    BernoulliRBM(8, n_iter=1).fit(X[:100])  # Compile or load the kernels.
    rate = multiply_adds_per_second()
    for n_hidden, batch_size in SIZES:
        options = {"batch_size": batch_size, "n_iter": N_EPOCHS}
        options |= {"learning_rate": 0.05, "random_state": 0}
        jobs = {
            "skboltz": partial(BernoulliRBM(n_hidden, **options).fit, X),
            "scikit-learn": partial(
                neural_network.BernoulliRBM(n_hidden, **options).fit, X
            ),
        }
        for name, train in others.items():
            jobs[name] = partial(train, X, n_hidden, batch_size, N_EPOCHS)
        times = race(jobs)
        times["floor"] = 5 * X.size * n_hidden * N_EPOCHS / rate
        ours = times.pop("skboltz")
        ratios = ", ".join(f"{name} {time / ours:.2f}x" for name, time in times.items())
        print(f"({n_hidden}, {batch_size}): {ours:.3f} s; {ratios}", flush=True)
    print(f"sgemm: {2e-9 * rate:.0f} GFLOP/s")


def fit(folder: Path) -> None:
    """the same arguments on binary rows; the others' times as multiples of ours"""
    compare_fits(thresholded(folder), peers.installed())


def continuous(folder: Path) -> None:
    """the same on grey levels, in float32 and then in float64"""
    X = load(folder, "mnist")["train"][:N_ROWS] / 255
    compare_fits(X.astype(np.float32), {})
    compare_fits(X, {})


def defaults(folder: Path) -> None:
    """both at their defaults: seconds, and the accuracy of a linear model after them"""
    mnist, (digits, labels) = load(folder, "mnist"), load_digits(return_X_y=True)
    X, test = (mnist[split] / np.float32(255) for split in ("train", "test"))
    y, y_test = mnist["train_labels"], mnist["test_labels"]
    BernoulliRBM().fit(X[:200])  # Compile or load the kernels.
    for name, rows, own, *held_out in (
        ("10,000 binary", X[:10_000].round(), y[:10_000], test.round(), y_test),
        ("2,000 grey", X[:2000], y[:2000], test, y_test),
        (
            "digits",
            digits[:1500] / 16,
            labels[:1500],
            digits[1500:] / 16,
            labels[1500:],
        ),
    ):
        found = np.zeros((2, N_SEEDS, 2))
        for seed in range(N_SEEDS):
            for index, kind in enumerate([BernoulliRBM, neural_network.BernoulliRBM]):
                taken = seconds(partial((rbm := kind(random_state=seed)).fit, rows))
                model = make_pipeline(FrozenEstimator(rbm), LogisticRegression())
                found[index, seed] = taken, model.fit(rows, own).score(*held_out)
        (ours, accuracy), (theirs, their_accuracy) = found.mean(axis=1)
        print(
            f"{name}: {ours:.2f} s against {theirs:.2f} s, {theirs / ours:.1f}x; "
            f"accuracy {accuracy:.3f} against {their_accuracy:.3f}",
            flush=True,
        )


def quality(folder: Path) -> None:
    """time to the held-out pseudo-likelihood of scikit-learn's defaults"""
    X, held_out = thresholded(folder)[:12_800], thresholded(folder, "valid")
    theirs = neural_network.BernoulliRBM(random_state=0)
    their_time = seconds(partial(theirs.fit, X))
    parameters = theirs.components_, theirs.intercept_visible_, theirs.intercept_hidden_
    goal = BernoulliRBM.from_parameters(*parameters).score(held_out)
    print(f"scikit-learn: {goal:.1f} in {their_time:.1f} s")
    for n_iter in range(1, 11):
        ours = BernoulliRBM(n_iter=n_iter, random_state=0)
        time, score = seconds(partial(ours.fit, X)), ours.score(held_out)
        print(f"n_iter={n_iter}: {score:.1f} in {time:.2f} s, {their_time / time:.0f}x")
        if score >= goal:
            break


def score(folder: Path) -> None:
    """exact score_samples against transform; 10,000 binary rows, 256 hidden units"""
    rbm = BernoulliRBM(n_iter=3, random_state=0).fit(thresholded(folder))
    for dtype in np.float32, np.float64:
        X = thresholded(folder, "valid").astype(dtype)
        jobs = {
            "transform": partial(rbm.transform, X),
            "score": partial(rbm.score_samples, X),
        }
        fast, slow = race(jobs, 5).values()
        print(f"{X.dtype}: {slow:.3f} s against {fast:.3f} s, {slow / fast:.1f}x")


def numpy_ais(
    rbm: Network, rates: list[np.ndarray], betas: np.ndarray, n_chains: int
) -> np.ndarray:
    """The same annealing in plain float32 NumPy, without the constant term."""
    rng, (weights,) = np.random.default_rng(0), rbm.weights
    bases = [np.log(each / (1 - each)) for each in rates]
    missing = [bias - base for bias, base in zip(rbm.biases, bases, strict=True)]

    def draw(field: np.ndarray) -> np.ndarray:
        chance = 1 / (1 + np.exp(-field))
        return (rng.random(field.shape, np.float32) < chance).astype(np.float32)

    visible, hidden = (draw(np.repeat(base, n_chains, axis=0)) for base in bases)
    total = np.zeros(n_chains)
    for old, new in itertools.pairwise(betas.tolist()):
        field = hidden @ weights.T + missing[0]
        total += (new - old) * (np.vecdot(visible, field) + hidden @ missing[1][0])
        visible = draw(bases[0] + new * field)
        hidden = draw(bases[1] + new * (visible @ weights + missing[1]))
    return total


def ais(folder: Path) -> None:
    """AIS steps a second against plain float32 NumPy; 784 x 500, 96 chains"""
    X = thresholded(folder)
    fitted = BernoulliRBM(500, n_iter=10, random_state=0).fit(X)
    biases = [fitted.intercept_visible_[None], fitted.intercept_hidden_[None]]
    rbm, ops = Network([fitted.components_.T], biases), compiled_backend()
    rates = [each.mean(0)[None].clip(1e-3, 0.999) for each in (X, fitted.transform(X))]
    run = np.linspace(0, 1, 1001), 96
    jobs = {
        "skboltz": partial(AnnealingPath(ops, rbm.fixed_on(ops), rates).anneal, *run),
        "NumPy": partial(numpy_ais, rbm, rates, *run),
    }
    ours, theirs = race(jobs).values()
    print(f"{1000 / ours:.0f} against {1000 / theirs:.0f}, {theirs / ours:.1f}x")


def dbm(folder: Path) -> None:
    """an epoch of joint training of a 784-500-1000 DBM against its dense floor"""
    X = thresholded(folder)
    model = DBMTransformer((500, 1000), n_iter=3, n_joint_iter=1, batch_size=100)
    model.set_params(warm_start=True, balance=False, random_state=0).fit(X)
    ours = race({"": partial(model.fit, X)})[""]
    # Each weight matrix: two products for the chains and two for the gradient. Then
    # the input from below once, and the upper matrix twice in each mean-field step.
    lower, upper = (each.size for each in model.coefs_)
    work = 5 * lower + (4 + 2 * model.n_mean_field_steps) * upper
    floor = len(X) * work / multiply_adds_per_second()
    print(f"{ours:.2f} s against {floor:.2f} s, {ours / floor:.2f} of the floor")


if __name__ == "__main__":
    run_sections(__doc__, [fit, continuous, defaults, quality, score, ais, dbm])
