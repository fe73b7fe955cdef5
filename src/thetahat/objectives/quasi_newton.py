"""BFGS updates in place of the Hessians of a finite-difference objective, until a run is close to its end."""

import math
from dataclasses import dataclass

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.objectives.finite_difference import FiniteDifferenceObjective, PointDerivatives
from thetahat.optimize.objective import MAX_ITERATIONS, Objective

# Below this Newton decrement the Hessian is differenced. It exceeds every tolerance of `optimize.convergence`, so only
# a differenced Hessian can verify a maximum.
_MIN_DECREMENT = 2e-6
_MIN_DECREMENT_IN_NOISE_LEVELS = 1e3
_RESOLUTION = 2 * np.finfo(np.float64).eps  # The convergence test also allows for the rounding of each parameter.
_MIN_DECREMENT_FOR_UPDATES = 100  # In multiples of that threshold. Closer in, an update would save no Hessian.
_MAX_CONSECUTIVE_REJECTIONS = 6  # More than the second-order corrections of one step.
_MIN_REJECTED_DROP = 0.1
_EXTRA_UPDATE_COUNT = 10  # The Hessian is differenced again after one update for each parameter, and this many more.
_MIN_EIGENVALUE = 1e-14  # Of the approximation, scaled to a unit diagonal.
_MIN_SECOND_DIFFERENCE = 1e-12  # It gives a curvature to a parameter that has no effect.
_MIN_CURVATURE_RATIO = 0.2  # Powell's damping: one update reduces the curvature along its step by at most this factor.


@dataclass
class _Approximation:
    """The state of one run, in the links of the free parameters."""

    links: Floats  # Of the best point so far.
    value: float
    gradient: Floats
    diagonal: Floats  # The second derivatives along the axes, as last measured.
    information: Floats  # A positive definite approximation of the negative Hessian.
    remaining_update_count: int
    rejection_count: int = 0

    def is_sufficient_at(self, value: float) -> bool:
        """The solver needs no Hessian at a point that is clearly lower than the best."""
        return self.remaining_update_count > 0 or value < self.value - _MIN_REJECTED_DROP


class QuasiNewtonObjective(Objective):
    """For one batch of runs of the solver. An update costs O(k) evaluations, and a Hessian O(k²)."""

    max_iterations = 2 * MAX_ITERATIONS

    def __init__(self, objective: FiniteDifferenceObjective) -> None:
        self.n, self.row_count = objective.n, objective.row_count
        self._objective = objective
        self._indices = objective.free_indices
        self._submatrix = np.ix_(self._indices, self._indices)
        self._max_update_count = len(self._indices) + _EXTRA_UPDATE_COUNT
        self._approximations: dict[int, _Approximation] = {}

    def accumulate_derivatives(self, theta: Floats, active_mask: Numbers, out: Floats) -> None:
        for problem in np.flatnonzero(active_mask).tolist():
            out[0, problem] += self._differentiate(theta[problem], problem).pack()

    def _differentiate(self, theta: Floats, problem: int) -> PointDerivatives:
        value = self._objective.compute_value(theta)
        approximation = self._approximations.get(problem)
        may_approximate = value > -math.inf and (approximation is None or approximation.is_sufficient_at(value))
        if may_approximate and (derivatives := self._approximate(theta, value, problem)):
            return derivatives
        derivatives = self._objective.differentiate(theta, value, problem)
        if np.isfinite(derivatives.pack()).all() and (approximation is None or value > approximation.value):
            self._restart(theta, derivatives, problem)
        return derivatives

    def _approximate(self, theta: Floats, value: float, problem: int) -> PointDerivatives | None:
        """The gradient with the updated approximation, or None where the Hessian must be differenced."""
        previous = self._approximations.get(problem)
        gradient, diagonal = self._objective.estimate_gradient(theta, value, previous.diagonal if previous else None)
        if not np.isfinite(gradient + diagonal).all():
            return None
        links = self._objective.compute_links(theta)
        if previous is None:
            information = self._make_positive_definite(np.diag(diagonal))
            current = _Approximation(links, value, gradient, diagonal, information, self._max_update_count)
        elif value > previous.value:
            # A change of a scale parameter rescales the whole Hessian, which updates of rank 2 would be slow to learn.
            is_concave = (diagonal < 0) & (previous.diagonal < 0)
            scales = np.sqrt(np.divide(diagonal, previous.diagonal, np.ones(len(links)), where=is_concave))
            information = previous.information * np.outer(scales, scales)
            information = _update_bfgs(information, links - previous.links, previous.gradient - gradient)
            current = _Approximation(links, value, gradient, diagonal, information, previous.remaining_update_count - 1)
        else:  # The solver rejects this point, and keeps its previous model.
            current = previous
            current.rejection_count += 1
            if current.rejection_count >= _MAX_CONSECUTIVE_REJECTIONS:
                current.remaining_update_count = 0
        if not self._compute_relative_decrement(theta, value, gradient, current.information) > 1:
            return None
        self._approximations[problem] = current
        derivatives = PointDerivatives(value, np.zeros(len(theta)), np.zeros((len(theta), len(theta))))
        derivatives.gradient[self._indices], derivatives.hessian[self._submatrix] = gradient, -current.information
        return derivatives

    def _restart(self, theta: Floats, derivatives: PointDerivatives, problem: int) -> None:
        """Base the approximation on a differenced Hessian."""
        value, gradient, hessian = derivatives.value, derivatives.gradient[self._indices], derivatives.hessian
        information = self._make_positive_definite(hessian[self._submatrix])
        is_far = self._compute_relative_decrement(theta, value, gradient, information) > _MIN_DECREMENT_FOR_UPDATES
        self._approximations[problem] = _Approximation(
            self._objective.compute_links(theta),
            value,
            gradient,
            hessian.diagonal()[self._indices],
            information,
            self._max_update_count if is_far else 0,
        )

    def _make_positive_definite(self, hessian: Floats) -> Floats:
        """The negative Hessian, with each eigenvalue replaced by its magnitude."""
        scales = np.sqrt(np.maximum(np.abs(hessian.diagonal()), _MIN_SECOND_DIFFERENCE / self._objective.steps**2))
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(hessian / scales / scales[:, None]))
        basis = eigenvectors * scales[:, None]
        return np.asarray(basis * np.maximum(np.abs(eigenvalues), _MIN_EIGENVALUE) @ basis.T)

    def _compute_relative_decrement(self, theta: Floats, value: float, gradient: Floats, information: Floats) -> float:
        """The Newton decrement in multiples of the threshold for a differenced Hessian, or 0 if it is undefined."""
        resolutions = _RESOLUTION * theta[self._indices] / self._objective.compute_inverse_link_derivatives(theta)
        threshold = _MIN_DECREMENT + _MIN_DECREMENT_IN_NOISE_LEVELS * self._objective.noise.get_level(value)
        threshold += float(information.diagonal() @ resolutions**2)
        try:
            return float(gradient @ np.linalg.solve(information, gradient) / threshold)
        except np.linalg.LinAlgError:
            return 0.0


def _update_bfgs(information: Floats, step: Floats, gradient_decrease: Floats) -> Floats:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    predicted_decrease = information @ step
    predicted_curvature, curvature = step @ predicted_decrease, step @ gradient_decrease
    if curvature < _MIN_CURVATURE_RATIO * predicted_curvature:
        weight = (1 - _MIN_CURVATURE_RATIO) * predicted_curvature / (predicted_curvature - curvature)
        gradient_decrease = weight * gradient_decrease + (1 - weight) * predicted_decrease
        curvature = _MIN_CURVATURE_RATIO * predicted_curvature
    return np.asarray(
        information
        + np.outer(gradient_decrease, gradient_decrease / curvature)
        - np.outer(predicted_decrease, predicted_decrease / predicted_curvature)
    )
