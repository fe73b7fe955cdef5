"""Continue the runs that stopped short, and reject maxima that are artefacts of rounding."""

import math

import numpy as np

from thetahat.estimation.diagnosis.rounding_artifacts import (
    MAX_UNCHECKED_RELATIVE_SE,
    is_too_broad_for_bound,
    is_too_broad_for_data,
)
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.perturbation import perturb_parameter
from thetahat.estimation.nonsmooth.derivative_free import refine_derivative_free
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.tolerances import LOGLIK_TOLERANCE
from thetahat.optimize.state import INFEASIBLE, STOPPED

# How many runs each of the first rounds restarts. Later, only a run that leads all the others is worth the cost.
_RESTART_COUNTS = (4, 4, 4)
_PRUNING_MARGIN = 0.5  # In log-likelihood, for each row that a drawn row represents.


def compute_pruning_threshold(problem: Problem, best_loglik: float) -> float:
    return best_loglik - _PRUNING_MARGIN * problem.stride


def refine_stalled_runs(problem: Problem, runs: list[Run]) -> list[Run]:
    """Restart stalled runs where they are, and finish those that stopped at a kink."""
    for run in runs:
        if run.converged and is_spurious_broad_maximum(problem, run):
            run.status = STOPPED
    if not problem.objective.has_analytic_derivatives:
        runs = refine_derivative_free(problem, runs)
    for restart_count in (*_RESTART_COUNTS, *[1] * problem.objective.max_restart_count):
        stalled = rank_by_loglik([run for run in runs if _needs_restart(problem, run)])[:restart_count]
        if not stalled or (restart_count == 1 and not _is_leading(problem, stalled[0], runs)):
            break
        restarted = problem.maximize(np.array([run.theta for run in stalled]))
        replacements = {old: new for old, new in zip(stalled, restarted, strict=True) if new.status != INFEASIBLE}
        runs = [replacements.get(run, run) for run in runs]
    return [_finish_at_kink(problem, run) or run for run in runs]


def _needs_restart(problem: Problem, run: Run) -> bool:
    if run.converged:
        return False
    is_unfinished = run.reached_iteration_limit and bool(problem.blocks)  # A Python function may simply diverge.
    return is_unfinished or classify_run(problem, run) is TerminationReason.STALLED


def _is_leading(problem: Problem, run: Run, runs: list[Run]) -> bool:
    is_improving = run.reached_iteration_limit and classify_run(problem, run) is TerminationReason.STALLED
    return is_improving and all(other.loglik <= run.loglik for other in runs)


def is_spurious_broad_maximum(problem: Problem, run: Run) -> bool:
    """Rounding can mimic a very broad maximum: on a ridge, or on the way to a boundary."""
    exact_block = problem.exact_block
    data_range = exact_block.extent.max - exact_block.extent.min if exact_block and problem.is_complete else 0
    broadest_name, max_relative_se = None, MAX_UNCHECKED_RELATIVE_SE
    for name, se in run.se.items():
        lower, upper = problem.get_bounds(name)
        value = run.theta.item(problem.get_index(name))
        distance_to_bound = min(value - lower, upper - value)
        if problem.model.is_user_defined and is_too_broad_for_bound(se, distance_to_bound):
            return True
        if distance_to_bound == math.inf and name in problem.structure.data_unit_names:
            if is_too_broad_for_data(se, data_range):
                return True
            continue
        magnitude = max(abs(value), 1) if distance_to_bound == math.inf else distance_to_bound
        if se > max_relative_se * magnitude > 0:
            broadest_name, max_relative_se = name, se / magnitude
    return broadest_name is not None and _does_profile_rise(problem, run, broadest_name)


def _does_profile_rise(problem: Problem, run: Run, name: str) -> bool:
    """Just off a curved ridge, the Hessian shows a maximum where the ridge itself goes on rising."""
    unit = 0.5 * max(abs(run.theta.item(problem.get_index(name))), 1)
    neighbors = np.array([perturb_parameter(problem, run.theta, name, step, unit) for step in (0.5, -0.5)])
    min_loglik = run.loglik + 1e-9 + 1e-14 * abs(run.loglik)
    return any(neighbor.loglik > min_loglik for neighbor in problem.maximize(neighbors, [name]))


def _finish_at_kink(problem: Problem, run: Run) -> Run | None:
    """The verified maximum, if the run stopped where a threshold meets a data value and both sides are lower."""
    if run.status != STOPPED or len(problem.data_bounds) != 1:
        return None
    ((name, (lower, upper)),) = problem.data_bounds.items()
    index, breakpoints = problem.get_index(name), problem.find_breakpoints(name)
    if not len(breakpoints):
        return None
    kink = breakpoints[np.abs(breakpoints - run.theta[index]).argmin()]
    distances = np.abs(np.union1d(breakpoints, problem.distinct_values) - kink)
    spacing = float(distances[distances > 0].min(initial=abs(kink) + 1))
    if abs(kink - run.theta[index]) > 1e-3 * spacing:
        return None
    # At an exact value itself the formula is 0·log(0), so stay one rounding step away.
    value = min(max(kink, np.nextafter(lower, upper)), np.nextafter(upper, lower))
    if value != kink and classify_run(problem, run) is not TerminationReason.PLATEAU:
        return None
    values = np.array([value, *(kink + spacing * np.array([-1e-3, -1e-6, 1e-6, 1e-3]))])
    values = values[(lower < values) & (values < upper)]
    theta = np.tile(run.theta, (len(values), 1))
    theta[:, index] = values
    kink_run, *neighbors = problem.maximize(theta, [name])
    is_highest = all(other.loglik <= kink_run.loglik + LOGLIK_TOLERANCE for other in (run, *neighbors))
    return kink_run if kink_run.converged and is_highest else None
