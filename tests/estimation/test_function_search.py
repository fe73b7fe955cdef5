"""The cost and the reach of the search for the maximum of a Python function."""

from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, optimize, special

import thetahat as th
from thetahat.core.domains import REAL
from thetahat.estimation.diagnosis import estimated_hessians
from thetahat.estimation.diagnosis.termination import TerminationReason
from thetahat.objectives.finite_difference import FiniteDifferenceObjective


class CallCounter:
    def __init__(self, function):
        self.function, self.points = function, []

    def __call__(self, **params):
        self.points.append(params)
        return self.function(**params)


@pytest.mark.parametrize(("has_gradient", "max_evaluations"), [(False, 16_000), (True, 8000)])
def test_thirty_parameters_within_budget(has_gradient, max_evaluations):
    rng = np.random.default_rng(2)
    design = np.c_[np.ones(300), rng.normal(size=(300, 29))]
    y = rng.random(300) < special.expit(design @ rng.normal(0, 0.3, 30))
    loglik = CallCounter(lambda b: y * (design @ b) - np.logaddexp(0, design @ b))
    gradient = (lambda b: design.T @ (y - special.expit(design @ b))) if has_gradient else None
    fit = th.maximize(loglik, {"b": np.zeros(30)}, gradient=gradient)
    assert "Wald" in str(fit)
    assert len(loglik.points) < max_evaluations
    p = special.expit(design @ list(fit.params.values()))
    assert abs(design.T @ (y - p)).max() < 1e-5
    assert list(fit.se.values()) == approx(np.linalg.inv(design.T * p * (1 - p) @ design).diagonal() ** 0.5, rel=1e-4)


@pytest.mark.parametrize("tolerance", [None, 1e-3])
def test_differential_equation_is_evaluated_near_start(tolerance):
    """At the loose tolerance, the solver's adaptive steps leave jumps of about 0.01 in the log-likelihood."""

    def solve(beta, gamma, tolerance):
        def compute_rates(state, _):
            infections = beta * state[0] * state[1] / 763
            return [-infections, infections - gamma * state[1]]

        return integrate.odeint(compute_rates, [762, 1], np.arange(15), rtol=tolerance, atol=tolerance)[1:, 1]

    cases = np.random.default_rng(1).poisson(solve(1.7, 0.47, None))

    def compute_loglik(beta, gamma, tolerance=tolerance):
        infected = solve(beta, gamma, tolerance)
        return cases * np.log(infected) - infected

    loglik = CallCounter(compute_loglik)
    fit = th.maximize(loglik, {"beta": 2, "gamma": 0.2}, ["beta > 0", "gamma > 0"], max_evaluations=2000)
    expected = optimize.minimize(lambda x: -compute_loglik(*x, 1e-10).sum(), [1.7, 0.47], method="Nelder-Mead").x
    assert list(fit.params.values()) == approx(expected, abs=2e-3)
    assert fit.se["beta"] == approx(0.0162, rel=0.05)
    assert max(max(point.values()) for point in loglik.points) < 60
    assert not fit.notes


def maximize_epidemic_model(tolerance, max_evaluations):
    def solve(beta, gamma, infected, tolerance):
        def compute_rates(state, _):
            return [-beta * state[0] * state[1] / 763, beta * state[0] * state[1] / 763 - gamma * state[1]]

        initial_state = [763 - infected, infected]
        return integrate.odeint(compute_rates, initial_state, np.arange(15), rtol=tolerance, atol=tolerance)[1:, 1]

    cases = np.random.default_rng(2).poisson(solve(1.7, 0.47, 1, 1e-10))

    def compute_loglik(**params):
        means = solve(**params, tolerance=tolerance)
        return cases * np.log(means) - means

    start = {"beta": 2, "gamma": 0.2, "infected": 2}
    return th.maximize(compute_loglik, start, [f"{name} > 0" for name in start], max_evaluations=max_evaluations)


def test_noisy_differential_equation_with_three_parameters():
    """The expected values are those at a tolerance of 1e-10."""
    fit = maximize_epidemic_model(1e-4, 6000)
    assert list(fit.params.values()) == approx([1.7273, 0.4776, 0.860], abs=2e-3)
    assert list(fit.se.values()) == approx([0.0502, 0.0111, 0.1985], rel=0.03)


def test_noise_that_hides_curvature_is_named():
    with pytest.raises(th.ConvergenceError, match="Tighten the tolerance"):
        maximize_epidemic_model(1e-2, 25_000)


@pytest.mark.parametrize("declaration", ["w > 0", "w", "0 < w < 40"])
def test_unknown_frequency(declaration):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 10, 100)
    y = np.cos(15 * t + 2) + rng.normal(size=100)
    fit = th.maximize(
        lambda w, a, b: -((y - a * np.cos(w * t) - b * np.sin(w * t)) ** 2) / 2, {"w": 1, "a": 1, "b": 0}, declaration
    )
    assert (fit.params["w"], fit.optimality) == (approx(15, abs=0.15), "multistart")
    assert any("search covered" in note for note in fit.notes) == (declaration != "0 < w < 40")


def test_alias_nearest_to_start_is_selected():
    t = np.arange(40)
    y = np.cos(1.3 * t) + np.random.default_rng(0).normal(0, 0.5, 40)
    fit = th.maximize(lambda w: -2 * (y - np.cos(w * t)) ** 2, {"w": 0.3}, "w > 0")
    assert (fit.estimate("w").lower, fit.estimate("w").upper) == approx((1.3, 1.3), abs=0.03)
    assert "as high" in fit.notes[0]


def test_higher_maximum_beyond_random_starts_is_found():
    x = np.array([0, 0.2, 6, 6.1, 6.2])
    assert th.maximize(lambda m: -np.log1p(25 * (x - m) ** 2), {"m": 0}).params["m"] == approx(6.1, abs=0.02)


def test_step_recovers_after_region_where_parameter_has_no_effect():
    x = np.linspace(-3, 3, 13)
    objective = FiniteDifferenceObjective(
        lambda m: -((np.exp(-(x**2)) - np.exp(-((x - m) ** 2))) ** 2).sum(), [REAL], [0], 13
    )
    objective._steps[0] = 1e150
    assert objective.is_smooth(np.zeros(1), 0)


def test_ridge_to_infinity_from_large_start_is_no_conclusion():
    """From this start the solver follows a·x/(b + x) towards a line, with poles between it and the maximum."""
    x = np.arange(1.0, 7)
    fit = th.maximize(lambda a, b: -50 * (a * x / (b + x) - x / (x + 2)) ** 2, {"a": -20, "b": -30})
    assert fit.params == approx({"a": 1, "b": 2}, abs=1e-4)


@pytest.mark.parametrize(("a", "b"), [(-300, -400), (-3e4, -4e4), (300, -400)])
def test_start_of_wrong_sign_and_magnitude_is_no_conclusion(a, b):
    x = np.linspace(1.1, 10, 40)
    fit = th.maximize(lambda a, b: -200 * (a * x / (b + x) - 2 * x / (x - 0.5)) ** 2, {"a": a, "b": b})
    assert fit.params == approx({"a": 2, "b": -0.5}, abs=1e-4)


def test_divergence_error_claims_only_the_search_result():
    with pytest.raises(th.NoMaximumError, match=r"search found no maximum.*b → ∞"):
        th.maximize(lambda b: -np.logaddexp(0, -b), {"b": 0})


@pytest.mark.parametrize(("seed", "declaration"), [(0, "w"), (7, "0 < w < 100"), (8, "w")])
def test_frequency_is_found_when_amplitude_has_wrong_sign(seed, declaration):
    """With these seeds, the first runs end at a negative amplitude."""
    rng = np.random.default_rng(seed)
    frequency, x = rng.uniform(3, 60), rng.uniform(0, 6, 1000)
    x = x[rng.uniform(0, 1.6, 1000) < 1 + 0.6 * np.cos(frequency * x)][:300]

    def compute_loglik(a, w):
        return np.log1p(a * np.cos(w * x)) - np.log(6 + a * np.sin(6 * w) / w)

    fit = th.maximize(compute_loglik, {"a": 0.3, "w": 1}, ["-1 < a < 1", declaration])
    assert abs(fit.params["w"]) == approx(frequency, abs=0.15)


def test_unresolved_oscillation_raises():
    t = np.random.default_rng(0).uniform(0, 1e6, 20)
    with pytest.raises(th.ConvergenceError, match="narrower range"):
        th.maximize(lambda w: np.cos(w * t), {"w": 1}, "w > 0")


@pytest.mark.parametrize("degree", [1, 2])
def test_polynomial_in_uncentered_years_is_identified(degree):
    years, y = np.arange(1990.0, 2020), np.random.default_rng(0).normal(size=30)
    start = {"b": np.zeros(degree + 1)}
    fit = th.maximize(lambda b: -((y - np.polyval(b, years)) ** 2) / 2, start, search=False)
    coefficients, covariance = np.polyfit(years - 2005, y, degree, cov="unscaled")
    assert (fit.params["b[0]"], fit.se["b[0]"]) == approx((coefficients[0], covariance[0, 0] ** 0.5), rel=1e-3)


def test_meyer_function_reaches_certified_values():
    """MGH10 of NIST's Statistical Reference Datasets."""
    x = np.arange(50, 130, 5)
    y = np.array(
        [34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005, 5147, 4427, 3820, 3307, 2872]
    )
    start = {"b": [0.02, 4000, 250]}
    fit = th.maximize(lambda b: -((y - b[0] * np.exp(b[1] / (x + b[2]))) ** 2) / 11, start, search=False)
    assert list(fit.params.values()) == approx([5.6096364710e-03, 6.1813463463e03, 3.4522363462e02], rel=1e-5)


@pytest.mark.parametrize("combine", [lambda b: b[0] + b[1], lambda b: b[0] * b[1], lambda b: b[0] * np.exp(b[1])])
def test_flat_ridge_is_no_maximum_with_quasi_newton_steps(combine):
    def compute_loglik(b):
        return -10 * (np.append(combine(b), b[2:]) - [3, 1, 2, 3]) ** 2

    with pytest.raises(th.NoMaximumError, match="identify"):
        th.maximize(compute_loglik, {"b": np.ones(5)}, search=False)


@pytest.mark.parametrize(
    ("divergence", "gain", "expected"), [(27, 25, "UNBOUNDED"), (27, 400, "STALLED"), (40, 400, "UNBOUNDED")]
)
def test_nearly_exact_fit_is_not_dismissed_as_spike(monkeypatch, divergence, gain, expected):
    """The second case is NIST's Lanczos1, whose fit takes too long for a test."""
    monkeypatch.setattr(estimated_hessians, "classify_run", lambda *_: TerminationReason.UNBOUNDED)
    monkeypatch.setattr(estimated_hessians, "_measure_divergence", lambda *_: divergence)
    run = SimpleNamespace(loglik=200 + gain)
    assert estimated_hessians.classify_function_run(None, run, rival_loglik=200).name == expected
