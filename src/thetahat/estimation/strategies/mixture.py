"""The search for the parameters of a mixture: a few EM iterations from many starts, then Newton's method."""

import math
from collections.abc import Mapping

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import ConvergenceError, Error
from thetahat.estimation.diagnosis.component_collapse import has_collapsed_component
from thetahat.estimation.diagnosis.component_measures import compute_mean_weights
from thetahat.estimation.diagnosis.mixture_errors import build_mixture_error
from thetahat.estimation.diagnosis.solution_builders import build_solution
from thetahat.estimation.diagnosis.termination import TerminationReason
from thetahat.estimation.initialization.initial_points import list_initial_points
from thetahat.estimation.initialization.mixture_regression_starts import propose_mixture_regression_starts
from thetahat.estimation.initialization.mixture_starts import propose_mixture_starts
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.proposals.feature_search import place_features
from thetahat.estimation.search.proposals.mixture_search import maximize_best_starts, move_components
from thetahat.estimation.search.strategy import Exploration
from thetahat.estimation.solution import Solution
from thetahat.estimation.strategies import relabelling
from thetahat.estimation.strategies.composite import CompositeStrategy
from thetahat.estimation.tolerances import NOTABLE_DROP

_NEWTON_RUNS_PER_COMPONENT = 3
# A smaller sample has more local maxima and cheaper runs, so it gets three times as many.
_MAX_ROWS_FOR_EXTRA_RUNS = 500
_RELABELLED_LOGLIK_TOLERANCE = 1e-4  # Closer maxima are the same one with its labels permuted.
_MIN_ROWS_WITHOUT_NOTE = 7.5  # Of the smallest component.


class MixtureStrategy(CompositeStrategy):
    has_labels = True
    min_starts_without_maximum = 100

    def propose_starts(self, problem: Problem, start: Mapping[str, float], rng: np.random.Generator) -> Floats:
        """Rows of parameters. The user's `start` goes into the first."""
        return propose_mixture_starts(problem, start, rng)

    def attach_initial_points(self, problem: Problem, start: Mapping[str, float]) -> Problem:
        if problem.initial_points is not None:
            return problem
        return problem.with_initial_points(self.propose_starts(problem, start, np.random.default_rng(0)))

    def maximize_from_start(self, problem: Problem, start: Mapping[str, float], subsample: Problem | None) -> None:
        return None

    def explore(self, problem: Problem, first_run: Run | None, use_extra_starts: bool) -> Exploration:
        count = _NEWTON_RUNS_PER_COMPONENT * len(problem.model.components)
        if problem.objective.row_count <= _MAX_ROWS_FOR_EXTRA_RUNS:
            count *= 3
        runs = maximize_best_starts(problem, list_initial_points(problem), count)
        return Exploration(runs, len(runs))

    def explore_randomly(
        self, problem: Problem, best: Run | None, start_count: int, rng: np.random.Generator
    ) -> list[Run]:
        count = max(math.ceil(start_count / 2), _NEWTON_RUNS_PER_COMPONENT * len(problem.model.components))
        return maximize_best_starts(problem, self.propose_starts(problem, {}, rng), count)

    def improve(self, problem: Problem, subsample: Problem | None, run: Run) -> list[Run]:
        return move_components(problem, subsample, run) + place_features(problem, run)

    def is_degenerate(self, problem: Problem, run: Run) -> bool:
        return has_collapsed_component(problem, run)

    def has_switched_labels(self, problem: Problem, before: Floats, after: Floats) -> bool:
        return relabelling.has_switched_labels(problem, before, after)

    def build_solution(self, problem: Problem, best: Run, ranked_runs: list[Run]) -> Solution:
        """Maxima repeat with their labels permuted, and an interval must keep one labelling, so it gets no others."""
        canonical = self.canonicalize(problem, best)
        if not canonical.converged:  # The last weight is a difference, so it has few digits when it is tiny.
            raise ConvergenceError(
                f"The maximum of the {problem.model.name} could not be verified with its components in order. "
                f"Its smallest weight is {_compute_min_weight(problem, best):.2g}. Try fewer components."
            )
        solution = build_solution(problem, canonical)
        for run in ranked_runs:
            drop = best.loglik - run.loglik
            if _RELABELLED_LOGLIK_TOLERANCE < drop < NOTABLE_DROP and self.is_admissible(problem, run):
                solution.notes += (
                    f"Another local maximum is only {drop:.2g} lower in log-likelihood. "
                    "Standard errors describe this maximum alone.",
                )
                break
        row_counts = compute_mean_weights(problem, canonical.theta) * problem.objective.n
        if 1 < row_counts.min() < _MIN_ROWS_WITHOUT_NOTE < row_counts.max():
            solution.notes += (
                f"Component {row_counts.argmin() + 1} describes only about {row_counts.min():.0f} rows, so its "
                "standard errors are unreliable. Compare a fit with fewer components.",
            )
        return solution

    def build_error(self, problem: Problem, run: Run, reason: TerminationReason) -> Error:
        is_plateau = reason is TerminationReason.PLATEAU
        return build_mixture_error(problem, self.canonicalize(problem, run) if is_plateau else run, reason)

    def canonicalize(self, problem: Problem, run: Run) -> Run:
        theta = relabelling.relabel_components(problem, run.theta)
        if theta is run.theta:
            return run
        return problem.maximize(theta[None])[0] if run.converged else run.with_theta(theta)

    def describe_limit(self, descriptions: str) -> str:
        return f"That turns a component into {descriptions}"


class MixtureRegressionStrategy(MixtureStrategy):
    def propose_starts(self, problem: Problem, start: Mapping[str, float], rng: np.random.Generator) -> Floats:
        return propose_mixture_regression_starts(problem, start, rng)

    def improve(self, problem: Problem, subsample: Problem | None, run: Run) -> list[Run]:
        return place_features(problem, run)  # A range of responses does not describe a component with covariates.


def _compute_min_weight(problem: Problem, run: Run) -> float:
    return float(compute_mean_weights(problem, run.theta).min())
