"""Closed-form solution of equations in one unknown: by inversion, and by the linear and quadratic formulas."""

import sympy
from sympy import S

from thetahat.derivation.algebra.region import Region
from thetahat.derivation.algebra.simplification import measure_complexity, simplify_expression
from thetahat.derivation.algebra.statistics import Expression
from thetahat.derivation.algebra.terms import (
    depends_on,
    find_statistics,
    is_transcendental,
    mask_subexpressions,
    split_factors,
    split_summands,
)

_MAX_COMPLEXITY_TO_SOLVE = 200


def solve_by_inversion(formula: Expression, unknown: Expression, value: Expression, region: Region) -> list[Expression]:
    """Solve `formula` = `value`. Return no solutions unless `unknown` occurs once, inside invertible functions."""
    if formula == unknown:
        return [value]
    dependent_arguments = [argument for argument in formula.args if depends_on(argument, [unknown])]
    if len(dependent_arguments) != 1:
        return []
    (argument,) = dependent_arguments
    if formula.is_Add:
        preimages = [value - split_summands(formula, [unknown]).constant]
    elif formula.is_Mul:
        preimages = [value / split_factors(formula, [unknown]).constant]
    elif isinstance(formula, sympy.log):
        preimages = [sympy.exp(value)]
    elif isinstance(formula, sympy.exp):
        preimages = [sympy.log(value)]
    elif formula.is_Pow and argument == formula.exp:
        preimages = [sympy.log(value) / sympy.log(formula.base)]
    elif formula.is_Pow:
        root = value ** (1 / formula.exp)
        preimages = _list_signed_values(root, argument, region) if formula.exp.is_even else [root]
    elif isinstance(formula, sympy.Abs):
        preimages = _list_signed_values(value, argument, region)
    else:
        return []
    return [solution for preimage in preimages for solution in solve_by_inversion(argument, unknown, preimage, region)]


def _list_signed_values(magnitude: Expression, argument: Expression, region: Region) -> list[Expression]:
    """Return the values that `argument` can take if its absolute value is `magnitude`."""
    proved_sign = region.prove_sign(argument)
    signs = [proved_sign] if proved_sign else [1, -1]
    return [sign * magnitude for sign in signs]


def find_roots(formula: Expression, unknown: Expression, region: Region) -> list[Expression] | None:
    """Return every root if each factor is at most quadratic in one invertible function, and otherwise None."""
    masked, constants = mask_subexpressions(
        formula, lambda node: is_transcendental(node) and not depends_on(node, [unknown])
    )
    if find_statistics(masked) or measure_complexity(masked) > _MAX_COMPLEXITY_TO_SOLVE:
        return None
    numerator, _ = sympy.together(masked).as_numer_denom()
    roots = []
    for factor in sympy.Mul.make_args(sympy.factor(numerator)):
        base = factor.base if factor.is_Pow else factor
        if not depends_on(base, [unknown]) or isinstance(base, sympy.exp):
            continue
        # A sum with a proved sign may still have isolated zeros.
        if base.is_Add or not region.prove_sign(base.xreplace(constants)):
            factor_roots = _find_factor_roots(base, unknown, region)
            if not factor_roots and not region.prove_sign(base.xreplace(constants)):
                return None
            roots += [root.xreplace(constants) for root in factor_roots]
    return list(dict.fromkeys(simplify_expression(root, region) for root in roots if not root.has(S.ComplexInfinity)))


def _find_factor_roots(factor: Expression, unknown: Expression, region: Region) -> list[Expression]:
    """Return the roots of an irreducible factor, or none if it has no supported form."""
    exponent_denominators = [
        power.exp.q for power in factor.atoms(sympy.Pow) if power.base == unknown and power.exp.is_Rational
    ]
    if (degree := sympy.ilcm(1, 1, *exponent_denominators)) > 1:
        # Substituting t^degree clears the fractional powers.
        t = sympy.Dummy(positive=True)
        t_roots = _find_factor_roots(factor.subs(unknown, t**degree), t, region)
        return [root**degree for root in t_roots if region.prove_sign(root) != -1]
    generators = [generator for generator in sympy.Poly(factor).gens if depends_on(generator, [unknown])]
    sine, cosine = sympy.sin(unknown), sympy.cos(unknown)
    if set(generators) == {sine, cosine}:
        a, b = factor.coeff(sine), factor.coeff(cosine)
        if sympy.expand(factor - a * sine - b * cosine) == 0:
            return [sympy.atan2(-b, a), sympy.atan2(b, -a)]
    if len(generators) != 1:
        return []
    (exponent,), polynomial = sympy.Poly(factor, generators[0]).deflate()
    values = _solve_linear_or_quadratic(polynomial)
    variable = generators[0] ** exponent
    if variable == unknown**exponent and exponent % 2 == 0:
        return [sign * value ** (S.One / exponent) for value in values for sign in (1, -1)]
    return [root for value in values for root in solve_by_inversion(variable, unknown, value, region)]


def _solve_linear_or_quadratic(polynomial: sympy.Poly) -> list[Expression]:
    match polynomial.all_coeffs():
        case [a, b]:
            return [sympy.factor(-b / a)]
        case [a, b, c]:
            discriminant_root = sympy.sqrt(sympy.factor_terms(sympy.expand(b**2 - 4 * a * c)))
            return [(-b + discriminant_root) / (2 * a), (-b - discriminant_root) / (2 * a)]
        case _:
            return []
