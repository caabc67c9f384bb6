"""A fit is a list of stages, which can be read without training."""

import copy
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from skboltz import (
    BernoulliRBM,
    BoltzmannMachine,
    DBMTransformer,
    DBNClassifier,
    DBNTransformer,
    MixedRBM,
    RBMImputer,
    ReplicatedSoftmaxRBM,
)
from skboltz._estimators.common.transformer import recipe_of
from skboltz._recipes.summary import Summary
from skboltz._training.balancing import LARGEST_BUDGET

DATA = Summary(n_rows=5000, n_units=100, variance=20)


def stages(model, **data):
    """Plan a fit on rows that are only described."""
    with mock.patch.object(Summary, "of", return_value=Summary(**vars(DATA) | data)):
        return recipe_of(model).stages(job=None, before=None)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (BernoulliRBM(), "training; balancing"),
        (ReplicatedSoftmaxRBM(), "training; shrinking; spurious modes"),
        (ReplicatedSoftmaxRBM(50), "training; balancing; spurious modes"),
        (
            DBNTransformer((64, 32, 16)),
            "layer 1; layer 1, balancing; layer 2; layer 3; layer 3, balancing",
        ),
        (
            DBNTransformer(fine_tune="up-down", learning_rate=(0.1, "auto")),
            "layer 1; layer 2; layer 2, balancing; up-down; up-down, balancing",
        ),
        (DBMTransformer(), "layer 1; layer 2; joint; balancing"),
        (DBMTransformer(init="rbm", joint_learning_rate=0.01), "layer 1; joint"),
    ],
)
def test_a_recipe_lists_resolved_stages(model, names):
    shown = [stage.shown() for stage in stages(model)]
    assert [each.pop("stage") for each in shown] == names.split("; ")
    # An option that no recipe resolved would keep its 0.
    assert all(all(each.values()) for each in shown)


def budget(model, **data):
    return sum(stage.shown().get("budget", 0) for stage in stages(model, **data))


@pytest.mark.parametrize(
    "option",
    [{"n_iter": 20}, {"batch_size": 32}, {"algorithm": "cd"}, {"dropout": 0.2}],
    ids=repr,
)
def test_no_option_but_the_rate_switches_balance(option):
    assert budget(BernoulliRBM(**option))
    assert not budget(BernoulliRBM(balance=False, **option))
    assert not budget(BernoulliRBM(learning_rate=0.1, **option))
    assert budget(BernoulliRBM(learning_rate=0.1, balance=True, **option))


def test_chunks_are_balanced_only_on_request():
    assert not budget(BernoulliRBM(), streaming=True)
    assert budget(BernoulliRBM(balance=True), streaming=True)
    with pytest.raises(ValueError, match="balance must be 'auto', True or False"):
        stages(BernoulliRBM(balance="yes"))


def test_the_budget_follows_the_work_of_the_fit_above_a_floor():
    short, longer, longest = (
        budget(BernoulliRBM(n_iter=n_iter), n_units=2000) for n_iter in (2, 50, 100)
    )
    assert 3 * DATA.n_rows < short < longer == longest / 2 == 75 * DATA.n_rows
    assert budget(BernoulliRBM(n_iter=2), n_units=100) == LARGEST_BUDGET > short


@pytest.mark.parametrize("kind", [BernoulliRBM, BoltzmannMachine, DBMTransformer])
def test_few_rows_of_many_columns_get_few_epochs(kind):
    narrow, wide = (
        stages(kind(), n_rows=60, n_units=size, variance=size / 4)[0].options.n_iter
        for size in (200, 50_000)
    )
    assert wide < narrow / 5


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


@pytest.mark.parametrize(
    ("model", "option"),
    [
        (BernoulliRBM(4, optimizer="adam", momentum=0.9), "momentum"),
        (DBNClassifier(BernoulliRBM(4, n_iter=1), momentum=0.9), "momentum"),
        (DBNTransformer((4, 2), n_joint_iter=3), "n_joint_iter"),
        (DBNTransformer(4, fine_tune="up-down", joint_learning_rate=0.1), "joint_l"),
    ],
)
def test_an_option_that_does_nothing_says_so(model, option, small):
    with pytest.warns(UserWarning, match=f"{option}.* no effect"):
        model.set_params(n_iter=1).fit(*small)
