"""The search for the few parameters of one distribution."""

from collections.abc import Iterator, Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import Error
from thetahat.estimation.diagnosis import plateaus, user_model_checks
from thetahat.estimation.diagnosis.fit_errors import build_fit_error
from thetahat.estimation.diagnosis.solution_builders import build_multimodal_solution
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization import initial_points
from thetahat.estimation.initialization.perturbation import (
    make_feasible,
    maximize_from_feasible_starts,
    perturb_parameter,
)
from thetahat.estimation.initialization.subsampling import compute_warm_start
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.search import refinement
from thetahat.estimation.search.boundaries.comparisons import is_certain
from thetahat.estimation.search.proposals.profile_scan import find_profile_maxima
from thetahat.estimation.search.proposals.scan_design import EXTRA_STEPS
from thetahat.estimation.search.strategy import ClassifiedRun, Exploration, SearchStrategy
from thetahat.estimation.solution import Solution
from thetahat.models.model import Model


class SingleDistributionStrategy(SearchStrategy):
    min_starts_without_maximum = 24

    def attach_initial_points(self, problem: Problem, start: Mapping[str, float]) -> Problem:
        if start and problem.model.hints.initial_values is None and problem.initial_points is None:
            return problem.with_initial_points(initial_points.search_points_from_start(problem, start))
        return problem

    def maximize_from_start(self, problem: Problem, start: Mapping[str, float], subsample: Problem | None) -> Run:
        return problem.maximize(compute_warm_start(subsample, initial_points.compute_first_point(problem, start)))[0]

    def explore(self, problem: Problem, first_run: Run | None, use_extra_starts: bool) -> Exploration:
        center = make_feasible(problem, initial_points.compute_initial_point(problem))[0]
        profile_maxima, grid_size = find_profile_maxima(problem, center)
        points = [center, *profile_maxima]
        if use_extra_starts or problem.model.is_user_defined:
            points += list(initial_points.list_initial_points(problem)[1:])
            points.append(initial_points.compute_initial_point(problem, summary=problem.summary.wide_summary)[0])
            points += [
                perturb_parameter(problem, center, name, step) for name in problem.free_names for step in EXTRA_STEPS
            ]
            points += _propose_points_beside_kinks(problem, center)
        return Exploration(maximize_from_feasible_starts(problem, np.array(points)), len(points) + grid_size)

    def is_unimodal(self, problem: Problem) -> bool:
        return problem.is_unimodal or initial_points.has_closed_form(problem)

    def searches_by_scans(self, model: Model) -> bool:
        return not (model.hints.oscillations or model.hints.peaks)

    def needs_multistart(self, problem: Problem, first_run: Run | None, boundaries: list[Solution]) -> bool:
        if boundaries and is_certain(problem.model, boundaries[-1].loglik):
            return False
        return not (boundaries and problem.is_unimodal)

    def find_pruning_threshold(self, problem: Problem, run: Run) -> float | None:
        is_maximum = classify_run(problem, run) is TerminationReason.CONVERGED
        if not is_maximum or refinement.is_spurious_broad_maximum(problem, run):
            return None
        return refinement.compute_pruning_threshold(problem, run.loglik)

    def is_degenerate(self, problem: Problem, run: Run) -> bool:
        return classify_run(problem, run) is TerminationReason.UNBOUNDED

    def classify_runs(self, problem: Problem, runs: list[Run]) -> list[ClassifiedRun]:
        ranked_runs = rank_by_loglik(refinement.refine_stalled_runs(problem, runs))
        return [ClassifiedRun(run, classify_run(problem, run)) for run in ranked_runs]

    def build_solution(self, problem: Problem, best: Run, ranked_runs: list[Run]) -> Solution:
        return build_multimodal_solution(problem, best, ranked_runs)

    def check_solution(self, problem: Problem, solution: Solution) -> None:
        if solution.status == "boundary":
            user_model_checks.check_limit_solution(problem, solution)
        else:
            super().check_solution(problem, solution)

    def resolve_plateau(self, problem: Problem, run: Run) -> Solution:
        return plateaus.resolve_plateau(problem, run)

    def build_error(self, problem: Problem, run: Run, reason: TerminationReason) -> Error:
        return build_fit_error(problem, run, reason)


def _propose_points_beside_kinks(problem: Problem, center: Floats) -> Iterator[Floats]:
    """Under a pole, each truncation bound leaves a maximum so narrow that only a start next to it will find it."""
    if not problem.is_truncated:
        return
    for name, (_, upper) in problem.data_bounds.items():
        kinks = problem.find_breakpoints(name)[-4:]
        if upper in problem.list_data_bounds(name) and len(kinks) > 2:
            theta = np.tile(center, (len(kinks) - 2, 1))
            theta[:, problem.get_index(name)] = kinks[1:-1] - 0.003 * np.diff(kinks)[:-1]
            yield from (run.theta for run in maximize_from_feasible_starts(problem, theta, [name]))
