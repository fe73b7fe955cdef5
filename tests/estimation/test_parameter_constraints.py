"""A maximum on a constraint between parameters is a boundary."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import thetahat as th

BETA_VALUES = stats.beta(3, 2).ppf((np.arange(60) + 0.5) / 60)


@pytest.fixture(scope="module")
def ordered_beta():
    return th.Family("x^(a-1) (1-x)^(b-1) Gamma(a+b)/(Gamma(a) Gamma(b))", "0 < x < 1", ["a > 0", "b > a"])


def compute_simplex_loglik(a, b, c):
    return 5 * np.log(a) + 3 * np.log(b) + 2 * np.log(c) if a + b + c <= 1 else -np.inf


def test_typed_family_has_its_maximum_on_a_constraint(ordered_beta):
    expected = optimize.minimize_scalar(lambda a: -stats.beta.logpdf(BETA_VALUES, a, a).sum(), (1, 3))
    fit = th.fit(ordered_beta, BETA_VALUES)
    assert (fit.status, fit.loglik) == ("boundary", approx(-expected.fun))
    assert fit.params == approx({"a": expected.x, "b": expected.x})
    assert "the constraint between a and b" in fit.notes[0]
    assert fit.dist.cdf(0.5) == approx(0.5)
    assert th.from_json(fit.to_json()).params == fit.params


def test_inactive_constraint_changes_nothing(ordered_beta):
    fit = th.fit(ordered_beta, 1 - BETA_VALUES)
    assert (fit.status, fit.loglik) == ("ok", approx(th.fit("beta", 1 - BETA_VALUES).loglik))


@pytest.mark.parametrize(
    ("function", "start", "expected"),
    [
        (compute_simplex_loglik, [0.1, 0.1, 0.1], [0.5, 0.3, 0.2]),
        (lambda a, b, c: -((a - 3) ** 2 + (b - 2) ** 2 + (c - 1) ** 2) if a < b < c else -np.inf, [0, 1, 2], [2, 2, 2]),
        (
            lambda a, b, c: -((a - 3) ** 2 + (b - 4) ** 2 + c**2) if a**2 + b**2 < 1 else -np.inf,
            [0, 0, 1],
            [0.6, 0.8, 0],
        ),
    ],
    ids=["simplex", "two constraints", "curved"],
)
def test_function_has_its_maximum_on_a_constraint(function, start, expected):
    fit = th.maximize(function, dict(zip("abc", start, strict=True)))
    assert (fit.status, list(fit.params.values())) == ("boundary", approx(expected, abs=1e-6))


def test_standard_errors_are_those_along_the_constraint():
    fit = th.maximize(compute_simplex_loglik, dict.fromkeys("abc", 0.1))
    assert fit.se == approx({"a": np.sqrt(0.5 * 0.5 / 10), "b": np.sqrt(0.3 * 0.7 / 10), "c": np.nan}, nan_ok=True)


def test_profile_follows_the_constraint():
    """Along it, the profile of a is that of a binomial probability with 5 successes in 10 trials."""
    estimate = th.maximize(compute_simplex_loglik, dict.fromkeys("abc", 0.1)).estimate("a")
    lower = optimize.brentq(lambda a: 5 * np.log(4 * a * (1 - a)) + stats.chi2.ppf(0.95, 1) / 2, 0.01, 0.5)
    assert (estimate.lower, estimate.upper) == approx((lower, 1 - lower), abs=1e-4)


def test_vertex_of_a_support_is_a_nonsmooth_maximum():
    fit = th.maximize(lambda m, w: -10 * np.log(w) if m - w < 1 and m + w > 5 else -np.inf, {"m": 0, "w": 9})
    assert (fit.status, fit.params) == ("ok", approx({"m": 3, "w": 2}))
    assert np.isnan(list(fit.se.values())).all()


@pytest.mark.parametrize(
    "start", [{"a_1": 2, "b_1": 40, "a_2": 20, "b_2": 21}, {"a_1": 20, "b_1": 21, "a_2": 2, "b_2": 40}]
)
def test_mixture_components_are_ordered_on_a_constraint(ordered_beta, start):
    positions = (np.arange(40) + 0.5) / 40
    x = np.r_[stats.beta(2, 40).ppf(positions), stats.beta(24, 18).ppf(positions)]
    fit = th.fit(th.mixture(ordered_beta, 2), x, start=start, search=False)
    assert fit.status == "boundary"
    assert (fit.params["a_1"], fit.params["a_2"]) == (approx(2, rel=0.1), approx(fit.params["b_2"]))
