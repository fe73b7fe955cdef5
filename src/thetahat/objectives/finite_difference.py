"""A log-likelihood that is only a Python function, differentiated by extrapolated central differences."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL, Domain
from thetahat.objectives.flat_directions import refine_flat_directions
from thetahat.objectives.noise import MIN_SIGNAL_TO_NOISE, NoiseEstimates
from thetahat.objectives.packed_derivatives import get_lower_triangle
from thetahat.objectives.quadratic_model import QuadraticModel, fit_quadratic_model
from thetahat.objectives.stencil import STENCIL_OFFSETS, Stencil
from thetahat.optimize.objective import Objective

_CALL_COST, _ROW_COST = 5e5, 25  # Of a Python function or SciPy, in rows of a compiled loop.
_INITIAL_STEP = 1e-4
_MAX_STEP_ADJUSTMENTS = 40
_MAX_STEP_GROWTH = 100  # In one adjustment.
# Limits on the step of a real parameter. The square of a step must neither underflow nor overflow.
_MIN_REAL_STEP = 1e-150
_MAX_REAL_STEP = 1e150
_MIN_STEP_IN_ULPS = 8
_MAX_REJECTED_STEP_IN_MAGNITUDES = 100
# Limits on a step in a log or logit link.
_MIN_LOG_STEP = 1e-14
_MAX_LOG_STEP = 0.03
_MAX_NOISY_LOG_STEP = 0.3
_MAX_LOG_OFFSET = 3  # Along a principal axis of a noisy function.
_MAX_NOISE_OFFSET = 1.0
_MIN_NOISE_OFFSET_IN_STEPS = 20

_RELATIVE_ROUNDING_ERROR = 1e-15  # Of a sum in float64, relative to its magnitude plus its row count.
# A step is tuned to a target for the second difference: the largest of these, to within the tolerated factor.
_MIN_TARGET = 1e-3
_TARGET_IN_ROUNDING_ERRORS = 1e9
_TARGET_IN_NOISE_LEVELS = 1e6
_TARGET_TOLERANCE_FACTOR = 30
_MIN_EXCESSIVE_DIFFERENCE = 10  # A smaller second difference never shortens the step.
# A step is lengthened if the second difference and its relative residual are both below these.
_SMALL_DIFFERENCE = 0.1
_NEGLIGIBLE_RESIDUAL = 1e-6
_TRIAL_STEP_DIVISORS = (16, 128)
_ODD_RESIDUAL_WEIGHT = 0.01  # The odd part reveals a kink that lies off center.

# Without extrapolation a step must be shorter. It is tuned again when the second derivative has changed by this factor.
_SHORT_STEP_FRACTION = 1 / 8
_MAX_CURVATURE_RATIO = 10
# Differences along a flat direction change each parameter by at most this fraction of its magnitude.
_MAX_RELATIVE_OFFSET = 0.3
_MIN_MAGNITUDE_IN_STEPS = 100

_MARGIN_IN_NOISE_LEVELS = 30  # Ten standard deviations.
_PROBE_INDEX = -1  # The problem index of an evaluation that belongs to no run of the solver.


class PointDerivatives(NamedTuple):
    """In the links of all the parameters. The derivatives in a fixed parameter are 0."""

    value: float
    gradient: Floats
    hessian: Floats

    def pack(self) -> Floats:
        return np.concatenate([[self.value], self.gradient, self.hessian[get_lower_triangle(len(self.gradient))]])


class AxisDerivatives(NamedTuple):
    first: float
    second: float
    first_error: float  # A bound on the error of `first`. It is infinite unless the function is a parabola.
    is_smooth: bool  # Whether the function is a concave parabola along the axis, well above its noise.


class FiniteDifferenceObjective(Objective):
    """`function` of the parameters in `domains`, with derivatives in the links of those at `free_indices`.

    If `points_per_call` exceeds 1, `function` must also accept a column of values for each parameter.
    """

    has_analytic_derivatives = False
    max_restart_count = 0
    min_reliable_eigenvalue = 1e-7

    def __init__(
        self,
        function: Callable[..., Any],
        domains: Sequence[Domain],
        free_indices: list[int],
        n: float,
        points_per_call: int = 1,
        row_count: int = 0,
    ) -> None:
        self.n, self.row_count = n, row_count
        self.noise = NoiseEstimates(n)
        self._function = function
        self._domains = domains
        self._lower, self._upper = np.reshape(domains, (-1, 2)).T
        self.free_indices = free_indices
        self._points_per_call = points_per_call
        self._steps = dict.fromkeys(free_indices, _INITIAL_STEP)  # Each is tuned at every point, from its last value.
        self._tuned_curvatures = dict.fromkeys(free_indices, math.nan)  # The second derivative for each step.
        self._rejected_step_count = 0  # Of steps over which the function was no parabola.
        self._quadratic_models: dict[int, QuadraticModel | None] = {}  # The latest of each problem in a batch.

    @property
    def evaluation_cost(self) -> float:
        return float(_CALL_COST + _ROW_COST * self.n)

    def compute_values(self, theta: Floats) -> Floats:
        values = np.full(len(theta), -math.inf)
        feasible_indices = ((self._lower <= theta) & (theta <= self._upper)).all(axis=1).nonzero()[0]
        with np.errstate(all="ignore"):
            for start in range(0, len(feasible_indices), self._points_per_call):
                indices = feasible_indices[start : start + self._points_per_call]
                values[indices] = self._call_function(theta[indices])
        values[~np.isfinite(values)] = -math.inf
        return values

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        for problem in np.flatnonzero(active_mask).tolist():
            out[0, problem] += self.differentiate(theta[problem], self.compute_value(theta[problem]), problem).pack()

    @property
    def steps(self) -> Floats:
        """The latest difference step of each free parameter, in its link."""
        return np.array([self._steps[index] for index in self.free_indices])

    def compute_links(self, theta: Floats) -> Floats:
        return np.array([self._domains[index].link(theta[index]) for index in self.free_indices])

    def compute_inverse_link_derivatives(self, theta: Floats) -> Floats:
        return np.array([self._domains[index].inverse_link_derivative(theta[index]) for index in self.free_indices])

    def is_smooth(self, theta: Floats, index: int) -> bool:
        return self._differentiate_along_axis(theta, index, self.compute_value(theta)).is_smooth

    def resolves_noise(self, theta: Floats) -> bool:
        if not self.noise.is_present:
            return False
        self.differentiate(theta, self.compute_value(theta), _PROBE_INDEX)
        return self._quadratic_models.pop(_PROBE_INDEX, None) is not None

    def get_noise_margin(self, loglik: float) -> float:
        return _MARGIN_IN_NOISE_LEVELS * self.noise.get_level(loglik)

    def _call_function(self, theta: Floats) -> Any:
        """The function at each row of `theta`. It is -inf where it raises, as `math.log` does outside its domain."""
        is_single_point = len(theta) == 1
        arguments = theta[0].tolist() if is_single_point else theta.T[:, :, None]
        try:
            return self._function(*arguments)
        except (ArithmeticError, ValueError):
            return -math.inf if is_single_point else [self._call_function(point[None]) for point in theta]

    def differentiate(self, theta: Floats, value: float, problem: int) -> PointDerivatives:
        """The derivatives at `theta`, where the function is `value`, for the problem with that index in the batch."""
        reported_value, gradient, hessian = value, np.zeros(len(theta)), np.zeros((len(theta), len(theta)))

        # Noise would hide the gain of the solver's last steps, so their values come from the previous point's model.
        model = self._quadratic_models.pop(problem, None)
        prediction = model.predict(theta, self._domains, value) if model else None
        if model and prediction and not self.noise.discard_stale(value):
            reported_value, gradient = prediction.value, prediction.gradient
            if not prediction.is_resolvable:
                self._quadratic_models[problem] = model
                return PointDerivatives(reported_value, gradient, model.hessian)
        if value == -math.inf or not self.free_indices:
            return PointDerivatives(reported_value, gradient, hessian)

        free_indices, submatrix = self.free_indices, np.ix_(self.free_indices, self.free_indices)
        axes = [self._differentiate_along_axis(theta, index, value) for index in free_indices]
        gradient[free_indices], diagonal = np.array([(axis.first, axis.second) for axis in axes]).T
        hessian[submatrix] = self._compute_hessian(theta, value, gradient[free_indices], diagonal)
        smooth_indices = [index for index, axis in zip(free_indices, axes, strict=True) if axis.is_smooth]

        def evaluate(offsets: Floats) -> Floats:
            return self._evaluate_offsets(theta, smooth_indices, offsets) - value

        if smooth_indices and (noise_level := self.noise.get_level(value)):
            model = self._quadratic_models[problem] = fit_quadratic_model(
                QuadraticModel(theta.copy(), smooth_indices, reported_value, gradient, hessian, noise_level),
                evaluate,
                np.array([self._steps[index] for index in smooth_indices]),
            )
            if model:
                gradient, hessian = model.gradient, model.hessian
            elif self.noise.discard_stale(value):
                return self.differentiate(theta, value, problem)
        elif len(smooth_indices) == len(free_indices) > 1 and np.isfinite(hessian).all():
            gradient[free_indices], hessian[submatrix] = refine_flat_directions(
                evaluate, gradient[free_indices], hessian[submatrix], self.steps, self._compute_max_offsets(theta)
            )
        return PointDerivatives(reported_value, gradient, hessian)

    def estimate_gradient(self, theta: Floats, value: float, diagonal: Floats | None) -> tuple[Floats, Floats]:
        """The first and second derivatives along the free axes, at less cost given the `diagonal` of a nearby point.

        While a second derivative changes little, its step is still suitable and three points are enough.
        """
        derivatives = []
        for index in self.free_indices:
            if diagonal is not None and not self.noise.is_present:
                step = _SHORT_STEP_FRACTION * self._steps[index]
                forward, backward = self._evaluate_offsets(theta, [index], np.array([[step], [-step]])) - value
                second = (forward + backward) / step / step
                if 1 / _MAX_CURVATURE_RATIO < second / self._tuned_curvatures[index] < _MAX_CURVATURE_RATIO:
                    derivatives.append(((forward - backward) / (2 * step), second))
                    continue
            derivatives.append(self._differentiate_along_axis(theta, index, value)[:2])
        first, second = np.array(derivatives).T
        return first, second

    def _compute_hessian(self, theta: Floats, value: float, gradient: Floats, diagonal: Floats) -> Floats:
        """The Hessian in the free parameters, given the derivatives along their axes."""
        hessian = np.diag(diagonal)
        for (row, i), (column, j) in itertools.combinations(enumerate(self.free_indices), 2):
            a, b = self._steps[i] / 2, self._steps[j] / 2
            stencil = self._evaluate_stencil(theta, {i: a, j: b}, value)
            hessian[row, column] = hessian[column, row] = stencil.compute_cross_derivative(
                a, b, diagonal.item(row), diagonal.item(column)
            )
        return hessian

    def _compute_max_offsets(self, theta: Floats) -> Floats:
        """How far from `theta` a difference along a flat direction may reach, in the links of the free parameters."""
        is_real = [self._domains[index] == REAL for index in self.free_indices]
        magnitudes = np.maximum(np.abs(theta[self.free_indices]), _MIN_MAGNITUDE_IN_STEPS * self.steps)
        return _MAX_RELATIVE_OFFSET * np.where(is_real, magnitudes, 1.0)

    def _differentiate_along_axis(self, theta: Floats, index: int, value: float) -> AxisDerivatives:
        """Tune the step of one parameter, so that both rounding and truncation errors are small, and difference."""
        rounding_error = _RELATIVE_ROUNDING_ERROR * (abs(value) + self.n)
        measured_noise = self.noise.get_level(value, index)
        noise_level = max(rounding_error, measured_noise)
        target = max(_MIN_TARGET, _TARGET_IN_ROUNDING_ERRORS * rounding_error, _TARGET_IN_NOISE_LEVELS * measured_noise)
        min_step, max_step = self._get_step_limits(theta, index, is_noisy=bool(measured_noise))
        step, max_offset = self._steps[index], self._get_max_noise_offset(theta, index)

        def evaluate(offsets: Floats) -> Floats:
            return self._evaluate_offsets(theta, [index], offsets[:, None])

        for _ in range(_MAX_STEP_ADJUSTMENTS):
            step = max(min(step, max_step), min_step)
            if self._domains[index] == REAL:
                step = _round_step(theta[index], step, is_noisy=bool(measured_noise))
            stencil = self._evaluate_stencil(theta, {index: step}, value)
            difference = abs(stencil.second_difference)
            residual = stencil.even_residual + _ODD_RESIDUAL_WEIGHT * stencil.odd_residual
            is_parabola = math.isfinite(residual) and residual < stencil.compute_parabola_tolerance(noise_level)
            may_be_noise = math.isfinite(residual) and (self.noise.is_present or not is_parabola)
            if may_be_noise and not self.noise.is_present:
                # Rounding noise spoils shorter steps too. If they suffice, a measurement would only add to the cost.
                may_be_noise = not self._has_shorter_parabola(theta, index, value, step, noise_level)
            if may_be_noise and self.noise.measure_once(evaluate, index, value, step, max_offset):
                self._steps[index] = step
                return self._differentiate_along_axis(theta, index, value)

            can_shorten = step > 2 * min_step
            can_lengthen = step < max_step / 2
            is_residual_negligible = residual < _NEGLIGIBLE_RESIDUAL * abs(stencil.far_second_difference)
            if can_shorten and not is_parabola:
                step = max_step = step / (2 if measured_noise else 4)
                # A step that grew where the parameter had no effect would need hundreds of such reductions.
                step = min(step, _MAX_REJECTED_STEP_IN_MAGNITUDES * max(abs(theta.item(index)), 1))
                self._rejected_step_count += 1
            elif can_shorten and difference > max(_TARGET_TOLERANCE_FACTOR * target, _MIN_EXCESSIVE_DIFFERENCE):
                step *= math.sqrt(target / difference)
            elif can_lengthen and difference < target / _TARGET_TOLERANCE_FACTOR:
                step *= min(math.sqrt(target / (difference + noise_level)), _MAX_STEP_GROWTH)
            elif can_lengthen and difference < _SMALL_DIFFERENCE and is_residual_negligible:
                step *= 8  # The truncation error is so small that a longer step loses no accuracy.
            else:
                break

        min_difference = MIN_SIGNAL_TO_NOISE * noise_level
        if measured_noise and not (is_parabola and difference > min_difference) and self.noise.discard_stale(value):
            return self._differentiate_along_axis(theta, index, value)
        self._steps[index] = step
        is_smooth = is_parabola and -stencil.second_difference > min_difference
        second = stencil.compute_second_derivative(step)
        self._tuned_curvatures[index] = second if is_parabola and difference > min_difference else math.nan
        first_error = stencil.compute_first_derivative_error(step, noise_level) if is_parabola else math.inf
        return AxisDerivatives(stencil.compute_first_derivative(step), second, first_error, is_smooth)

    def _has_shorter_parabola(self, theta: Floats, index: int, value: float, step: float, noise_level: float) -> bool:
        for divisor in _TRIAL_STEP_DIVISORS:
            stencil = self._evaluate_stencil(theta, {index: step / divisor}, value)
            is_resolved = abs(stencil.second_difference) > MIN_SIGNAL_TO_NOISE * noise_level
            if is_resolved and stencil.even_residual + stencil.odd_residual < stencil.compute_parabola_tolerance(0):
                return True
        return False

    def _get_max_noise_offset(self, theta: Floats, index: int) -> float:
        """How far a measurement of noise may move a parameter's link. Further away, the function may be very slow."""
        if self._domains[index] != REAL:
            return _MAX_NOISE_OFFSET
        return max(_MAX_NOISE_OFFSET, abs(theta.item(index)), _MIN_NOISE_OFFSET_IN_STEPS * self._steps[index])

    def _get_step_limits(self, theta: Floats, index: int, is_noisy: bool) -> tuple[float, float]:
        if self._domains[index] == REAL:
            return max(_MIN_STEP_IN_ULPS * math.ulp(theta[index]), _MIN_REAL_STEP), _MAX_REAL_STEP
        return _MIN_LOG_STEP, _MAX_NOISY_LOG_STEP if is_noisy else _MAX_LOG_STEP

    def _evaluate_stencil(self, theta: Floats, steps: dict[int, float], value: float) -> Stencil:
        """The stencil around `theta`, where the function is `value`. `steps` are in the links, by parameter index."""
        points = theta[None].repeat(len(STENCIL_OFFSETS), axis=0)
        for index, step in steps.items():
            domain = self._domains[index]
            points[:, index] = [domain.step_in_link(theta.item(index), offset * step) for offset in STENCIL_OFFSETS]
        return Stencil(*[point_value - value for point_value in self.compute_values(points).tolist()])

    def _evaluate_offsets(self, theta: Floats, indices: list[int], offsets: Floats) -> Floats:
        return self.compute_values(self.apply_offsets(theta, indices, offsets))

    def apply_offsets(self, theta: Floats, indices: list[int], offsets: Floats) -> Floats:
        """The point after each row of `offsets` in the links of the parameters at `indices`."""
        points = theta[None].repeat(len(offsets), axis=0)
        for index, steps in zip(indices, offsets.T, strict=True):
            domain = self._domains[index]
            if domain != REAL:
                steps = steps.clip(-_MAX_LOG_OFFSET, _MAX_LOG_OFFSET)
            points[:, index] = [domain.step_in_link(theta.item(index), step) for step in steps.tolist()]
        return points


def _round_step(parameter: float, step: float, is_noisy: bool) -> float:
    """A step close to `step` that can be added to a real `parameter` exactly."""
    if is_noisy:  # With a power of two, rounding the parameter to float32 shifts all five points alike.
        step = 2.0 ** round(math.log2(step))
    return float((parameter + step) - parameter)
