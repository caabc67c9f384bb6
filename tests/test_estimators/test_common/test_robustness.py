"""Any input and any options give a finite result or a clear error."""

import copy
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from estimators import (
    ESTIMATORS,
    can_temper,
    dense,
    feed,
    is_mixed,
    methods,
    name_of,
    set_training,
    size_for,
    size_option,
)
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

pytestmark = pytest.mark.usefixtures("short_runs")

OPTIONS = st.fixed_dictionaries(
    {"n_iter": st.integers(0, 2)},
    optional={
        "learning_rate": st.sampled_from([1e-9, 0.1, 1e3, 1e30]),
        "batch_size": st.integers(1, 20),
        "algorithm": st.sampled_from(["cd", "pt"]),
        "n_gibbs_steps": st.integers(1, 3),
        "optimizer": st.just("adam"),
        "momentum": st.just(0.9),
        "l1_decay": st.sampled_from([0.01, 1e6]),
        "center": st.booleans(),
        "early_stopping": st.booleans(),
    },
)
SHAPES = st.tuples(st.integers(1, 12), st.sampled_from([1, 2, 7, 17, 65]))
TABLES = st.one_of(
    arrays.arrays(
        st.sampled_from([bool, np.uint8, np.int64, np.float32, float]), SHAPES
    ),
    arrays.arrays(float, SHAPES, elements=st.floats(0, 1) | st.just(np.nan)),
    arrays.arrays(float, SHAPES, elements=st.floats(-1e150, 1e150)),
    arrays.arrays(
        np.float32,
        SHAPES,
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
    ),
)
CONTAINERS = [
    np.array,
    np.asfortranarray,
    np.ndarray.tolist,
    pd.DataFrame,
    sparse.coo_array,
]
# What a refusal may be about. Anything else has slipped past the checks.
CAUSES = "NaN|infinity|too large|learning_rate|early|missing values|Negative values"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.slow
@pytest.mark.parametrize("model", ESTIMATORS, ids=name_of)
@settings(
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(TABLES, st.sampled_from(CONTAINERS), OPTIONS, st.booleans())
def test_any_table_and_options(model, values, container, options, in_chunks):
    known = {name.removeprefix("estimator__") for name in model.get_params()}
    options = {name: value for name, value in options.items() if name in known}
    if options.get("algorithm") == "pt" and not can_temper(model):
        with pytest.raises(ValueError, match="algorithm must be one of 'cd', 'pcd'"):
            clone(model).set_params(algorithm="pt").fit([[0], [1]], [0, 1])
        del options["algorithm"]
    model = set_training(clone(model), **options)
    X = container(values)
    y = np.arange(len(values)) % 2
    kept, refusal = copy.deepcopy(X), ""
    try:
        feed(feed(model, X, y), X, y) if in_chunks else model.fit(X, y)
    except ValueError as error:
        refusal = str(error)
    if refusal:
        assert re.search(CAUSES, refusal)
    else:
        for method in methods(model):
            result = dense(method(X))
            if method.__name__.endswith("log_proba") and hasattr(
                model, "priors"
            ):  # A class may have no rows.
                result = result[:, model.class_count_ > 0]
            if method.__name__ == "gibbs" and is_mixed(
                model
            ):  # It may draw a missing value.
                result = np.nan_to_num(result.astype(float))
            assert np.isfinite(result).all(), method
    assert_array_equal(dense(X), dense(kept))


def test_a_model_too_large_for_memory_is_refused_at_once(model, small):
    name = size_option(model)
    set_training(model, **{name: size_for(model, 10**11)})
    tracemalloc.start()
    with pytest.raises(
        MemoryError,
        match=r"(64|16) (x 8 x 4 )?x 10{11}( x 10?| x 64)? units.*about [\d,.]+ GB",
    ):
        model.fit(*small)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


UNDER_A_CAP = """
import resource, numpy as np, skboltz
X = np.eye(1000)
skboltz.BernoulliRBM(8, n_iter=1).fit(X)
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 10**9, resource.RLIM_INFINITY))
print(skboltz.BernoulliRBM(500, n_iter=1).fit(X).n_iter_)
try:
    skboltz.BernoulliRBM(100_000).fit(X)
except ValueError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
@pytest.mark.slow
def test_a_cap_on_the_process_counts():
    printed = subprocess.check_output([sys.executable, "-c", UNDER_A_CAP], text=True)
    assert printed.startswith("1\nA model with layers of 1000 x 100000 units")
