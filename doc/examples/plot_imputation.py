"""
Filling missing values
======================

:class:`~skboltz.RBMImputer` trains on the incomplete rows themselves, and fills each
missing value from the rest of its row.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits, load_wine
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.preprocessing import scale

from skboltz import RBMImputer
from skboltz.plotting import SampleDisplay

rng = np.random.default_rng(0)
tables = {"digits": load_digits().data / 16, "wine": scale(load_wine().data)}
imputers = {
    "Column mean": SimpleImputer(),
    "KNNImputer": KNNImputer(),
    "RBMImputer": RBMImputer(random_state=0),
}

# %%
# Three values in ten are removed. The imputer picks an RBM for the pixels, and the
# model of tables for the wine's measurements.

results = {}
print(f"{'Squared error':<14}", *(f"{name:>12}" for name in imputers))
for table, X in tables.items():
    missing = rng.random(X.shape) < 0.3
    given = np.where(missing, np.nan, X)
    filled = {name: each.fit_transform(given) for name, each in imputers.items()}
    errors = [np.mean((each - X)[missing] ** 2) for each in filled.values()]
    print(f"{table:<14}", *(f"{error:>12.3f}" for error in errors))
    results[table] = {"Given": given, **filled, "Truth": X}

lines = results["digits"]
rows = np.vstack([each[:10] for each in lines.values()])
SampleDisplay(rows, labels=np.repeat([*lines], 10)).plot(image_shape=(8, 8))

# %%
# With ``sample_posterior=True`` each call draws new values, and their spread says how
# uncertain a fill is.

given, truth = results["wine"]["Given"], results["wine"]["Truth"]
imputer = RBMImputer(sample_posterior=True, random_state=0).fit(given)
draws = np.array([imputer.transform(given)[np.isnan(given)] for _ in range(40)])
low, high = np.quantile(draws, [0.1, 0.9], axis=0)
true = truth[np.isnan(given)]
covered = np.mean((low <= true) & (true <= high))
print(f"The middle 80% of the draws holds {covered:.0%} of the true values.")
plt.show()
