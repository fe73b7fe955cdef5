"""Second derivatives along the flattest eigenvectors of a finite-difference Hessian.

Along the axes, the curvature of such a direction is a small difference of large entries, and is lost in their errors.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.objectives.stencil import Stencil, evaluate_stencil

# Of the Hessian scaled to a unit diagonal. Differences along the axes resolve any larger eigenvalue.
_MAX_FLAT_EIGENVALUE = 1e-6
_MIN_FLAT_EIGENVALUE = 1e-12  # It limits the length of the first step.
_MAX_STEP_HALVINGS = 16
_CURVATURE_TOLERANCE = 1e-3  # Between the estimates from one step and from half of it.
_SLOPE_TOLERANCE = 1e-5  # Likewise, as the shift of the maximum in standard errors.


def refine_flat_directions(
    evaluate: Callable[[Floats], Floats], gradient: Floats, hessian: Floats, steps: Floats, max_offsets: Floats
) -> tuple[Floats, Floats]:
    """The gradient and the Hessian, corrected in each flat direction whose curvature can be measured.

    `evaluate` gives the change in the function at each row of offsets, which stay within `max_offsets`. The diagonal
    of `hessian` must be negative, and `steps` are those that gave it.
    """
    units = 1 / np.sqrt(-hessian.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(hessian * np.outer(units, units))
    stencils: dict[int, tuple[float, Stencil]] = {}
    directions = eigenvectors.T * units
    for index in np.flatnonzero(np.abs(eigenvalues) < _MAX_FLAT_EIGENVALUE).tolist():
        # This step would give the same second difference as the steps along the axes.
        step = (steps / units).max() / np.sqrt(max(abs(eigenvalues[index]), _MIN_FLAT_EIGENVALUE))
        step = min(step, 0.5 / np.abs(directions[index] / max_offsets).max())
        if tuned := _find_stable_step(evaluate, directions[index], step):
            stencils[index] = tuned
    if not stencils:
        return gradient, hessian

    slopes, curvatures = directions @ gradient, np.diag(eigenvalues)
    for index, (step, stencil) in stencils.items():
        slopes[index] = stencil.compute_first_derivative(step)
        curvatures[index, index] = stencil.compute_second_derivative(step)
    for i, j in itertools.combinations(stencils, 2):
        a, b = stencils[i][0] / 2, stencils[j][0] / 2
        stencil = evaluate_stencil(evaluate, a * directions[i] + b * directions[j])
        curvatures[i, j] = curvatures[j, i] = stencil.compute_cross_derivative(a, b, curvatures[i, i], curvatures[j, j])
    inverse_directions = eigenvectors / units[:, None]
    return inverse_directions @ slopes, inverse_directions @ curvatures @ inverse_directions.T


def _find_stable_step(
    evaluate: Callable[[Floats], Floats], direction: Floats, step: float
) -> tuple[float, Stencil] | None:
    """Halve `step` until the derivatives stop changing. On a flat ridge they never do.

    A straight line leaves a curved ridge, so the function is a quartic and no parabola. The stencil cancels that term.
    """
    stencil, best, min_slope_error = evaluate_stencil(evaluate, step * direction), None, math.inf
    for _ in range(_MAX_STEP_HALVINGS):
        previous_slope, previous_curvature = (
            stencil.compute_first_derivative(step),
            stencil.compute_second_derivative(step),
        )
        step /= 2
        forward, backward = evaluate(np.outer((step, -step), direction)).tolist()
        stencil = Stencil(forward, backward, stencil.forward, stencil.backward)
        curvature = stencil.compute_second_derivative(step)
        slope_error = math.inf
        if abs(curvature - previous_curvature) < _CURVATURE_TOLERANCE * abs(curvature):
            slope_error = abs(stencil.compute_first_derivative(step) - previous_slope) / math.sqrt(abs(curvature))
        if slope_error < min_slope_error:
            best, min_slope_error = (step, stencil), slope_error
        elif best:  # Rounding errors have overtaken the truncation error.
            break
        if slope_error < _SLOPE_TOLERANCE:
            break
    return best
