"""scikit-learn estimators for Boltzmann machines."""

from ._estimators.autoencoder import DBNAutoencoder
from ._estimators.bayes.classifier import GenerativeBayesClassifier
from ._estimators.density.autoregressive_rbm import AutoregressiveRBM
from ._estimators.density.convolutional_dbn import ConvolutionalDBN
from ._estimators.density.convolutional_rbm import ConvolutionalRBM
from ._estimators.density.dbm import DBMTransformer
from ._estimators.density.dbn import DBNTransformer
from ._estimators.density.gaussian_rbm import GaussianRBM
from ._estimators.density.imputer import RBMImputer
from ._estimators.density.mixed_rbm import MixedRBM
from ._estimators.density.rbm import BernoulliRBM
from ._estimators.density.replicated_softmax import ReplicatedSoftmaxRBM
from ._estimators.density.unrestricted import BoltzmannMachine
from ._estimators.inspection import top_features
from ._estimators.outliers import RBMOutlierDetector
from ._estimators.scoring import log_likelihood_scorer
from ._estimators.supervised.deep_classifiers import DBMClassifier, DBNClassifier
from ._estimators.supervised.rbm_classifier import RBMClassifier
from ._estimators.supervised.regressor import DBNRegressor
from ._evaluation.partition import LogPartition

__version__ = "0.1.0"

__all__ = [
    "AutoregressiveRBM",
    "BernoulliRBM",
    "BoltzmannMachine",
    "ConvolutionalDBN",
    "ConvolutionalRBM",
    "DBMClassifier",
    "DBMTransformer",
    "DBNAutoencoder",
    "DBNClassifier",
    "DBNRegressor",
    "DBNTransformer",
    "GaussianRBM",
    "GenerativeBayesClassifier",
    "LogPartition",
    "MixedRBM",
    "RBMClassifier",
    "RBMImputer",
    "RBMOutlierDetector",
    "ReplicatedSoftmaxRBM",
    "log_likelihood_scorer",
    "top_features",
]

# Saved models name classes by their public path, so private modules may move.
for _name in __all__:
    globals()[_name].__module__ = __name__
