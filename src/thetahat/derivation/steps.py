"""The steps of a derivation as records of text and SymPy formulas, independent of the output format."""

from typing import Any, NamedTuple


class Notation(NamedTuple):
    """A mathematical notation, such as L(θ) or Var(X), that each output format renders differently."""

    kind: str
    terms: tuple[Any, ...]


class Sentence(NamedTuple):
    """Prose with inline mathematics. `text` is a format string with one field for each of `terms`."""

    text: str
    terms: tuple[Any, ...]


class Formula(NamedTuple):
    """A displayed line of mathematics. Relation symbols and connecting words among `parts` are strings."""

    parts: tuple[Any, ...]


Line = Sentence | Formula


class Step(NamedTuple):
    """A titled section of a derivation."""

    title: str
    lines: tuple[Line, ...]


class Verdicts(NamedTuple):
    """The properties of an estimator. Each is None where it could be neither proved nor disproved."""

    unbiased: bool | None = None
    consistent: bool | None = None
    attains_bound: bool | None = None  # The Cramér-Rao bound.
    mvue: bool | None = None  # Minimum-variance unbiased estimator.


def make_sentence(text: str, *terms: Any) -> Sentence:
    """A term that is a list is rendered with commas between its items."""
    return Sentence(text, terms)


def make_formula(*parts: Any) -> Formula:
    return Formula(parts)


def make_notation(kind: str, *terms: Any) -> Notation:
    return Notation(kind, terms)
