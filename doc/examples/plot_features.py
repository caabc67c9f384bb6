"""
Features before logistic regression and an SVM
==============================================

Learned features help a linear model on images. This also tries a kernel SVM and a
table of measurements, where they have less to add.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import shift
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from skboltz import BernoulliRBM, GaussianRBM

# %%
# Moving each digit by up to a pixel makes a task that a linear model finds hard.

X, y = load_digits(return_X_y=True)
moves = np.random.default_rng(0).integers(-1, 2, (len(X), 2))
images = zip(X.reshape(-1, 8, 8) / 16, moves, strict=True)
moved = np.array([shift(image, move, order=0).ravel() for image, move in images])

cancer = load_breast_cancer()
tasks = {
    "Digits, moved": (moved, y, BernoulliRBM(random_state=0)),
    "Breast cancer": (
        StandardScaler().fit_transform(cancer.data),
        cancer.target,
        GaussianRBM(random_state=0),
    ),
}
classifiers = {
    "Logistic\nregression": LogisticRegression(max_iter=1000),
    "Linear SVM": SVC(kernel="linear"),
    "RBF SVM": SVC(C=10),
}

# %%
# The RBM never sees the labels, so one fit serves all three classifiers.

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
for ax, (title, (X, y, rbm)) in zip(axes, tasks.items(), strict=True):
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    inputs = {
        "Raw columns": (X_train, X_test),
        "RBM features": (rbm.fit_transform(X_train), rbm.transform(X_test)),
    }
    for offset, (name, (train, test)) in zip([-0.2, 0.2], inputs.items(), strict=True):
        errors = [
            1 - each.fit(train, y_train).score(test, y_test)
            for each in classifiers.values()
        ]
        bars = ax.bar(np.arange(3) + offset, errors, 0.4, label=name)
        ax.bar_label(bars, fmt="{:.1%}")
    ax.set(title=title, xticks=range(3), xticklabels=classifiers)
    ax.margins(y=0.1)
axes[0].set_ylabel("Test error")
axes[1].legend()
plt.show()
