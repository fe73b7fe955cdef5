"""Serialize a table of results."""

import io
from typing import Any

import polars as pl

from thetahat.presentation.strict_json import format_strict_json

_FORMULA = r"^(\s*[-+=@＝＋－＠]|[\t\r\n])"
_NUMBER = r"^[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def serialize_table(frame: pl.DataFrame, suffix: str) -> bytes:
    if suffix.lower() == ".parquet":
        frame.write_parquet(buffer := io.BytesIO())
        return buffer.getvalue()
    if suffix.lower() == ".json":
        return (format_strict_json(convert_to_records(frame)) + "\n").encode()
    columns = [_escape_formulas(c) if c.dtype == pl.String else c for c in map(_convert_to_json_type, frame)]
    # The header is written as a row, since escaping may make two names equal.
    names = pl.DataFrame([_escape_formulas(pl.Series(frame.columns, dtype=pl.String)).to_list()], orient="row")
    separator = {".csv": ",", ".tsv": "\t"}[suffix.lower()]
    text = "".join(pl.DataFrame(part).write_csv(separator=separator, include_header=False) for part in (names, columns))
    # Excel needs a byte-order mark to detect UTF-8. Other programs mishandle it, so ASCII text has none.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def convert_to_records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """The rows, with JSON-compatible values."""
    return pl.DataFrame(map(_convert_to_json_type, frame)).to_dicts()


def _convert_to_json_type(cells: pl.Series) -> pl.Series:
    """The cells as numbers, booleans or text."""
    if cells.dtype.is_float():
        return cells.fill_nan(None)
    if cells.dtype in (pl.Duration, pl.Binary) or cells.dtype.is_nested():  # Polars cannot cast these to text.
        return pl.Series(cells.name, [None if cell is None else str(cell) for cell in cells.to_list()], pl.String)
    return cells if cells.dtype.is_integer() or cells.dtype == pl.Boolean else cells.cast(pl.String)


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    # Where semicolons separate cells, a spreadsheet starts a new one after each.
    return ("'" + cells).zip_with(is_formula, cells).str.replace_all(r";(\s*[-+=@])", ";'$1").alias(cells.name)
