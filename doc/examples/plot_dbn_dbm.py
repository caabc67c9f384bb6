"""
A DBN against a DBM
===================

Both stack hidden layers. A deep belief network computes its features in one pass
upwards. In a deep Boltzmann machine each layer also depends on the one above, so its
features take several sweeps, and its layers are trained together at the end.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skboltz import DBMTransformer, DBNTransformer
from skboltz.plotting import FilterDisplay, HistoryDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X > 7, y, random_state=0)
models = {
    "DBN": DBNTransformer((48, 24), random_state=0),
    "DBM": DBMTransformer((48, 24), random_state=0),
}

# %%
# ``score`` is a lower bound on the log-likelihood, so a higher one suggests a better
# density but does not prove it. Differences as small as these change sign with the
# layers' sizes.

print(f"{'':<5}{'Accuracy':>10}{'Bound':>8}")
for name, model in models.items():
    pipeline = make_pipeline(model, LogisticRegression(max_iter=1000))
    accuracy = pipeline.fit(X_train, y_train).score(X_test, y_test)
    print(f"{name:<5}{accuracy:>10.3f}{model.score(X_test):>8.1f}")

# %%
# The second layer's filters are sums of the first layer's.

figure, axes = plt.subplots(2, 2, figsize=(9, 4.6), layout="constrained")
for column, (name, model) in zip(axes.T, models.items(), strict=True):
    for layer, ax in enumerate(column, 1):
        FilterDisplay.from_estimator(
            model, layer=layer, n_filters=24, image_shape=(8, 8), ax=ax
        )
        ax.set_title(f"{name}, layer {layer}")

# %%
# Each layer is first trained on the one below. The DBM then has a joint stage.

figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
for ax, (name, model) in zip(axes, models.items(), strict=True):
    HistoryDisplay.from_estimator(model, metric="reconstruction_error", ax=ax)
    ax.set_title(name)
plt.show()
