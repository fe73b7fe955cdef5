"""Moments at many parameter values at once.

Each result has the mean in its first row, then the central moments up to `max_order`, and a column for each point.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.distributions import tails
from thetahat.distributions.distribution import BaseDistribution, name_parameters
from thetahat.distributions.quadrature_rules import QUANTILE_LOG_ODDS, QUANTILE_WEIGHTS, sum_weighted_powers
from thetahat.distributions.typed_distribution import TypedDistribution
from thetahat.family.declaration import Family

# Every fifth point of the full rule.
_COARSE_LOG_ODDS = QUANTILE_LOG_ODDS[::5]
_COARSE_WEIGHTS = 5 * QUANTILE_WEIGHTS[::5]


def compute_distribution_moments(distributions: Sequence[BaseDistribution], max_order: int) -> Floats:
    """From each distribution's own mean and quadrature rule."""
    means = [distribution.mean() for distribution in distributions]
    central_moments = [
        [distribution.compute_moment(order, mean) for distribution, mean in zip(distributions, means, strict=True)]
        for order in range(2, max_order + 1)
    ]
    return np.array([means, *central_moments])


def compute_moments_from_quantiles(family: Family, theta: Floats, max_order: int) -> Floats:
    """For a continuous family at each row of `theta`, by a coarse tanh-sinh rule."""
    if family.user_definition:
        distributions = [TypedDistribution(family, name_parameters(family, row, math.inf)) for row in theta]
        if any(distribution.may_be_multimodal for distribution in distributions):
            return compute_distribution_moments(distributions, max_order)
    log_tails = -np.logaddexp(0, np.abs(_COARSE_LOG_ODDS))
    quantiles = np.hstack(
        [
            tails.compute_quantiles(
                family, theta, log_tails[(_COARSE_LOG_ODDS > 0) == upper], math.inf, upper, math.nan
            )
            for upper in (False, True)
        ]
    )

    def compute_moments_about(origins: Floats, order: int) -> Floats:
        rows = zip(quantiles, origins, strict=True)
        return np.array([sum_weighted_powers(x - origin, _COARSE_WEIGHTS, order) for x, origin in rows])

    medians = quantiles[:, len(_COARSE_LOG_ODDS) // 2]
    means = medians + compute_moments_about(medians, 1)
    return np.array([means, *(compute_moments_about(means, order) for order in range(2, max_order + 1))])


def compute_scipy_moments(frozen: Any, max_order: int, point_count: int) -> Floats:
    """From the mean, variance, skewness and excess kurtosis of a frozen SciPy distribution."""
    moments = np.array(frozen.stats("mvsk"[:max_order]), np.float64).reshape(max_order, -1)
    for order in range(3, max_order + 1):
        standardized = moments[order - 1] + (3 if order == 4 else 0)
        moments[order - 1] = standardized * moments[1] ** (order / 2)
    return np.array(np.broadcast_to(moments, (max_order, point_count)))
