"""A DBN that is tuned by wake-sleep."""

import numpy as np
import pytest
from enumeration import all_states, assert_drawn_from
from estimators import may_be_poor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.base import clone

from skboltz import DBNTransformer


@pytest.fixture(scope="module")
def untied():
    """A DBN whose two sets of weights have nothing to do with each other."""
    dbn = DBNTransformer((3, 3, 2), fine_tune="up-down", output="last", n_iter=1)
    dbn.set_params(random_state=0).fit(all_states(4))
    rng = np.random.default_rng(0)
    for name in "recognition", "generative":
        for values in getattr(dbn, f"{name}_coefs_") + getattr(
            dbn, f"{name}_intercepts_"
        ):
            values[...] = rng.normal(size=values.shape)
    return dbn


def generative_layers(dbn):
    return zip(
        dbn.generative_coefs_[::-1], dbn.generative_intercepts_[::-1], strict=True
    )


def test_transform_recognises_and_its_inverse_generates(untied):
    means, top = all_states(4), untied.rbms_[-1]
    for weights, bias in zip(
        untied.recognition_coefs_, untied.recognition_intercepts_, strict=True
    ):
        means = expit(means @ weights + bias)
    features = untied.transform(all_states(4))
    assert_allclose(features, top.transform(means))
    means = top.inverse_transform(features)
    for weights, bias in generative_layers(untied):
        means = expit(means @ weights.T + bias)
    assert_allclose(untied.inverse_transform(features), means)


def test_samples_and_the_bound_follow_the_generative_weights(untied):
    probability = np.exp(untied.rbms_[-1].log_likelihood(all_states(3)))
    for weights, bias in generative_layers(untied):
        below, above = map(all_states, weights.shape)
        probability = probability @ softmax(
            (above @ weights.T + bias) @ below.T, axis=1
        )
    assert_drawn_from(untied.sample(4000, n_steps=100), probability)
    assert (untied.log_likelihood(all_states(4)) < np.log(probability)).all()


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "cd", "n_gibbs_steps": 5}, {"visible": "gaussian"}]
)
@pytest.mark.slow
@may_be_poor
def test_it_raises_the_held_out_bound(digits, options):
    X = digits[0][:, digits[0].std(axis=0) > 0.1]
    X = X if "visible" in options else X.round()
    greedy = DBNTransformer((32, 12), n_iter=30, random_state=0, **options)
    tuned = clone(greedy).set_params(fine_tune="up-down")
    before, after = (each.fit(X[:1300]).score(X[1300:]) for each in (greedy, tuned))
    assert after > before + 0.1
    assert_array_equal(tuned.rbms_[0].components_, greedy.rbms_[0].components_)


def test_untied_weights_are_never_dropped_or_left_behind(small):
    X = small[0]
    dbn = DBNTransformer((8, 4), fine_tune="up-down", n_iter=2, random_state=0)
    with pytest.raises(ValueError, match="tuned by up-down"):
        dbn.fit(X).set_params(fine_tune=None).partial_fit(X)
    assert_array_equal(dbn.fit(X).transform(X), clone(dbn).fit(X).transform(X))
    assert not hasattr(dbn, "recognition_coefs_")


def test_a_given_rate_is_constant(small):
    dbn = DBNTransformer((8, 4), fine_tune="up-down", n_joint_iter=3, n_iter=1)
    history = dbn.set_params(joint_learning_rate=0.01).fit(small[0]).history_
    assert [(each["stage"], each["learning_rate"]) for each in history[2:]] == [
        ("up-down", 0.01)
    ] * 3


def test_chunks_turn_to_up_down_once_the_layers_are_trained(digits):
    X = digits[0][:1000]
    dbn = DBNTransformer((8, 4), fine_tune="up-down", batch_size=1, random_state=0)
    assert not hasattr(dbn.partial_fit(X), "recognition_coefs_")
    greedy = dbn.partial_fit(X).rbms_[0].components_.copy()
    before = dbn.recognition_coefs_[0].copy()
    assert_array_equal(dbn.partial_fit(X).rbms_[0].components_, greedy)
    assert not np.array_equal(dbn.recognition_coefs_[0], before)
