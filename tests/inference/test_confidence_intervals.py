"""Confidence intervals, against closed forms and against profile likelihoods computed with SciPy."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from problems import draw_problem
from pytest import approx
from scipy import optimize, stats

import thetahat as th
from thetahat.family.catalogue import CATALOGUE

BEARINGS = th.datasets.load("bearings")
CRITICAL_DROP = stats.chi2.ppf(0.95, 1) / 2  # Of the log-likelihood, at a 95% confidence limit.


@pytest.mark.parametrize("family", CATALOGUE)
def test_loglik_drop_equals_critical_value_at_each_limit(family):
    problem = draw_problem(7, family, "complete", 400, wild=False)
    fit = problem.fit()
    for name in fit.se:
        estimate = fit.estimate(name)
        assert estimate.lower <= estimate.value <= estimate.upper
        for limit, is_open in zip((estimate.lower, estimate.upper), estimate.open, strict=True):
            if not (is_open or math.isnan(estimate.se)):
                restricted = th.fit(family, problem.lower, fixed=problem.fixed | {name: limit})
                assert fit.loglik - restricted.loglik == approx(CRITICAL_DROP, abs=1e-3)


def test_normal_mean_interval_matches_closed_form():
    half_width = BEARINGS.std() * math.sqrt(math.exp(stats.chi2.ppf(0.9, 1) / 23) - 1)
    estimate = th.fit("normal", BEARINGS).estimate("mu", level=0.9)
    assert tuple(estimate) == approx(
        (BEARINGS.mean(), BEARINGS.std() / math.sqrt(23), BEARINGS.mean() - half_width, BEARINGS.mean() + half_width)
    )


def compute_weibull_profile_loglik(value, compute_scale):
    """Maximise over the shape, with the scale that holds the target at `value`."""

    def compute_negative_loglik(shape):
        return -stats.weibull_min.logpdf(BEARINGS, shape, scale=compute_scale(value, shape)).sum()

    return -optimize.minimize_scalar(compute_negative_loglik, bounds=(0.5, 6), options={"xatol": 1e-9}).fun


@pytest.mark.parametrize(
    ("compute_estimate", "compute_scale"),
    [
        (lambda fit: fit.quantile(0.1), lambda quantile, shape: quantile / (-math.log(0.9)) ** (1 / shape)),
        (lambda fit: fit.sf(100), lambda p, shape: 100 / (-math.log(p)) ** (1 / shape)),
        (lambda fit: fit.cdf(20), lambda p, shape: 20 / (-math.log1p(-p)) ** (1 / shape)),
        (lambda fit: fit.mean(), lambda mean, shape: mean / math.gamma(1 + 1 / shape)),
        (lambda fit: fit.estimate("scale - 50 shape"), lambda value, shape: max(value + 50 * shape, 1)),
    ],
)
def test_intervals_of_derived_quantities_match_scipy_profile(compute_estimate, compute_scale):
    fit = th.fit("weibull", BEARINGS)
    estimate = compute_estimate(fit)
    values = (estimate.lower, estimate.value, estimate.upper)
    drops = [fit.loglik - compute_weibull_profile_loglik(value, compute_scale) for value in values]
    assert drops == approx([CRITICAL_DROP, 0, CRITICAL_DROP], abs=1e-4)


def test_reciprocal_has_transformed_interval_and_delta_method_se():
    fit = th.fit("exponential", BEARINGS)
    rate, mean = fit.estimate("rate"), fit.estimate("1/rate")
    assert tuple(mean) == approx(
        (BEARINGS.mean(), BEARINGS.mean() / math.sqrt(23), 1 / rate.upper, 1 / rate.lower), rel=1e-5
    )


def test_wald_interval_is_symmetric_on_link_scale():
    estimate = th.fit("poisson", [1]).estimate("rate", method="wald")
    assert (estimate.lower, estimate.upper) == approx(np.exp(stats.norm.ppf([0.025, 0.975])))


def test_array_argument_gives_estimates_of_same_shape():
    fit = th.fit("weibull", BEARINGS)
    estimate = fit.quantile([[0.1], [0.5]])
    assert estimate.lower.shape == (2, 1)
    assert estimate.upper[1, 0] == fit.quantile(0.5).upper
    assert "quantile 0.5" in str(estimate)


def test_uniform_endpoint_has_exact_interval():
    with_fixed_lower = th.fit("uniform", BEARINGS, fixed={"lower": 0}).estimate("upper")
    assert (with_fixed_lower.lower, with_fixed_lower.upper) == approx(
        (BEARINGS.max(), BEARINGS.max() / 0.05 ** (1 / 23)), rel=1e-5
    )
    with_free_lower = th.fit("uniform", BEARINGS).estimate("upper")
    assert with_free_lower.upper == approx(BEARINGS.min() + np.ptp(BEARINGS) / 0.05 ** (1 / 22), rel=1e-5)


def test_zero_events_give_rule_of_three():
    estimate = th.fit("binomial", [0], fixed={"trials": 100}).estimate("p")
    assert (estimate.lower, estimate.upper) == approx((0, 1 - 0.05**0.01), rel=1e-5)


def test_limit_is_open_if_profile_never_reaches_critical_value():
    fit = th.fit("student_t", BEARINGS)
    assert (fit.estimate("df").upper, fit.estimate("df").open) == (math.inf, (False, True))
    assert "open (inf)" in str(fit)


def test_discrete_quantile_has_integer_limits():
    fit = th.fit("poisson", [9, 8, 6, 5])
    rate, estimate = fit.estimate("rate"), fit.quantile(0.9)
    assert [estimate.lower, estimate.value, estimate.upper] == stats.poisson.ppf(
        0.9, [rate.lower, 7, rate.upper]
    ).tolist()


def test_table_has_dataframe_type_of_input():
    assert isinstance(th.fit("weibull", BEARINGS).table(), pd.DataFrame)
    table = th.fit("weibull", "hours", data=pl.DataFrame({"hours": BEARINGS})).table()
    assert (type(table), table.columns) == (pl.DataFrame, ["parameter", "estimate", "se", "lower", "upper"])


@pytest.mark.parametrize(
    "call_method",
    [
        lambda fit: fit.estimate("shap"),
        lambda fit: fit.estimate("__import__('os')"),
        lambda fit: fit.quantile(10),
        lambda fit: fit.estimate("shape", level=95),
        lambda fit: fit.estimate("shape", method="exact"),
        lambda fit: fit.return_level(0.5),
        lambda fit: fit.gof(reps=0),
    ],
)
def test_invalid_arguments_are_rejected(call_method):
    with pytest.raises(th.Error):
        call_method(th.fit("weibull", BEARINGS))
