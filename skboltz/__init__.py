"""scikit-learn estimators for Boltzmann machines."""

from ._estimators.bayes import GenerativeBayesClassifier
from ._estimators.dbm import DBMTransformer
from ._estimators.dbn import DBNTransformer
from ._estimators.deep_classifiers import DBMClassifier, DBNClassifier
from ._estimators.gaussian import GaussianRBM
from ._estimators.imputer import RBMImputer
from ._estimators.machine import BoltzmannMachine
from ._estimators.rbm import BernoulliRBM
from ._estimators.rbm_classifier import RBMClassifier
from ._estimators.regressor import DBNRegressor
from ._estimators.scoring import log_likelihood_scorer
from ._evaluation.partition import LogPartition

__version__ = "0.1.0"

__all__ = [
    "BernoulliRBM",
    "BoltzmannMachine",
    "DBMClassifier",
    "DBMTransformer",
    "DBNClassifier",
    "DBNRegressor",
    "DBNTransformer",
    "GaussianRBM",
    "GenerativeBayesClassifier",
    "LogPartition",
    "RBMClassifier",
    "RBMImputer",
    "log_likelihood_scorer",
]

# Saved models name classes by their public path, so private modules may move.
for _name in __all__:
    globals()[_name].__module__ = __name__
