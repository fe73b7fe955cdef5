"""Starting values: a closed form where there is one, or else the model's guess from summary statistics."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.initialization.candidate_points import search_candidate_points
from thetahat.estimation.problem import Problem
from thetahat.family.declaration import SummaryStatistics
from thetahat.objectives.log_likelihood import LogLikelihood
from thetahat.objectives.summed_terms import SummedTerm

_MAX_DISTANCE_FROM_BOUND = 1e12
_DETECTABLE_LOGLIK_CHANGE = 0.1


def compute_first_point(problem: Problem, start: Mapping[str, float]) -> Floats:
    """One row of parameters. The values in `start` are kept, except where a closed form improves on them."""
    term = _find_solvable_term(problem)
    if term is None:
        return compute_initial_point(problem, start)
    names = problem.model.params
    if term.kernels.has_closed_forms(problem.fixed, problem.free_names):
        theta = np.array([[problem.fixed.get(name, 1.0) for name in names]])
    else:
        theta = compute_initial_point(problem, start)
    term.apply_closed_forms(theta, np.array([name not in problem.fixed for name in names], np.float64))
    return theta


def has_closed_form(problem: Problem) -> bool:
    """Whether the score has one root, which formulas give."""
    term = _find_solvable_term(problem)
    return term is not None and term.kernels.has_closed_forms(problem.fixed, problem.free_names)


def _find_solvable_term(problem: Problem) -> SummedTerm | None:
    """The objective's only term, if it has a closed form for some parameter."""
    if problem.is_complete and isinstance(problem.objective, LogLikelihood):
        term, *other_terms = problem.objective.terms
        if isinstance(term, SummedTerm) and term.kernels.closed_form_dependencies and not other_terms:
            return term
    return None


def compute_initial_point(
    problem: Problem, start: Mapping[str, float] | None = None, summary: SummaryStatistics | None = None
) -> Floats:
    """One row of parameters: the first listed starting point, or else the hints' guess overridden by `start`."""
    model = problem.model
    if problem.initial_points is not None or model.hints.initial_values is None:
        return apply_fixed_values(problem, list_initial_points(problem)[:1])
    try:
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            values = list(model.hints.initial_values(summary or problem.summary_statistics))
    except (ArithmeticError, ValueError):  # The data are at the ends of the floating-point range.
        values = [0.5 if domain.contains(0.5) else 2.0 for domain in model.params.values()]
    if start or problem.fixed:
        given = {**(start or {}), **problem.fixed}
        values = [given.get(name, value) for name, value in zip(model.params, values, strict=True)]
    return _move_inside_closed_bounds(problem, np.array([values], np.float64))


def list_initial_points(problem: Problem) -> Floats:
    """All the rows of starting values, the most promising first."""
    if problem.initial_points is not None:
        return problem.initial_points
    if problem.model.hints.initial_values is not None:
        return compute_initial_point(problem)
    if "candidate_points" not in problem.cache:
        problem.cache["candidate_points"] = search_candidate_points(problem, {})
    return np.asarray(problem.cache["candidate_points"])


def search_points_from_start(problem: Problem, start: Mapping[str, float]) -> Floats:
    """Rows of starting values that keep the user's `start`, for a model whose hints give none."""
    on_bound = {name: value for name, value in start.items() if (name, value) in problem.model.closed_bounds}
    points = search_candidate_points(problem, {name: value for name, value in start.items() if name not in on_bound})
    if not on_bound:
        return points
    theta = points[:1].copy()
    theta[0, [problem.get_index(name) for name in on_bound]] = list(on_bound.values())
    return np.vstack([_move_inside_closed_bounds(problem, apply_fixed_values(problem, theta)), points])


def apply_fixed_values(problem: Problem, theta: Floats) -> Floats:
    """A copy of the rows with the problem's fixed values written in."""
    theta = theta.copy()
    theta[:, [problem.get_index(name) for name in problem.fixed]] = list(problem.fixed.values())
    return theta


def _move_inside_closed_bounds(problem: Problem, theta: Floats) -> Floats:
    """A closed bound is at infinity in the link, so the solver cannot start on it."""
    for name, bound in sorted(problem.model.closed_bounds):
        if name in problem.free_names and theta[0, problem.get_index(name)] == bound:
            theta = _move_inside_bound(problem, theta, name, bound)
    return theta


def _move_inside_bound(problem: Problem, theta: Floats, name: str, bound: float) -> Floats:
    """Move inwards by powers of ten, and stop before the log-likelihood starts to change."""
    index = problem.get_index(name)
    lower, upper = problem.model.params[name]
    inwards = 1 if bound == lower else -1
    distances = min(upper - lower, _MAX_DISTANCE_FROM_BOUND) / 2 * 10.0 ** np.arange(-24, 1)
    points = theta.repeat(len(distances), axis=0)
    points[:, index] += inwards * distances
    points = points[points[:, index] != bound]
    logliks = problem.objective.compute_values(points)
    is_feasible = logliks > -math.inf
    points, logliks = points[is_feasible], logliks[is_feasible]
    if len(changed := np.flatnonzero(np.abs(logliks - logliks[:1]) > _DETECTABLE_LOGLIK_CHANGE)):
        return np.asarray(points[changed[0] - 1][None])
    # The parameter has no effect at this start, which therefore suggests no scale.
    theta[0, index] += inwards * min((upper - lower) / 2, 1)
    return theta
