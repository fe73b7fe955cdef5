"""Fit each limiting model, and confirm by a run from close by that nothing in the interior is higher."""

import math
from typing import NamedTuple

import numpy as np

from thetahat.estimation.diagnosis.fit_errors import build_unidentified_error
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.initialization.perturbation import maximize_from_feasible_starts
from thetahat.estimation.initialization.subsampling import subsample_problem
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.boundaries.comparisons import MAX_NEARBY_EXCESS, is_certain
from thetahat.estimation.search.boundaries.limiting_models import FAR_PATH_POSITION, FitProblem, fit_limiting_model
from thetahat.estimation.search.refinement import compute_pruning_threshold
from thetahat.estimation.search.strategy import SearchStrategy
from thetahat.estimation.solution import Solution
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE
from thetahat.models.model import LimitingModel

_DECISIVE_DROP = 20.0  # Sampling error does not make a gap in log-likelihood this large.


class BoundarySearch(NamedTuple):
    problem: Problem  # With the pruning threshold that the results justify, as has the subsample.
    subsample: Problem | None
    runs: list[Run]  # The first run, and those that started near a boundary.
    boundaries: list[Solution]  # Those that are higher than every point near them.

    @property
    def boundary_supremum(self) -> float:
        return max((boundary.loglik for boundary in self.boundaries), default=-math.inf)


def search_boundaries(
    problem: Problem,
    strategy: SearchStrategy,
    first_run: Run | None,
    subsample: Problem | None,
    fit_problem: FitProblem,
) -> BoundarySearch:
    if first_run is None:
        return BoundarySearch(problem, subsample, [], [])
    screened_drops: dict[LimitingModel, float] = {}
    if (threshold := strategy.find_pruning_threshold(problem, first_run)) is not None:
        problem = problem.with_pruning_threshold(threshold)
        if subsample:
            subsample, screened_drops = _screen_limits(subsample, strategy, first_run, fit_problem)

    runs, boundaries = [first_run], []
    for limit in problem.model.hints.limits:
        if screened_drops.get(limit, 0) >= _DECISIVE_DROP:
            continue
        if not (boundary := fit_limiting_model(problem, limit, fit_problem)):
            continue
        if is_certain(problem.model, boundary.loglik):
            if is_certain(problem.model, problem.objective.compute_values(compute_initial_point(problem))[0]):
                raise build_unidentified_error(problem)
            return BoundarySearch(problem, subsample, runs, [boundary])
        if limit in screened_drops and boundary.loglik < first_run.loglik - 2 * MAX_NEARBY_EXCESS:
            continue
        nearby_runs = _maximize_near_boundary(problem, limit, boundary)
        runs += nearby_runs
        if nearby_runs[0].loglik < boundary.loglik + BOUNDARY_LOGLIK_TOLERANCE:
            boundaries.append(boundary)
            if boundary.limit_solution and boundary.limit_solution.status == "ok":
                problem = problem.with_pruning_threshold(compute_pruning_threshold(problem, boundary.loglik))
    # With a boundary in contention, a maximum may be only a little above a plateau.
    if subsample and len(runs) > 1 and strategy.needs_multistart(problem, first_run, boundaries):
        subsample = subsample_problem(problem, fine=True)
    return BoundarySearch(problem, subsample, runs, boundaries)


def _screen_limits(
    subsample: Problem, strategy: SearchStrategy, first_run: Run, fit_problem: FitProblem
) -> tuple[Problem, dict[LimitingModel, float]]:
    """The limits near which the subsample has no higher maximum, with how far below its maximum each is.

    The drops are in the log-likelihood of the drawn rows, without their weights.
    """
    (maximum,) = subsample.maximize(first_run.theta[None])
    if (threshold := strategy.find_pruning_threshold(subsample, maximum)) is None:
        return subsample, {}
    subsample = subsample.with_pruning_threshold(threshold)
    drops = {}
    for limit in subsample.model.hints.limits:
        if subsample.can_share_blocks(limit.model) and (boundary := fit_limiting_model(subsample, limit, fit_problem)):
            nearby_runs = _maximize_near_boundary(subsample, limit, boundary)
            if all(run.loglik < maximum.loglik + BOUNDARY_LOGLIK_TOLERANCE for run in nearby_runs):
                drops[limit] = (maximum.loglik - boundary.loglik) / subsample.stride
    return subsample, drops


def _maximize_near_boundary(problem: Problem, limit: LimitingModel, boundary: Solution) -> list[Run]:
    """From close by, the solver either continues to the boundary or shows that the interior is higher."""
    assert boundary.limit_solution is not None and boundary.interior_approximation is not None
    points = [boundary.interior_approximation]
    if boundary.limit_solution.model is limit.model:
        points.append(limit.compute_path_point(FAR_PATH_POSITION, boundary.limit_solution.params))
    if boundary.loglik < problem.pruning_threshold - MAX_NEARBY_EXCESS:
        points = points[-1:]
    theta = np.array([[point[name] for name in problem.model.params] for point in points])
    return maximize_from_feasible_starts(problem, theta)
