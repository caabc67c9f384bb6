"""
Anomaly detection
=================

A row that is improbable under a model of normal rows is an anomaly. Here the normal
rows are digits, and the anomalies are digits turned upside down: each pixel looks
ordinary, and only their combination is wrong.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import RocCurveDisplay
from sklearn.model_selection import train_test_split
from sklearn.neighbors import LocalOutlierFactor

from skboltz import BernoulliRBM
from skboltz.plotting import SampleDisplay

X_train, normal = train_test_split(load_digits().data > 7, random_state=0)
turned = normal.reshape(-1, 8, 8)[:, ::-1].reshape(-1, 64)
X_test = np.vstack([normal, turned])
is_anomaly = np.repeat([False, True], len(normal))

# %%
# Ranking rows needs no log Z, since it is the same for all of them. The free energy is
# enough: the higher it is, the less probable the row.

rbm = BernoulliRBM(64, random_state=0).fit(X_train)
forest = IsolationForest(random_state=0).fit(X_train)
neighbours = LocalOutlierFactor(novelty=True).fit(X_train.astype(float))
oddness = {
    "BernoulliRBM": rbm.free_energy(X_test),
    "IsolationForest": -forest.score_samples(X_test),
    "LocalOutlierFactor": -neighbours.score_samples(X_test.astype(float)),
}

figure, ax = plt.subplots(figsize=(5, 4.5), layout="constrained")
for name, scores in oddness.items():
    RocCurveDisplay.from_predictions(is_anomaly, scores, name=name, ax=ax)
ax.set(xlabel="Share of normal rows flagged", ylabel="Share of anomalies flagged")

# %%
# No detector can be perfect here, since some digits look much the same upside down.

ranked = turned[np.argsort(rbm.free_energy(turned))]
labels = np.repeat(["Plainest anomalies", "Best hidden"], 10)
rows = np.vstack([ranked[-10:], ranked[:10]])
SampleDisplay(rows, labels=labels).plot(image_shape=(8, 8))
plt.show()
