"""What a network for each column is for: rare groups, fine detail and wide tables."""

import numpy as np
import pandas as pd

from skboltz import AutoregressiveRBM, RBMImputer
from skboltz._estimators.common.transformer import model_of


def test_a_rare_class_keeps_its_own_amounts_among_columns_of_noise():
    rng, is_rare = np.random.default_rng(0), np.arange(2000) % 50 == 0
    X = pd.DataFrame(rng.normal(size=(2000, 3)), columns=list("abc"))
    X = X.assign(amount=rng.lognormal(3 + 3 * is_rare, 0.4), is_rare=is_rare)
    drawn = AutoregressiveRBM(random_state=0).fit(X).sample(4000)
    medians = drawn.groupby("is_rare").amount.median()
    np.testing.assert_allclose(np.log(medians), [3, 6], atol=0.35)


def test_a_number_stays_in_the_narrow_cluster_of_its_row():
    rng = np.random.default_rng(0)
    centres, site = rng.uniform(0, 50, 20), rng.integers(20, size=2000)
    X = pd.DataFrame({"place": rng.normal(centres[site], 0.08), "site": site})
    model = AutoregressiveRBM(column_types={"site": "category"}, random_state=0)
    drawn = model.fit(X).sample(2000)
    assert np.mean(abs(drawn.place - centres[drawn.site]) > 0.5) < 0.03


def test_a_network_of_a_wide_table_reads_few_columns_but_the_right_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(340, 120))
    X[:, 7] = X[:, 111] ** 2 + rng.normal(0, 0.1, 340)
    holed = np.where(np.arange(120) == 7, np.nan, X[140:])
    imputer = RBMImputer(random_state=0).fit(X[:140])
    errors = imputer.transform(holed)[:, 7] - X[140:, 7]
    assert np.mean(errors**2) < 0.5 * X[:, 7].var()
    read = model_of(imputer.estimator_).network.columns_read
    assert max(len(set(each)) for each in read) < 30


def test_a_relation_that_shows_only_jointly_is_also_learned_backwards():
    a, b = np.random.default_rng(1).integers(3, size=(2, 600))
    X = pd.DataFrame({"a": a, "b": b, "sum": (a + b) % 3}).astype("category")
    model = AutoregressiveRBM(random_state=0).fit(X)
    assert np.mean(model.sample(300, given={"b": 1, "sum": 0}).a == 2) > 0.85
