"""The parser for supports and parameter declarations, such as 0 < p < 1, (0, 1] or k = 1, 2, ...."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import sympy
from sympy import oo

from thetahat.expressions.parsing.density import Expression, Range
from thetahat.expressions.parsing.identifiers import INFINITY_NAMES, MAX_NAME_LENGTH, Vocabulary, normalize_name
from thetahat.expressions.parsing.tokens import Token

Tokens = Sequence[Token]
ParameterRanges = Mapping[Expression, Range]

_COMPARISONS = ("<", "<=", ">", ">=")
_RELATIONS = (*_COMPARISONS, "=", "in", "!=")
_RESERVED = ("and", "or", "in", "integer", *INFINITY_NAMES)
_DECLARATION_ADVICE = (
    "Each entry of params declares one parameter, as in ['a', 'b > a', '0 < p < 1', 'integer k >= 1']."
)


def parse_parameter(tokens: Tokens, earlier_params: ParameterRanges) -> tuple[Expression, Range]:
    """Parse one parameter declaration into its symbol and range, given the parameters declared before it."""
    is_integer = tokens[0].text == "integer" and len(tokens) > 1
    if is_integer:
        tokens = tokens[1:]
    vocabulary = _build_vocabulary(earlier_params, "A parameter's range may mention only the parameters before it.")
    name_token = _find_declared_name(tokens, vocabulary)
    value_range = Range(-oo, oo, is_integer=is_integer)
    if len(tokens) > 1:
        value_range = _RangeParser(name_token.text, vocabulary, earlier_params).parse(tokens, is_integer)
    return build_symbol(name_token.text, value_range, earlier_params), value_range


def parse_support(tokens: Tokens, params: ParameterRanges, discrete: bool) -> Range:
    """Parse the range of x, whose endpoints may depend on `params`."""
    vocabulary = _build_vocabulary(params, "The ends of the support may mention only declared parameters.")
    value_range = _RangeParser("x", vocabulary, params).parse(tokens, discrete)
    if value_range.is_integer and not discrete:
        raise tokens[0].build_error("This support is a list of integers, so the family needs discrete=True.")
    return value_range


def build_symbol(name: str, value_range: Range, params: ParameterRanges) -> Expression:
    """Return a SymPy symbol with the assumptions that its range implies."""
    assumptions = {"integer" if value_range.is_integer else "real": True}
    for endpoint, is_closed, strict_sign, weak_sign in (
        (value_range.lower, value_range.lower_closed, "positive", "nonnegative"),
        (-value_range.upper, value_range.upper_closed, "negative", "nonpositive"),
    ):
        if _is_provably("nonnegative", endpoint, params):
            excludes_zero = not is_closed or _is_provably("positive", endpoint, params)
            assumptions[strict_sign if excludes_zero else weak_sign] = True
    return sympy.Symbol(name, **assumptions)


def _build_vocabulary(params: ParameterRanges, advice: str) -> Vocabulary:
    return Vocabulary({param.name: param for param in params}, advice=advice)


def _find_declared_name(tokens: Tokens, vocabulary: Vocabulary) -> Token:
    """Return the name that a declaration introduces: the undeclared one that stands alone or between bars."""
    left_side = _split_tokens(tokens, "in", "=")[0][0]
    sides = [_get_abs_argument(side) or side for side in _split_tokens(left_side, *_RELATIONS, "and", ",")[0]]
    standalone_names = {
        normalize_name(side[0].text): side[0]
        for side in reversed(sides)
        if len(side) == 1 and side[0].kind == "name" and side[0].text not in _RESERVED
    }
    names = sorted(standalone_names.values(), key=lambda token: token.start)
    new_names = [name for name in names if vocabulary.get_variable(name.text) is None]
    if names and not new_names:
        raise names[0].build_error(f"The parameter {names[0].text} is declared twice. Give its whole range at once.")
    # In "0 < t < pi" the declared name is t, and in "0 < pi < 1" it is pi.
    new_names = [name for name in new_names if not vocabulary.is_known(name.text)] or new_names
    if not new_names:
        raise tokens[0].build_error(f"No parameter is named here. {_DECLARATION_ADVICE}")
    if x_tokens := [name for name in new_names if name.text == "x"]:
        raise x_tokens[0].build_error("x stands for the data: it cannot be a parameter, or bound one.")
    if len(new_names) > 1:
        raise new_names[1].build_error(
            f"Both {new_names[0].text} and {new_names[1].text} are new here. {_DECLARATION_ADVICE}"
        )
    if len(new_names[0].text) > MAX_NAME_LENGTH:
        raise new_names[0].build_error(f"A name can have at most {MAX_NAME_LENGTH} characters.")
    return new_names[0]


class _RangeParser:
    """A parser for the range of the variable `name`."""

    def __init__(self, name: str, vocabulary: Vocabulary, params: ParameterRanges) -> None:
        self._name = name
        self._build_vocabulary = vocabulary
        self._params = params

    def parse(self, tokens: Tokens, is_integer: bool) -> Range:
        for token in tokens:
            if token.text in ("or", "!="):
                raise token.build_error("A range must be one interval, with no gaps.")
        if len(tokens) > 2 and self._is_variable(tokens[:1]) and tokens[1].text in ("in", "="):
            value_range = self._parse_set(tokens[2:])
        elif any(token.text in _RELATIONS for token in tokens):
            value_range = self._parse_inequalities(tokens)
        else:
            value_range = self._parse_set(tokens)
        value_range = _restrict_to_integers(value_range) if is_integer or value_range.is_integer else value_range
        allows_single_point = value_range.is_integer and value_range.lower_closed and value_range.upper_closed
        empty_assumption = "positive" if allows_single_point else "nonnegative"
        if (
            value_range.lower == oo
            or value_range.upper == -oo
            or _is_provably(empty_assumption, value_range.lower - value_range.upper, self._params)
        ):
            raise tokens[0].build_error(f"This range of {self._name} is empty, or a single point.")
        return replace(
            value_range,
            lower_closed=value_range.lower_closed and value_range.lower != -oo,
            upper_closed=value_range.upper_closed and value_range.upper != oo,
        )

    def _parse_inequalities(self, tokens: Tokens) -> Range:
        """Parse chained inequalities, such as 0 < p <= 1 or x > 0 and x < 1."""
        endpoints: dict[str, tuple[Expression, bool]] = {}
        for chain in _require_nonempty(*_split_tokens(tokens, "and", ",")):
            sides, relations = _split_tokens(chain, *_RELATIONS)
            if not relations:
                raise chain[0].build_error(self._format_syntax_advice())
            for (left, right), relation in zip(pairwise(_require_nonempty(sides, relations)), relations, strict=True):
                if relation.text not in _COMPARISONS:
                    raise relation.build_error(self._format_syntax_advice())
                lesser_side, greater_side = (left, right) if "<" in relation.text else (right, left)
                for bound_name, endpoint in self._parse_bounds(lesser_side, greater_side, relation).items():
                    if bound_name in endpoints:
                        raise relation.build_error(f"{self._name} already has its {bound_name} end.")
                    endpoints[bound_name] = endpoint, "=" in relation.text
        lower, lower_closed = endpoints.get("lower", (-oo, False))
        upper, upper_closed = endpoints.get("upper", (oo, False))
        return Range(lower, upper, lower_closed, upper_closed)

    def _parse_bounds(self, lesser_side: Tokens, greater_side: Tokens, relation: Token) -> dict[str, Expression]:
        """Return the endpoints, keyed by "lower" and "upper", that one inequality implies."""
        if self._is_variable(lesser_side):
            return {"upper": self._parse_endpoint(greater_side)}
        if self._is_variable(greater_side):
            return {"lower": self._parse_endpoint(lesser_side)}
        abs_argument = _get_abs_argument(lesser_side)
        if self._is_variable(abs_argument[:1]) and (len(abs_argument) == 1 or abs_argument[1].kind in ("+", "-")):
            center = -self._parse_value(abs_argument[1:]) if abs_argument[1:] else 0
            radius = self._parse_endpoint(greater_side)
            return {"lower": center - radius, "upper": center + radius}
        raise relation.build_error(f"{self._name} must stand alone on one side of this. {self._format_syntax_advice()}")

    def _parse_set(self, tokens: Tokens) -> Range:
        """Parse R, interval notation or an enumeration of integers."""
        first, last = tokens[0], tokens[-1]
        if len(tokens) == 1 and first.text == "R":
            return Range(-oo, oo)
        if first.kind in ("(", "[") and last.kind in (")", "]"):
            endpoints, commas = _split_tokens(tokens[1:-1], ",")
            if len(endpoints) == 2:
                lower, upper = map(self._parse_endpoint, _require_nonempty(endpoints, commas))
                return Range(lower, upper, first.kind == "[", last.kind == "]")
        items, commas = _split_tokens(tokens[1:-1] if (first.kind, last.kind) == ("{", "}") else tokens, ",")
        if not commas:
            raise first.build_error(self._format_syntax_advice())
        return self._parse_enumeration(_require_nonempty(items, commas))

    def _parse_enumeration(self, items: Sequence[Tokens]) -> Range:
        """Parse consecutive integers, in which "..." stands for omitted values."""
        values = [None if [token.kind for token in item] == ["..."] else self._parse_endpoint(item) for item in items]
        for item, previous, value in zip(items, [None, *values], values, strict=False):
            if value is None or value in (oo, -oo):
                continue
            if not value.is_integer:
                raise item[0].build_error(
                    "A list must contain integers. Declare an integer parameter as 'integer n >= 1'."
                )
            if previous not in (None, -oo) and value - previous != 1:
                raise item[0].build_error("A list must rise in steps of 1.")
        lower, upper = values[0], values[-1]
        return Range(-oo if lower is None else lower, oo if upper is None else upper, True, True, is_integer=True)

    def _parse_endpoint(self, tokens: Tokens) -> Expression:
        if tokens[-1].text in INFINITY_NAMES and [token.kind for token in tokens[:-1]] in ([], ["+"], ["-"]):
            return -oo if tokens[0].kind == "-" else oo
        return self._parse_value(tokens)

    def _parse_value(self, tokens: Tokens) -> Expression:
        for token in tokens:
            if self._is_variable([token]):
                raise token.build_error(f"An end of the range of {self._name} cannot depend on {self._name}.")
        return self._build_vocabulary.parse(tokens)

    def _is_variable(self, tokens: Tokens) -> bool:
        return len(tokens) == 1 and normalize_name(tokens[0].text) == normalize_name(self._name)

    def _format_syntax_advice(self) -> str:
        name = self._name
        return f"Write a range as in '{name} > 0', '0 <= {name} < 1' or '{name} = 0, 1, ...'."


def _split_tokens(tokens: Tokens, *separators: str) -> tuple[list[Tokens], list[Token]]:
    """Split `tokens` at separators outside all brackets. Return the segments and the separator tokens."""
    depth = 0
    separator_indices = []
    for index, token in enumerate(tokens):
        depth += token.depth_change
        if not depth and token.text in separators:
            separator_indices.append(index)
    segments = [tokens[start + 1 : stop] for start, stop in pairwise([-1, *separator_indices, len(tokens)])]
    return segments, [tokens[index] for index in separator_indices]


def _require_nonempty(segments: list[Tokens], separators: list[Token]) -> list[Tokens]:
    """Return `segments`, or raise ModelError at the separator next to an empty one."""
    for index, segment in enumerate(segments):
        if not segment:
            separator = separators[max(index - 1, 0)]
            raise separator.build_error(f"Something is missing {'after' if index else 'before'} {separator.text!r}.")
    return segments


def _get_abs_argument(tokens: Tokens) -> Tokens:
    """Return the argument of |...| or abs(...), or an empty list for any other tokens."""
    texts = [token.text for token in tokens]
    if texts.count("|") == 2 and texts[0] == texts[-1] == "|":
        return tokens[1:-1]
    return tokens[2:-1] if texts[:2] in (["abs", "("], ["Abs", "("]) and texts[-1] == ")" else []


def _restrict_to_integers(value_range: Range) -> Range:
    """Restrict a range to the integers, making its finite numeric endpoints closed."""
    lower, upper = value_range.lower, value_range.upper
    if lower.is_number and lower.is_finite:
        minimum = sympy.ceiling(lower) if value_range.lower_closed else sympy.floor(lower) + 1
        value_range = replace(value_range, lower=minimum, lower_closed=True)
    if upper.is_number and upper.is_finite:
        maximum = sympy.floor(upper) if value_range.upper_closed else sympy.ceiling(upper) - 1
        value_range = replace(value_range, upper=maximum, upper_closed=True)
    return replace(value_range, is_integer=True)


def _is_provably(assumption: str, value: Expression, params: ParameterRanges) -> bool:
    """Whether `value` is provably "positive" or "nonnegative" (the `assumption`) for all values of `params`."""
    if getattr(value, f"is_{assumption}"):
        return True
    # Assumptions cannot say that b > a. Move the last parameter to the endpoint that minimises the value.
    last = next((param for param in reversed(list(params)) if value.has(param)), None)
    if last is None:
        return False
    independent_terms, term = value.as_independent(last, as_Add=True)
    coefficient = term / last
    value_range = params[last]
    if not coefficient.is_Rational:
        return False
    endpoint, is_closed = (
        (value_range.lower, value_range.lower_closed)
        if coefficient > 0
        else (value_range.upper, value_range.upper_closed)
    )
    return endpoint not in (oo, -oo) and _is_provably(
        assumption if is_closed else "nonnegative", independent_terms + coefficient * endpoint, params
    )
