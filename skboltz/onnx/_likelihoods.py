"""``log p(x) + log Z`` as a graph, for the models that find it without draws."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from .._data.codecs import Mixed
from .._evaluation.bounds import MAX_LISTED_UNITS
from .._machines.autoregressive import Autoregressive
from .._machines.belief import Belief
from .._machines.density import EnergyBased
from ._chains import Chain
from ._coding import encode
from ._loops import loop, places_of, with_rows
from ._recording import Recorder, softmax
from ._tables import by_part, states_of, table_units, units_of
from ._tensors import Tensor, Value, apply


def log_numerator(model: Autoregressive | EnergyBased, X: Value) -> Value:
    """Score rows of cells by their states, as `log_density` does."""
    codec = model.codec
    if isinstance(model, Autoregressive):
        states = states_of(model.codec, by_part(model.codec, X, hides_differences=True))
        # A column that has never had a value has only the missing state.
        counts = np.array([(x.n_used, x.n_values) for x in model.codec.parts]).T
        states = np.where(counts[0] > 0, states, counts[1])
        return Chain(model).log_likelihood(states, model.orders)
    below = model.hidden_sizes[:-1] or [0]
    if (n_units := below[0 if isinstance(model, Belief) else -1]) > MAX_LISTED_UNITS:
        raise NotImplementedError(
            f"its density draws the states of a layer of {n_units} units at random, "
            f"and lists them only for up to {MAX_LISTED_UNITS}. Use an RBM as estimator"
        )
    score = model.numerator(Recorder())
    if not isinstance(codec, Mixed):
        return score(encode(codec, X))
    visible = table_units(codec, X, leaves_unknown=True)
    return _with_missing_summed_out(score, codec, visible, model.bottom.base_rates)


def _with_missing_summed_out(
    score: Callable[[Value], Value], codec: Mixed, visible: Value, means: Value
) -> Value:
    """As `sum_out_missing`. The loop visits only the columns that have any."""
    groups = codec.units.groups
    missing = np.isnan(visible[:, groups.edges[:-1]])
    columns = places_of(missing.any(axis=0))

    def sum_out(index: Value, before: Value) -> Value:
        """A row has its units, its entropy so far, and its score."""
        column = columns[index]
        picks, is_own = places_of(missing[:, column]), column == groups.owners
        rows, entropy = before[picks][:, :-2], before[picks][:, -2]
        chosen = apply("Range", 0, Tensor(groups.sizes)[column], 1, like=[0])
        states = units_of(groups, chosen[:, None]).astype(float)
        whole = np.where(is_own, states, rows[:, None])
        shape = apply("Shape", whole, like=whole.shape)[:2]
        scores = apply("Reshape", score(whole.reshape(1, -1)), shape, like=[[0.0]])
        chances = softmax(scores)
        entropy = entropy + entr(chances).sum(axis=1)
        total = np.vecdot(chances, scores) + entropy
        rows = np.where(is_own, chances @ states, rows)
        return with_rows(before, picks, np.column_stack([rows, entropy, total]))

    rows = np.where(np.isnan(visible), means, visible)
    start = np.column_stack([rows, np.zeros(1), score(rows)])
    return loop(apply("Size", columns, like=0), sum_out, start)[:, -1]
