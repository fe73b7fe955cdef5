"""Read delimited text: its first lines determine the layout, and Polars parses the rest."""

import re
from contextlib import suppress
from itertools import starmap, zip_longest
from typing import Any

import polars as pl

from thetahat.cli.files.content import Content, decode
from thetahat.cli.files.dialect import ONE_COLUMN, find_separator, has_row_names, parse_body_rows, parse_head_rows
from thetahat.cli.files.grid import Column, Grid, convert_to_keys, find_filled_rows, is_blank
from thetahat.cli.files.layout import find_layout
from thetahat.cli.files.numerals import SAMPLE_ROWS, DecimalMark, sample_decimal_marks, suggest_mark
from thetahat.core.errors import DataError

_HEAD_BYTES = 30_000
# Excel's sep= line, without its newline so that removing it preserves line numbers.
_DECLARATION = re.compile(r'"?sep=([^"\r\n])"?[,;\t ]*(?=\n)', re.IGNORECASE)
_Body = tuple[list[Column], pl.Series]  # The columns, and the line number of each row.


def read_text_grid(content: Content, decimal: DecimalMark | None, column: str | None, encoding: str | None) -> Grid:
    content, assumed_encoding = decode(content, encoding)
    head_size = min(content.data.find(b"\n", _HEAD_BYTES) + 1 or len(content.data), _skip_lines(content, SAMPLE_ROWS))
    head = content.data[:head_size].decode("utf-8-sig").replace("\r\n", "\n")
    if content.contains(b"\0") or re.search(r"[\x01-\x08\x0e-\x19\x1f]", head):
        raise DataError("The file is not text. Save the data as CSV in UTF-8, or give --encoding.")
    declaration = _DECLARATION.match(head)
    separator = declaration[1] if declaration else find_separator(head, decimal)
    rows = parse_head_rows(head[declaration.end() if declaration else 0 :], separator)
    if not rows:
        raise DataError("The file is empty.")
    header, data_rows, notes = find_layout(rows, "line", column)
    sample = [pl.Series(cells) for cells in zip_longest(*(row.cells for row in data_rows), fillvalue="")]
    marks, hint = sample_decimal_marks(sample), suggest_mark(head, separator)
    if header is None and len(data_rows) == 1 and not content.data[_skip_lines(content, data_rows[0].line) :].strip():
        values = pl.Series(data_rows[0].cells[: data_rows[0].width])  # One line of numbers is one sample.
        return Grid([Column("column 1", values)], pl.Series([data_rows[0].line] * len(values)), "line", marks, [], hint)

    width = max(row.width for row in data_rows)
    names = header.cells[: header.width] if header else [f"column {index + 1}" for index in range(width)]
    if header and has_row_names(head, separator, header, data_rows):
        names = ["", *names]
        notes.append("The header has one cell fewer than the rows, so their first cells were read as row names.")
    first_line = data_rows[0].line
    if separator == ONE_COLUMN and content.contains(b'"') and content.contains(b'""'):
        # Writers quote a lone empty cell to tell it from an empty line.
        content = Content(re.sub(rb'(?m)^""(?=\r?$)', b"NA", content.data))
        first_line = rows[-len(data_rows) - 1].line + 1 if header else first_line
    # Parsing discards the text, so floats are parsed directly only where the decimal mark is known to be a point.
    dtype: Any = pl.Float64() if decimal == "." or (decimal is None and marks == {"."}) else pl.Int64()
    schema = [dtype if _is_parsable(cells, dtype) else pl.String() for cells in sample[: len(data_rows[0].cells)]]
    parsed = _parse_with_polars(content, separator, first_line, names, schema)
    columns, lines = parsed or _parse_by_row(content, separator, first_line, names)
    return Grid(columns, lines, "line", marks, notes, hint, assumed_encoding)


def _is_parsable(cells: pl.Series, dtype: pl.DataType) -> bool:
    return 0 < (cells != "").sum() == cells.cast(dtype, strict=False).count()


def _skip_lines(content: Content, count: int) -> int:
    """Return the byte offset at which the first `count` lines end."""
    return next(re.finditer(rb"(?:.*\n?){%d}" % count, content.data)).end()


def _parse_with_polars(
    content: Content, separator: str, first_line: int, names: list[str], schema: list[pl.DataType]
) -> _Body | None:
    """Parse the lines as `schema`, or failing that as text. None unless each line becomes one complete row."""

    def parse(dtypes: list[pl.DataType], indices: list[int] | None = None) -> pl.DataFrame:
        # Every column is read at first, or else Polars ignores rows with too many cells.
        options: Any = {"separator": separator, "skip_lines": first_line - 1, "has_header": False, "glob": False}
        named_dtypes = {f"column_{index + 1}": dtype for index, dtype in enumerate(dtypes)}
        return pl.read_csv(content.path or content.data[:], schema=named_dtypes, columns=indices, **options)

    def build_column(index: int, name: str) -> Column:
        def read_keys() -> pl.Series:  # As floats, 1.10 and 1.1 have become one label.
            return convert_to_keys(parse(text_schema, [index]).to_series().filter(is_filled))

        cells = frame.to_series(index).filter(is_filled)
        return Column(name, cells, read_keys=None if cells.dtype == pl.String else read_keys)

    start = _skip_lines(content, first_line - 1)
    quote_count = content.count_matches(b'"', start) if content.contains(b'"', start) else 0
    # Polars cannot skip spaces before a cell, and takes an unclosed quotation mark for a closed one.
    is_padded = " " in separator or (quote_count and content.count_matches(f'{separator} "'.encode(), start))
    if is_padded or quote_count % 2 or not separator.isascii() or len(schema) < len(names):
        return None
    text_schema: list[pl.DataType] = [pl.String()] * len(schema)
    for dtypes in (schema, text_schema):
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            frame = parse(dtypes)
            break
    else:
        return None
    is_filled = find_filled_rows(frame)
    joins_lines = quote_count and frame.height != content.count_matches(b"\n", start) + (content.data[-1:] != b"\n")
    if joins_lines or not all(is_blank(cells).all() for cells in frame.get_columns()[len(names) :]):
        return None
    if frame.to_series(len(names) - 1).filter(is_filled).has_nulls():
        # Polars pads short rows. The number of separators distinguishes them from rows that end in an empty cell.
        blank_count = content.count_matches(b"\n\n", start) + content.count_matches(b"\n\r\n", start)
        texts = [cells for cells in frame if quote_count and cells.dtype == pl.String]
        quoted_count = sum(int(cells.str.count_matches(separator, literal=True).sum()) for cells in texts)
        expected_count = (frame.height - blank_count) * (frame.width - 1) + quoted_count
        if content.count_matches(separator.encode(), start) != expected_count:
            return None
    return list(starmap(build_column, enumerate(names))), is_filled.arg_true() + first_line


def _parse_by_row(content: Content, separator: str, first_line: int, names: list[str]) -> _Body:
    """Parse with the csv module, which is slower but can name the invalid line."""
    text = content.data[_skip_lines(content, first_line - 1) :].decode("utf-8-sig")
    rows = parse_body_rows(text.replace("\r\n", "\n"), separator, first_line, len(names))
    schema = {"line": pl.UInt32} | {str(i): pl.String for i in range(len(names))}
    lines, *cells = pl.DataFrame([(row.line, *row.cells) for row in rows], schema=schema, orient="row")
    return list(map(Column, names, cells)), lines
