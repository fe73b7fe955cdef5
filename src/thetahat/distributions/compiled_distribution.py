"""A distribution whose probabilities come from its family's compiled formulas, and its draws and moments from SciPy."""

import functools
import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.distributions import probabilities, tails
from thetahat.distributions.distribution import BaseDistribution
from thetahat.family.declaration import Family


class CompiledDistribution(BaseDistribution):
    parameterization: Family

    @functools.cached_property
    def support_bounds(self) -> tuple[float, float]:
        lower, upper = probabilities.compute_support_bounds(self.parameterization, self._theta)
        return lower, min(upper, self._trials)

    def log_density(self, x: Floats) -> Floats:
        family = self.parameterization
        lower, upper = self.support_bounds
        is_in_support = np.isfinite(x) & (family.support.is_circular | (lower <= x) & (x <= upper))
        if family.support.is_discrete:
            is_in_support &= x == np.floor(x)
        log_pdf = np.where(np.isnan(x), math.nan, -math.inf)
        values = probabilities.compute_log_densities(family, self._theta[None], x[is_in_support], self._trials)[0]
        # On an open end of the support a formula may be 0·log(0).
        log_pdf[is_in_support] = np.where(np.isnan(values), -math.inf, values)
        return log_pdf

    def log_tail(self, x: Floats, upper: bool) -> Floats:
        return np.asarray(tails.compute_log_tails(self.parameterization, self._theta[None], x, self._trials, upper)[0])

    def invert_log_tail(self, log_tails: Floats, upper: bool) -> Floats:
        family = self.parameterization
        quantiles = tails.compute_quantiles(family, self._theta[None], log_tails, self._trials, upper, math.nan)
        return np.asarray(quantiles[0] + 0.0)  # Adding 0 turns -0.0 into 0.0.
