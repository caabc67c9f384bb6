"""The deep autoencoder."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np

from .._backend import Array
from .._checks import check_auto_or_count, check_count, check_layer_sizes, is_auto
from .._data.codecs.choice import check_visible
from .._data.containers.column_types import ColumnTypes
from .._data.linear_code import LinearCode
from .._data.ranges import value_range
from .._data.rows import Rows
from .._machines.state import Progress
from .._machines.unrolled import Unrolled
from .._model.perceptron import Autoencoder, Perceptron
from .._recipes.autoencoder import AutoencoderRecipe, in_linear_code
from .._recipes.base import Recipe
from .._training.options import Options
from .._training.stages import Job
from .common.base import Call
from .common.lazy import lazy_on_dask
from .common.transformer import Transformer, model_of, read
from .common.validation import check_hidden_table
from .density.base import mean_score


@dataclass(eq=False, repr=False)
class DBNAutoencoder(Transformer):
    """A few features that keep the row: a nonlinear stand-in for PCA.

    RBMs are pretrained one on another, and unrolled into an encoder and a decoder of
    rectified units with a linear code between them. Each also has a linear shortcut,
    which starts as PCA. Backpropagation then lowers the reconstruction error.

    The first four options are the ones most often changed.

    Parameters
    ----------
    n_components : int, default=8
        How many features, or codes, a row becomes. Unlike PCA's, they have no order.
    hidden_layer_sizes : int, sequence of int or "auto", default="auto"
        The encoder's layers from the input up, which the decoder mirrors. "auto" is
        two, from (128, 64) for narrow input to (512, 256) for wide.
    n_iter : int or "auto", default="auto"
        The most epochs of fine-tuning. "auto" is 3,000 updates or 30 epochs, whichever
        is more, and fewer for large data.
    column_types : dict, default=None
        What some columns of a table hold, as on `MixedRBM`.
    visible : {"auto", "bernoulli", "gaussian", "mixed", "counts"}, default="auto"
        How the input is read, as on `DBNTransformer`. With "mixed", numbers are
        standardised and not binned, and categories are one-hot.
    n_pretrain_iter : int or "auto", default="auto"
        Epochs of each RBM. "auto" visits 30,000 rows, in 1 to 20 epochs. With 0 the
        hidden layers start from random weights.
    learning_rate : float or "auto", default="auto"
        Adam's rate in fine-tuning, which it reaches after 100 updates.
    batch_size : int or "auto", default="auto"
        Rows in each update. "auto" is 10 to 128.
    schedule : {"auto", "constant", "linear", "cosine"}, default="auto"
        How the rate falls over a `fit`. "auto" is "linear", unless a rate is given.
    l2_decay : float, default=0.0
        Weight decay in fine-tuning.
    early_stopping : bool or "auto", default="auto"
        Whether fine-tuning holds rows out, and keeps the weights that reconstruct
        them best, which may be PCA's. "auto" does so in a `fit` on 20 rows or more.
    validation_fraction, n_iter_no_change, warm_start, device, verbose, random_state
        As on `BernoulliRBM`. A warm start, or a later chunk, only fine-tunes.

    Attributes
    ----------
    encoder_coefs_, decoder_coefs_ : list of ndarray of shape (n_in, n_out)
        Each layer's weights, and last the shortcut's. A hidden unit with the field x
        puts out ``x * sigmoid(x)``.
    encoder_intercepts_, decoder_intercepts_ : list of ndarray
        Each layer's biases.
    n_components_ : int
        The width of the code.
    n_iter_ : int
        Epochs of fine-tuning.
    history_ : list of dict
        The epochs of "layer 1", "layer 2" and so on, and then of "fine-tuning".
    column_types_ : dict
        What each column holds, as on `MixedRBM`.
    visible_, stages_, learning_rate_, batch_size_, input_range_, random_state_, \
n_features_in_, feature_names_in_
        As on `DBNTransformer`.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from skboltz import DBNAutoencoder
    >>> X = load_digits().data / 16
    >>> model = DBNAutoencoder(2, n_iter=5, random_state=0).fit(X)
    >>> codes = model.transform(X)
    >>> codes.shape, model.inverse_transform(codes).shape
    ((1797, 2), (1797, 64))
    """

    n_components: int = 8
    _: KW_ONLY
    hidden_layer_sizes: int | Sequence[int] | str = "auto"
    visible: str = "auto"
    n_pretrain_iter: int | str = "auto"
    learning_rate: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    schedule: str = "auto"
    l2_decay: float = 0.0
    early_stopping: bool | str = "auto"
    validation_fraction: float = 0.1
    n_iter_no_change: int = 20
    column_types: ColumnTypes = None
    warm_start: bool = False
    device: str = "cpu"
    verbose: int = 0
    random_state: Any = None

    # With metadata routing, `Pipeline.score` fails unless its last step takes weights.
    __metadata_request__score: ClassVar = {"sample_weight": True}

    @property
    def n_components_(self) -> int:
        return self._n_features_out

    def inverse_transform(self, X: Any) -> Any:
        """Decode codes into rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_components)
            Codes, as `transform` returns them.

        Returns
        -------
        X_original : {ndarray, DataFrame} of shape (n_samples, n_features)
            In the input's units; for word counts, the scaled counts of a document of
            the usual length. With mixed units it is the kind of table that `fit` had,
            with the likeliest categories, and NaN where that is likelier than not.
        """
        model: Unrolled = model_of(self)
        value_range(X := check_hidden_table(X, self._n_features_out))
        return model.codec.present(model.reconstruction(Rows(X, X.shape[1])))

    @lazy_on_dask
    def reconstruction_error(self, X: Any) -> Array:
        """Compute how much of each row its code loses.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows in the units of the training data.

        Returns
        -------
        error : ndarray of shape (n_samples,)
            The sum of squared errors over the coded columns: values in [0, 1] as they
            are, other numbers standardised, and categories one-hot.
        """
        model, rows = read(self, X)
        return model.errors(rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute minus the mean `reconstruction_error`; higher is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights in the mean.

        Returns
        -------
        score : float
        """
        return -mean_score(self.reconstruction_error(X), sample_weight)

    def __skboltz_recipe__(self) -> AutoencoderRecipe:
        sizes = [check_count(self.n_components, "n_components")]
        if not is_auto(self.hidden_layer_sizes):
            sizes = [*check_layer_sizes(self.hidden_layer_sizes), *sizes]
        return AutoencoderRecipe(
            sizes=sizes,
            layers=[Options.of(self, "early_stopping", optimizer="adam")],
            codec=check_visible(self.visible),
            n_pretrain_iter=check_auto_or_count(
                self.n_pretrain_iter, "n_pretrain_iter", 0
            ),
            **self._recipe_fields("hidden_layer_sizes", "n_components"),
        )

    def __skboltz_model__(self) -> Unrolled:
        def half(coefs: list[Array], intercepts: list[Array]) -> Perceptron:
            biases = [each[None] for each in intercepts]
            return Perceptron(
                coefs[:-1], biases, shortcut=coefs[-1:], is_rectified=True
            )

        codec = self._fitted_codec()
        network = Autoencoder(
            half(self.encoder_coefs_, self.encoder_intercepts_),
            half(self.decoder_coefs_, self.decoder_intercepts_),
        )
        return Unrolled(
            state=Progress(network, **self._progress),
            linear=LinearCode(codec, **self._linear),
            **self._model_fields(codec, self.encoder_intercepts_[0]),
        )

    def __skboltz_hold__(self, model: Unrolled) -> None:
        super().__skboltz_hold__(model)
        network = model.state.network.converted(
            lambda each: np.array(each, model.dtype)
        )
        self.encoder_coefs_, self.decoder_coefs_ = (
            [*half.weights, *half.shortcut] for half in network
        )
        self.encoder_intercepts_, self.decoder_intercepts_ = (
            [each[0] for each in half.biases] for half in network
        )
        self._hold_input(model)
        self._linear: dict[str, Any] = model.linear.saved()
        self.n_iter_, self._progress = model.state.n_epochs, model.state.saved()

    def _job(self, recipe: Recipe, before: Unrolled | None, call: Call) -> Job:
        return in_linear_code(super()._job(recipe, before, call), before)
