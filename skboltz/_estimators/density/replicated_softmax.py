"""The restricted Boltzmann machine for word counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_array

from ..._backend import Array
from ..._checks import check_auto_or_count, check_choice, check_count, check_flag
from ..._data.codecs.documents import Documents, check_counts
from ..._data.rows import Rows
from ..._data.storage import Block, Matrix, MatrixLike
from ..._evaluation.partition import LogPartition
from ..._machines.density import Way
from ..._machines.misfit import warn_of_misfit
from ..._machines.replicated import Replicated
from ..._machines.streams import Seed
from ..._recipes.replicated_softmax import TextRecipe, text_options
from ..common.lazy import lazy_on_dask
from ..common.transformer import model_of, read
from ..common.validation import check_table
from .restricted import RestrictedModel


@dataclass(eq=False, repr=False, kw_only=True)
class ReplicatedSoftmaxRBM(RestrictedModel):
    """Restricted Boltzmann machine for word counts (Salakhutdinov and Hinton 2009).

    It follows ``CountVectorizer`` in a Pipeline, or takes tf-idf. Given the hidden
    units, a document's words are draws from one softmax. For counts x that sum to n,
    the energy is ``-intercept_visible_ @ x - h @ (components_ @ x + intercept_hidden_ *
    n / length_)``.

    Training and `transform` scale every document to ``length_`` words, so that a long
    one neither outweighs the others nor saturates the hidden units. Likelihoods are
    those of the counts as they are, given their sum; `score_samples` is
    `log_likelihood`.

    The first three options are the ones most often changed.

    Parameters
    ----------
    n_components : int, default=256
        Number of hidden units. Hundreds suit features, and a few dozen suit topics.
    log_counts : bool, default=True
        Whether training and `transform` take ``log(1 + count)``, which makes the better
        features. Raw counts make the better likelihood.
    l2_decay : float or "auto", default="auto"
        A penalty on large weights. About 0.01 gives units that are easy to read.
    normalize : bool, default=True
        Whether `transform` centres the hidden units' probabilities, and gives each row
        one length, which suits linear models and nearest neighbours.
    learning_rate, batch_size, n_iter, algorithm, n_gibbs_steps, n_temperatures, \
optimizer, momentum, schedule, l1_decay, sparsity_target, sparsity_cost, dropout, \
center, shuffle, early_stopping, validation_fraction, n_iter_no_change, balance, \
warm_start, device, verbose, random_state
        As on `BernoulliRBM`, but with other defaults. ``optimizer`` is "adam", under
        which rare words learn as fast as common ones. ``algorithm`` and ``l2_decay``
        are "auto". With raw counts or up to 64 units, that aims at a density: "pt" with
        ``n_temperatures=3``, and a decay that grows with the units. Otherwise it makes
        the best features: "cd", and no decay.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The weights, against that of the average word. `top_features` reads them.
    intercept_hidden_, intercept_visible_ : ndarray
        The biases.
    length_ : int
        The median length of the training documents, but at most 200.
    history_ : list of dict
        As on `BernoulliRBM`, but without ``pseudo_likelihood``.
    h_samples_, input_range_, learning_rate_, batch_size_, n_iter_, random_state_, \
n_features_in_, feature_names_in_, stages_, visible_
        As on `BernoulliRBM`.

    Examples
    --------
    >>> from skboltz import ReplicatedSoftmaxRBM
    >>> X = [[5, 5, 0, 0], [0, 0, 5, 5]] * 50
    >>> rbm = ReplicatedSoftmaxRBM(4, log_counts=False, random_state=0).fit(X)
    >>> round(rbm.perplexity(X))  # Each document chooses between two of the words.
    2
    """

    log_counts: bool = True
    normalize: bool = True
    algorithm: str = "auto"
    n_temperatures: int = 3
    optimizer: str = "adam"
    l2_decay: float | str = "auto"  # type: ignore[assignment]

    _visible = "counts"

    @property
    def length_(self) -> int:
        return int(model_of(self).codec.length)

    def log_partition(
        self,
        method: str = "auto",
        *,
        length: int | None = None,
        n_steps: int | str = "auto",
        X: MatrixLike | None = None,
        random_state: Seed = None,
    ) -> LogPartition:
        """Compute log Z of the sequences of so many words.

        One annealing serves all lengths, and is kept until the parameters change.

        Parameters
        ----------
        method : {"auto", "exact", "ais"}, default="auto"
            "exact" goes through all states of at most 25 hidden units. "ais" lengthens
            documents word by word, and is checked by its reverse (RAISE).
        length : int, default=None
            By default ``length_``.
        n_steps : int or "auto", default="auto"
            About how many Gibbs steps the annealing has; "auto" is 1,000.
        X, random_state
            As on `BernoulliRBM.log_partition`.

        Returns
        -------
        log_partition : LogPartition
        """
        model: Replicated = model_of(self)
        length = self.length_ if length is None else check_count(length, "length", 0)
        method = check_choice(method, "method", ["auto", "exact", "ais"])
        way = Way(method, check_auto_or_count(n_steps, "n_steps"), random_state)
        return model.curve(way, None if X is None else read(self, X)[1]).at(length)

    @lazy_on_dask
    def log_likelihood(
        self, X: MatrixLike, *, log_partition: ArrayLike | None = None
    ) -> Array:
        """Compute the log-probability of each row of counts, given their sum.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Word counts. An empty document scores 0.
        log_partition : float or array-like of shape (n_samples,), default=None
            A value of log Z for each document's length, such as a pessimistic one.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            It counts all orders of the words, as a multinomial does.
        """
        scores, _, orders = self._sequence_scores(X, log_partition)
        return scores + orders

    def perplexity(
        self, X: MatrixLike, *, log_partition: ArrayLike | None = None
    ) -> float:
        """Compute the perplexity of a word, averaged by document; lower is better.

        It is ``exp(-mean(log p(sequence) / length))`` over those that have words.
        A model that guesses evenly gets the size of the vocabulary.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Word counts.
        log_partition : float or array-like of shape (n_samples,), default=None
            As in `log_likelihood`.

        Returns
        -------
        perplexity : float
        """
        scores, lengths, _ = self._sequence_scores(X, log_partition)
        if not (has_words := lengths > 0).any():
            raise ValueError("Every document of X is empty, so none can be scored.")
        return float(np.exp(-np.mean(scores[has_words] / lengths[has_words])))

    @lazy_on_dask
    def free_energy(self, X: MatrixLike) -> Array:
        """Compute F(x), where p(x) = exp(-F(x)) / Z for the Z of x's length.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Word counts.

        Returns
        -------
        free_energy : ndarray of shape (n_samples,)
        """
        scores, _, orders = model_of(self).sequence_scores(self._counts(X))
        energy: Array = -scores - orders
        return energy

    def sample(  # type: ignore[override]
        self,
        n_samples: int = 1,
        *,
        length: int | None = None,
        n_steps: int = 1000,
        random_state: Seed = None,
    ) -> Array:
        """Draw documents by parallel tempering.

        Parameters
        ----------
        n_samples : int, default=1
            Number of documents.
        length : int, default=None
            Their words; by default ``length_``. Far longer ones all tend to one topic.
        n_steps, random_state
            As on `BernoulliRBM.sample`.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            Word counts.
        """
        model: Replicated = model_of(self)
        sizes = check_count(n_samples, "n_samples"), check_count(n_steps, "n_steps")
        length = self.length_ if length is None else check_count(length, "length")
        X = model.documents(*sizes, length, self._sampling_stream(random_state))
        warn_of_misfit(model.misfit(), remedy=model.remedy)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def __skboltz_recipe__(self) -> TextRecipe:
        size = check_count(self.n_components, "n_components")
        log_counts = check_flag(self.log_counts, "log_counts")
        check_flag(self.normalize, "normalize")
        return TextRecipe(
            sizes=[size],
            layers=[text_options(self, size, log_counts)],
            codec=Documents,
            codec_options={"log_counts": log_counts},
            **self._recipe_fields("n_components"),
        )

    def _features(self, model: Any, rows: Rows) -> Array:
        features = super()._features(model, rows)
        is_normalized = check_flag(self.normalize, "normalize")
        return model.normalized(features) if is_normalized else features

    def _hidden_means(self, model: Any, features: Block) -> Block:
        return model.unnormalized(features) if self.normalize else features

    def __skboltz_model__(self) -> Replicated:
        return Replicated(**vars(super().__skboltz_model__()))

    def _counts(self, X: MatrixLike) -> Matrix:
        return check_counts(check_table(self, X))

    def _sequence_scores(
        self, X: MatrixLike, log_partition: ArrayLike | None
    ) -> tuple[Array, Array, Array]:
        """Get log p of each document as a sequence, its length, and its log-orders."""
        model: Replicated = model_of(self)
        scores, lengths, orders = model.sequence_scores(self._counts(X))
        warn_of_misfit(model.misfit(), remedy=model.remedy)
        if log_partition is None:
            return scores - model.checked_curve().estimates(lengths), lengths, orders
        given = check_array(
            np.ravel(log_partition), ensure_2d=False, input_name="log_partition"
        )
        if len(given) not in (1, len(scores)):
            raise ValueError(
                f"log_partition has {len(given)} values, but X has {len(scores)} rows."
            )
        return scores - given, lengths, orders
