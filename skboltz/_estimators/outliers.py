"""The detector of odd rows and their odd cells."""

import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from .._backend import Array
from .._checks import check_finite
from .._data.codecs import Mixed
from .._data.containers.column_types import ColumnTypes
from .._data.containers.entry import Tables
from .._data.containers.libraries import Native
from .._data.containers.table import shaped_like
from .._data.folds import N_FOLDS, hashes, training_weights
from .._data.rows import Rows, blocks
from .._data.storage import Matrix
from .._data.tables.learning import sampled
from .._machines.density import Density
from .._machines.streams import Seed, new_streams
from .._machines.surprise import oddness, surprise
from .._recipes.autoregressive import DETECTOR_OPTIONS, smooth_options
from .common.base import Call, Estimator
from .common.lazy import lazy_on_dask
from .common.parts import new_part, trained_part
from .common.transformer import model_of, recipe_of, tables_of
from .common.validation import check_table
from .density.autoregressive_rbm import AutoregressiveRBM
from .density.base import DensityModel

# So many training rows give a median, and so many a threshold.
_N_CENTRING, _N_RANKED = 1024, 20_000
# Tukey's fence, in ranges between the quartiles.
_FENCE = 1.5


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
        `AutoregressiveRBM`. With that kind, a row is odd by its density and by its
        oddest cell, and with any other by its density alone. None needs log Z.
    contamination : float or "auto", default="auto"
        The share of the training rows to flag, in (0, 0.5]. "auto" flags the scores
        that lie 1.5 interquartile ranges under the first quartile.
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
        X = self._checked(X)
        return self._scores(X, np.arange(X.shape[0]))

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
            ``surprise`` has minus the log-probability of each cell's category or bin,
            and more for a value far from those of the training rows.
            ``expected`` has the likeliest category or the mean number.
        """
        checked, coding = self._checked(X), self._coding
        surprises, expected = np.zeros((2, *checked.shape))
        for fold, rows, cells in self._by_fold(checked, np.arange(checked.shape[0])):
            model = self._models[fold]
            _, surprises[rows], found = surprise(model, cells, coding)
            expected[rows] = coding.translated(found, model.codec)
        return Explanation(
            shaped_like(X, surprises),
            shaped_like(X, expected, coding.fields, coding.library),
        )

    def __skboltz_tables__(self, *, fitted: bool) -> Tables:
        if fitted:
            return tables_of(self.estimators_[0], fitted=True)
        return (
            tables_of(self.estimator)
            if isinstance(self.estimator, DensityModel)
            else "all"
        )

    @property
    def _coding(self) -> Mixed:
        return Mixed(**self._codec)

    def _reading_codec(self) -> Mixed:
        return self._coding

    @property
    def _models(self) -> list[Density]:
        return list(map(model_of, self.estimators_))

    def _checked(self, X: Native) -> Matrix:
        check_is_fitted(self)
        checked: Matrix = check_table(
            self, X, tables_of(self, fitted=True), reset=False
        )
        return checked

    def _learn(self, call: Call) -> None:
        X, share, template = call.X, self._share(), self._template()
        weight = np.ones(X.shape[0]) if call.weight is None else call.weight
        self._codec = Mixed.learn(X, call.weight, streaming=False)[0].saved()
        rng = new_streams(self.random_state)[1]
        if self.estimator is None:
            template.set_params(**smooth_options(int(np.count_nonzero(weight))))
        self.estimators_: list[DensityModel] = []
        centres = []
        for fold, own in enumerate(training_weights(self._coding, X, weight)):
            inner = new_part(self, template, rng)
            journal = call.journal.for_stage(f"fold {fold + 1}")
            recipe = recipe_of(inner)
            with warnings.catch_warnings():  # The coding of all rows has said it once.
                warnings.filterwarnings("ignore", "Column ")
                job = recipe.job(None, X, own, journal)
            self.estimators_.append(trained_part(inner, recipe, None, job, X))
            cells = Rows(job.rows.table, X.shape[1]).read(
                sampled(X, own, _N_CENTRING), float
            )
            centres.append(np.median(oddness(model_of(self.estimators_[-1]), cells)))
        self._centres, self.history_ = np.array(centres), call.journal.history
        self.stages_ = [
            stage | {"stage": f"fold {fold + 1}"}
            for fold, each in enumerate(self.estimators_)
            for stage in each.stages_
        ]

        index = np.random.default_rng(0).permutation(np.flatnonzero(weight))[:_N_RANKED]
        scores = self._scores(X, index)
        levels = [0.25, 0.75] if share is None else [share]
        how = {"weights": weight[index], "method": "inverted_cdf"}
        low, *high = np.quantile(scores, levels, **how if np.ptp(weight[index]) else {})
        self.offset_ = float(low - _FENCE * (high[0] - low) if high else low)

    def _share(self) -> float | None:
        if isinstance(self.contamination, str) and self.contamination == "auto":
            return None
        if not 0 < (share := check_finite(self.contamination, "contamination")) <= 0.5:
            raise ValueError(
                f"contamination must be 'auto' or in (0, 0.5]; got {share}."
            )
        return share

    def _template(self) -> DensityModel:
        if self.estimator is None:
            default: DensityModel = AutoregressiveRBM().set_params(**DETECTOR_OPTIONS)
            return default
        if not isinstance(self.estimator, DensityModel):
            raise TypeError(
                "estimator must be one of skboltz's densities, such as "
                f"AutoregressiveRBM or GaussianRBM; got {self.estimator!r}."
            )
        return self.estimator

    def _scores(self, X: Matrix, index: Array) -> Array:
        scores, models = np.zeros(len(index)), self._models
        for fold, places, cells in self._by_fold(X, index):
            scores[places] = self._centres[fold] - oddness(models[fold], cells)
        return scores

    def _by_fold(self, X: Matrix, index: Array) -> Iterator[tuple[int, Array, Array]]:
        """Yield a fold, places in ``index``, and those rows as its model's cells."""
        folds = hashes(self._coding, X, index)[0] % N_FOLDS
        for fold, model in enumerate(self._models):
            places = np.flatnonzero(folds == fold)
            cells = Rows(model.codec.cells_of(X), X.shape[1])
            for part in blocks(len(places), X.shape[1]):
                yield fold, places[part], cells.read(index[places[part]], np.float64)


def folding_of(detector: RBMOutlierDetector) -> tuple[Mixed, Array]:
    """Get the coding that is hashed, and each fold's usual oddness."""
    return Mixed(**vars(detector)["_codec"]), vars(detector)["_centres"]
