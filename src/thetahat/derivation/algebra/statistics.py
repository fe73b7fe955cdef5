"""Sample statistics as SymPy functions. Printers dispatch on these class names, and SymPy sorts by them."""

from typing import Any

import sympy

Expression = Any


class Statistic(sympy.Function):  # type: ignore[misc]
    """A reduction of `term` over the sample. `variable` is the bound symbol for one observation."""

    nargs = 2
    function_name = ""  # The function's printed name.

    @property
    def term(self) -> Expression:
        return self.args[0]

    @property
    def variable(self) -> Expression:
        return self.args[1]

    @property
    def free_symbols(self) -> set[Expression]:
        return set(self.term.free_symbols) - {self.variable}

    @classmethod
    def class_key(cls) -> tuple[int, int, str]:
        """Sort last in a product, where a statistic needs no brackets."""
        return 6, 0, cls.__name__

    def _eval_is_real(self) -> bool:
        return True

    def _eval_is_positive(self) -> bool | None:
        # A non-integer power is real only if it is positive.
        if self.term.is_positive or (self.term.is_Pow and not self.term.exp.is_integer):
            return True
        return None

    def _sympystr(self, printer: Any) -> str:
        return f"{self.function_name}({printer._print(self.term)})"

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        call = rf"\operatorname{{{self.function_name}}}\left({printer._print(self.term)}\right)"
        return call if exp is None else f"{call}^{{{exp}}}"


class Total(Statistic):
    """The sum over the sample. `Mean` is a subclass; `is_sum` tells them apart."""

    function_name = "sum"

    def _eval_derivative(self, symbol: Expression) -> Expression:
        return self.func(self.term.diff(symbol), self.variable)


class Mean(Total):
    function_name = "mean"


class Product(Statistic):
    function_name = "prod"


class Largest(Statistic):
    function_name = "max"


class Smallest(Statistic):
    function_name = "min"


class Median(Statistic):
    function_name = "median"


def is_statistic(node: Expression) -> bool:
    return isinstance(node, Statistic)


def is_sum(node: Expression) -> bool:
    """Whether `node` is a sum over the sample, and not a mean."""
    return type(node) is Total
