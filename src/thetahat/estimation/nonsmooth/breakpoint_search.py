"""Maximisation over parameters whose estimate may be a data value: ends of the support, and kinks of the density.

The profile over such a parameter is smooth between its breakpoints. A search on its one-sided slopes finds the
breakpoint at which it turns, or the interval between two breakpoints in which Newton's method can finish.
"""

import math
from collections.abc import Callable

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.numerics import find_distinct_values
from thetahat.data.blocks import CensoringType
from thetahat.estimation.data_bounds import Bounds
from thetahat.estimation.diagnosis.peak_collapse import has_collapsed_peak
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.initialization.perturbation import get_step_unit, make_feasible
from thetahat.estimation.problem import Problem, list_values
from thetahat.estimation.run import NonsmoothMaximum, Run
from thetahat.family.declaration import Modality

_FLAT_SLOPE = 1e-9  # A slope is flat if it changes the log-likelihood by less than this across the data.
_GRID_SIZE = 96  # Of each round of the grid search on a profile that may have several maxima.
_MIN_ROWS_FOR_BRACKET = 2000
_MAX_SECANT_STEPS = 10
_MAX_NEWTON_SPAN = 1e140  # Beyond it or its reciprocal, a second derivative underflows or overflows.
_BRENT_TOLERANCE = 1e-7
_LEFT, _RIGHT = -1, 1


def maximize_over_breakpoints(problem: Problem, names: list[str], is_local: bool = False) -> NonsmoothMaximum:
    theta = compute_initial_point(problem)[0]
    breakpoints = {}
    for name in names:
        bracket = None
        if len(names) == 1 and _needs_bracket(problem, name):
            bracket, theta = _find_bracket(problem, theta, name)
        breakpoints[name] = _list_candidate_breakpoints(problem, name, bracket)
        if is_local and _may_be_multimodal(problem):
            breakpoints[name] = _select_nearby_points(breakpoints[name], theta[problem.get_index(name)])
    return _maximize_recursively(problem, theta, breakpoints, (), {})


def _select_nearby_points(points: Floats, value: float) -> Floats:
    """Those within a few standard errors of a sample quantile."""
    position, count = int(points.searchsorted(value)), round(math.sqrt(len(points))) + 1
    return points[max(position - count, 0) : position + count]


def _get_roles(problem: Problem, name: str) -> set[str]:
    return {breakpoint_.role for breakpoint_ in problem.structure.breakpoints if breakpoint_.name == name}


def _may_be_multimodal(problem: Problem) -> bool:
    return problem.is_truncated or problem.model.response.hints.modality is Modality.MULTIMODAL


def _needs_bracket(problem: Problem, name: str) -> bool:
    has_many_rows = problem.objective.row_count > _MIN_ROWS_FOR_BRACKET
    return has_many_rows and _get_roles(problem, name) == {"kink"} and not _may_be_multimodal(problem)


def _list_candidate_breakpoints(problem: Problem, name: str, bracket: tuple[float, float] | None) -> Floats:
    roles = _get_roles(problem, name)
    if roles == {"kink"}:
        return problem.find_breakpoints(name, within=bracket)
    # An end of the support cannot pass an exact value, so only the nearest one matters, and that is its bound.
    blocks = [block for block in problem.blocks if block.censoring_type is not CensoringType.EXACT or "kink" in roles]
    data_bounds = np.array(problem.list_data_bounds(name))
    if not blocks:
        return data_bounds
    return find_distinct_values(np.concatenate([problem.find_breakpoints(name, list_values(blocks)), data_bounds]))


def _find_bracket(problem: Problem, theta: Floats, name: str) -> tuple[tuple[float, float] | None, Floats]:
    """Two typical values between which the profile turns, so that only the data between them need sorting.

    Also returns a better starting point.
    """
    typical_breakpoints = problem.find_breakpoints(name, [problem.summary.typical_values[0]])
    profile = _Profile(problem, theta, name, typical_breakpoints, {}, (), {})
    turn = profile.find_turning_index()
    if not 0 < turn < len(profile.points) or profile.compute_slope(turn, _RIGHT) > -_FLAT_SLOPE:
        return None, theta
    # The slope is nearly linear, so the search among all the data can start where it crosses zero.
    left, right = profile.points[turn - 1 : turn + 1]
    left_slope, right_slope = profile.compute_slope(turn - 1, _RIGHT), profile.compute_slope(turn, _RIGHT)
    theta = profile.maximize_at_point(turn).run.theta.copy()
    theta[profile.index] = left + (right - left) * left_slope / (left_slope - right_slope)
    return (left, right), theta


def _maximize_recursively(
    problem: Problem, theta: Floats, breakpoints: dict[str, Floats], fixed_names: tuple[str, ...], bounds: Bounds
) -> NonsmoothMaximum:
    """Search the profile of the first parameter in `breakpoints`. Each of its points maximises over the others."""
    if not breakpoints:
        start = theta[None]
        if problem.model.hints.initial_values is None and not problem.model.is_reparameterized:
            start = make_feasible(problem, start, fixed_names)
        return NonsmoothMaximum(problem.maximize(start, fixed_names, bounds)[0])
    (name, points), *inner_breakpoints = breakpoints.items()
    profile = _Profile(problem, theta, name, points, dict(inner_breakpoints), fixed_names, bounds)
    if _may_be_multimodal(problem) and len(points):
        grid_size = _GRID_SIZE // 8 if inner_breakpoints or fixed_names else _GRID_SIZE
        turn = _search_grid(profile.compute_bounded_loglik, len(points), grid_size)
        if profile.compute_slope(turn, _RIGHT) > _FLAT_SLOPE:
            return profile.maximize_in_interval(turn + 1)
    else:
        turn = profile.find_turning_index()
    if turn == len(points) or profile.compute_slope(turn, _LEFT) < -_FLAT_SLOPE:
        return profile.maximize_in_interval(turn)
    first, last = profile.find_flat_end(turn, _LEFT), profile.find_flat_end(turn, _RIGHT)
    if first == last:
        return profile.maximize_at_point(turn)
    is_bounded = all(map(problem.model.params[name].contains, (first, last)))
    maximum = profile.maximize_at_value(first / 2 + last / 2) if is_bounded else profile.maximize_at_point(turn)
    return NonsmoothMaximum(maximum.run, {**maximum.flat_intervals, name: (first, last)}, maximum.diverging_parameters)


class _Profile:
    """The maximum over the other parameters, at and between the breakpoints of one. A position indexes `points`."""

    def __init__(
        self,
        problem: Problem,
        theta: Floats,
        name: str,
        points: Floats,
        inner_breakpoints: dict[str, Floats],
        fixed_names: tuple[str, ...],
        bounds: Bounds,
    ) -> None:
        self._problem, self._theta, self._name = problem, theta, name
        self._inner_breakpoints, self._fixed_names, self._bounds = inner_breakpoints, fixed_names, bounds
        self.points = points
        self.index = problem.get_index(name)
        self._initial_value = theta.item(self.index)
        self._lower, self._upper = problem.get_bounds(name)
        self._span = (points.item(-1) - points.item(0) or abs(points.item(0)) or 1.0) if len(points) else 1.0
        self._maxima: dict[int, NonsmoothMaximum] = {}
        self._slopes: dict[tuple[int, int], float] = {}

    def maximize_at_value(self, value: float) -> NonsmoothMaximum:
        fixed_names = (*self._fixed_names, self._name)
        start = self._build_start(value)
        maximum = _maximize_recursively(self._problem, start, self._inner_breakpoints, fixed_names, self._bounds)
        if maximum.run.converged and not _may_be_multimodal(self._problem):
            self._theta = maximum.run.theta  # A warm start for the next value, which is close by.
        return maximum

    def maximize_at_point(self, position: int) -> NonsmoothMaximum:
        if position not in self._maxima:
            self._maxima[position] = self.maximize_at_value(self.points.item(position))
        return self._maxima[position]

    def compute_bounded_loglik(self, position: int) -> float:
        """The profile at a point, or -inf if a peak of the density has collapsed on to it."""
        run = self.maximize_at_point(position).run
        return -math.inf if has_collapsed_peak(self._problem, run.theta) else run.loglik

    def maximize_in_interval(self, position: int) -> NonsmoothMaximum:
        """Between the point at `position` and the one before it."""
        left = self.points.item(position - 1) if position else self._lower
        right = self.points.item(position) if position < len(self.points) else self._upper
        # The magnitude of a single point depends on the origin, and may be far larger than the data's scale.
        span = self._span if len(self.points) > 1 else get_step_unit(self._problem, self._name)
        if not 1 / _MAX_NEWTON_SPAN < span < _MAX_NEWTON_SPAN:
            return self._maximize_without_derivatives(left, right, span)
        bounds = {**self._bounds, self._name: (left, right)}
        # A penalised objective may be finite in only a part of the interval.
        for value in (_choose_interior_value(left, right, span), self._initial_value):
            start = self._build_start(value)
            maximum = _maximize_recursively(self._problem, start, self._inner_breakpoints, self._fixed_names, bounds)
            if maximum.run.loglik > -math.inf or not left < self._initial_value < right:
                break
        run, is_outermost = maximum.run, not 0 < position < len(self.points)
        if is_outermost or run.loglik < self.maximize_at_point(position).run.loglik - _FLAT_SLOPE:
            return maximum
        if run.converged and not self._has_kinks_within_error(run):
            return maximum
        # The slopes on either side show that the maximum is here, where its curvature may be too slight to verify.
        return self.maximize_at_value(run.theta.item(self.index))

    def compute_slope(self, position: int, side: int) -> float:
        """The one-sided derivative of the profile at a point."""
        if (position, side) not in self._slopes:
            run = self.maximize_at_point(position).run
            self._slopes[position, side] = self._differentiate(run, self.points.item(position), side)
        return self._slopes[position, side]

    def find_turning_index(self) -> int:
        """The position of the first point after which the profile does not rise."""
        count, guess = len(self.points), int(self.points.searchsorted(self._theta.item(self.index)))
        return _find_sign_change(
            lambda position: self.compute_slope(position, _RIGHT) - _FLAT_SLOPE, count, guess, 1 + count // 100
        )

    def find_flat_end(self, turn: int, side: int) -> float:
        """The value up to which the profile stays at its maximum, on one side of the point at `turn`."""
        if abs(self.compute_slope(turn, side)) > _FLAT_SLOPE:
            return self.points.item(turn)
        max_loglik = self.maximize_at_point(turn).run.loglik
        min_loglik = max_loglik - _FLAT_SLOPE - 1e-15 * abs(max_loglik)
        positions = range(turn, len(self.points)) if side == _RIGHT else range(turn, -1, -1)
        flat_count = _find_sign_change(
            lambda step: 1 if self.maximize_at_point(positions[step]).run.loglik > min_loglik else -1, len(positions), 1
        )
        last_point = self.points.item(positions[flat_count - 1])
        bound = self._upper if side == _RIGHT else self._lower
        if flat_count == len(positions) and last_point != bound:
            beyond = _choose_interior_value(min(last_point, bound), max(last_point, bound), self._span)
            if self.maximize_at_value(beyond).run.loglik > min_loglik:
                return bound
        return last_point

    def _maximize_without_derivatives(self, left: float, right: float, span: float) -> NonsmoothMaximum:
        """Brent's method, with the interval mapped to (0, 1)."""
        from scipy.optimize import minimize_scalar

        def maximize_at(coordinate: float) -> NonsmoothMaximum:
            if math.isinf(left) or math.isinf(right):
                return self.maximize_at_value(_choose_interior_value(left, right, span * coordinate / (1 - coordinate)))
            return self.maximize_at_value(left + coordinate * (right - left))

        options = {"xatol": _BRENT_TOLERANCE}
        result = minimize_scalar(lambda coordinate: -maximize_at(coordinate).run.loglik, bounds=(0, 1), options=options)
        return maximize_at(result.x)

    def _has_kinks_within_error(self, run: Run) -> bool:
        """If so, the curvature between them is no measure of the standard error."""
        problem, value = self._problem, run.theta.item(self.index)
        if not (problem.exact_block and "kink" in _get_roles(problem, self._name)):
            return False
        se = run.se[self._name]
        return (
            len(problem.find_breakpoints(self._name, list_values([problem.exact_block]), (value - se, value + se))) > 0
        )

    def _build_start(self, value: float) -> Floats:
        start = self._theta.copy()
        start[self.index] = value
        return start

    def _differentiate(self, run: Run, point: float, side: int) -> float:
        if run.loglik == -math.inf:  # An end of the support has passed the data, so the profile rises outwards.
            return -math.inf if point == self._upper else math.inf
        if point == (self._upper if side == _RIGHT else self._lower):
            return -side * math.inf
        adjacent = run.theta[None].copy()
        adjacent[0, self.index] += side * 4 * math.ulp(max(abs(point), 1e-100 * self._span))
        unit = 1.0 if math.isfinite(self._problem.model.params[self._name].lower) else self._span
        return unit * self._problem.objective.compute_derivatives(adjacent).item(0, 1 + self.index)


def _find_sign_change(function: Callable[[int], float], count: int, guess: int, stride: int = 1) -> int:
    """The first integer below `count` at which a decreasing function is not positive, or else `count`.

    It uses the secant method. Where that fails, it doubles `stride` until there is a bracket to bisect.
    """
    low, high = -1, count
    proposal, previous, previous_value = guess, guess, math.nan
    step_count = 0
    while high - low > 1:
        current = min(max(proposal, low + 1), high - 1)
        value = function(current)
        step_count += 1
        low, high = (current, high) if value > 0 else (low, current)
        if -math.inf < (value - previous_value) * (current - previous) < 0 and step_count < _MAX_SECANT_STEPS:
            root = current - value / (value - previous_value) * (current - previous)
            proposal = math.ceil(min(max(root, low), high))
        elif low >= 0 and high < count:
            proposal = (low + high) // 2
        else:
            proposal = current + (stride if value > 0 else -stride)
            stride *= 2
        previous, previous_value = current, value
    return high


def _search_grid(function: Callable[[int], float], count: int, grid_size: int) -> int:
    """The integer below `count` at which a function is highest, by ever finer grids around the best point."""
    first, last = 0, count - 1
    while True:
        grid = np.unique(np.linspace(first, last, grid_size).round().astype(int)).tolist()
        best = int(np.argmax([function(position) for position in grid]))
        if len(grid) > last - first:
            return int(grid[best])
        first, last = grid[max(best - grid_size // 8, 0)], grid[min(best + grid_size // 8, len(grid) - 1)]


def _choose_interior_value(lower: float, upper: float, span: float) -> float:
    if math.isinf(lower):
        return 0.0 if math.isinf(upper) else upper - span
    return lower + span if math.isinf(upper) else lower / 2 + upper / 2
