"""Find the separator of delimited text, and split it row by row."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from statistics import mode

from thetahat.cli.files.layout import Row, is_comment, is_name, is_number, is_value, sample_data_rows
from thetahat.cli.files.numerals import BLANKS, MAX_QUOTED, DecimalMark
from thetahat.core.errors import DataError

_ALIGNED = "  "  # Two or more spaces, so that a cell may contain single spaces.
# Commas also occur within numbers, and spaces within anything, so they are tried last.
_SEPARATORS = ["\t", ";", "|", ",", _ALIGNED, " "]
ONE_COLUMN = "\x1f"  # A separator that does not occur in text.


def find_separator(head: str, decimal: DecimalMark | None) -> str:
    """Prefer a separator that yields numbers, and then one that also splits a header."""
    # csv.Sniffer takes decimal commas for separators, and is misled by titles.
    scores = {ONE_COLUMN: (False, False, False)}
    for separator in _SEPARATORS:
        if not (rows := parse_head_rows(head, separator)):
            continue
        sample = sample_data_rows(rows)
        split_rows = [row for row in sample if len(row.cells) > 1]
        headers = [row for row in rows if row.line < sample[0].line and not any(map(is_number, row.cells))]
        has_header = any(len(row.cells) > 1 for row in headers)
        if " " in separator:  # Among words, spaces are separators only if the header has as many.
            widths = {row.width for row in sample} if separator == _ALIGNED else {mode(row.width for row in sample)}
            has_header = any(widths == {row.width} or has_row_names(head, separator, row, sample) for row in headers)
            if not has_header:
                split_rows = [row for row in split_rows if separator == " " and not any(map(is_name, row.cells))]
        has_numbers = 2 * sum(any(map(is_number, row.cells)) for row in split_rows) >= len(sample)
        if 2 * len(split_rows) < len(sample) or (" " in separator and not has_numbers):
            continue
        if separator in ", " and not max(scores.values())[0] and _splits_numbers(head, separator, decimal, split_rows):
            return ONE_COLUMN
        if has_numbers and has_header:
            return separator
        scores[separator] = (has_numbers, has_header, True)
    return max(scores, key=scores.__getitem__)


def has_row_names(head: str, separator: str, header: Row, data_rows: list[Row]) -> bool:
    """Whether each row starts with a name for which the header has no cell, as R and pandas write them."""
    names = [row.cells[0] for row in data_rows]
    widths = {len(row.cells) for row in data_rows}
    if widths != {len(header.cells) + 1} or not any(row.cells[-1] for row in data_rows) or len(set(names)) < len(names):
        return False
    is_quoted = head.split("\n")[data_rows[0].line - 1].startswith(f'"{names[0]}"')
    # Between commas, an extra cell is more often the result of an unquoted decimal comma.
    return is_quoted or (separator.isspace() and (_is_index(names) or not any(map(is_value, names))))


def _is_index(cells: list[str]) -> bool:
    return len(cells) > 1 and cells[0].isdecimal() and cells == [str(int(cells[0]) + i) for i in range(len(cells))]


def _splits_numbers(head: str, separator: str, decimal: DecimalMark | None, sample: list[Row]) -> bool:
    """Whether lines such as `1,5` or `1 500` each hold one number, and not two."""
    lines = [Row(index + 1, [line.strip()]) for index, line in enumerate(head.split("\n")) if is_value(line.strip())]
    split_lines = [row for row in lines if row.line >= sample[0].line and separator in row.cells[0]]
    if not split_lines or not all(is_number(row.cells[0]) and row.cells[0][-1] != "," for row in split_lines):
        return False
    if len(lines) == 1 and lines[0].cells[0].count(separator) > 1:
        return False  # `120 300 450` alone is a list: a sample has more than one value.
    first_cells = [row.cells[0].split()[0] for row in lines]
    if separator == " " and len(lines) > 2 and first_cells[0] in "01" and _is_index(first_cells):
        return False
    if decimal == "," and separator == ",":
        return True
    preceding_rows = [row for row in parse_head_rows(head, separator) if row.line < lines[0].line]
    if preceding_rows:
        last_fields = [row.cells[0].split(separator)[-1] for row in split_lines]
        return len(preceding_rows[-1].cells) == 1 or not all(map(is_number, last_fields))
    if decimal is None and all(separator in row.cells[0] for row in lines):
        problem = f"Line {split_lines[0].line}: {split_lines[0].cells[0]!r} could be one number or several."
        raise DataError(f"{problem} Add a header row that names the columns or, if it is one number, give --decimal.")
    return True


def parse_head_rows(head: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(DataError):  # A wrong separator breaks quoting; a real error is raised when the body is parsed.
        rows.extend(row for row in _split_rows(head, separator, 1, strict=False) if row.nonempty_cells)
    return rows


def parse_body_rows(text: str, separator: str, first_line: int, width: int) -> Iterator[Row]:
    """The rows that are not empty, each with a cell for every column."""
    for row in _split_rows(text, separator, first_line, strict=True):
        if not any(row.cells) or (is_comment(row) and (" " in separator or len(row.cells) == 1)):
            continue
        if len(row.cells) < width or any(row.cells[width:]):
            count = min(len(row.cells), max(row.width, width))
            problem = f"{separator.join(row.cells)[:MAX_QUOTED]!r} has {count} cell{'s' * (count > 1)}"
            advice = "Give every row one cell for each column, and quote any cell that holds a separator."
            raise DataError(f"Line {row.line}: {problem}, but the table has {width}. {advice}")
        # Each line of a row looks like a row itself where `"` is used for ditto.
        is_multiline = any("\n" in cell for cell in row.cells)
        lines = [line.split(separator) for line in separator.join(row.cells).split("\n")] if is_multiline else []
        if lines and all(len(cells) == len(row.cells) and any(map(is_number, cells)) for cells in lines):
            raise DataError(f"Line {row.line}: a quotation mark joins this row to the next. Remove it, or close it.")
        yield Row(row.line, row.cells[:width])


def _split_rows(text: str, separator: str, first_line: int, *, strict: bool) -> Iterator[Row]:
    if " " in separator:  # Remove padding and the space in `< 0.5`, and keep `# hours` one cell.
        text = re.sub(r"(?m)^ +| +$|(?:(?<=[<>≤≥$£])|(?<=[<>]=)) (?=\d)", "", text)
        text = re.sub(r"(?m)^(#+) +", "\\1\u00a0", text)
    if separator == _ALIGNED:
        text, separator = re.sub(" {2,}", "\t", text), "\t"
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for cells in reader:
            yield Row(line, [cell.strip(BLANKS) for cell in cells])
            line = first_line + reader.line_num
    except csv.Error as error:
        raise DataError(f"Line {line} cannot be split into cells ({error}). Check its quotes.") from None
