"""The parser for user formulas, supports and parameter declarations. The text is never executed."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence

import sympy

from thetahat.core.errors import ModelError
from thetahat.expressions.parsing import arithmetic, ranges
from thetahat.expressions.parsing.density import Density, Expression, Range
from thetahat.expressions.parsing.grammar import Operation
from thetahat.expressions.parsing.identifiers import (
    MAX_DEPTH,
    MAX_LENGTH,
    Vocabulary,
    normalize_name,
    tokenize_user_text,
)
from thetahat.expressions.parsing.tokens import Token

MAX_PARAMETERS = 20

_UNDECLARED_NAME_ADVICE = "The variable is x, and a parameter is declared in params, as '{name}' or '{name} > 0'."


def parse_expression(
    text: str | Expression, names: Mapping[str, Expression], functions: Mapping[str, Operation] = {}
) -> Expression:
    """Parse text or a SymPy expression in the variables `names`. `functions` extends the standard functions."""
    return _parse_formula(text, Vocabulary(names, functions))


def parse_density(
    formula: str | Expression,
    support: str | None = None,
    params: str | Sequence[str] | None = (),
    discrete: bool = False,
) -> Density:
    """Parse a density or mass function of x. Its normalisation is not checked."""
    parameter_ranges = parse_parameters(params)
    if support is None:
        support_range = Range(-sympy.oo, sympy.oo, is_integer=discrete)
    elif isinstance(support, str):
        support_range = ranges.parse_support(tokenize_user_text(support, "The support"), parameter_ranges, discrete)
    else:
        raise ModelError(f"The support is text, such as '0 < x < 1'; got a {type(support).__name__}.")
    x = ranges.build_symbol("x", support_range, parameter_ranges)
    names = {"x": x} | {param.name: param for param in parameter_ranges}
    density = _parse_formula(formula, Vocabulary(names, advice=_UNDECLARED_NAME_ADVICE))
    for param in parameter_ranges:
        if not any(expression.has(param) for expression in (density, support_range.lower, support_range.upper)):
            raise ModelError(f"The parameter {param} is declared, but neither formula nor support depends on it.")
    return Density(density, x, support_range, tuple(parameter_ranges.items()))


def format_expression(expression: Expression) -> str:
    """Return text that parses back to `expression`, even where a parameter is called gamma, E or pi."""
    replacements = {sympy.E: sympy.exp(1, evaluate=False), sympy.pi: sympy.Symbol("π")}
    unambiguous = expression.xreplace(replacements).replace(sympy.gamma, sympy.Function("Gamma"))
    return str(sympy.sstr(unambiguous))


def parse_parameters(params: str | Sequence[str] | None) -> dict[Expression, Range]:
    """Return the symbol and range of each declaration in `params`, in order."""
    if params is None:
        return {}
    entries = [params] if isinstance(params, str) else params
    if not isinstance(entries, Sequence) or not all(isinstance(entry, str) for entry in entries):
        raise ModelError("params is a list of texts, one for each parameter, such as ['mu', 'sigma > 0'].")
    if len(entries) > MAX_PARAMETERS:
        raise ModelError(f"There are {len(entries)} parameters, and the limit is {MAX_PARAMETERS}.")
    parameter_ranges: dict[Expression, Range] = {}
    earlier_tokens: dict[str, Token] = {}
    for entry in entries:
        tokens = tokenize_user_text(entry, "An entry of params")
        param, value_range = ranges.parse_parameter(tokens, parameter_ranges)
        # An earlier range took this name for a constant, such as pi.
        if earlier_use := earlier_tokens.get(normalize_name(param.name)):
            raise earlier_use.build_error(f"{earlier_use.text} is used here before it is declared.")
        earlier_tokens |= {normalize_name(token.text): token for token in tokens}
        parameter_ranges[param] = value_range
    return parameter_ranges


def _parse_formula(formula: str | Expression, vocabulary: Vocabulary) -> Expression:
    if isinstance(formula, sympy.Expr):
        return _rebuild_expression(formula, vocabulary)
    if not isinstance(formula, str):
        raise ModelError(f"A formula is text or a SymPy expression; got a {type(formula).__name__}.")
    tokens = tokenize_user_text(formula, "The formula")
    for token in tokens:
        if token.kind == "=":
            raise token.build_error("Give only the right-hand side of the formula, and any range on its own.")
    return vocabulary.parse(tokens)


def _rebuild_expression(expression: Expression, vocabulary: Vocabulary) -> Expression:
    """Rebuild a SymPy expression with the same operations and limits that apply to text."""
    node_counter = itertools.count(1)

    def visit(node: Expression, depth: int) -> Expression:
        # One level of brackets can be a sum, a product and a power.
        if next(node_counter) > MAX_LENGTH or depth > 2 * MAX_DEPTH:
            raise ModelError(f"The formula has over {MAX_LENGTH:,} parts, or over {2 * MAX_DEPTH} levels.")
        if not node.args:
            return _rebuild_atom(node, vocabulary)
        if node.is_Add or node.is_Mul or node.is_Pow:
            operation = _get_operation(node)
            # The coefficient goes last, or 2*(x + 1)*y would be multiplied out.
            operands = node.args[::-1] if node.is_Mul else node.args
            return functools.reduce(operation, (visit(operand, depth + 1) for operand in operands))
        name = type(node).__name__
        function = vocabulary.get_function({"Max": "max", "Min": "min"}.get(name, name))
        return function(*(visit(operand, depth + 1) for operand in node.args))

    return visit(expression, 0)


def _get_operation(node: Expression) -> Operation:
    """Return the guarded operation of a SymPy sum, product or power."""
    if node.is_Add:
        return arithmetic.OPERATIONS["+"]
    return arithmetic.OPERATIONS["*" if node.is_Mul else "^"]


def _rebuild_atom(node: Expression, vocabulary: Vocabulary) -> Expression:
    """Validate a SymPy atom, resolving a symbol by name and converting a float to a rational."""
    if node.is_Symbol:
        value = vocabulary.get_variable(node.name)
        if value is None:
            raise ModelError(vocabulary.format_unknown_name(node.name))
        return value
    if node.is_Float:
        float_value = float(node)
        return arithmetic.parse_number(repr(float_value) if math.isfinite(float_value) and float_value else str(node))
    if arithmetic.validate_expression(node).is_Rational or node in (sympy.pi, sympy.E):
        return node
    raise ModelError(f"A formula cannot contain {node}.")
