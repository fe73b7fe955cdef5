"""A density in SymPy with its support and parameter ranges: the parser's output and a derivation's input."""

from dataclasses import dataclass
from typing import Any

Expression = Any  # A SymPy expression.


@dataclass(frozen=True)
class Range:
    """An interval. Each endpoint is a number, ±oo, or an expression in parameters. An infinite endpoint is open."""

    lower: Expression
    upper: Expression
    lower_closed: bool = False
    upper_closed: bool = False
    is_integer: bool = False  # Whether the range contains only the integers of the interval.


@dataclass(frozen=True)
class Density:
    """A density or mass function. Its symbols carry the SymPy assumptions that their ranges imply."""

    formula: Expression  # The density or mass itself, not its log.
    x: Expression
    support: Range
    # In the order of declaration. A parameter's range mentions only earlier parameters.
    params: tuple[tuple[Expression, Range], ...]
