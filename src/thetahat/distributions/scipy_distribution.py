"""A distribution that SciPy evaluates."""

import functools

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.distributions.distribution import BaseDistribution


class ScipyDistribution(BaseDistribution):
    @functools.cached_property
    def support_bounds(self) -> tuple[float, float]:
        lower, upper = self.scipy_distribution.support()
        return float(lower), float(upper)

    def log_density(self, x: Floats) -> Floats:
        frozen = self.scipy_distribution
        return np.asarray(frozen.logpmf(x) if self.parameterization.support.is_discrete else frozen.logpdf(x))

    def log_tail(self, x: Floats, upper: bool) -> Floats:
        frozen = self.scipy_distribution
        with np.errstate(divide="ignore"):
            return np.asarray(frozen.logsf(x) if upper else frozen.logcdf(x))

    def invert_log_tail(self, log_tails: Floats, upper: bool) -> Floats:
        frozen = self.scipy_distribution
        tails = np.exp(log_tails)
        return np.asarray(frozen.isf(tails) if upper else frozen.ppf(tails))
