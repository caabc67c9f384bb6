"""A replicated softmax as a density of documents of any length."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from .._backend import Array
from .._data.codecs.documents import Documents
from .._data.rows import Rows
from .._data.storage import Block, Matrix
from .._evaluation.annealing import TARGET_DOUBT, doubt
from .._evaluation.lengths import Curve, anneal_lengths, enumerate_lengths
from .._evaluation.partition import is_quick_to_enumerate
from .._inference.sampling import draw_rows
from .density import Way
from .misfit import digest
from .streams import Stream, draw_seed
from .undirected import Undirected, warn_of_unreliable

_N_STEPS, _QUICK_ENUMERATION = 1000, 2**24
_STILL = 1e-3
# A row under this share of the usual length says too little to be stretched.
ROW_LENGTH, FAINT = 3.0, 0.5
# At multiples of the model's length, the nats a word by which the estimates may differ.
_DOUBTS = {1: 0.1, 4: 0.5}


@dataclass(frozen=True, kw_only=True)
class Replicated(Undirected):
    """The hidden biases stand for the codec's length, and grow with a document's."""

    codec: Documents

    remedy = (
        "For likelihoods and samples, fit at most 64 hidden units, with "
        "log_counts=False; if that is not enough, raise l2_decay."
    )

    @property
    def centre_and_spread(self) -> tuple[Array, float]:
        """The hidden units' means in training, and how far a row usually lies off."""
        (spread,) = self.state.spreads or [1.0]
        return self.state.offsets[1], max(spread**0.5, _STILL)

    def normalized(self, means: Array) -> Array:
        """Centre hidden means, and give each row one length, in place."""
        centre, spread = self.centre_and_spread
        means -= centre
        lengths = np.sqrt(np.einsum("ij,ij->i", means, means))[:, None]
        means *= ROW_LENGTH / np.maximum(lengths, FAINT * spread)
        return means

    def unnormalized(self, features: Block) -> Array:
        centre, spread = self.centre_and_spread
        return np.asarray(features * (spread / ROW_LENGTH) + centre).clip(0, 1)

    def documents(
        self, n_samples: int, n_steps: int, length: int, rng: np.random.Generator
    ) -> Array:
        """Draw the counts of documents that have so many words."""
        (visible, hidden), scale = self.network.biases, length / self.codec.length
        units = [replace(self.codec, length=length).units, self.network.units[1]]
        rbm = replace(self.network, biases=[visible, scale * hidden], units=units)
        (words, above), ops = self.state.path_rates(), self.backend()
        ops.seed(rng)
        X: Array = np.empty((n_samples, rbm.sizes[0]), self.dtype)
        draw_rows(ops, rbm, [scale * words, above], X, n_steps)
        return X

    def curve(self, way: Way, rows: Rows | None = None) -> Curve:
        """Find or recall log Z for all lengths; ``rows`` start the reverse chains."""
        (method, n_steps, random_state, _), state, rbm = way, self.state, self.network
        is_quick = is_quick_to_enumerate(rbm, _QUICK_ENUMERATION)
        if method == "exact" or (method == "auto" and is_quick):
            if (key := f"lengths exact {digest(rbm.parameters)}") not in self.cache:
                self.cache[key] = list(enumerate_lengths(rbm, self.codec.length))
            return Curve(*self.cache[key])
        seed = state.seed if random_state is None else draw_seed(random_state)
        starts = state.data_states[1]
        if rows is not None:
            picks = np.random.default_rng(seed).permutation(len(rows))[: len(starts)]
            starts = np.rint(self.features(Rows(rows.read(picks), rows.n_features)))
        key = f"lengths {n_steps} {seed} {digest([*rbm.parameters, starts])}"
        if key not in self.cache:
            ops = self.backend()
            ops.seed(Stream.LOG_PARTITION.of(seed, state.n_epochs))
            steps = _N_STEPS if n_steps == "auto" else int(n_steps)
            with self.show_annealing() as report:
                found = anneal_lengths(
                    ops, rbm, self.codec.length, starts, steps, report
                )
            self.cache[key] = list(found)
        return Curve(*self.cache[key])

    def checked_curve(self) -> Curve:
        """Get the default `curve`, and warn once if it is unreliable for a word."""
        n_known, curve = len(self.cache), self.curve(Way())
        for factor, per_word in _DOUBTS.items() if len(self.cache) > n_known else ():
            found = curve.at(length := factor * self.codec.length)
            if doubt(found) > per_word * length + TARGET_DOUBT:
                warn_of_unreliable(found, self.remedy)
                break
        return curve

    def sequence_scores(self, counts: Matrix) -> Array:
        """Score rows of raw counts, in three rows of figures.

        They are ``log p + log Z`` of a sequence of a document's words, its length, and
        the logarithm of the number of such sequences.
        """
        (weights,), (visible, hidden) = self.network.weights, self.network.biases

        def score(block: Block) -> Array:
            block = sparse.csr_array(block)
            lengths = block.sum(axis=1)
            field = block @ weights + lengths[:, None] * hidden / self.codec.length
            numerators = block @ visible[0] + np.logaddexp(0, field).sum(axis=1)
            repeats = sparse.csr_array(
                (gammaln(block.data + 1), block.indices, block.indptr), block.shape
            )
            orders = gammaln(lengths + 1) - repeats.sum(axis=1)
            return np.column_stack([numerators, lengths, orders])

        rows = Rows(counts, counts.shape[1])
        return rows.apply(score, np.float64, len(hidden[0]), takes_sparse=True).T
