"""
Gaps and drawn rows of a table
==============================

A model of a table fills its gaps, and draws new rows with the same columns, categories
and dtypes. The table here is generated.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skboltz import AutoregressiveRBM, RBMImputer

rng, n = np.random.default_rng(0), 1500
stage = rng.choice(3, n, p=[0.2, 0.55, 0.25])
X = pd.DataFrame(
    {
        "job": pd.Categorical.from_codes(stage, ["student", "employed", "retired"]),
        "age": rng.normal(np.take([22, 44, 72], stage), 2 + 3 * stage.clip(0, 1)),
        "hours": np.where(stage == 1, rng.choice([30, 40, 40, 50], n), 0),
        "income": rng.lognormal(np.take([8.5, 10.5, 9.7], stage), 0.3).round(-1),
    }
)
X["age"] = X.age.round().astype("Int64")

# %%
# The imputer gives the likeliest category, and a mean that the column can hold.

holed = X.mask(rng.random(X.shape) < 0.2)
print(holed.head(8))
print(RBMImputer(random_state=0).fit_transform(holed).head(8))

# %%
# Rows are drawn freely, or given some of their values.

model = AutoregressiveRBM(64, random_state=0).fit(X)
print(model.sample(4, given={"job": "retired", "age": slice(60, 65)}))

tables = {"Real rows": X, "Drawn rows": model.sample(n)}
_, axes = plt.subplots(1, 2, figsize=(8, 3.5), sharex=True, sharey=True, layout="tight")
for ax, (title, table) in zip(axes, tables.items(), strict=True):
    for job, rows in table.groupby("job", observed=True):
        ax.scatter(rows.age, rows.income, s=5, label=job)
    ax.set(title=title, xlabel="Age", yscale="log")
axes[0].set_ylabel("Income")
axes[0].legend(markerscale=3)
plt.show()
