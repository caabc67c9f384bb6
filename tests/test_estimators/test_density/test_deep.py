import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from skboltz import BernoulliRBM, DBMTransformer, DBNTransformer
from skboltz._data import rows

# Tiny layers on top of each other learn little in a few epochs.
briefly_trained = pytest.mark.filterwarnings("ignore:.*Try a higher learning_rate")
deep_models = pytest.mark.parametrize("deep", [DBNTransformer, DBMTransformer])


@pytest.mark.parametrize(
    "features",
    [BernoulliRBM(), DBNTransformer(), DBMTransformer(), DBNTransformer((128,) * 4)],
    ids=str,
)
@pytest.mark.slow
def test_default_features_are_as_good_as_raw_pixels(digits, features):
    classifier, folds = LogisticRegression(max_iter=1000), KFold(3)
    pipeline = make_pipeline(features.set_params(random_state=0), classifier)
    raw = cross_val_score(classifier, *digits, cv=folds).mean()
    assert cross_val_score(pipeline, *digits, cv=folds).mean() >= raw


@briefly_trained
@deep_models
@pytest.mark.parametrize("sizes", [6, (6,), [6, 5], np.array([6, 5, 4, 3])], ids=str)
@pytest.mark.usefixtures("short_runs")
def test_any_depth_and_either_output(small, deep, sizes):
    X, sizes_listed = small[0], np.atleast_1d(sizes)
    model = deep(sizes, n_iter=3, random_state=0).fit(X)
    everything = model.transform(X)
    assert everything.shape == (len(X), sizes_listed.sum())
    top = model.set_params(output="last").transform(X)
    assert_array_equal(top, everything[:, -sizes_listed[-1] :])
    assert len(model.get_feature_names_out()) == sizes_listed[-1]
    assert (
        model.inverse_transform(top).shape
        == model.sample(120, n_steps=9).shape
        == X.shape
    )


@deep_models
@pytest.mark.parametrize("output", ["all", "last"])
def test_inverse_transform_beats_the_column_means(digits, deep, output):
    X = digits[0]
    model = deep((64, 64), output=output, random_state=0)
    error = np.mean((model.inverse_transform(model.fit_transform(X)) - X) ** 2)
    assert error < 0.7 * X.var(axis=0).mean()


@deep_models
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_layer_sizes": ()}, "at least one layer"),
        ({"hidden_layer_sizes": (4, 0)}, "hidden_layer_sizes"),
        ({"learning_rate": (0.1, 0.1, 0.1)}, "learning_rate has 3 values"),
        ({"init": "random"}, "init must be one of"),
        ({"output": "first"}, "output must be one of"),
    ],
)
def test_bad_layer_options(small, deep, options, message):
    with pytest.raises(ValueError, match=message):
        deep(**options).fit(small[0])


def test_a_mirrored_layer_needs_room(small):
    with pytest.raises(ValueError, match=r"init='rbm'.*\[64, 8, 32\]"):
        DBNTransformer((8, 32), init="rbm").fit(small[0])


def test_dbn_is_its_rbms_in_a_row(small):
    X = small[0]
    dbn = DBNTransformer(
        (6, 4), output="last", learning_rate=(0.1, "auto"), n_iter=(2, 3)
    )
    lower, upper = dbn.fit(X).rbms_
    assert (lower.learning_rate_, lower.n_iter_, upper.n_iter_, dbn.n_iter_) == (
        0.1,
        2,
        3,
        3,
    )
    top = upper.transform(lower.transform(X))
    assert_allclose(dbn.transform(X), top)
    expected = lower.inverse_transform(upper.inverse_transform(top))
    assert_allclose(dbn.inverse_transform(top), expected)


@briefly_trained
@deep_models
def test_passing_up_in_blocks_changes_nothing(small, deep, monkeypatch):
    X = small[0].round()
    model = deep((6, 5, 4), n_iter=3, random_state=0)
    at_once = model.fit_transform(X)
    monkeypatch.setattr(rows, "MAX_KEPT_ENTRIES", 0)
    monkeypatch.setattr(rows, "BLOCK_ENTRIES", 2000)
    monkeypatch.setattr("skboltz._training.loop.passes.BLOCK_ENTRIES", 2000)
    assert_allclose(model.fit_transform(X), at_once, atol=1e-4)


@briefly_trained
def test_dbm_joint_training_moves_every_layer(small):
    pretrained, joint = (
        DBMTransformer((6, 5, 4), n_iter=5, n_joint_iter=count, random_state=0).fit(
            small[0]
        )
        for count in (0, 5)
    )
    assert [each.shape for each in joint.coefs_] == [(64, 6), (6, 5), (5, 4)]
    assert [len(each) for each in joint.intercepts_] == [64, 6, 5, 4]
    for before, after in zip(pretrained.coefs_, joint.coefs_, strict=True):
        assert not np.allclose(before, after)


def test_dbm_with_one_mean_field_step_or_one_layer(small):
    X = small[0]
    hasty = DBMTransformer((6, 4), n_iter=3, n_mean_field_steps=1).fit_transform(X)
    assert (hasty.std(axis=0) > 0).all()
    single = DBMTransformer(6, n_iter=3).fit(X)
    assert_allclose(
        single.transform(X), expit(X @ single.coefs_[0] + single.intercepts_[1])
    )


def test_tiny_data_gets_updates_in_proportion_to_its_values():
    X = np.random.default_rng(0).random((30, 3)).round()
    dbn = DBNTransformer((16, 8), learning_rate=0.1, random_state=0).fit(X)
    assert [rbm.n_iter_ for rbm in dbn.rbms_] == [120, 120]
