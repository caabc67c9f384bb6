"""
A cheaper search
================

A grid search trains every candidate in full. Here most get one epoch, the classifier is
tuned on cached features, and each depth builds on the one before.
"""

import tempfile

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    KFold,
    train_test_split,
)
from sklearn.pipeline import Pipeline

from skboltz import BernoulliRBM, DBNTransformer

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X / 16, y, random_state=0)
folds = KFold(2, shuffle=True, random_state=0)

# %%
# Halve on epochs. All 27 candidates get one, the best six get five, and the best two
# get 25. With the batch fixed, an epoch costs the same in each round.

rbm = BernoulliRBM(batch_size=16, schedule="linear", random_state=0)
pipeline = Pipeline([("rbm", rbm), ("ridge", RidgeClassifier())])
grid = {
    "rbm__n_components": [50, 100, 200],
    "rbm__learning_rate": [0.1, 0.3, 1.0],
    "rbm__l2_decay": [0, 0.001, 0.01],
}
halving = HalvingGridSearchCV(
    pipeline,
    grid,
    resource="rbm__n_iter",
    min_resources=1,
    max_resources=25,
    factor=5,
    cv=folds,
    return_train_score=False,
).fit(X, y)
print(halving.best_params_)

results = halving.cv_results_
paths = {}
for options, score in zip(results["params"], results["mean_test_score"], strict=True):
    paths.setdefault(tuple(options[name] for name in grid), []).append(score)
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for scores in paths.values():
    ax.plot(halving.n_resources_[: len(scores)], scores, marker="o", alpha=0.7)
ax.set(xscale="log", xlabel="Epochs", ylabel="Accuracy on held-out folds")
ax.set_xticks(halving.n_resources_, map(str, halving.n_resources_))
plt.show()

# %%
# Tune the last step. With a ``memory``, the RBM is trained once for each fold.

with tempfile.TemporaryDirectory() as folder:
    cached = halving.best_estimator_.set_params(memory=folder)
    search = GridSearchCV(cached, {"ridge__alpha": [0.01, 0.1, 1, 10]}, cv=folds)
    search.fit(X, y)
print(search.best_params_, f"test accuracy {search.score(X_test, y_test):.3f}")

# %%
# Try depths. A warm start trains only the layer that was added. A search would clone
# the estimator and lose its layers, so this is a loop.

train, valid = next(folds.split(X))
dbn = DBNTransformer(warm_start=True, random_state=0)
deep = Pipeline([("dbn", dbn), ("ridge", RidgeClassifier())])
for depth in 1, 2, 3:
    dbn.set_params(hidden_layer_sizes=(100,) * depth)
    score = deep.fit(X[train], y[train]).score(X[valid], y[valid])
    print(f"Depth {depth}: validation accuracy {score:.3f}")
