"""Closed forms for a typed density's tail probabilities, by pattern matching that always terminates."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import sympy

from thetahat.expressions.parsing.density import Density, Expression
from thetahat.family.typed.evaluation_points import Point, evaluate_at

_MAX_DEGREE = 12
_RATIO_TOLERANCE = 1e-9  # For the ratio of a candidate's derivative to the density, which must be ±1.
_CHI_SQUARED_SHAPES = tuple(sympy.Rational(df, 2) for df in range(1, 9))


class PolynomialTails(NamedTuple):
    """The integrals above and below x, each a polynomial in the distance from its end of the support."""

    upper: Expression
    lower: Expression


class TailCandidate(NamedTuple):
    probability: Expression
    is_upper: bool


class StandardVariable(NamedTuple):
    """A monotone function `u` of x that has a standard distribution."""

    distribution_name: str  # "normal", "cauchy" or "gamma".
    u: Expression
    shape: Expression  # Of the gamma distribution.
    is_increasing: bool


def integrate_polynomial(density: Density) -> PolynomialTails | None:
    """The tails of a polynomial density on a bounded interval, or None for any other density."""
    x, support = density.x, density.support
    if support.is_integer or not (support.lower.is_finite and support.upper.is_finite):
        return None
    if not density.formula.is_polynomial(x):
        return None
    degree = _bound_degree(density.formula, x)
    if degree > _MAX_DEGREE:
        return None

    def integrate_taylor_series(end: Expression, direction: int) -> Expression:
        terms = []
        derivative = density.formula
        for order in range(1, degree + 2):
            terms.append(derivative.xreplace({x: end}) / math.factorial(order) * (direction * (x - end)) ** order)
            derivative = direction * derivative.diff(x)
        return sympy.Add(*terms)

    return PolynomialTails(integrate_taylor_series(support.upper, -1), integrate_taylor_series(support.lower, 1))


def find_tails_by_substitution(density: Density, points: list[Point]) -> Iterator[TailCandidate]:
    """Candidates for a tail: exp(u) for the density ±u'·exp(u), or a power of u.

    Each has the correct derivative at `points`. The caller must verify its constant of integration by quadrature.
    """
    if not _is_smooth(density):
        return
    x, support = density.x, density.support
    for tail in _list_antiderivative_candidates(density):
        ratio = density.formula / tail.diff(x) if tail.has(x) else sympy.S.Zero
        # The ratio may be any function of the parameters alone. It is determined at the end where the tail is 1.
        end_values = [tail.xreplace({x: end}) for end in (support.lower, support.upper) if end.is_finite]
        for normalizer in [sympy.S.One, *(value for value in end_values if value.free_symbols)]:
            if sign := _find_unit_sign(ratio * normalizer, points):
                yield TailCandidate(tail / normalizer, is_upper=sign < 0)


def find_standard_variables(density: Density, points: list[Point]) -> Iterator[StandardVariable]:
    """The changes of variable that turn the density into a standard normal, Cauchy or gamma density at `points`."""
    if not _is_smooth(density):
        return
    for distribution_name, u, shape, standard_density in _list_standard_candidates(density):
        if sign := _find_unit_sign(standard_density * u.diff(density.x) / density.formula, points):
            yield StandardVariable(distribution_name, u, sympy.S.One * shape, is_increasing=sign > 0)


def _is_smooth(density: Density) -> bool:
    return not (density.support.is_integer or density.formula.has(sympy.Abs, sympy.sign))


def _find_unit_sign(ratio: Expression, points: list[Point]) -> int:
    """1 or -1 if `ratio` has that value at all `points`, and otherwise 0."""
    for sign in (1, -1):
        if all(abs(evaluate_at(ratio, point) - sign) < _RATIO_TOLERANCE for point in points):
            return sign
    return 0


def _list_antiderivative_candidates(density: Density) -> Iterator[Expression]:
    """The exponentials and powers that each factor suggests as the antiderivative, up to a constant factor."""
    for factor in sympy.Mul.make_args(density.formula):
        base, exponent = factor.as_base_exp()
        if isinstance(factor, sympy.exp):
            yield from map(sympy.exp, dict.fromkeys([exponent, *sympy.Add.make_args(exponent)]))
        elif exponent.has(density.x):
            yield factor
        else:
            yield base ** (exponent + 1)


def _list_standard_candidates(density: Density) -> Iterator[tuple[str, Expression, Expression, Expression]]:
    """What each factor suggests: a distribution's name, the variable u, the shape, and the standard density at u."""
    x, formula = density.x, density.formula
    for factor in sympy.Mul.make_args(formula):
        base, exponent = factor.as_base_exp()
        if isinstance(factor, sympy.exp) and factor.has(x):
            u = -exponent.as_independent(x, as_Add=True)[1]
            yield "normal", _take_signed_root(2 * u, x), 1, sympy.exp(-u) / sympy.sqrt(2 * sympy.pi)
            shapes = {
                *(call.args[0] for call in formula.atoms(sympy.gamma)),
                *(call.args[0] + 1 for call in formula.atoms(sympy.factorial)),
                *_CHI_SQUARED_SHAPES,
            }
            for shape in shapes:
                yield "gamma", u, shape, u ** (shape - 1) * sympy.exp(-u) / sympy.gamma(shape)
        elif exponent == -1 and base.is_Add:
            constant, x_terms = base.as_independent(x, as_Add=True)
            if constant != 0 and x_terms != 0:
                square = x_terms / constant
                yield "cauchy", _take_signed_root(square, x), 1, 1 / (sympy.pi * (1 + square))


def _take_signed_root(square: Expression, x: Expression) -> Expression:
    """A square root that changes sign with its factors: x - m for (x - m)², and not |x - m|."""
    constant, x_factors = square.as_independent(x, as_Add=False)
    powers = (factor.as_base_exp() for factor in sympy.Mul.make_args(x_factors))
    return sympy.sqrt(constant) * sympy.Mul(*(base ** (exponent / 2) for base, exponent in powers))


def _bound_degree(polynomial: Expression, x: Expression) -> int:
    """An upper bound on the degree, computed without expanding the polynomial."""
    if polynomial == x:
        return 1
    if not polynomial.has(x):
        return 0
    if polynomial.is_Pow:
        return _bound_degree(polynomial.base, x) * int(polynomial.exp)
    degrees = [_bound_degree(arg, x) for arg in polynomial.args]
    return sum(degrees) if polynomial.is_Mul else max(degrees)
