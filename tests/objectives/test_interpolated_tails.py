"""Interpolating log tail probabilities on panels gives the same log-likelihood as summing over the rows."""

import math
from unittest import mock

import numpy as np
import pytest
from problems import Problem, draw_problem
from scipy import stats

import thetahat as th
from thetahat.objectives import family_terms
from thetahat.objectives.interpolated_tails import InterpolatedTailTerm

FAMILIES_WITH_EXPENSIVE_TAILS = ["gamma", "beta", "student_t", "cauchy", "skew_normal", "rice", "von_mises", "gamma3"]


@pytest.fixture
def interpolation_spy():
    """Records each evaluation of an interpolated term."""
    method = InterpolatedTailTerm.accumulate_derivatives
    with mock.patch.object(InterpolatedTailTerm, "accumulate_derivatives", autospec=True, side_effect=method) as spy:
        yield spy


def draw_randomly_censored_problem(family, side, n=3000):
    """About half the rows are censored, at distinct limits."""
    complete_problem = draw_problem(5, family, "complete", 2 * n, wild=False)
    x, limits = complete_problem.lower.reshape(2, n)
    if side == "right":
        return Problem(family, side, complete_problem.truth, np.minimum(x, limits), np.where(x > limits, math.inf, x))
    return Problem(family, side, complete_problem.truth, np.where(x < limits, -math.inf, x), np.maximum(x, limits))


def compute_derivatives(likelihood, params):
    return likelihood.log(**params), likelihood.score(**params), likelihood.information(**params)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("family", FAMILIES_WITH_EXPENSIVE_TAILS)
def test_interpolated_derivatives_equal_sum_over_rows(family, side, monkeypatch, interpolation_spy):
    problem = draw_randomly_censored_problem(family, side)
    distant_params = {name: value if name == "loc" else 1.8 * value for name, value in problem.truth.items()}
    points = [problem.truth, distant_params]

    interpolated_likelihood = problem.likelihood()
    assert interpolated_likelihood.log(**problem.truth) == pytest.approx(problem.loglik(problem.truth), abs=1e-6)
    interpolated_results = [compute_derivatives(interpolated_likelihood, params) for params in points]
    interpolation_spy.assert_called()

    interpolation_spy.reset_mock()
    monkeypatch.setattr(family_terms, "MIN_ROWS_FOR_PANELS", math.inf)
    summed_likelihood = problem.likelihood()
    for params, (loglik, score, information) in zip(points, interpolated_results, strict=True):
        expected_loglik, expected_score, expected_information = compute_derivatives(summed_likelihood, params)
        assert loglik == pytest.approx(expected_loglik, rel=1e-11)
        assert score == pytest.approx(expected_score, rel=1e-8, abs=1e-6)
        assert information == pytest.approx(expected_information, rel=1e-7)
    interpolation_spy.assert_not_called()


@pytest.mark.parametrize(
    ("family", "scale_name", "is_interpolated"), [("gamma3", "rate", True), ("weibull3", "scale", False)]
)
def test_loglik_is_accurate_with_threshold_among_censored_rows(family, scale_name, is_interpolated, interpolation_spy):
    """The survival function is 1 below the threshold, and no polynomial approximates it across that point."""
    lower = np.r_[np.linspace(0, 4, 2000), 5, 6]
    truth = {"shape": 0.7, scale_name: 1.3, "loc": 1.7}
    problem = Problem(family, "right", truth, lower, np.where(lower < 5, math.inf, lower))
    assert problem.likelihood().log(**truth) == pytest.approx(problem.loglik(truth), rel=1e-11)
    assert interpolation_spy.called == is_interpolated


def test_row_censored_beyond_upper_endpoint_has_zero_likelihood():
    likelihood = th.likelihood("genpareto", [0.5, 1, 3], event=[1, 1, 0])
    assert likelihood.log(scale=1, shape=-0.4) == -math.inf
    expected = stats.genpareto(-0.3).logpdf([0.5, 1]).sum() + stats.genpareto(-0.3).logsf(3)
    assert likelihood.log(scale=1, shape=-0.3) == pytest.approx(expected)
