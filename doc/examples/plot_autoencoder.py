"""
A map of the digits
===================

Two codes of a :class:`~skboltz.DBNAutoencoder` keep more of a digit than two principal
components do, and they keep the classes apart. Neither model sees a label.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier

from skboltz import DBNAutoencoder
from skboltz.plotting import SampleDisplay

X, y = load_digits(return_X_y=True)
train, test, y_train, y_test = train_test_split(X / 16, y, random_state=0)
models = [PCA(2).fit(train), DBNAutoencoder(2, random_state=0).fit(train)]

figure, axes = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
for model, ax in zip(models, axes, strict=True):
    codes = model.transform(test)
    error = np.square(model.inverse_transform(codes) - test).sum(axis=1).mean()
    judge = KNeighborsClassifier(10).fit(model.transform(train), y_train)
    dots = ax.scatter(*codes.T, c=y_test, cmap="tab10", vmin=-0.5, vmax=9.5, s=12)
    ax.set_title(
        f"{type(model).__name__}\n"
        f"squared error {error:.2f}, 10 neighbours {judge.score(codes, y_test):.2f}"
    )
figure.colorbar(dots, ticks=range(10), label="Digit")

# %%
# Held-out digits, and what each model makes of their two numbers.

shown = {"Input": test[:12]}
for model in models:
    shown[type(model).__name__] = model.inverse_transform(model.transform(test[:12]))
_, axes = plt.subplots(3, figsize=(7, 5), layout="constrained")
for (name, rows), ax in zip(shown.items(), axes, strict=True):
    SampleDisplay(rows.clip(0, 1)).plot(ax, image_shape=(8, 8))
    ax.set_title(name)
plt.show()
