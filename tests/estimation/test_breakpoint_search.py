"""Fits whose log-likelihood is not differentiable in the location at each observation."""

import math

import numpy as np
import pytest
from regression_cases import load_problem

import thetahat as th
from thetahat.estimation.nonsmooth import breakpoint_search


@pytest.mark.parametrize("decimals", [0, 2, 9])
@pytest.mark.parametrize("size", [2001, 30_000])
def test_laplace_location_of_large_sample_is_median(size, decimals):
    x = np.random.default_rng(size).lognormal(size=size).round(decimals)
    expected = {"loc": np.median(x), "scale": np.abs(x - np.median(x)).mean()}
    assert th.fit("laplace", x).params == pytest.approx(expected, rel=1e-11)


def test_maximum_between_close_breakpoints_has_no_standard_error():
    """The observed information there would give a hundred times the true standard error."""
    problem = load_problem("laplace_left_4795")
    fit = problem.fit()
    assert math.isnan(fit.se["loc"])
    assert fit.loglik >= problem.loglik(problem.truth)
    interval = fit.estimate("loc")
    asymptotic_width = 3.92 * fit.params["scale"] / math.sqrt(fit.n)
    assert interval.upper - interval.lower == pytest.approx(asymptotic_width, rel=0.3)


@pytest.mark.parametrize("expected_index", [0, 1, 37, 99, 100])
@pytest.mark.parametrize(
    "odd_function",
    [lambda t: t, np.sign, lambda t: t**5, lambda t: np.tanh(t / 3)],
    ids=["linear", "sign", "quintic", "tanh"],
)
def test_sign_change_is_found_from_any_initial_guess(odd_function, expected_index):
    def compute_slope(index):
        return odd_function(expected_index - 0.5 - index)

    for guess in (-3, 0, 36, 37, 80, 100):
        assert breakpoint_search._find_sign_change(compute_slope, 100, guess, stride=2) == expected_index


def test_standard_error_of_scale_includes_uncertainty_of_location():
    """Over many such samples the scale's standard deviation is 0.092. Given the location, it would be 0.074."""
    standard_errors = []
    for seed in range(30):
        x, noise = np.random.default_rng(seed).laplace(size=(2, 600))
        censoring_limits = noise - 2.5
        fit = th.fit("laplace", np.minimum(x, censoring_limits), event=x <= censoring_limits)
        standard_errors.append(fit.se["scale"])
    assert np.mean(standard_errors) == pytest.approx(0.092, rel=0.1)
