"""Transforms between a parameter and the unconstrained coordinate in which the solver steps.

The coordinate is the log of the distance to a single bound, the logit between two bounds, and an inverse hyperbolic
sine on the real line: linear within `linear_range` of `origin` and logarithmic beyond. These coordinates are
scale-invariant, and they straighten a ridge along which parameters grow as powers of each other.
The solver stores the parameter and never the coordinate, so no precision is lost in a round trip.
"""

import math

from thetahat.compiler.jit import compile_inlined

ParameterTransform = tuple[float, float, float, float, float]  # lower, upper, origin, unit, linear_range

# Between these, a sum of squares has neither underflowed nor overflowed.
_MIN_SUM_OF_SQUARES = 1e-290
_MAX_SUM_OF_SQUARES = 1e290


@compile_inlined
def compute_derivatives(value: float, transform: ParameterTransform) -> tuple[float, float]:
    """The Jacobian d(parameter)/d(coordinate) at `value`, and the derivative of its log in the coordinate."""
    lower, upper, origin, unit, linear_range = transform
    if lower > -math.inf and upper < math.inf:
        lower_distance = value - lower
        upper_distance = upper - value
        return lower_distance * (upper_distance / (upper - lower)), (upper_distance - lower_distance) / (upper - lower)
    if lower > -math.inf:
        return value - lower, 1.0
    if upper < math.inf:
        return upper - value, -1.0
    scaled_cosh = _hypot(linear_range, value - origin)
    return unit / linear_range * scaled_cosh, unit / linear_range * (value - origin) / scaled_cosh


@compile_inlined
def apply_step(value: float, step: float, transform: ParameterTransform) -> float:
    """The parameter's new value after its coordinate increases by `step`."""
    lower, upper, origin, unit, linear_range = transform
    if step == 0.0:
        return value
    if lower > -math.inf and upper < math.inf:
        lower_weight = (value - lower) * math.exp(step)
        upper_weight = upper - value
        # Measuring from the nearer bound preserves precision.
        if lower_weight < upper_weight:
            return lower + (upper - lower) * (lower_weight / (lower_weight + upper_weight))
        return upper - (upper - lower) * (upper_weight / (lower_weight + upper_weight))
    if lower > -math.inf:
        return lower + (value - lower) * math.exp(step)
    if upper < math.inf:
        return upper - (upper - value) * math.exp(-step)
    step *= unit / linear_range
    if abs(step) > 1.0:
        return origin + linear_range * math.sinh(math.asinh((value - origin) / linear_range) + step)
    # The addition formula for sinh, with cosh(step) - 1 and sinh(step) written in terms of expm1(step).
    offset = value - origin
    growth = math.expm1(step)
    return value + 0.5 * growth / (1.0 + growth) * (offset * growth + _hypot(linear_range, offset) * (2.0 + growth))


@compile_inlined
def _hypot(a: float, b: float) -> float:
    """`math.hypot`, without the library call where the direct formula is safe."""
    sum_of_squares = a * a + b * b
    if _MIN_SUM_OF_SQUARES < sum_of_squares < _MAX_SUM_OF_SQUARES:
        return math.sqrt(sum_of_squares)
    return math.hypot(a, b)
