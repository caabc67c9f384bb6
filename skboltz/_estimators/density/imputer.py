"""The imputer of missing values."""

from dataclasses import KW_ONLY, asdict, dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import MissingIndicator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._checks import check_flag
from ..._data.codecs import Codec, Standard
from ..._data.codecs.choice import choose_visible
from ..._data.containers.column_types import ColumnTypes
from ..._data.containers.entry import Tables, as_matrix, is_kept, of_numbers, opened
from ..._data.containers.series import is_frame
from ..._data.containers.table import Table, is_table
from ..._data.rows import Rows
from ..._data.storage import Block, Matrix, MatrixLike
from ..._data.tables.output import in_library, with_fills, with_flags
from ..._inference.ratings import Ratings
from ..._machines.imputation import fill_missing, fill_ratings
from ..._machines.streams import Seed, new_streams
from ..._messages import warn
from ..._recipes import imputer
from ..._recipes.base import START_ANEW
from ..._training.stages import Job, run
from ..._training.stages.on_ratings import TrainedRatings
from ..common.base import Call, Estimator
from ..common.lazy import lazy_on_dask
from ..common.parts import new_part, resumed_part, trained_part
from ..common.transformer import model_of, recipe_of, tables_of
from ..common.validation import check_table, spellings_of
from .autoregressive_rbm import AutoregressiveRBM
from .base import DensityModel
from .restricted import RBMS, RestrictedModel


@dataclass(eq=False, repr=False)
class RBMImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):  # type: ignore[misc]
    """Fills NaN from a model's conditional distribution, given the rest of the row.

    It learns from the incomplete rows themselves. Observed values never change, not
    even words such as "NA" or "<0.5". A missing identifier stays missing.

    Parameters
    ----------
    estimator : AutoregressiveRBM, BernoulliRBM, GaussianRBM or MixedRBM, default=None
        The model, which is cloned. None is an `AutoregressiveRBM` where
        ``visible="auto"`` would choose mixed units, and otherwise the RBM of the units
        that it would choose. The first chunk of `partial_fit` settles that. But `fit`
        gives ratings, which are mostly missing and have 3 to 21 values in all, a model
        with linear hidden units, whose work grows with the observed cells.
    sample_posterior : bool, default=False
        Whether to fill with random draws, new in each call, for multiple imputation.
        By default the fill is the conditional mean; mixed units give the likeliest
        category, and a mean that the column can hold. An RBM finds it exactly for up to
        10 missing flags in a row, and otherwise from chains with fixed random numbers.
    keep_empty_features : bool, default=False
        Whether columns with no observed value in training are kept, and filled with
        0. By default `transform` drops them, with a warning.
    add_indicator : bool, default=False
        Whether `transform` adds a flag for each column that had missing values in
        training, or in the first chunk, to say where it has filled one.
    column_types : dict, default=None
        What some columns of a table hold, as on `MixedRBM`.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted RBM.
    device : str, default="cpu"
        As on `BernoulliRBM`. Any other than "cpu" overrides that of ``estimator``.
        Only training runs there.
    verbose : int or bool, default=0
        Whether to show the progress of training.
    random_state : int, RandomState or Generator, default=None
        Seeds the draws and the RBM. With None, a seed that ``estimator`` has is kept.

    Attributes
    ----------
    estimator_ : AutoregressiveRBM, BernoulliRBM, GaussianRBM or MixedRBM
        The fitted model, over all input columns. For ratings it is None.
    indicator_ : MissingIndicator or None
        With ``add_indicator``, its ``features_`` are the columns that get a flag.
    column_types_ : dict
        What each column holds, as on `MixedRBM`.
    n_observed_ : ndarray of shape (n_features,)
        How many values each column has had in training.
    n_iter_ : int
        The RBM's epochs.
    history_ : list of dict
        The RBM's history.
    stages_ : list of dict
        The stages of the last call, each with the values that "auto" took.
    visible_ : str
        The kind of visible units, if the model is one of this package's.
    random_state_ : RandomState
        The stream of the draws.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the input had any.

    Examples
    --------
    >>> from numpy import nan
    >>> from skboltz import RBMImputer
    >>> X = [[0, 0, 0], [1, 1, 1], [1, nan, 1], [nan, 0, 0]] * 50
    >>> RBMImputer(random_state=0).fit_transform(X)[2:4].round()
    array([[1., 1., 1.],
           [0., 0., 0.]])
    """

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    sample_posterior: bool = False
    keep_empty_features: bool = False
    add_indicator: bool = False
    column_types: ColumnTypes = None
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None

    # The fields of `Ratings`, which then stands in the place of ``estimator_``.
    _ratings = cast(dict[str, Any] | None, None)
    # What `set_output` has chosen, which scikit-learn has no public way to ask for.
    _output = cast(str | None, None)

    @property
    def visible_(self) -> str:
        check_is_fitted(self)
        return "gaussian" if self._ratings else self.estimator_.visible_

    @lazy_on_dask
    def transform(self, X: MatrixLike) -> Any:
        """Fill the missing values. An empty row's means are the columns' means.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        X_filled : {ndarray, CSR matrix, DataFrame} of shape (n_samples, n_features_out)
            A copy of X. A DataFrame keeps its library, dtypes, index and names, and an
            array of numbers comes back as floats.
        """
        check_is_fitted(self)
        checked = check_table(self, X)
        rng = self._sampling_stream(None) if self._draws() else None
        empty = self.n_observed_ == 0
        if self._ratings:
            filled = fill_ratings(Ratings(**self._ratings), checked, empty, rng)
        else:
            filled, checked = fill_missing(
                model_of(self.estimator_), checked, empty, rng
            )
        if not (kept := self._kept_columns()).all():
            warn(
                "Skipping features without any observed values: "
                f"{super().get_feature_names_out()[~kept]}. Set "
                "keep_empty_features=True to keep them."
            )
        flags, names = np.zeros((checked.shape[0], 0), bool), self._flag_names()
        if len(names):
            flags = _missing(checked)[:, self.indicator_.features_]
        filled = with_flags(self._like(X, checked, filled), kept, flags, names)
        return in_library(filled, self._output or get_config()["transform_output"])

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose the container that `transform` returns.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            A DataFrame of another library is converted with its dtypes. None leaves
            the choice as it is.

        Returns
        -------
        self : RBMImputer
        """
        super().set_output(transform=transform)
        self._output = transform or self._output
        return self

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Get the names of the columns that `transform` keeps, and of any flags.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names for the input columns; they must match those seen in `fit`.

        Returns
        -------
        feature_names_out : ndarray of str objects
        """
        names: Array = super().get_feature_names_out(input_features)
        return np.append(names[self._kept_columns()], self._flag_names(input_features))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            {"indicator_": None} | state if "history_" in state else state
        )

    def __sklearn_clone__(self) -> Self:
        new: Self = super().__sklearn_clone__()
        return new.set_output(transform=self._output) if self._output else new

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __skboltz_tables__(self, *, fitted: bool) -> Tables:
        if fitted:
            return "none" if self._ratings else tables_of(self.estimator_, fitted=True)
        return "words" if self.estimator is None else tables_of(self.estimator)

    def _fitted_codec(self) -> Codec | None:
        return None if self._ratings else model_of(self.estimator_).codec

    def _like(self, X: MatrixLike, checked: Matrix, cells: Block) -> Any:
        """Put the fills into X. Numbers under names that it lacks become an array."""
        has_names = is_frame(X) and all(
            isinstance(x.name, str) for x in Table(X).columns
        )
        as_array = has_names and not hasattr(self, "feature_names_in_")
        if not isinstance(checked, Table):
            table = opened(X, "all", type(self).__name__)
            if not isinstance(table, Table) or sparse.issparse(cells):
                return cells
            checked = of_numbers(table, spellings_of(self))
            as_array |= not is_frame(X)
        return with_fills(checked, cells, as_array=as_array)

    def _flag_names(self, input_features: ArrayLike | None = None) -> Array:
        if self.indicator_ is None:
            return np.zeros(0, object)
        names = super().get_feature_names_out(input_features)
        found: Array = self.indicator_.get_feature_names_out(names)
        return found

    def _draws(self) -> bool:
        return check_flag(self.sample_posterior, "sample_posterior")

    def _keeps_empty(self) -> bool:
        return check_flag(self.keep_empty_features, "keep_empty_features")

    def _kept_columns(self) -> Array:
        return (self.n_observed_ > 0) | self._keeps_empty()

    def _learn(self, call: Call) -> None:
        self._draws(), self._keeps_empty()  # Check the options before the work.
        if not check_flag(self.add_indicator, "add_indicator"):
            self.indicator_: Any = None
        elif not call.resume or self.indicator_ is None:
            row = np.where(np.ravel(_missing(call.X).sum(axis=0)), np.nan, 0)
            self.indicator_ = MissingIndicator(error_on_new=False).fit([row])
        if call.resume and self._ratings:
            if self.estimator is not None:
                raise ValueError(f"estimator has changed its kind. {START_ANEW}")
            return self._learn_ratings(call)
        if self.estimator is None and not (call.resume or call.streaming):
            numbers = call.X
            if is_table(numbers) and not is_kept(numbers, "words"):
                numbers = as_matrix(numbers, spellings_of(self), type(self).__name__)
            if not is_table(numbers) and imputer.are_ratings(numbers, call.weight):
                return self._learn_ratings(replace(call, X=numbers))
        self.__dict__.pop("_ratings", None)
        return self._learn_density(call)

    def _learn_ratings(self, call: Call) -> None:
        rows = Rows(call.X, n_columns := call.X.shape[1], weight=call.weight)
        stream, rng = new_streams(self.random_state)
        stream = self.random_state_ if call.resume else stream
        codec, how = Standard.identity(n_columns), (call.journal, call.streaming)
        job, before = Job(rows, codec, np.float64, *how, stream, rng), None
        if call.resume and self._ratings:
            before = TrainedRatings(ratings=Ratings(**self._ratings), **job.fields())
        model = run(imputer.ratings_stages(call.streaming), before, job)
        self._ratings, self.random_state_ = asdict(model.ratings), stream
        self.estimator_: Any = None
        counts = rows.observed_counts()
        self.n_observed_: Array = counts + (self.n_observed_ if before else 0)
        self.history_, self.stages_ = model.history, model.stages
        self.n_iter_ = len(self.history_)

    def _learn_density(self, call: Call) -> None:
        X, resume, is_default = call.X, call.resume, self.estimator is None
        if resume:
            rbm = resumed_part(self, self.estimator_, self.estimator)
        else:
            self.random_state_, rng = new_streams(self.random_state)
            rbm = new_part(self, self._template(call), rng)
        before, work = model_of(rbm) if resume else None, (call.journal, call.streaming)
        job = recipe_of(rbm).job(
            before, X, call.weight, *work, allow_missing=True, chosen=is_default
        )

        table = Rows(job.rows.table, X.shape[1], weight=call.weight)
        counts = table.observed_counts()
        self.n_observed_ = counts + (self.n_observed_ if resume else 0)
        if job.codec.unseen is not None:  # Mixed units cannot add such a column later.
            self.n_observed_ = np.where(job.codec.unseen, 0, self.n_observed_)
        if sparse.issparse(X) and counts.min() == len(table) and not resume:
            _warn_if_absent_looks_missing(X)
        if job.codec.reads_tables and counts.min() == len(table):
            counts = job.rows.observed_counts()  # 9999-12-31 has no weekday to learn.
        share = float(max(counts.mean(), 0.5 / X.shape[1]) / len(table))
        job = replace(job, rows=replace(job.rows, observed_share=share))
        if is_default and not (resume or job.codec.reads_tables):
            rbm.set_params(**imputer.rbm_options(job))
        recipe = imputer.for_missing(recipe_of(rbm), job)
        self.estimator_ = trained_part(rbm, recipe, before, job, X)
        self.n_iter_, self.history_ = self.estimator_.n_iter_, self.estimator_.history_
        self.stages_ = self.estimator_.stages_

    def _template(self, call: Call) -> DensityModel:
        if self.estimator is None:
            kind = choose_visible(call.X, call.weight, allow_missing=True)
            return (
                AutoregressiveRBM(n_bins=imputer.N_BINS)
                if kind.reads_tables
                else RBMS[kind.name]()
            )
        if not isinstance(self.estimator, RestrictedModel | AutoregressiveRBM):
            raise TypeError(
                "estimator must be skboltz's AutoregressiveRBM, BernoulliRBM, "
                f"GaussianRBM or MixedRBM; got {self.estimator!r}."
            )
        return self.estimator


def _missing(X: Any) -> Any:
    return X.is_missing if isinstance(X, Table) else X != X


def _warn_if_absent_looks_missing(X: sparse.csr_array) -> None:
    """Ratings are often stored so. Flags are not: their absent entries mean 0."""
    if X.nnz < X.shape[0] * X.shape[1] / 2 and X.data.max(initial=0) > 1:
        warn(
            "X is sparse and holds no NaN. Its absent entries count as zeros that were "
            "observed, so they will not be filled. If they are missing, as in sparse "
            "ratings, mark them: X = X.toarray().astype(float); X[X == 0] = np.nan."
        )
