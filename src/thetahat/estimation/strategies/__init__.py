"""One `SearchStrategy` for each structure of likelihood."""

from thetahat.estimation.search.strategy import SearchStrategy
from thetahat.estimation.strategies.function import FunctionStrategy
from thetahat.estimation.strategies.mixture import MixtureRegressionStrategy, MixtureStrategy
from thetahat.estimation.strategies.regression import RegressionStrategy
from thetahat.estimation.strategies.single_distribution import SingleDistributionStrategy
from thetahat.models.model import Model

_SINGLE_DISTRIBUTION, _REGRESSION = SingleDistributionStrategy(), RegressionStrategy()
_MIXTURE, _MIXTURE_REGRESSION = MixtureStrategy(), MixtureRegressionStrategy()
_FUNCTION = FunctionStrategy()


def choose_strategy(model: Model) -> SearchStrategy:
    if model.family:
        return _SINGLE_DISTRIBUTION
    if not model.has_distribution:
        return _FUNCTION
    if model.is_mixture:
        return _MIXTURE_REGRESSION if model.predictors else _MIXTURE
    return _REGRESSION if model.predictors else _SINGLE_DISTRIBUTION
