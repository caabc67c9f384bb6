"""The generative Bayes classifier."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._checks import check_count, check_flag, check_number
from ..._data.codecs import Codec, Use
from ..._data.codecs.choice import choose_visible
from ..._data.containers.column_types import ColumnTypes
from ..._data.containers.entry import Tables
from ..._data.rows import stack_blocks
from ..._data.storage import Labels, Matrix, MatrixLike
from ..._inference import run_lengths
from ..._machines.streams import Seed, new_streams
from ..._recipes.bayes import n_bins, n_hidden
from ..._training.loop.journal import Figures
from ..common.base import Call
from ..common.lazy import lazy_on_dask
from ..common.parts import new_part, resumed_part
from ..common.transformer import holding, model_of, recipe_of, tables_for, tables_of
from ..common.validation import check_table
from ..density.autoregressive_rbm import AutoregressiveRBM
from ..density.base import DensityModel
from ..density.restricted import RBMS
from ..supervised.base import Classifier
from ..supervised.labels import Mark
from .calibration import calibrated, fit_calibration, hold_out_by_class
from .densities import (
    BoltzmannDensities,
    DefaultForTables,
    DefaultRBMs,
    Densities,
    GaussianDensities,
    check_density,
    sample_density,
)
from .mixture import Mixture, is_trained, warn_of_misfits
from .semi_supervised import EM


def _learns_in_chunks(classifier: "GenerativeBayesClassifier") -> bool:
    return classifier.estimator is None or hasattr(classifier.estimator, "partial_fit")


@dataclass(eq=False, repr=False)
class GenerativeBayesClassifier(Classifier):
    """Classifier that has a density for each class and applies Bayes' rule.

    Without ``calibrate`` its probabilities can be overconfident, above all on many
    features. A row that no class can produce gets the priors.

    The first four options are the ones most often changed.

    Parameters
    ----------
    estimator : estimator, default=None
        The density, cloned for each class: any of this package's, or anything
        whose ``score_samples`` is a normalised log-density, such as
        ``GaussianMixture`` or ``KernelDensity``. With None, tables and measurements
        get one `AutoregressiveRBM` whose first column is the label. Other input gets
        an RBM of 16 to 200 hidden units for each class.
    priors : array-like of shape (n_classes,), default=None
        Probabilities of the classes, in the order of ``classes_``. By default their
        weighted shares of the labelled rows.
    calibrate : bool, default=False
        Whether `fit` holds labelled rows out of the densities, and learns from them
        a temperature and an offset for each class. Plain Bayes' rule is overconfident
        with many features, and an error in a log Z shifts a whole class.
    unlabeled : int, str or NaN, default=None
        The label, usually -1, of rows that have none. They join by EM: each round
        draws their classes from the posterior, and trains the densities further. NaN
        stands for any missing label. With None, -1 is a class like any other.
    validation_fraction : float, default=0.1
        The share of each class that ``calibrate`` holds out; at least one row, and
        never all.
    n_em_iter : int, default=10
        The most rounds of EM. Given 20 labels or more, `fit` runs only as many as
        clearly help in a cross-validation on those, which may be none. In a round, a
        density of this package's trains for only a few epochs.
    column_types : dict, default=None
        What some columns of a table hold, as on `MixedRBM`.
    warm_start : bool, default=False
        Whether `fit` goes on from the fitted densities, if they are this package's.
        A class that has no rows this time keeps its density and its share.
    n_jobs : int, default=None
        Classes to fit at once through joblib, unless they share one model. It does
        not change the result.
    device : str, default="cpu"
        As on `BernoulliRBM`. Any other than "cpu" overrides that of ``estimator``.
    verbose : int or bool, default=0
        Whether to show the progress of training.
    random_state : int, RandomState or Generator, default=None
        Seeds sampling and each class's density. With None, a seed that
        ``estimator`` has is kept.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probability columns.
    class_count_ : ndarray of shape (n_classes,)
        The weighted number of rows seen. A class with none is never predicted.
    class_prior_ : ndarray of shape (n_classes,)
        The probability of each class.
    estimators_ : list of estimator
        The density of each class; it takes X in the input's units. Of a shared model,
        it is that model with the label fixed.
    temperatures_, offsets_ : ndarray of shape (n_classes,)
        With ``calibrate``, p(y | x) is the softmax of plain Bayes' log-posterior
        divided by the first, plus the second. With unlabelled rows, that
        cross-validation sets one temperature for all classes. The offsets then keep
        the priors, or if log Z needs annealing, each class's share of those rows.
    history_ : list of dict
        The densities' histories, with ``stage`` set to "class" and the label.
    input_range_ : ndarray of shape (2, n_features) or None
        For binary or mixed units, that of the densities, which all classes share.
    stages_ : list of dict
        The stages of the last call, each with the values that "auto" took.
    visible_ : str
        The kind of visible units, if the model is one of this package's.
    random_state_ : RandomState
        The stream that `sample` uses.
    column_types_ : dict
        What each column holds, as on `MixedRBM`.
    n_features_in_ : int
        Number of input columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if the input had any.

    Examples
    --------
    >>> from skboltz import GenerativeBayesClassifier
    >>> X, y = [[0], [0], [1], [1]], ["a", "a", "a", "b"]
    >>> bayes = GenerativeBayesClassifier(random_state=0).fit(X, y)
    >>> bayes.predict_proba([[0], [1]]).round(1)
    array([[1. , 0. ],
           [0.5, 0.5]])
    """

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    priors: ArrayLike | None = None
    calibrate: bool = False
    validation_fraction: float = 0.1
    unlabeled: Mark = None
    n_em_iter: int = 10
    column_types: ColumnTypes = None
    warm_start: bool = False
    n_jobs: int | None = None
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None

    # The length of the annealing behind decisions, if it is not the default one.
    _n_annealing_steps = cast(int | None, None)
    _takes_shards = True
    partial_fit = available_if(_learns_in_chunks)(Classifier.partial_fit)

    @property
    def visible_(self) -> str | None:
        check_is_fitted(self)
        return codec.name if (codec := self._fitted_codec()) else None

    @lazy_on_dask
    def predict_joint_log_proba(self, X: MatrixLike) -> Array:
        """Compute log p(x, y) for each row and class, which is never calibrated.

        Its log Z are as precise as the decisions on the training rows needed.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to classify.

        Returns
        -------
        joint : ndarray of shape (n_samples, n_classes)
        """
        return self._by_blocks(X, Mixture.joint, self._n_annealing_steps)

    @lazy_on_dask
    def score_samples(self, X: MatrixLike) -> Array:
        """Compute log p(x), summed over the classes. (`score` is the accuracy.)

        The first call finishes any annealing that `fit` cut short, which takes time.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
        """
        return self._by_blocks(
            X, lambda *block: logsumexp(Mixture.joint(*block), axis=1), None
        )

    def sample(
        self, n_samples: int = 1, *, y: Labels | None = None, random_state: Seed = None
    ) -> tuple[Any, Array]:
        """Draw labelled rows.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows; with an array as ``y``, it may be left out.
        y : label or array-like of shape (n_samples,), default=None
            The class of all rows, or of each. By default drawn from the priors.
        random_state : int, RandomState or Generator, default=None
            By default the model's own stream is used, and advances.

        Returns
        -------
        X : {ndarray, DataFrame} of shape (n_samples, n_features)
            Rows in the input's units.
        y : ndarray of shape (n_samples,)
            Their labels.
        """
        check_is_fitted(self)
        rng = self._sampling_stream(random_state)
        codes = self._codes_to_draw(n_samples, y, self._usable_prior(), rng)
        X = np.empty((len(codes), self.n_features_in_))
        for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
            if not self.class_count_[code]:
                raise ValueError(
                    f"No row of class {self.classes_[code]} has been seen."
                )
            X[codes == code] = sample_density(self.estimators_[code], count, rng)
        warn_of_misfits(self.estimators_, self.classes_, np.bincount(codes))
        codec = self._fitted_codec()
        return codec.present(X) if codec else X, self.classes_[codes]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        return tags

    def __skboltz_tables__(self, *, fitted: bool) -> Tables:
        if fitted and (codec := self._fitted_codec()):
            return tables_for(codec)
        return "missing" if self.estimator is None else tables_of(self.estimator)

    def __skboltz_annealing__(self) -> int | None:
        """Get the length of the annealing behind `predict`; None is the default."""
        return (
            run_lengths.DEFAULT.shortest_annealing
            if hasattr(self, "offsets_")
            else self._n_annealing_steps
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "classes_" in state and "history_" not in state:  # Format 1.
            self.history_ = self._by_class("history_")

    def _from_scores(self, X: MatrixLike, function: Callable[[Array], Array]) -> Array:
        is_mended = hasattr(self, "offsets_")

        def on_block(mixture: Mixture, part: slice, log_z: Array) -> Array:
            found = mixture.posterior(part, log_z)
            if is_mended:
                found = calibrated(self.temperatures_, self.offsets_, found)
            return function(found)

        return self._by_blocks(X, on_block, self.__skboltz_annealing__())

    def _by_blocks(
        self,
        X: MatrixLike,
        function: Callable[[Mixture, slice, Array], Array],
        n_steps: int | None,
    ) -> Array:
        check_is_fitted(self)
        X = check_table(self, X)
        mixture = self._mixture(X, None)
        mixture.densities.check(mixture.in_use)
        log_z = mixture.log_partitions(n_steps)
        warn_of_misfits(self.estimators_, self.classes_, mixture.prior)
        width = 8 * len(self.classes_)  # logsumexp makes several copies of its input.
        return stack_blocks(
            lambda part: function(mixture, part, log_z), X.shape[0], width
        )

    def _fitted_codec(self) -> Codec | None:
        """Get the codec of any density of this package's that has been trained."""
        trained = filter(is_trained, self.estimators_)
        return next((model_of(each).codec for each in trained), None)

    def _mixture(
        self, X: Matrix, weight: Array | None, streaming: bool = False
    ) -> Mixture:
        densities, prior = self._densities(X, weight, streaming), self._usable_prior()
        return Mixture(densities, self.estimators_, self.classes_, prior, self.n_jobs)

    def _densities(self, X: Matrix, weight: Array | None, streaming: bool) -> Densities:
        """Code X for all classes, with the codec that they have or with a new one."""
        if not isinstance(first := self.estimators_[0], DensityModel):
            return Densities(X, weight, streaming)
        fitted = self._fitted_codec()
        kind = fitted or recipe_of(first).kind_for(X, weight)
        if kind.no_density:
            raise ValueError(kind.no_density)
        if kind.is_invertible:
            return GaussianDensities(X, weight, streaming)
        use = Use(training=True, streaming=streaming, chosen=self.estimator is None)
        if fitted is None:
            codec, rows = kind.learn(X, weight, use, **recipe_of(first).codec_options)
            recipe_of(first).check_memory(rows.n_features, len(self.classes_))
        elif streaming:
            codec, rows = fitted.extend(X, weight, use)
        else:
            codec, rows = fitted, fitted.encode(X, weight)
        if fitted is not None and codec is not fitted:
            # A class that has no row in this chunk must read as the others do.
            self.estimators_: list[BaseEstimator] = [
                holding(each, model_of(each).with_codec(codec))
                if is_trained(each)
                else each
                for each in self.estimators_
            ]
        if self.estimator is not None:
            return BoltzmannDensities(codec, rows, streaming)
        is_table = isinstance(first, AutoregressiveRBM)
        return (DefaultForTables if is_table else DefaultRBMs)(codec, rows, streaming)

    def _start(self, call: Call, codes: Array) -> None:
        X, weight, n_classes = call.X, call.weight, len(self.classes_)
        n_rows = None if call.streaming else len(codes)
        n_labelled = None if call.streaming else int(np.sum(codes < n_classes))
        if self.estimator is not None:
            template = check_density(self.estimator)
        elif (kind := choose_visible(X, weight)).reads_tables:
            template = AutoregressiveRBM(n_bins=n_bins(n_labelled))
        else:
            template = RBMS[kind.name](n_hidden(X.shape[1], n_rows, n_classes))
        if isinstance(template, DensityModel):
            recipe_of(template).check_memory(X.shape[1], n_classes)
        self.random_state_, rng = new_streams(self.random_state)
        self.class_count_ = np.zeros(n_classes)
        self.estimators_ = [new_part(self, template, rng) for _ in range(n_classes)]

    def _learn(self, call: Call) -> None:
        X, journal, streaming = call.X, call.journal, call.streaming
        codes = self._learn_labels(call)
        if call.resume:
            resumed = partial(resumed_part, self, template=self.estimator)
            self.estimators_ = list(map(resumed, self.estimators_))
        else:
            self._start(call, codes)
        n_rounds = check_count(self.n_em_iter, "n_em_iter", 0)
        weight = np.ones(len(codes)) if call.weight is None else call.weight
        self._count_classes(codes, weight, streaming)
        mixture = self._mixture(X, call.weight, streaming)
        self.input_range_ = mixture.densities.input_range

        # A row that no density learns from gets the code -1.
        own = np.where(weight > 0, codes, -1)
        held_out = self._hold_out(own, streaming)
        own[held_out] = -1
        unknown = np.flatnonzero((own == len(self.classes_)) & (n_rounds > 0))
        untrained = replace(mixture)
        mixture.fit(own, journal)

        def finish() -> None:
            em, temperature = EM(mixture, own.copy(), unknown, weight), 1.0
            if len(unknown) and not journal.is_interrupted:
                temperature = em.run(untrained, n_rounds, journal)
            if streaming or journal.is_interrupted:  # log Z waits until it is needed.
                return
            if len(held_out):
                plain = mixture.rough_posterior(held_out)
                self.temperatures_, self.offsets_ = fit_calibration(
                    plain, codes[held_out], weight[held_out], mixture.prior
                )
            elif len(unknown):
                self.temperatures_, self.offsets_ = em.calibration(temperature)
            else:
                self._n_annealing_steps = mixture.normalize_for_decisions(own >= 0)

        journal.run_to_completion(finish)
        self.estimators_ = mixture.models
        self.history_ = self._by_class("history_")
        self.stages_ = self._by_class("stages_")
        if not (streaming or journal.is_interrupted):
            warn_of_misfits(self.estimators_, self.classes_, mixture.prior)

    def _count_classes(self, codes: Array, weight: Array, streaming: bool) -> None:
        counts = np.bincount(codes, weight, len(self.classes_) + 1)[:-1]
        before, is_absent = self.class_count_, counts == 0
        if streaming:
            self.class_count_ = counts + before
        else:  # A class that a warm start does not see keeps the share that it had.
            scale = counts.sum() / (before[~is_absent].sum() or counts.sum() or 1)
            self.class_count_ = np.where(is_absent, scale * before, counts)
        if not self.class_count_.any():
            raise ValueError("No row so far has both a label and some weight.")
        self.class_prior_ = self._prior()

    def _by_class(self, name: str) -> list[Figures]:
        """Join the densities' histories, or their stages."""
        history = []
        for label, density in zip(self.classes_, self.estimators_, strict=True):
            for figures in getattr(density, name, []):
                inner = f", {figures['stage']}" if "stage" in figures else ""
                history.append(figures | {"stage": f"class {label}{inner}"})
        return history

    def _hold_out(self, codes: Array, streaming: bool) -> Array:
        """Pick the rows for calibration, and forget any that was made before."""
        fraction = check_number(
            self.validation_fraction, "validation_fraction", positive=True, below=1
        )
        for name in "temperatures_", "offsets_", "_n_annealing_steps":
            self.__dict__.pop(name, None)
        if not check_flag(self.calibrate, "calibrate"):
            return np.zeros(0, int)
        if streaming:
            raise ValueError("partial_fit cannot calibrate. Set calibrate=False.")
        return hold_out_by_class(codes, len(self.classes_), fraction)

    def _prior(self) -> Array:
        if self.priors is None:
            shares: Array = self.class_count_ / self.class_count_.sum()
            return shares
        prior: Array = check_array(
            self.priors,
            ensure_2d=False,
            dtype=np.float64,
            copy=True,
            input_name="priors",
        )
        if prior.shape != self.classes_.shape:
            raise ValueError(
                f"priors has shape {prior.shape}, but there are "
                f"{len(self.classes_)} classes."
            )
        if (prior < 0).any() or not np.isclose(prior.sum(), 1):
            raise ValueError(
                f"priors must not be negative, and must sum to 1; got {prior}."
            )
        return prior

    def _usable_prior(self) -> Array:
        """Get the priors, with 0 for a class that has no density yet."""
        prior: Array = self.class_prior_ * (self.class_count_ > 0)
        if not prior.any():
            raise ValueError("Every class seen so far has a prior of 0.")
        return prior
