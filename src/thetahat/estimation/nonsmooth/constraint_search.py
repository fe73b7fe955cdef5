"""Maxima on constraints between parameters, such as b >= a, by an active-set method.

Each active constraint determines one parameter from the others, and Newton's method moves the rest along it.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.core.text import join_words
from thetahat.estimation.diagnosis.divergence import Plateau
from thetahat.estimation.diagnosis.fit_errors import format_limits
from thetahat.estimation.diagnosis.solution_builders import build_solution, restate_as_boundary
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.perturbation import get_step_unit
from thetahat.estimation.nonsmooth.active_constraint import ActiveConstraint, Evaluate
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import LOGLIK_TOLERANCE, RELATIVE_ROUNDING
from thetahat.objectives.finite_difference import FiniteDifferenceObjective

_MAX_ACTIVE_CONSTRAINTS = 3  # Each multiplies the cost of an evaluation by about 10.
_MAX_RELEASES = 3
# Fractions of a parameter's scale.
_ACTIVE_DISTANCE = 1e-6
_RELEASE_OFFSET = 1e-4
_MIN_REAL_SCALE = 1e-3  # As a fraction of the parameter's unit, for a value near 0.


class ConstrainedRun(NamedTuple):
    """A run of `problem`, in which the parameters that the `constraints` determine count as fixed."""

    problem: Problem
    run: Run
    constraints: list[ActiveConstraint]  # Empty if the run has left them all.


def is_stopped_by_constraint(problem: Problem, run: Run) -> bool:
    if not problem.model.may_have_constraints or run.loglik == -math.inf:
        return False
    return bool(_list_blocked_steps(problem, partial(_compute_value, problem), run.theta))


def maximize_along_constraints(problem: Problem, run: Run) -> ConstrainedRun | None:
    """Continue a run that stopped at a constraint. None if it did not, or if it then reaches no maximum or plateau."""
    if not problem.model.may_have_constraints or (run.converged and run.free_names == problem.free_names):
        return None
    for _ in range(_MAX_RELEASES):
        if (result := _activate_constraints(problem, run)) is None:
            return None
        if (start := _find_higher_inner_point(result)) is None:
            return result
        (run,) = problem.maximize(start[None])
        if run.converged:
            return ConstrainedRun(problem, run, [])
    return None


def build_constrained_solution(problem: Problem, result: ConstrainedRun) -> Solution | None:
    """None if the likelihood has no finite supremum there, or if no constraint involves two parameters."""
    names, run = list(problem.model.params), result.run
    groups = [sorted(constraint.involved_indices) for constraint in result.constraints]
    if all(len(group) == 1 for group in groups):
        return None
    if classify_run(result.problem, run) is TerminationReason.CONVERGED:
        limits, limit = {}, build_solution(result.problem, run)
    else:
        limits = Plateau(result.problem, run).find_limits()
        if not (limits and all(map(math.isfinite, limits.values()))):
            return None
        limit = Solution(problem.model, dict(zip(names, run.theta.tolist(), strict=True)), {}, [], run.loglik)
    limit = replace(limit, se={name: limit.se.get(name, math.nan) for name in problem.free_names}, notes=())
    involved_names = join_words([names[index] for index in sorted(set().union(*groups))])
    noun = "the constraint" if len(groups) == 1 else "constraints"
    direction = f", as {format_limits(limits)}" if limits else ""
    note = f"The likelihood is highest on a boundary: {noun} between {involved_names}{direction}."
    return restate_as_boundary(limit, limits, note)


def _activate_constraints(problem: Problem, run: Run) -> ConstrainedRun | None:
    """Add each constraint at which the run stops, until it has settled."""
    model, reduced, theta = problem.model, problem, run.theta
    constraints: list[ActiveConstraint] = []
    evaluate: Evaluate = partial(_compute_value, problem)
    while len(constraints) < _MAX_ACTIVE_CONSTRAINTS and (constraint := _find_constraint(reduced, evaluate, theta)):
        constraints.append(constraint)
        evaluate = constraint.compute_value
        reduced = reduced.with_fixed(list(model.params)[constraint.index], theta[constraint.index])
        free_indices = [problem.get_index(name) for name in reduced.free_names]
        objective = FiniteDifferenceObjective(
            lambda *point, last=constraint: last.compute_value(np.array(point)),
            list(model.params.values()),
            free_indices,
            problem.objective.n,
        )
        reduced = reduced.with_objective(objective)
        (run,) = reduced.maximize(theta[None])
        theta = _project(constraints, run.theta)
        if _list_blocked_steps(reduced, evaluate, theta):
            continue
        # Where two constraints on one parameter meet, the likelihood along them has a kink.
        is_maximum = run.converged and all(objective.is_smooth(theta, index) for index in free_indices)
        is_settled = is_maximum or classify_run(reduced, run) is TerminationReason.PLATEAU
        return ConstrainedRun(reduced, run.with_theta(theta), constraints) if is_settled else None
    return None


def _compute_value(problem: Problem, theta: Floats) -> float:
    """A component that violates a constraint has a density of 0, which alone leaves the log-likelihood finite."""
    model = problem.model
    if len(model.components) > 1:
        logliks = [model.compute_component_logliks(theta, block) for block in problem.blocks]
        if not np.isfinite(np.hstack(logliks)).any(axis=1).all():
            return -math.inf
    return float(problem.objective.compute_values(theta[None])[0])


def _project(constraints: list[ActiveConstraint], theta: Floats) -> Floats:
    """Each constraint was found among points that satisfy the earlier ones, so the last is applied first."""
    for constraint in reversed(constraints):
        theta = constraint.project(theta)[0]
    return theta


def _find_constraint(problem: Problem, evaluate: Evaluate, theta: Floats) -> ActiveConstraint | None:
    """It determines the last parameter that it blocks, since a range may depend only on earlier parameters."""
    if not (blocked_steps := _list_blocked_steps(problem, evaluate, theta)):
        return None
    index, direction = blocked_steps[-1]
    domain = list(problem.model.params.values())[index]
    return ActiveConstraint(evaluate, theta, index, direction, domain, _compute_scales(problem, theta))


def _list_blocked_steps(problem: Problem, evaluate: Evaluate, theta: Floats) -> list[tuple[int, int]]:
    """The index and the direction of each parameter in which a short step is infeasible."""
    steps = _ACTIVE_DISTANCE * np.diag(_compute_scales(problem, theta))
    return [
        (index, direction)
        for index in map(problem.get_index, problem.free_names)
        for direction in (1, -1)
        if evaluate(theta + direction * steps[index]) == -math.inf
    ]


def _compute_scales(problem: Problem, theta: Floats) -> list[float]:
    """The magnitude of each free parameter, or its distance from its bounds."""
    scales = [0.0] * len(theta)
    for name in problem.free_names:
        index, domain = problem.get_index(name), problem.model.params[name]
        if domain == REAL:
            scales[index] = abs(theta.item(index)) + _MIN_REAL_SCALE * get_step_unit(problem, name)
        else:
            scales[index] = domain.inverse_link_derivative(theta.item(index))
    return scales


def _find_higher_inner_point(result: ConstrainedRun) -> Floats | None:
    """A point just inside one constraint that is higher, which shows that its Lagrange multiplier is negative."""
    theta, last = result.run.theta, result.constraints[-1]
    loglik = last.compute_value(theta)
    for constraint in result.constraints:
        constraint.offset = _RELEASE_OFFSET * constraint.scale
        is_higher = last.compute_value(theta) > loglik + LOGLIK_TOLERANCE + RELATIVE_ROUNDING * abs(loglik)
        point = _project(result.constraints, theta) if is_higher else None
        constraint.offset = 0.0
        if is_higher:
            return point
    return None
