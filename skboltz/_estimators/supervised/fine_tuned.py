"""A pretrained model, unrolled into perceptrons and tuned by backpropagation."""

import copy
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, cast

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._checks import check_auto_or_count
from ..._data.codecs import Codec, Use
from ..._data.containers.column_types import ColumnTypes
from ..._data.containers.entry import Tables
from ..._data.rows import Rows, float_type
from ..._data.targets import Targets
from ..._machines.state import Progress
from ..._machines.streams import Seed, new_streams
from ..._machines.tuned import Tuned
from ..._messages import warn
from ..._model.perceptron import Perceptron
from ..._recipes.base import START_ANEW
from ..._recipes.supervised import FineTuningRecipe, supervised_options
from ..._training.stages import Job, LabelledJob, run
from ..common.base import Call
from ..common.parts import new_part, resumed_part, trained_part
from ..common.transformer import Transformer, holding, model_of, recipe_of, tables_of
from ..density.dbn import DBNTransformer
from ..density.gaussian_rbm import GaussianRBM
from ..density.mixed_rbm import MixedRBM
from ..density.rbm import BernoulliRBM
from ..density.replicated_softmax import ReplicatedSoftmaxRBM

_FEWEST_PRETRAINING_ROWS = 100
# The fields of the first `Perceptron` that have no public attribute.
_UNDOCUMENTED = "shortcut", "is_rectified", "gates", "owners"


@dataclass(eq=False, repr=False)
class FineTuned(Transformer):
    """Options are described on `DBNClassifier`."""

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    n_networks: int | str = "auto"
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    optimizer: str = "auto"
    momentum: float = 0.0
    schedule: str = "auto"
    l2_decay: float = 0.0
    dropout: float = 0.2
    input_dropout: float | str = "auto"
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int | str = "auto"
    column_types: ColumnTypes = None
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Seed = None

    # The models that can be the estimator; the first is the default.
    _kinds: ClassVar[tuple[type, ...]] = (
        DBNTransformer,
        BernoulliRBM,
        GaussianRBM,
        MixedRBM,
        ReplicatedSoftmaxRBM,
    )

    def __skboltz_tables__(self, *, fitted: bool) -> Tables:
        if fitted:
            return tables_of(self.estimator_, fitted=True)
        return "missing" if self.estimator is None else tables_of(self.estimator)

    def __skboltz_recipe__(self) -> FineTuningRecipe:
        n_networks = check_auto_or_count(self.n_networks, "n_networks")
        return FineTuningRecipe(options=supervised_options(self), n_networks=n_networks)

    def __skboltz_model__(self) -> Tuned:
        pretrained = model_of(self.estimator_)
        biases = [each[None] for each in self.intercepts_]
        top_down = getattr(self, "top_down_coefs_", ())
        first = Perceptron(self.coefs_, biases, top_down, **self._first_network)
        stack = first.stacked_on(list(map(first.having, self._other_networks)))
        fields = self._model_fields(pretrained.codec, biases[0])
        state = Progress(stack, **self._progress)
        return Tuned(
            state=state, pretrained=pretrained, is_class=is_classifier(self), **fields
        )

    def __skboltz_hold__(self, model: Tuned) -> None:
        super().__skboltz_hold__(model)
        self._hold_networks(model.state.network, model.dtype)
        self.n_iter_, self._progress = model.state.n_epochs, model.state.saved()

    def _fitted_codec(self) -> Codec:
        return cast(Codec, model_of(self.estimator_).codec)

    def _hold_networks(self, stack: Perceptron, dtype: type[np.floating]) -> None:
        first, *others = (
            stack.member(index).converted(lambda each: np.array(each, dtype))
            for index in range(stack.n_members)
        )
        self.coefs_ = list(first.weights)
        self.intercepts_ = [each[0] for each in first.biases]
        self._first_network = {name: getattr(first, name) for name in _UNDOCUMENTED}
        self._other_networks = [each.parameters for each in others]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "coefs_" in state:  # Formats 1 to 4 have one plain network.
            state = {"_first_network": {}, "_other_networks": []} | state
        super().__setstate__(state)

    @abstractmethod
    def _learn_targets(self, call: Call) -> tuple[Targets, Array, Array]:
        """Return the targets, each row's label, and its weight for that label."""

    def _learn(self, call: Call) -> None:
        (targets, labels, weight), recipe = self._learn_targets(call), recipe_of(self)
        if call.resume:
            self._check_estimator_kept()
            inner = self.estimator_
        elif (inner := self._template()) is None:
            kind = recipe_of(inner := self._kinds[0]()).kind_for(call.X, call.weight)
            inner.set_params(**recipe.default_pretraining(kind, targets.is_class))
        n_outputs = targets.table.shape[1]
        recipe.check_memory([self.n_features_in_, *recipe_of(inner).sizes, n_outputs])
        (stream, rng), dtype = new_streams(self.random_state), float_type(call.X)
        if call.resume:
            rows, model = self._later_rows(call), model_of(self)
            dtype, stream = model.dtype, model.stream
        else:
            rows, model = self._pretrain(inner, call, rng), model_of(self.estimator_)
        labelled = replace(rows, labels=labels, weight=weight)
        how = call.journal, call.streaming, stream, rng
        job = LabelledJob(labelled, model.codec, dtype, *how, targets, all_rows=rows)
        self.__skboltz_hold__(run(recipe.stages(job, model), model, job))
        if not (call.resume or isinstance(self.estimator, FrozenEstimator)):
            self.stages_ = [*self.estimator_.stages_, *self.stages_]

    def _later_rows(self, call: Call) -> Rows:
        """Code more rows. A table's reserved units are given to its new values."""
        pretrained = model_of(self.estimator_)
        old: Codec = pretrained.codec
        use = Use(training=True, streaming=call.streaming)
        if not old.reads_tables:
            return old.encode(call.X, call.weight, use)
        codec, rows = old.extend(call.X, call.weight, use)
        if codec is not old:
            self.estimator_: Any = holding(
                self.estimator_, pretrained.with_codec(codec)
            )
        return rows

    def _pretrain(
        self, template: BaseEstimator, call: Call, rng: np.random.Generator
    ) -> Rows:
        """Set ``estimator_``, and return the rows as it codes them."""
        X = call.X
        if isinstance(self.estimator, FrozenEstimator):
            self._check_same_columns(template)
            self.estimator_ = copy.deepcopy(template)
            codec: Codec = model_of(template).codec
            return codec.encode(X, call.weight, Use(training=True))
        if call.streaming and X.shape[0] < _FEWEST_PRETRAINING_ROWS:
            warn(
                f"partial_fit pretrains on its first chunk alone, which has only "
                f"{X.shape[0]} rows. Start with a larger one, or pretrain the "
                "estimator yourself and pass it in a FrozenEstimator."
            )
        recipe = recipe_of(inner := new_part(self, template, rng))
        # In full even on a chunk: later ones cannot add to the pretraining.
        keeps_room = call.streaming and recipe.kind_for(X, call.weight).reads_tables
        job: Job = recipe.job(None, X, call.weight, call.journal, keeps_room)
        job = replace(job, streaming=False)
        self.estimator_ = trained_part(inner, recipe, None, job, X, call.y)
        if hasattr(self, "feature_names_in_"):
            self.estimator_.feature_names_in_ = self.feature_names_in_
        return job.rows

    def _template(self) -> BaseEstimator:
        template = self.estimator
        if isinstance(template, FrozenEstimator):
            check_is_fitted(template := template.estimator)
        if template is not None and not isinstance(template, self._kinds):
            kinds = " or ".join(kind.__name__ for kind in self._kinds)
            raise TypeError(
                f"estimator must be skboltz's {kinds}, or a FrozenEstimator of one; "
                f"got {template!r}."
            )
        return template

    def _check_same_columns(self, frozen: BaseEstimator) -> None:
        if frozen.n_features_in_ != self.n_features_in_:
            raise ValueError(
                f"X has {self.n_features_in_} features, but the frozen estimator was "
                f"fitted on {frozen.n_features_in_}."
            )
        ours, theirs = (getattr(m, "feature_names_in_", None) for m in (self, frozen))
        if ours is not None and theirs is not None and list(ours) != list(theirs):
            raise ValueError(
                "The feature names of X are not those that the frozen estimator was "
                "fitted on, in the same order."
            )

    def _check_estimator_kept(self) -> None:
        template, old = self._template(), model_of(self.estimator_)
        if template is not None:
            recipe_of(resumed_part(self, self.estimator_, template)).check_kept(old)
        if isinstance(self.estimator, FrozenEstimator):
            new = model_of(template).upward_weights
            if not all(map(np.array_equal, old.upward_weights, new)):
                raise ValueError(
                    "The frozen estimator is no longer the one that fine-tuning "
                    f"started from. {START_ANEW}"
                )
