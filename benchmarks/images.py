"""Convolutional features under default linear models, and their cost.

Supply ``images/cifar10_4000.npz``: 3,000 ``train`` and 1,000 ``test`` images, with
labels.
"""

import copy
import pickle
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from common import load, race, run_sections, seconds
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

from skboltz import ConvolutionalDBN, ConvolutionalRBM
from skboltz._estimators.common.transformer import Transformer, holding, model_of, read


def labelled(folder: Path, name: str, n_rows: int) -> list[np.ndarray]:
    data = load(folder, name)
    parts = [each for each in ("train", "valid") if each in data]
    X, y = (
        np.concatenate([data[each + end] for each in parts]) for end in ("", "_labels")
    )
    return [X[:n_rows], y[:n_rows], data["test"], data["test_labels"]]


def with_filters(rbm: ConvolutionalRBM, X: np.ndarray, kind: str) -> ConvolutionalRBM:
    """Keep all else, down to the thresholds, but take random or k-means filters."""
    (model, images), rng = read(rbm, X), np.random.default_rng(0)
    filters = rng.normal(size=rbm.components_.shape)
    if kind == "k-means":
        clusters = MiniBatchKMeans(len(filters), batch_size=4096, random_state=0)
        filters = clusters.fit(model.codec.patches(images, rng).table).cluster_centers_
    lengths = [
        np.linalg.norm(each, axis=1).max() for each in (rbm.components_, filters)
    ]
    other = copy.copy(rbm)
    other.components_ = filters * lengths[0] / lengths[1]
    return holding(other, model_of(other).measured(images, None))


def report(name: str, model: Transformer, data: list[np.ndarray]) -> None:
    """With few test images, also rotate them through the training ones."""
    train, test = model.transform(data[0]), model.transform(data[2])
    linear = LogisticRegression().fit(train, data[1])
    score = linear.score(test, data[3])
    line = (
        f"  {name}, {test.shape[1]} features: {score:.4f} in {linear.n_iter_[0]} steps"
    )
    if len(test) <= 1000:
        folds = list(KFold(4).split(X := np.vstack([train, test])))
        scores = cross_val_score(linear, X, np.r_[data[1], data[3]], cv=folds[:-1])
        line += f"; {np.mean([*scores, score]):.4f} over four folds"
    print(line, flush=True)


def small(folder: Path) -> None:
    """Test accuracy from learned, random and k-means filters, and from two layers."""
    for name, n_rows in (
        ("mnist", 1000),
        ("fashion_mnist", 10_000),
        ("images/cifar10_4000", 3000),
    ):
        print(name, n_rows)
        X, *_ = data = labelled(folder, name, n_rows)
        report("RBM", rbm := ConvolutionalRBM(random_state=0).fit(X), data)
        for kind in "random", "k-means":
            report(kind, with_filters(rbm, X, kind), data)
        report("DBN", dbn := ConvolutionalDBN(random_state=0).fit(X), data)
        width = len(dbn.get_feature_names_out()) // (2 * np.prod(rbm.pool_grid_))
        report("RBM as wide", rbm.set_params(n_components=width).fit(X), data)
        report(
            "DBN, layer 2 untrained", dbn.set_params(n_iter=("auto", 0)).fit(X), data
        )


def large(folder: Path) -> None:
    """Test accuracy after training on 60,000 images."""
    for name in "mnist", "fashion_mnist":
        data = labelled(folder, name, 60_000)
        for kind in ConvolutionalRBM, ConvolutionalDBN:
            report(f"{name}, {kind.__name__}", kind(random_state=0).fit(data[0]), data)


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
    huge = np.random.default_rng(0).integers(
        256, size=(2, 1000, 1000, 3), dtype=np.uint8
    )
    size = len(pickle.dumps(ConvolutionalRBM(n_iter=1).fit(huge)))
    print(f"a pickle, after fitting on 1000 x 1000 x 3: {size / 1e6:.1f} MB")

    def in_pytorch(images: np.ndarray, size: int, n_signs: int) -> None:
        """Plain means, with no contrast, whitening or decorrelation to pay for."""
        filters = torch.from_numpy(np.float32(rbm.filters_)).permute(0, 3, 1, 2)
        side = -(-(images.shape[1] - filters.shape[2] + 1) // rbm.pool_grid_[0])
        pool, kept = (
            partial(functional.avg_pool2d, kernel_size=side, ceil_mode=True),
            [],
        )
        with torch.inference_mode():
            for batch in torch.from_numpy(images).split(size):
                field = functional.conv2d(batch.float().permute(0, 3, 1, 2), filters)
                kept += [pool(field.neg().relu_()) for _ in range(n_signs - 1)]
                kept.append(pool(field.relu_()))

    for images in X[:5000], load(folder, "images/cifar10_4000")["train"]:
        jobs = {"ours": partial(rbm.transform, images)}
        for size, n_signs in product((4, 16, 128), (1, 2)):
            name = f"torch, {size} at once, {n_signs} signs"
            jobs[name] = partial(in_pytorch, images, size, n_signs)
        rbm.fit(images)
        print(images.shape, {name: round(each, 3) for name, each in race(jobs).items()})


if __name__ == "__main__":
    run_sections(__doc__, [small, large, cost])
