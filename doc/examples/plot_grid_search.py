"""
Grid search with and without labels
===================================

With labels, a search scores the whole Pipeline by accuracy. Without them it scores
the RBM by held-out likelihood. The two need not choose the same model.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline

from skboltz import BernoulliRBM, log_likelihood_scorer

X, y = load_digits(return_X_y=True)
X = X > 7
folds = KFold(2, shuffle=True, random_state=0)
sizes, decays = [4, 8, 16], [0, 0.003, 0.03]
rbm = BernoulliRBM(random_state=0)

# %%
# With labels.

pipeline = Pipeline([("rbm", rbm), ("logistic", LogisticRegression(max_iter=1000))])
grid = {"rbm__l2_decay": decays, "rbm__n_components": sizes}
with_labels = GridSearchCV(pipeline, grid, cv=folds).fit(X, y)
print(with_labels.best_params_)

# %%
# Without labels. The RBM's own ``score`` is a pseudo-likelihood, which is cheap at any
# size. The scorer gives the real likelihood, for which these models are small enough to
# be normalised exactly.

grid = {"l2_decay": decays, "n_components": sizes}
without_labels = GridSearchCV(rbm, grid, scoring=log_likelihood_scorer, cv=folds).fit(X)
print(without_labels.best_params_)

# %%

searches = {"Accuracy": with_labels, "Log-likelihood, nats a row": without_labels}
figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for ax, (name, search) in zip(axes, searches.items(), strict=True):
    scores = search.cv_results_["mean_test_score"].reshape(len(decays), len(sizes))
    ax.plot(sizes, scores.T, marker="o", label=decays)
    ax.set(xlabel="n_components", xticks=sizes, ylabel=name)
axes[0].legend(title="l2_decay")
plt.show()
