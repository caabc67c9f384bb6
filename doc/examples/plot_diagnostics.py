"""
Looking inside a model
======================

The displays in :mod:`skboltz.plotting` show whether training went well, and work for
tables as they do for images.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits, load_wine

from skboltz import BernoulliRBM, GaussianRBM
from skboltz.plotting import ActivityDisplay, FilterDisplay, HistoryDisplay

# %%
# A rate that is too high shows as a score that jumps about, and as units that are
# seldom or never on.

X = load_digits().data / 16
figure, axes = plt.subplots(2, 2, figsize=(9, 6.5), sharey="row", layout="constrained")
for (top, bottom), rate in zip(axes.T, ["auto", 3.0], strict=True):
    rbm = BernoulliRBM(64, learning_rate=rate, n_iter=30, random_state=0).fit(X)
    HistoryDisplay.from_estimator(rbm, ax=top)
    ActivityDisplay.from_estimator(rbm, X, ax=bottom)
    top.set_title(f"learning_rate={rate!r}")

# %%
# Without ``image_shape``, filters form a heat map. A model that was fitted on a
# DataFrame knows its column names.

wine = load_wine()
rbm = GaussianRBM(8, random_state=0).fit(wine.data)
FilterDisplay.from_estimator(rbm, feature_names=wine.feature_names)
plt.show()
