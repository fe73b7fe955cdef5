"""Which public parameters diverge on a plateau, and which are not identified.

The path of a run is no evidence, since it is arbitrary where the likelihood is flat. The profile likelihood is.
"""

import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.estimation.diagnosis.plateau_profile import PlateauProfile, bound_remaining_improvement
from thetahat.estimation.diagnosis.tail_limits import compute_min_log_tail, has_only_censored_rows
from thetahat.estimation.initialization.candidate_points import list_candidate_values
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.initialization.perturbation import make_feasible
from thetahat.estimation.problem import Problem
from thetahat.estimation.run import Run
from thetahat.estimation.tolerances import BOUNDARY_LOGLIK_TOLERANCE, LOGLIK_TOLERANCE, RELATIVE_ROUNDING

# A parameter is at a finite bound if its distance from it is below this fraction of a typical value's.
AT_BOUND_FRACTION = 0.01
# Steps are in the units of `PlateauProfile`.
_OUTWARD_STEP = 3.0  # A factor of 20 in a positive parameter.
_SHORT_STEP = 0.7  # A factor of 2. Far out, a ridge is so narrow that a longer step would miss it.
_FAR_DISTANCE = 6.0
_RIDGE_STEP = 0.25
_TAIL_STEP_COUNT = 4  # A scale that tends to a bound in the data leaves the plateau within these short steps.
_MIN_LOG_TAIL_RATIO = 1.2  # A short step multiplies the log of a vanishing tail by about 2 or more.
_MIN_DIFFERENCE = 5e-3  # A determined parameter moves less while the log-likelihood stays the same.
_NEGLIGIBLE_DROP = 2e-3
# The variance of a determined parameter falls as 1/n. Beside a curved ridge, a spurious one falls as 1/sqrt(n).
_MIN_SCALED_VARIANCE = 1.0
# The profiled parameters share these iterations, so that a factor with many separated levels is not slow.
_TOTAL_ITERATIONS = 400
_MIN_ITERATIONS = 2


class Plateau:
    """The neighbourhood of a run whose improvements vanished without a maximum."""

    def __init__(self, problem: Problem, run: Run) -> None:
        self._problem, self._run = problem, run
        self._typical_theta = typical_theta = compute_typical_point(problem)
        self._profile = PlateauProfile(problem, run, typical_theta)
        self._typical_positions = self._profile.compute_positions(typical_theta)
        is_flat = self._profile.variances * math.sqrt(problem.objective.n) > _MIN_SCALED_VARIANCE
        self._flat_indices: list[int] = np.flatnonzero(is_flat).tolist()
        self._max_iterations = max(_TOTAL_ITERATIONS // max(len(self._flat_indices), 4), _MIN_ITERATIONS)
        self._tolerance = LOGLIK_TOLERANCE + RELATIVE_ROUNDING * abs(run.loglik) + bound_remaining_improvement(run)
        self._tolerance += problem.objective.get_noise_margin(run.loglik)

    def find_limits(self) -> dict[str, float]:
        """The parameters that must diverge for the likelihood to reach the plateau, each with its limit.

        Such a parameter loses likelihood at a typical value, and none if it moves further away. Where either of two
        would do, as with two covariates that each separate the rows, fixing one at its typical value shows the other.
        """
        limits = self._find_limits(fix_nondiverging=True) or self._find_limits(fix_nondiverging=False)
        problem = self._problem
        has_few_cells = has_only_censored_rows(problem) or (
            problem.model.support.is_discrete and not problem.is_complete
        )
        return {} if limits and has_few_cells and self._has_finite_maximum() else limits

    def _has_finite_maximum(self) -> bool:
        """Whether fixing scales and shapes at typical values leaves a maximum that is as high as the plateau.

        A ridge need not pass through the typical value of a location or a coefficient, which then seems to diverge.
        """
        problem, supremum = self._problem, self._run.loglik
        if supremum > -_NEGLIGIBLE_DROP:  # Near a probability of 1, any parameter can make up for another.
            return False
        names = set(problem.model.response.params) - set(problem.structure.location_names)
        fixed_names: list[str] = []
        # Data with a single bound have no typical scale.
        theta = self._typical_theta if len(problem.distinct_values) > 1 else self._run.theta
        for name in filter(names.__contains__, self._run.free_names):
            (run,) = problem.maximize(theta[None], [*fixed_names, name])
            if abs(run.loglik - supremum) < LOGLIK_TOLERANCE + RELATIVE_ROUNDING * abs(supremum):
                if run.converged:
                    return True
                fixed_names.append(name)
        return False

    def _find_limits(self, fix_nondiverging: bool) -> dict[str, float]:
        theta, goal = self._run.theta, self._run.loglik - self._tolerance
        fixed_indices: list[int] = []
        necessary_indices = []
        distances = np.abs(self._compute_displacements(theta))
        for index in sorted(self._flat_indices, key=distances.__getitem__):
            step = -self._compute_displacements(theta)[index]
            point, loglik = self._profile.maximize_after_step(
                theta, index, step, fixed_indices, goal, self._max_iterations
            )
            if loglik < goal:
                necessary_indices.append(index)
            elif fix_nondiverging:
                theta = point
                fixed_indices.append(index)
        displacements = self._compute_displacements(theta)
        return {
            self._profile.names[index]: self._profile.bounds[index][int(displacements[index] > 0)]
            for index in sorted(necessary_indices)
            if self._can_move_outwards(theta, index, displacements[index], fixed_indices)
        }

    def find_tail_limits(self) -> dict[str, float]:
        """The bounded parameters that keep moving along the plateau in the direction in which a tail vanishes.

        A thin tail leaves the likelihood flat to within rounding, even at typical values, but its log still changes.
        """
        goal = self._run.loglik - self._tolerance
        limits = {}
        for index in (index for index in self._flat_indices if self._profile.bounds[index] != REAL):
            for step, bound in zip((-_SHORT_STEP, _SHORT_STEP), self._profile.bounds[index], strict=True):
                theta = self._run.theta
                for _ in range(_TAIL_STEP_COUNT):
                    max_log_tail = _MIN_LOG_TAIL_RATIO * compute_min_log_tail(self._problem, theta)
                    theta, loglik = self._profile.maximize_after_step(
                        theta, index, step, [], goal, self._max_iterations
                    )
                    if not (loglik >= goal and compute_min_log_tail(self._problem, theta) <= max_log_tail):
                        break
                else:
                    limits[self._profile.names[index]] = bound
        return limits

    def list_distant_names(self) -> list[str]:
        """The bounded parameters that are flat, and many orders of magnitude from their typical values."""
        profile, distances = self._profile, np.abs(self._compute_displacements(self._run.theta))
        return [
            profile.names[index]
            for index in self._flat_indices
            if profile.bounds[index] != REAL and distances[index] > 2 * _FAR_DISTANCE
        ]

    def list_unidentified_names(self) -> list[str]:
        """The parameters that differ between the run's end and other points that are as high."""
        profile, run = self._profile, self._run
        positions, goal = profile.compute_positions(run.theta), run.loglik - self._tolerance
        differs = np.zeros(len(positions), bool)
        for index in self._flat_indices:
            # Without data to set the scale, a flat profile over one unit may only be an ill-conditioned maximum.
            has_scale = self._problem.blocks or profile.bounds[index] != REAL
            step = _RIDGE_STEP * (1.0 if has_scale else max(1.0, abs(positions[index])))
            for sign in (1, -1):
                point, loglik = profile.maximize_after_step(
                    run.theta, index, sign * step, [], goal, self._max_iterations
                )
                if goal <= loglik < run.loglik + BOUNDARY_LOGLIK_TOLERANCE:
                    differs |= np.abs(profile.compute_positions(point) - positions) > _MIN_DIFFERENCE
                    break
        return [profile.names[index] for index in np.flatnonzero(differs)]

    def _can_move_outwards(self, theta: Floats, index: int, displacement: float, fixed_indices: list[int]) -> bool:
        def compute_drop(step: float, tolerance: float) -> float:
            """How far the profile is below the plateau. Within `tolerance`, it is only an upper bound."""
            step, goal = step * math.copysign(1, displacement), self._run.loglik - tolerance
            _, loglik = self._profile.maximize_after_step(theta, index, step, fixed_indices, goal, self._max_iterations)
            return self._run.loglik - loglik

        distance, is_real = abs(displacement), self._profile.bounds[index] == REAL
        short_step = distance / 2 if is_real else _SHORT_STEP
        if is_real:
            drop = compute_drop(max(_OUTWARD_STEP, distance), self._tolerance)
            if drop == math.inf:  # The unit of a rare level's coefficient is up to sqrt(n), enough to overflow.
                min_step = _OUTWARD_STEP / math.sqrt(self._problem.objective.row_count or 1)
                drop = compute_drop(max(short_step, min_step), self._tolerance)
        else:
            drop = compute_drop(short_step if distance > _OUTWARD_STEP else _OUTWARD_STEP, self._tolerance)
        if drop <= self._tolerance:
            return True
        # Far out, rounding may block the step outwards, but then a step inwards costs almost nothing.
        is_far = distance > (math.exp(_FAR_DISTANCE) if is_real else _FAR_DISTANCE)
        return is_far and compute_drop(-short_step, _NEGLIGIBLE_DROP) <= _NEGLIGIBLE_DROP

    def _compute_displacements(self, theta: Floats) -> Floats:
        return self._profile.compute_positions(theta) - self._typical_positions


def compute_typical_point(problem: Problem) -> Floats:
    """The start, with a median candidate in place of any value that was chosen for being next to a closed bound."""
    theta = compute_initial_point(problem)[0].copy()
    for name, bound in problem.model.closed_bounds:
        median, index = np.median(list_candidate_values(problem, name)), problem.get_index(name)
        if name in problem.free_names and abs(theta[index] - bound) < AT_BOUND_FRACTION * abs(median - bound):
            theta[index] = median
    return np.asarray(make_feasible(problem, theta[None])[0])
