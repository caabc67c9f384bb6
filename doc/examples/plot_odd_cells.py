"""
Mistakes in a table
===================

Three cells of the wine data are mistyped on purpose. The detector is fitted on the
table as it then is. It ranks the rows, and says which cell of each is odd and what it
expected there.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

from skboltz import RBMOutlierDetector
from skboltz.plotting import SurpriseDisplay

X = load_wine(as_frame=True).data
X = X[["alcohol", "ash", "magnesium", "total_phenols", "flavanoids", "hue", "proline"]]

X.loc[12, "alcohol"] /= 10  # A slipped decimal point.
X.loc[40, "hue"] *= 10
X.loc[77, "magnesium"] /= 1000  # Grams for milligrams.

# %%
# Each row is scored by a model that was not trained on it, so the mistakes do not teach
# the detector to accept them.

detector = RBMOutlierDetector(contamination=0.02, random_state=0).fit(X)
print(X.index[detector.predict(X) == -1].tolist())

SurpriseDisplay.from_estimator(detector, X, n_rows=6)
plt.show()
