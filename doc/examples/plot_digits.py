"""
Boltzmann features for digits
=============================

Compare raw pixels with each model's features in a Pipeline, run a small grid
search, and draw what the models have learned.
"""

from time import perf_counter

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

from skboltz import (
    BernoulliRBM,
    DBMTransformer,
    DBNTransformer,
    GenerativeBayesClassifier,
)
from skboltz.plotting import FilterDisplay, SampleDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, test_size=0.5, stratify=y, random_state=0
)


def with_classifier(features):
    return make_pipeline(features, LogisticRegression(max_iter=1000))


# %%
# Every model at its defaults. The very first fit also compiles the kernels.

models = {
    "Raw pixels": with_classifier("passthrough"),
    "BernoulliRBM": with_classifier(BernoulliRBM(random_state=0)),
    "DBNTransformer": with_classifier(DBNTransformer(random_state=0)),
    "DBMTransformer": with_classifier(DBMTransformer(random_state=0)),
    "GenerativeBayesClassifier": GenerativeBayesClassifier(random_state=0),
}
print(f"{'Digits, half held out':<28}{'Accuracy':>9}{'Seconds':>9}")
for name, model in models.items():
    start = perf_counter()
    accuracy = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"{name:<28}{accuracy:>9.3f}{perf_counter() - start:>9.1f}")

# %%
# A grid search reaches the options of the RBM and of the classifier together.

grid = {"bernoullirbm__n_components": [16, 64], "logisticregression__C": [1, 10]}
search = GridSearchCV(models["BernoulliRBM"], grid, cv=2).fit(X_train, y_train)
print(f"\n{'Grid search, two folds':<28}{'Accuracy':>9}")
results = search.cv_results_
for options, score in zip(results["params"], results["mean_test_score"], strict=True):
    label = "n_components={}, C={}".format(*options.values())
    print(f"{label:<28}{score:>9.3f}{'  best' * (options == search.best_params_)}")

# %%
# Filters of a small RBM, and rows that the models make up. Samples are binary, so
# each is drawn as its mean reconstruction; the DBN's comes from its top layer.


def smooth_samples(model, n_samples):
    return model.inverse_transform(model.transform(model.sample(n_samples)))


small = BernoulliRBM(40, l2_decay=0.002, random_state=0).fit(X_train)
panels = {
    "Training rows": SampleDisplay(X_train[:40]),
    "BernoulliRBM filters": FilterDisplay(small.components_),
}
models["DBNTransformer"][0].set_params(output="last")
for name in "BernoulliRBM", "DBNTransformer", "DBMTransformer":
    panels[f"{name} samples"] = SampleDisplay(smooth_samples(models[name][0], 40))
by_class = [
    smooth_samples(rbm, 4) for rbm in models["GenerativeBayesClassifier"].estimators_
]
panels["GenerativeBayesClassifier samples, by class"] = SampleDisplay(
    [rows[line] for line in range(4) for rows in by_class]
)

figure, axes = plt.subplots(3, 2, figsize=(9, 6.2), layout="constrained")
for ax, (title, display) in zip(axes.flat, panels.items(), strict=True):
    display.plot(ax, image_shape=(8, 8))
    ax.set_title(title)
figure.savefig("digits.png")
print("\nSaved filters and samples to digits.png")
