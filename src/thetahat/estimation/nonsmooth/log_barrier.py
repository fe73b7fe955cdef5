"""Maxima against an end of the support that several parameters move, by a vanishing logarithmic barrier."""

import copy

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.diagnosis.fit_errors import build_fit_error
from thetahat.estimation.diagnosis.termination import TerminationReason
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.initialization.perturbation import make_feasible
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import NonsmoothMaximum
from thetahat.family import kernels
from thetahat.objectives.log_likelihood import LogLikelihood
from thetahat.objectives.summed_terms import SummedTerm

_BARRIER_WEIGHTS = 10.0 ** -np.arange(1, 7)  # Even the first must be too small to outweigh a single row.
# The distance to an active constraint falls tenfold with each weight. That to an inactive one hardly changes.
_ACTIVE_DISTANCE_RATIO = 0.3


def build_smooth_problem(problem: Problem) -> Problem:
    """The problem with the first barrier, on which Newton's method can find the basin of each maximum."""
    return _add_barrier(problem, _get_extremes(problem), _BARRIER_WEIGHTS[0])


def maximize_with_barrier(problem: Problem) -> NonsmoothMaximum:
    extremes = _get_extremes(problem)
    barrier_problems = [_add_barrier(problem, extremes, weight) for weight in _BARRIER_WEIGHTS]
    path = [make_feasible(barrier_problems[0], compute_initial_point(problem))]
    for barrier_problem in barrier_problems:
        (run,) = barrier_problem.maximize(path[-1])
        path.append(run.theta[None])
    if not run.converged:
        reason = TerminationReason.UNBOUNDED if problem.has_single_value else TerminationReason.STALLED
        raise build_fit_error(problem, run, reason)

    previous, last = (np.abs(problem.model.compute_support_bounds(theta[0]) - extremes) for theta in path[-2:])
    active_sides = np.flatnonzero(last < _ACTIVE_DISTANCE_RATIO * previous).tolist()
    constrained_names = {name for side in active_sides for name in problem.structure.support_end_names[side]}
    # The path is linear in the weight. Extrapolate to a weight of 0, or as near it as rounding allows.
    fractions = 1 - 10.0 ** -np.arange(12, -1, -1)
    limits = path[-1] + (path[-1] - path[-2]) / 9 * fractions[:, None]
    start = limits[np.isfinite(problem.objective.compute_values(limits))][:1]
    return NonsmoothMaximum(problem.maximize(start, constrained_names)[0])


def _get_extremes(problem: Problem) -> Floats:
    assert problem.exact_block is not None
    return np.array([problem.exact_block.extent.min, problem.exact_block.extent.max])


def _add_barrier(problem: Problem, extremes: Floats, weight: float) -> Problem:
    """Add `weight` times the log of the distance from each end of the support to the least and the greatest value."""
    family, objective = problem.model.family, copy.copy(problem.objective)
    assert family is not None and isinstance(objective, LogLikelihood)
    centering_constants, weights = (extremes[0], extremes[0], extremes[1]), np.full(2, weight)
    objective.terms = objective.terms + [
        SummedTerm(kernels.get_sum_kernels(family, f"log({distance})"), (extremes,), centering_constants, weights)
        for distance in family.support_constraints
    ]
    return problem.with_objective(objective)
