"""The trust-region step, against a solution by eigendecomposition."""

import numba
import numpy as np
import pytest
from scipy import optimize

from thetahat.optimize.trust_region import compute_damped_step


@numba.njit
def compute_step(curvature, gradient, radius):
    k = len(gradient)
    step = np.empty(k)
    compute_damped_step(curvature, gradient, radius, np.empty((k, k)), np.empty(k), step, k)
    return step


def solve_secular_equation(curvature, gradient, radius):
    """The exact maximiser of the quadratic model on the sphere of this radius."""
    eigenvalues, eigenvectors = np.linalg.eigh(curvature)
    components = eigenvectors.T @ gradient
    shift = optimize.brentq(
        lambda shift: np.linalg.norm(components / (eigenvalues + shift)) - radius, 1e-9 - eigenvalues[0], 1e9
    )
    return eigenvectors @ (components / (eigenvalues + shift))


@pytest.mark.parametrize("eigenvalues", [[2], [-2], [0.1, 1, 10], [-3, 0, 1, 5], [-1, -2, -3]])
@pytest.mark.parametrize("radius", [1e-3, 0.3])
def test_damped_step_is_optimal_for_its_length(eigenvalues, radius):
    rng = np.random.default_rng(0)
    k = len(eigenvalues)
    rotation = np.linalg.qr(rng.normal(size=(k, k))).Q
    curvature = rotation @ np.diag(eigenvalues) @ rotation.T
    gradient = rotation @ rng.uniform(1, 2, k)
    step = compute_step(curvature, gradient, radius)
    length = np.linalg.norm(step)
    assert 0.8 * radius <= length <= radius
    assert step == pytest.approx(solve_secular_equation(curvature, gradient, length), rel=1e-7)


def test_step_at_saddle_point_follows_negative_curvature():
    step = compute_step(np.diag([2.0, -1.0]), np.zeros(2), 1.0)
    assert abs(step) == pytest.approx([0, 0.5], abs=1e-6)
