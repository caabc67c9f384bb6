"""A pretrained model, unrolled into a perceptron and tuned by backpropagation."""

import copy
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from ..._backend import Array
from ..._data.codecs import Codec
from ..._data.containers.entry import Tables
from ..._data.rows import Rows, float_type
from ..._data.targets import Targets
from ..._machines.base import Figures
from ..._machines.state import Progress
from ..._machines.streams import Seed, draw_seed, new_streams
from ..._machines.tuned import Tuned
from ..._messages import warn
from ..._model.perceptron import Perceptron
from ..._recipes.base import START_ANEW
from ..._recipes.memory import check_memory
from ..._recipes.with_labels import fine_tuning
from ..._training.options import Options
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


@dataclass(eq=False, repr=False)
class FineTuned(Transformer):
    """Options are described on `DBNClassifier`."""

    estimator: BaseEstimator | None = None
    _: KW_ONLY
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    optimizer: str = "auto"
    momentum: float = 0.0
    schedule: str = "auto"
    l2_decay: float = 0.0
    dropout: float = 0.2
    input_dropout: float = 0.0
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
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
        return "gaps" if self.estimator is None else tables_of(self.estimator)

    def __skboltz_recipe__(self) -> Options:
        return Options.of(self)

    def __skboltz_model__(self) -> Tuned:
        pretrained = model_of(self.estimator_)
        biases = [each[None] for each in self.intercepts_]
        network = Perceptron(self.coefs_, biases, getattr(self, "top_down_coefs_", ()))
        fields = self._model_fields(pretrained.codec, biases[0])
        state = Progress(network, **self._progress)
        return Tuned(state=state, pretrained=pretrained, **fields)

    def __skboltz_hold__(self, model: Tuned) -> None:
        super().__skboltz_hold__(model)
        network, dtype = model.state.network, model.dtype
        self.coefs_ = [np.array(each, dtype) for each in network.weights]
        self.intercepts_ = [np.array(each[0], dtype) for each in network.biases]
        self.n_iter_, self._progress = model.state.n_epochs, model.state.saved()

    @abstractmethod
    def _learn_targets(self, call: Call) -> tuple[Targets, Array, Array]:
        """Return the targets, each row's label, and its weight for that label."""

    def _learn(self, call: Call) -> None:
        (targets, labels, weight), options = self._learn_targets(call), recipe_of(self)
        n_outputs, inner = targets.table.shape[1], self._template()
        if call.resume:
            self._check_estimator_kept()
            inner = self.estimator_
        # Refuse what fine-tuning cannot hold, before pretraining takes its time.
        hidden = recipe_of(self._kinds[0]() if inner is None else inner).sizes
        check_memory([self.n_features_in_, *hidden, n_outputs], options)
        stream, rng = new_streams(self.random_state)
        stages: list[Figures] = []
        if call.resume:
            rows, model = self._later_rows(call), model_of(self)
        else:
            rows, pretrained = self._pretrain(call, rng), model_of(self.estimator_)
            dtype, seed = float_type(call.X), draw_seed(rng)
            model = Tuned.untrained(pretrained, n_outputs, seed, dtype, stream)
            is_frozen = isinstance(self.estimator, FrozenEstimator)
            stages = [] if is_frozen else self.estimator_.stages_
        job = LabelledJob(
            replace(rows, labels=labels, weight=weight),
            model.codec,
            model.dtype,
            call.journal,
            call.streaming,
            model.stream,
            rng,
            targets,
        )
        self.__skboltz_hold__(run(fine_tuning(options, job, model), model, job))
        self.stages_ = [*stages, *self.stages_]

    def _later_rows(self, call: Call) -> Rows:
        """Code more rows. A table's spare units are given to its new values."""
        pretrained = model_of(self.estimator_)
        old: Codec = pretrained.codec
        if not old.reads_tables:
            return old.encode(call.X, call.weight, training=True)
        codec, rows = old.extend(
            call.X, call.weight, gaps=False, streaming=call.streaming
        )
        if codec is not old:
            self.estimator_: Any = holding(
                self.estimator_, pretrained.with_codec(codec)
            )
        return rows

    def _pretrain(self, call: Call, rng: np.random.Generator) -> Rows:
        """Set ``estimator_``, and return the rows as it codes them."""
        X, template, is_default = call.X, self._template(), self.estimator is None
        if isinstance(self.estimator, FrozenEstimator):
            self._check_same_columns(template)
            self.estimator_ = copy.deepcopy(template)
            rows: Rows = model_of(template).codec.encode(X, call.weight, training=True)
            return rows
        if call.streaming and X.shape[0] < _FEWEST_PRETRAINING_ROWS:
            warn(
                f"partial_fit pretrains on its first chunk alone, which has only "
                f"{X.shape[0]} rows. Start with a larger one, or pretrain the "
                "estimator yourself and pass it in a FrozenEstimator."
            )
        if is_default:
            template = self._kinds[0]()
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
