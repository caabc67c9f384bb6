import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.utils import estimator_checks

from skboltz import DBNAutoencoder, top_features


def small_model(n_components, **options):
    usual = {"hidden_layer_sizes": (32, 16), "n_pretrain_iter": 1, "n_iter": 30}
    return DBNAutoencoder(n_components, random_state=0, **usual | options)


def round_trip(model, X):
    return model.inverse_transform(model.transform(X))


def helix(n_rows, seed):
    t = np.random.default_rng(seed).uniform(0, 5, n_rows)
    X = np.c_[np.cos(t), np.sin(t), t]
    return (X - X.mean(axis=0)) / X.std(axis=0)


def test_it_starts_as_pca():
    X = helix(200, 0)
    model = small_model(2, n_iter=0, early_stopping=False).fit(X)
    assert_allclose(round_trip(model, X), round_trip(PCA(2).fit(X), X), atol=1e-4)


def test_one_code_follows_a_curve_that_pca_cannot():
    train, test = np.split(helix(700, 0), [600])
    model = small_model(1)
    ours, pca = (
        np.square(round_trip(each.fit(train), test) - test).sum(axis=1)
        for each in (model, PCA(1))
    )
    assert ours.mean() < pca.mean() / 10
    assert_allclose(model.reconstruction_error(test), ours, rtol=0.15)
    assert model.score(test) == pytest.approx(-model.reconstruction_error(test).mean())
    assert model.reconstruction_error([[0, 0, 1.5]])[0] > 10 * ours.mean()
    stages = [each["stage"] for each in model.stages_]
    assert stages == ["layer 1", "layer 2", "fine-tuning"]


def test_as_many_codes_as_columns_keep_every_digit():
    X = np.random.default_rng(0).lognormal(size=(100, 3)) * [1, 1e-4, 1e6]
    for width in 3, 5:
        model = small_model(width, n_iter=3).fit(X)
        assert (abs(round_trip(model, X) - X) < 1e-4 * X.std(axis=0)).all()


def test_a_table_comes_back_as_a_table():
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=300)
    table = pd.DataFrame(
        {
            "kind": pd.Categorical(np.array(["cat", "dog", "eel"])[kinds]),
            "legs": np.array([4, 4, 0])[kinds],
            "is_wet": kinds == 2,
            "born": pd.Timestamp("2020-01-01") + pd.to_timedelta(400 * kinds, "D"),
            "fur": np.where(kinds == 2, np.nan, 1.5 + kinds),
            "kilos": 3 * kinds + rng.normal(5, 1, 300),
        }
    )
    found = round_trip(model := small_model(3).fit(table), table)
    assert model.visible_ == "mixed"
    assert found.dtypes.equals(table.dtypes)
    pd.testing.assert_frame_equal(found.iloc[:, :3], table.iloc[:, :3])
    assert (found.born - table.born).abs().max() < pd.Timedelta(days=40)
    assert_allclose(found.iloc[:, 4:], table.iloc[:, 4:], atol=0.4)
    names = {"legs", "is_wet", "born", "fur", "kilos", "fur_missing", "kind_cat"}
    assert names < set(top_features(model, 9)["feature"])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sentinel", [-9999.9, 9999])
def test_a_sentinel_does_not_crush_its_column(sentinel, dtype):
    X = np.random.default_rng(0).normal(size=(200, 3)).astype(dtype)
    X[::10, 0] = sentinel
    model = small_model(4, n_iter=0).fit(X)
    assert_allclose(round_trip(model, X), X, atol=1e-3)
    assert model._linear["moments"][3, 0] < 2


def test_pixels_share_one_scale(small):
    X = 16 * small[0]
    model = small_model(4, n_iter=0, early_stopping=False).fit(X)
    ours, pca = (np.mean((round_trip(m, X) - X) ** 2) for m in (model, PCA(4).fit(X)))
    assert ours == pytest.approx(pca, rel=0.01)


def test_word_counts_are_coded_by_topic():
    rng, topics = np.random.default_rng(0), np.arange(200) % 2
    X = sparse.csr_array(rng.poisson(0.1 + 2 * (np.arange(20) % 2 == topics[:, None])))
    found = round_trip(small_model(1, visible="counts", n_iter=10).fit(X), X)
    assert_array_equal(found[:, 1::2].sum(axis=1) > found[:, ::2].sum(axis=1), topics)


@pytest.mark.filterwarnings("ignore:X has values in")
def test_chunks_refine_the_scales():
    X = helix(600, 0) * [1, 100, 1e-3]
    X[:20, 1] *= 0.5
    model = small_model(3)
    for chunk in np.split(X, 30):
        model.partial_fit(chunk)
    assert_allclose(model._linear["moments"][3], X.var(axis=0))
    assert [each["stage"] for each in model.stages_] == ["fine-tuning"]


def test_bad_codes_and_changed_layers_are_named():
    model = small_model(2, n_iter=1, warm_start=True).fit(X := helix(50, 0))
    with pytest.raises(ValueError, match="expects the 2"):
        model.inverse_transform(X)
    with pytest.raises(ValueError, match="NaN"):
        model.inverse_transform([[0, np.nan]])
    with pytest.raises(ValueError, match="hidden_layer_sizes is now 8"):
        model.set_params(hidden_layer_sizes=8).fit(X)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks(
    [DBNAutoencoder(n_pretrain_iter=1, n_iter=1)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "minibatches differ"
        for kind in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore:X has values in", "ignore:Can't check dok")
def test_estimator_checks_with_the_units_that_it_chooses(estimator, check):
    check(estimator)
