"""The free parameters, and the chain rule from the objective's links to the solver's coordinates.

Compiled functions take `coordinates` as a matrix with one row per free parameter, and `i` and `j` index its rows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thetahat.compiler.jit import compile_inlined
from thetahat.core.arrays import Floats
from thetahat.optimize import transforms
from thetahat.optimize.state import ORIGIN, POINT, STEP, UNIT

# A dimensionless parameter is often a logarithm already, so its ridges are straight only on a linear scale.
_DIMENSIONLESS_LINEAR_RANGE = 100.0


class Coordinate(NamedTuple):
    """A free parameter."""

    theta_index: int
    lower: float  # The bounds in this problem.
    upper: float
    link_lower: float  # The bounds of the domain, which determine the link of the objective's derivatives.
    link_upper: float
    min_unit: float  # For an unbounded parameter: 1 if it is dimensionless, and 0 if it has the data's units.
    # The objective's derivative in this parameter may be directional, and move a second parameter along a ridge.
    ridge_follower: int = -1  # That parameter's index among the coordinates if it is free, or else -1.
    fixed_ridge_follower: int = -1  # Its index in theta if it is fixed, or else -1.


# The columns of packed coordinates.
THETA_INDEX, LOWER, UPPER, LINK_LOWER, LINK_UPPER, MIN_UNIT, RIDGE_FOLLOWER, FIXED_RIDGE_FOLLOWER = range(8)


def pack_coordinates(coordinates: Sequence[Coordinate]) -> Floats:
    return np.array(coordinates, np.float64).reshape(len(coordinates), len(Coordinate._fields))


@compile_inlined
def compute_link_derivatives(state: Floats, coordinates: Floats, i: int, value: float) -> tuple[float, float]:
    """The Jacobian d(link)/d(coordinate) at the parameter's `value`, and the derivative of its log."""
    lower, upper = coordinates[i, LOWER], coordinates[i, UPPER]
    if lower == coordinates[i, LINK_LOWER] and upper == coordinates[i, LINK_UPPER]:
        if lower == -upper == -math.inf:  # The link is the identity.
            return transforms.compute_derivatives(value, _get_transform(state, coordinates, i))
        return 1.0, 0.0  # The link is the coordinate.
    jacobian, log_derivative = transforms.compute_derivatives(value, _get_transform(state, coordinates, i))
    link = (coordinates[i, LINK_LOWER], coordinates[i, LINK_UPPER], value, 1.0, 1.0)
    link_jacobian, link_log_derivative = transforms.compute_derivatives(value, link)
    return jacobian / link_jacobian, log_derivative - jacobian / link_jacobian * link_log_derivative


@compile_inlined
def sum_ridge_components(vector: Floats, coordinates: Floats, i: int) -> float:
    """The total change in parameter i along `vector`: its component, plus those of the coordinates that it follows."""
    total = vector[i]
    for j in range(len(coordinates)):
        if coordinates[j, RIDGE_FOLLOWER] == i:
            total += vector[j]
    return float(total)


@compile_inlined
def get_gradient_entry(coordinates: Floats, derivatives: Floats, i: int) -> float:
    """The first derivative in link i, without the contribution of a fixed ridge follower."""
    index = int(coordinates[i, THETA_INDEX])
    follower = int(coordinates[i, FIXED_RIDGE_FOLLOWER])
    return float(derivatives[1 + index] - (derivatives[1 + follower] if follower >= 0 else 0.0))


@compile_inlined
def get_hessian_entry(coordinates: Floats, parameter_count: int, derivatives: Floats, i: int, j: int) -> float:
    """The second derivative in links i and j, without the contributions of fixed ridge followers."""
    row, column = int(coordinates[i, THETA_INDEX]), int(coordinates[j, THETA_INDEX])
    row_follower = int(coordinates[i, FIXED_RIDGE_FOLLOWER])
    column_follower = int(coordinates[j, FIXED_RIDGE_FOLLOWER])
    total = get_packed_entry(parameter_count, derivatives, row, column)
    if row_follower >= 0:
        total -= get_packed_entry(parameter_count, derivatives, row_follower, column)
    if column_follower >= 0:
        total -= get_packed_entry(parameter_count, derivatives, row, column_follower)
        total += (
            get_packed_entry(parameter_count, derivatives, row_follower, column_follower) if row_follower >= 0 else 0.0
        )
    return total


@compile_inlined
def get_packed_entry(parameter_count: int, derivatives: Floats, row: int, column: int) -> float:
    """An entry of the symmetric Hessian, whose lower triangle follows the value and the gradient."""
    low, high = min(row, column), max(row, column)
    return float(derivatives[1 + parameter_count + (high * (high + 1) >> 1) + low])


@compile_inlined
def write_trial_point(state: Floats, coordinates: Floats, theta: Floats) -> None:
    """Set the free parameters of `theta` to the state's POINT moved by its STEP."""
    for i in range(len(coordinates)):
        step = sum_ridge_components(state[STEP], coordinates, i)
        transform = _get_transform(state, coordinates, i)
        theta[int(coordinates[i, THETA_INDEX])] = transforms.apply_step(state[POINT, i], step, transform)


@compile_inlined
def compute_jacobian(state: Floats, coordinates: Floats, i: int) -> float:
    """d(parameter)/d(coordinate) at the state's POINT."""
    return transforms.compute_derivatives(state[POINT, i], _get_transform(state, coordinates, i))[0]


@compile_inlined
def _get_transform(state: Floats, coordinates: Floats, i: int) -> transforms.ParameterTransform:
    linear_range = state[UNIT, i] * (_DIMENSIONLESS_LINEAR_RANGE if coordinates[i, MIN_UNIT] else 1.0)
    return coordinates[i, LOWER], coordinates[i, UPPER], state[ORIGIN, i], state[UNIT, i], linear_range
