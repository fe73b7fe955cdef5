"""The trust-region subproblem: maximise gradient·step - step·curvature·step / 2 subject to |step| <= radius.

`curvature` is the negative Hessian, and may be indefinite. Only the first `k` rows and columns of each array are used.
"""

import math

from thetahat.compiler.jit import compile_helper, compile_inlined
from thetahat.core.arrays import Floats

_MIN_SHIFT = 1e-290  # Keeps the bracket positive when the gradient is zero.
_MIN_RELATIVE_SHIFT = 1e-12  # The bracket's lower end, relative to |gradient| / radius.
_DOMINANCE_MARGIN = 1.001  # Makes the shifted matrix strictly diagonally dominant at the bracket's upper end.
_MAX_BISECTIONS = 50
_MIN_RADIUS_FRACTION = 0.8  # A step between this fraction of the radius and the radius ends the bisection.


@compile_inlined
def factorize_cholesky(curvature: Floats, shift: float, factor: Floats, k: int) -> float:
    """Write the lower Cholesky factor of curvature + shift·I to `factor`.

    Returns the smallest ratio of a pivot to its diagonal entry, or 0 if the matrix is not positive definite.
    """
    min_pivot = 1.0
    for i in range(k):
        for j in range(i + 1):
            entry = curvature[i, j] + (shift if i == j else 0.0)
            for inner in range(j):
                entry -= factor[i, inner] * factor[j, inner]
            if i > j:
                factor[i, j] = entry / factor[j, j]
            elif entry > 0.0:
                factor[i, i] = math.sqrt(entry)
                min_pivot = min(min_pivot, entry / (curvature[i, i] + shift))
            else:
                return 0.0
    return min_pivot


@compile_inlined
def solve_cholesky(factor: Floats, right_side: Floats, out: Floats, k: int) -> float:
    """Solve factor·factorᵀ·out = right_side, and return the norm of `out`, which may alias `right_side`."""
    for i in range(k):
        entry = right_side[i]
        for j in range(i):
            entry -= factor[i, j] * out[j]
        out[i] = entry / factor[i, i]
    squared_norm = 0.0
    for i in range(k - 1, -1, -1):
        for j in range(i + 1, k):
            out[i] -= factor[j, i] * out[j]
        out[i] /= factor[i, i]
        squared_norm += out[i] * out[i]
    return math.sqrt(squared_norm)


@compile_helper
def compute_damped_step(
    curvature: Floats, gradient: Floats, radius: float, factor: Floats, workspace: Floats, step: Floats, k: int
) -> None:
    """Write the Levenberg-Marquardt step (curvature + shift·I)⁻¹·gradient to `step`.

    Geometric bisection finds a shift that puts the step near the boundary. `factor` and `workspace` are overwritten.
    """
    upper_shift = _MIN_SHIFT
    for i in range(k):
        upper_shift += abs(gradient[i]) / radius
    lower_shift = _MIN_RELATIVE_SHIFT * upper_shift
    for i in range(k):
        for j in range(k):
            upper_shift += _DOMINANCE_MARGIN * abs(curvature[i, j])
    for _ in range(_MAX_BISECTIONS):
        shift = math.sqrt(upper_shift) * math.sqrt(lower_shift)
        if factorize_cholesky(curvature, shift, factor, k):
            step_length = solve_cholesky(factor, gradient, step, k)
        else:
            step_length = math.inf
        if not step_length <= radius:
            lower_shift = shift
        elif step_length < _MIN_RADIUS_FRACTION * radius:
            upper_shift = shift
        else:
            return

    # The "hard case": the gradient is orthogonal to the eigenvector of the smallest eigenvalue, as at a saddle point.
    # One inverse iteration from an arbitrary vector finds that eigenvector.
    factorize_cholesky(curvature, upper_shift, factor, k)
    solve_cholesky(factor, gradient, step, k)
    for i in range(k):
        workspace[i] = upper_shift * math.sin(i + 1.0)
    eigenvector_norm = solve_cholesky(factor, workspace, workspace, k)
    for i in range(k):
        step[i] += 0.5 * radius * workspace[i] / eigenvector_norm
