"""The profile likelihood of a quantity: the maximum of the likelihood with the quantity fixed at each value."""

import functools
import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.estimation.constrained import MAX_EXCESS_LOGLIK, ConstrainedMaximizer, ConstrainedMaximum
from thetahat.estimation.initialization.perturbation import perturb_parameter
from thetahat.estimation.problem import Problem
from thetahat.estimation.solution import Solution
from thetahat.inference.intervals import critical_values
from thetahat.inference.intervals.branches import ProfilePoint, predict_starts
from thetahat.inference.intervals.penalized_objective import PenalizedObjective
from thetahat.inference.quantities import targets
from thetahat.inference.quantities.delta_method import DeltaMethod
from thetahat.inference.quantities.targets import Target

_PRUNING_MARGIN = 0.1  # In log-likelihood. It covers the penalty at the requested position.

# The augmented Lagrangian method. The shortfall is the penalty for the distance from the requested position.
_MAX_PENALTY_ROUNDS = 5
_MAX_SHORTFALL = 0.05  # The correction for a shortfall is then exact to about a hundredth of it.
_MIN_RELATIVE_PENALTY_SCALE = 1e-3  # Of the profile's scale. A stiffer penalty is ill-conditioned.
_PENALTY_SCALE_FACTOR = 0.1
_MAX_LOG_ODDS_DISTANCE = 2.0
_FAR_OUTSIDE_ROOT = 8.0  # Beyond any confidence limit, where the exact value does not matter.


class Profile:
    def __init__(self, problem: Problem, delta: DeltaMethod) -> None:
        self._maximizer = ConstrainedMaximizer(problem, delta.solution)
        self.problem, self.delta, self.target = problem, delta, delta.target
        self.scale, self._irregularity = critical_values.compute_scale_and_irregular_fraction(problem, delta)
        self.maximum = ProfilePoint(float(self.target.compute_link(delta.theta[None])[0]), 0.0, delta.theta)

    @property
    def boundaries(self) -> list[Solution]:
        return [fit.boundary for fit in self._maximizer.limit_fits]

    @property
    def noise_margin(self) -> float:
        return self.problem.objective.get_noise_margin(self.delta.solution.loglik)

    def needs_search(self, is_quadratic: bool) -> bool:
        return self._maximizer.needs_search(is_quadratic)

    def compute_critical_root(self, level: float) -> float:
        """The likelihood root at the ends of a confidence interval."""
        n, free_count = self.problem.objective.n, len(self.problem.free_names)
        return math.sqrt(2 * critical_values.compute_critical_drop(level, self._irregularity, n, free_count))

    def convert_to_root(self, loglik: float) -> float:
        return math.sqrt(2 * max(self.delta.solution.loglik - loglik, 0))

    def compute_root_at(self, value: float) -> float:
        """The likelihood root where the quantity equals `value`. It is 0 where the likelihood is unbounded."""
        if name := self.target.parameter_name:
            lower, upper = self.problem.get_bounds(name)
            if not lower <= value <= upper:
                return math.inf
        position = float(self.target.domain.link(value))
        point = self.maximize_at(position, self.maximum, search=self.needs_search(is_quadratic=True))
        return 0.0 if point.is_unbounded else point.root

    def maximize_at(
        self, position: float, start: ProfilePoint, search: bool = False, max_root: float = math.inf
    ) -> ProfilePoint:
        """The point at `position` on the branch through `start` or, with `search`, on the highest branch.

        A root above `max_root` may be too large.
        """
        min_loglik = self.delta.solution.loglik - max_root**2 / 2 - _PRUNING_MARGIN
        if name := self.target.parameter_name:
            return self._maximize_with_fixed(name, position, start, search, min_loglik)
        return self._maximize_with_penalty(position, start, search, min_loglik)

    def list_secondary_maxima(self) -> list[ProfilePoint]:
        points = []
        for theta, loglik in self._maximizer.secondary_maxima:
            self._require_below_fit(theta, loglik)
            points.append(
                ProfilePoint(self.target.compute_link(theta[None]).item(), self.convert_to_root(loglik), theta)
            )
        return points

    @functools.cached_property
    def limit_profiles(self) -> list["Profile"]:
        """The profile of the same quantity in each limiting model that defines it, and lets it vary."""
        profiles = []
        for limit, problem, solution, _ in self._maximizer.limit_fits:
            target = None
            if name := limit.retained_names.get(self.target.parameter_name or ""):
                target = targets.build_parameter_target(limit.model, name)
            elif self.target.build_for_model and solution.se and not limit.requires_truncation:
                target = self.target.build_for_model(limit.model)
            if target:
                profiles.append(Profile(problem, self.delta.with_solution(solution, target)))
        return profiles

    def find_interior_point(self) -> ProfilePoint | None:
        """Parameters at which the likelihood is positive and the quantity is inside its range."""
        problem = self.problem
        perturbed = [
            perturb_parameter(problem, self.maximum.theta, name, step)
            for step in (1, -1, 3, -3, 8, -8)
            for name in problem.free_names
        ]
        points = np.array([self._maximizer.initial_point, *perturbed])
        positions = self.target.compute_link(points)
        rows = np.flatnonzero(np.isfinite(positions) & (problem.objective.compute_values(points) > -math.inf))
        return ProfilePoint(positions[rows[0]].item(), math.inf, points[rows[0]]) if len(rows) else None

    def _maximize_with_fixed(
        self, name: str, position: float, start: ProfilePoint, search: bool, min_loglik: float
    ) -> ProfilePoint:
        problem, domain = self.problem, self.target.domain
        value = float(domain.inverse_link(position))
        if name in problem.model.integer_names:
            value = float(round(value))
            position = float(domain.link(value))
        constrained = problem.with_fixed(name, value)
        starts = self._predict_starts(position, start)
        starts[:, problem.get_index(name)] = value
        maximum = self._maximizer.maximize(constrained, _choose_start(constrained, starts), search, min_loglik)
        self._require_below_fit(maximum.theta, maximum.loglik)
        return self._build_point(position, maximum, start)

    def _maximize_with_penalty(
        self, position: float, start: ProfilePoint, search: bool, min_loglik: float
    ) -> ProfilePoint:
        """The augmented Lagrangian method, whose multiplier is the profile's slope."""
        problem = self.problem
        if problem.model.support_constraints:
            raise ModelError(
                "With this support only parameters have profile intervals. Use ", Argument("method", "bootstrap"), "."
            )
        target, required = (self.target, position)
        if self.target.build_constraint:
            target, required = self.target.build_constraint(position)
        scale, slope = self._choose_penalty_scale(target, required, start.slope), start.slope
        starts = self._predict_starts(position, start)
        is_unbounded = False
        for round_index in range(_MAX_PENALTY_ROUNDS):
            penalized = PenalizedObjective(
                problem.objective, problem.model, target, self.delta.steps, required, scale, slope
            )
            constrained = problem.with_objective(penalized)
            use_search = search and not round_index
            maximum = self._maximizer.maximize(constrained, _choose_start(constrained, starts), use_search, min_loglik)
            is_unbounded |= maximum.is_unbounded
            if maximum.loglik == -math.inf:
                break
            reached, loglik, slope = (
                array.item() for array in penalized.remove_penalty(maximum.theta[None], maximum.loglik)
            )
            self._require_below_fit(maximum.theta, loglik)
            # `loglik` lies on the profile at `reached`. Follow its tangent if that is close.
            if penalized.compute_shortfall(reached) < _MAX_SHORTFALL:
                maximum = maximum._replace(loglik=loglik + slope * (required - reached))
                break
            upper_bound = maximum.loglik + penalized.penalty_at_position
            maximum = maximum._replace(loglik=upper_bound, is_verified=maximum.is_verified and maximum.is_converged)
            if upper_bound < min_loglik or self.convert_to_root(upper_bound) > _FAR_OUTSIDE_ROOT:
                slope = 0.0
                break
            scale *= _PENALTY_SCALE_FACTOR
            starts = maximum.theta[None]
        return self._build_point(position, maximum._replace(is_unbounded=is_unbounded), start, slope)

    def _choose_penalty_scale(self, target: Target, required: float, slope: float) -> float:
        """The local equivalent of a standard error of `target`. On a long ridge it is far larger than the fit's."""
        if target is self.target:
            distance, default_scale = abs(required - self.maximum.position), self.scale
        else:  # Log-odds, which grow without limit in a tail.
            distance = min(_MAX_LOG_ODDS_DISTANCE, abs(required - target.compute_link(self.maximum.theta[None]).item()))
            default_scale = self.problem.objective.n**-0.5
        scale = (
            max(distance / 2, _MIN_RELATIVE_PENALTY_SCALE * default_scale) if math.isfinite(distance) else default_scale
        )
        return float(min(scale, 2 / abs(slope)) if slope else scale)

    def _build_point(
        self, position: float, maximum: ConstrainedMaximum, start: ProfilePoint, slope: float = 0.0
    ) -> ProfilePoint:
        root = self.convert_to_root(maximum.loglik)
        return ProfilePoint(
            position, root, maximum.theta, maximum.is_verified, maximum.is_unbounded, maximum.is_converged, slope, start
        )

    def _require_below_fit(self, theta: Floats, loglik: float) -> None:
        excess = loglik - self.delta.solution.loglik
        if excess > MAX_EXCESS_LOGLIK and excess > self.noise_margin:
            self._maximizer.require_no_higher_maximum(theta)

    def _predict_starts(self, position: float, start: ProfilePoint) -> Floats:
        return start.theta[None].copy() if self._maximizer.is_unimodal else predict_starts(self.delta, start, position)


def _choose_start(problem: Problem, starts: Floats) -> Floats:
    """The row with the highest value, or the last if all are infeasible."""
    if len(starts) == 1:
        return np.asarray(starts[0])
    return np.asarray(starts[-1 - problem.objective.compute_values(starts)[::-1].argmax()])
