"""
Convolutional features
======================

Each digit lies somewhere on a larger canvas. Dense features must learn every position
anew, but those of :class:`~skboltz.ConvolutionalRBM` share their filters.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skboltz import BernoulliRBM, ConvolutionalRBM
from skboltz.plotting import FilterDisplay, SampleDisplay

digits, rng = load_digits(), np.random.default_rng(0)
corners, y = rng.integers(7, size=(len(digits.images), 2)), digits.target
images = np.array(
    [
        np.pad(image / 16, np.c_[corner, 6 - corner])
        for image, corner in zip(digits.images, corners, strict=True)
    ]
)
rows = images.reshape(len(images), -1)

# A coarse grid of cells suits objects that may lie anywhere.
convolutional = ConvolutionalRBM(40, pool_grid=3, n_iter=2, random_state=0)
for name, step, X in (
    ("Pixels", "passthrough", rows),
    ("BernoulliRBM", BernoulliRBM(n_iter=30, balance=False, random_state=0), rows),
    ("ConvolutionalRBM", convolutional, images),
):
    model = make_pipeline(step, LogisticRegression(max_iter=500)).fit(X[::2], y[::2])
    print(f"{name}: {model.score(X[1::2], y[1::2]):.3f}")

# %%
# Some of the images, and of the filters.

_, (top, bottom) = plt.subplots(2, figsize=(7, 5.5), layout="constrained")
SampleDisplay(rows[:24]).plot(top, image_shape=(14, 14))
FilterDisplay.from_estimator(convolutional, ax=bottom)
plt.show()
