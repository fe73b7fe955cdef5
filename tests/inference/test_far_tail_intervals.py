"""Profile intervals of tail probabilities whose estimates underflow."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import thetahat as th


@pytest.mark.parametrize(("family", "x"), [("gamma", 1e300), ("weibull", 1e20), ("weibull", 1e100), ("gompertz", 100)])
def test_interval_is_zero_if_both_limits_underflow(family, x):
    fit = th.fit(family, np.random.default_rng(0).gamma(2, 1, 50))
    assert (fit.sf(x).lower, fit.sf(x).upper) == (0, 0)
    assert (fit.cdf(x).lower, fit.cdf(x).upper) == (1, 1)


def test_upper_limit_that_does_not_underflow_is_at_the_critical_drop():
    data = np.random.default_rng(0).gamma(2, 1, 5)
    fit = th.fit("weibull", data)
    estimate = fit.sf(100)

    def compute_negative_loglik(shape):
        scale = 100 / (-math.log(estimate.upper)) ** (1 / shape)
        return -stats.weibull_min.logpdf(data, shape, scale=scale).sum()

    constrained = optimize.minimize_scalar(compute_negative_loglik, bounds=(0.3, 5))
    assert estimate.value == estimate.lower == 0
    assert 2 * (fit.loglik + constrained.fun) == approx(stats.chi2.ppf(0.95, 1), abs=2e-3)


def test_upper_limit_is_that_of_a_limiting_model_with_a_heavier_tail():
    """The exponential limit of the Gompertz is within the critical drop, and has by far the largest tail."""
    data = np.random.default_rng(0).gamma(2, 1, 5)
    fit = th.fit("gompertz", data)
    rate = -math.log(fit.sf(1000).upper) / 1000
    drop = fit.loglik - stats.expon.logpdf(data, scale=1 / rate).sum()
    assert 2 * drop == approx(stats.chi2.ppf(0.95, 1), abs=2e-3)
