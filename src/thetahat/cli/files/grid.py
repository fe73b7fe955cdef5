"""The representation of every file format: named columns whose cells are not yet validated."""

from collections.abc import Callable
from functools import reduce
from typing import Literal, NamedTuple

import polars as pl

from thetahat.cli.files.numerals import AMOUNT, BLANKS, SAMPLE_ROWS, SPREADSHEET_ERROR, DecimalMark, find_matching_rows

# A column of `12 h` or `#REF!` counts as numeric, or else a clean column of row numbers would be chosen.
_QUANTITY = rf"^\s*((\W*|[A-Z]{{3}} \(?){AMOUNT}\D*|{SPREADSHEET_ERROR})$"


class Column(NamedTuple):
    name: str  # Empty where the header leaves the column unnamed.
    cells: pl.Series  # Of a numeric type if they are unambiguously numbers.
    stored_numbers: pl.Series | None = None  # A sheet's cells are all given as text. True where it holds a number.
    read_keys: Callable[[], pl.Series] | None = None  # Given where `convert_to_keys` would alter the labels.


class Grid(NamedTuple):
    columns: list[Column]
    lines: range | pl.Series  # The line number of each data row, counted from 1.
    unit: Literal["line", "row", "value"]
    marks: frozenset[DecimalMark]  # The decimal marks that the first rows prove.
    notes: list[str]  # Assumptions about the layout, for the summary.
    mark_hint: DecimalMark | None = None  # The one that its separator, currencies or dates suggest.
    assumed_encoding: str | None = None


def convert_to_text(cells: pl.Series) -> pl.Series:
    """The cells without surrounding blanks. Those without a text form, such as lists, show their type."""
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        return pl.repeat(f"<{cells.dtype}>", len(cells), eager=True).set(cells.is_null(), None)
    return cells.cast(pl.String).str.strip_chars(BLANKS)


def convert_to_keys(cells: pl.Series) -> pl.Series:
    """Labels as they are written, or integers if the conversion is lossless."""
    labels = convert_to_text(cells).str.normalize("NFC").replace("", None)
    integers = labels.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(labels) else labels


def find_filled_rows(frame: pl.DataFrame) -> pl.Series:
    """A mask of the rows that have a cell that is not blank. Text is slower to check, so it is checked last."""
    first, *others = sorted(frame, key=lambda cells: cells.dtype == pl.String)
    return reduce(lambda mask, cells: mask if mask.all() else mask | ~is_blank(cells), others, ~is_blank(first))


def is_blank(cells: pl.Series) -> pl.Series:
    return convert_to_text(cells).fill_null("") == "" if cells.dtype == pl.String else cells.is_null()


def has_quantities(cells: pl.Series) -> bool:
    if cells.dtype != pl.String:
        return cells.dtype.is_numeric() and cells.null_count() < len(cells)
    return any(len(find_matching_rows(part, _QUANTITY)) for part in (cells.head(SAMPLE_ROWS), cells))
