"""The state of a search over all the samples of a batch, and the selection of those whose result is clear."""

import math
from collections.abc import Collection

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.estimation.batch.batch_maxima import find_admissible_runs, find_unbounded_runs
from thetahat.estimation.batch.batch_problem import Batch, Runs
from thetahat.estimation.search.boundaries import comparisons
from thetahat.estimation.search.proposals import scan_design
from thetahat.estimation.search.stopping_rule import CONTENTION_MARGIN
from thetahat.estimation.tolerances import IMPROVEMENT_TOLERANCE, LOGLIK_TOLERANCE
from thetahat.optimize.objective import MAX_ITERATIONS

# Runs advance in segments, so that one can stop once it is close to a boundary whose supremum is known.
# Each iteration goes e times as far towards a boundary, or ever faster away from it.
FIRST_SEGMENT_ITERATIONS = 8
# The iterations of each later segment, and the gap in log-likelihood below a boundary within which a run skips it.
# The runs that start near that boundary cover the rest of the way.
_LATER_SEGMENTS = ((16, 1e-3), (48, 1e-2), (MAX_ITERATIONS, 0.1))
_MIN_PREDICTED_GAP_FRACTION = 0.95  # A run that predicts less is on a curved ridge, which may yet have a maximum.


class BatchSearch:
    """Each array has an entry for each sample.

    Attributes:
        suprema: The log-likelihood of the best limiting model: -inf if there is none, and NaN if that is unknown.
        best: The highest admissible maximum. Its log-likelihood is -inf if there is none.
        is_in_doubt: Whether the sample needs a single fit, whatever else is found.
        start_counts: The starts and grid points, for the stopping rule.
    """

    def __init__(self, batch: Batch, suprema: Floats) -> None:
        count = batch.group_count
        self.batch, self.suprema = batch, suprema
        self.best = Runs.allocate(np.full((count, len(batch.model.params)), math.nan), np.arange(count))
        self.is_in_doubt = np.isnan(suprema) & (not batch.is_unimodal)
        self.start_counts = np.zeros(count, int)
        self._unresolved_logliks = np.full(count, -math.inf)  # The highest at any point that is not such a maximum.
        self._converged_runs: list[Runs] = []

    @property
    def best_logliks(self) -> Floats:
        """Of the best maximum or boundary."""
        return np.fmax(self.best.loglik, self.suprema)

    def run_from(self, theta: Floats, groups: Numbers) -> Runs:
        """Maximise from each row of `theta` on its sample, and record the results."""
        has_boundary = np.isfinite(self.suprema[groups]).any()
        iteration_count = FIRST_SEGMENT_ITERATIONS if has_boundary else scan_design.SCAN_ITERATIONS
        runs = self.batch.maximize(theta, groups, max_iterations=iteration_count)
        self.add_runs(self.finish_runs(runs))
        return runs

    def finish_runs(self, runs: Runs, fixed_names: Collection[str] = ()) -> Runs:
        """Continue, in place, the runs that could reach the best result and are not already close to the boundary."""
        suprema, best_logliks = self.suprema[runs.groups], self.best_logliks[runs.groups]
        is_pending = scan_design.is_near_top(runs.loglik, best_logliks, self.batch.objective.n[runs.groups])
        for iteration_count, max_gap in _LATER_SEGMENTS:
            # On the way to a boundary, Newton's method predicts half the remaining improvement.
            is_rising_above = runs.loglik + 2 * runs.predicted_improvement > suprema + LOGLIK_TOLERANCE
            is_near_boundary = (runs.loglik > suprema - max_gap) & ~is_rising_above
            if self.batch.is_unimodal:  # No other run starts closer, so the prediction must also lead to the boundary.
                gaps = suprema - runs.loglik - LOGLIK_TOLERANCE
                is_near_boundary &= 2 * runs.predicted_improvement > _MIN_PREDICTED_GAP_FRACTION * gaps
            is_pending &= ~runs.converged & ~is_near_boundary
            if not len(rows := np.flatnonzero(is_pending)):
                break
            continued = self.batch.maximize(
                runs.theta[rows], runs.groups[rows], fixed_names, max_iterations=iteration_count
            )
            # As in the solver's own pruning, a run stops if it would not reach the best result at its current rate.
            gains = (continued.loglik - runs.loglik[rows]) * MAX_ITERATIONS / iteration_count
            is_pending[rows] = (gains > LOGLIK_TOLERANCE) & (continued.loglik + gains > best_logliks[rows])
            is_feasible = continued.loglik > -math.inf  # Rounding can leave the end of a run just outside the support.
            runs.put(rows[is_feasible], continued.take(is_feasible))
        return runs

    def add_runs(self, runs: Runs) -> None:
        """Record runs in which no free parameter was fixed."""
        self.count_starts(runs.groups[runs.loglik > -math.inf])
        runs = runs.take(~find_unbounded_runs(self.batch, runs))
        self.add_points(runs.groups, np.where(runs.converged, -math.inf, runs.loglik))
        self._converged_runs.append(runs.take(runs.converged))
        higher = runs.take(runs.converged & (runs.loglik > self.best.loglik[runs.groups] + LOGLIK_TOLERANCE))
        is_admissible = find_admissible_runs(self.batch, higher)
        self.add_points(higher.groups[~is_admissible], higher.loglik[~is_admissible])
        maxima = higher.take(is_admissible)
        np.maximum.at(self.best.loglik, maxima.groups, maxima.loglik)
        highest = maxima.take(maxima.loglik == self.best.loglik[maxima.groups])
        self.best.put(highest.groups, highest)

    def add_points(self, groups: Numbers, logliks: Floats) -> None:
        """Record points that are not known to be maxima. The result must be at least as high."""
        np.maximum.at(self._unresolved_logliks, groups, logliks)

    def count_starts(self, groups: Numbers) -> None:
        self.start_counts += np.bincount(groups, minlength=len(self.start_counts))

    def count_basins(self) -> Numbers:
        """The number of distinct maxima that compete with the best result, or 1 if that is more."""
        groups = np.concatenate([runs.groups for runs in self._converged_runs])
        logliks = np.concatenate([runs.loglik for runs in self._converged_runs])
        is_secondary = logliks < self.best.loglik[groups] - IMPROVEMENT_TOLERANCE
        is_secondary &= logliks > self.best_logliks[groups] - CONTENTION_MARGIN
        is_secondary &= ~(abs(logliks - self.suprema[groups]) < IMPROVEMENT_TOLERANCE)  # Those reached the boundary.
        order = np.flatnonzero(is_secondary)[np.lexsort((logliks[is_secondary], groups[is_secondary]))]
        groups, logliks = groups[order], logliks[order]
        is_distinct = (np.diff(groups, prepend=-1) > 0) | (np.diff(logliks, prepend=0) > IMPROVEMENT_TOLERANCE)
        return 1 + np.bincount(groups[is_distinct], minlength=len(self.start_counts))

    def select_winners(self) -> tuple[Numbers, Numbers]:
        """Masks of the samples in which the maximum, and the boundary, wins by so much that no diagnosis is needed."""
        # Where a boundary is unknown and the sample is not in doubt, the likelihood has no other maximum.
        maxima, suprema = self.best.loglik, np.where(np.isnan(self.suprema), -math.inf, self.suprema)
        maximum_wins, threshold = comparisons.compare_with_boundary(maxima, suprema)
        # A single fit would restart a run that is just above a boundary, and examine a maximum that ties with one.
        threshold = np.minimum(threshold, np.maximum(maxima + IMPROVEMENT_TOLERANCE, suprema + LOGLIK_TOLERANCE))
        is_tied = (maxima < suprema + IMPROVEMENT_TOLERANCE) & (suprema < maxima + IMPROVEMENT_TOLERANCE)
        is_clear = (self._unresolved_logliks < threshold) & ~is_tied & ~self.is_in_doubt
        return is_clear & maximum_wins, is_clear & ~maximum_wins
