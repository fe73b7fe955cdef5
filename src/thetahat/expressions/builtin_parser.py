"""The parser for formulas of built-in families and functions. It leaves function calls unevaluated."""

import functools
import operator
from dataclasses import replace
from itertools import zip_longest

import sympy

from thetahat.core.errors import ModelError
from thetahat.expressions.functions import FUNCTIONS
from thetahat.expressions.parsing.density import Expression
from thetahat.expressions.parsing.grammar import Operation, parse_tokens
from thetahat.expressions.parsing.tokens import Token, tokenize

_OPERATIONS: dict[str, Operation] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": operator.pow,
    "negate": operator.neg,
}


@functools.cache
def parse_builtin_formula(text: str) -> Expression:
    """Parse trusted `text` into SymPy. No resource limits apply, so user input goes through `user_parser`."""
    tokens = tokenize(text)
    if not tokens:
        raise ModelError("The formula is empty.")
    return parse_tokens([_resolve_token(*pair) for pair in zip_longest(tokens, tokens[1:])], _OPERATIONS)


def _resolve_token(token: Token, next_token: Token | None) -> Token:
    """Attach its value to a number, symbol or function token."""
    text = token.text
    if token.kind == "number":
        return replace(token, value=sympy.Rational(text if text.isdigit() else repr(float(text))))
    if token.kind != "name":
        return token
    if not next_token or next_token.kind != "(":
        return replace(token, value=sympy.pi if text == "pi" else sympy.Symbol(text))
    if text not in FUNCTIONS:
        raise token.build_error(f"There is no function {text!r}.")
    # Left unevaluated: SymPy's own rewrites would undo forms chosen for their precision.
    return replace(token, kind="function", value=sympy.Function(text))
