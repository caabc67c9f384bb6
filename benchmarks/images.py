"""Convolutional features under default linear models, and their cost.

Supply ``images/cifar10_4000.npz``: 3,000 ``train`` and 1,000 ``test`` images, with
labels.
"""

import tracemalloc
from pathlib import Path

import numpy as np
from common import load, race, run_sections, seconds
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from skboltz import ConvolutionalRBM
from skboltz._estimators.common.transformer import model_of, read
from skboltz._machines.convolutional import decorrelation_for


def labelled(folder: Path, name: str, n_rows: int) -> list[np.ndarray]:
    data = load(folder, name)
    parts = [each for each in ("train", "valid") if each in data]
    X, y = (
        np.concatenate([data[each + end] for each in parts]) for end in ("", "_labels")
    )
    return [X[:n_rows], y[:n_rows], data["test"], data["test_labels"]]


def with_k_means_filters(X: np.ndarray) -> ConvolutionalRBM:
    """Keep all else the same, but take the filters from clusters of the patches."""
    rbm = ConvolutionalRBM(n_iter=0, random_state=0).fit(X)
    model, images = read(rbm, X)
    patches = model.codec.patches(images, np.random.default_rng(0)).table
    clusters = MiniBatchKMeans(rbm.n_components, batch_size=4096, random_state=0)
    rbm.components_ = clusters.fit(patches).cluster_centers_
    found = decorrelation_for(model.codec, model_of(rbm).network, images)
    rbm._decorrelation = found._asdict()
    return rbm


def report(
    name: str, rbm: ConvolutionalRBM, data: list[np.ndarray], *kinds: type
) -> None:
    train, test = rbm.transform(data[0]), rbm.transform(data[2])
    for kind in kinds:
        linear = kind().fit(train, data[1])
        score, steps = linear.score(test, data[3]), np.max(linear.n_iter_)
        print(f"  {name}, {kind.__name__}: {score:.4f} in {steps} steps", flush=True)


def small(folder: Path) -> None:
    """Test accuracy from learned, random and k-means filters."""
    for name, n_rows in (
        ("mnist", 1000),
        ("fashion_mnist", 10_000),
        ("images/cifar10_4000", 3000),
    ):
        print(name, n_rows)
        X, *_ = data = labelled(folder, name, n_rows)
        rbm = ConvolutionalRBM(random_state=0).fit(X)
        report("RBM", rbm, data, LogisticRegression, LinearSVC)
        report("random", rbm.set_params(n_iter=0).fit(X), data, LogisticRegression)
        report("k-means", with_k_means_filters(X), data, LogisticRegression)


def large(folder: Path) -> None:
    """Test accuracy after training on 60,000 images."""
    for name in "mnist", "fashion_mnist":
        data = labelled(folder, name, 60_000)
        report(
            name,
            ConvolutionalRBM(random_state=0).fit(data[0]),
            data,
            LogisticRegression,
        )


def cost(folder: Path) -> None:
    """Time and memory, and `transform` against PyTorch's three operations."""
    import torch
    from torch.nn import functional

    X = labelled(folder, "mnist", 60_000)[0].reshape(-1, 28, 28, 1)
    rbm = ConvolutionalRBM(random_state=0).fit(X[:1000])
    print(f"fit and transform of 60,000: {seconds(lambda: rbm.fit_transform(X)):.1f} s")
    for n_rows in 5000, 20_000:
        tracemalloc.start()
        result = rbm.fit_transform(X[:n_rows]).nbytes
        extra = (tracemalloc.get_traced_memory()[1] - result) / 1e6
        tracemalloc.stop()
        print(f"beyond the result for {n_rows} images: {extra:.0f} MB")

    def in_pytorch(images: np.ndarray, size: int) -> None:
        """Plain means over cells of five, with no contrast or whitening to pay for."""
        filters = torch.from_numpy(np.float32(rbm.filters_)).permute(0, 3, 1, 2)
        with torch.inference_mode():
            for batch in torch.from_numpy(images).split(size):
                field = functional.conv2d(batch.float().permute(0, 3, 1, 2), filters)
                functional.avg_pool2d(field.relu_(), 5, ceil_mode=True)

    for images in X[:5000], load(folder, "images/cifar10_4000")["train"]:
        jobs = {"ours": lambda images=images: rbm.transform(images)}
        for size in 16, 128:
            jobs[f"torch, {size} at once"] = lambda a=images, b=size: in_pytorch(a, b)
        rbm.fit(images)
        print(images.shape, {name: round(each, 3) for name, each in race(jobs).items()})


if __name__ == "__main__":
    run_sections(__doc__, [small, large, cost])
