"""The convergence test: a stable, negative definite Hessian and a vanishing Newton step.

A small improvement is not sufficient. Towards a supremum on the boundary the improvement vanishes but the step does
not. On a flat ridge the step vanishes too, but so does the Hessian's determinant.
"""

import math

from thetahat.compiler.jit import compile_inlined
from thetahat.core.arrays import Floats
from thetahat.optimize.coordinates import RIDGE_FOLLOWER, compute_jacobian, sum_ridge_components
from thetahat.optimize.state import DECREMENT, GRADIENT, LOG_DETERMINANT, MATRIX, POINT, SE, STEP, VALUE, WORKSPACE
from thetahat.optimize.trust_region import solve_cholesky

_EPSILON = 2.0**-52
_MIN_PIVOT = 1e-14  # A smaller relative pivot means that the Hessian is numerically singular.

# The decrement, gradient·step for the Newton step, is twice the predicted improvement.
_MAX_DECREMENT = 1e-6
_MAX_DECREMENT_PER_OBSERVATION = 1e-12
_MAX_STEP = 1e-4
# Rounding noise in the derivatives stops the decrement from contracting. These tolerances then apply.
_NOISE_CONTRACTION_RATIO = 0.25
_MAX_NOISY_DECREMENT = 1e-7
_MAX_NOISY_STEP = 1e-2
_MAX_ROUNDING_DECREMENT = 0.05  # Beyond this, the floating-point grid is too coarse to resolve the maximum.
_EXACT_DECREMENT_PER_OBSERVATION = 1e-26  # Below this, the Newton step is only rounding error.

_MAX_VARIANCE = 1e7  # A coordinate with a larger variance is a flat direction.
# An ill-conditioned Hessian must also have a stable determinant between iterates.
_ILL_CONDITIONED_VARIANCE = 1e3  # For one observation.
_ILL_CONDITIONED_PIVOT = 1e-3
_MAX_LOG_DETERMINANT_CHANGE = 0.02


@compile_inlined
def check_convergence(state: Floats, coordinates: Floats, n: float, min_pivot: float) -> bool:
    """Whether POINT is a strict local maximum, given the Newton step in STEP and the Cholesky factor's `min_pivot`.

    If so, store the standard errors, the correlation matrix and the value predicted after that final step.
    """
    k = len(coordinates)
    scalars = state[0]
    previous_decrement = scalars[DECREMENT]
    previous_log_determinant = scalars[LOG_DETERMINANT]
    scalars[DECREMENT] = scalars[LOG_DETERMINANT] = math.inf
    if min_pivot < _MIN_PIVOT:
        return False

    # The Newton step must vanish, to within the floating-point resolution of each parameter.
    factor = state[MATRIX + k :]
    decrement = log_determinant = rounding_decrement = max_step = 0.0
    for i in range(k):
        decrement += state[GRADIENT, i] * state[STEP, i]
        log_determinant += 2.0 * math.log(factor[i, i])
        resolution = _EPSILON * abs(state[POINT, i]) / compute_jacobian(state, coordinates, i)
        rounding_decrement += state[MATRIX + i, i] * resolution * resolution
        max_step = max(max_step, abs(state[STEP, i]) - resolution)
    scalars[DECREMENT] = decrement
    scalars[LOG_DETERMINANT] = log_determinant
    tolerance = min(_MAX_DECREMENT, _MAX_DECREMENT_PER_OBSERVATION * n) + rounding_decrement
    is_within_tolerance = decrement < tolerance and max_step < _MAX_STEP
    is_at_noise_floor = (
        _NOISE_CONTRACTION_RATIO * previous_decrement < decrement < _MAX_NOISY_DECREMENT + rounding_decrement
        and max_step < _MAX_NOISY_STEP
    )
    if not ((is_within_tolerance or is_at_noise_floor) and rounding_decrement < _MAX_ROUNDING_DECREMENT):
        return False

    # No direction may be flat, or becoming flat.
    covariances = state[WORKSPACE]
    max_variance = 0.0
    for i in range(k):
        _compute_covariance_column(state, coordinates, i)
        state[SE, i] = math.sqrt(sum_ridge_components(covariances, coordinates, i))
        max_variance = max(max_variance, state[SE, i] ** 2)
    is_ill_conditioned = max_variance * n > _ILL_CONDITIONED_VARIANCE or min_pivot < _ILL_CONDITIONED_PIVOT
    if max_variance > _MAX_VARIANCE:
        return False
    if is_ill_conditioned and not abs(log_determinant - previous_log_determinant) < _MAX_LOG_DETERMINANT_CHANGE:
        return False

    # Store the correlations, and convert the standard errors to the parameters' units.
    for i in range(k):
        _compute_covariance_column(state, coordinates, i)
        for j in range(k):
            state[MATRIX + i, j] = sum_ridge_components(covariances, coordinates, j) / state[SE, i] / state[SE, j]
    for i in range(k):
        state[SE, i] *= compute_jacobian(state, coordinates, i)
        # A closed-form initial point is exact, and must not be perturbed by rounding error.
        if decrement < _EXACT_DECREMENT_PER_OBSERVATION * n:
            state[STEP, i] = 0.0
    scalars[VALUE] += 0.5 * decrement
    return True


@compile_inlined
def _compute_covariance_column(state: Floats, coordinates: Floats, i: int) -> None:
    """Write the covariances of parameter i with each coordinate to the WORKSPACE row."""
    k = len(coordinates)
    column = state[WORKSPACE]
    for j in range(k):
        column[j] = 1.0 if j == i or coordinates[j, RIDGE_FOLLOWER] == i else 0.0
    solve_cholesky(state[MATRIX + k :], column, column, k)
