"""Structural operations on SymPy expressions: splitting, masking subexpressions, and collecting terms."""

from collections.abc import Callable, Collection, Iterable
from functools import reduce
from typing import NamedTuple

import sympy
from sympy import S

from thetahat.derivation.algebra.statistics import Expression, is_statistic

# A linear combination, as a map from each function of x to its coefficient. The constant term has the key 1.
Terms = dict[Expression, Expression]

_MAX_EXPANDED_POWER = 8


class Split(NamedTuple):
    """The two parts of a sum or a product, with respect to some symbols."""

    constant: Expression
    dependent: Expression


class Masked(NamedTuple):
    """A formula with dummy symbols in place of subexpressions. `formula.xreplace(originals)` restores them."""

    formula: Expression
    originals: dict[Expression, Expression]


class LinearForm(NamedTuple):
    intercept: Expression
    slope: Expression


def depends_on(formula: Expression, symbols: Iterable[Expression]) -> bool:
    return not formula.free_symbols.isdisjoint(symbols)


def is_finite(formula: Expression) -> bool:
    """Whether `formula` contains no infinite or undefined value."""
    return not formula.has(S.Infinity, S.NegativeInfinity, S.ComplexInfinity, S.NaN, sympy.AccumBounds)


def is_transcendental(node: Expression) -> bool:
    """Whether `node` is a function call or a non-integer power, which rational algebra must treat as an atom."""
    if node.is_Pow:
        return not node.exp.is_Integer
    return bool(node.is_Function) or isinstance(node, sympy.Max | sympy.Min | sympy.Sum | sympy.Integral)


def split_factors(formula: Expression, symbols: Collection[Expression]) -> Split:
    """Return the product of the factors that are free of `symbols`, and the product of the others."""
    factors = sympy.Mul.make_args(formula)
    dependent, constant = sympy.sift(factors, lambda factor: depends_on(factor, symbols), binary=True)
    return Split(sympy.Mul(*constant), sympy.Mul(*dependent))


def split_summands(formula: Expression, symbols: Collection[Expression]) -> Split:
    """Return the sum of the terms that are free of `symbols`, and the sum of the others."""
    terms = sympy.Add.make_args(formula)
    dependent, constant = sympy.sift(terms, lambda term: depends_on(term, symbols), binary=True)
    return Split(sympy.Add(*constant), sympy.Add(*dependent))


def find_outermost(formula: Expression, predicate: Callable[[Expression], bool]) -> list[Expression]:
    """Return the distinct subexpressions that satisfy `predicate` and are not inside another that does."""
    if predicate(formula):
        return [formula]
    return list(dict.fromkeys(node for argument in formula.args for node in find_outermost(argument, predicate)))


def find_statistics(formula: Expression) -> list[Expression]:
    """Return the statistics in `formula` that are not nested in another."""
    return find_outermost(formula, is_statistic)


def mask_subexpressions(formula: Expression, predicate: Callable[[Expression], bool]) -> Masked:
    """Replace the outermost subexpressions that satisfy `predicate` by dummy symbols, which algebra leaves intact."""
    masks = {
        node: sympy.Dummy(positive=True) if node.is_positive else sympy.Dummy(real=True)
        for node in find_outermost(formula, predicate)
    }
    return Masked(formula.xreplace(masks), {mask: node for node, mask in masks.items()})


def mask_statistics(formula: Expression) -> Masked:
    return mask_subexpressions(formula, is_statistic)


def match_linear_form(formula: Expression, statistic: Expression) -> LinearForm | None:
    """Write `formula` as intercept + slope · statistic. Return None if it is not linear in `statistic`."""
    mask = sympy.Dummy(real=True)
    masked = formula.xreplace({statistic: mask})
    slope = masked.diff(mask)
    if depends_on(slope, [mask]):
        return None
    return LinearForm(masked.subs(mask, 0), slope)


def collect_terms(formula: Expression, x: Expression, symbols: Collection[Expression] | None = None) -> Terms:
    """Write `formula` as a linear combination of functions of `x`.

    Products are expanded only where that can move `symbols` into the coefficients; with None, everywhere.
    """
    if not depends_on(formula, [x]):
        return {S.One: formula}
    if formula.is_Add:
        return _merge_terms(item for summand in formula.args for item in collect_terms(summand, x, symbols).items())
    constant, dependent = split_factors(formula, [x])
    if constant != 1:
        return {term: constant * coefficient for term, coefficient in collect_terms(dependent, x, symbols).items()}
    if symbols is not None and not depends_on(formula, symbols) and not formula.has(sympy.KroneckerDelta):
        return {formula: S.One}
    if formula.is_Mul or (formula.is_Pow and formula.exp.is_Integer and 1 < formula.exp <= _MAX_EXPANDED_POWER):
        factors = formula.args if formula.is_Mul else [formula.base] * int(formula.exp)
        collected_factors = (collect_terms(factor, x, symbols) for factor in factors)
        return reduce(lambda left, right: _multiply_terms(left, right, x), collected_factors)
    if isinstance(formula, sympy.exp):
        exponent_terms = collect_terms(formula.exp, x, symbols)
        coefficient = sympy.exp(exponent_terms.pop(S.One, 0))
        return {sympy.exp(sum_terms(exponent_terms)): coefficient}
    if formula.is_Pow and not depends_on(formula.exp, [x]):
        constant, dependent = split_factors(formula.base, [x])
        if constant.is_positive:
            return {dependent**formula.exp: constant**formula.exp}
    if isinstance(formula, sympy.sin | sympy.cos) and formula.args[0].is_Add:
        return collect_terms(sympy.expand_trig(formula), x, symbols)
    return {formula: S.One}


def sum_terms(terms: Terms) -> Expression:
    """The inverse of `collect_terms`."""
    return sympy.Add(*(coefficient * term for term, coefficient in terms.items()))


def is_constant(terms: Terms) -> bool:
    return terms.keys() <= {S.One}


def get_indicator_point(indicator: Expression, x: Expression) -> Expression:
    """Return k for the Kronecker delta of `x` and k, whose arguments may be in either order."""
    return sum(indicator.args) - x


def _multiply_terms(left: Terms, right: Terms, x: Expression) -> Terms:
    products = []
    for left_term, left_coefficient in left.items():
        for right_term, right_coefficient in right.items():
            term = sympy.powsimp(left_term * right_term, combine="exp", deep=False)
            coefficient = left_coefficient * right_coefficient
            for factor in sympy.Mul.make_args(term):
                if isinstance(factor, sympy.KroneckerDelta) and x in factor.args:
                    # g(x) [x = k] equals g(k) [x = k].
                    coefficient *= term.subs(x, get_indicator_point(factor, x))
                    term = factor
                    break
            products.append((term, coefficient))
    return _merge_terms(products)


def _merge_terms(items: Iterable[tuple[Expression, Expression]]) -> Terms:
    """Add the coefficients of equal terms, and drop the terms that cancel."""
    terms: Terms = {}
    for term, coefficient in items:
        terms[term] = terms.get(term, 0) + coefficient
    return {term: coefficient for term, coefficient in terms.items() if coefficient != 0}
