"""Profile likelihood intervals where the regularity conditions fail: at boundaries, far tails and several maxima."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import thetahat as th

BEARINGS = th.datasets.load("bearings")
CRITICAL_VALUE = stats.chi2.ppf(0.95, 1) / 2


def test_probability_beyond_fitted_support_has_positive_upper_limit():
    fit = th.fit("uniform", [1, 2, 3, 4, 7], fixed={"lower": 0})
    assert (fit.sf(8).lower, fit.sf(8).upper) == approx((0, 1 - 8 / fit.estimate("upper").upper), rel=1e-4)
    excesses = stats.genpareto(-0.2).rvs(40, random_state=1)
    assert th.fit("genpareto", excesses).sf(4.1).upper > th.fit("exponential", excesses).dist.sf(4.1)
    assert th.fit("weibull3", BEARINGS).cdf(10).upper > th.fit("weibull", BEARINGS).dist.cdf(10)


def test_probability_with_underflowing_standard_error_has_an_interval():
    estimate = th.fit("weibull", BEARINGS).sf([1000, 1200])
    assert estimate.upper[1] < estimate.upper[0] < 1e-15
    assert " 0.0e" not in str(estimate)


def test_interval_includes_second_local_maximum():
    fit = th.fit("cauchy", [-10, -9.9, 10, 10.3], fixed={"scale": 1})
    estimate = fit.estimate("loc")
    assert estimate.lower < -10 and estimate.upper > 10.3
    assert fit.likelihood.log(loc=[estimate.lower, estimate.upper]) == approx(
        [fit.loglik - CRITICAL_VALUE] * 2, abs=1e-4
    )
    assert "Another local maximum" in fit.notes[0]


def test_typed_family_on_boundary_has_exact_interval():
    poisson = th.Family("exp(-l) l^x/x!", "x >= 0", "l > 0", discrete=True)
    assert th.fit(poisson, [0] * 100).estimate("l").upper == approx(-math.log(0.05) / 100, rel=1e-4)
    bernoulli = th.Family("p^x (1-p)^(1-x)", "0 <= x <= 1", "0 < p < 1", discrete=True)
    assert th.fit(bernoulli, [1] * 30).estimate("p").lower == approx(0.05 ** (1 / 30), rel=1e-4)


@pytest.mark.parametrize(
    "create_fit",
    [
        lambda: th.fit("exponential", [0.9, 0.8, 0.95, 0.5, 0.7], truncate=(None, 1)),
        lambda: th.fit(th.Family("(1 + rate x)/2", "-1 < x < 1", "-1 <= rate <= 1"), [0.5, 0.2, 0.9]),
        lambda: th.maximize(lambda rate: -((rate + 1) ** 2), {"rate": 0.5}, "rate >= 0"),
    ],
)
def test_interval_from_finite_boundary_ends_at_critical_value(create_fit):
    fit = create_fit()
    estimate = fit.estimate("rate")
    interior_limit = estimate.upper if estimate.lower == estimate.value else estimate.lower
    assert fit.likelihood.log(rate=interior_limit) == approx(fit.loglik - CRITICAL_VALUE, abs=1e-3)
    assert "ON A BOUNDARY" in str(fit)


def test_intervals_on_skew_normal_boundary():
    x = np.abs(np.random.default_rng(4).normal(size=40))
    fit = th.fit("skew_normal", x)
    assert fit.mean().lower < 0.7
    shape = fit.estimate("shape").lower
    assert th.fit("skew_normal", x, fixed={"shape": shape}).loglik == approx(fit.loglik - CRITICAL_VALUE, abs=1e-3)


def test_parameter_fixed_at_boundary_gives_intervals_of_limiting_model():
    counts = np.random.default_rng(0).negative_binomial(5, 0.3, 5000)
    fit = th.fit("negative_binomial", counts, fixed={"size": math.inf})
    poisson = th.fit("poisson", counts)
    assert tuple(fit.estimate("mean")) == approx(tuple(poisson.estimate("rate")), rel=1e-6)


@pytest.mark.slow
def test_infinite_mean_has_finite_lower_limit():
    fit = th.fit("pareto", [1, 2, 3, 14, 70], fixed={"scale": 1})
    shape = fit.estimate("shape").upper
    assert (fit.mean().lower, fit.mean().upper) == approx((shape / (shape - 1), math.inf), rel=1e-3)
    assert th.fit("lomax", stats.lomax(0.9).rvs(30, random_state=3)).mean().upper == math.inf


def test_ratio_is_unbounded_if_denominator_may_be_zero():
    estimate = th.fit("normal", [-1, 0.5, 2, 0.3, -0.4]).estimate("sigma/mu")
    assert (estimate.lower, estimate.upper) == (-math.inf, math.inf)


def test_mean_without_closed_form_has_an_interval():
    fit = th.fit("gompertz", BEARINGS)
    estimate = fit.mean()
    assert estimate.value == approx(fit.dist.to_scipy().expect())
    assert (estimate.lower, estimate.upper) == approx(estimate.value + np.array([-2, 2]) * estimate.se, rel=0.05)
