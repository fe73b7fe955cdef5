"""Root finding for one limit of a profile likelihood confidence interval.

A position is a value of the target's link. A root is the likelihood root, √(2 · drop in log-likelihood), which is
nearly linear in the position. A confidence limit is where the root equals its critical value.
"""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.domains import REAL
from thetahat.core.errors import ConvergenceError
from thetahat.inference.intervals.branches import ProfilePoint
from thetahat.inference.intervals.plateaus import Expansion, Iterate
from thetahat.inference.intervals.profile_likelihood import Profile

# Differences of the root.
_MIN_ROOT_TOLERANCE = 1e-4
_MAX_ROOT_TOLERANCE = 0.15  # If rounding noise needs more, the limit would be too imprecise to report.
_MAX_WARM_START_RESIDUAL = 0.3  # A point this close to the critical root is the start of the next maximisation.
_MAX_RESIDUAL_AT_JUMP = 0.01  # A bracket that collapses this close to the critical root still locates the limit.
_MIN_IMPROVEMENT_TOLERANCES = 10  # Another start must lower the root by this many tolerances to count as better.
_MIN_CREEPING_RESIDUAL = 0.1  # Closer to the critical root, short secant steps are convergence.

# Distances from the origin, in approximate standard errors.
_MAX_REAL_DISTANCE = 1e12
_MIN_DIVERGENCE_DISTANCE = 5

_MAX_ITERATIONS = 150
_MIN_SECANT_FRACTION = 0.01  # Of the bracket.
_MAX_QUADRATIC_DEVIATION = 0.15  # Of a limit's distance, relative to that of the Wald limit.
_MIN_RELATIVE_BRACKET_WIDTH = 1e-5
_MIN_RELATIVE_UNBOUNDED_WIDTH = 1e-2  # Runs beside an unbounded likelihood are slow.
_STALE_BRACKET_RATIO = 8  # An outer end is evaluated again once the inner end is this much closer than its start was.


class Endpoint(NamedTuple):
    """A confidence limit."""

    value: float
    # Whether the log-likelihood never drops to the critical value on this side. `value` is then the bound of the
    # target's range, or the shape at which the likelihood becomes unbounded.
    is_open: bool = False
    is_verified: bool = True  # If not, `value` is only known to be inside the interval.


def locate_bound(profile: Profile, direction: int) -> Endpoint:
    """The endpoint of an interval that reaches the target's bound in the `direction` -1 or 1."""
    problem, domain, name = profile.problem, profile.target.domain, profile.target.parameter_name
    if name in problem.model.angle_names:
        return Endpoint(profile.maximum.position + direction * math.pi, is_open=True)
    lower, upper = problem.get_bounds(name) if name else domain
    bound = upper if direction > 0 else lower
    if name in problem.model.integer_names and bound in domain:
        bound -= direction  # The domain excludes its bounds.
    return Endpoint(bound, is_open=bound in domain and (name, bound) not in problem.model.closed_bounds)


class EndpointSearch:
    """A safeguarded secant search for one confidence limit, from `origin` in the `direction` -1 or 1.

    It follows one branch of the profile, and expands until the critical root is bracketed. Before it accepts a limit,
    it searches for a higher branch there, and continues on that. `stride` is the first step, if it is given.
    """

    def __init__(
        self, profile: Profile, origin: ProfilePoint, direction: int, critical_root: float, stride: float = 0.0
    ) -> None:
        self._profile = profile
        self._origin = Iterate(0.0, origin)
        self._direction = direction
        self._critical_root = critical_root
        self._first_distance = stride or critical_root * profile.scale
        self._scale = max(self._first_distance / critical_root, profile.scale)
        self._domain = profile.target.domain
        self._is_integer_parameter = profile.target.parameter_name in profile.problem.model.integer_names
        self._bound = locate_bound(profile, direction)
        self._bound_distance = direction * (float(self._domain.link(self._bound.value)) - origin.position)
        # A log or logit link must stay within the range of floating-point numbers.
        link_radius = 200 + 30 * self._scale + max(0, -direction * origin.position)
        search_radius = _MAX_REAL_DISTANCE * self._scale if self._domain == REAL else link_radius
        self._max_distance = min(self._bound_distance, search_radius)
        # The bracket: the iterates inside the interval in order of distance, and the nearest one outside it.
        self._expansion = Expansion(profile, self._origin, critical_root, self._scale)
        self._inside = self._expansion.iterates
        self._outside: Iterate | None = None
        self._has_changed_branch = False

    def find_endpoint(self) -> Endpoint:
        if self._bound_distance <= 0:
            is_mle = self._origin.point is self._profile.maximum
            return Endpoint(self._profile.delta.value if is_mle else self._bound.value)
        previous, distance = self._origin, self._first_distance
        for _ in range(_MAX_ITERATIONS):
            is_warm_start = previous.point.is_verified and self._compute_residual(previous) < _MAX_WARM_START_RESIDUAL
            current = self._evaluate(distance, previous if is_warm_start else self._inside[-1])
            self._require_precision()
            if self._is_converged(current):
                current = self._verify(current, start=current)
            elif self._has_changed_branch and not self._is_inside(current):  # Following has proved unreliable.
                current = self._verify(current, start=self._inside[-1])
            if current.is_new_branch:
                previous = self._origin
            if self._is_converged(current):
                if self._expansion.has_lost_precision(current.point):
                    return self._bound
                return self._build_endpoint(current, self._compute_secant_step(previous, current))
            self._update_bracket(current)
            if self._outside and (self._is_bracket_collapsed() or self._is_bracket_stale()):
                retry = self._verify(self._outside, start=self._inside[-1], is_required=True)
                self._update_bracket(retry)
                if self._is_inside(retry):
                    previous, current = self._origin, retry
                elif self._is_bracket_collapsed():
                    return self._resolve_jump(retry)
            if self._has_reached_max_distance() or self._has_reached_plateau():
                return self._bound
            distance = self._choose_distance(previous, current)
            previous = current if math.isfinite(current.point.root) else self._inside[-1]
        return self._resolve_failure()

    # Evaluation

    def _evaluate(self, distance: float, start: Iterate) -> Iterate:
        if distance >= self._max_distance:  # Approach the bound geometrically, since it may be infeasible itself.
            inside_distance = self._inside[-1].distance
            distance = inside_distance + 0.9 * (self._max_distance - inside_distance)
        position = self._origin.point.position + self._direction * distance
        if self._profile.target.is_integer:
            position = self._round_to_count(position)
            distance = abs(position - self._origin.point.position)
        return Iterate(distance, self._profile.maximize_at(position, start.point))

    def _round_to_count(self, position: float) -> float:
        """The nearest integer strictly within the bracket. Only those decide the limit of a count."""
        direction = self._direction
        first = math.floor(direction * self._inside[-1].point.position) + 1
        last = math.ceil(direction * self._outside.point.position) - 1 if self._outside else math.inf
        return float(direction * max(first, min(round(direction * position), last)))

    def _verify(self, iterate: Iterate, start: Iterate, is_required: bool = False) -> Iterate:
        """`iterate`, or a clearly higher point at its distance. A point inside the interval voids the bracket."""
        profile, point = self._profile, iterate.point
        deviation = abs(iterate.distance / self._critical_root / profile.scale - 1)
        is_quadratic = self._origin.point is profile.maximum and deviation < _MAX_QUADRATIC_DEVIATION
        if point.is_verified and not is_required and not profile.needs_search(is_quadratic):
            return iterate
        candidate = profile.maximize_at(point.position, start.point, True, self._critical_root)
        if candidate.is_unbounded and candidate.root > start.point.root + _MAX_WARM_START_RESIDUAL:
            # A much lower branch says nothing of the values at which the highest has become unbounded.
            return Iterate(iterate.distance, candidate._replace(root=math.inf))
        tolerance = _MIN_IMPROVEMENT_TOLERANCES * self._root_tolerance
        if candidate.root < min(point.root, self._critical_root) - tolerance:
            self._outside = None
            self._has_changed_branch = True
            return Iterate(iterate.distance, candidate, is_new_branch=True)
        if start is iterate:  # The root is within the tolerance, and so is kept.
            candidate = point._replace(is_verified=point.is_verified or candidate.is_verified)
        elif candidate.root > point.root:  # A run that cannot reach the critical root is stopped early.
            candidate = candidate._replace(root=point.root, theta=point.theta, slope=point.slope)
        elif point.is_verified and math.isfinite(point.root):
            candidate = candidate._replace(is_verified=True)
        return Iterate(iterate.distance, candidate)

    @property
    def _root_tolerance(self) -> float:
        """It grows with the rounding noise of the log-likelihood."""
        return max(_MIN_ROOT_TOLERANCE, self._profile.noise_margin / 20)

    def _require_precision(self) -> None:
        if self._root_tolerance > _MAX_ROOT_TOLERANCE:
            raise ConvergenceError(
                f"Rounding noise in the log-likelihood is too large for a profile likelihood interval of "
                f"{self._profile.target.label}. Convert the data to float64, or use method='wald'."
            )

    def _compute_residual(self, iterate: Iterate) -> float:
        return abs(iterate.point.root - self._critical_root)

    def _is_converged(self, iterate: Iterate) -> bool:
        return self._compute_residual(iterate) < self._root_tolerance

    def _is_inside(self, iterate: Iterate) -> bool:
        return iterate.point.root < self._critical_root

    # Steps

    def _update_bracket(self, iterate: Iterate) -> None:
        if not self._is_inside(iterate):
            self._outside = iterate
            return
        self._inside.append(iterate)
        if self._outside and self._outside.distance <= iterate.distance:
            self._outside = None

    def _compute_secant_step(self, previous: Iterate, current: Iterate) -> float:
        """The change in distance from `current` to the critical root, or 0 if the secant is horizontal."""
        rise = current.point.root - previous.point.root
        step = (self._critical_root - current.point.root) / (rise or math.inf) * (current.distance - previous.distance)
        return step if math.isfinite(step) else 0.0

    def _choose_distance(self, previous: Iterate, current: Iterate) -> float:
        """The secant's if it is admissible. Otherwise bisect the bracket, or expand if there is none."""
        lower = self._inside[-1].distance
        upper = self._outside.distance if self._outside else self._expansion.expand_distance(lower)
        distance = current.distance + self._compute_secant_step(previous, current)
        # With one end far outside the interval, secant steps would only creep away from the other.
        is_creeping = (
            self._outside and distance - lower < _MIN_SECANT_FRACTION * (upper - lower) and previous.distance > 0
        )
        if lower < distance < upper and not (
            is_creeping and self._compute_residual(self._inside[-1]) > _MIN_CREEPING_RESIDUAL
        ):
            return distance
        return (lower + upper) / 2 if self._outside else upper

    # Termination

    def _is_bracket_collapsed(self) -> bool:
        """Whether the bracket cannot contract further, which means that the root jumps past its critical value."""
        inside, outside = self._inside[-1], self._outside
        if outside is None:
            return False
        positions = inside.point.position, outside.point.position
        if self._is_integer_parameter and np.ptp(self._domain.inverse_link(np.array(positions))) < 1.5:
            return True  # They are consecutive integers.
        if self._is_within_one_count():
            return True
        min_width = _MIN_RELATIVE_UNBOUNDED_WIDTH if outside.point.is_unbounded else _MIN_RELATIVE_BRACKET_WIDTH
        return outside.distance - inside.distance < max(min_width * outside.distance, math.ulp(positions[0]))

    def _is_within_one_count(self) -> bool:
        """Whether the target is a count, and all positions within the bracket round up to the same one."""
        if not (self._profile.target.is_integer and self._outside):
            return False
        lower, upper = sorted((self._inside[-1].point.position, self._outside.point.position))
        return math.floor(lower) + 1 >= upper

    def _is_bracket_stale(self) -> bool:
        """Whether the outer end is far from the critical root, perhaps only because its start was far away."""
        assert self._outside is not None
        inside, outside = self._inside[-1].point, self._outside.point
        if outside.start is None or self._compute_residual(self._outside) < _MAX_WARM_START_RESIDUAL:
            return False
        width = abs(outside.position - inside.position)
        return _STALE_BRACKET_RATIO * width < abs(outside.position - outside.start.position)

    def _has_reached_max_distance(self) -> bool:
        # A true bound must be approached closely, unlike the arbitrary search radius.
        required_fraction = 1 - 1e-9 if self._max_distance == self._bound_distance else 0.8
        return not self._outside and self._inside[-1].distance > self._max_distance * required_fraction

    def _has_reached_plateau(self) -> bool:
        outside = self._outside.point if self._outside else None
        return not (outside and outside.is_converged) and self._expansion.has_reached_plateau(
            self._root_tolerance, outside
        )

    def _resolve_jump(self, outside: Iterate) -> Endpoint:
        """A parameter's profile can be discontinuous. Any other target's ends where its range does, or diverges."""
        inside = self._inside[-1]
        if self._is_within_one_count():
            return Endpoint((inside.point.position + outside.point.position) / 2, False, outside.point.is_verified)
        if self._compute_residual(inside) < _MAX_RESIDUAL_AT_JUMP:
            return self._build_endpoint(inside)
        if outside.point.is_unbounded:
            return self._locate_unbounded_region()
        target = self._profile.target
        if outside.point.is_verified and target.parameter_name:
            return self._build_endpoint(inside)._replace(is_verified=True)
        if math.isfinite(outside.point.root) and (outside.point.is_verified or self._has_left_range(inside.point)):
            # The outer run has the stiffer penalty, and so comes closer to the end of the range.
            outer_loglik = self._profile.problem.objective.compute_values(outside.point.theta[None]).item()
            is_outer_inside = self._profile.convert_to_root(outer_loglik) < self._critical_root
            values = target.compute_values(np.array([inside.point.theta, outside.point.theta][: 1 + is_outer_inside]))
            return Endpoint(max(values.tolist(), key=lambda value: self._direction * value))
        return self._bound if outside.point.is_verified else self._resolve_failure()

    def _has_left_range(self, point: ProfilePoint) -> bool:
        """Whether a converged run fell short of its position, as it must for a negative square."""
        shortfall = point.position - self._profile.target.compute_link(point.theta[None]).item()
        return (
            point.is_converged and self._direction * shortfall > _MIN_RELATIVE_BRACKET_WIDTH * self._inside[-1].distance
        )

    def _locate_unbounded_region(self) -> Endpoint:
        """The interval is open. It stops at a declared shape, and otherwise every further value may have a pole."""
        profile = self._profile
        shape = profile.problem.model.response.hints.unbounded_below.get(profile.target.parameter_name or "", math.inf)
        return Endpoint(shape, is_open=True) if self._direction < 0 and shape < profile.delta.value else self._bound

    def _resolve_failure(self) -> Endpoint:
        """Far from the maximum, runs fail because other parameters diverge. No drop was found, so the end is open."""
        inside = self._inside[-1]
        if inside.distance > _MIN_DIVERGENCE_DISTANCE * self._scale or self._expansion.has_diverged(inside.point):
            return self._bound
        return self._build_endpoint(inside)._replace(is_verified=False)

    def _build_endpoint(self, iterate: Iterate, secant_step: float = 0.0) -> Endpoint:
        if abs(secant_step) > _MAX_RESIDUAL_AT_JUMP * iterate.distance:  # The secant spans two branches.
            secant_step = 0.0
        value = float(self._domain.inverse_link(iterate.point.position + self._direction * secant_step))
        return Endpoint(float(round(value)) if self._is_integer_parameter else value, False, iterate.point.is_verified)
