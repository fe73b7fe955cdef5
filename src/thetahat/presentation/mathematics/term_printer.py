"""Printing of the terms of a derivation, in Unicode or LaTeX: expressions, formulas and statistical notation."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from thetahat.derivation.steps import Formula, Notation, Sentence
from thetahat.presentation.mathematics.latex_printer import TextbookLatexPrinter
from thetahat.presentation.mathematics.textbook_printer import capitalize_random_variable
from thetahat.presentation.mathematics.unicode_printer import UnicodePrinter, add_accent


class _Template(NamedTuple):
    """The two spellings of a notation. #1, #2, ... stand for its terms."""

    unicode: str
    latex: str


_TEMPLATES = {
    "sample": _Template("#1₁, …, #1_#2", r"#1_1, \dots, #1_{#2}"),
    "density": _Template("f(#1)", "f(#1)"),
    "likelihood": _Template("L(#1)", "L(#1)"),
    "loglik": _Template("ℓ(#1)", r"\ell(#1)"),
    "score": _Template("∂ℓ/∂#1", r"\frac{\partial \ell}{\partial #1}"),
    "second derivative": _Template("∂²ℓ/∂#1²", r"\frac{\partial^2 \ell}{\partial #1^2}"),
    "negative hessian": _Template("-∂² log f/∂#1²", r"-\frac{\partial^2 \log f}{\partial #1^2}"),
    "squared score": _Template("(∂ log f/∂#1)²", r"\left(\frac{\partial \log f}{\partial #1}\right)^2"),
    "information": _Template("I(#1)", "I(#1)"),
    "entry": _Template("I[#1, #2]", "I_{#1, #2}"),
    "inverse information": _Template("I(#1)⁻¹/#2", r"\frac{I(#1)^{-1}}{#2}"),
    "expectation": _Template("E[#1]", r"\operatorname{E}\left[#1\right]"),
    "central moment": _Template("E[(#1 - E[#1])^#2]", r"\operatorname{E}\left[(#1 - \operatorname{E}[#1])^{#2}\right]"),
    "variance": _Template("Var(#1)", r"\operatorname{Var}\left(#1\right)"),
    "estimator": _Template("T", "T"),
    "bias": _Template("bias(#1)", r"\operatorname{bias}\left(#1\right)"),
    "mse": _Template("MSE(#1)", r"\operatorname{MSE}\left(#1\right)"),
    "normal": _Template("N(#1, #2)", r"\mathcal{N}\left(#1, #2\right)"),
    "vector": _Template("(#1)", r"\left(#1\right)"),
    "hat": _Template("\u0302", r"\widehat{#1}"),
    "tilde": _Template("\u0303", r"\widetilde{#1}"),
}
_ACCENT_KINDS = ("hat", "tilde")  # Their Unicode templates are combining characters.
_RANDOM_VARIABLE_KINDS = ("expectation", "variance", "central moment")
_LATEX_OPERATORS = {"≤": r"\le", "≥": r"\ge", "≈": r"\approx", "…": r"\dots"}


class TermPrinter:
    """Prints terms in LaTeX or in Unicode. `sample_size_name` is the upper limit of LaTeX sums."""

    def __init__(self, sample_size_name: str, *, use_latex: bool) -> None:
        self._use_latex = use_latex
        self._expression_printer = TextbookLatexPrinter(sample_size_name) if use_latex else UnicodePrinter()

    def format_term(self, term: Any) -> str:
        """Format a formula, a notation, a list of terms, a word, an operator or a SymPy expression."""
        if isinstance(term, Formula):
            return " ".join(map(self.format_term, term.parts))
        if isinstance(term, Notation):
            return self._format_range(*term.terms) if term.kind == "range" else self._format_notation(term)
        if isinstance(term, list):
            return ", ".join(map(self.format_term, term))
        if not isinstance(term, str):
            return str(self._expression_printer.doprint(term))
        is_word = term[0].isalpha()
        if self._use_latex:
            return rf"\quad\text{{{term}}}\quad" if is_word else _LATEX_OPERATORS.get(term, term)
        return f" {term} " if is_word else term

    def _format_notation(self, notation: Notation) -> str:
        terms = notation.terms
        if notation.kind in _RANDOM_VARIABLE_KINDS:
            terms = tuple(map(capitalize_random_variable, terms))
        arguments = [self.format_term(term) for term in terms]
        spellings = _TEMPLATES[notation.kind]
        if notation.kind in _ACCENT_KINDS and not self._use_latex:
            return add_accent(arguments[0], spellings.unicode, notation.kind)
        template = spellings.latex if self._use_latex else spellings.unicode
        text = re.sub(r"#(\d)", lambda match: arguments[int(match[1]) - 1], template)
        return text.replace("_n", "ₙ") if notation.kind == "sample" else text

    def _format_range(self, symbol: Any, bounds: Any) -> str:
        """Format the range of a symbol as an enumeration of integers, or else as inequalities."""
        is_bounded_below = not bounds.lower.is_infinite
        is_bounded_above = not bounds.upper.is_infinite
        if bounds.is_integer and is_bounded_below:
            values = [bounds.lower, bounds.lower + 1]
            if (bounds.upper - bounds.lower) not in (0, 1, 2):
                values.append("…")
            if is_bounded_above and bounds.upper not in values:
                values.append(bounds.upper)
            return self.format_term(Formula((symbol, "=", values)))
        if is_bounded_below and not is_bounded_above:
            return self.format_term(Formula((symbol, "≥" if bounds.lower_closed else ">", bounds.lower)))
        parts = [symbol, "≤" if bounds.upper_closed else "<", bounds.upper]
        if is_bounded_below or not is_bounded_above:
            parts = [bounds.lower, "≤" if bounds.lower_closed else "<", *parts]
        if bounds.is_integer:
            parts.append("whole")
        return self.format_term(Formula(tuple(parts)))


def format_sentence(sentence: Sentence, format_term: Callable[[Any], str]) -> str:
    """Substitute a sentence's terms into its text. A list of terms becomes "a, b and c"."""

    def format_argument(argument: Any) -> str:
        terms = argument if isinstance(argument, list) and argument else [argument]
        *leading, last = map(format_term, terms)
        return f"{', '.join(leading)} and {last}" if leading else last

    return sentence.text.format(*map(format_argument, sentence.terms))
