"""Name resolution in user formulas: variables, constants, functions and concatenations of them."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy

from thetahat.core.errors import ModelError
from thetahat.expressions.parsing import arithmetic
from thetahat.expressions.parsing.density import Expression
from thetahat.expressions.parsing.grammar import Operation, parse_tokens
from thetahat.expressions.parsing.tokens import Token, tokenize

MAX_LENGTH = 2000  # Characters of text, or nodes of a SymPy expression.
MAX_DEPTH = 20  # Brackets, exponents and arguments within one another.
MAX_NAME_LENGTH = 40  # Characters.

# The difflib similarity ratios from which a spelling is suggested.
_MIN_NAME_SIMILARITY = 0.65
_MIN_FUNCTION_SIMILARITY = 0.75

INFINITY_NAMES = ("oo", "inf", "Inf", "infinity")
CONSTANTS = {"e": sympy.E, "E": sympy.E, "π": sympy.pi}

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_GREEK_LETTERS = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξοπρστυφχψω", strict=True))
_GREEK_LETTERS |= {name.title(): exponent_marker.upper() for name, exponent_marker in _GREEK_LETTERS.items()}
# Functions that need no brackets. "gamma x" is more likely a parameter that was never declared.
_BRACKETLESS_FUNCTIONS = re.compile("exp|ln|log|log2|log10|sqrt|(sin|cos|tan)h?|sech|atan|arctan|asinh")
# Functions that are not offered, and must not be read as products such as a*cos(x).
_UNSUPPORTED_FUNCTIONS = re.compile(
    "(a|ar|arc)?(sin|cos|tan|cot|sec|csc)h?|sinc|erf(i|cx)|exp(it|n|i)|logit|(ln|log)(B|beta)|betaln"
)


def normalize_name(name: str) -> str:
    """Return the canonical spelling of `name`, which is the same for theta_1 and θ_1."""
    return re.sub("[A-Za-z]+", lambda word: _GREEK_LETTERS.get(word[0], word[0]), name)


def tokenize_user_text(text: str, description: str) -> list[Token]:
    """Tokenise `text`, rejecting empty or overlong input. `description` names it in error messages."""
    if len(text) > MAX_LENGTH:
        raise ModelError(f"{description} has {len(text):,} characters, and the limit is {MAX_LENGTH:,}.")
    tokens = tokenize(text)
    if not tokens:
        raise ModelError(f"{description} is empty.")
    return tokens


class Vocabulary:
    """The variables and functions that a formula may use.

    `advice` is appended to the error for an unknown name, with {name} replaced by that name.
    """

    def __init__(
        self, names: Mapping[str, Expression], functions: Mapping[str, Operation] = {}, advice: str = ""
    ) -> None:
        self._names = names
        self._variables = {normalize_name(name): value for name, value in names.items()}
        self._functions = arithmetic.STANDARD_FUNCTIONS | {
            name: arithmetic.guard_operation(function, name) for name, function in functions.items()
        }
        self._advice = advice or (f"The names here are {', '.join(names)}." if names else "")

    def parse(self, tokens: Sequence[Token]) -> Expression:
        """Resolve the names in `tokens` and parse them into a SymPy expression."""
        words = [word for token in tokens for word in self._split_concatenation(token)]
        resolved_tokens = [self._resolve_token(word, words[index + 1 :]) for index, word in enumerate(words)]
        return parse_tokens(resolved_tokens, arithmetic.OPERATIONS, MAX_DEPTH)

    def get_variable(self, name: str) -> Expression:
        """Return the value of a declared name, or None."""
        return self._names.get(name, self._variables.get(normalize_name(name)))

    def get_function(self, name: str) -> Operation:
        if name not in self._functions:
            raise ModelError(self._format_unknown_function(name))
        return self._functions[name]

    def is_known(self, word: str) -> bool:
        """Whether `word` is a known name or a concatenation of known names."""
        return bool(self._find_segmentations(word))

    def format_unknown_name(self, name: str) -> str:
        """Return the error message for an unknown name, with a spelling suggestion if there is one."""
        if name in INFINITY_NAMES:
            return "A formula cannot contain infinity."
        candidates = list(self._names)
        if len(name) > 2:
            candidates.extend(self._functions)
        suggestions = [other for other in self._names if other.lower() == name.lower()]
        suggestions += difflib.get_close_matches(name, candidates, cutoff=_MIN_NAME_SIMILARITY)
        hint = f" Did you mean {suggestions[0]!r}?" if suggestions else ""
        return f"The name {name!r} is not known.{hint} {self._advice.replace('{name}', name)}".rstrip()

    def _format_unknown_function(self, name: str) -> str:
        suggestions = difflib.get_close_matches(name.lower(), self._functions, cutoff=_MIN_FUNCTION_SIMILARITY)
        hint = (
            f" Did you mean {suggestions[0]!r}?" if suggestions and not _UNSUPPORTED_FUNCTIONS.fullmatch(name) else ""
        )
        return f"There is no function {name!r}.{hint} The functions are {', '.join(self._functions)}."

    def _is_value(self, word: str) -> bool:
        return self.get_variable(word) is not None or normalize_name(word) in CONSTANTS

    def _find_segmentations(self, word: str) -> list[tuple[str, ...]]:
        """Return up to two segmentations of `word` into known names, by dynamic programming over suffixes."""
        if self._is_value(word) or word in self._functions:
            return [(word,)]
        if (
            len(word) > MAX_NAME_LENGTH
            or word in _GREEK_LETTERS
            or word in INFINITY_NAMES
            or _UNSUPPORTED_FUNCTIONS.fullmatch(word)
        ):
            return []
        suffix_segmentations: dict[int, list[tuple[str, ...]]] = {len(word): [()]}
        for start in reversed(range(len(word))):
            suffix_segmentations[start] = [
                (word[start:end], *suffix)
                for end in range(start + 1, len(word) + 1)
                for suffix in suffix_segmentations[end]
                if self._is_valid_segment(word[start:end], is_last=not suffix)
            ][:2]
        return suffix_segmentations[0]

    def _is_valid_segment(self, segment: str, is_last: bool) -> bool:
        """Whether `segment` may occur in a concatenation. `is_last` says whether it ends the word."""
        # log2x may be log(2x).
        can_precede_argument = segment.isalpha() and bool(_BRACKETLESS_FUNCTIONS.fullmatch(segment))
        return self._is_value(segment) or (segment in self._functions and (is_last or can_precede_argument))

    def _split_concatenation(self, token: Token) -> list[Token]:
        """Split a concatenation such as thetax into one token for each name."""
        segmentations = self._find_segmentations(token.text) if token.kind == "name" else []
        if len(segmentations) > 1:
            first, second = (" ".join(segmentation) for segmentation in segmentations)
            raise token.build_error(f"{token.text} can be read in two ways. Write {first} or {second}.")
        if not segmentations or len(segmentations[0]) == 1:
            return [token]
        split_tokens = []
        start = token.start
        for word in segmentations[0]:
            split_tokens.append(replace(token, text=word, start=start, end=start + len(word)))
            start += len(word)
        return split_tokens

    def _resolve_token(self, token: Token, following: Sequence[Token]) -> Token:
        """Attach its value to a number or name token. `following` distinguishes calls from products."""
        if token.kind == "number":
            return replace(token, value=self._parse_number(token))
        if token.kind != "name":
            return token
        name = token.text
        argument_count = _count_arguments(following)
        value = self.get_variable(name)
        if value is not None and name in self._functions and argument_count:
            # beta(a, b) can only be the function and beta(1 - x) only a product, but gamma(a) may be either.
            if argument_count == 1 and name not in arithmetic.BINARY_FUNCTION_NAMES:
                raise token.build_error(self._format_name_conflict(name))
            value = value if argument_count == 1 else None
        if value is not None:
            return replace(token, value=value)
        if name in self._functions:
            has_exponent = bool(following) and following[0].kind in ("^", "⁽") and name not in _GREEK_LETTERS
            if not (argument_count or has_exponent or _BRACKETLESS_FUNCTIONS.fullmatch(name)):
                advice = self._advice.replace("{name}", name)
                raise token.build_error(f"The function {name} needs brackets, as in {name}(...). {advice}".rstrip())
            return replace(token, kind="function", value=self._functions[name])
        if normalize_name(name) in CONSTANTS:
            return replace(token, value=CONSTANTS[normalize_name(name)])
        if (
            argument_count
            and name not in _GREEK_LETTERS
            and (argument_count > 1 or _UNSUPPORTED_FUNCTIONS.fullmatch(name))
        ):
            raise token.build_error(self._format_unknown_function(name))
        raise token.build_error(self.format_unknown_name(name))

    def _parse_number(self, token: Token) -> Expression:
        exponent_marker = re.search("[eE](?=[-+])", token.text)
        if exponent_marker and self.get_variable(exponent_marker[0]) is not None:
            digits, exponent = token.text.split(exponent_marker[0])
            raise token.build_error(
                f"{token.text} can be read in two ways, since {exponent_marker[0]} is declared. "
                f"Write {digits}*10^({exponent}) or {digits}*{exponent_marker[0]}{exponent}."
            )
        try:
            return arithmetic.parse_number(token.text)
        except ModelError as error:
            raise token.build_error(str(error)) from None

    def _format_name_conflict(self, name: str) -> str:
        """Return the error message for a name that is both a variable and a function."""
        available_synonyms = [other for other in arithmetic.SYNONYMS.get(name, []) if self.get_variable(other) is None]
        remedy = (
            f"{available_synonyms[0]}(...)"
            if available_synonyms
            else "another name for the variable, to leave this one"
        )
        return (
            f"{name} is both a variable and a function. Write {name}*(...) for a product, or {remedy} for the function."
        )


def _count_arguments(tokens: Sequence[Token]) -> int:
    """Count the items in the bracketed group that `tokens` starts with, or return 0 if there is none."""
    if not tokens or tokens[0].kind not in ("(", "[", "{"):
        return 0
    depth = 0
    argument_count = 1
    for token in tokens:
        depth += token.depth_change
        if depth == 1 and token.kind == ",":
            argument_count += 1
        if not depth:
            break
    return argument_count
