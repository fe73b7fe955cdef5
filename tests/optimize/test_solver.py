"""The solver, on Python objectives with known maxima."""

import math

import numpy as np
import pytest
from scipy import optimize

from thetahat.optimize import state
from thetahat.optimize.coordinates import Coordinate, pack_coordinates
from thetahat.optimize.objective import Objective
from thetahat.optimize.solver import maximize, maximize_batch

CENTER = np.array([3.0, -2.0])
CURVATURE = np.array([[4.0, 1.0], [1.0, 2.0]])


class FunctionObjective(Objective):
    """Wraps a function that returns its value, gradient and Hessian."""

    n = row_count = 1

    def __init__(self, function):
        self.function = function

    def accumulate_derivatives(self, theta, active_mask, out):
        for index in np.flatnonzero(active_mask):
            value, gradient, hessian = self.function(theta[index])
            out[0, index] += [value, *gradient, *np.asarray(hessian)[np.tril_indices(len(gradient))]]


def quadratic(x):
    offset = x - CENTER
    return 5 - offset @ CURVATURE @ offset / 2, -CURVATURE @ offset, -CURVATURE


def rosenbrock(x):
    return -optimize.rosen(x), -optimize.rosen_der(x), -optimize.rosen_hess(x)


def double_well(point):
    """Maxima at (±1, 0), and a saddle point at the origin."""
    x, y = point
    return -((x**2 - 1) ** 2) - y**2, [4 * x * (1 - x**2), -2 * y], [[4 - 12 * x**2, 0], [0, -2]]


def build_coordinates(indices=(0, 1), lower=-math.inf, upper=math.inf):
    """Coordinates with the identity link, so that the objective's derivatives are in the parameters themselves."""
    return pack_coordinates([Coordinate(index, lower, upper, -math.inf, math.inf, 1) for index in indices])


def solve(function, start, coordinates=None, **options):
    """The final point and state of a single run."""
    theta = np.array([start], dtype=float)
    coordinates = build_coordinates() if coordinates is None else coordinates
    states = maximize(FunctionObjective(function), theta, coordinates, **options)
    return theta[0], states[0]


@pytest.mark.parametrize(("lower", "upper"), [(-math.inf, math.inf), (-5, math.inf), (-math.inf, 7), (-5, 7)])
def test_quadratic_maximum_and_covariance_are_independent_of_transform(lower, upper):
    point, result = solve(quadratic, [0, 0], build_coordinates(lower=lower, upper=upper))
    covariance = np.linalg.inv(CURVATURE)
    se = np.sqrt(np.diag(covariance))
    assert result[0, state.STATUS] == state.CONVERGED
    assert point == pytest.approx(CENTER, abs=1e-9)
    assert result[0, state.VALUE] == pytest.approx(5, abs=1e-12)
    assert result[state.SE, :2] == pytest.approx(se, rel=1e-5)
    assert result[state.MATRIX, 1] == pytest.approx(covariance[0, 1] / se.prod(), rel=1e-5)


def test_fixed_parameter_is_unchanged():
    point, result = solve(quadratic, [1, 0], build_coordinates([1]))
    assert result[0, state.STATUS] == state.CONVERGED
    assert point[0] == 1
    assert point[1] == pytest.approx(-1)


@pytest.mark.parametrize("start", [[-1.2, 1], [0, 5], [30, -30]])
def test_rosenbrock_converges(start):
    point, result = solve(rosenbrock, start)
    assert result[0, state.STATUS] == state.CONVERGED
    assert point == pytest.approx([1, 1], abs=1e-7)


@pytest.mark.parametrize("start", [[0.1, 1], [0, 1], [0, 0]], ids=["indefinite", "saddle-axis", "saddle"])
def test_start_with_indefinite_hessian_reaches_maximum(start):
    point, result = solve(double_well, start)
    assert result[0, state.STATUS] == state.CONVERGED
    assert abs(point) == pytest.approx([1, 0], abs=1e-8)


def test_saddle_point_is_not_reported_as_converged():
    point, result = solve(double_well, [0, 0], max_iterations=1)
    assert point.tolist() == [0, 0]
    assert result[0, state.STATUS] == state.STOPPED


def test_flat_ridge_is_not_reported_as_converged():
    def ridge(x):
        return -(x.sum() ** 2) / 2, [-x.sum()] * 2, -np.ones((2, 2))

    _, result = solve(ridge, [1, 2])
    assert result[0, state.STATUS] == state.STOPPED


def test_supremum_on_boundary_is_approached_but_not_reported_as_converged():
    point, result = solve(quadratic, [3, 1], build_coordinates([1], lower=0))
    assert result[0, state.STATUS] == state.STOPPED
    assert 0 < point[1] < 1e-6


@pytest.mark.parametrize(
    ("function", "lower"),
    [(quadratic, 0), (lambda x: (math.nan, x, CURVATURE), -1), (lambda x: (0, [math.inf, 0], CURVATURE), -1)],
    ids=["on-bound", "nan-value", "infinite-gradient"],
)
def test_infeasible_start_is_reported_and_unchanged(function, lower):
    point, result = solve(function, [0, 0], build_coordinates(lower=lower))
    assert result[0, state.STATUS] == state.INFEASIBLE
    assert result[0, state.VALUE] == -math.inf
    assert point.tolist() == [0, 0]


def test_iteration_limit_returns_last_accepted_point():
    point, result = solve(rosenbrock, [-1.2, 1], max_iterations=5)
    assert result[0, state.STATUS] == state.STOPPED
    assert result[0, state.ITERATION_COUNT] == 5
    assert result[0, state.VALUE] == rosenbrock(point)[0] > rosenbrock(np.array([-1.2, 1]))[0]


@pytest.mark.parametrize(("threshold", "expected_status"), [(1e9, state.PRUNED), (-1e-3, state.CONVERGED)])
def test_run_is_pruned_only_if_threshold_is_unreachable(threshold, expected_status):
    _, result = solve(rosenbrock, [-3, 1], pruning_threshold=threshold)
    assert result[0, state.STATUS] == expected_status


def test_batch_equals_single_runs():
    starts = np.array([[-1.2, 1], [1, 1], [math.nan, 0], [30, -30]])
    theta = starts.copy()
    summaries = maximize_batch(FunctionObjective(rosenbrock), theta, build_coordinates())
    for start, batch_point, summary in zip(starts, theta, summaries, strict=True):
        point, result = solve(rosenbrock, start)
        np.testing.assert_array_equal(batch_point, point)
        np.testing.assert_array_equal(summary, [*result[0, :4], *result[state.SE, :2]])
