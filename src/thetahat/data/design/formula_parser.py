"""Parse the text of a model formula into terms, and reject operations that formulaic would silently ignore."""

import math
import re
from collections import Counter
from typing import Any

from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Term, Token

from thetahat.core.errors import ModelError
from thetahat.data.design.factors import NAME_PATTERN, QUOTED_PATTERN

_MAX_CHARACTERS = 10_000
_MAX_PRODUCTS = 50_000
# These keep the bound on the number of products finite. Reaching any of them already exceeds _MAX_PRODUCTS.
_MAX_BOUND_BASE = 1e6
_MAX_BOUND_EXPONENT = 30
_MAX_BOUND = 1e30
_PRODUCT_OPERATORS = ("*", ":", "/", "in")


def parse_terms(text: str, reject_ignored: bool) -> list[Term]:
    """Expand `text` into terms. With `reject_ignored`, raise ModelError if part of it would have no effect."""
    if not isinstance(text, str) or len(text) > _MAX_CHARACTERS:
        raise ModelError(f"A formula is text such as 'age + C(sex)', of at most {_MAX_CHARACTERS:,} characters.")
    if "`1`" in text:
        raise ModelError("`1` would be taken for the intercept. Write that column as Q('1').")
    parser = DefaultFormulaParser()
    tokens = _tokenize(parser, text.strip().removeprefix("~"))
    tree = parser.get_ast_from_tokens(tokens, context={})
    if _bound_product_count(tree) > _MAX_PRODUCTS:
        raise ModelError(f"It expands to more than {_MAX_PRODUCTS:,} products of terms.")
    if reject_ignored:
        _reject_merged_factors(tokens)
        _reject_ignored_operands(tree, is_top_level=True)
    return list(parser.get_terms_from_ast(tree, context={}).root)


def _tokenize(parser: DefaultFormulaParser, text: str) -> list[Token]:
    """formulaic parses calls as Python, where `yield` is not a name, so it gets a placeholder for every name."""
    names: dict[str, str] = {}  # By placeholder.

    def mask_match(match: re.Match[str]) -> str:
        source = match[0]
        if source == "^":  # In Python, ^ is a bitwise operator with low precedence.
            return "**"
        if source[0] in "'\"":  # formulaic counts brackets inside string literals too.
            return re.sub(r"[][(){}`]", lambda bracket: rf"\x{ord(bracket[0]):x}", source)
        if source == "%in%":
            return source
        placeholder = f"_{len(names)}"
        names[placeholder] = source
        return f" {placeholder} " if source[0] == "`" else placeholder

    tokens = list(parser.get_tokens(re.sub(rf"{QUOTED_PATTERN}|%in%|{NAME_PATTERN}|\^", mask_match, text)))
    for token in tokens:
        if token.kind is Token.Kind.PYTHON:
            token.token = _unmask_call(token.token, names)
        elif token.kind is Token.Kind.NAME:
            token.token = names.get(token.token, token.token).strip("`")
    return tokens


def _unmask_call(code: str, names: dict[str, str]) -> str:
    """Restore the names in `code`. As in formulaic, a column with backticks in one place gets them everywhere."""
    code = re.sub(rf"{QUOTED_PATTERN}|{NAME_PATTERN}", lambda match: names.get(match[0], match[0]), code)
    quoted_strings = set(re.findall(QUOTED_PATTERN, code))

    def add_backticks(match: re.Match[str]) -> str:
        quoted_name = f"`{match[0]}`"
        return quoted_name if quoted_name in quoted_strings else match[0]

    return re.sub(rf"{QUOTED_PATTERN}|{NAME_PATTERN}(?![(=])", add_backticks, code)


def _bound_product_count(node: Any) -> float:
    """An upper bound on the number of terms that the expansion of `node` goes through."""
    if not isinstance(node, ASTNode):
        return 1.0
    symbol = node.operator.symbol
    if symbol in ("~", "|", "."):
        raise ModelError(f"It cannot hold {symbol}. Give only the right-hand side, and name each column.")
    term_counts = [_bound_product_count(operand) for operand in node.args]
    if symbol == "**":
        base, exponent = node.args
        if term_counts[0] == 1:
            raise ModelError(f"A power of one term is that term. For arithmetic write I({base}^{exponent}).")
        if isinstance(exponent, ASTNode) or not exponent.token.isdecimal():
            raise ModelError("The exponent of a sum of terms must be a positive integer, as in (a + b + c)^2.")
        return float(min(term_counts[0], _MAX_BOUND_BASE) ** min(int(exponent.token), _MAX_BOUND_EXPONENT))
    product_count = math.prod(term_counts) if symbol in _PRODUCT_OPERATORS else 0
    return min(sum(term_counts) + product_count, _MAX_BOUND)


def _is_offset(node: Any) -> bool:
    return isinstance(node, Token) and node.kind is Token.Kind.PYTHON and node.token.startswith("offset(")


def _reject_merged_factors(tokens: list[Token]) -> None:
    """Terms form a set, in which factors with the same text are one."""
    for offset, count in Counter(token.token for token in tokens if _is_offset(token)).items():
        if count > 1:
            raise ModelError(f"{offset} appears {count} times. Write it once, with any arithmetic inside offset().")
    columns = {token.token for token in tokens if token.kind is Token.Kind.NAME}
    for token in tokens:
        if token.kind is Token.Kind.PYTHON and "(" in token.token and token.token in columns:
            raise ModelError(f"{token} is both a column and a call. Write the column as Q({token.token!r}).")


def _expand_terms(node: Any) -> list[Term]:
    return list(node.to_terms(context={}))


def _reject_ignored_operands(node: Any, is_top_level: bool) -> None:
    """`is_top_level` says that `node` is a prefix of the formula's outermost sum, which has the implicit intercept."""
    if not isinstance(node, ASTNode):
        return
    symbol = node.operator.symbol
    operands = list(node.args)
    for index, operand in enumerate(operands):
        _reject_ignored_operands(operand, is_top_level and index == 0 and symbol in ("+", "-"))
    if symbol == "-":
        preceding_terms = _expand_terms(operands[0]) if len(operands) == 2 else []
        for term in _expand_terms(operands[-1]):
            if str(term) == "1":
                if not is_top_level:
                    raise ModelError("0 and - 1 remove the intercept only outside parentheses and interactions.")
            elif _is_offset(term.factors[0].token):
                raise ModelError(f"{term} cannot be subtracted. Write + offset(-{str(term).removeprefix('offset')}).")
            elif term not in preceding_terms:
                raise ModelError(
                    f"- {term} removes a term, but no such term precedes it. For arithmetic use I(), as in I(a - b)."
                )
    elif symbol in _PRODUCT_OPERATORS:
        left, right = map(_expand_terms, operands)
        if len(left) == 1 and left == right:
            raise ModelError(f"The interaction of {left[0]} with itself is {left[0]}. For its square use I(a^2).")
