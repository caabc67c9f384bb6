import joblib
import numpy as np
import pytest
from enumeration import all_states, assert_drawn_from
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, logsumexp, softmax
from sklearn import neural_network
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skboltz import BernoulliRBM, GaussianRBM, GenerativeBayesClassifier
from skboltz._estimators.bayes.semi_supervised import balancing_offsets
from skboltz._evaluation import annealing
from skboltz._machines.density import Density

IRIS = load_iris(return_X_y=True)


def bayes(estimator=None, **options):
    estimator = BernoulliRBM(4, n_iter=10) if estimator is None else estimator
    return GenerativeBayesClassifier(estimator, random_state=0, **options)


@pytest.mark.filterwarnings("ignore:X has values in")
@pytest.mark.parametrize(
    ("estimator", "tolerance"), [(None, 0.03), (KernelDensity(bandwidth=0.01), 1e-9)]
)
def test_four_row_example(estimator, tolerance):
    model = GenerativeBayesClassifier(estimator, random_state=0)
    model.fit([[1], [1], [2], [2]], [1, 1, 1, 2])
    assert_allclose(model.class_prior_, [0.75, 0.25])
    assert_allclose(
        model.predict_proba([[1], [2]]), [[1, 0], [0.5, 0.5]], atol=tolerance
    )


@pytest.mark.slow
def test_default_accuracy_on_digits(digits):
    model = GenerativeBayesClassifier(random_state=0)
    assert cross_val_score(model, *digits, cv=KFold(3)).mean() >= 0.98


def test_the_joint_is_normalised_and_samples_follow_it():
    rng = np.random.default_rng(0)
    y = rng.choice(2, 200, p=[0.3, 0.7])
    model = bayes().fit(rng.random((200, 3)) < 0.3 + 0.4 * y[:, None], y)
    joint = np.exp(model.predict_joint_log_proba(all_states(3)))
    assert_allclose(joint.sum(axis=0), model.class_prior_)
    assert_allclose(np.exp(model.score_samples(all_states(3))), joint.sum(axis=1))
    assert_drawn_from(np.column_stack(model.sample(4000)), joint.ravel())


def test_balancing_gives_each_class_its_share_from_far_away():
    rng, prior = np.random.default_rng(0), np.array([0.2, 0.0, 0.5, 0.3])
    scores = 20 * rng.normal(size=(500, 4)) + [300, -np.inf, 0, -200]
    weight = rng.random(500)
    offsets = balancing_offsets(log_softmax(scores, axis=1), prior, weight)
    shares = np.average(softmax(scores + offsets, axis=1), 0, weight)
    assert_allclose(shares, prior, atol=1e-3)


def test_em_with_annealed_densities_keeps_the_priors_shares():
    rng, y = np.random.default_rng(0), (np.arange(600) % 4 == 0).astype(int)
    X = rng.random((600, 40)) < 0.3 + 0.3 * y[:, None]
    model = bayes(BernoulliRBM(30, n_iter=5), unlabeled=-1, n_em_iter=2)
    model.set_params(priors=[0.75, 0.25]).fit(X, np.where(np.arange(600) < 40, y, -1))
    assert model.offsets_.any()
    assert_allclose(model.predict_proba(X[40:]).mean(axis=0), [0.75, 0.25], atol=1e-3)
    assert model.score(X, y) > 0.9


def test_gaussians_make_quadratic_discriminant_analysis():
    expected = QuadraticDiscriminantAnalysis().fit(*IRIS).predict_proba(IRIS[0])
    assert_allclose(
        bayes(GaussianMixture()).fit(*IRIS).predict_proba(IRIS[0]), expected, atol=0.01
    )


def test_grid_searches_outside_and_inside():
    grid = {"estimator__bandwidth": [0.3, 30]}
    search = GridSearchCV(bayes(KernelDensity()), grid, scoring="neg_log_loss").fit(
        *IRIS
    )
    assert search.best_params_ == {"estimator__bandwidth": 0.3}
    inner = bayes(GridSearchCV(KernelDensity(), {"bandwidth": [0.3, 30]})).fit(*IRIS)
    assert inner.score(*IRIS) > 0.95
    assert inner.sample(3)[0].shape == (3, 4)


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (neural_network.BernoulliRBM(), "pseudo-likelihood, not a normalised density"),
        (GridSearchCV(BernoulliRBM(), {}), "pseudo-likelihood"),
        (make_pipeline(StandardScaler(), KernelDensity()), "its own preprocessing"),
        (IsolationForest(), "outlier score"),
        (LogisticRegression(), "must be a density"),
        ("rbm", "must be a density"),
    ],
)
def test_what_is_no_density_is_refused(estimator, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        bayes(estimator).fit(*IRIS)


def test_one_map_serves_all_classes():
    X = np.random.default_rng(0).uniform(0, 5, (100, 8)) + np.repeat(
        [[0], [5]], 50, axis=0
    )
    y = np.repeat([0, 1], 50)
    with pytest.warns(UserWarning, match="X has values in") as seen:
        model = bayes().fit(X, y)
    assert len(seen) == 1
    assert model.score(X, y) == 1
    expected = model.estimators_[1].log_likelihood(X) + np.log(0.5)
    assert_allclose(model.predict_joint_log_proba(X)[:, 1], expected)


def test_given_priors_shift_the_joint():
    even = bayes(GaussianMixture()).fit(*IRIS).predict_joint_log_proba(IRIS[0])
    model = bayes(GaussianMixture(), priors=[0.9, 0.1, 0]).fit(*IRIS)
    joint = model.predict_joint_log_proba(IRIS[0])
    assert_allclose(joint[:, :2], even[:, :2] + np.log([2.7, 0.3]))
    assert 2 not in model.predict(IRIS[0])
    for priors in [0.5, 0.5], [0.5, 0.5, 0.5], [1, 1, -1]:
        with pytest.raises(ValueError, match="priors"):
            model.set_params(priors=priors).fit(*IRIS)


def test_a_row_that_no_class_can_produce_gets_the_priors():
    model = bayes(KernelDensity(kernel="tophat"), priors=[0.2, 0.5, 0.3]).fit(*IRIS)
    assert_allclose(model.predict_proba([[99] * 4]), [[0.2, 0.5, 0.3]])


def test_weights_reach_other_densities_or_are_refused():
    weight = (IRIS[1] == 0) * 2 + 1
    model = bayes(KernelDensity()).fit(*IRIS, sample_weight=weight)
    assert_allclose(model.class_prior_, [0.6, 0.2, 0.2])
    with pytest.raises(ValueError, match="GaussianMixture does not take sample_weight"):
        bayes(GaussianMixture()).fit(*IRIS, sample_weight=weight)


@pytest.mark.parametrize("labels", [["zero", "one"], [1, -1]])
def test_columns_follow_classes(labels):
    X, y = np.repeat([[0] * 5, [1] * 5], 10, axis=0), np.repeat(labels, 10)
    model = bayes().fit(X, y)
    assert_array_equal(model.classes_, labels[::-1])
    assert_array_equal(model.predict_proba(X[[0, -1]]).round(), [[0, 1], [1, 0]])
    rows, drawn = model.sample(y=labels)
    assert_array_equal(drawn, labels)
    assert_array_equal(model.predict(rows), labels)


def test_sampling_from_a_mixture_advances_and_checks_y():
    model = bayes(GaussianMixture(2)).fit(*IRIS)
    (first, y), (second, _) = model.sample(50, y=0), model.sample(50, y=0)
    assert_array_equal(model.predict(first), y)
    assert not np.allclose(first, second)
    with pytest.raises(ValueError, match=r"labels \[7\]"):
        model.sample(y=7)
    with pytest.raises(ValueError, match="n_samples is 3"):
        model.sample(3, y=[0, 1])


def test_chunks_need_not_hold_every_class(small):
    X, y = small
    model = bayes()
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    model.partial_fit(X[y < 2], y[y < 2], classes=range(10))
    assert set(model.predict(X)) == {0, 1}
    with pytest.raises(ValueError, match="No row of class 5"):
        model.sample(y=5)
    with pytest.raises(ValueError, match="not the same as on the first call"):
        model.partial_fit(X, y, classes=range(11))
    model.partial_fit(X[y >= 2], y[y >= 2])
    assert_allclose(model.class_prior_, np.bincount(y) / len(y))
    assert not hasattr(bayes(GaussianMixture()), "partial_fit")


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
@pytest.mark.usefixtures("short_runs")
@pytest.mark.versions
def test_parallel_fits_give_the_same_model(small, backend):
    with joblib.parallel_config(backend):
        serial, parallel = (
            bayes(n_jobs=n).fit(*small).predict_proba(small[0]) for n in (1, 2)
        )
    assert_array_equal(serial, parallel)


def test_calibration_lowers_the_held_out_log_loss(digits):
    X, y = digits
    model = GenerativeBayesClassifier(
        GaussianMixture(covariance_type="diag", reg_covar=1e-3)
    )
    plain, mended = (
        clone(model).set_params(calibrate=flag).fit(X[:1200], y[:1200])
        for flag in (False, True)
    )
    before, after = (
        log_loss(y[1200:], m.predict_proba(X[1200:])) for m in (plain, mended)
    )
    assert after < before / 2
    assert (mended.temperatures_ > 1).all()
    bayes = log_softmax(mended.predict_joint_log_proba(X), axis=1)
    expected = softmax(bayes / mended.temperatures_ + mended.offsets_, axis=1)
    assert_allclose(mended.predict_proba(X), expected)
    assert not hasattr(mended.set_params(calibrate=False).fit(X, y), "offsets_")


def test_calibration_undoes_a_wrong_log_z(monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    X = rng.random((4000, 6)) < np.where(y, 0.7, 0.3)[:, None]
    model = GenerativeBayesClassifier(BernoulliRBM(2, n_iter=3), random_state=0)
    exact = Density.normalizer

    def shifted(rbm, n_steps=None):
        found = exact(rbm, n_steps)
        return found._replace(
            estimate=found.estimate + 3 * (rbm.state.base_rates.mean() > 0.5)
        )

    right = model.fit(X, y).score(X, y)
    monkeypatch.setattr(Density, "normalizer", shifted)
    assert model.fit(X, y).score(X, y) < right - 0.05
    assert model.set_params(calibrate=True).fit(X, y).score(X, y) > right - 0.01


@pytest.mark.versions
def test_calibration_keeps_given_priors():
    X, y = np.ones((400, 1)), np.arange(400) % 2
    model = GenerativeBayesClassifier(
        BernoulliRBM(2, n_iter=1), priors=[0.9, 0.1], calibrate=True
    )
    assert_allclose(model.fit(X, y).predict_proba([[1]]), [[0.9, 0.1]], atol=0.02)


def test_calibration_that_cannot_work_is_refused(small):
    model = GenerativeBayesClassifier(calibrate=True)
    with pytest.raises(ValueError, match="partial_fit cannot calibrate"):
        model.partial_fit(*small, classes=range(10))
    with pytest.raises(ValueError, match="2 labelled rows"):
        model.fit(small[0][:2], [0, 1])


@pytest.mark.parametrize(
    "density",
    [GaussianMixture(reg_covar=1.0), KernelDensity(), GaussianRBM(2, n_iter=10)],
)
def test_em_moves_any_density_to_its_cluster(density):
    rng, y = np.random.default_rng(0), np.arange(300) % 2
    X = rng.normal(size=(300, 1)) + 6 * y[:, None]
    X[:4, 0] = -2, 3.5, -1.5, 4
    model = GenerativeBayesClassifier(density, unlabeled=-1, random_state=0)
    model.fit(X, np.where(np.arange(300) < 4, y, -1))
    assert model.score(X, y) > 0.96
    assert model.sample(200, y=1)[0].mean() == pytest.approx(6, abs=0.5)


@pytest.mark.parametrize("classes_differ", [True, False])
def test_fit_anneals_only_as_far_as_its_decisions_need(monkeypatch, classes_differ):
    lengths, estimate = [], annealing.estimate_partition

    def recorded(path, states, n_steps):
        lengths.append(n_steps)
        found = estimate(path, states, 100)
        return found._replace(stderr=0.2, pessimistic=found.estimate)

    monkeypatch.setattr(annealing, "estimate_partition", recorded)
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.random((200, 40)) < 0.2 + 0.6 * classes_differ * y[:, None]
    rbm = BernoulliRBM(30, n_iter=2, learning_rate=0.01)
    bayes = GenerativeBayesClassifier(rbm, random_state=0).fit(X, y)
    assert lengths[::2] == ([1000] if classes_differ else [1000, 4000, None])

    lengths.clear()
    joint = bayes.predict_joint_log_proba(X)
    assert_allclose(softmax(joint, axis=1), bayes.predict_proba(X))
    assert not lengths
    scores = bayes.score_samples(X)
    assert lengths == [None, None] * classes_differ
    each = np.array([density.log_likelihood(X) for density in bayes.estimators_])
    assert_allclose(scores, logsumexp(each, axis=0, b=0.5))
