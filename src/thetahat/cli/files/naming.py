"""Match the name of a column or a sheet ignoring case and spacing."""

import unicodedata

from thetahat.core.errors import DataError


def normalize_name(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold().lstrip("# ")  # A header may be a comment.


def format_names(names: list[str]) -> str:
    return ", ".join(map(repr, names))


def find_name(query: str, names: list[str], kind: str) -> str:
    """Return the name that equals `query`, or else the only one that does after normalization."""
    matches = [query] if query in names else [name for name in names if normalize_name(name) == normalize_name(query)]
    if not matches:
        raise DataError(f"No {kind} is named {query!r}. The {kind}s are {format_names(names)}.")
    if len(matches) > 1:
        raise DataError(f"{query!r} could mean any of {format_names(matches)}. Type the name exactly.")
    return matches[0]
