"""Find the header among the first rows of a text file or a sheet."""

import re
from itertools import takewhile, zip_longest
from typing import NamedTuple

from thetahat.cli.files.naming import normalize_name
from thetahat.cli.files.numerals import MAX_QUOTED, MISSING, NON_DETECT, OBSERVATION, PARENTHESIZED
from thetahat.core.errors import DataError

_VALUE = re.compile(
    r"(about|approx|around|ca|circa|over|under|eur|gbp|usd)?\W*\d[^_]*|[-+?.–—]+|[-+]?inf(inity)?|#\S+[!?]"
    rf"|[<≤][^>]*|[>≥]=?|{NON_DETECT}|yes|no|true|false",
    re.IGNORECASE,
)
_UNIT = (
    r"[kMGcdmµμun]?(m|g|s|[lL]|Pa|N|J|Wh?|V|Hz|mol|bar|Bq|Sv)|h|d|a|t|min|ft|in|mi|psi|ksi|k?cfs|mph|kt|rpm"
    r"|(sec(ond)?|minute|hour|hr|day|week|month|year|yr|cycle|mile|count|degree|met(er|re)|lb|ton(ne)?|knot)s?"
    r"|inch(es)?|feet|pp[mbt]|dB|K|(°|deg ?)[CF]?|%|[$€£]|USD|EUR"
)
_UNIT_POWER = f"({_UNIT})[-^⁻123¹²³]*"
# Any letter case is allowed, except that T, M, NS and NM are codes for a trace or a missing value.
_UNITS = re.compile(rf"(?!([ADGMST]|N[GLMS])$)(?i:[\[(]\D.*[\])]|\[[-1]\]|{_UNIT_POWER}([/·*. ]{_UNIT_POWER})*)")
_RULE_OR_RDB_FORMAT = re.compile(r"[-–=:+]+|\d+[sdn]")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def nonempty_cells(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def width(self) -> int:
        """The number of cells, excluding trailing empty cells."""
        return max((i + 1 for i, cell in enumerate(self.cells) if cell), default=0)


def is_number(cell: str) -> bool:
    return re.fullmatch(OBSERVATION, re.sub(PARENTHESIZED, r"\1\2\3", cell)) is not None


def is_value(cell: str) -> bool:
    """Whether a cell is data, even if unusable (`<LOD`, `12 h`), and so is not a column name."""
    return _VALUE.fullmatch(cell) is not None or is_number(cell)


def is_name(cell: str) -> bool:
    return not is_value(cell) and cell.lower() not in MISSING


def is_comment(row: Row) -> bool:
    return re.match(r"#+(\s|$)", row.cells[0]) is not None


def sample_data_rows(rows: list[Row]) -> list[Row]:
    """The second half of the rows that are not comments, which excludes titles."""
    rows = [row for row in rows if not is_comment(row)] or rows
    return rows[len(rows) // 2 :]


def find_layout(rows: list[Row], unit: str, column: str | None) -> tuple[Row | None, list[Row], list[str]]:
    """Return the header, the data rows and notes. The name `column` distinguishes the header from a title."""
    comments = list(takewhile(is_comment, rows[:-1]))
    body = rows[len(comments) :]
    columns = enumerate(zip_longest(*(row.cells for row in sample_data_rows(body)), fillvalue=""))
    value_columns = [i for i, cells in columns if sum(map(is_value, cells)) >= max(1, sum(map(is_name, cells)))]
    header = _find_header_by_shape(body, value_columns) if value_columns else body[0]
    if header is None and comments and comments[-1].width == body[0].width:
        header = comments[-1]  # As numpy.savetxt writes it, where the names may have their own separator.
    split_comments = [Row(row.line, re.findall(r"[^#,\s]+", " ".join(row.cells))) for row in comments[-1:]]
    candidates = rows + [row for row in split_comments if row.width == body[0].width]
    named_rows = [r for r in candidates if column and normalize_name(column) in map(normalize_name, r.nonempty_cells)]
    if header not in named_rows:
        header = next((row for row in named_rows if not any(map(is_number, row.cells))), header)
    if header is None and any(map(is_name, body[0].cells)):
        subject = f"{unit.title()} {body[0].line}: {', '.join(body[0].nonempty_cells)[:MAX_QUOTED]!r}"
        raise DataError(f"{subject} could be a header or data. Start the table with names that begin with a letter.")
    data_rows, notes = [row for row in body if header is None or row.line > header.line], []
    while header and len(data_rows) > 1 and _is_units_row(data_rows[0], value_columns):
        notes.append(f"{unit.title()} {data_rows.pop(0).line} was skipped as a row of units or formats.")
    if not data_rows:
        cause = ", where a quotation mark encloses the lines below" if "\n" in "".join(rows[-1].cells) else ""
        raise DataError(f"There are no data below {unit} {rows[-1].line}{cause}.")
    return header, data_rows, notes


def _is_units_row(row: Row, value_columns: list[int]) -> bool:
    if all(map(_RULE_OR_RDB_FORMAT.fullmatch, row.nonempty_cells)):
        return len(row.nonempty_cells) > 1 or not row.nonempty_cells[0].isalnum()
    if len(row.cells) > 1 and row.cells == [f"({index + 1})" for index in range(len(row.cells))]:
        return True  # Column numbers, not accounting negatives.
    has_unit = any(_UNITS.fullmatch(cell) for index, cell in enumerate(row.cells) if index in value_columns)
    return has_unit and not any(is_value(cell) and not re.fullmatch(r"\W+|\W?[01][/=].*", cell) for cell in row.cells)


def _find_header_by_shape(rows: list[Row], value_columns: list[int]) -> Row | None:
    """The last row of names that has only titles above it; None if the first row is already data."""
    header = None
    for i, row in enumerate(rows[:-1]):
        if is_number(row.nonempty_cells[0]):
            break
        if any(is_name(row.cells[index]) for index in value_columns if index < len(row.cells)):
            if i == 0 or (not any(map(is_number, row.cells)) and _are_titles(rows[:i], row, rows[i + 1])):
                header = row
        elif row.width > value_columns[-1] and row.width >= rows[-1].width and not _is_metadata(row):
            break
    return header


def _is_metadata(row: Row) -> bool:
    """Whether a row is a `# comment` or a `key: value` pair."""
    return re.match(r"#+\s*[^\W\d]|[^\W\d][^:]*:(\s|$)", row.nonempty_cells[0]) is not None


def _are_titles(preceding_rows: list[Row], header: Row, next_row: Row) -> bool:
    """Whether the rows above a header cannot be the table's real header, with this one a row of bad data."""
    previous_row = preceding_rows[-1]
    is_separated = header.line - previous_row.line > next_row.line - header.line
    if is_separated or (_is_metadata(previous_row) and header.width >= next_row.width):
        return True
    # Only the consecutive lines directly above the header are ambiguous.
    adjacent_rows = [row for i, row in enumerate(reversed(preceding_rows)) if row.line == previous_row.line - i]
    return all(_is_metadata(row) or not header.width <= row.width <= len(header.cells) for row in adjacent_rows)
