"""The search for the coefficients of a regression."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import Error
from thetahat.estimation.diagnosis import unbounded_rows
from thetahat.estimation.diagnosis.fit_errors import build_fit_error
from thetahat.estimation.diagnosis.isolated_rows import require_no_isolated_value
from thetahat.estimation.diagnosis.solution_builders import build_multimodal_solution
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.initial_points import (
    apply_fixed_values,
    compute_initial_point,
    list_initial_points,
)
from thetahat.estimation.initialization.perturbation import make_feasible, perturb_parameter
from thetahat.estimation.initialization.regression_starts import propose_regression_starts
from thetahat.estimation.initialization.saturation_starts import propose_saturated_points
from thetahat.estimation.initialization.subsampling import compute_warm_start
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.proposals.feature_search import place_features
from thetahat.estimation.search.proposals.profile_scan import find_profile_maxima
from thetahat.estimation.search.proposals.screening import maximize_promising_starts
from thetahat.estimation.search.strategy import Exploration
from thetahat.estimation.solution import Solution
from thetahat.estimation.strategies.composite import CompositeStrategy
from thetahat.family.declaration import Modality
from thetahat.optimize.state import INFEASIBLE

_FIRST_RANDOM_START_COUNT = 7  # With the first run, enough for the stopping rule if there is one maximum.
_WIDE_STEP_SIZE = 2.0  # Of the later rounds, which follow only if there are several maxima.
_MAX_SATURATED_STARTS = 32
_BOUNDARY_START_STEP = 6  # In the link: a factor of 400.


class RegressionStrategy(CompositeStrategy):
    def attach_initial_points(self, problem: Problem, start: Mapping[str, float]) -> Problem:
        if problem.initial_points is not None:
            return problem
        return problem.with_initial_points(propose_regression_starts(problem, start))

    def maximize_from_start(self, problem: Problem, start: Mapping[str, float], subsample: Problem | None) -> Run:
        require_no_isolated_value(problem)
        theta = compute_initial_point(problem)
        (run,) = problem.maximize(compute_warm_start(subsample, theta))
        if run.status == INFEASIBLE:
            (run,) = problem.maximize(make_feasible(problem, theta))
        other_points = list_initial_points(problem)[1:2]
        if _has_unimodal_response(problem) and not run.converged and len(other_points):  # The user's start may be poor.
            return max(run, *problem.maximize(other_points), key=lambda candidate: candidate.loglik)
        return run

    def needs_multistart(self, problem: Problem, first_run: Run | None, boundaries: list[Solution]) -> bool:
        assert first_run is not None
        return not (_has_unimodal_response(problem) and classify_run(problem, first_run) is TerminationReason.PLATEAU)

    def explore(self, problem: Problem, first_run: Run | None, use_extra_starts: bool) -> Exploration:
        center = _choose_center(problem, first_run)
        profile_maxima, grid_size = find_profile_maxima(problem, center)
        points = [
            *list_initial_points(problem)[1:],
            *profile_maxima,
            *_propose_random_points(problem, center, _FIRST_RANDOM_START_COUNT, 1.0, np.random.default_rng(0)),
            *_propose_points_near_boundaries(problem, center),
        ]
        return Exploration(problem.maximize(apply_fixed_values(problem, np.array(points))), len(points) + grid_size)

    def explore_randomly(
        self, problem: Problem, best: Run | None, start_count: int, rng: np.random.Generator
    ) -> list[Run]:
        points = _propose_random_points(problem, _choose_center(problem, best), start_count, _WIDE_STEP_SIZE, rng)
        return problem.maximize(apply_fixed_values(problem, np.array(list(points))))

    def improve(self, problem: Problem, subsample: Problem | None, run: Run) -> list[Run]:
        runs = place_features(problem, run)
        if points := list(propose_saturated_points(problem, run.theta, compute_initial_point(problem)[0])):
            order = np.argsort(-(subsample or problem).objective.compute_values(np.array(points)), kind="stable")
            starts = np.array(points)[order[:_MAX_SATURATED_STARTS]]
            runs += maximize_promising_starts(problem, subsample, starts, run)
        return runs

    def is_degenerate(self, problem: Problem, run: Run) -> bool:
        return unbounded_rows.has_unbounded_row_density(problem, run)

    def build_solution(self, problem: Problem, best: Run, ranked_runs: list[Run]) -> Solution:
        return build_multimodal_solution(problem, best, ranked_runs)

    def build_error(self, problem: Problem, run: Run, reason: TerminationReason) -> Error:
        if reason is TerminationReason.DEGENERATE:
            return unbounded_rows.build_unbounded_row_error(problem)
        return build_fit_error(problem, run, reason)

    def describe_limit(self, descriptions: str) -> str:
        return f"The model there is {descriptions}"


def _has_unimodal_response(problem: Problem) -> bool:
    return problem.model.response.hints.modality is Modality.UNIMODAL and not problem.is_truncated


def _choose_center(problem: Problem, run: Run | None) -> Floats:
    return run.theta if run and run.converged else compute_initial_point(problem)[0]


def _propose_random_points(
    problem: Problem, center: Floats, count: int, step_size: float, rng: np.random.Generator
) -> Iterator[Floats]:
    """Antithetic pairs of steps. Those of a predictor's coefficients change its link by about `step_size`."""
    coefficient_scales = {
        name: len(predictor.internal_names) ** -0.5
        for predictor in problem.model.predictors.values()
        for name in predictor.internal_names
    }
    directions = rng.normal(0, step_size, (math.ceil(count / 2), len(problem.free_names)))
    for steps in [sign * direction for direction in directions for sign in (1, -1)][:count]:
        theta = center.copy()
        for name, step in zip(problem.free_names, steps, strict=True):
            if name in coefficient_scales:
                theta[problem.get_index(name)] += step * coefficient_scales[name]
            else:
                theta = perturb_parameter(problem, theta, name, step)
        yield theta


def _propose_points_near_boundaries(problem: Problem, center: Floats) -> Iterator[Floats]:
    for _, bounds in problem.model.list_boundary_limits():
        theta = center
        for name, bound in bounds.items():
            if name in problem.free_names:
                direction = 1 if bound == problem.model.params[name].upper else -1
                theta = perturb_parameter(problem, theta, name, direction * _BOUNDARY_START_STEP, 1.0)
        yield theta
