"""A SymPy printer of LaTeX formulas in textbook notation."""

import re
from typing import Any

import sympy
from sympy.printing.conventions import split_super_sub
from sympy.printing.latex import LatexPrinter

from thetahat.presentation.mathematics.textbook_printer import (
    GREEK_LETTERS,
    Expression,
    TextbookPrinter,
    put_data_first,
    split_fraction,
)

_GREEK_NAMES = {letter: name for name, letter in GREEK_LETTERS.items()}
_GREEK_NAMES |= {letter.upper(): name.title() for letter, name in _GREEK_NAMES.items()}


class TextbookLatexPrinter(TextbookPrinter, LatexPrinter):  # type: ignore[misc]
    """SymPy dispatches each expression to the method `_print_<class name>`, and passes any exponent as `exp`."""

    def __init__(self, sample_size_name: str = "n") -> None:
        super().__init__()
        self._sample_size_name = sample_size_name

    def _print(self, expression: Expression, **options: Any) -> str:
        # A statistic defines its own LaTeX for SymPy's default printer, which would take precedence.
        if hasattr(expression, "function_name"):
            return str(getattr(self, f"_print_{type(expression).__name__}")(expression, **options))
        return str(super()._print(expression, **options))

    def _print_Abs(self, expression: Expression, exp: str | None = None) -> str:
        return str(super()._print_Abs(sympy.Abs(put_data_first(expression.args[0]), evaluate=False), exp))

    def _print_Symbol(self, symbol: Expression, style: str = "plain") -> str:
        stem, _, subscripts = split_super_sub("".join(_GREEK_NAMES.get(letter, letter) for letter in symbol.name))
        is_word = len(stem) > 1 and stem.lower() not in GREEK_LETTERS
        text = rf"\mathrm{{{stem}}}" if is_word else super()._print_Symbol(sympy.Symbol(stem))
        if symbol in self._indexed_variables:
            subscripts.append("i")
        return f"{text}_{{{','.join(subscripts)}}}" if subscripts else str(text)

    def _print_Mul(self, product: Expression) -> str:
        if negated := self._format_negated_product(product):
            return f"- {negated}"
        numerator, denominator = split_fraction(product)
        if not denominator:
            return self._format_factors(numerator)
        return rf"\frac{{{self._format_factors(numerator)}}}{{{self._format_factors(denominator)}}}"

    def _format_factors(self, factors: list[Expression]) -> str:
        texts = []
        for index, factor in enumerate(factors):
            is_last = index == len(factors) - 1
            needs_parentheses = (factor.is_Add and len(factors) > 1) or (_is_prefix_operator(factor) and not is_last)
            texts.append(rf"\left({self._print(factor)}\right)" if needs_parentheses else self._print(factor))
        # A dot precedes a number, because two juxtaposed numbers would read as one.
        return re.sub(r"\\, (?=\d)", r"\\cdot ", r" \, ".join(texts)) or "1"

    def _format_operand(self, statistic: Expression) -> str:
        text = self._format_indexed_term(statistic)
        return rf"\left({text}\right)" if statistic.term.is_Add else text

    def _print_Total(self, statistic: Expression, exp: str | None = None) -> str:
        variable_suffix = statistic.variable.name[1:]
        upper_limit = self._print(sympy.Symbol(self._sample_size_name + variable_suffix))
        return _add_exponent(
            rf"\{statistic.function_name}_{{i=1}}^{{{upper_limit}}} {self._format_operand(statistic)}", exp
        )

    _print_Product = _print_Total

    def _print_Mean(self, mean: Expression, exp: str | None = None) -> str:
        # Under the bar, variables have no index, even within another statistic.
        enclosing_variables = self._indexed_variables
        self._indexed_variables = []
        text = self._print(mean.term)
        self._indexed_variables = enclosing_variables
        text = rf"\bar{{{text}}}" if mean.term.is_Symbol else rf"\overline{{{text}}}"
        return text if exp is None else f"{text}^{{{exp}}}"

    def _format_named_statistic(self, statistic: Expression, exp: str | None = None) -> str:
        return _add_exponent(rf"\operatorname{{{statistic.function_name}}}_i {self._format_operand(statistic)}", exp)

    _print_Median = _print_Largest = _print_Smallest = _format_named_statistic

    def _print_polygamma(self, expression: Expression, exp: str | None = None) -> str:
        name = r"\psi" if isinstance(expression, sympy.polygamma) else r"\zeta"
        primes = "'" * int(expression.args[0])
        return _add_exponent(rf"{name}{primes}\left({self._print(expression.args[1])}\right)", exp)

    _print_Zeta = _print_polygamma

    def _print_KroneckerDelta(self, expression: Expression, exp: str | None = None) -> str:
        return _add_exponent(super()._print_KroneckerDelta(expression), exp)


def _add_exponent(text: str, exponent: str | None) -> str:
    return text if exponent is None else rf"\left({text}\right)^{{{exponent}}}"


def _is_prefix_operator(expression: Expression) -> bool:
    """Whether its scope would appear to include the following factors, as for any statistic but a mean."""
    return isinstance(expression, sympy.Sum | sympy.Integral) or getattr(expression, "function_name", "mean") != "mean"
