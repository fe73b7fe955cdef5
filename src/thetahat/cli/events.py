"""The `--event` option: a column of indicators, or `column=label`."""

import unicodedata
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from thetahat.core.errors import DataError

if TYPE_CHECKING:
    import polars as pl

_EVENT_WORDS = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}
_MAX_LISTED_LABELS = 10


def parse_column_label(text: str, column_names: Collection[str] = ()) -> tuple[str, str | None]:
    """Split `state=F` into the column name and the label, which is None without `=`.

    Text that equals one of `column_names` is not split, since a name may contain `=`.
    """
    if "=" not in text or text in column_names:
        return text, None
    name, _, label = (part.strip() for part in text.partition("="))
    if not (name and label):
        raise DataError(f"Give a column, or a column and a label, as in state=F; got {text!r}.")
    return name, unicodedata.normalize("NFC", label)


def replace_event_words(cells: "pl.Series") -> "pl.Series":
    """Replace yes, no, true, false and their initials by 1 and 0, in any letter case."""
    words = cells.str.to_lowercase()
    # Without T beside it, F means failure as often as false.
    digits = _EVENT_WORDS | {"t": "1", "f": "0"} if (words == "t").any() else _EVENT_WORDS
    return words.replace_strict(digits, default=cells)


def match_event_label(name: str, label: str, levels: Collection[Any]) -> list[Any]:
    """Return the `levels` of column `name` that equal `label`, in any letter case or as numbers. None is missing."""
    present_levels = [level for level in levels if level is not None]
    matches = [level for level in present_levels if _normalize_label(level) == _normalize_label(label)]
    if not matches:
        examples = ", ".join(repr(str(level)) for level in present_levels[:_MAX_LISTED_LABELS])
        if len(present_levels) > _MAX_LISTED_LABELS:
            examples += ", ..."
        raise DataError(f"No row of column {name!r} has the label {label!r}. Its labels are {examples or 'missing'}.")
    if len(matches) == len(present_levels) < len(levels):
        raise DataError(
            f"Column {name!r} holds only {label!r} and missing cells, which could be censored or unknown. "
            "Give the censored rows a label."
        )
    return matches


def _normalize_label(label: Any) -> float | str:
    try:
        return float(str(label))
    except ValueError:
        return unicodedata.normalize("NFC", str(label)).strip().casefold()
