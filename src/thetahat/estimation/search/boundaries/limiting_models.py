"""The models on a family's boundaries: finding them, fitting them, and restating their fits in its parameters."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from thetahat.core.errors import Error
from thetahat.estimation.problem import Problem
from thetahat.estimation.search.boundaries.reachable_limits import restate_fixed_values
from thetahat.estimation.solution import Solution
from thetahat.models.model import LimitingModel, Model

FitProblem = Callable[[Problem], Solution]

# Two positions on a limit's path, which reaches the boundary at infinity.
FAR_PATH_POSITION, NEAR_PATH_POSITION = 10.0, 1000.0


class LimitFit(NamedTuple):
    limit: LimitingModel
    problem: Problem  # Of the limiting model, as is `solution`.
    solution: Solution
    boundary: Solution  # The same fit, in the parameters of the model whose limit it is.


def find_limiting_model(model: Model, values: Mapping[str, float]) -> tuple[LimitingModel, dict[str, float]] | None:
    """The limit that values on a boundary select, as zero = 0 does, and the other values under its names."""
    for limit in model.hints.limits:
        if limit.requires_truncation or set(limit.retained_names.values()) != set(limit.model.params):
            continue
        boundary = limit.compute_path_point(math.inf, dict.fromkeys(limit.model.params, 0.5))
        bounds = {name: value for name, value in boundary.items() if name not in limit.retained_names}
        if all(values.get(name) == bound or math.isnan(bound) for name, bound in bounds.items()):
            retained = limit.retained_names
            return limit, {retained[name]: value for name, value in values.items() if name in retained}
    return None


def fit_limiting_model(problem: Problem, limit: LimitingModel, fit_problem: FitProblem) -> Solution | None:
    """The supremum on one boundary, or None if the fixed values or the data rule that boundary out."""
    fit = fit_limit(problem, limit, fit_problem)
    return fit.boundary if fit else None


def fit_limit(problem: Problem, limit: LimitingModel, fit_problem: FitProblem) -> LimitFit | None:
    lowest_bound = float(np.min(problem.dataset.response.truncation_lower)) if limit.requires_truncation else -math.inf
    if (fixed := restate_fixed_values(problem.model, limit, problem.fixed, lowest_bound)) is None:
        return None
    try:
        limit_problem = Problem(limit.model, problem.dataset, fixed, problem)
        limit_solution = fit_problem(limit_problem)
    except Error:
        return None
    boundary = build_boundary_solution(problem.model, problem.free_names, limit, limit_solution)
    return LimitFit(limit, limit_problem, limit_solution, boundary)


def build_boundary_solution(
    model: Model,
    free_names: tuple[str, ...],
    limit: LimitingModel,
    limit_solution: Solution,
    path_position: float = NEAR_PATH_POSITION,
) -> Solution:
    """Restate the fit of a limiting model. Its interior approximation is at `path_position`."""
    params = limit.compute_path_point(math.inf, limit_solution.params)
    se = {name: limit_solution.se.get(limit.retained_names.get(name, ""), math.nan) for name in free_names}
    names_with_errors = [name for name, error in limit_solution.se.items() if not math.isnan(error)]
    indices = [names_with_errors.index(limit.retained_names[name]) for name in free_names if not math.isnan(se[name])]
    interior = limit_solution.interior_approximation or limit_solution.params
    return Solution(
        model,
        {name: params[name] for name in model.params},
        se,
        [[limit_solution.correlations[i][j] for j in indices] for i in indices],
        limit_solution.loglik,
        "boundary",
        limit_solution=limit_solution.limit_solution or limit_solution,
        interior_approximation=limit.compute_path_point(path_position, interior),
        optimality=limit_solution.optimality,
    )
