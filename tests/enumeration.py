"""Brute force over all states of a small network, with maths of its own."""

import itertools

import numpy as np
from scipy.linalg import block_diag
from scipy.special import logsumexp, softmax
from scipy.stats import chisquare

from skboltz import BernoulliRBM, BoltzmannMachine, DBMTransformer, DBNTransformer
from skboltz._model.network import Network
from skboltz._model.units import CoupledUnits


def all_states(n_units):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n_units)))


def random_network(sizes, seed=0, scale=1.0, coupled=False):
    rng = np.random.default_rng(seed)
    weights = [scale * rng.normal(size=pair) for pair in itertools.pairwise(sizes)]
    biases = [0.5 * rng.normal(size=(1, size)) for size in sizes]
    halves = [np.triu(scale * rng.normal(size=(size, size)), 1) for size in sizes]
    units = [CoupledUnits(weights=half + half.T) for half in halves]
    return Network(weights, biases, units if coupled else ())


def two_modes(n_units=6, strength=3.0):
    """Make an RBM that is all off or, about three times as often, all on."""
    bias = np.full((1, n_units), -n_units * strength / 2)
    return Network(
        [np.full((n_units, n_units), strength)], [bias + 1.1 / n_units, bias]
    )


def model_of(network, **options):
    """Make a fitted estimator that has this network's parameters."""
    n_visible, *sizes = network.sizes
    biases = [each[0] for each in network.biases]
    X = np.tri(2 * n_visible, n_visible, -n_visible // 2)
    if network.is_restricted:
        return BernoulliRBM.from_parameters(network.weights[0].T, *biases, **options)
    if network.factorizes:
        model = DBMTransformer(sizes, n_iter=0, random_state=0).fit(X)
        model.coefs_, model.intercepts_ = network.weights, biases
        return model
    model = BoltzmannMachine(sum(sizes), n_iter=0, random_state=0).fit(X)
    model.weights_ = block_diag(*(each.weights for each in network.units))
    model.intercept_ = np.concatenate(biases)
    for weights in network.weights:
        model.weights_[:n_visible, n_visible:] = weights
        model.weights_[n_visible:, :n_visible] = weights.T
    return model


def dbn_of(networks):
    """Make a fitted DBN from RBMs; also return its exact p(v)."""
    sizes = [each.sizes[1] for each in networks]
    dbn = DBNTransformer(sizes, n_iter=0, random_state=0)
    dbn.fit(all_states(networks[0].sizes[0])).rbms_ = list(map(model_of, networks))
    probability = np.exp(log_marginal(networks[-1]))
    for network in networks[-2::-1]:
        below, above = map(all_states, network.sizes)
        field = above @ network.weights[0].T + network.biases[0]
        probability = probability @ softmax(field @ below.T, axis=1)
    return dbn, probability


def log_weights(network):
    """Return each layer's part of every joint state, and minus the energies."""
    sizes = network.sizes
    layers = np.split(all_states(sum(sizes)), np.cumsum(sizes)[:-1], axis=1)
    total = sum(s @ b[0] for s, b in zip(layers, network.biases, strict=True))
    for index, weights in enumerate(network.weights):
        total += np.einsum("ni,ij,nj->n", layers[index], weights, layers[index + 1])
    if not network.factorizes:
        for states, units in zip(layers, network.units, strict=True):
            total += np.einsum("ni,ij,nj->n", states, np.triu(units.weights), states)
    return layers, total


def log_partition(network):
    return logsumexp(log_weights(network)[1])


def log_marginal(network):
    """Return log p(v), in the order of `all_states`."""
    total = log_weights(network)[1].reshape(2 ** network.sizes[0], -1)
    return logsumexp(total, axis=1) - logsumexp(total)


def finite_differences(objective, network):
    gradients = [np.zeros_like(values) for values in network.parameters]
    for values, gradient in zip(network.parameters, gradients, strict=True):
        for index in np.ndindex(values.shape):
            for sign in 1, -1:
                kept = values[index]
                values[index] += sign * 1e-5
                gradient[index] += sign * objective(network) / 2e-5
                values[index] = kept
    return gradients


def codes(rows):
    return np.asarray(rows, int) @ 2 ** np.arange(rows.shape[1])[::-1]


def assert_drawn_from(rows, probability):
    counts = np.bincount(codes(rows), minlength=len(probability))
    expected = len(rows) * probability / probability.sum()
    # A processor that rounds otherwise makes other draws. About a hundred tests call
    # this, so at 1e-3 one processor in ten would fail by chance.
    assert chisquare(counts, expected).pvalue > 1e-4
