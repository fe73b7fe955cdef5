"""Exact bias, variance, mean squared error and verdicts, against textbook formulas and simulation."""

import math

import numpy as np
import pytest
from derivation_helpers import (
    POWER_FAMILY_ARGUMENTS,
    derive,
    derive_cached,
    evaluate_formula,
    is_equivalent,
    render_unwrapped,
)
from scipy import stats

import thetahat as th

NORMAL_VARIANCE_ARGUMENTS = ("exp(-(x - mu)^2/(2 v))/sqrt(2 pi v)", None, ["mu", "v > 0"])
# Verdicts, as (unbiased, consistent, attains_bound, mvue).
EFFICIENT = (True, True, True, True)
MVUE_ABOVE_BOUND = (True, True, False, True)
BIASED = (False, True, False, False)
BIASED_IRREGULAR = (False, True, None, False)

MLE_CASES = [
    ("poisson", {}, "rate", "0", "rate/n", "rate/n", EFFICIENT),
    ("binomial", {}, "p", "0", "p*(1-p)/(trials*n)", "p*(1-p)/(trials*n)", EFFICIENT),
    ("exponential", {}, "rate", "rate/(n-1)", "n**2*rate**2/((n-1)**2*(n-2))", "rate**2/n", BIASED),
    (POWER_FAMILY_ARGUMENTS, {}, "theta", "theta/(n-1)", "n**2*theta**2/((n-1)**2*(n-2))", "theta**2/n", BIASED),
    (NORMAL_VARIANCE_ARGUMENTS, {"mu": 0}, "v", "0", "2*v**2/n", "2*v**2/n", EFFICIENT),
    (NORMAL_VARIANCE_ARGUMENTS, {}, "v", "-v/n", "2*(n-1)*v**2/n**2", "2*v**2/n", BIASED),
    ("uniform", {"lower": 0}, "upper", "-upper/(n+1)", "n*upper**2/((n+1)**2*(n+2))", None, BIASED_IRREGULAR),
    ("uniform", {"upper": 0}, "lower", "-lower/(n+1)", "n*lower**2/((n+1)**2*(n+2))", None, BIASED_IRREGULAR),
    ("inverse_gaussian", {}, "mean", "0", "mean**3/(n*shape)", "mean**3/(n*shape)", EFFICIENT),
    ("pareto", {}, "shape", "2*shape/(n-2)", "n**2*shape**2/((n-2)**2*(n-3))", None, BIASED_IRREGULAR),
]


@pytest.mark.parametrize(("family", "fixed", "param", "bias", "variance", "bound", "verdicts"), MLE_CASES)
def test_mle_properties_match_textbook_formulas(family, fixed, param, bias, variance, bound, verdicts):
    derivation = derive(family if isinstance(family, str) else th.Family(*family), fixed=fixed)
    assert is_equivalent(derivation.bias[param], bias)
    assert is_equivalent(derivation.variance[param], variance)
    assert is_equivalent(derivation.mse[param], f"({bias})**2 + {variance}")
    if bound is None:
        assert derivation.crlb[param] is None
    else:
        assert is_equivalent(derivation.crlb[param], bound)
    assert derivation.verdicts[param] == verdicts


def test_conditions_for_finite_moments_are_reported():
    assert [str(condition) for condition in derive_cached("exponential").conditions["rate"]] == ["n > 2"]


def test_jensen_inequality_gives_direction_of_unknown_bias():
    geometric = derive_cached("geometric_failures")
    assert geometric.bias["p"] is None
    assert "biased upward" in render_unwrapped(geometric)


POOLED_VARIANCE = "((n1-1)*var(x1) + (n2-1)*var(x2)) / (n1+n2-2)"
MIDRANGE = "(min(x) + max(x))/2"
UNIFORM_MEAN = "(lower + upper)/2"
USER_ESTIMATOR_CASES = [
    ("normal", "sum((x - mean(x))^2)/(n - 1)", "sigma^2", "0", "2*sigma**4/(n-1)", MVUE_ABOVE_BOUND),
    ("normal", "mean((x - mean(x))^2)", "sigma^2", "-sigma**2/n", "(2*n-1)*sigma**4/n**2", BIASED),
    ("normal", POOLED_VARIANCE, "sigma^2", "0", "2*sigma**4/(n1+n2-2)", (True, True, False, None)),
    ("normal", "3", "mu", "3 - mu", "(3 - mu)**2", (False, False, False, False)),
    ("poisson", "var(x)", None, "0", "rate/n + 2*rate**2/(n-1)", (True, True, False, False)),
    ("poisson", "(1-1/n)^sum(x)", "exp(-rate)", "0", "exp(-2*rate)*(exp(rate/n)-1)", MVUE_ABOVE_BOUND),
    ("exponential", "(n - 1)/sum(x)", None, "0", "rate**2/(n-2)", MVUE_ABOVE_BOUND),
    ("exponential", "n min(x)", "1/rate", "0", "1/rate**2", (True, None, False, False)),
    ("uniform", MIDRANGE, UNIFORM_MEAN, "0", "(upper-lower)**2/(2*(n+1)*(n+2))", (True, True, None, True)),
    ("uniform", "mean(x)", UNIFORM_MEAN, "0", "(upper-lower)**2/(12*n)", (True, True, None, False)),
]


@pytest.mark.parametrize(("family", "estimator", "target", "bias", "mse", "verdicts"), USER_ESTIMATOR_CASES)
def test_user_estimator_properties_match_textbook_formulas(family, estimator, target, bias, mse, verdicts):
    analysis = derive_cached(family).analyze(estimator, target=target)
    assert is_equivalent(analysis.bias, bias)
    assert is_equivalent(analysis.mse, mse)
    assert analysis.verdicts == verdicts
    assert "MSE" in str(analysis)
    assert "MSE" in analysis.latex()


@pytest.mark.parametrize(
    ("family", "estimator", "target"),
    [("cauchy", "mean(x)", "loc"), ("normal", "max(x)", "mu"), ("gamma", "median(x)", "shape/rate")],
)
def test_unproved_properties_are_none(family, estimator, target):
    analysis = derive_cached(family).analyze(estimator, target=target)
    assert (analysis.bias, analysis.variance, analysis.mse) == (None, None, None)
    assert analysis.verdicts == (None, None, None, None)


def test_uniform_with_restricted_parameter_is_not_complete():
    derivation = derive(th.Family("1/theta", "0 <= x <= theta", "theta >= 1"))
    assert derivation.analyze("(n + 1)/n * max(x)").verdicts.mvue is None
    assert derivation.evaluate([0.2, 0.5]) == {"theta": 1}


def draw_topp_leone(size, random_state):
    """Draw by inversion, with a = 2."""
    return 1 - np.sqrt(1 - random_state.random(size) ** 0.5)


# Each family with its true parameters, and a sampler that is independent of the library.
SIMULATION_CASES = [
    (("sqrt(2/pi) x^2 exp(-x^2/(2a^2))/a^3", "x > 0", "a > 0"), {"a": 2}, stats.maxwell(scale=2).rvs),
    (("2x/theta^2", "0 < x <= theta", "theta > 0"), {"theta": 3}, stats.powerlaw(2, scale=3).rvs),
    (("1/theta", "theta <= x <= 2 theta", "theta > 0"), {"theta": 3}, stats.uniform(3, 3).rvs),
    (("1/(3t)", "-t < x < 2t", "t > 0"), {"t": 2}, stats.uniform(-2, 6).rvs),
    (("1/(2s)", "m - s <= x <= m + s", ["m", "s > 0"]), {"m": 1, "s": 2}, stats.uniform(-1, 4).rvs),
    (("exp(-(x - m) - exp(-(x - m)))", None, "m"), {"m": 1}, stats.gumbel_r(1).rvs),
    (("2a (1 - x) x^(a - 1) (2 - x)^(a - 1)", "0 < x < 1", "a > 0"), {"a": 2}, draw_topp_leone),
    (("1/(2k + 1)", "-k <= x <= k", "integer k >= 0"), {"k": 9}, stats.randint(-9, 10).rvs),
    ("inverse_gaussian", {"mean": 2, "shape": 5}, stats.invgauss(2 / 5, scale=5).rvs),
    ("lognormal", {"mu": 1, "sigma": 0.5}, stats.lognorm(0.5, scale=math.e).rvs),
    ("pareto", {"shape": 3, "scale": 2}, stats.pareto(3, scale=2).rvs),
]


@pytest.mark.parametrize(("family", "true_params", "draw_samples"), SIMULATION_CASES)
def test_exact_bias_and_mse_agree_with_simulation(family, true_params, draw_samples):
    if isinstance(family, str):
        derivation = derive_cached(family)
    else:
        derivation = derive(th.Family(*family, discrete="k" in true_params))
    sample_size = 16
    samples = draw_samples(size=(800, sample_size), random_state=np.random.default_rng(1))
    estimates = [derivation.evaluate(sample) for sample in samples]
    for param, true_value in true_params.items():
        errors = np.array([estimate[param] for estimate in estimates]) - true_value
        for formula, simulated in ((derivation.bias[param], errors), (derivation.mse[param], errors**2)):
            exact = evaluate_formula(formula, n=sample_size, **true_params)
            assert exact == pytest.approx(simulated.mean(), abs=4 * stats.sem(simulated))
