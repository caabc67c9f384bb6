"""The detector of odd rows and their odd cells."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._backend import Array
from .._checks import check_count, check_finite
from .._data.codecs import Mixed, Use
from .._data.containers.column_types import ColumnTypes
from .._data.containers.entry import Tables
from .._data.containers.libraries import Native
from .._data.containers.series import is_frame
from .._data.containers.table import is_table, shaped_like
from .._data.folds import N_FOLDS, training_weights
from .._data.listing import cell_list
from .._data.rows import Rows
from .._data.storage import Matrix
from .._data.tables.learning import sampled
from .._machines.outliers.detector import Blend, Detector, Fold, threshold
from .._machines.streams import Seed, new_streams
from .._recipes.detector import detector_options, for_detecting
from .common.base import Call, Estimator
from .common.lazy import lazy_on_dask
from .common.parts import new_part, trained_part
from .common.transformer import model_of, recipe_of, tables_of
from .common.validation import check_table
from .density.autoregressive_rbm import AutoregressiveRBM
from .density.base import DensityModel

# So many training rows give a fold's marginals and neighbourhoods, and its median.
_N_SAMPLED = 8192, 256
# So many give the threshold. By default, cells are listed from these odds of an error.
_N_RANKED, _LISTED_ODDS = 20_000, 100


class Explanation(NamedTuple):
    """Two tables shaped like X; see `RBMOutlierDetector.explain`."""

    surprise: Native
    expected: Native


@dataclass(eq=False, repr=False)
class RBMOutlierDetector(OutlierMixin, Estimator):  # type: ignore[misc]
    """Finds the odd rows of a raw table, and says which of their cells are odd.

    It reads what `MixedRBM` reads. A row's values put it in one of four folds, and
    it is scored by the model that was trained on the other three. So no row looks
    normal for having been trained on, and the training rows may hold outliers.

    Parameters
    ----------
    estimator : estimator, default=None
        Any of this package's densities, which is cloned for each fold. None is a small
        `AutoregressiveRBM`. With that kind, a row is odd by its density, by its oddest
        cell or by its distance from others. With any other, only the density counts.
    contamination : float or "auto", default="auto"
        The share of the training rows to flag, in (0, 0.5]. "auto" flags the scores
        that lie far out in the tail of the others, about 1% of clean rows.
    column_types : dict, default=None
        What some columns of a table hold, as on `MixedRBM`.
    device : str, default="cpu"
        As on `BernoulliRBM`. Any other than "cpu" overrides that of ``estimator``.
    verbose : int or bool, default=0
        Whether to show the progress of training.
    random_state : int, RandomState or Generator, default=None
        Seeds the models. With None, a seed that ``estimator`` has is kept.

    Attributes
    ----------
    offset_ : float
        The score under which a row is an outlier.
    estimators_ : list of estimator
        The model of each fold.
    history_, stages_ : list of dict
        Theirs, with ``stage`` set to "fold 1", "fold 2" and so on.
    column_types_ : dict
        What each column holds, as on `MixedRBM`.
    visible_ : str
        The kind of their visible units.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the input had any.

    Examples
    --------
    >>> import pandas as pd
    >>> from skboltz import RBMOutlierDetector
    >>> X = pd.DataFrame({"pet": ["cat", "dog"] * 60, "kg": [4, 20, 5, 30] * 30})
    >>> detector = RBMOutlierDetector(random_state=0).fit(X)
    >>> new = pd.DataFrame({"pet": ["dog"], "kg": [2000]})
    >>> detector.predict(new), detector.explain(new).surprise.idxmax(axis=1).item()
    (array([-1]), 'kg')
    >>> detector.odd_cells(new, n=1)[["column", "value"]]
      column  value
    0     kg   2000
    """

    estimator: DensityModel | None = None
    _: KW_ONLY
    contamination: float | str = "auto"
    column_types: ColumnTypes = None
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None

    # The threshold needs all rows, so every fit starts anew.
    warm_start = False
    partial_fit = available_if(lambda _: False)(Estimator.partial_fit)

    @property
    def visible_(self) -> str:
        check_is_fitted(self)
        return self.estimators_[0].visible_

    @lazy_on_dask
    def score_samples(self, X: Native) -> Array:
        """Score each row: about 0 for a typical one, and the lower the odder.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
        """
        X, detector = self._checked(X), detector_of(self)
        return detector.blend.scores(detector.terms(X, np.arange(X.shape[0])))

    @lazy_on_dask
    def decision_function(self, X: Native) -> Array:
        """Compute `score_samples` less ``offset_``, which is negative for an outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        decisions : ndarray of shape (n_samples,)
        """
        return self.score_samples(X) - self.offset_

    @lazy_on_dask
    def predict(self, X: Native) -> Array:
        """Mark each row with -1 if it is an outlier, and otherwise with 1.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to judge.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Native) -> Explanation:
        """Judge each cell, given the rest of its row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to explain.

        Returns
        -------
        explanation : Explanation
            A named tuple of two tables, with the container, index and names of X.
            ``surprise`` is ``log(1 + odds)``, for the odds that the cell is an error
            rather than a true value. It is under 1 for most cells.
            ``expected`` has the likeliest category or the mean number.
        """
        checked, coding = self._checked(X), self._fitted_codec()
        surprises, expected = detector_of(self).explained(checked)
        return Explanation(
            shaped_like(X, surprises),
            shaped_like(X, expected, coding.fields, coding.library),
        )

    def odd_cells(self, X: Native, n: int | None = None) -> Native:
        """List the cells to check, oddest first.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to search.
        n : int, default=None
            How many cells to list. None lists those that are over 100 times likelier as
            errors than as true values.

        Returns
        -------
        cells : DataFrame or structured ndarray
            A table in the library of X. ``row`` is the index label or else the
            position, ``column`` the name or position, and ``value`` the cell as it was
            given. ``expected`` and ``surprise`` are as in `explain`.
        """
        count = None if n is None else check_count(n, "n")
        checked, detector = self._checked(X), detector_of(self)
        if not is_frame(X):
            X = checked.source if is_table(checked) else checked
            X = X.toarray() if sparse.issparse(X) else X
        surprises, expected = detector.explained(checked)
        count = count or int(np.sum(surprises > math.log1p(_LISTED_ODDS)))
        oddest = np.argsort(-surprises, axis=None, kind="stable")[:count]
        coding = detector.coding
        expected = shaped_like(X, expected, coding.fields, coding.library)
        return cell_list(X, oddest, expected, surprises)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_centres" in state:  # In format 4 a score had one term.
            state = {"_folds": [[]] * N_FOLDS, "_blend": []} | state
        super().__setstate__(state)

    def __skboltz_tables__(self, *, fitted: bool) -> Tables:
        if fitted:
            return tables_of(self.estimators_[0], fitted=True)
        is_density = isinstance(self.estimator, DensityModel)
        return tables_of(self.estimator) if is_density else "all"

    def _fitted_codec(self) -> Mixed:
        return Mixed(**self._codec)

    def _checked(self, X: Native) -> Matrix:
        check_is_fitted(self)
        return check_table(self, X)

    def _learn(self, call: Call) -> None:
        X, share = call.X, self._share()
        weight = np.ones(X.shape[0]) if call.weight is None else call.weight
        template = self._template(int(np.count_nonzero(weight)))
        coding = Mixed.learn(X, call.weight, Use(training=True))[0]
        rng = new_streams(self.random_state)[1]
        self.estimators_: list[DensityModel] = []
        self._codec, folds = coding.saved(), []
        for fold, own in enumerate(training_weights(coding, X, weight)):
            inner = new_part(self, template, rng)
            journal = call.journal.for_stage(f"fold {fold + 1}")
            recipe = for_detecting(recipe_of(inner))
            with warnings.catch_warnings():  # The coding of all rows has said it once.
                warnings.filterwarnings("ignore", "Column ")
                job = recipe.job(None, X, own, journal)
            self.estimators_.append(trained_part(inner, recipe, None, job, X))
            rows = Rows(job.rows.table, X.shape[1])
            some, few = (rows.read(sampled(X, own, n), float) for n in _N_SAMPLED)
            folds.append(Fold.learn(model_of(self.estimators_[-1]), coding, some, few))
        self._centres = np.array([each.centre for each in folds])
        self._folds, self.history_ = [x.statistics for x in folds], call.journal.history
        self.stages_ = [
            stage | {"stage": f"fold {fold + 1}"}
            for fold, each in enumerate(self.estimators_)
            for stage in each.stages_
        ]

        index = np.random.default_rng(0).permutation(np.flatnonzero(weight))[:_N_RANKED]
        terms = Detector(coding, folds, Blend()).terms(X, index)
        blend = Blend()
        if folds[0].statistics:
            blend = Blend.learn(terms, weight[index], X.shape[1])
        self._blend = list(blend)
        self.offset_ = threshold(terms, blend.scores(terms), weight[index], share)

    def _share(self) -> float | None:
        if isinstance(self.contamination, str) and self.contamination == "auto":
            return None
        if not 0 < (share := check_finite(self.contamination, "contamination")) <= 0.5:
            raise ValueError(
                f"contamination must be 'auto' or in (0, 0.5]; got {share}."
            )
        return share

    def _template(self, n_rows: int) -> DensityModel:
        if self.estimator is None:
            default = AutoregressiveRBM().set_params(**detector_options(n_rows))
            return default
        if not isinstance(self.estimator, DensityModel):
            raise TypeError(
                "estimator must be one of skboltz's densities, such as "
                f"AutoregressiveRBM or GaussianRBM; got {self.estimator!r}."
            )
        return self.estimator


def detector_of(estimator: RBMOutlierDetector) -> Detector:
    state = vars(estimator)
    models = map(model_of, estimator.estimators_)
    folds = list(map(Fold, models, state["_centres"], state["_folds"]))
    return Detector(Mixed(**state["_codec"]), folds, Blend(*state["_blend"]))
