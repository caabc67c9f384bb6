import importlib
import io
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler

from skboltz import (
    BernoulliRBM,
    BoltzmannMachine,
    DBMClassifier,
    DBMTransformer,
    DBNClassifier,
    DBNTransformer,
    GaussianRBM,
    GenerativeBayesClassifier,
    RBMClassifier,
    RBMImputer,
)
from skboltz.plotting import (
    ActivityDisplay,
    FilterDisplay,
    HistoryDisplay,
    ReconstructionDisplay,
    SampleDisplay,
)

pytestmark = pytest.mark.versions

matplotlib.use("agg")

X = (np.random.default_rng(0).random((60, 6)) < 0.4).astype(float)
# Each would raise, change or vanish if matplotlib interpreted it.
NAMES = ["$5 to $10", r"$\nonsense{$", "_hidden", "a^b", "100%", "plain"]
CLASSES = np.array(NAMES[:3])[np.arange(len(X)) % 3]
QUICK = {"n_iter": 3, "random_state": 0}

every_display = pytest.mark.parametrize(
    "draw",
    [
        FilterDisplay.from_estimator,
        SampleDisplay.from_estimator,
        HistoryDisplay.from_estimator,
        lambda model, **how: ReconstructionDisplay.from_estimator(model, X, **how),
        lambda model, **how: ActivityDisplay.from_estimator(model, X, **how),
    ],
    ids=["filters", "samples", "history", "reconstructions", "activity"],
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def rbm():
    return BernoulliRBM(5, **QUICK).fit(X)


@pytest.fixture(scope="module")
def dbn():
    return DBNTransformer((5, 4, 3), output="last", **QUICK).fit(X)


@pytest.fixture(scope="module")
def bayes():
    model = GenerativeBayesClassifier(BernoulliRBM(2, n_iter=3), random_state=0)
    return model.fit(pd.DataFrame(X, columns=NAMES), CLASSES)


def picture(display):
    return display.im_.get_array().filled(np.nan)


def tick_names(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def plain_texts(display):
    """Render the figure, and list the texts that it took literally."""
    display.figure_.savefig(io.BytesIO(), dpi=30)
    texts = display.figure_.findobj(Text)
    return {text.get_text() for text in texts if not text.get_parse_math()}


def test_missing_matplotlib_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "skboltz.plotting")
    with pytest.raises(ImportError, match="pip install matplotlib"):
        importlib.import_module("skboltz.plotting")


@every_display
def test_draws_on_given_axes_or_in_a_new_figure(draw, rbm):
    figure = Figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    display = draw(rbm, ax=ax)
    assert (display.ax_, display.figure_) == (ax, figure)
    assert ax.has_data()
    assert not pyplot.get_fignums()

    assert display.plot() is display
    assert display.figure_ is pyplot.gcf()
    assert display.ax_.has_data()
    with pytest.raises(TypeError, match="one matplotlib Axes"):
        display.plot(figure.subplots(2))


@every_display
def test_refuses_unfitted_and_foreign_models(draw):
    with pytest.raises(NotFittedError):
        draw(make_pipeline(MinMaxScaler(), BernoulliRBM()))
    with pytest.raises(TypeError, match="fitted skboltz estimator"):
        draw(LogisticRegression())
    assert not pyplot.get_fignums()


def test_finds_the_model_in_a_pipeline_a_search_and_a_frozen_estimator():
    frame = pd.DataFrame(7 * X, columns=NAMES)
    steps = MinMaxScaler(), "passthrough", BernoulliRBM(5, **QUICK)
    pipeline = make_pipeline(make_pipeline(*steps), LogisticRegression())
    search = GridSearchCV(pipeline, {}, cv=2).fit(frame, CLASSES)
    rbm = search.best_estimator_[0][-1]

    activity = ActivityDisplay.from_estimator(FrozenEstimator(search), frame)
    assert_allclose(activity.activities, rbm.transform(X))
    display = ReconstructionDisplay.from_estimator(search, frame)
    assert_allclose(display.inputs, X[:10])
    assert tick_names(display.ax_.xaxis) == NAMES


def test_a_step_without_names_leaves_the_columns_numbered():
    pipeline = make_pipeline(FunctionTransformer(np.array), BernoulliRBM(2, **QUICK))
    display = FilterDisplay.from_estimator(pipeline.fit(pd.DataFrame(X, columns=NAMES)))
    assert display.ax_.get_xlabel() == "Feature"


def test_errors_point_to_the_inner_model(bayes):
    with pytest.raises(TypeError, match=r"no hidden units.*one of its estimators_"):
        FilterDisplay.from_estimator(bayes)
    with pytest.raises(TypeError, match="no reconstructions"):
        ReconstructionDisplay.from_estimator(bayes, X)
    imputer = RBMImputer(BernoulliRBM(2, **QUICK)).fit(X)
    with pytest.raises(TypeError, match=r"no samples.*Pass its estimator_"):
        SampleDisplay.from_estimator(imputer)


def test_filters_are_the_weights_each_on_its_own_scale():
    weights = np.array([[4.0, -2, 0], [0, 0, 0], [0.1, 0, -0.2], [1, 1, 1]])
    rbm = BernoulliRBM.from_parameters(weights, np.zeros(3), np.zeros(4))
    display = FilterDisplay.from_estimator(rbm, n_filters=3)
    assert_array_equal(display.filters, weights[:3])
    assert not np.shares_memory(display.filters, rbm.components_)
    assert_allclose(picture(display), [[1, -0.5, 0], [0, 0, 0], [0.5, 0, -1]])
    assert display.im_.get_clim() == (-1, 1)


def test_chosen_units_are_drawn_in_order_under_their_own_numbers(rbm, dbn):
    display = FilterDisplay.from_estimator(rbm, units=[4, 0, 2], n_filters=1)
    assert_array_equal(display.filters, rbm.components_[[4, 0, 2]])
    assert [name for name in tick_names(display.ax_.yaxis) if name] == ["4", "0", "2"]
    texts = [each.get_text() for each in display.plot(kind="bars").ax_.texts]
    assert texts[-3:] == ["Unit 4", "Unit 0", "Unit 2"]

    whole = FilterDisplay.from_estimator(dbn, layer=2).filters
    one = FilterDisplay.from_estimator(dbn, layer=2, units=3).filters
    assert_allclose(one, whole[[3]], atol=1e-6)


def test_filters_of_higher_layers_are_projected_to_the_input(dbn):
    first, second, third = (rbm.components_ for rbm in dbn.rbms_)
    filters = FilterDisplay.from_estimator(dbn, layer=3).filters
    assert_allclose(filters, third @ second @ first)
    dbm = DBMTransformer((5, 4), **QUICK).fit(X)
    filters = FilterDisplay.from_estimator(dbm, layer=2).filters
    assert_allclose(filters, (dbm.coefs_[0] @ dbm.coefs_[1]).T)


def test_filters_after_up_down_are_those_that_transform_uses():
    dbn = DBNTransformer((5, 4), fine_tune="up-down", **QUICK).fit(X)
    filters = FilterDisplay.from_estimator(dbn, layer=2).filters
    assert_allclose(filters, dbn.rbms_[1].components_ @ dbn.recognition_coefs_[0].T)


def test_a_fine_tuned_network_shows_its_tuned_hidden_layers():
    model = DBNClassifier(DBNTransformer((5, 4), n_iter=2), **QUICK)
    model.set_output(transform="pandas").fit(X, CLASSES)
    assert_array_equal(FilterDisplay.from_estimator(model).filters, model.coefs_[0].T)
    with pytest.raises(ValueError, match="top hidden layer of this DBNClassifier is 2"):
        FilterDisplay.from_estimator(model, layer=3)
    first = ActivityDisplay.from_estimator(model, X).activities
    assert_allclose(first, expit(X @ model.coefs_[0] + model.intercepts_[0]))
    assert HistoryDisplay.from_estimator(model).ax_.get_ylabel() == "Loss"


def test_activity_of_a_tuned_dbm_includes_the_top_down_input():
    model = DBMClassifier(DBMTransformer((5, 4), n_iter=2), **QUICK).fit(X, CLASSES)
    first, top = (
        ActivityDisplay.from_estimator(model, X, layer=layer).activities
        for layer in (1, 2)
    )
    assert_allclose(top, model.transform(X))
    assert_allclose(top, expit(first @ model.coefs_[1] + model.intercepts_[1]))


def test_an_rbm_classifier_has_filters_samples_and_activity():
    model = RBMClassifier(4, **QUICK).fit(X, CLASSES)
    assert_array_equal(FilterDisplay.from_estimator(model).filters, model.components_)
    display = SampleDisplay.from_estimator(model, n_samples=3)
    assert_array_equal(display.labels, model.classes_)
    display = ActivityDisplay.from_estimator(model, X)
    assert_array_equal(display.activities, model.transform(X))


def test_filters_of_an_unrestricted_machine():
    machine = BoltzmannMachine(2, **QUICK).fit(X)
    filters = FilterDisplay.from_estimator(machine).filters
    assert_array_equal(filters, machine.weights_[6:, :6])
    with pytest.raises(ValueError, match="couplings are in weights_"):
        FilterDisplay.from_estimator(machine.set_params(n_components=0).fit(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layer": 0}, "layer"),
        ({"layer": 2}, "top hidden layer of this BernoulliRBM is 1"),
        ({"n_filters": 2.5}, "n_filters must be an integer"),
        ({"units": [5]}, "units must list integers from 0 to 4"),
        ({"units": [-1]}, "units must list"),
        ({"units": []}, "units must list"),
        ({"units": [True, False]}, "units must list"),
        ({"image_shape": 6}, r"must be \(height, width\)"),
        ({"image_shape": (1, 3, 2)}, r"must be \(height, width\)"),
        ({"image_shape": (-2, -3)}, "image_shape"),
        ({"image_shape": (3, 3)}, "holds 9 values, but there are 6"),
        ({"feature_names": "abcdef"}, "feature_names has shape"),
        ({"feature_names": NAMES[1:]}, "there are 6 columns"),
    ],
)
def test_bad_options_are_named_and_open_no_figure(rbm, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FilterDisplay.from_estimator(rbm, **options)
    assert not pyplot.get_fignums()


def test_samples_are_the_models_own(rbm):
    display = SampleDisplay.from_estimator(rbm, n_samples=7, random_state=1)
    assert_array_equal(picture(display), rbm.sample(7, random_state=1))


def test_a_classifier_shows_every_class_under_its_plain_name(bayes):
    display = SampleDisplay.from_estimator(bayes, n_samples=5)
    assert_array_equal(display.labels, np.repeat(bayes.classes_, 2))
    assert tick_names(display.ax_.yaxis) == list(bayes.classes_)
    assert_array_equal(display.ax_.get_yticks(), [0.5, 2.5, 4.5])
    assert set(NAMES) <= plain_texts(display)
    assert set(bayes.classes_) <= plain_texts(display.plot(image_shape=(2, 3)))


def test_tiles_keep_each_image_whole_and_labels_start_new_lines():
    rows = np.arange(18).reshape(3, 6)
    display = SampleDisplay(rows, labels=["a", "b", "b"]).plot(image_shape=(2, 3))
    mosaic = picture(display)
    assert_array_equal(mosaic[1:3, 1:4].ravel(), rows[0])
    assert_array_equal(mosaic[4:6, 1:4].ravel(), rows[1])
    assert_array_equal(mosaic[4:6, 5:8].ravel(), rows[2])
    assert np.isfinite(mosaic).sum() == rows.size
    assert display.im_.get_clim() == (0, 17)
    assert_array_equal(display.ax_.get_yticks(), [1.5, 4.5])


@pytest.mark.parametrize(
    ("n_tiles", "grid"), [(1, (1, 1)), (40, (4, 10)), (37, (4, 10)), (100, (5, 20))]
)
def test_tiles_form_a_wide_block(n_tiles, grid):
    mosaic = picture(SampleDisplay(np.ones((n_tiles, 1))).plot(image_shape=(1, 1)))
    assert mosaic[1::2, 1::2].shape == grid
    assert np.nansum(mosaic) == n_tiles


def test_colour_images_are_scaled_together():
    display = SampleDisplay([[0, 100, 200, 50, np.nan, 50]]).plot(image_shape=(1, 2, 3))
    mosaic = picture(display)
    assert_allclose(mosaic[1, 1], [0, 0.5, 1])
    assert_array_equal(mosaic[1, 2], mosaic[0, 0])


def test_a_heat_map_scales_each_measurement_to_its_own_range():
    rows = [[1000, -1, 5, np.nan], [3000, np.nan, 5, np.nan], [1500, 1, 5, np.nan]]
    expected = [[0, 0, 0, np.nan], [1, np.nan, 0, np.nan], [0.25, 1, 0, np.nan]]
    assert_allclose(picture(SampleDisplay(rows, labels=[*"abc"]).plot()), expected)
    assert_allclose(picture(SampleDisplay([[0.2], [0.4]]).plot()), [[0.2], [0.4]])


def test_names_that_would_overlap_are_left_out():
    display = SampleDisplay(np.eye(65), feature_names=["name"] * 65).plot()
    assert "name" not in tick_names(display.ax_.xaxis)


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist, sparse.coo_matrix])
def test_reconstructions_lie_under_their_inputs(dbn, container):
    display = ReconstructionDisplay.from_estimator(dbn, container(X), n_samples=3)
    expected = dbn.inverse_transform(dbn.transform(X[:3]))
    assert_allclose(picture(display), np.vstack([X[:3], expected]), atol=1e-6)
    assert tick_names(display.ax_.yaxis) == ["Input", "Reconstruction"]


def test_reconstructions_of_measurements_are_in_their_units():
    frame = pd.DataFrame(1000 + X, columns=NAMES)
    rbm = GaussianRBM(3, **QUICK).set_output(transform="pandas").fit(frame)
    display = ReconstructionDisplay.from_estimator(rbm, frame)
    assert_allclose(display.reconstructions, frame[:10], atol=3)
    assert set(NAMES) <= plain_texts(display)


def test_a_category_has_one_shade_in_inputs_and_reconstructions():
    inputs = pd.DataFrame({"pet": ["dog", "cat", None], "kg": [20, 4, 12]})
    others = inputs.assign(pet=["cat", "cat", "eel"])
    pets, kilos = picture(ReconstructionDisplay(inputs, others).plot()).T
    assert pets[1] == pets[3] == pets[4]
    assert set(pets[[0, 1, 5]]) == {0, 0.5, 1}
    assert np.isnan(pets[2])
    assert_allclose(kilos, [1, 0, 0.5] * 2)


def test_bad_arrays_are_named(rbm):
    with pytest.raises(ValueError, match="labels has shape"):
        SampleDisplay(X, labels=[1, 2]).plot()
    with pytest.raises(ValueError, match="reconstructions has shape"):
        ReconstructionDisplay(X, X[1:]).plot()
    with pytest.raises(TypeError, match="X must be a table"):
        ReconstructionDisplay.from_estimator(rbm, None)
    with pytest.raises(ValueError, match="must be probabilities"):
        ActivityDisplay(2 * X).plot()
    with pytest.raises(TypeError, match="list of dicts"):
        HistoryDisplay(pd.DataFrame(rbm.history_)).plot()


def test_history_draws_the_chosen_metric(rbm):
    for metric, key in [("auto", "pseudo_likelihood"), ("learning_rate",) * 2]:
        display = HistoryDisplay.from_estimator(rbm, metric=metric)
        expected = [[each["epoch"], each[key]] for each in rbm.history_]
        assert_array_equal(display.lines_[0].get_xydata(), expected)
        assert display.ax_.get_legend() is None
    with pytest.raises(ValueError, match=r"metric must be one of.*'hidden_activity'"):
        display.plot(metric="loss")
    with pytest.raises(ValueError, match="no stages"):
        display.plot(stage="layer 1")


def test_history_gathers_each_stage_and_follows_the_last():
    history = [
        {"stage": "one", "epoch": 1, "reconstruction_error": 5},
        {"stage": "two", "epoch": 1, "reconstruction_error": 4, "loss": 9},
        {"stage": "one", "epoch": 2, "reconstruction_error": 3},
        {"stage": "two", "epoch": 2, "reconstruction_error": 2, "loss": 8},
    ]

    def curves(**options):
        lines = HistoryDisplay(history).plot(**options).lines_
        return {line.get_label(): list(line.get_ydata()) for line in lines}

    assert curves() == {"two": [9, 8]}
    assert curves(stage="one") == {"one": [5, 3]}
    assert curves(metric="reconstruction_error") == {"one": [5, 3], "two": [4, 2]}
    with pytest.raises(ValueError, match="stage must be one of 'one', 'two'"):
        curves(stage="three")


def test_a_single_epoch_is_visible():
    (line,) = HistoryDisplay([{"epoch": 1, "loss": 2}]).plot().lines_
    assert line.get_marker() == "o"


def test_history_of_a_bayes_classifier_names_the_classes(bayes):
    display = HistoryDisplay.from_estimator(bayes)
    assert len(display.lines_) == 3
    assert {f"class {label}" for label in bayes.classes_} <= plain_texts(display)
    foreign = GenerativeBayesClassifier(GaussianMixture()).fit(X, CLASSES)
    with pytest.raises(ValueError, match="history is empty"):
        HistoryDisplay.from_estimator(foreign)


def test_activity_finds_dead_and_saturated_units():
    weights = np.zeros((5, 6))
    weights[[1, 4], 0] = 20
    biases = np.array([9, -10, -9, 0, -40.0])
    rbm = BernoulliRBM.from_parameters(weights, np.zeros(6), biases)
    display = ActivityDisplay.from_estimator(rbm, X)
    assert_array_equal(display.dead_, [2, 4])
    assert_array_equal(display.saturated_, [0])
    means = expit(X @ weights.T + biases).mean(axis=0)
    assert_allclose(display.line_.get_ydata(), np.sort(means), atol=1e-6)
    marks = {line.get_label(): set(line.get_xdata()) for line in display.ax_.lines}
    assert (marks["Dead: 2"], marks["Saturated: 1"]) == ({0, 1}, {4})


def test_activity_reaches_a_layer_that_transform_leaves_out(dbn):
    display = ActivityDisplay.from_estimator(dbn, X, layer=2)
    expected = dbn.rbms_[1].transform(dbn.rbms_[0].transform(X))
    assert_allclose(display.activities, expected)
    assert dbn.output == "last"
