"""The restricted Boltzmann machine for tables."""

from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from ..._data.containers.column_types import ColumnTypes
from ..._recipes.rbm import RBMRecipe
from ..common.table_options import TableOptions
from .restricted import RestrictedModel


@dataclass(eq=False, repr=False, kw_only=True)
class MixedRBM(TableOptions, RestrictedModel):
    """Restricted Boltzmann machine for a raw table of numbers, categories and dates.

    It takes a pandas, polars or pyarrow table, or an array, as it comes. A category is
    a one-of-K unit. A number is one of a few bins, which are running sums of units, so
    that neighbours share their strength; a value that many rows have keeps a bin of its
    own. A date also has its month, weekday and hour. If a column had missing values
    in training, NaN is one more state.

    `sample`, `gibbs` and `inverse_transform` return the kind of table that `fit` got.
    Likelihoods are densities in the input's units, and `score_samples` is
    `log_likelihood`.

    The first four options are the ones most often changed.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units. They find patterns that span several columns.
    column_types : dict, default=None
        From a column's name or position to what it holds: "number", "category", "date",
        "duration" or "identifier". For text it may be the spelling instead: "1,234.5",
        "1.234,5", "%H:%M", "%M:%S", or a ``strptime`` format such as "%d/%m/%y". The
        other columns are read by their dtypes and values.
    n_bins : int, default=16
        The most bins for a column of numbers. More bins keep finer detail.
    max_categories : int, default=50
        The most states for a column of categories. If it has more, the last state
        holds all the infrequent ones.
    categorical_features : array-like of {str, int, bool} or "from_dtype" or None, \
default="from_dtype"
        The columns whose numbers are codes of categories: their names, their indices or
        a mask. "from_dtype" means those with a categorical dtype. Text that is
        neither numbers nor times is always categories.
    passthrough : bool, default=True
        Whether `transform` puts the coded input after the hidden units: one-hot
        categories, and for a number its scaled value and a ramp at each bin's edge.
        All of it is then centred, and the hidden units scaled, for a linear model.
    learning_rate, batch_size, n_iter, algorithm, n_gibbs_steps, n_temperatures, \
optimizer, momentum, schedule, l1_decay, l2_decay, sparsity_target, sparsity_cost, \
dropout, center, shuffle, early_stopping, validation_fraction, n_iter_no_change, \
balance, warm_start, device, verbose, random_state
        As on `BernoulliRBM`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_visible)
        The weights.
    visible_names_ : ndarray of shape (n_visible,)
        What each visible unit stands for, such as "city_Oslo" or "age_at_least_30".
    intercept_hidden_, intercept_visible_ : ndarray
        The biases.
    column_types_ : dict
        Each column's type or spelling. As ``column_types`` it gives the same model.
    is_categorical_ : ndarray of shape (n_features,)
        Whether each column was read as categories.
    categories_ : list of {list, None}
        For each such column, the categories that have a unit of their own.
    bin_edges_ : list of {ndarray, None}
        For each other column, the values between its bins; times are in seconds.
    input_range_ : ndarray of shape (2, n_features)
        The least and greatest value of those columns, and NaN for categories.
    history_ : list of dict
        As on `BernoulliRBM`, but without ``pseudo_likelihood``.
    h_samples_, learning_rate_, batch_size_, n_iter_, random_state_, n_features_in_, \
feature_names_in_, stages_, visible_
        As on `BernoulliRBM`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skboltz import MixedRBM
    >>> X = pd.DataFrame({"pet": ["cat", "dog", "dog"] * 50, "kg": [4, 20, None] * 50})
    >>> rbm = MixedRBM(8, random_state=0).fit(X)
    >>> list(rbm.get_feature_names_out()[8:])
    ['pet_cat', 'pet_dog', 'kg', 'kg_at_least_20', 'kg_missing']
    >>> rbm.sample(20).dtypes.equals(X.dtypes)
    True
    """

    column_types: ColumnTypes = None
    categorical_features: ArrayLike | None = "from_dtype"
    n_bins: int = 16
    max_categories: int = 50
    passthrough: bool = True

    _visible = "mixed"

    def __skboltz_recipe__(self) -> RBMRecipe:
        recipe = super().__skboltz_recipe__()
        return replace(recipe, codec_options=self._table_options())
