"""Construction of a symbolic model from a density and its known and fixed parameters."""

from collections.abc import Collection, Mapping

import sympy
from sympy import S

from thetahat.core.errors import ModelError
from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import is_finite
from thetahat.derivation.worker import IncompleteCallError, call_with_timeout
from thetahat.expressions.parsing.density import Density, Range

_SAMPLE_SIZE_NAMES = ("n", "N", "m", "M", "n_obs")  # The first that no parameter has is used.
_MAX_DENOMINATOR = 1000

FixedValues = Mapping[Expression, Expression]


def build_symbolic_model(
    density: Density, known: Collection[str], fixed: Mapping[str, float], timeout: float
) -> SymbolicModel:
    """Substitute the `fixed` values. Where the formula is undefined at them, take a limit within `timeout` seconds."""
    names = [param.name for param, _ in density.params]
    for name in known:
        if name not in names:
            raise ModelError(f"known names {name!r}, but the parameters are {', '.join(names)}.")
    if set(names) <= {*known, *fixed}:
        raise ModelError("Every parameter is known or fixed, so there is nothing to estimate.")
    values = {param: _convert_to_rational(fixed[param.name]) for param, _ in density.params if param.name in fixed}
    formula = _substitute_in_formula(density, values, timeout)
    ranges = _substitute_in_param_ranges(density, values)
    size_name = next(name for name in _SAMPLE_SIZE_NAMES if name not in names)
    return SymbolicModel(
        Density(formula, density.x, _substitute_in_range(density.support, values), tuple(ranges.items())),
        unknowns=tuple(param for param in ranges if param.name not in known),
        n=sympy.Symbol(size_name, positive=True, integer=True),
    )


def _convert_to_rational(number: float) -> Expression:
    """Prefer a simple fraction that rounds to `number`, such as 1/3 for 0.333..., to its decimal value."""
    decimal = sympy.Rational(repr(number))
    fraction = decimal.limit_denominator(_MAX_DENOMINATOR)
    return fraction if float(fraction) == float(decimal) else decimal


def _substitute_in_formula(density: Density, values: FixedValues, timeout: float) -> Expression:
    # The bound variable of a normalising integral must differ from x.
    formula = density.formula.replace(
        lambda node: isinstance(node, sympy.Integral | sympy.Sum),
        lambda node: node.xreplace({density.x: sympy.Dummy("t", **density.x.assumptions0)}),
    ).xreplace(values)
    if not formula.has(S.ComplexInfinity, S.NaN):
        return formula
    try:
        return call_with_timeout(timeout, _take_limits, density.formula, values)
    except IncompleteCallError as reason:
        raise ModelError(f"The formula is undefined at the fixed values, and its limit is unknown: {reason}.") from None


def _take_limits(formula: Expression, values: FixedValues) -> Expression:
    for param, value in values.items():
        formula = sympy.limit(formula, param, value)
    return formula


def _substitute_in_param_ranges(density: Density, values: FixedValues) -> dict[Expression, Range]:
    """Return the ranges of the parameters that are not fixed."""
    ranges = {param: _substitute_in_range(limits, values) for param, limits in density.params}
    for param, value in values.items():
        fixed_range = ranges.pop(param)
        # With b fixed, b > a becomes an upper bound on a.
        smaller_param = fixed_range.lower
        if smaller_param in ranges and not is_finite(ranges[smaller_param].upper):
            limits = ranges[smaller_param]
            ranges[smaller_param] = Range(
                limits.lower, value, limits.lower_closed, fixed_range.lower_closed, limits.is_integer
            )
    return ranges


def _substitute_in_range(limits: Range, values: FixedValues) -> Range:
    lower, upper = (sympy.sympify(end, strict=True).xreplace(values) for end in (limits.lower, limits.upper))
    if not limits.is_integer:
        return Range(lower, upper, limits.lower_closed, limits.upper_closed)
    # The limits of a sum must be integers that belong to the range.
    if is_finite(lower):
        lower = sympy.ceiling(lower) if limits.lower_closed else sympy.floor(lower) + 1
    if is_finite(upper):
        upper = sympy.floor(upper) if limits.upper_closed else sympy.ceiling(upper) - 1
    return Range(lower, upper, is_finite(lower), is_finite(upper), is_integer=True)
