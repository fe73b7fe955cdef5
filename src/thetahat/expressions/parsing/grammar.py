"""A recursive-descent parser for formulas. An ambiguous formula is rejected, with both interpretations shown.

sum     = product {("+" | "-") product}
product = signed {("*" | "/") signed | power}
signed  = {"+" | "-"} power
power   = atom ["!"] [superscript | "^" signed]
atom    = number | name | "(" sum ")" | "|" sum "|" | function [exponent] ("(" sum {"," sum} ")" | power)
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import sympy

from thetahat.core.errors import ModelError
from thetahat.expressions.parsing.density import Expression
from thetahat.expressions.parsing.tokens import BRACKET_PAIRS, Token

Operation = Callable[..., Expression]

_OPENING_BRACKETS = ("(", "[", "{")


def parse_tokens(
    tokens: Sequence[Token], operations: Mapping[str, Operation], max_depth: float = math.inf
) -> Expression:
    """Parse a nonempty sequence of tokens whose numbers, names and functions already have values.

    `operations` implements `+ - * / ^ ! |` and "negate". `max_depth` limits nesting.
    """
    return _Parser(tokens, operations, max_depth).parse_formula()


@dataclass
class _BarState:
    """The state of absolute-value bars within one pair of brackets."""

    open_count: int = 0
    is_ambiguous: bool = False  # A bar parsed as closing could be an opening bar, like the second in |a|b|c|.


class _Parser:
    """The parser state, with one method for each grammar rule.

    Ambiguity checks use token indices: `construct_start` for a quotient, power or call, and `operand_start` for its
    divisor, exponent or argument.
    """

    def __init__(self, tokens: Sequence[Token], operations: Mapping[str, Operation], max_depth: float) -> None:
        last = tokens[-1]
        self._tokens = [*tokens, replace(last, kind="end", text="", start=last.end, value=None)]
        self._operations = operations
        self._max_depth = max_depth
        self._index = 0
        self._depth = 0
        self._bars = _BarState()
        # The end index of each bracketed group, keyed by its start index.
        self._group_ends: dict[int, int] = {}
        # (construct_start, operand_start) of e^-x or log x, keyed by end index: a slash there may be in the operand.
        self._unbracketed_operands: dict[int, tuple[int, int]] = {}

    def parse_formula(self) -> Expression:
        value = self._parse_sum()
        if self._next_token.kind != "end":
            raise self._build_unexpected_token_error()
        return value

    def _parse_sum(self) -> Expression:
        value = self._parse_product()
        while sign := self._accept("+", "-"):
            value = self._apply_operator(sign, sign.kind, value, self._parse_product())
        return value

    def _parse_product(self) -> Expression:
        start = self._index
        value = self._parse_signed()
        while True:
            token = self._next_token
            if self._accept("*"):
                value = self._apply_operator(token, "*", value, self._parse_signed())
            elif self._accept("/"):
                value = self._apply_operator(token, "/", value, self._parse_divisor(start))
            elif self._is_factor_next():
                value = self._apply_operator(token, "*", value, self._parse_implicit_factor())
            else:
                return value

    def _parse_divisor(self, construct_start: int) -> Expression:
        slash_index = self._index - 1
        operand_start = self._index
        value = self._parse_signed()
        # e^-x/2 may mean e^(-x/2), but nobody means x! or gamma(a) to be part of the exponent.
        if slash_index in self._unbracketed_operands and not self._has_space_before(slash_index):
            divisor = self._tokens[operand_start : self._index]
            if not any(token.kind == "!" or _is_function(token) for token in divisor):
                raise self._build_ambiguity_error(*self._unbracketed_operands[slash_index], slash_index)
        if self._is_factor_next():
            # 1/2x is ambiguous; 1/(2a) x and 1/a exp(-x/a) are not.
            is_bracketed = self._is_group(operand_start) and self._next_token.kind not in _OPENING_BRACKETS
            is_exponential_next = self._next_token.text == "exp" or self._next_token.value is sympy.E
            is_separated = self._has_space_before(self._index) and not self._has_space_before(operand_start)
            if not (is_separated and (is_bracketed or is_exponential_next)):
                raise self._build_ambiguity_error(construct_start, operand_start, self._index)
        return value

    def _parse_implicit_factor(self) -> Expression:
        """Parse the right factor of an implicit multiplication."""
        token, previous = self._next_token, self._tokens[self._index - 1]
        # Text that is pasted loses its superscripts: (x - a)2 is more likely a square than a product.
        if token.kind == "number" and (previous.kind == "number" or self._tokens[self._index + 1].kind != "^"):
            raise token.build_error(f"An operator such as * or ^ is missing before {token.text}.")
        if token.kind == "|" and self._bars.is_ambiguous:
            raise token.build_error("These bars can be paired in two ways. Write abs(...), or put * between factors.")
        return self._parse_power()

    def _parse_signed(self) -> Expression:
        signs = []
        while sign := self._accept("+", "-"):
            signs.append(sign)
        value = self._parse_power()
        is_negative = sum(sign.kind == "-" for sign in signs) % 2 == 1
        return self._apply_operator(signs[0], "negate", value) if is_negative else value

    def _parse_power(self) -> Expression:
        if self._depth > self._max_depth:
            raise self._next_token.build_error(f"The formula is nested more than {self._max_depth} deep.")
        self._depth += 1
        construct_start = self._index
        value = self._parse_atom()
        if factorial_sign := self._accept("!"):
            value = self._apply_operator(factorial_sign, "!", value)
        token = self._next_token
        if token.kind == "⁽":
            value = self._apply_operator(token, "^", value, *self._parse_brackets())
        elif self._accept("^"):
            value = self._apply_operator(token, "^", value, self._parse_exponent(construct_start))
        self._depth -= 1
        return value

    def _parse_exponent(self, construct_start: int) -> Expression:
        operand_start = self._index
        is_base_e = self._tokens[construct_start].value is sympy.E
        value = self._parse_signed()
        if self._is_group(operand_start):
            return value
        # e^-a x and p^2x are ambiguous; p^2 x, p^x(1 - p) and x^2exp(-x) are not.
        if self._is_factor_next():
            is_value_next = self._next_token.kind in ("name", "number") and not _is_function(self._next_token)
            if is_base_e or (is_value_next and not self._has_space_before(self._index)):
                raise self._build_ambiguity_error(construct_start, operand_start, self._index)
        # So are e^-x/2 and x^1/2, unlike x^2/2.
        if self._tokens[operand_start].text in ("-", "1"):
            self._unbracketed_operands[self._index] = construct_start, operand_start
        return value

    def _parse_atom(self) -> Expression:
        if token := self._accept("number", "name"):
            return token.value
        if self._next_token.kind in _OPENING_BRACKETS:
            return self._parse_brackets()[0]
        if self._next_token.kind == "|":
            return self._parse_absolute_value()
        if self._next_token.kind == "function":
            return self._parse_call()
        if self._next_token.kind == "end":
            raise self._next_token.build_error("Something is missing at the end.")
        raise self._next_token.build_error(
            f"A number, a name or a bracket should come before {self._get_next_source_text()!r}."
        )

    def _parse_brackets(self, allow_commas: bool = False) -> list[Expression]:
        """Parse a bracketed group and return its comma-separated items."""
        start = self._index
        opener = self._next_token
        self._index += 1
        outer_bars = self._bars
        self._bars = _BarState()
        values = [self._parse_sum()]
        while allow_commas and self._accept(","):
            values.append(self._parse_sum())
        self._close_group(start, BRACKET_PAIRS[opener.kind])
        self._bars = outer_bars
        return values

    def _parse_absolute_value(self) -> Expression:
        start = self._index
        bar = self._next_token
        self._index += 1
        self._bars.open_count += 1
        value = self._parse_sum()
        self._close_group(start, "|")
        self._bars.open_count -= 1
        self._bars.is_ambiguous |= self._next_token.kind != "|" and self._is_factor_next()
        return self._apply_operator(bar, "|", value)

    def _close_group(self, start: int, closer: str) -> None:
        opener = self._tokens[start]
        if self._next_token.kind == "end":
            raise opener.build_error(f"This {opener.text!r} is never closed.")
        if not self._accept(closer):
            raise self._build_unexpected_token_error()
        self._group_ends[start] = self._index

    def _parse_call(self) -> Expression:
        """Parse a function call, which may have a power before its argument, as in sin^2(x)."""
        construct_start = self._index
        function = self._next_token
        self._index += 1
        exponent = None
        if self._next_token.kind == "⁽" or self._accept("^"):
            exponent = self._parse_brackets()[0] if self._next_token.kind == "⁽" else self._accept_number()
            if exponent is None or not (exponent.is_Integer and exponent > 0):
                raise function.build_error(f"Put the power after the argument, as in {function.text}(x)^2.")
        if self._next_token.kind in _OPENING_BRACKETS:
            arguments = self._parse_brackets(allow_commas=True)
        else:
            arguments = [self._parse_unbracketed_argument(construct_start)]
        value = _apply_at_token(function, function.value, *arguments)
        return value if exponent is None else self._apply_operator(function, "^", value, exponent)

    def _accept_number(self) -> Expression:
        token = self._accept("number")
        return token.value if token else None

    def _parse_unbracketed_argument(self, construct_start: int) -> Expression:
        """Parse a function argument without brackets, as in log x."""
        function = self._tokens[construct_start]
        operand_start = self._index
        if self._next_token.kind == "|":
            return self._parse_absolute_value()
        if not self._is_factor_next():
            raise function.build_error(f"{function.text} needs an argument in brackets, as in {function.text}(x).")
        value = self._parse_power()
        # log 2x is ambiguous; sin x cos x is not.
        if self._is_factor_next() and not _is_function(self._next_token):
            raise self._build_ambiguity_error(construct_start, operand_start, self._index)
        self._unbracketed_operands[self._index] = construct_start, operand_start
        return value

    @property
    def _next_token(self) -> Token:
        return self._tokens[self._index]

    def _accept(self, *kinds: str) -> Token | None:
        """Consume and return the next token if its kind is in `kinds`. Otherwise return None."""
        token = self._next_token
        if token.kind not in kinds:
            return None
        self._index += 1
        return token

    def _is_factor_next(self) -> bool:
        kind = self._next_token.kind
        return kind in ("number", "name", "function", *_OPENING_BRACKETS) or (kind == "|" and not self._bars.open_count)

    def _is_group(self, start: int) -> bool:
        """Whether the tokens consumed since index `start` form exactly one bracketed group."""
        return self._group_ends.get(start) == self._index

    def _has_space_before(self, index: int) -> bool:
        return self._tokens[index - 1].end < self._tokens[index].start

    def _get_next_source_text(self) -> str:
        return self._next_token.source[self._next_token.start : self._next_token.end]

    def _apply_operator(self, token: Token, operation: str, *operands: Expression) -> Expression:
        if operation not in self._operations:
            raise token.build_error(f"This formula cannot contain {token.text!r}.")
        return _apply_at_token(token, self._operations[operation], *operands)

    def _build_unexpected_token_error(self) -> ModelError:
        if self._next_token.kind in BRACKET_PAIRS.values():
            return self._next_token.build_error(
                f"This {self._get_next_source_text()!r} has no opening bracket to match."
            )
        return self._next_token.build_error(f"A formula cannot contain {self._get_next_source_text()!r} here.")

    def _build_ambiguity_error(self, construct_start: int, operand_start: int, suffix_start: int) -> ModelError:
        """Return the error for a suffix that may or may not belong to the operand, like the x of 1/2x."""
        while self._is_factor_next():
            self._parse_power()
        source = self._next_token.source
        start = self._tokens[construct_start].start
        operand_offset = self._tokens[operand_start].start
        operand_end = self._tokens[suffix_start - 1].end
        end = self._tokens[self._index - 1].end
        construct = source[start:operand_end]
        suffix = source[operand_end:end]
        suffix_inside = f"{source[start:operand_offset].rstrip()}({source[operand_offset:end]})"
        suffix_outside = f"({construct}){suffix}"
        if self._tokens[operand_start - 1].kind == "/":
            suffix_outside = f"{construct} * {suffix.lstrip()}"
        return self._tokens[suffix_start].build_error(
            f"{source[start:end]} can be read in two ways. Write {suffix_inside} or {suffix_outside}."
        )


def _is_function(token: Token) -> bool:
    return token.kind == "function" or token.value is sympy.E


def _apply_at_token(token: Token, operation: Operation, *operands: Expression) -> Expression:
    """Call `operation`, reporting any ModelError at the position of `token`."""
    try:
        return operation(*operands)
    except ModelError as error:
        raise token.build_error(str(error)) from error.__cause__
