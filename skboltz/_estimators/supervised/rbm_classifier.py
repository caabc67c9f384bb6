"""The RBM over features and a label."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from ..._backend import Array
from ..._checks import check_choice, check_count, check_number
from ..._data.codecs.choice import check_visible
from ..._data.containers.column_types import ColumnTypes
from ..._data.storage import Labels, MatrixLike
from ..._machines.labelled import Labelled
from ..._machines.misfit import warn_of_misfit
from ..._machines.streams import Seed
from ..._model.units import BinaryUnits, CategoricalUnits
from ..._recipes.supervised import LabelledRBMRecipe, supervised_options
from ..._training.stages import LabelledJob
from ..common.base import Call
from ..common.lazy import lazy_on_dask
from ..common.transformer import Transformer, model_of, read
from .base import Classifier
from .labels import ClassWeight, Mark


@dataclass(eq=False, repr=False)
class RBMClassifier(Classifier, Transformer):
    """One RBM whose visible units are the features and a one-of-K label.

    The hidden units can be summed out for each class, so p(y | x) is exact.

    The first three options are the ones most often changed.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units.
    objective : {"hybrid", "generative", "discriminative"}, default="hybrid"
        What training raises: log p(y | x) for "discriminative", log p(x, y) for
        "generative", or the first plus ``generative_weight`` times the second.
    generative_weight : float, default=0.01
        Only for "hybrid". More gives better samples, and suits few labels.
    visible : {"auto", "bernoulli", "gaussian", "mixed", "counts"}, default="auto"
        The units for the features: those of `BernoulliRBM`, `GaussianRBM`, `MixedRBM`
        or `ReplicatedSoftmaxRBM`. "auto" is binary if every column has two values or is
        a pixel in [0, 1], and otherwise mixed. But if over 256 columns would need bins,
        it is binary for pixels and counts, and Gaussian for the rest.
    learning_rate, batch_size, n_iter, optimizer, momentum, schedule, l2_decay, \
early_stopping, validation_fraction, n_iter_no_change, class_weight, warm_start, \
column_types, device, verbose, random_state
        As on `DBNClassifier` with one network, and with the same defaults. But the
        "generative" objective stops early only if asked to.
    algorithm : {"pcd", "cd"}, default="pcd"
        Whether the generative term's chains persist, or start at the batch's rows.
    n_gibbs_steps : int, default=1
        Their Gibbs steps in an update.
    dropout : float, default=0.0
        The chance that a hidden unit is silenced for one row of the discriminative
        term.
    input_dropout : float or "auto", default="auto"
        The same for an input; "auto" is as on `DBNClassifier`.
    unlabeled : int, str or NaN, default=None
        The label, usually -1, of rows that have none. They join the generative term
        as log p(x), and an epoch passes over all rows. With None, -1 is a class.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in the order of the probability columns.
    class_count_ : ndarray of shape (n_classes,)
        The number of labelled rows given, by their sample and class weights.
    components_ : ndarray of shape (n_components, n_features)
        The weights between hidden units and features; mixed units have several columns
        for a feature.
    class_components_ : ndarray of shape (n_components, n_classes)
        The weights between hidden units and classes.
    intercept_visible_, intercept_hidden_, intercept_class_ : ndarray
        The biases of the features, the hidden units and the classes.
    precision_ : ndarray of shape (n_features,)
        With Gaussian units, as on `GaussianRBM`.
    input_range_ : ndarray of shape (2, n_features)
        The input values that stand for 0 and for 1 in each column.
    history_ : list of dict
        For each epoch: ``epoch``, ``learning_rate``, and ``loss``, the log loss on a
        fixed sample of the rows. Early stopping adds ``validation_score``.
    random_state_ : RandomState
        The stream that `sample` uses.
    learning_rate_, batch_size_, n_iter_, n_features_in_, feature_names_in_, stages_, \
visible_, column_types_
        As on `DBNClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import RBMClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = RBMClassifier(64, random_state=0).fit(X[::2] / 16, y[::2])
    >>> model.score(X[1::2] / 16, y[1::2]) > 0.94
    True
    >>> model.sample(y=[3, 8])[0].shape
    (2, 64)
    """

    n_components: int = 256
    _: KW_ONLY
    objective: str = "hybrid"
    generative_weight: float = 0.01
    visible: str = "auto"
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    algorithm: str = "pcd"
    n_gibbs_steps: int = 1
    optimizer: str = "adam"
    momentum: float = 0.0
    schedule: str = "auto"
    l2_decay: float = 0.0
    dropout: float = 0.0
    input_dropout: float | str = "auto"
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int | str = "auto"
    class_weight: ClassWeight = None
    unlabeled: Mark = None
    column_types: ColumnTypes = None
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None

    @lazy_on_dask
    def score_samples(self, X: MatrixLike) -> Array:
        """Compute log p(x), summed over the classes. (`score` is the accuracy.)

        It fits the data as far as the objective was generative. The first call finds
        log Z, by annealing unless the model is small.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)

        Warns
        -----
        ConvergenceWarning
            If the model is a poor density, or its log Z is unreliable.
        """
        model, rows = read(self, X)
        warn_of_misfit(model.misfit(), remedy=model.remedy)
        return model.log_density(rows)

    def sample(
        self,
        n_samples: int = 1,
        *,
        y: Labels | None = None,
        n_steps: int = 1000,
        random_state: Seed = None,
    ) -> tuple[Any, Array]:
        """Draw labelled rows from p(x | y), by parallel tempering.

        They resemble the data as far as the objective was generative.

        Parameters
        ----------
        n_samples : int, default=1
            Number of rows; with an array as ``y``, it may be left out.
        y : label or array-like of shape (n_samples,), default=None
            The class of all rows, or of each. By default drawn by ``class_count_``.
        n_steps : int, default=1000
            Gibbs steps before a ladder of chains gives its first row.
        random_state : int, RandomState or Generator, default=None
            By default the model's own stream is used, and advances.

        Returns
        -------
        X : {ndarray, DataFrame} of shape (n_samples, n_features)
            Rows in the input's units.
        y : ndarray of shape (n_samples,)
            Their labels.

        Warns
        -----
        ConvergenceWarning
            If the model's column means are far from its training data's.
        """
        model, rng = model_of(self), self._sampling_stream(random_state)
        n_steps = check_count(n_steps, "n_steps")
        codes = self._codes_to_draw(n_samples, y, model.shares, rng)
        X, misfit = model.sample_classes(codes, rng, n_steps)
        warn_of_misfit(misfit, remedy=model.remedy)
        return X, self.classes_[codes]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_progress" in state:  # Format 2 has no cache.
            state = {"_log_partitions": {}} | state
        super().__setstate__(state)

    def __skboltz_recipe__(self) -> LabelledRBMRecipe:
        check_choice(self.algorithm, "algorithm", ["cd", "pcd"])
        weight = check_number(self.generative_weight, "generative_weight")
        weights = {"hybrid": weight, "generative": 1.0, "discriminative": 0.0}
        objective = check_choice(self.objective, "objective", list(weights))
        return LabelledRBMRecipe(
            sizes=[check_count(self.n_components, "n_components")],
            layers=[supervised_options(self)],
            codec=check_visible(self.visible),
            discriminative=objective != "generative",
            generative=weights[objective],
            **self._recipe_fields("n_components"),
        )

    def __skboltz_model__(self) -> Labelled:
        codec = self._fitted_codec()
        fields = self._network_fields(
            [self.components_.T, self.class_components_],
            [self.intercept_visible_, self.intercept_hidden_, self.intercept_class_],
            [self._fitted_units(codec), BinaryUnits(), CategoricalUnits()],
            codec,
        )
        return Labelled(counts=self.class_count_, **fields)

    def __skboltz_hold__(self, model: Labelled) -> None:
        super().__skboltz_hold__(model)
        self._hold_rbm(model)
        self.class_components_: Array = np.array(model.network.weights[1], model.dtype)
        self.intercept_class_: Array = np.array(model.network.biases[2][0], model.dtype)
        self.class_count_: Array = model.counts

    def _job(self, recipe: Any, before: Labelled | None, call: Call) -> LabelledJob:
        targets, labels, label_weight = self._learn_targets(call)
        job = super()._job(recipe, before, call)
        rows = replace(job.rows, labels=labels)
        # Only the generative term can learn from rows that have no label.
        takes_all = recipe.generative and rows.only(labels == len(self.classes_))
        job = replace(job, rows=replace(rows, weight=label_weight))
        return LabelledJob(
            **vars(job), targets=targets, all_rows=rows if takes_all else None
        )
