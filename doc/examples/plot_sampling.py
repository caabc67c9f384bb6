"""
Sampling and inpainting
=======================

A density model can make up whole rows, or the missing part of one.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skboltz import BernoulliRBM
from skboltz.plotting import ReconstructionDisplay, SampleDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, _, y_test = train_test_split(X / 16, y, random_state=0)
rbm = BernoulliRBM(100, n_iter=300, n_gibbs_steps=5, random_state=0).fit(X_train)
one_of_each = X_test[np.unique(y_test, return_index=True)[1]]

# %%
# NaN in ``given`` marks what to draw: here, the lower halves of digits that the model
# has not seen. Each draw is binary, and their mean shows how sure the model is.

given = one_of_each.copy()
given[:, 32:] = np.nan
draws = rbm.sample(given=np.tile(given, (20, 1)), n_steps=200).reshape(20, 10, 64)

lines = {
    "Given": given,
    "One draw": draws[0],
    "Mean of 20": draws.mean(axis=0),
    "Truth": one_of_each,
}
rows, labels = np.vstack([*lines.values()]), np.repeat([*lines], 10)
SampleDisplay(rows, labels=labels).plot(image_shape=(8, 8))

# %%
# With nothing given, the whole row is drawn. The model takes a pixel's value as the
# chance that it is black, so its samples are speckled.

SampleDisplay.from_estimator(rbm, image_shape=(8, 8))

# %%
# A reconstruction is not a sample: it is the mean row that goes with a row's features.

ReconstructionDisplay.from_estimator(rbm, one_of_each, image_shape=(8, 8))
plt.show()
