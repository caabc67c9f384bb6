"""
A raw table in a Pipeline
=========================

:class:`~skboltz.MixedRBM` takes a DataFrame as it comes: no encoder, scaler or imputer.
The table here is generated. A customer leaves if the bill is odd for the plan, which no
single column shows.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skboltz import MixedRBM
from skboltz.plotting import FilterDisplay

rng, n = np.random.default_rng(0), 2000
plan = rng.choice(["basic", "family", "business"], n)
usual = pd.Series(plan).map({"basic": 20, "family": 45, "business": 90})
leaves = rng.random(n) < 0.3
X = pd.DataFrame(
    {
        "plan": plan,
        "bill": rng.lognormal(np.log(usual.where(~leaves, 1800 / usual + 25)), 0.15),
        "age": np.where(rng.random(n) < 0.1, np.nan, rng.integers(18, 80, n)),
        "refunds": (rng.random(n) < 0.1) * rng.lognormal(3, 1, n),
    }
).round(2)
X_train, X_test, y_train, y_test = train_test_split(X, leaves, random_state=0)
print(X.head())

# %%
# The usual preparation, and then the RBM with a grid search.

by_hand = make_column_transformer(
    (OneHotEncoder(), ["plan"]),
    remainder=make_pipeline(SimpleImputer(), StandardScaler()),
)
baseline = make_pipeline(by_hand, LogisticRegression()).fit(X_train, y_train)
print(f"One-hot and scaling: {baseline.score(X_test, y_test):.3f}")

pipeline = make_pipeline(MixedRBM(64, random_state=0), LogisticRegression())
search = GridSearchCV(pipeline, {"mixedrbm__n_bins": [4, 16]}, cv=2)
search.fit(X_train, y_train)
print(f"MixedRBM: {search.score(X_test, y_test):.3f} with {search.best_params_}")

# %%
# The first hidden units, by the columns and categories that they join.

FilterDisplay.from_estimator(search, n_filters=6)
plt.show()
