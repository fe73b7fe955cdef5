"""Integration by substitution: changes of variable, read from the density's formula, that reach the integral table."""

import contextlib
from functools import lru_cache
from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.model import SymbolicModel
from thetahat.derivation.algebra.region import Region
from thetahat.derivation.algebra.solving import solve_by_inversion
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import depends_on, is_finite, split_factors, split_summands
from thetahat.derivation.expectations.breakpoints import find_breakpoints
from thetahat.derivation.expectations.integral_table import (
    ClosedForm,
    KernelSum,
    T,
    UnsupportedFormError,
    convert_to_kernels,
    integrate_kernels,
    multiply_kernels,
)


class Substitution(NamedTuple):
    """A monotone change of variable from x to T > 0."""

    x: Expression  # As a function of T.
    is_increasing: bool
    density: KernelSum  # Of T, including the Jacobian.


def integrate_by_substitution(model: SymbolicModel, term: Expression) -> ClosedForm:
    """Return E[term], integrating over the entire support or else on each side of a breakpoint."""
    lower, upper = model.support.lower, model.support.upper
    with contextlib.suppress(UnsupportedFormError):
        return _integrate_over_interval(model, term, lower, upper)
    for point in filter(model.is_interior_point, find_breakpoints(model, model.density.formula * term)):
        with contextlib.suppress(UnsupportedFormError):
            left = _integrate_over_interval(model, term, lower, point)
            right = _integrate_over_interval(model, term, point, upper)
            return ClosedForm(left.formula + right.formula, left.conditions | right.conditions)
    raise UnsupportedFormError


def _integrate_over_interval(
    model: SymbolicModel, term: Expression, lower: Expression, upper: Expression
) -> ClosedForm:
    for substitution in find_substitutions(model, lower, upper):
        with contextlib.suppress(UnsupportedFormError):
            term_kernels = convert_to_kernels(term.xreplace({model.x: substitution.x}), model.region)
            return integrate_kernels(multiply_kernels(term_kernels, substitution.density), model.region)
    raise UnsupportedFormError


@lru_cache(maxsize=64)
def find_substitutions(model: SymbolicModel, lower: Expression, upper: Expression) -> tuple[Substitution, ...]:
    """Return the substitutions under which the density on (`lower`, `upper`) is a sum of kernels."""
    if any(not is_finite(end) and not end.is_infinite for end in (lower, upper)):
        return ()
    x = model.x
    region = model.region.with_range(x, lower, upper)
    substitutions: dict[Expression, Substitution] = {}
    for function in _list_candidate_functions(model):
        end_values = [_take_limit_at_end(function, x, end, region) for end in (lower, upper)]
        direction = region.prove_sign(function.diff(x))
        if not direction or None in end_values:
            continue
        image_lower, image_upper = end_values if direction > 0 else reversed(end_values)
        for bijection, bijection_direction in _list_bijections(region, image_lower, image_upper):
            solutions = solve_by_inversion(function, x, bijection, region)
            if len(solutions) != 1 or solutions[0] in substitutions:
                continue
            (x_of_t,) = solutions
            with contextlib.suppress(UnsupportedFormError):
                jacobian = convert_to_kernels(direction * bijection_direction * x_of_t.diff(T), region)
                density = convert_to_kernels(model.density.formula.xreplace({x: x_of_t}), region)
                is_increasing = direction == bijection_direction
                substitutions[x_of_t] = Substitution(x_of_t, is_increasing, multiply_kernels(density, jacobian))
    return tuple(substitutions.values())


def _list_candidate_functions(model: SymbolicModel) -> list[Expression]:
    """Return x, and the bases and exponents in the density that contain x once, with and without their constants."""
    x = model.x
    candidates = [x]
    for node in sympy.preorder_traversal(model.density.formula):
        if node.is_Pow or isinstance(node, sympy.exp):
            for argument in node.args:
                unshifted = split_summands(argument, [x]).dependent
                unscaled = split_factors(unshifted, [x]).dependent
                candidates += [argument, unshifted, unscaled]
    return [function for function in dict.fromkeys(candidates) if depends_on(function, [x]) and function.count(x) == 1]


def _list_bijections(region: Region, lower: Expression, upper: Expression) -> list[tuple[Expression, int]]:
    """Return maps from T > 0 onto (`lower`, `upper`), each with the sign of its derivative."""
    if is_finite(lower) and is_finite(upper):
        return [((lower + upper * T) / (1 + T), 1), ((upper + lower * T) / (1 + T), -1)]
    if not is_finite(lower) and not is_finite(upper):
        return [(sympy.log(T), 1)]
    end, direction = (lower, 1) if is_finite(lower) else (upper, -1)
    shift = (end + direction * T, direction)
    if region.prove_sign(end) == direction:
        return [(end * (1 + T), direction), shift]
    return [shift]


def _take_limit_at_end(formula: Expression, x: Expression, end: Expression, region: Region) -> Expression | None:
    """Return the limit as x tends to `end` of a formula that contains x once, or None if it is not found."""
    if formula == x:
        return end
    (argument,) = (argument for argument in formula.args if depends_on(argument, [x]))
    argument_limit = _take_limit_at_end(argument, x, end, region)
    if argument_limit is None:
        return None
    if formula.is_Pow and argument == formula.exp:
        return _take_limit_at_end(sympy.exp(argument * sympy.log(formula.base)), x, end, region)
    if formula.is_Pow and (argument_limit == 0 or not is_finite(argument_limit)):
        exponent_sign = region.prove_sign(formula.exp)
        if not exponent_sign:
            return None
        tends_to_zero = exponent_sign > 0 if argument_limit == 0 else exponent_sign < 0
        magnitude = S.Zero if tends_to_zero else S.Infinity
        sign = region.prove_sign(formula)
        return magnitude * sign if sign else None
    if isinstance(formula, sympy.log) and argument_limit == 0:
        return -S.Infinity
    if not is_finite(argument_limit) and (formula.is_Add or formula.is_Mul):
        sign = 1 if formula.is_Add else region.prove_sign(split_factors(formula, [x]).constant)
        return sign * argument_limit if sign else None
    limit = formula.func(*(argument_limit if other == argument else other for other in formula.args))
    return limit if is_finite(limit) or limit in (S.Infinity, -S.Infinity) else None
