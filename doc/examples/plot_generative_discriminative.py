"""
Generative against discriminative classification
================================================

A generative classifier models the rows as well as their labels. A discriminative one
spends all its weights on the labels. :class:`~skboltz.RBMClassifier` can do either, or
a mixture of the two.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from skboltz import GenerativeBayesClassifier, RBMClassifier
from skboltz.plotting import SampleDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, test_size=0.5, stratify=y, random_state=0
)
models = {
    "Bayes": GenerativeBayesClassifier(),
    "RBM, generative": RBMClassifier(100, objective="generative"),
    "RBM, hybrid": RBMClassifier(100, objective="hybrid"),
    "RBM, discriminative": RBMClassifier(100, objective="discriminative"),
}

# %%
# The log loss judges the probabilities, and not just the most probable class.

print(f"{'':<20}{'Accuracy':>9}{'Log loss':>10}")
for name, model in models.items():
    model.set_params(random_state=0).fit(X_train, y_train)
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(f"{name:<20}{model.score(X_test, y_test):>9.3f}{loss:>10.3f}")

# %%
# The two generative models can also draw new rows of each class.

figure, axes = plt.subplots(1, 2, figsize=(5, 4.6), layout="constrained")
for ax, name in zip(axes, ["Bayes", "RBM, generative"], strict=True):
    SampleDisplay.from_estimator(models[name], image_shape=(8, 8), ax=ax)
    ax.set_title(name)
plt.show()
