"""A simulation keeps estimates that lie outside a parameter's range."""

import numpy as np
import pytest
from pytest import approx
from scipy import optimize

import thetahat as th


def assert_moments_equal_formula(family, truth, n, formula, targets):
    """Returns the moment estimates of the first target."""
    estimators = {"moments": "moments", "formula": formula}
    study = th.simulate(family, truth, n, reps=300, seed=1, target=targets, estimators=estimators)
    for target in targets:
        actual, expected = (study.estimates[n, name, target] for name in estimators)
        is_defined = np.abs(expected) < 1e12
        assert np.isfinite(actual).tolist() == is_defined.tolist()
        assert actual[is_defined] == approx(expected[is_defined], rel=1e-5, abs=1e-7)
    return study.estimates[n, "moments", targets[0]]


@pytest.mark.parametrize("theta", [0.4, 0.5])
def test_restricted_bernoulli_estimate_may_exceed_its_bound(theta):
    def compute_targets(x):
        return x.mean(), x.mean() * (1 - x.mean()), 1 / (1 - x.mean())

    family = th.Family("theta^x (1 - theta)^(1 - x)", "x = 0, 1", ["0 <= theta <= 1/2"], discrete=True)
    targets = ["theta", "theta (1 - theta)", "1/(1 - theta)"]
    assert assert_moments_equal_formula(family, {"theta": theta}, 4, compute_targets, targets).max() == 1


def test_estimate_with_negative_density_is_retained():
    family = th.Family("(1 + theta x)/2", "-1 < x < 1", ["-1 <= theta <= 1"])
    assert assert_moments_equal_formula(family, {"theta": 0.6}, 10, lambda x: 3 * x.mean(), ["theta"]).max() > 1.5


def test_targets_do_not_assume_a_positive_parameter():
    def compute_targets(x):
        size = x.mean() ** 2 / (x.var() - x.mean())
        return size, x.mean(), 1 / size**3, np.sqrt(size**2), np.log(size)

    targets = ["size", "mean", "1/size^3", "sqrt(size^2)", "log(size)"]
    sizes = assert_moments_equal_formula("negative_binomial", {"mean": 3, "size": 5}, 11, compute_targets, targets)
    assert np.mean(sizes < 0) > 0.1


def test_negative_zero_inflation_is_retained():
    def estimate_zero(x):
        return 1 - x.mean() / (x.mean() + x.var() / x.mean() - 1)

    truth = {"rate": 2, "zero": 0.1}
    assert assert_moments_equal_formula("zero_inflated_poisson", truth, 15, estimate_zero, ["zero"]).min() < -0.1


def test_moment_equations_without_a_real_solution_fail():
    truth = {"loc": 0, "scale": 1, "shape": 4}
    estimators = {"moments": "moments", "skewness": lambda x: np.mean((x - x.mean()) ** 3) / x.std() ** 3}
    study = th.simulate("skew_normal", truth, 30, reps=100, seed=1, target="shape", estimators=estimators)
    shape, skewness = study.estimates.values()
    assert np.isnan(shape).tolist() == (np.abs(skewness) > 0.99527).tolist()


@pytest.mark.parametrize(
    ("density", "support", "options", "compute_mean"),
    [
        ("theta exp(-theta x)/(1 - exp(-theta))", "0 < x < 1", {}, lambda theta: 1 / theta - 1 / np.expm1(theta)),
        ("exp(theta x)", "-1 < x < 1", {"normalize": True}, lambda theta: 1 / np.tanh(theta) - 1 / theta),
        ("exp(theta x - exp(theta))/x!", "x = 0, 1, ...", {"discrete": True}, np.exp),
    ],
)
def test_estimator_that_is_not_rational_is_exact_outside_the_range(density, support, options, compute_mean):
    def solve_equation(x):
        return optimize.brentq(lambda theta: compute_mean(theta) - x.mean(), -50, 51) if x.any() else np.nan

    family = th.Family(density, support, ["theta > 0"], **options)
    assert assert_moments_equal_formula(family, {"theta": 0.3}, 7, solve_equation, ["theta"]).min() < -0.5
