"""Deterministic simplification: expansion of logs, and the choice of the least complex of several forms."""

from functools import lru_cache

import sympy

from thetahat.derivation.algebra.region import Region
from thetahat.derivation.algebra.statistics import Expression, is_statistic
from thetahat.derivation.algebra.terms import (
    depends_on,
    find_statistics,
    is_transcendental,
    mask_subexpressions,
    split_factors,
)

_GAMMA_FUNCTIONS = (sympy.gamma, sympy.polygamma)
_NESTED_FRACTION_PENALTY = 5  # Nested fractions are hard to read.

# Limits on the complexity of the formulas that each rewrite is tried on, which bound its running time.
_MAX_COMPLEXITY_TO_FACTOR_RATIONAL = 6000
_MAX_COMPLEXITY_TO_FACTOR = 600
_MAX_COMPLEXITY_TO_EXPAND_GAMMAS = 400
_MAX_COMPLEXITY_TO_EXPAND_FUNCTIONS = 80
_MAX_COMPLEXITY_TO_EXPAND_PRODUCTS = 60


def measure_complexity(formula: Expression) -> int:
    """Return roughly the number of symbols and operators in the printed formula."""
    if is_statistic(formula):
        operator_count = 0 if formula.function_name == "mean" else 1
        return measure_complexity(formula.term) + operator_count
    if formula.is_Atom:
        return 0 if formula == -1 else 1
    if formula.is_Pow and formula.exp == -1:
        denominator = formula.base
        is_nested = denominator.is_Add and any(sympy.denom(term).free_symbols for term in denominator.args)
        return measure_complexity(denominator) + (_NESTED_FRACTION_PENALTY if is_nested else 0)
    operator_count = 0 if formula.is_Mul else 1
    return sum(map(measure_complexity, formula.args)) + operator_count


def take_log(formula: Expression, region: Region) -> Expression:
    """Return the log of a positive formula as a sum. Only factors whose sign is proved get their own terms."""
    if isinstance(formula, sympy.exp):
        return expand_logs(formula.exp, region)
    if formula.is_Pow:
        base, exponent = formula.args
        if exponent.is_even and region.prove_sign(base) != 1:
            base = -base if region.prove_sign(base) == -1 else abs(base)
        return expand_logs(exponent, region) * take_log(base, region)
    if formula.is_Rational and formula.q != 1:
        return sympy.log(formula.p) - sympy.log(formula.q)
    if formula.is_Mul:
        signs = {factor: region.prove_sign(factor) for factor in formula.args}
        magnitudes = [_remove_sign(factor, sign) for factor, sign in signs.items() if sign and factor != -1]
        remainder = sympy.Mul(*(sign if sign else factor for factor, sign in signs.items()))
        # Recurse only if the product was split or rewritten.
        if magnitudes and (remainder != 1 or magnitudes != [formula]):
            return sympy.Add(*(take_log(factor, region) for factor in magnitudes)) + take_log(remainder, region)
    x = region.sample.x
    if formula.is_Add and depends_on(formula, [x]):
        masked, atoms = mask_subexpressions(formula, is_transcendental)
        constant, dependent = split_factors(sympy.factor(masked).xreplace(atoms), [x])
        if constant.free_symbols and dependent.free_symbols == {x} and region.prove_sign(constant):
            return take_log(constant * dependent, region)
    return sympy.log(formula)


def _remove_sign(factor: Expression, sign: int) -> Expression:
    """Return the absolute value of a factor whose sign is `sign`."""
    if sign < 0 and factor.is_Pow:
        return (-factor.base) ** factor.exp
    return sign * factor


def expand_logs(formula: Expression, region: Region) -> Expression:
    return formula.replace(sympy.log, lambda argument: take_log(argument, region))


def expand_products(formula: Expression) -> Expression:
    """Distribute products over sums, except inside function arguments and denominators."""
    masked, atoms = mask_subexpressions(
        formula, lambda node: is_transcendental(node) or (node.is_Pow and node.base.is_Add and node.exp < 0)
    )
    return sympy.expand(masked).xreplace(atoms)


@lru_cache(maxsize=4096)
def simplify_expression(formula: Expression, region: Region) -> Expression:
    """Return the least complex of a few forms that equal `formula` in `region`."""
    if formula.is_Atom or is_statistic(formula):
        return formula
    masked, atoms = mask_subexpressions(formula, is_transcendental)
    formula = masked.xreplace({mask: _simplify_atom(atom, region) for mask, atom in atoms.items()})
    max_complexity = _MAX_COMPLEXITY_TO_FACTOR if atoms else _MAX_COMPLEXITY_TO_FACTOR_RATIONAL
    if measure_complexity(formula) > max_complexity:
        return formula
    simplest = _normalize_signs(min(_list_equivalent_forms(formula, region), key=measure_complexity), region)
    complexity = measure_complexity(simplest)
    if complexity >= _MAX_COMPLEXITY_TO_EXPAND_PRODUCTS:
        return simplest
    expanded = expand_products(simplest)
    # A product is more informative than a sum that is only slightly shorter.
    margin = 1 if simplest.is_Mul else 0
    return expanded if measure_complexity(expanded) < complexity - margin else simplest


def _list_equivalent_forms(formula: Expression, region: Region) -> list[Expression]:
    masked, atoms = mask_subexpressions(formula, is_transcendental)
    forms = [sympy.factor(masked).xreplace(atoms), formula]
    if any(not is_statistic(atom) for atom in atoms.values()):
        cancelled = _cancel_related_functions(formula, region)
        if cancelled is not None:
            forms.append(cancelled)
    products = [form for form in forms if form.is_Mul and not find_statistics(form)]
    return forms + [sympy.powsimp(product, combine="exp") for product in products]


def _cancel_related_functions(formula: Expression, region: Region) -> Expression | None:
    """Expand functions so that related ones, such as Γ(a + 1) and Γ(a), cancel. Return None if too complex."""
    masked, opaque_nodes = mask_subexpressions(formula, _is_opaque)
    masked = masked.replace(lambda node: isinstance(node, _GAMMA_FUNCTIONS), sympy.expand_func)
    has_gammas = masked.has(*_GAMMA_FUNCTIONS)
    max_complexity = _MAX_COMPLEXITY_TO_EXPAND_GAMMAS if has_gammas else _MAX_COMPLEXITY_TO_EXPAND_FUNCTIONS
    if measure_complexity(masked) >= max_complexity:
        return None
    factored = sympy.factor(sympy.expand_log(masked))
    combined = sympy.powsimp(factored, combine="exp", deep=factored.has(sympy.exp))
    simplified = combined.replace(sympy.exp, lambda exponent: sympy.exp(simplify_expression(exponent, region)))
    return simplified.xreplace(opaque_nodes)


def _is_opaque(node: Expression) -> bool:
    """Whether simplification must leave the arguments of `node` unchanged."""
    return is_statistic(node) or isinstance(node, sympy.Sum | sympy.Integral | sympy.Piecewise | sympy.Subs)


def _simplify_atom(atom: Expression, region: Region) -> Expression:
    """Simplify the arguments of a transcendental atom, and resolve Abs, Max and Min where a sign is proved."""
    if _is_opaque(atom) or atom.is_number:
        return atom
    arguments = [min(argument, simplify_expression(argument, region), key=measure_complexity) for argument in atom.args]
    if isinstance(atom, sympy.Abs) and (sign := region.prove_sign(arguments[0])):
        return sign * arguments[0]
    if isinstance(atom, sympy.Max | sympy.Min) and len(arguments) == 2:
        sign = region.prove_sign(arguments[0] - arguments[1])
        if sign is not None:
            larger, smaller = arguments if sign > 0 else reversed(arguments)
            return larger if isinstance(atom, sympy.Max) else smaller
    return atom.func(*arguments)


def _normalize_signs(formula: Expression, region: Region) -> Expression:
    """Negate the negative sums in a product (1 - p for p - 1), and absorb a leading minus sign into a sum."""
    if not formula.is_Mul:
        return formula
    powers = [factor.as_base_exp() for factor in formula.args]
    sum_signs = {base: region.prove_sign(base) for base, exponent in powers if base.is_Add and exponent.is_Integer}
    negated_bases = [base for base, sign in sum_signs.items() if sign == -1]
    odd_power_bases = [base for base, exponent in powers if base in sum_signs and exponent.is_odd]
    minus_count = sum(base in odd_power_bases for base in negated_bases)
    if formula.as_coeff_Mul()[0] < 0:
        minus_count += 1
    if minus_count % 2:
        indefinite_bases = [base for base in odd_power_bases if sum_signs[base] is None]
        negated_bases += indefinite_bases[:1]
    factors = []
    for base, exponent in powers:
        if base in negated_bases:
            factors += [(-1) ** exponent, (-base) ** exponent]
        else:
            factors.append(base**exponent)
    return sympy.Mul(*factors)
