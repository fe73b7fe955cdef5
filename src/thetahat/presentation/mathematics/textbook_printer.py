"""The textbook conventions that the Unicode and LaTeX printers share, where SymPy's defaults differ.

A statistic is an expression such as a sum over the sample. It has a `function_name`, a `term` and a `variable`.
"""

from typing import Any, NamedTuple

import sympy
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.printer import Printer

Expression = Any

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega"
)
GREEK_LETTERS = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστυφχψω", strict=True))


class FractionFactors(NamedTuple):
    numerator: list[Expression]
    denominator: list[Expression]


class TextbookPrinter(Printer):  # type: ignore[misc]
    """A mixin that must precede a SymPy printer in a class's bases."""

    def __init__(self) -> None:
        super().__init__()
        self._indexed_variables: list[Expression] = []  # Those of the enclosing statistics, printed with subscript i.

    def _as_ordered_terms(self, expression: Expression, order: str | None = None) -> list[Expression]:
        """Put a term without a minus sign first."""
        terms = expression.as_ordered_terms()
        first = next((term for term in terms if not term.could_extract_minus_sign()), terms[0])
        return [first, *(term for term in terms if term is not first)]

    def _print_Add(self, expression: Expression, order: str | None = None) -> str:
        fraction = _extract_common_denominator(expression)
        return str(self._print_Mul(fraction) if fraction else super()._print_Add(expression))

    def _print_KroneckerDelta(self, expression: Expression) -> str:
        """Print an Iverson bracket, with a number on the right-hand side."""
        operands = sorted(expression.args, key=lambda operand: operand.is_number)
        return f"[{' = '.join(map(self._print, operands))}]"

    def _format_indexed_term(self, statistic: Expression) -> str:
        """Format a statistic's term, with xᵢ for x."""
        self._indexed_variables.append(statistic.variable)
        text = self._print(statistic.term)
        self._indexed_variables.pop()
        return str(text)

    def _format_negated_product(self, product: Expression) -> str | None:
        """Format what follows a product's minus sign, or return None if its coefficient is not negative."""
        coefficient, *factors = product.args
        if not (coefficient.is_Number and coefficient < 0):
            return None
        negated = -product if coefficient != -1 else sympy.Mul(*factors)
        return str(self.parenthesize(negated, PRECEDENCE["Add"]))


def put_data_first(difference: Expression) -> Expression:
    """Rewrite θ - x as x - θ, for use where the sign does not matter."""
    return -difference if any(str(term) == "-x" for term in difference.args) else difference


def is_sample_sum_or_product(expression: Expression) -> bool:
    return getattr(expression, "function_name", None) in ("sum", "prod")


def capitalize_random_variable(term: Any) -> Any:
    """Replace the symbol x by X."""
    for symbol in getattr(term, "free_symbols", ()):
        if symbol.name == "x":
            return term.xreplace({symbol: sympy.Symbol("X")})
    return term


def split_fraction(product: Expression) -> FractionFactors:
    """Split a product into a numerator and a denominator, giving 1/√(2π) where SymPy has √2/(2√π)."""
    coefficient, remainder = product.as_coeff_Mul(rational=True)
    factors = [remainder] if remainder.is_Add else remainder.as_ordered_factors()
    numerator, denominator = [], []
    for factor in factors:
        base, exponent = factor.as_base_exp() if factor.is_Pow else (factor, sympy.S.One)
        if exponent == sympy.S.Half and base.is_Integer and coefficient.q % base == 0:  # √k/k is 1/√k.
            coefficient *= base
            denominator.append(factor)
        elif exponent.could_extract_minus_sign() and not exponent.is_Add:
            denominator.append(base**-exponent)
        else:
            numerator.append(factor)
    numerator, denominator = _combine_roots(numerator, denominator)
    return FractionFactors(_order_factors(coefficient.p, numerator), _order_factors(coefficient.q, denominator))


def _extract_common_denominator(expression: Expression) -> Expression | None:
    """Rewrite n/2 - 1/2 as (n - 1)/2, or return None unless all terms have the same integer denominator."""
    denominator, *other_denominators = {sympy.denom(term) for term in expression.args}
    if other_denominators or not denominator.is_Integer or denominator == 1:
        return None
    return sympy.Mul(1 / denominator, denominator * expression, evaluate=False)


def _order_factors(coefficient: int, factors: list[Expression]) -> list[Expression]:
    """Put the coefficient first, unless it is 1, and sums and products over the sample last."""
    ordered_factors = sorted(factors, key=is_sample_sum_or_product)
    return ordered_factors if coefficient == 1 else [sympy.Integer(coefficient), *ordered_factors]


def _combine_roots(numerator: list[Expression], denominator: list[Expression]) -> FractionFactors:
    """Merge several roots of one degree into a single root. It is in the numerator if any of them was."""
    roots = [
        factor for factor in numerator + denominator if factor.is_Pow and factor.exp.is_Rational and factor.exp.p == 1
    ]
    if len(roots) < 2 or len({root.exp for root in roots}) > 1:
        return FractionFactors(numerator, denominator)
    is_in_numerator = bool(set(roots) & set(numerator))
    sign = 1 if is_in_numerator else -1
    radicand = sympy.Mul(*(root.base ** (sign if root in numerator else -sign) for root in roots))
    combined_root = sympy.Pow(radicand, roots[0].exp, evaluate=False)
    numerator = [factor for factor in numerator if factor not in roots]
    denominator = [factor for factor in denominator if factor not in roots]
    if is_in_numerator:
        return FractionFactors([combined_root, *numerator], denominator)
    return FractionFactors(numerator, [combined_root, *denominator])
