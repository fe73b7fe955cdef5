"""Log-likelihoods that are written as Python functions."""

import math

import numpy as np
import pytest
from pytest import approx

import thetahat as th

X = th.datasets.load("bearings")


def build_normal_loglik(x):
    return lambda mu, sigma: -0.5 * ((x - mu) / sigma) ** 2 - math.log(sigma * math.sqrt(math.tau))


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1, 1.7e9)])
def test_maximize_converges_from_distant_start(unit, offset):
    x = X * unit + offset
    fit = th.maximize(build_normal_loglik(x), start={"mu": 0, "sigma": 1}, params=["mu", "sigma > 0"])
    assert (fit.params["mu"] - offset, fit.params["sigma"]) == approx((unit * X.mean(), unit * X.std()), rel=1e-6)
    assert list(fit.se.values()) == approx(unit * X.std() / np.sqrt([23, 46]), rel=1e-4)
    assert fit.n == 23


def test_maximize_gives_profile_intervals():
    fit = th.maximize(build_normal_loglik(X), {"mu": 0, "sigma": 1}, "sigma > 0")
    expected = th.fit("normal", X)
    assert tuple(fit.estimate("sigma/mu")) == approx(tuple(expected.estimate("sigma/mu")), rel=1e-4)


def test_regression_on_uncentered_year_matches_least_squares():
    year = np.arange(1990.0, 2013)
    fit = th.maximize(lambda a, b: -0.5 * (X - a - b * year) ** 2, {"a": 0, "b": 0})
    assert fit.params["b"] == approx(np.polyfit(year, X, 1)[0])
    assert fit.se["b"] == approx(1 / (year.std() * math.sqrt(23)), rel=1e-3)


def test_discontinuity_and_kink_have_no_standard_error():
    discontinuous = th.maximize(
        lambda upper: -23 * math.log(upper) if upper >= X.max() else -math.inf, {"upper": 500}, "upper > 0"
    )
    kink = th.maximize(lambda center: -np.abs(X - center), {"center": 0})
    assert (discontinuous.params["upper"], kink.params["center"]) == approx((X.max(), np.median(X)))
    assert np.isnan([discontinuous.se["upper"], kink.se["center"]]).all()


def test_maximize_finds_a_boundary():
    fit = th.maximize(lambda p: 5 * math.log1p(-p), {"p": 0.5}, "0 < p < 1")
    assert (fit.status, fit.params) == ("boundary", {"p": 0})


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (lambda a: a, {"a": 0}),
        (lambda a, b: -((X - a - b) ** 2), {"a": 0, "b": 1}),
        (lambda a: -np.logaddexp(0, -a), {"a": 0}),
    ],
)
def test_function_without_maximum_raises(function, start):
    with pytest.raises(th.NoMaximumError):
        th.maximize(function, start)


def test_error_in_function_is_reported():
    with pytest.raises(ValueError, match="could not convert"):
        th.maximize(lambda a: float("a"), {"a": 0})
    with pytest.raises(th.ModelError, match="at the start"):
        th.maximize(lambda a: np.log(a), {"a": -1})
