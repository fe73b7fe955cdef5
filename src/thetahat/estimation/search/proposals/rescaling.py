"""Runs of the solver in units that are measured from the function, for a model that has no data to suggest them.

By default a real parameter's coordinate is linear only very close to its start. That shows clearly which parameters
diverge, but it bends a long, straight ridge, along which the solver then takes hundreds of steps.
"""

import math
import sys

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.estimation.diagnosis.estimated_hessians import classify_function_run
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.refinement import compute_pruning_threshold
from thetahat.objectives.packed_derivatives import unpack_derivatives
from thetahat.optimize.state import ITERATION_COUNT, STOPPED

_STAGE_ITERATIONS = 50  # Plus two for each parameter, which quasi-Newton updates need.
_MAX_STAGE_COUNT = 12
_MIN_STAGE_IMPROVEMENT = 1e-4
_MIN_UNIT = sys.float_info.min  # Any positive unit widens the linear range. See `optimize.coordinates`.
_MAX_CURVATURE_ERROR = 0.5  # Relative, along a Newton step in one parameter.
_MAX_UNIT_IN_CONDITIONAL_SE = 1e4
_MIN_AXIS_CURVATURE = 1e-3  # Over a parameter's magnitude. Less means that it is diverging, or has no effect.
_MIN_EIGENVALUE = 1e-16  # Of the Hessian, scaled to a unit diagonal.


def maximize_in_stages(problem: Problem, theta: Floats) -> Run:
    """Maximise from the point `theta`, and restart in new units while that could lead above the pruning threshold."""
    max_iterations = _STAGE_ITERATIONS + 2 * len(problem.free_names)
    (run,) = problem.maximize(theta[None], max_iterations=max_iterations, min_units=_measure_distances(problem, theta))
    first_run, improvement = run, math.inf if run.state[0, ITERATION_COUNT] >= max_iterations else 0.0
    for remaining_count in range(_MAX_STAGE_COUNT, 0, -1):
        if run.status != STOPPED or run.loglik + remaining_count * improvement < problem.pruning_threshold:
            break
        if (units := _measure_ridge_lengths(problem, run.theta)) is None:
            break
        (restarted,) = problem.maximize(run.theta[None], max_iterations=max_iterations, min_units=units)
        improvement = restarted.loglik - run.loglik
        if not (restarted.converged or improvement > _MIN_STAGE_IMPROVEMENT):
            break
        run = restarted
    is_best = compute_pruning_threshold(problem, run.loglik) > problem.pruning_threshold + _MIN_STAGE_IMPROVEMENT
    if run.status != STOPPED or not is_best:
        return run
    if run is first_run and classify_run(problem, run) is TerminationReason.PLATEAU:
        return run
    # Only an uninterrupted run in the default units shows why there is no maximum.
    (default_run,) = problem.maximize(theta[None])
    is_unbounded = classify_function_run(problem, default_run) is TerminationReason.UNBOUNDED
    return default_run if is_unbounded or default_run.loglik > run.loglik - _MIN_STAGE_IMPROVEMENT else run


def _measure_distances(problem: Problem, theta: Floats) -> Floats:
    """For each free parameter that is real, the Newton step along its axis, if the function confirms that step."""
    indices = [problem.get_index(name) for name in problem.free_names]
    derivatives = problem.objective.prepare_runs(indices).compute_derivatives(theta[None])
    (gradient,), (hessian,) = unpack_derivatives(derivatives, len(theta))
    units = np.full(len(indices), _MIN_UNIT)
    for position, (name, index) in enumerate(zip(problem.free_names, indices, strict=True)):
        if problem.model.params[name] != REAL or not hessian[index, index] < 0:
            continue
        step = -gradient[index] / hessian[index, index]
        if not (predicted_improvement := step * gradient[index] / 2) > 1:
            continue
        # A short step comes first, so that the function is not evaluated far away unless it is close to a parabola.
        for fraction in (0.01, 0.1, 1):
            point = theta.copy()
            point[index] += fraction * step
            improvement = problem.objective.compute_values(point[None]).item() - derivatives.item(0)
            curvature_ratio = (2 * fraction - improvement / predicted_improvement) / fraction**2
            if not abs(curvature_ratio - 1) < _MAX_CURVATURE_ERROR:
                break
            units[position] = fraction * abs(step)
    return units


def _measure_ridge_lengths(problem: Problem, theta: Floats) -> Floats | None:
    """The free parameters' standard errors, from the magnitudes of the eigenvalues. None if some axis is flat."""
    indices = [problem.get_index(name) for name in problem.free_names]
    hessian = unpack_derivatives(problem.objective.compute_derivatives(theta[None]), len(theta))[1][0]
    hessian = hessian[np.ix_(indices, indices)]
    conditional_se = 1 / np.sqrt(np.abs(hessian.diagonal()))
    is_real = [problem.model.params[name] == REAL for name in problem.free_names]
    magnitudes = np.where(is_real, np.maximum(np.abs(theta[indices]), 1), 1)
    if not (np.isfinite(hessian).all() and (conditional_se < magnitudes / math.sqrt(_MIN_AXIS_CURVATURE)).all()):
        return None
    eigenvalues, eigenvectors = np.linalg.eigh(hessian * np.outer(conditional_se, conditional_se))
    se = conditional_se * np.sqrt(eigenvectors**2 @ (1 / np.maximum(np.abs(eigenvalues), _MIN_EIGENVALUE)))
    return np.asarray(np.minimum(se, np.maximum(np.abs(theta[indices]), _MAX_UNIT_IN_CONDITIONAL_SE * conditional_se)))
