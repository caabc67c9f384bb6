"""
Cleaning a table
================

A table of flats has the errors that real ones have. The detector lists the cells to
check, the imputer replaces them, and a model of the rent gets better.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from skboltz import RBMImputer, RBMOutlierDetector
from skboltz.plotting import SurpriseDisplay

rng = np.random.default_rng(0)
rooms, district = rng.integers(1, 6, 900), rng.integers(3, size=900)
area = (10 + 20 * rooms) * rng.lognormal(0, 0.1, 900)
built = rng.normal(np.take([1920, 1965, 2000], district), 8).round()
rent = area * np.take([16, 11, 13], district) + 3 * (built - 1960)
flats = pd.DataFrame(
    {
        "listed": pd.date_range("2024-01-01", periods=900).strftime("%d.%m.%Y"),
        "district": np.take(["Old Town", "Docks", "Hills"], district),
        "rooms": rooms,
        "area": area.round(1),
        "built": built.astype(int),
        "rent": (rent + rng.normal(0, 40, 900)).astype(int),
    },
    index=[f"flat {each}" for each in range(900)],
)
true, later = flats[:600], flats[600:]

dirty, rows = true.copy(), rng.permutation(true.index)
dirty.loc[rows[:12], "built"] = 9999  # A code for "unknown".
dirty.loc[rows[12:18], "area"] *= 10.76  # Square feet.
dirty.loc[rows[18:22], "rent"] //= 10  # A lost digit.
dirty.loc[rows[22], "district"] = "Dokcs"
dirty.loc[rows[23], "listed"] = "01.01.1900"

# %%
# The detector is fitted on the dirty table itself. It lists the oddest cells first,
# with the value that the rest of the row suggests.

detector = RBMOutlierDetector(random_state=0).fit(dirty)
cells = detector.odd_cells(dirty)
cells.groupby("column").head(2)

# %%
# The display shows such cells in their rows.

SurpriseDisplay.from_estimator(detector, dirty.loc[rows[10:]], n_rows=8)
plt.show()

# %%
# A person would now work through the list. Here all its cells are blanked and filled.

is_listed = pd.DataFrame(False, dirty.index, dirty.columns)
for row, column in zip(cells["row"], cells["column"], strict=True):
    is_listed.loc[row, column] = True
cleaned = RBMImputer(random_state=0).fit_transform(dirty.mask(is_listed))

n_found = (is_listed & (dirty != true)).to_numpy().sum()
print(f"{len(cells)} cells are listed, and {n_found} of the 24 errors are among them.")

# %%
# A linear model of the rent is trained on each table, and tested on later flats.

columns = make_column_transformer(
    (OneHotEncoder(), ["district"]), ("passthrough", ["rooms", "area", "built"])
)
model = make_pipeline(columns, LinearRegression())
for name, table in {"dirty": dirty, "cleaned": cleaned, "true": true}.items():
    error = mean_absolute_error(later.rent, model.fit(table, table.rent).predict(later))
    print(f"Trained on the {name} table, it is off by {error:.0f} on average.")
