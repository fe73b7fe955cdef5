"""A SymPy printer of one-line Unicode formulas, for a terminal."""

import re
import unicodedata
from typing import Any

import sympy
from sympy.printing.precedence import PRECEDENCE, precedence
from sympy.printing.str import StrPrinter

from thetahat.presentation.mathematics.textbook_printer import (
    GREEK_LETTERS,
    Expression,
    TextbookPrinter,
    is_sample_sum_or_product,
    put_data_first,
    split_fraction,
)

_SUPERSCRIPTS = str.maketrans("0123456789n", "⁰¹²³⁴⁵⁶⁷⁸⁹ⁿ")
_SUBSCRIPTS = str.maketrans("0123456789inN", "₀₁₂₃₄₅₆₇₈₉ᵢₙₙ")
_FUNCTION_NAMES = {"gamma": "Γ", "zeta": "ζ", "beta": "B", "binomial": "C", "Max": "max", "Min": "min"}
_CONSTANTS = {sympy.pi: "π", sympy.E: "e", sympy.EulerGamma: "γₑ", sympy.oo: "∞", -sympy.oo: "-∞"}
_RELATIONAL_OPERATORS = {"<=": "≤", ">=": "≥", "==": "=", "!=": "≠"}


def add_accent(name: str, combining_accent: str, accent_name: str) -> str:
    """Accent a single letter with optional subscript digits, as in θ̂. Give a longer name a suffix, as in rate_hat."""
    letter, subscript = name[0], name[1:]
    if all(unicodedata.category(character) == "No" for character in subscript):  # "Number, other".
        return letter + combining_accent + subscript
    return f"{name}_{accent_name}"


class UnicodePrinter(TextbookPrinter, StrPrinter):  # type: ignore[misc]
    """SymPy dispatches each expression to the method `_print_<class name>`."""

    printmethod = "_plain"  # No expression has this method, so none overrides the printer.

    def _print(self, expression: Expression, **options: Any) -> str:
        if getattr(expression, "is_Atom", False) and expression in _CONSTANTS:
            return _CONSTANTS[expression]
        return str(super()._print(expression, **options))

    def _print_Symbol(self, symbol: Expression) -> str:
        stem, subscript = re.fullmatch(r"(.*?)(?:_?(\d+))?", symbol.name).groups("")  # type: ignore[union-attr]
        if symbol in self._indexed_variables:
            subscript += "i"
        return GREEK_LETTERS.get(stem, stem) + subscript.translate(_SUBSCRIPTS)

    def _print_Mul(self, product: Expression) -> str:
        if negated := self._format_negated_product(product):
            return f"-{negated}"
        numerator, denominator = split_fraction(product)
        if not denominator:
            return self._format_factors(numerator)
        denominator_text = self._format_factors(denominator)
        if len(denominator) > 1:
            denominator_text = f"({denominator_text})"
        return f"{self._format_factors(numerator)}/{denominator_text}"

    def _format_factors(self, factors: list[Expression]) -> str:
        texts = []
        for index, factor in enumerate(factors):
            is_last = index == len(factors) - 1
            needs_parentheses = factor.is_Add or (is_sample_sum_or_product(factor) and not is_last)
            texts.append(f"({self._print(factor)})" if needs_parentheses else self._print(factor))
        return " ".join(texts) or "1"

    def _print_Pow(self, power: Expression, rational: bool = False) -> str:
        base, exponent = power.args
        if exponent.is_Rational and exponent < 0:
            return f"1/{self._format_factors([base**-exponent])}"
        base_text = self._print(base)
        if is_sample_sum_or_product(base) or precedence(base) <= PRECEDENCE["Pow"]:
            base_text = f"({base_text})"
        if exponent == sympy.S.Half:
            is_unambiguous = base.is_Atom or base_text.startswith("(") or len(base_text) < 3
            return f"√{base_text}" if is_unambiguous else f"√({base_text})"
        exponent_text = self._print(exponent)
        if re.fullmatch(r"\d+|n", exponent_text):
            return base_text + exponent_text.translate(_SUPERSCRIPTS)
        return f"{base_text}^{exponent_text}" if exponent.is_Symbol else f"{base_text}^({exponent_text})"

    def _print_Total(self, statistic: Expression) -> str:
        operator = "Σ" if statistic.function_name == "sum" else "Π"
        text = self._format_indexed_term(statistic)
        if statistic.term.is_Add or statistic.term.is_Mul or text.startswith("1/"):
            return f"{operator}({text})"
        starts_with_word = text[:2].isascii() and text[:2].isalpha()
        return f"{operator} {text}" if starts_with_word else operator + text

    _print_Product = _print_Total

    def _print_Mean(self, mean: Expression) -> str:
        if mean.term == mean.variable:
            # A new printer omits the index that an enclosing statistic would add.
            return add_accent(UnicodePrinter().doprint(mean.term), "\N{COMBINING MACRON}", "bar")
        return self._format_named_statistic(mean)

    def _format_named_statistic(self, statistic: Expression) -> str:
        return f"{statistic.function_name}({self._format_indexed_term(statistic)})"

    _print_Median = _print_Largest = _print_Smallest = _format_named_statistic

    def _print_Function(self, call: Expression) -> str:
        name = type(call).__name__
        return f"{_FUNCTION_NAMES.get(name, name)}({self.stringify(call.args, ', ')})"

    _print_Max = _print_Min = _print_Function

    def _print_Abs(self, expression: Expression) -> str:
        return f"|{self._print(put_data_first(expression.args[0]))}|"

    def _print_factorial(self, expression: Expression) -> str:
        return f"{self.parenthesize(expression.args[0], PRECEDENCE['Func'])}!"

    def _print_polygamma(self, expression: Expression) -> str:
        return f"ψ{'′' * int(expression.args[0])}({self._print(expression.args[1])})"

    def _print_besseli(self, expression: Expression) -> str:
        return f"I{str(expression.order).translate(_SUBSCRIPTS)}({self._print(expression.argument)})"

    def _print_Zeta(self, expression: Expression) -> str:
        return f"ζ{'′' * int(expression.args[0])}({self._print(expression.args[1])})"

    def _print_Integral(self, expression: Expression) -> str:
        variable, lower, upper = map(self._print, expression.limits[0])
        return f"∫[{lower}, {upper}] {self.parenthesize(expression.function, PRECEDENCE['Add'])} d{variable}"

    def _print_Sum(self, expression: Expression) -> str:
        variable, lower, upper = map(self._print, expression.limits[0])
        return f"(Σ[{variable} = {lower} … {upper}] {self.parenthesize(expression.function, PRECEDENCE['Add'])})"

    def _print_Relational(self, relation: Expression) -> str:
        operator = _RELATIONAL_OPERATORS.get(relation.rel_op, relation.rel_op)
        return f"{self._print(relation.lhs)} {operator} {self._print(relation.rhs)}"

    def _print_Piecewise(self, expression: Expression) -> str:
        cases = [
            self._print(piece) + (" otherwise" if condition is sympy.true else f" if {self._print(condition)}")
            for piece, condition in expression.args
        ]
        return f"({', '.join(cases)})"
