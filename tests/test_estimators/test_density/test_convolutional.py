import tracemalloc

import dask.array as da
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from skboltz import BernoulliRBM, ConvolutionalRBM, RBMClassifier, top_features
from skboltz._backend import Backend, Windows
from skboltz.plotting import FilterDisplay

RBM = ConvolutionalRBM(4, n_iter=1, random_state=0)
COLOUR = np.random.default_rng(0).integers(256, size=(30, 10, 12, 3), dtype=np.uint8)


def fitted(X, **options):
    return clone(RBM).set_params(**options).fit(X)


def test_pooling_is_a_weighted_mean_over_patches():
    rng, windows = np.random.default_rng(0), Windows((4, 5, 2), (2, 2), (1, 2))
    image, filters = rng.normal(size=(4, 5, 2)), rng.normal(size=(10, 3))
    filters[:8] -= filters[:8].mean(axis=0)
    active = np.zeros((3, 4, 3))
    for y, x in np.ndindex(3, 4):
        patch = image[y : y + 2, x : x + 2].ravel()
        inputs = np.r_[patch / np.sqrt(patch.var() + 0.1), patch.mean(), 1]
        active[y, x] = np.maximum(inputs @ filters, 0)
    shares = np.array([[4, 3, 1, 0], [0, 1, 3, 4]]) / 8
    out = np.zeros((1, 6))
    Backend().pool(out, image.reshape(1, -1), filters, windows, 0.1)
    assert_allclose(out**2, (shares @ active.mean(axis=0)).reshape(1, -1))


@pytest.mark.versions
def test_any_form_of_the_images_gives_the_same_features(small):
    images = (16 * small[0]).reshape(-1, 8, 8)
    expected = fitted(images).transform(images)
    assert expected.shape == (120, 4 * 5 * 5)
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
        ((10, 12, 3), None, (10, 12, 3), (5, 6, 3)),
        ((360,), (10, 12, 3), (10, 12, 3), (5, 6, 3)),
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
    assert features.shape[1] == len(set(names)) == 4 * np.prod(rbm.pool_grid_)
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
        (COLOUR, {"pool_grid": (2, 9)}, "pool_grid is 2 x 9"),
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
    with pytest.warns(UserWarning, match="Scale X as the training"):
        rbm.transform(COLOUR / 255)
    with pytest.raises(ValueError, match="has changed"):
        rbm.set_params(patch_size=3).partial_fit(COLOUR)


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
