"""The tokeniser. Tokens keep their source offsets so that error messages can point at them."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from thetahat.core.errors import ModelError

BRACKET_PAIRS = {"(": ")", "[": "]", "{": "}", "⁽": "⁾"}  # The last pair encloses a run of superscripts.

_TOKEN_PATTERN = re.compile(
    r"(?P<number>(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*|[√∞∈])"
    r"|(?P<sign>\*\*|<=|>=|!=|\.\.\.|[-+*/^!|,&=<>≤≥()\[\]{}⁽⁾])"
    r"|(?P<stray>\S)"
)
_HOMOGLYPHS = str.maketrans("−–×·⋅∙∗÷∕∣⩽⩾≦≧", "--*****//|≤≥≤≥")
_SYNONYMS = {"**": "^", "≤": "<=", "≥": ">=", "√": "sqrt", "∞": "oo", "∈": "in", "&": "and"}
_ADVICE = {"\\": " LaTeX is not read: write theta for \\theta, and a/b for \\frac{a}{b}."}
_ERROR_CONTEXT_LENGTH = 60  # Characters of source shown on either side of an error.


@dataclass(frozen=True)
class Token:
    """A token with normalised `text`, read from `source[start:end]`."""

    kind: str  # "number", "name", "function", or the operator or bracket itself.
    text: str
    source: str
    start: int
    end: int
    value: Any = None  # The value of a number or name, or the callable of a function.

    @property
    def depth_change(self) -> int:
        """1 for an opening bracket, -1 for a closing bracket, and otherwise 0."""
        if self.kind in BRACKET_PAIRS:
            return 1
        return -1 if self.kind in BRACKET_PAIRS.values() else 0

    def build_error(self, problem: str) -> ModelError:
        """Return an error that states `problem` and shows the source with a caret under this token."""
        context_start, context_end = max(self.start - _ERROR_CONTEXT_LENGTH, 0), self.start + _ERROR_CONTEXT_LENGTH
        before = ("..." if context_start else "") + self.source[context_start : self.start]
        after = self.source[self.start : context_end] + ("..." if context_end < len(self.source) else "")
        line = "".join(character if character.isprintable() else " " for character in before + after)
        return ModelError(f"{problem}\n    {line}\n    {' ' * len(before)}^")


def tokenize(source: str) -> list[Token]:
    """Split `source` into tokens, normalising Unicode variants and synonyms."""
    normalized, offsets = _normalize_source(source)
    tokens = []
    for match in _TOKEN_PATTERN.finditer(normalized):
        text = _SYNONYMS.get(match[0], match[0])
        if text.isidentifier():
            kind = "name"
        elif match["number"]:
            kind = "number"
        else:
            kind = text
        token = Token(kind, text, source, offsets[match.start()], offsets[match.end() - 1] + 1)
        if kind != "name" and (match["stray"] or match["name"]):
            source_text = source[token.start : token.end]
            raise token.build_error(f"A formula cannot contain {source_text!r}.{_ADVICE.get(source_text, '')}")
        tokens.append(token)
    return tokens


def _normalize_source(source: str) -> tuple[str, list[int]]:
    """Return the normalised text (𝜃 becomes θ, x² becomes x⁽2⁾) and the source offset of each character."""
    characters: list[tuple[str, int]] = []
    for offset, character in enumerate(source):
        normalized = unicodedata.normalize("NFKC", character).translate(_HOMOGLYPHS)
        if unicodedata.decomposition(character).startswith("<super>"):
            if characters and characters[-1][0] == "⁾":
                characters.pop()
                normalized = f"{normalized}⁾"
            else:
                normalized = f"⁽{normalized}⁾"
        characters += [(normalized_character, offset) for normalized_character in normalized]
    return "".join(character for character, _ in characters), [offset for _, offset in characters]
