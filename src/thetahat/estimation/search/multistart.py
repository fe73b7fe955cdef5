"""The adaptive multistart search for the highest maximum of any model that is not known to be unimodal.

Each round explores a subsample and continues its best runs on all the data. Starts that the residuals suggest then
improve the best run. Rounds continue until the stopping rule is met. Their sizes and seeds depend only on the results.
"""

import itertools
import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run, rank_by_loglik
from thetahat.estimation.search.proposals.scan_design import needs_extra_starts
from thetahat.estimation.search.search_errors import build_search_error
from thetahat.estimation.search.stopping_rule import CONTENTION_MARGIN, count_required_starts
from thetahat.estimation.search.strategy import SearchStrategy
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE

_MAX_CONTINUED_RUNS = 5
_MAX_STRIDE_FOR_EXTRA_STARTS = 5  # With a larger stride, only the subsample gets the extra starts.
_DISTINCT_LOGLIK_GAP = 1e-6
_MIN_IMPROVEMENT = 5e-3  # Runs to the same boundary stop at log-likelihoods that differ by less.
_MAX_IMPROVEMENT_STEPS = 12  # In one round.
_MIN_ROUND_SIZE = 8  # Of a round that follows an improvement.
_MAX_ROUND_SIZE = 128


def run_multistart(
    problem: Problem,
    strategy: SearchStrategy,
    first_run: Run | None,
    subsample: Problem | None,
    boundary_supremum: float = -math.inf,
) -> list[Run]:
    """The runs that follow `first_run`. `boundary_supremum` is the log-likelihood of the best confirmed boundary."""
    search = _Search(problem, strategy, first_run, subsample, boundary_supremum)
    search.explore_structure()
    search.improve_best_run()
    has_improved = False
    for round_index in itertools.count(1):
        shortfall = search.count_missing_starts()
        if shortfall <= 0 and not has_improved:
            break
        if round_index > strategy.max_round_count:
            if search.best is None:
                break  # The diagnosis explains why every run failed.
            raise build_search_error(problem, search.best, "New local maxima were still appearing")
        previous_loglik = search.best_loglik
        round_size = min(max(shortfall, _MIN_ROUND_SIZE * has_improved), _MAX_ROUND_SIZE)
        search.explore_randomly(round_size, np.random.default_rng(round_index))
        search.improve_best_run()
        has_improved = search.best_loglik > previous_loglik + _MIN_IMPROVEMENT
    return search.runs


class _Search:
    """The state of one search."""

    def __init__(
        self,
        problem: Problem,
        strategy: SearchStrategy,
        first_run: Run | None,
        subsample: Problem | None,
        boundary_supremum: float,
    ) -> None:
        self._problem, self._strategy, self._first_run = problem, strategy, first_run
        self._boundary_supremum = boundary_supremum
        self._is_partitioned = not problem.dataset.is_in_memory
        # Truncation can leave maxima so nearly equal that a subsample would miss the highest.
        self._subsample = None if problem.is_truncated and not self._is_partitioned else subsample
        self.runs: list[Run] = []  # On all the data.
        self.best: Run | None = None  # The highest of those, and of `first_run`, that is not degenerate.
        self._improved_run: Run | None = None  # The last run whose residuals were examined.
        self._explored_runs: list[Run] = []  # On the subsample if there is one.
        self._explored_loglik = -math.inf  # On all the data, the best log-likelihood that exploration reached.
        self._start_count = int(first_run is not None)
        self._is_degenerate_by_run: dict[Run, bool] = {}
        self._update_best([first_run] if first_run else [])

    @property
    def best_loglik(self) -> float:
        return self.best.loglik if self.best else -math.inf

    def explore_structure(self) -> None:
        """The first round, from the starts that the model proposes."""
        problem, first_run, subsample = self._problem, self._first_run, self._subsample
        has_maximum = bool(first_run and first_run.converged)
        use_extra_starts = needs_extra_starts(problem.is_truncated, problem.fixed, has_maximum)
        self._explored_loglik = self.best_loglik
        self._add_exploration(*self._strategy.explore(subsample or problem, first_run, use_extra_starts))
        self.improve_best_run()
        if subsample and not has_maximum and self._needs_all_rows():
            self._subsample, self._explored_runs = None, []
            use_extra_starts = subsample.stride < _MAX_STRIDE_FOR_EXTRA_STARTS
            self._add_exploration(*self._strategy.explore(problem, first_run, use_extra_starts))

    def explore_randomly(self, start_count: int, rng: np.random.Generator) -> None:
        runs = self._strategy.explore_randomly(self._subsample or self._problem, self.best, start_count, rng)
        self._add_exploration(runs, start_count)

    def improve_best_run(self) -> None:
        """Run from the starts that the residuals of the best run suggest, for as long as that gives a better run."""
        for _ in range(_MAX_IMPROVEMENT_STEPS):
            if self._improved_run and self.best_loglik < self._improved_run.loglik + _MIN_IMPROVEMENT:
                return
            run = self.best or self._first_run or next(iter(self.runs), None)
            if run is None or run.loglik == -math.inf:
                return
            self._improved_run = run
            self._add_runs(self._strategy.improve(self._problem, self._subsample, run))

    def count_missing_starts(self) -> int:
        """How many more starts the stopping rule requires, if they find nothing new."""
        if self.best is None and self._boundary_supremum == -math.inf:
            return self._strategy.min_starts_without_maximum - self._start_count
        explored = self._subsample or self._problem
        candidates = [run for run in _remove_duplicates(self._explored_runs) if run.converged]
        maxima = (run for run in candidates if not self._is_degenerate(explored, run))
        basin_count = 1
        if len(candidates) > 1 and (highest := next(maxima, None)):
            # A subsample's log-likelihoods are comparable only with each other.
            lead = max(self.best_loglik, self._boundary_supremum) - self._explored_loglik
            reference = highest.loglik + lead if self._subsample else max(self.best_loglik, self._boundary_supremum)
            min_loglik = reference - CONTENTION_MARGIN
            basin_count += sum(1 for _ in itertools.takewhile(lambda run: run.loglik > min_loglik, maxima))
        return count_required_starts(basin_count) - self._start_count

    def _add_exploration(self, runs: list[Run], start_count: int) -> None:
        self._start_count += start_count
        full_runs = self._continue_on_all_rows(self._subsample, runs) if self._subsample else runs
        self._explored_runs += runs
        previous_best = self.best
        self._add_runs(full_runs)
        if self.best is not previous_best:
            self._explored_loglik = self.best_loglik

    def _add_runs(self, runs: list[Run]) -> None:
        self.runs += runs
        self._update_best(runs)

    def _update_best(self, runs: list[Run]) -> None:
        higher_runs = [run for run in runs if run.loglik > self.best_loglik + _DISTINCT_LOGLIK_GAP]
        admissible = (run for run in _remove_duplicates(higher_runs) if not self._is_degenerate(self._problem, run))
        self.best = next(admissible, self.best)

    def _is_degenerate(self, problem: Problem, run: Run) -> bool:
        if run not in self._is_degenerate_by_run:
            self._is_degenerate_by_run[run] = self._strategy.is_degenerate(problem, run)
        return self._is_degenerate_by_run[run]

    def _needs_all_rows(self) -> bool:
        """Whether the subsample led to neither a maximum nor a boundary."""
        if self._is_partitioned or any(run.converged for run in self.runs):  # The former takes thousands of passes.
            return False
        return self._boundary_supremum == -math.inf or (
            self.best_loglik > self._boundary_supremum + BOUNDARY_LOGLIK_TOLERANCE
        )

    def _continue_on_all_rows(self, subsample: Problem, runs: list[Run]) -> list[Run]:
        starts = self._select_starts(subsample, runs)
        if not starts and self._is_partitioned and not (self._first_run or self.runs):  # Selection needs a run.
            starts = [max(runs, key=lambda run: run.loglik).theta]
        return self._problem.maximize(np.array(starts)) if starts else []

    def _select_starts(self, subsample: Problem, new_runs: list[Run]) -> list[Floats]:
        """The ends of those new runs on the subsample that could be the highest on all the data."""
        runs = _remove_duplicates(self._explored_runs + new_runs)
        candidates = (run for run in runs if run.converged and not self._is_degenerate(subsample, run))
        maxima = list(itertools.islice(candidates, _MAX_CONTINUED_RUNS + 1))
        known_logliks = np.array([run.loglik for run in self._explored_runs])

        def is_new(run: Run) -> bool:
            return not (np.abs(known_logliks - run.loglik) <= _DISTINCT_LOGLIK_GAP).any()

        n = subsample.objective.n
        margin = 0.02 * n + 25 * math.sqrt(n * (subsample.stride - 1))  # The second term is the sampling error.
        starts = [run.theta for run in maxima if run.loglik > maxima[0].loglik - margin and is_new(run)]
        if starts and self._first_run and self._first_run.converged:  # It need not be found again.
            known_theta = subsample.maximize(self._first_run.theta[None])[0].theta
            starts = [theta for theta in starts if (abs(theta - known_theta) > 1e-5 * abs(known_theta)).any()]
        # A boundary that the model does not declare is found only by running to it.
        min_loglik = max(maxima[0].loglik + 1e-4 if maxima else -math.inf, subsample.pruning_threshold)
        higher_runs = (
            run
            for run in runs
            if run.loglik > min_loglik and not run.converged and not self._is_degenerate(subsample, run)
        )
        starts[1:1] = [run.theta for run in itertools.islice(higher_runs, 1) if is_new(run)]
        return starts[:_MAX_CONTINUED_RUNS]


def _remove_duplicates(runs: list[Run]) -> list[Run]:
    """Rank the runs, and keep one for each log-likelihood. A converged run is preferred."""
    distinct_runs: list[Run] = []
    for run in rank_by_loglik(runs):
        if not distinct_runs or distinct_runs[-1].loglik - run.loglik > _DISTINCT_LOGLIK_GAP:
            distinct_runs.append(run)
        elif run.converged and not distinct_runs[-1].converged:
            distinct_runs[-1] = run
    return distinct_runs
