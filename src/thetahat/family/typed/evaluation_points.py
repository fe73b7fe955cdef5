"""Test points: typical values of a typed density's parameters and of x, at which its formulas are evaluated."""

import math
from collections.abc import Mapping

import sympy

from thetahat.expressions.parsing.density import Density, Expression, Range

Point = dict[Expression, float]

_DISTANCES = (1.37, 2.61, 0.73, 3.43, 1.91)  # From the end of a half-line, or from 0 on the real line.
_FRACTIONS = (0.37, 0.61, 0.23, 0.79, 0.47)  # Of the width of a bounded range.
_MAX_ATTEMPTS = 15
_MAX_PARAMETER_POINTS = 3
_X_VALUES_PER_POINT = 4


def evaluate_at(expression: Expression, point: Mapping[Expression, float]) -> float:
    """The value of `expression` at `point`, or NaN if it is not a real number."""
    try:
        values = {symbol: sympy.Float(value) for symbol, value in point.items()}
        # SymPy raises at a pole of Γ with a float argument, even in a denominator.
        poles = {call: sympy.zoo for call in expression.atoms(sympy.gamma, sympy.factorial) if _is_pole(call, values)}
        return float(expression.xreplace(values | poles).evalf())
    except (TypeError, ValueError, ArithmeticError):
        return math.nan


def choose_parameter_points(density: Density) -> list[Point]:
    """Up to `_MAX_PARAMETER_POINTS` values of the parameters at which the support is not empty."""
    points = []
    for attempt in range(_MAX_ATTEMPTS):
        # Later attempts permute the magnitudes, in case the parameters have an ordering that their ranges omit.
        stride = 1 + attempt // len(_DISTANCES)
        point: Point = {}
        for index, (symbol, value_range) in enumerate(density.params):
            point[symbol] = _choose_value(value_range, point, attempt + index * stride, is_negative=attempt % 3 == 2)
        lower = evaluate_at(density.support.lower, point)
        upper = evaluate_at(density.support.upper, point)
        if lower < upper and all(map(math.isfinite, point.values())):
            points.append(point)
        if len(points) == _MAX_PARAMETER_POINTS:
            break
    return points


def add_x_values(density: Density, parameter_points: list[Point]) -> list[Point]:
    """Each of `parameter_points`, combined with several values of x in the support."""
    return [
        point | {density.x: _choose_value(density.support, point, index, is_negative=index % 2 == 1)}
        for point in parameter_points
        for index in range(_X_VALUES_PER_POINT)
    ]


def _is_pole(call: Expression, values: Mapping[Expression, Expression]) -> bool:
    """Whether a call of gamma or factorial has an integer argument that is a pole at `values`."""
    min_argument = 1 if isinstance(call, sympy.gamma) else 0
    return bool(call.args[0].is_integer) and float(call.args[0].xreplace(values)) < min_argument


def _choose_value(value_range: Range, point: Point, index: int, is_negative: bool) -> float:
    """The test value number `index` in `value_range`. `is_negative` applies only if the range is the real line."""
    lower = evaluate_at(value_range.lower, point)
    upper = evaluate_at(value_range.upper, point)
    distance = _DISTANCES[index % len(_DISTANCES)] * (2 if value_range.is_integer else 1)
    if math.isfinite(upper - lower):
        value = lower + (upper - lower) * _FRACTIONS[index % len(_FRACTIONS)]
    elif math.isinf(lower) and math.isinf(upper):
        value = -distance if is_negative else distance
    elif math.isinf(upper):
        value = lower + distance
    else:
        value = upper - distance
    return float(round(value)) if value_range.is_integer and math.isfinite(value) else value
