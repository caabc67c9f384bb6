"""
A first look
============

The same logistic regression, before and after an RBM: on images, and on a raw table.
Every model is at its defaults, and its errors are counted in three folds.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skboltz import BernoulliRBM, ConvolutionalRBM, MixedRBM
from skboltz.plotting import FilterDisplay, SampleDisplay


def linear_after(step):
    return make_pipeline(step, LogisticRegression(max_iter=1000))


def report(name, model, X, y):
    """Print and return the share of errors; also return the first fold's model."""
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    found = cross_validate(model, X, y, cv=folds, return_estimator=True)
    errors = 1 - found["test_score"].mean()
    print(f"  {name:<38}{errors:6.1%} errors", flush=True)
    return errors, found["estimator"][0]


# %%
# Images: scikit-learn's handwritten digits. In float32, both ``fit`` and ``transform``
# run on the compiled kernels. The first fit also compiles them.

pixels, digits = load_digits(return_X_y=True)
pixels = np.float32(pixels / 16)
print("Handwritten digits, 8 x 8 pixels. Logistic regression on")
raw, _ = report("raw pixels", linear_after("passthrough"), pixels, digits)
report("BernoulliRBM", linear_after(BernoulliRBM(random_state=0)), pixels, digits)
pipeline = linear_after(ConvolutionalRBM(random_state=0))
ours, on_images = report("ConvolutionalRBM", pipeline, pixels, digits)
print(f"  The convolutional RBM removes {1 - ours / raw:.0%} of the errors.")

# %%
# A table of parcels, generated here, with words, a date, a flag and missing values.
# A parcel tends to be late in December, or if its weight does not suit its carrier.

rng, n = np.random.default_rng(0), 4000
parcels = pd.DataFrame(
    {
        "carrier": rng.choice(["bicycle", "van", "lorry"], n),
        "kilos": rng.lognormal(1.5, 1, n).round(1),
        "sent": np.datetime64("2025-09-01") + rng.integers(180, size=n),
        "fragile": rng.random(n) < 0.2,
    }
)
usual = parcels["carrier"].map({"bicycle": 2, "van": 5, "lorry": 12})
risk = 4 * abs(np.log(parcels["kilos"] / usual)) + 5 * (parcels["sent"].dt.month == 12)
is_late = (risk + rng.logistic(size=n) > 5.5).to_numpy()
parcels.loc[rng.random(n) < 0.05, "kilos"] = np.nan
print(f"\nA generated table of parcels, which goes in as it is:\n{parcels.head(4)}")

prepared = parcels.assign(sent=parcels["sent"].astype(int))
by_hand = make_column_transformer(
    (OneHotEncoder(), ["carrier"]),
    remainder=make_pipeline(SimpleImputer(), StandardScaler()),
)
print("Which parcels are late? Logistic regression on")
report("one-hot codes, imputing and scaling", linear_after(by_hand), prepared, is_late)
pipeline = linear_after(MixedRBM(random_state=0))
_, on_table = report("MixedRBM, with no preparation", pipeline, parcels, is_late)
boosting = make_pipeline(by_hand, HistGradientBoostingClassifier(random_state=0))
report("(gradient boosting, for comparison)", boosting, prepared, is_late)
print(f"\nParcels that the RBM makes up:\n{on_table[0].sample(4)}")

# %%
# Some of the digits, and the filters that were learned from them.

figure, (top, bottom) = plt.subplots(2, figsize=(7, 5), layout="constrained")
SampleDisplay(pixels[:30]).plot(top, image_shape=(8, 8))
FilterDisplay.from_estimator(on_images, ax=bottom)
top.set_title("Digits")
bottom.set_title("The patterns that the RBM looks for")
figure.savefig("first_look.png")
print("\nSaved the digits and their filters to first_look.png")
