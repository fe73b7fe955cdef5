"""Data near the limits of float64. Each case has an expected result or error, and none raises FloatingPointError."""

import math

import numpy as np
import pytest
from stress_helpers import X

import thetahat as th

SAMPLES = {
    "ordinary": X,
    "huge": X * 1e300,
    "tiny": X * 1e-300,
    "nearly-constant": 1 + X * 1e-15,
    "outlier": np.append(X, 1e200),
    "full-range": np.geomspace(1e-300, 1e300, 40),
}
OVERFLOW = (th.DataError, "zero or overflows")
# Every other combination of family and sample must be fitted.
EXPECTED_ERRORS = {
    ("normal", "huge"): OVERFLOW,
    ("normal", "tiny"): OVERFLOW,
    ("normal", "nearly-constant"): (th.NoMaximumError, None),
    ("normal", "outlier"): OVERFLOW,
    ("normal", "full-range"): OVERFLOW,
    ("weibull", "nearly-constant"): (th.ConvergenceError, None),
    ("weibull", "full-range"): OVERFLOW,
    ("gamma", "nearly-constant"): (th.ConvergenceError, None),
    ("gamma", "full-range"): OVERFLOW,
    ("lognormal", "full-range"): OVERFLOW,
}
# Recorded values of P(X > 1e300) under the fit of the huge sample.
EXPECTED_HUGE_SURVIVAL = {"weibull": 0.3973054, "gamma": 0.3750009, "lognormal": 0.3612724}


@pytest.fixture(autouse=True)
def raise_floating_point_errors():
    with np.errstate(all="raise"):
        yield


@pytest.mark.parametrize("sample_name", SAMPLES)
@pytest.mark.parametrize("family", ["normal", "weibull", "gamma", "lognormal"])
def test_extreme_sample_has_expected_outcome(family, sample_name):
    x = SAMPLES[sample_name]
    group_fits = th.fit_groups(family, x, by=np.arange(len(x)) % 2)
    assert len(group_fits["status"]) == 2
    if (family, sample_name) in EXPECTED_ERRORS:
        error_type, message = EXPECTED_ERRORS[family, sample_name]
        with pytest.raises(error_type, match=message):
            th.fit(family, x)
        return

    fit = th.fit(family, x)
    assert fit.status == "ok"
    assert list(group_fits["status"]) == ["ok", "ok"]
    assert th.from_json(fit.to_json()).params == fit.params
    assert family in str(fit)
    # The Weibull's quantile of the outlier sample is near 1e-800, where no profile likelihood limit can be verified.
    quantile, *_ = fit.quantile(1e-9, method="wald" if (family, sample_name) == ("weibull", "outlier") else "profile")
    assert quantile <= x.min()
    probability, *_ = fit.sf(1e300)
    expected = EXPECTED_HUGE_SURVIVAL[family] if sample_name == "huge" else 0
    assert probability == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("sample_name", ["huge", "full-range"])
def test_uniform_fit_of_extreme_sample_is_printable(sample_name):
    x = X * 1e160 if sample_name == "huge" else np.geomspace(1.23456789012e-300, 1.23456789012e300, 40)
    fit = th.fit("uniform", x)
    assert fit.params == {"lower": x.min(), "upper": x.max()}
    assert "uniform" in str(fit)


def test_laplace_mean_of_tiny_sample_is_median():
    x = X * 1e-170
    mean, *_ = th.fit("laplace", x).mean()
    assert np.sort(x)[19] <= mean <= np.sort(x)[20]


def test_user_family_fits_censored_sample_with_outlier():
    family = th.Family("rate exp(-rate x)", "x > 0", ["rate > 0"])
    event = np.arange(41) % 3 > 0
    fit = th.fit(family, SAMPLES["outlier"], event=event)
    assert fit.params["rate"] * 1e200 == pytest.approx(event.sum())


def test_subnormal_covariate_is_rejected():
    covariate = [value * 1e-320 for value in X[::-1].tolist()]
    with pytest.raises(th.DataError, match="too large or too small"):
        th.fit("normal", "x", data={"x": X, "z": covariate}, formulas={"mu": "z"})


def test_overflowing_moments_are_infinite():
    mean, *_ = th.fit("lognormal", SAMPLES["outlier"]).mean()
    assert mean == np.inf
    assert th.fit("weibull", SAMPLES["huge"]).dist.var() == np.inf


def test_method_of_moments_matches_sample_mean():
    x = np.random.default_rng(0).gamma(3, 1, 30)
    params = th.moments("weibull", x).params
    assert params["scale"] * math.gamma(1 + 1 / params["shape"]) == pytest.approx(x.mean())


def test_method_of_moments_rejects_overflowing_sample():
    with pytest.raises(th.ModelError, match="moments"):
        th.moments("normal", SAMPLES["huge"])


def test_mixture_rejects_overflowing_sample():
    with pytest.raises(th.DataError, match="zero or overflows"):
        th.fit(th.mixture("normal", 2), [-1.7e308, 0, 1.7e308, 1, 2])
