"""
Learning from few labels
========================

With ``unlabeled=-1``, a classifier also learns from rows whose label is -1. Here each
model is fitted on the labelled rows alone, and then with the other rows too.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from skboltz import (
    BernoulliRBM,
    DBNClassifier,
    DBNTransformer,
    GenerativeBayesClassifier,
    RBMClassifier,
)

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, test_size=0.4, stratify=y, random_state=0
)
models = {
    "GenerativeBayesClassifier": GenerativeBayesClassifier(
        BernoulliRBM(8, n_iter=40), n_em_iter=3
    ),
    "RBMClassifier": RBMClassifier(100, generative_weight=0.3),
    "DBNClassifier": DBNClassifier(DBNTransformer((128, 64))),
}

# %%
# Three rows of each digit keep their label.

kept = np.hstack([np.flatnonzero(y_train == digit)[:3] for digit in range(10)])
y_few = np.full_like(y_train, -1)
y_few[kept] = y_train[kept]

tables = {
    f"{len(kept)} labelled rows": (X_train[kept], y_train[kept]),
    f"and {len(y_few) - len(kept):,} unlabelled ones": (X_train, y_few),
}
figure, ax = plt.subplots(figsize=(7.5, 4), layout="constrained")
for offset, (name, table) in zip([-0.2, 0.2], tables.items(), strict=True):
    errors = []
    for model in models.values():
        model.set_params(unlabeled=-1, random_state=0).fit(*table)
        errors.append(1 - model.score(X_test, y_test))
    bars = ax.bar(np.arange(len(models)) + offset, errors, 0.4, label=name)
    ax.bar_label(bars, fmt="{:.1%}", label_type="center")

linear = LogisticRegression().fit(X_train[kept], y_train[kept])
error = 1 - linear.score(X_test, y_test)
ax.axhline(error, color="black", linestyle=":", label="Logistic regression")
ax.set(xticks=range(len(models)), xticklabels=models, ylabel="Test error")
figure.legend(loc="outside upper center", ncols=3)
plt.show()
