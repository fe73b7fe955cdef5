"""A flat ridge is no maximum, though its curvature can make the Hessian negative definite."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import thetahat as th

# The supremum is approached only as the distribution degenerates to a point at the last inspection.
LAST_INTERVAL_CASES = [
    ("weibull", 500, 1000, [30, 970]),
    ("weibull", 23, 24, [2, 48]),
    ("lognormal", 35, 36, [1, 9]),
    ("normal", 35, 36, [1, 9]),
    ("loglogistic", 5, 6, [10, 70]),
    ("lognormal", 1.3040661457346028, 25.934714646832834, [72450, 172794]),
]


@pytest.mark.parametrize(("family", "lower", "upper", "counts"), LAST_INTERVAL_CASES)
def test_all_failures_in_last_interval_have_no_maximum(family, lower, upper, counts):
    with pytest.raises(th.NoMaximumError):
        th.fit(family, th.censored([lower, upper], [upper, None]), weights=counts)


def test_limiting_model_on_the_same_ridge_is_no_boundary():
    """The Lévy limit, as mean → ∞, comes within 0.0005 of the supremum."""
    with pytest.raises(th.NoMaximumError):
        th.fit("inverse_gaussian", th.censored([41, 272], [272, None]), weights=[1, 9])


def test_groups_with_all_failures_in_last_interval_have_no_maximum():
    lower, upper = [500, 1000, 23, 24, 1, 2, 3], [1000, None, 24, None, 2, 3, None]
    groups = th.fit_groups("weibull", th.censored(lower, upper), by=list("aabbccc"), weights=[30, 970, 2, 48, 5, 9, 4])
    assert list(groups.status) == ["no_maximum", "no_maximum", "ok"]


@pytest.mark.parametrize(("family", "lower", "upper", "counts"), LAST_INTERVAL_CASES[:-1])
def test_regression_with_all_failures_in_last_interval_has_no_maximum(family, lower, upper, counts):
    response = th.censored([lower, upper] * 2, [upper, None] * 2)
    formulas = {"mu" if "normal" in family else "scale": "batch"}
    with pytest.raises(th.NoMaximumError):
        th.fit(family, response, data={"batch": list("aabb")}, weights=[*counts, 3, 40], formulas=formulas)


def test_very_broad_maximum_is_kept():
    """The variance barely exceeds the mean, so the standard error of size is many times its estimate."""
    values, counts = np.arange(4), np.array([390, 308, 154, 80])

    def compute_negative_loglik(log_size):
        size, mean = np.exp(log_size), np.average(values, weights=counts)
        return -stats.nbinom.logpmf(values, size, size / (size + mean)) @ counts

    expected = optimize.minimize_scalar(compute_negative_loglik, bounds=(0, 12), options={"xatol": 1e-6})
    fit = th.fit("negative_binomial", values, weights=counts)
    assert fit.status == "ok" and fit.se["size"] > 5 * fit.params["size"]
    assert fit.params["size"] == approx(np.exp(expected.x), rel=0.01)


def test_typed_family_with_all_failures_in_last_interval_has_no_maximum():
    family = th.Family("(k/s) (x/s)^(k-1) exp(-(x/s)^k)", "x > 0", ["k > 0", "s > 0"])
    with pytest.raises(th.NoMaximumError, match=r"as k → ∞\."):
        th.fit(family, th.censored([500, 1000], [1000, None]), weights=[30, 970])
