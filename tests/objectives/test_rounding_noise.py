"""Python functions with float32 data, or with other rounding noise."""

import math

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import thetahat as th


def draw_normal(size, mean=5, sd=2):
    return np.random.default_rng(0).normal(mean, sd, size).astype(np.float32)


def compute_terms(x, m, s):
    return -0.5 * ((x - m) / s) ** 2 - np.log(s)


def compute_float32_terms(x, m, s):
    """As pandas computes them, but faster."""
    return compute_terms(x, np.float32(m), np.float32(s))


def assert_normal_fit(fit, x):
    x = np.asarray(x, np.float64)
    standard_errors = x.std() / np.sqrt([len(x), 2 * len(x)])
    assert fit.status == "ok"
    assert [fit.params["m"], fit.params["s"]] == approx([x.mean(), x.std()], abs=0.01 * standard_errors[1])
    assert [fit.se["m"], fit.se["s"]] == approx(standard_errors, rel=5e-3)


@pytest.mark.parametrize(
    "function",
    [
        compute_terms,
        lambda x, m, s: stats.norm.logpdf(x, m, s).sum(),
        lambda x, m, s: compute_terms(pd.Series(x), m, s),
        lambda x, m, s: round(compute_terms(x, m, s).sum(), 4),
        lambda x, m, s: -0.5 * float(((x - np.float32(m)) ** 2).sum()) / s**2 - len(x) * math.log(s),
    ],
    ids=["numpy", "scipy", "pandas", "rounded total", "float32 in one term"],
)
def test_float32_data_give_accurate_fit(function):
    x = draw_normal(500)
    assert_normal_fit(th.maximize(lambda m, s: function(x, m, s), {"m": 4, "s": 1}, "s > 0"), x)


@pytest.mark.parametrize("reduce", [np.asarray, np.sum])
@pytest.mark.parametrize(("size", "mean", "sd"), [(100, 5, 2), (1000, 0, 0.6065), (1000, 1000, 1)])
def test_float32_arithmetic_gives_accurate_fit_and_intervals(size, mean, sd, reduce):
    x = draw_normal(size, mean, sd)
    fit = th.maximize(lambda m, s: reduce(compute_float32_terms(x, m, s)), {"m": mean - 1, "s": 1}, "s > 0")
    assert_normal_fit(fit, x)
    expected = th.fit("normal", x.astype(np.float64))
    for quantity, expected_quantity in [("m", "mu"), ("s", "sigma"), ("m + s", "mu + sigma")]:
        actual = fit.estimate(quantity)
        reference = expected.estimate(expected_quantity)
        assert (actual.lower, actual.upper) == approx((reference.lower, reference.upper), abs=0.02 * reference.se)


@pytest.mark.parametrize("size", [10**5, 10**6])
def test_float32_total_of_many_rows_gives_accurate_fit(size):
    def compute_loglik(m, s):
        m, s = float(np.float32(m)), float(np.float32(s))
        return np.float32(-size * (((m - 5) ** 2 + 4) / (2 * s**2) + math.log(s)))

    fit = th.maximize(compute_loglik, {"m": 4, "s": 1}, "s > 0")
    se = 2 / math.sqrt(size)
    assert fit.params == approx({"m": 5, "s": 2}, abs=0.01 * se)
    assert fit.se == approx({"m": se, "s": se / math.sqrt(2)}, rel=5e-3)
    assert (fit.estimate("m").lower, fit.estimate("m").upper) == approx((5 - 1.96 * se, 5 + 1.96 * se), abs=0.1 * se)


@pytest.mark.parametrize("size", [5000, 10**6])
def test_canceling_float32_terms_give_estimate_but_no_profile_interval(size):
    def compute_loglik(rate):
        return size * (1000 * float(np.log(np.float32(rate))) - rate - math.lgamma(1001))

    fit = th.maximize(compute_loglik, {"rate": 500}, "rate > 0")
    se = math.sqrt(1000 / size)
    assert (fit.params["rate"], fit.se["rate"]) == (approx(1000, abs=0.1 * se), approx(se, rel=5e-3))
    with pytest.raises(th.ConvergenceError, match="Rounding noise"):
        fit.estimate("rate")
    assert "Rounding noise" in repr(fit)


def test_discontinuities_are_not_classified_as_noise():
    rng = np.random.default_rng(0)
    z = rng.random(5000)
    y = rng.normal(z > 0.6)
    fit = th.maximize(lambda threshold: -((y - (z > threshold)) ** 2) / 2, {"threshold": 0.55})
    assert fit.params["threshold"] == approx(0.6, abs=0.01)
    assert math.isnan(fit.se["threshold"])


def test_float32_regression_resolves_correlated_coefficients():
    year = np.arange(1990, 2020, 0.125, dtype=np.float32)
    y = draw_normal(len(year), 0, 1) + (year - 2000) / 10
    fit = th.maximize(lambda a, b: compute_terms(y, float(a) + float(b) * year, 1).astype("f4"), {"a": 0, "b": 0})
    assert fit.params["b"] == approx(stats.linregress(year.astype(float), y.astype(float)).slope, rel=1e-4)
    assert fit.se["b"] == approx(1 / (year.std() * math.sqrt(len(year))), rel=5e-3)


@pytest.mark.parametrize("size", [101, 3001])
def test_kink_is_detected_in_float32(size):
    x = draw_normal(size)
    fit = th.maximize(lambda m: -np.abs(x - float(m)).sum(), {"m": 4})
    assert fit.params["m"] == approx(np.median(x), abs=0.01)
    assert math.isnan(fit.se["m"])


def test_boundary_is_detected_in_float32():
    x = draw_normal(200, -1)
    fit = th.maximize(lambda m, s: compute_float32_terms(x, m, s), {"m": 4, "s": 1}, ["m >= 0", "s > 0"])
    assert (fit.status, fit.params) == ("boundary", approx({"m": 0, "s": np.sqrt(np.mean(x**2))}, rel=1e-4))


def test_noise_does_not_make_a_ridge_a_maximum():
    x = draw_normal(200)
    with pytest.raises(th.NoMaximumError):
        th.maximize(lambda a, b: -((x - float(a * b)) ** 2), {"a": 4, "b": 1}, ["a > 0", "b > 0"])
