"""An objective that keeps a run within a box for as long as its values are low."""

import math
from collections.abc import Iterable

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.optimize.objective import Objective


class ConfinedObjective(Objective):
    """`objective` between `lower` and `upper`. Elsewhere it is -inf, without an evaluation, until the run has reached
    `release_loglik`. So an unpromising run never overshoots to where a user's function is very slow.
    """

    def __init__(self, objective: Objective, lower: Floats, upper: Floats, release_loglik: float) -> None:
        self.n, self.row_count, self.max_iterations = objective.n, objective.row_count, objective.max_iterations
        self._objective = objective
        self._lower, self._upper, self._release_loglik = lower, upper, release_loglik
        self._is_released: Numbers = np.zeros(1, bool)  # For each run of a batch.

    def prepare_runs(self, free_indices: Iterable[int]) -> Objective:
        objective = self._objective.prepare_runs(free_indices)
        return ConfinedObjective(objective, self._lower, self._upper, self._release_loglik)

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        is_allowed = self._is_released | self._is_inside(theta)
        self._objective.accumulate_derivatives(theta, active_mask & is_allowed, out)
        out[0, active_mask & ~is_allowed, 0] = -math.inf
        self._is_released = self._is_released | (active_mask & (out[0, :, 0] > self._release_loglik))

    def compute_values(self, theta: Floats) -> Floats:
        values, is_inside = np.full(len(theta), -math.inf), self._is_inside(theta)
        values[is_inside] = self._objective.compute_values(theta[is_inside])
        return values

    def _is_inside(self, theta: Floats) -> Numbers:
        return np.asarray(((self._lower <= theta) & (theta <= self._upper)).all(axis=1))
