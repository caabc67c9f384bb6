import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skboltz import (
    BernoulliRBM,
    ConvolutionalDBN,
    ConvolutionalRBM,
    RBMClassifier,
    top_features,
)
from skboltz._backend import Backend, Windows
from skboltz._data.decorrelation import Decorrelation
from skboltz.plotting import FilterDisplay

RBM = ConvolutionalRBM(4, n_iter=1, random_state=0)
COLOUR = np.random.default_rng(0).integers(256, size=(30, 10, 12, 3), dtype=np.uint8)


def fitted(X, **options):
    return clone(RBM).set_params(**options).fit(X)


def test_pooling_is_a_weighted_mean_over_patches():
    rng, windows = np.random.default_rng(0), Windows((4, 5, 2), (2, 2), (1, 2))
    image, filters = rng.normal(size=(4, 5, 2)), rng.normal(size=(11, 3))
    filters[:8] -= filters[:8].mean(axis=0)
    active = np.zeros((3, 4, 6))
    for y, x in np.ndindex(3, 4):
        patch = image[y : y + 2, x : x + 2].ravel()
        inputs = np.r_[patch / np.sqrt(patch.var() + 0.1), patch.mean(), 1]
        active[y, x] = np.maximum(
            np.outer([1, -1], inputs @ filters[:-1]) - filters[-1], 0
        ).ravel()
    shares = np.array([[4, 3, 1, 0], [0, 1, 3, 4]]) / 8
    out = np.zeros((1, 12))
    Backend().pool(out, image.reshape(1, -1), filters, windows, 0.1)
    assert_allclose(out**2, (shares @ active.mean(axis=0)).reshape(1, -1))


@pytest.mark.versions
def test_any_form_of_the_images_gives_the_same_features(small):
    images = (16 * small[0]).reshape(-1, 8, 8)
    expected = fitted(images).transform(images)
    assert expected.shape == (120, 2 * 4 * 5 * 5)
    for form in (
        images.reshape(-1, 64),
        images[..., None],
        images.astype(np.uint8),
        images / 16 - 1000,
        list(images),
        np.asfortranarray(images),
        da.from_array(images, (50, 4, 8)),
    ):
        assert_allclose((rbm := fitted(form)).transform(form), expected, atol=2e-3)
        assert rbm.image_shape_[:2] == (8, 8)
    assert isinstance(rbm.transform(form), da.Array)
    assert rbm.transform(images.astype(np.uint8)).dtype == np.float32


def test_what_may_be_signals_is_not_taken_for_images():
    with pytest.raises(ValueError, match=r"image_shape=120 for signals"):
        fitted(COLOUR.reshape(-1, 120, 3))


@pytest.mark.parametrize(
    ("shape", "option", "found", "filters"),
    [
        ((10, 12, 3), None, (10, 12, 3), (4, 4, 3)),
        ((360,), (10, 12, 3), (10, 12, 3), (4, 4, 3)),
        ((360,), None, (360,), (16, 1)),
        ((360,), 360, (360,), (16, 1)),
        ((120, 3), 120, (120,), (16, 3)),
        ((120, 3), (120, 3), (120, 3), (6, 2, 1)),
    ],
)
def test_shapes(shape, option, found, filters):
    rbm = fitted(X := COLOUR.reshape(-1, *shape), image_shape=option)
    assert (rbm.image_shape_, rbm.filters_.shape[1:]) == (found, filters)
    features, names = rbm.transform(X), rbm.get_feature_names_out()
    assert features.shape[1] == len(set(names)) == 2 * 4 * np.prod(rbm.pool_grid_)
    assert_array_equal(rbm.transform(COLOUR.reshape(30, -1)), features)
    assert len(top_features(rbm, 2)["feature"]) == 8

    display = FilterDisplay.from_estimator(rbm)
    assert display.plot().im_.get_array().ndim == 2 + (found[-1:] == (3,) == found[2:])
    assert_allclose(np.sort(display.filters), np.sort(rbm.filters_.reshape(4, -1)))
    pyplot.close("all")


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        (COLOUR, {"image_shape": (12, 10, 3)}, "image_shape is"),
        (COLOUR.reshape(30, -1), {"image_shape": (10, 12)}, "image_shape is"),
        (COLOUR, {"image_shape": "big"}, "image_shape must"),
        (COLOUR, {"patch_size": 11}, "patch_size is 11 x 11.*10 x 12"),
        (COLOUR, {"patch_size": 0}, "patch_size"),
        (COLOUR, {"pool_grid": (2, 10)}, "pool_grid is 2 x 10"),
        (np.moveaxis(COLOUR, -1, 1), {}, "channels must come last"),
        (COLOUR[..., None], {}, "stack of images has shape"),
        ([COLOUR[0], COLOUR[1, 1:]], {}, "different shapes"),
    ],
)
def test_bad_shapes_are_named(X, options, message):
    with pytest.raises(ValueError, match=message):
        fitted(X, **options)


def test_later_images_and_options_must_fit():
    rbm = fitted(COLOUR)
    with pytest.raises(ValueError, match=r"shape \(12, 10, 3\).*fitted on"):
        rbm.transform(COLOUR.swapaxes(1, 2))
    with pytest.raises(ValueError, match="has changed"):
        rbm.set_params(patch_size=3).partial_fit(COLOUR)


@pytest.mark.parametrize("n_images", [1, 9, 30])
def test_other_units_are_noticed_in_any_number_of_images(n_images):
    rbm, images = fitted(COLOUR), COLOUR[:n_images]
    for other in images / 255, images * 257.0, images + 1e4:
        with pytest.warns(UserWarning, match="Scale X as the training"):
            rbm.transform(other)
    for plain in 120 + images // 50, 0 * images:  # Fog and darkness are no units.
        rbm.transform(plain)


def test_every_option_changes_the_features():
    base = {
        "algorithm": "pt",
        "n_iter": 6,
        "n_iter_no_change": 1,
        "learning_rate": 0.05,
    }
    changes = {
        "learning_rate": 0.01,
        "batch_size": 7,
        "n_iter": 2,
        "algorithm": "cd",
        "n_gibbs_steps": 2,
        "n_temperatures": 3,
        "optimizer": "adam",
        "momentum": 0.5,
        "schedule": "cosine",
        "l1_decay": 0.01,
        "l2_decay": 0.1,
        "sparsity_target": 0.2,
        "sparsity_cost": 0.1,
        "center": False,
        "shuffle": False,
        "random_state": 1,
    }
    X = COLOUR[:4].cumsum(axis=1)
    cases = [(base, {name: value}) for name, value in changes.items()]
    stops = base | {"algorithm": "cd", "early_stopping": True, "n_iter": 12}
    cases += [
        ({}, {"dropout": 0.5}),
        (stops, {"early_stopping": False}),
        (stops, {"validation_fraction": 0.5}),
        (stops, {"n_iter_no_change": 9}),
    ]
    for options, change in cases:
        one, other = (fitted(X, **o).transform(X) for o in (options, options | change))
        assert not np.allclose(one, other, atol=1e-4), change
    others = {"n_components", "image_shape", "patch_size", "pool_grid"}
    others |= {"warm_start", "device", "verbose"}
    assert {name for _, each in cases for name in each} | others == {*RBM.get_params()}


def test_a_hidden_bias_sets_its_threshold():
    rbm = fitted(COLOUR, pool_grid=1)
    usual = rbm.transform(COLOUR)
    rbm.intercept_hidden_[0] *= 2
    assert (rbm.transform(COLOUR) < usual)[:, [0, 4]].all()


def test_chunks_are_decorrelated_as_all_at_once():
    rng = np.random.default_rng(0)
    pooled = np.float32(rng.normal(size=(200, 3, 6)) @ rng.normal(size=(6, 6)))
    pooled[120:] += 2
    whole = Decorrelation.learn(pooled, None)
    merged = Decorrelation.learn(pooled[120:], Decorrelation.learn(pooled[:120], None))
    assert_allclose(merged.means, whole.means)
    assert_allclose(merged.axes @ merged.change, whole.axes @ whole.change, atol=1e-4)
    cells = (pooled - whole.means) * merged.scale
    assert (cells + cells @ merged.axes @ merged.change).var(0).sum() == pytest.approx(
        30
    )


def test_a_saved_model_does_not_grow_with_its_images():
    images = np.random.default_rng(0).integers(256, size=(2, 150, 150), dtype=np.uint8)
    for model in fitted(images), ConvolutionalDBN((4, 4), n_iter=1).fit(images):
        saved = pickle.dumps(model)
        assert len(saved) < 150 * 150 * 8
        assert_array_equal(pickle.loads(saved).input_range_, model.input_range_)


@pytest.mark.parametrize(
    ("shape", "option"), [((10, 12, 3), None), ((120, 3), 120), ((360,), None)]
)
def test_a_dbn_adds_features_to_its_first_layer(shape, option):
    dbn = ConvolutionalDBN((4, 6), image_shape=option, n_iter=(2, 1), random_state=0)
    features = dbn.fit_transform(X := COLOUR.reshape(-1, *shape))
    first = dbn.rbms_[0].transform(X)
    assert_allclose(features[:, : first.shape[1]], first, atol=1e-5)
    assert features[:, first.shape[1] :].var(axis=0).sum() == pytest.approx(
        30, rel=0.01
    )
    assert len(set(dbn.get_feature_names_out())) == features.shape[1]
    assert [each["stage"] for each in dbn.history_] == ["layer 1"] * 2 + ["layer 2"]
    assert len(FilterDisplay.from_estimator(dbn).filters) == 4
    pyplot.close("all")
    with pytest.raises(ValueError, match="For one layer, use"):
        dbn.set_params(hidden_layer_sizes=4).fit(X)


def test_flattened_colour_is_pointed_out():
    with pytest.warns(UserWarning, match=r"image_shape=\(10, 10, 3\)"):
        fitted(COLOUR[:, :, :10].reshape(30, -1))


@pytest.mark.parametrize("model", [BernoulliRBM(), RBMClassifier()])
def test_other_estimators_point_here(model):
    with pytest.raises(ValueError, match="ConvolutionalRBM"):
        model.fit(COLOUR, np.arange(30) % 2)


def test_it_finds_a_wave_wherever_it_is():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    phases = (1 + y[:, None]) * np.arange(50) / 2 + rng.uniform(0, 7, (200, 1))
    X = rng.normal(np.sin(phases), 0.5)
    model = make_pipeline(clone(RBM).set_params(n_components=16), LogisticRegression())
    assert model.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95


@pytest.mark.slow
def test_large_images_need_no_feature_map():
    X = np.random.default_rng(0).integers(256, size=(20, 256, 256, 3), dtype=np.uint8)
    rbm = fitted(X, n_components=64)
    tracemalloc.start()
    features, peak = rbm.transform(X), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(features).all()
    assert peak < 3 * 251 * 251 * 64 * 4
