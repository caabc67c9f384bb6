"""The replicated softmax on 20 Newsgroups, beside LSA, tf-idf and LDA.

Supply ``text/20news/`` and ``text/20news_2000/``, each with CSR counts in ``train.npz``
and ``test.npz``, ``labels.npz``, and ``vocab.txt`` by falling frequency.
"""

import resource
import time
from pathlib import Path

import numpy as np
from common import run_sections, seconds
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation, TruncatedSVD
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from skboltz import ReplicatedSoftmaxRBM


def corpus(folder: Path, name: str) -> tuple[list[sparse.csr_array], list[np.ndarray]]:
    path, parts = folder / "text" / name, ("train", "test")
    counts = [sparse.csr_array(sparse.load_npz(path / f"{part}.npz")) for part in parts]
    return counts, [np.load(path / "labels.npz")[part] for part in parts]


def features(folder: Path) -> None:
    """Accuracy with all labels and with 200, and precision of the ten nearest."""
    counts, (y, y_test) = corpus(folder, "20news")
    words = (folder / "text/20news/vocab.txt").read_text().split()
    kept = [i for i, word in enumerate(words) if word not in ENGLISH_STOP_WORDS][:5000]
    X, X_test = (each[:, kept] for each in counts)
    ReplicatedSoftmaxRBM(2, n_iter=1).fit(X[:100])
    for name, model, strengths in (
        ("RBM", ReplicatedSoftmaxRBM(random_state=0), [1]),
        (
            "LSA",
            make_pipeline(
                TfidfTransformer(), TruncatedSVD(256, random_state=0), Normalizer()
            ),
            [1, 3, 10, 100],
        ),
        ("tf-idf", TfidfTransformer(), [10]),
        ("LDA", LatentDirichletAllocation(50, random_state=0), [100]),
    ):
        start = time.perf_counter()
        model.fit(X)
        print(f"{name}: fitted in {time.perf_counter() - start:.1f} s", end="")
        train, test = model.transform(X), model.transform(X_test)
        nearest = NearestNeighbors(n_neighbors=10, metric="cosine").fit(train)
        precision = np.mean(y[nearest.kneighbors(test)[1]] == y_test[:, None])
        print(f", precision {precision:.3f}")
        for C in strengths:
            linear = LogisticRegression(C=C, max_iter=100 if name == "RBM" else 1000)
            draws = [
                train_test_split(
                    train, y, train_size=200, stratify=y, random_state=seed
                )
                for seed in range(5)
            ]
            few = np.mean(
                [linear.fit(a, b).score(test, y_test) for a, _, b, _ in draws]
            )
            every = linear.fit(train, y).score(test, y_test)
            print(
                f"  C={C}: {every:.4f} with all labels, {few:.4f} with 200", flush=True
            )


def perplexity(folder: Path) -> None:
    """Perplexity of the word sequence, averaged by document, with 50 units."""
    (X, test), _ = corpus(folder, "20news_2000")
    test = test[test.sum(axis=1) > 0]
    lengths, totals = test.sum(axis=1), X.sum(axis=0) + 1.0
    unigram = test @ np.log(totals / totals.sum()) / lengths
    print(f"unigram: {np.exp(-unigram.mean()):.0f}")
    default = ReplicatedSoftmaxRBM(random_state=0).fit(X)
    print(f"default RBM: {default.perplexity(test):.0f}")
    rbm = ReplicatedSoftmaxRBM(50, log_counts=False, random_state=0)
    print(f"RBM: fitted in {seconds(lambda: rbm.fit(X)):.1f} s")
    reverse = {n: rbm.log_partition(length=int(n)).pessimistic for n in set(lengths)}
    by_raise = rbm.perplexity(test, log_partition=[reverse[n] for n in lengths])
    print(f"  AIS {rbm.perplexity(test):.0f}, RAISE {by_raise:.0f}", flush=True)

    lda = LatentDirichletAllocation(50, random_state=0)
    print(f"LDA: fitted in {seconds(lambda: lda.fit(X)):.1f} s")
    # Its score is a bound. The term for the topics themselves is taken out.
    topics = lda.score(sparse.csr_array((1, X.shape[1])))
    some = range(0, len(lengths), 10)
    bounds = [(lda.score(test[[i]]) - topics) / lengths[i] for i in some]
    print(f"  on a tenth: at most {np.exp(-np.mean(bounds)):.0f}", end="; ")
    print(f"the RBM has {rbm.perplexity(test[list(some)]):.0f} there")


def scale(_: Path) -> None:
    """Time and peak memory of an epoch over 50,000 words. Run it on its own."""
    rng, n_words, length = np.random.default_rng(0), 50_000, 100
    ReplicatedSoftmaxRBM(2, n_iter=1).fit(np.eye(3))
    for n_documents in 25_000, 100_000:
        words = np.int32(n_words ** rng.random(n_documents * length)) - 1
        ends = np.arange(n_documents + 1) * length
        X = sparse.csr_array(
            (np.ones(len(words), np.int32), words, ends), (n_documents, n_words)
        )
        X.sum_duplicates()
        rbm = ReplicatedSoftmaxRBM(n_iter=1, random_state=0)
        taken = seconds(lambda X=X, rbm=rbm: rbm.fit(X))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{n_documents} documents: {taken:.1f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    run_sections(__doc__, [scale, features, perplexity])
