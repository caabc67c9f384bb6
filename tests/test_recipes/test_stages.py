"""A fit is a list of stages, which can be read without training."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skboltz import (
    BernoulliRBM,
    DBMTransformer,
    DBNClassifier,
    DBNTransformer,
    MixedRBM,
    RBMImputer,
)
from skboltz._estimators.common.transformer import recipe_of
from skboltz._recipes.summary import Summary

DATA = Summary(n_rows=5000, n_units=100, variance=20)


def stages(model, **data):
    return recipe_of(model).stages(Summary(**vars(DATA) | data))


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (BernoulliRBM(), [None]),
        (DBNTransformer(), ["layer 1", "layer 2"]),
        (DBNTransformer(fine_tune="up-down"), ["layer 1", "layer 2", "up-down"]),
        (DBMTransformer(), ["layer 1", "layer 2", "joint"]),
        (DBMTransformer(init="rbm"), ["layer 1", "joint"]),
    ],
)
def test_a_recipe_lists_resolved_stages(model, names):
    found = stages(model)
    assert [stage.name for stage in found] == names
    for stage in found:
        assert "auto" not in stage.shown().values()
        assert stage.options.learning_rate > 0
        assert stage.options.n_iter > 0


@pytest.mark.parametrize(
    "option",
    [{"n_iter": 20}, {"learning_rate": 0.1}, {"algorithm": "cd"}, {"dropout": 0.2}],
    ids=repr,
)
def test_no_other_option_switches_balance(option):
    assert stages(BernoulliRBM(**option))[0].options.balance
    assert not stages(BernoulliRBM(balance=False, **option))[0].options.balance


def test_chunks_are_balanced_only_on_request():
    assert not stages(BernoulliRBM(), streaming=True)[0].options.balance
    assert stages(BernoulliRBM(balance=True), streaming=True)[0].options.balance
    with pytest.raises(ValueError, match="balance must be 'auto', True or False"):
        stages(BernoulliRBM(balance="yes"))


def test_a_fitted_model_shows_its_stages(small):
    model = DBNClassifier(DBNTransformer((8, 4), n_iter=(3, 2)), n_iter=4).fit(*small)
    shown = [(each["stage"], each["n_iter"]) for each in model.stages_]
    assert shown == [("layer 1", 3), ("layer 2", 2), ("fine-tuning", 4)]
    assert model.stages_[-1]["learning_rate"] == model.learning_rate_


def test_a_warm_start_with_one_more_layer_trains_only_that(small):
    model = DBNTransformer((8,), n_iter=3, warm_start=True, random_state=0)
    model.fit(small[0]).set_params(hidden_layer_sizes=(8, 4)).fit(small[0])
    assert [each["stage"] for each in model.stages_] == ["layer 2"]
    anew = clone(model).fit(small[0])
    assert_array_equal(model.rbms_[0].components_, anew.rbms_[0].components_)
    assert model.rbms_[1].random_state == anew.rbms_[1].random_state
    with pytest.raises(ValueError, match="hidden_layer_sizes is now"):
        model.set_params(hidden_layer_sizes=(8,)).fit(small[0])


@pytest.mark.parametrize("n_rows", [1, 5])
@pytest.mark.parametrize(
    "model", [MixedRBM(4), RBMImputer(), DBNTransformer(4), DBMTransformer((4, 2))]
)
def test_the_defaults_fit_rows_that_are_all_equal(model, n_rows):
    X = pd.DataFrame({"city": ["Oslo"] * n_rows, "age": 30.0})
    assert len(clone(model).fit_transform(X)) == n_rows


def test_copies_of_a_model_with_no_seed_draw_their_own_rows(small):
    model = BernoulliRBM(4, n_iter=1).fit(small[0])
    first, second = (copy.deepcopy(model).sample(3, n_steps=2) for _ in range(2))
    assert not np.array_equal(first, second)
