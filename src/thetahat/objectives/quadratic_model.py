"""A local quadratic model of a noisy function, from finite differences along its principal axes."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import Domain
from thetahat.objectives.stencil import evaluate_stencil

# In noise levels:
_MAX_PREDICTED_CHANGE = 300  # Beyond it, the function is differenced again.
_MAX_PREDICTION_ERROR = 50
_MIN_INITIAL_EIGENVALUE = 10  # It limits the length of a step in a flat direction.
_MIN_AXIS_CURVATURE = 300
_MIN_CURVATURE = 200  # In any direction.

_MAX_STEP_HALVINGS = 12


class Prediction(NamedTuple):
    value: float
    gradient: Floats
    is_resolvable: bool  # Whether the change exceeds the noise, so that new differences could improve on the model.


@dataclass(frozen=True)
class QuadraticModel:
    """The function around `theta`, in the links of the parameters at `indices`."""

    theta: Floats
    indices: list[int]
    value: float
    gradient: Floats
    hessian: Floats
    noise_level: float

    def predict(self, theta: Floats, domains: Sequence[Domain], observed_value: float) -> Prediction | None:
        """The model at `theta`, or None if that is too far away or the model disagrees with `observed_value`."""
        offset = np.zeros(len(theta))
        for index in np.flatnonzero(theta != self.theta).tolist():
            if index not in self.indices:
                return None
            offset[index] = domains[index].link(theta[index]) - domains[index].link(self.theta[index])
        linear_change = float(self.gradient @ offset)
        quadratic_change = float(offset @ self.hessian @ offset) / 2
        value = self.value + linear_change + quadratic_change
        change_in_noise_levels = (abs(linear_change) + abs(quadratic_change)) / self.noise_level
        is_accurate = abs(observed_value - value) < _MAX_PREDICTION_ERROR * self.noise_level
        if not (change_in_noise_levels < _MAX_PREDICTED_CHANGE and is_accurate):
            return None
        return Prediction(value, self.gradient + self.hessian @ offset, change_in_noise_levels > 1)


def fit_quadratic_model(
    initial: QuadraticModel, evaluate: Callable[[Floats], Floats], steps: Floats
) -> QuadraticModel | None:
    """Take differences along the principal axes of `initial`, since noise dominates its flattest directions.

    `evaluate` gives the change in the function at each row of offsets. Returns None unless every direction is concave.
    """
    submatrix = np.ix_(initial.indices, initial.indices)
    scaled_information = -initial.hessian[submatrix] * np.outer(steps, steps)
    if not np.isfinite(scaled_information).all():
        return None
    eigenvalues, eigenvectors = np.linalg.eigh(scaled_information)
    min_eigenvalue = _MIN_INITIAL_EIGENVALUE * initial.noise_level
    step_lengths = np.sqrt(eigenvalues[-1] / np.maximum(eigenvalues, min_eigenvalue))
    basis = eigenvectors.T * steps * step_lengths[:, None]
    derivatives = _differentiate_in_basis(evaluate, basis, initial.noise_level)
    if derivatives is None:
        return None
    gradient, hessian = derivatives
    inverse_basis = np.linalg.inv(basis)
    model = replace(initial, gradient=initial.gradient.copy(), hessian=initial.hessian.copy())
    model.gradient[initial.indices] = inverse_basis @ gradient
    model.hessian[submatrix] = inverse_basis @ hessian @ inverse_basis.T
    return model


def _differentiate_in_basis(
    evaluate: Callable[[Floats], Floats], basis: Floats, noise_level: float
) -> tuple[Floats, Floats] | None:
    """The gradient and the Hessian along the rows of `basis`, or None unless the Hessian is clearly negative definite.

    Each row of `basis` is halved in place until the function is a parabola along it.
    """
    gradient = np.zeros(len(basis))
    hessian = np.zeros((len(basis), len(basis)))
    for i, direction in enumerate(basis):
        for _ in range(_MAX_STEP_HALVINGS):
            stencil = evaluate_stencil(evaluate, direction)
            if stencil.even_residual < stencil.compute_parabola_tolerance(noise_level):
                break
            direction /= 2
        gradient[i] = stencil.compute_first_derivative()
        hessian[i, i] = stencil.compute_second_derivative()
        if not -hessian[i, i] > _MIN_AXIS_CURVATURE * noise_level:
            return None
    for i, j in itertools.combinations(range(len(basis)), 2):
        stencil = evaluate_stencil(evaluate, (basis[i] + basis[j]) / 2)
        hessian[i, j] = hessian[j, i] = stencil.compute_cross_derivative(0.5, 0.5, hessian[i, i], hessian[j, j])
    if not (np.isfinite(hessian).all() and np.linalg.eigvalsh(hessian)[-1] < -_MIN_CURVATURE * noise_level):
        return None
    return gradient, hessian
