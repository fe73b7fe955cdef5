"""A user's log-likelihood function, which may have many parameters and an analytic gradient."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import Domain
from thetahat.objectives.finite_difference import AxisDerivatives, FiniteDifferenceObjective, PointDerivatives
from thetahat.objectives.jumps import measure_jump_level, span_jumps
from thetahat.objectives.noise import NoiseEstimates
from thetahat.objectives.quasi_newton import QuasiNewtonObjective
from thetahat.objectives.stencil import evaluate_stencil
from thetahat.optimize.objective import Objective

# With fewer free parameters, Newton's method needs about as few evaluations, and is more robust.
_MIN_QUASI_NEWTON_PARAMETERS = 5
# A Hessian is reused for a maximum within this many difference steps of its point, times its least scaled eigenvalue.
_MAX_REUSE_DISTANCE = 0.01
_MIN_REUSED_EIGENVALUE = 1e-6
_GRADIENT_STEP_FRACTION = 1 / 64  # Of the step for values. First differences of a gradient lose fewer digits.
_MAX_HESSIAN_ERROR = 1e-4  # From differences of the analytic gradient, relative to the least scaled eigenvalue.
_MIN_JUMP_IN_NOISE_LEVELS = 10  # Smaller jumps are the rounding noise that is known already.
_MIN_DIFFERENCE_IN_JUMP_LEVELS = 300
_MAX_SPANNING_RESIDUAL = 0.25  # Relative. That of a kink is 1.
_MIN_CALIBRATION_GAP = 1.0  # Jumps are not looked for twice at values closer than this.
# The check of an analytic gradient.
_CHECK_DISTANCE_IN_STEPS = 20
_MAX_CHECK_DISTANCE = 0.1  # As a fraction of the greatest offset at which noise is measured.
_MAX_GRADIENT_ERROR = 2e-3  # Relative. The sensitivities of an ODE solver are no more accurate.


class GradientMismatch(NamedTuple):
    theta: Floats
    parameter_index: int
    derivative: float  # By finite differences.


class _Hessian(NamedTuple):
    """A negative definite Hessian in the free parameters."""

    links: Floats
    fixed_values: Floats
    matrix: Floats
    min_eigenvalue: float  # Of its negative, scaled to a unit diagonal.


class FunctionObjective(FiniteDifferenceObjective):
    """`gradient` maps `theta` to the derivatives in the parameters.

    It replaces the differences of quasi-Newton steps and of cross derivatives. The gradient that verifies a maximum is
    always a difference of values. All the objectives of one function share their `noise`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        gradient: Callable[[Floats], Floats] | None,
        domains: Sequence[Domain],
        free_indices: list[int],
        n: float,
        noise: NoiseEstimates,
    ) -> None:
        super().__init__(function, domains, free_indices, n)
        self.noise = noise
        self._gradient = gradient
        self._best_values: dict[int, float] = {}  # Of each run in a batch.
        self._calibration_values: list[float] = []  # Of the function, wherever jumps were looked for.
        self._latest_hessians: dict[tuple[int, ...], _Hessian] = {}  # By the free indices.

    def prepare_runs(self, free_indices: Iterable[int]) -> Objective:
        objective = copy.copy(self)  # It shares the steps, the noise levels and the latest Hessians.
        objective.free_indices = sorted(set(free_indices).intersection(self.free_indices))
        objective._quadratic_models, objective._best_values = {}, {}
        min_count = 2 if self._gradient else _MIN_QUASI_NEWTON_PARAMETERS
        return QuasiNewtonObjective(objective) if len(objective.free_indices) >= min_count else objective

    def differentiate(self, theta: Floats, value: float, problem: int) -> PointDerivatives:
        """Look for jumps as soon as one may be near a maximum, since the solver would otherwise converge to it."""
        rejected_step_count, is_best = self._rejected_step_count, value > self._best_values.get(problem, -math.inf)
        derivatives = super().differentiate(theta, value, problem)
        if not is_best:  # The solver keeps the derivatives of its best point, so only those may change.
            return derivatives
        self._best_values[problem] = value
        is_near_maximum = (derivatives.gradient**2 <= -derivatives.hessian.diagonal()).all()
        if self._rejected_step_count > rejected_step_count and is_near_maximum and self.calibrate_noise(theta):
            return super().differentiate(theta, value, problem)
        return derivatives

    def calibrate_noise(self, theta: Floats) -> bool:
        if self.noise.jump_level or (value := self.compute_value(theta)) == -math.inf:
            return False
        if any(abs(value - examined_value) < _MIN_CALIBRATION_GAP for examined_value in self._calibration_values):
            return False
        self._calibration_values.append(value)

        def measure_along_axis(index: int) -> float:
            return measure_jump_level(
                lambda offsets: self._evaluate_offsets(theta, [index], offsets[:, None]) - value,
                self._steps[index],
                self._get_max_noise_offset(theta, index),
            )

        level = max(map(measure_along_axis, self.free_indices), default=0.0)
        if is_new := level > _MIN_JUMP_IN_NOISE_LEVELS * self.noise.get_level(value):
            self.noise.set_jump_level(level)
        return is_new

    def estimate_gradient(self, theta: Floats, value: float, diagonal: Floats | None) -> tuple[Floats, Floats]:
        if diagonal is not None and (gradient := self.compute_analytic_gradient(theta)) is not None:
            return gradient, diagonal
        return super().estimate_gradient(theta, value, diagonal)

    def compute_analytic_gradient(self, theta: Floats) -> Floats | None:
        """In the links of the free parameters. None if there is no such function, or its result is not finite."""
        if self._gradient is None:
            return None
        try:
            gradient = self._gradient(theta)[self.free_indices] * self.compute_inverse_link_derivatives(theta)
        except (ArithmeticError, ValueError):  # As for the function itself.
            return None
        return gradient if np.isfinite(gradient).all() else None

    def find_gradient_mismatch(self, theta: Floats) -> GradientMismatch | None:
        """The first derivative in which the analytic gradient differs from finite differences, close to `theta`.

        The comparison is at another point, since many a wrong gradient is right at 0, or vanishes at the maximum.
        """
        assert self._gradient is not None
        if (value := self.compute_value(theta)) == -math.inf or not self.free_indices:
            return None
        self.estimate_gradient(theta, value, None)  # To tune the steps.
        max_offsets = np.array([self._get_max_noise_offset(theta, index) for index in self.free_indices])
        distances = np.minimum(_CHECK_DISTANCE_IN_STEPS * self.steps, _MAX_CHECK_DISTANCE * max_offsets)
        offsets = np.outer([1, -1], distances * _build_generic_direction(len(distances)))
        points = np.vstack([self.apply_offsets(theta, self.free_indices, offsets), theta])
        point, value = next((point, value) for point in points if (value := self.compute_value(point)) > -math.inf)
        derivatives, jacobians = self._gradient(point)[self.free_indices], self.compute_inverse_link_derivatives(point)
        for index, derivative, jacobian in zip(self.free_indices, derivatives, jacobians, strict=True):
            axis = self._differentiate_along_axis(point, index, value)
            tolerance = _MAX_GRADIENT_ERROR * (abs(axis.first) + abs(axis.second) * self._steps[index])
            tolerance += axis.first_error
            if jacobian > 0 and tolerance < math.inf and not abs(derivative * jacobian - axis.first) <= tolerance:
                return GradientMismatch(point, index, axis.first / jacobian)
        return None

    def _differentiate_along_axis(self, theta: Floats, index: int, value: float) -> AxisDerivatives:
        if not (level := self.noise.jump_level):
            return super()._differentiate_along_axis(theta, index, value)
        step, stencil = span_jumps(
            lambda offsets: self._evaluate_offsets(theta, [index], offsets[:, None]) - value,
            self._steps[index],
            self._get_max_noise_offset(theta, index) / 2,
            level,
        )
        self._steps[index] = step
        is_smooth = -stencil.second_difference > _MIN_DIFFERENCE_IN_JUMP_LEVELS * level
        is_smooth &= stencil.even_residual < _MAX_SPANNING_RESIDUAL * abs(stencil.far_second_difference)
        first, second = stencil.compute_first_derivative(step), stencil.compute_second_derivative(step)
        return AxisDerivatives(first, second, stencil.compute_first_derivative_error(step, level), is_smooth)

    def _compute_hessian(self, theta: Floats, value: float, gradient: Floats, diagonal: Floats) -> Floats:
        if len(gradient) < _MIN_QUASI_NEWTON_PARAMETERS or self.noise.is_present:
            return super()._compute_hessian(theta, value, gradient, diagonal)
        if (hessian := self._find_reusable_hessian(theta, gradient)) is not None:
            return hessian
        if (hessian := self._difference_gradient(theta, value, diagonal)) is None:
            hessian = super()._compute_hessian(theta, value, gradient, diagonal)
        scaled = -hessian / np.sqrt(-diagonal) / np.sqrt(-diagonal)[:, None]
        if np.isfinite(scaled).all() and (min_eigenvalue := np.linalg.eigvalsh(scaled)[0]) > _MIN_REUSED_EIGENVALUE:
            links, fixed_values = self.compute_links(theta), np.delete(theta, self.free_indices)
            self._latest_hessians[tuple(self.free_indices)] = _Hessian(links, fixed_values, hessian, min_eigenvalue)
        return hessian

    def _find_reusable_hessian(self, theta: Floats, gradient: Floats) -> Floats | None:
        """The latest Hessian, if the Newton step from `theta` leads to the point at which that was differenced."""
        latest = self._latest_hessians.get(tuple(self.free_indices))
        if latest is None or not np.array_equal(latest.fixed_values, np.delete(theta, self.free_indices)):
            return None
        offset = self.compute_links(theta) - latest.links
        offset_after_step = offset - np.linalg.solve(latest.matrix, gradient)
        max_offsets = _MAX_REUSE_DISTANCE * latest.min_eigenvalue * self.steps
        is_reusable = (np.abs(offset) < self.steps).all() and (np.abs(offset_after_step) < max_offsets).all()
        return latest.matrix if is_reusable else None

    def _difference_gradient(self, theta: Floats, value: float, diagonal: Floats) -> Floats | None:
        """The Hessian by central differences of the analytic gradient, if differences of values confirm it."""
        rows = []
        for index, step in zip(self.free_indices, _GRADIENT_STEP_FRACTION * self.steps, strict=True):
            points = self.apply_offsets(theta, [index], np.array([[step], [-step]]))
            forward, backward = map(self.compute_analytic_gradient, points)
            if forward is None or backward is None:
                return None
            rows.append((forward - backward) / np.ptp(self._domains[index].link(points[:, index])))
        units = 1 / np.sqrt(np.abs(diagonal))
        scaled = np.array(rows) * np.outer(units, units)
        if not np.isfinite(scaled).all():
            return None
        step = _build_generic_direction(len(rows)) * (self.steps / units).min() / np.sqrt(len(rows))
        stencil = evaluate_stencil(
            lambda offsets: self._evaluate_offsets(theta, self.free_indices, offsets) - value, step * units
        )
        errors = [
            np.abs(scaled - scaled.T).max(),
            np.abs(scaled.diagonal() - np.sign(diagonal)).max(),
            abs(stencil.compute_second_derivative() - step @ scaled @ step) / (step @ step),
        ]
        if not np.max(errors) < _MAX_HESSIAN_ERROR * np.abs(np.linalg.eigvalsh(scaled)).min():
            return None
        return np.asarray((scaled + scaled.T) / 2 / np.outer(units, units))


def _build_generic_direction(dimension: int) -> Floats:
    """Entries of either sign, with distinct magnitudes from 0.5 to 1, so that errors do not cancel along it."""
    rng = np.random.default_rng(0)
    return np.asarray(rng.choice([-1, 1], dimension) * rng.uniform(0.5, 1, dimension))
