"""One rule for visible="auto", in every estimator."""

import numpy as np
import pytest
from estimators import may_be_poor, name_of
from scipy import sparse
from sklearn.base import clone

from skboltz import (
    DBMTransformer,
    DBNClassifier,
    DBNTransformer,
    GenerativeBayesClassifier,
    RBMClassifier,
    RBMImputer,
)
from skboltz._data.codecs.choice import choose_visible

rng = np.random.default_rng(0)
FLAGS, NUMBERS = rng.random((40, 300)) < 0.3, rng.normal(20, 5, (40, 300))
INPUTS = {
    "bernoulli": [
        FLAGS,
        2 * FLAGS - 1,
        rng.normal(size=(40, 5)).clip(0, 1),
        rng.random((40, 300)),
        rng.integers(256, size=(40, 784)),
        np.log1p(rng.poisson(1, (40, 500))),
    ],
    "gaussian": [NUMBERS, NUMBERS.round() - 20],
    "mixed": [
        NUMBERS[:, :5],
        rng.random((40, 5)),
        np.c_[rng.random((40, 1)), FLAGS],
        NUMBERS[:, :5] * FLAGS[:, :5],
        np.c_[NUMBERS[:, :1], FLAGS],
        np.where(FLAGS, -9999, NUMBERS)[:, :5],
        np.array([[np.nan], [1]]),
    ],
}


@pytest.mark.parametrize("kind", INPUTS)
def test_the_units_follow_from_the_columns_and_not_the_container(kind):
    for X in INPUTS[kind]:
        assert choose_visible(X, None).name == kind
        assert choose_visible(sparse.csr_array(X), None).name == kind


@pytest.mark.parametrize("share", np.linspace(0, 0.9, 10))
def test_zeros_and_flags_do_not_change_what_measurements_get(share):
    amounts = NUMBERS[:, :6] * (np.random.default_rng(0).random((40, 6)) > share)
    X = np.c_[amounts, FLAGS[:, : int(100 * share)]]
    assert choose_visible(X, None).name == "mixed"


@may_be_poor
@pytest.mark.usefixtures("brief_defaults")
@pytest.mark.parametrize(
    "model",
    [
        DBNTransformer(4),
        DBMTransformer(4),
        RBMClassifier(4),
        DBNClassifier(DBNTransformer(4)),
        GenerativeBayesClassifier(),
        RBMImputer(),
    ],
    ids=name_of,
)
def test_every_estimator_shows_the_same_choice(model):
    assert not hasattr(model, "visible_")
    for kind, (X, *_) in INPUTS.items():
        assert clone(model).fit(X, np.arange(40) % 2).visible_ == kind
