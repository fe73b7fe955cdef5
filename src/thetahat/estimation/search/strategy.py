"""The interface through which knowledge of a kind of model enters the search. See `estimation.strategies`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import Error
from thetahat.estimation.diagnosis import user_model_checks
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.initialization.perturbation import draw_perturbation, maximize_from_feasible_starts
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.search.proposals.feature_search import place_features
from thetahat.estimation.solution import Solution
from thetahat.models.model import Model


class ClassifiedRun(NamedTuple):
    run: Run
    reason: TerminationReason


class Exploration(NamedTuple):
    runs: list[Run]
    start_count: int  # The runs, and the points of any scan, each of which lies in the basin of one of the runs.


class SearchStrategy(ABC):
    """It proposes starts, recognises degenerate points, and explains results. It holds no state."""

    # Whether refits and profiles follow the fit's own local maximum, without a search for others.
    keeps_local_maximum = False
    # Whether parts of the model can exchange their labels without changing the likelihood.
    has_labels = False
    # The budget of the multistart search, in rounds of random starts.
    max_round_count = 16
    # The number of starts that must all fail before the search concludes that there is no maximum.
    min_starts_without_maximum = 0

    # Start proposals

    @abstractmethod
    def attach_initial_points(self, problem: Problem, start: Mapping[str, float]) -> Problem:
        """The problem with any starting points that its model's hints do not give."""

    @abstractmethod
    def maximize_from_start(
        self, problem: Problem, start: Mapping[str, float], subsample: Problem | None
    ) -> Run | None:
        """The run from the best single start, or None if no start is better than the others."""

    @abstractmethod
    def explore(self, problem: Problem, first_run: Run | None, use_extra_starts: bool) -> Exploration:
        """The first round of a search: runs from the starts that the model's structure suggests."""

    def explore_randomly(
        self, problem: Problem, best: Run | None, start_count: int, rng: np.random.Generator
    ) -> list[Run]:
        """A later round: runs from random starts around the initial point, and around `best` if that is a maximum."""
        centers = [compute_initial_point(problem)[0], *([best.theta] if best and best.converged else [])]
        points = [draw_perturbation(problem, centers[index % len(centers)], rng) for index in range(start_count)]
        return maximize_from_feasible_starts(problem, np.array(points))

    def improve(self, problem: Problem, subsample: Problem | None, run: Run) -> list[Run]:
        """Runs on all the data, from starts that put a feature of the model where `run` fits the data poorly."""
        return place_features(problem, run)

    def is_unimodal(self, problem: Problem) -> bool:
        """Whether an admissible maximum is certain to be the solution."""
        return problem.is_unimodal

    def searches_by_scans(self, model: Model) -> bool:
        """Whether all its starts come from `scan_design` and random steps, so that a batch can run the search."""
        return False

    def needs_multistart(self, problem: Problem, first_run: Run | None, boundaries: list[Solution]) -> bool:
        return True

    def find_pruning_threshold(self, problem: Problem, run: Run) -> float | None:
        """The log-likelihood below which other runs are of no interest, if this one is a trustworthy maximum."""
        return None

    # Degeneracy checks

    @abstractmethod
    def is_degenerate(self, problem: Problem, run: Run) -> bool:
        """Whether a run is approaching a point where the likelihood is unbounded, or ended at a spurious maximum."""

    def is_admissible(self, problem: Problem, run: Run) -> bool:
        is_maximum = run.converged and classify_run(problem, run) is TerminationReason.CONVERGED
        return is_maximum and not self.is_degenerate(problem, run)

    def has_switched_labels(self, problem: Problem, before: Floats, after: Floats) -> bool:
        """Whether `after` matches `before` better with its labels permuted."""
        return False

    @abstractmethod
    def classify_runs(self, problem: Problem, runs: list[Run]) -> list[ClassifiedRun]:
        """Continue the runs that stalled, and rank them all, the highest first."""

    # Results

    @abstractmethod
    def build_solution(self, problem: Problem, best: Run, ranked_runs: list[Run]) -> Solution:
        """The solution at the highest admissible maximum."""

    @abstractmethod
    def resolve_plateau(self, problem: Problem, run: Run) -> Solution:
        """The boundary solution that the highest run was approaching. Raises if there is none."""

    @abstractmethod
    def build_error(self, problem: Problem, run: Run, reason: TerminationReason) -> Error:
        """The error for a problem whose decisive run ended for this `reason`."""

    def check_solution(self, problem: Problem, solution: Solution) -> None:
        """Raise if a user's formula or function cannot be trusted at the solution."""
        user_model_checks.check_solution(problem, solution)

    def find_nearby_maximum(self, problem: Problem, theta: Floats) -> Solution | None:
        """The solution at the local maximum above `theta`, if that is admissible."""
        (run,) = problem.maximize(theta[None])
        return self.build_solution(problem, run, []) if self.is_admissible(problem, run) else None
