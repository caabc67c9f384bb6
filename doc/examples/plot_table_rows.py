"""
Filling, drawing and judging the rows of a table
================================================

A model of a table fills its missing values, and draws new rows with the same columns,
categories and dtypes. SDMetrics then says how good those are. The table is generated.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sdmetrics.reports import QualityReport
from sdmetrics.single_table import DCROverfittingProtection

from skboltz import AutoregressiveRBM, RBMImputer

rng, n = np.random.default_rng(0), 2000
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
X, held_out = X[: n // 2], X[n // 2 :]

# %%
# The imputer gives the likeliest category, and a mean that the column can hold.

holed = X.mask(rng.random(X.shape) < 0.2)
print(holed.head(8))
print(RBMImputer(random_state=0).fit_transform(holed).head(8))

# %%
# Rows are drawn freely, or given some of their values.

model = AutoregressiveRBM(random_state=0).fit(X)
print(model.sample(4, given={"job": "retired", "age": slice(60, 65)}))

drawn = model.sample(len(X))
tables = {"Real rows": X, "Drawn rows": drawn}
_, axes = plt.subplots(1, 2, figsize=(8, 3.5), sharex=True, sharey=True, layout="tight")
for ax, (title, table) in zip(axes, tables.items(), strict=True):
    for job, rows in table.groupby("job", observed=True):
        ax.scatter(rows.age, rows.income, s=5, label=job)
    ax.set(title=title, xlabel="Age", yscale="log")
axes[0].set_ylabel("Income")
axes[0].legend(markerscale=3)
plt.show()

# %%
# `SDMetrics <https://docs.sdv.dev/sdmetrics>`_ judges the drawn rows. Its quality
# report compares each column and each pair of columns with real rows that the model has
# not seen, and 1 is a perfect match.

kinds = dict.fromkeys(X, "numerical") | {"job": "categorical"}
columns = {name: {"sdtype": kind} for name, kind in kinds.items()}
metadata = {"tables": {"people": {"columns": columns}}}
report = QualityReport()
report.generate({"people": held_out}, {"people": drawn}, metadata, verbose=False)
print(report.get_properties())

# %%
# A model that copied its training rows would draw rows that lie closer to those than to
# the held-out ones. With as many of each, about half should be closer to either.

distances = DCROverfittingProtection.compute_breakdown(
    X, drawn, held_out, metadata, "people"
)
print(distances["synthetic_data_percentages"])
