"""Convert a file's cells to numbers and labels, whatever kind of file they came from."""

import re
from collections.abc import Callable, Collection
from typing import Any

import polars as pl

from thetahat.cli.events import match_event_label, parse_column_label, replace_event_words
from thetahat.cli.files import numerals
from thetahat.cli.files.grid import Column, Grid, convert_to_keys, convert_to_text, has_quantities
from thetahat.cli.files.naming import find_name, format_names, normalize_name
from thetahat.cli.files.numerals import AMOUNT, OBSERVATION, SAMPLE_ROWS, DecimalMark, find_matching_rows, is_missing
from thetahat.cli.files.totals import find_summary_rows
from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError


class Table:
    """A file's columns. Each is validated only when requested, so errors in unused columns are ignored."""

    def __init__(self, grid: Grid, decimal: DecimalMark | None, keep_totals: bool) -> None:
        self._grid = grid
        self._decimal = decimal
        self._keep_totals = keep_totals
        self.notes = grid.notes
        self.assumed_encoding = grid.assumed_encoding
        names = pl.Series([column.name for column in grid.columns if column.name], dtype=pl.String).str.normalize("NFC")
        if names.is_duplicated().any():
            raise DataError(f"Two columns are named {names.filter(names.is_duplicated())[0]!r}. Rename one.")
        self.names: list[str] = names.to_list()
        # Unnamed columns, such as row numbers, are read only on request.
        self.columns = {f"column {index + 1}": column for index, column in enumerate(grid.columns) if not column.name}
        self.columns |= zip(self.names, (column for column in grid.columns if column.name), strict=True)

    def format_location(self, row: int) -> str:
        """Locate a data row, counted from 0, in the file: "line 7", "row 7" or "value 7"."""
        return f"{self._grid.unit} {self._grid.lines[int(row)]}"

    def map_column(self, name: str, function: Callable[[pl.Series], Any]) -> list[Any]:
        """Apply `function` to each partition of a column's cells. A table in memory has one."""
        return [function(self.get_column(name).cells)]

    def find_numeric_column(self, used: Collection[str] = ()) -> str:
        """The name of the one column that is numeric, excluding the `used` names."""
        if len(self.names) == 1:
            return self.names[0]
        unused = [name for name in self.names if normalize_name(name) not in map(normalize_name, used)]
        if not (names := [name for name in unused if any(self.map_column(name, has_quantities))]):
            raise DataError(f"No column holds numbers. The columns are {format_names(self.names)}.")
        if len(names) > 1:
            raise DataError(f"Several columns hold numbers: {format_names(names)}. Choose one with --column.")
        return names[0]

    def read_numbers(self, name: str) -> Floats:
        """A column's values, NaN where missing."""
        return self.read_observations(name, allow_censoring=False)[0]

    def read_observations(self, name: str, allow_censoring: bool = True) -> tuple[Floats, pl.Series | None]:
        """A column's values and, if any is censored, each row's operator: <, <=, >, >=, + or null."""
        column = self.get_column(name)
        values, operators = self._parse_numbers(column, "a number", allow_censoring)
        columns = [other.cells for other in self._grid.columns]
        for row, label, is_established in () if self._keep_totals else find_summary_rows(values, columns):
            cell = repr(label.strip()[: numerals.MAX_QUOTED] if label else f"{values[row]:.15g}")
            if is_established:
                problem = f"{cell} marks a summary row" if label else f"{cell} is the total of column {column.name!r}"
                raise DataError(self._locate(row, f"{problem}. Delete the row or, if it is data, give --keep-totals."))
            self.notes.append(self._locate(row, f"{cell} could mark a summary row, but was read as data."))
        return values.to_numpy(), operators

    def read_events(self, text: str) -> Floats:
        """1 where the event was observed, 0 where it was not, NaN where missing. `text` may be `column=label`."""
        name, label = parse_column_label(text, self.names)
        if label is not None:
            levels = self.read_levels(name)
            observed_levels = match_event_label(name, label, levels.unique(maintain_order=True).to_list())
            return levels.is_in(observed_levels).cast(pl.Float64).to_numpy(writable=True)
        column = self.get_column(name)
        if not (cells := column.cells).dtype.is_numeric():
            cells = replace_event_words(convert_to_text(cells))
        expected = f'1 or 0, yes or no, true or false. For other labels, give --event "{name}=LABEL"'
        return self._parse_numbers(Column(name, cells, column.stored_numbers), expected)[0].to_numpy(writable=True)

    def read_keys(self, name: str) -> pl.Series:
        """A column's labels for grouping, null where the cell is empty."""
        column = self.get_column(name)
        # A sheet's error cells are not labels: they would group unrelated rows.
        is_sheet = column.stored_numbers is not None
        if is_sheet and len(rows := find_matching_rows(column.cells, f"^{numerals.SPREADSHEET_ERROR}$")):
            raise self._build_cell_error(column, rows, "a label")
        return (column.read_keys() if column.read_keys else convert_to_keys(column.cells)).alias(column.name)

    def read_levels(self, name: str) -> pl.Series:
        """A column's labels, even where they look like numbers. Null where missing."""
        keys = self.read_keys(name)
        if keys.dtype.is_numeric() or keys.dtype == pl.Enum:
            return keys.cast(pl.Float64) if keys.dtype.is_decimal() else keys
        labels = convert_to_text(keys)
        labels = labels.set(is_missing(labels) & (labels.str.to_lowercase() != "none"), None)  # None, Mild, Severe.
        return labels if self.get_column(name).cells.dtype == pl.Categorical else convert_to_keys(labels)

    def read_covariate(self, name: str, counts: pl.Series | None = None) -> pl.Series:
        """Return floats if at least half of the values, weighted by `counts`, are numbers, and otherwise labels."""
        column = self.get_column(name)
        if not column.cells.dtype.is_numeric():
            cells = convert_to_text(column.cells)
            counts = pl.ones(len(cells), pl.Int64, eager=True) if counts is None else counts
            number_count = counts.gather(find_matching_rows(cells, f"^{AMOUNT}$|{numerals.PARENTHESIZED}")).sum()
            is_text = 2 * number_count < counts.filter(~is_missing(cells)).sum()
            if is_text or column.cells.dtype in (pl.Categorical, pl.Enum):
                return self.read_levels(name)
        return self._parse_numbers(column, "a number like most of the column")[0].fill_nan(None).alias(column.name)

    def get_column(self, name: str) -> Column:
        return self.columns[name if name in self.columns else find_name(name, self.names, "column")]

    def _parse_numbers(
        self, column: Column, expected: str, allow_censoring: bool = False
    ) -> tuple[pl.Series, pl.Series | None]:
        if column.cells.dtype.is_numeric():
            return column.cells.cast(pl.Float64), None
        cells, is_stored = convert_to_text(column.cells), column.stored_numbers
        digits, affixes = numerals.split_affixes(cells if is_stored is None else cells.set(is_stored, None))
        censored, amounts = affixes.drop_nulls("operator"), affixes.drop_nulls("currency")
        if len(censored) and not allow_censoring:
            raise self._build_cell_error(column, censored["row"], "exact. Only the values in --column may be censored")
        if len(currencies := amounts.unique("currency", keep="first", maintain_order=True)) > 1:
            raise self._build_cell_error(column, currencies["row"][1:], f"in {amounts['currency'][0]} like the first")
        mark = self._decimal or self._find_mark(column, digits)
        values = numerals.parse(digits, mark)
        if is_stored is not None:
            values = cells.cast(pl.Float64, strict=False).zip_with(is_stored, values)
        unparsed_rows = values.is_null().arg_true()
        if len(invalid_rows := unparsed_rows.filter(~is_missing(cells.gather(unparsed_rows)))):
            if re.fullmatch(OBSERVATION, cells[invalid_rows[0]]):
                expected = f"a number with {mark!r} as its decimal mark"
            elif allow_censoring:
                expected += ". Correct the cell. Write a censored value with its limit, as in <0.5 or >1800"
            raise self._build_cell_error(column, invalid_rows, expected)
        if cells.gather(affixes["row"]).str.contains("(", literal=True).any():
            self.notes.append(f"Numbers in parentheses in column {column.name!r} were read as negative.")
        return values, cells.clear(len(cells)).scatter(censored["row"], censored["operator"]) if len(censored) else None

    def _find_mark(self, column: Column, digits: pl.Series) -> DecimalMark:
        if marks := numerals.find_decimal_marks(digits.head(SAMPLE_ROWS)) or numerals.find_decimal_marks(digits):
            return marks[0]
        if (rows := find_matching_rows(digits, numerals.AMBIGUOUS_NUMBER)).is_empty():
            return "."
        cell, text = digits[rows[0]], column.cells.cast(pl.String)
        has_dollar_thousands = text.gather(rows).str.contains(r"(^|[^R])[$£].*,").any()  # As in $1,656.
        file_marks = self._grid.marks | frozenset[DecimalMark](["."] if has_dollar_thousands else [])
        hint = numerals.suggest_mark(text[rows[0]]) or self._grid.mark_hint
        # A sheet's stored numbers are evidence too: 464 may be stored where 1.656 was left as text.
        mark = numerals.infer_mark(digits.fill_null(text), file_marks, hint)
        subject = self._locate(rows[0], f"{cell!r} in column {column.name!r}")
        if mark is None:
            readings = f"{cell.replace(',', '.')} or {re.sub('[.,]', '', cell)}"
            raise DataError(f"{subject} could be {readings}. Give the decimal mark with --decimal , or --decimal .")
        if mark not in cell or not (file_marks or hint):
            self.notes.append(f"{subject} was read with {mark!r} as the decimal mark. --decimal sets another.")
        return mark

    def _build_cell_error(self, column: Column, rows: pl.Series, expected: str) -> DataError:
        row, cell = rows[0], convert_to_text(column.cells)[rows[0]]
        problem = f"{cell[: numerals.MAX_QUOTED]!r} in column {column.name!r} is not {expected}."
        if cell == numerals.UNCALCULATED:
            problem = f"the formula in column {column.name!r} has no saved result. Recalculate and save the workbook."
        elif expected.startswith("a number") and re.fullmatch(numerals.NON_DETECT, cell, re.IGNORECASE):
            problem = f"{cell!r} in column {column.name!r} is a non-detect with no detection limit. "
            problem += "Write the limit, as in <0.5, to fit it as left-censored. Omitting it would bias the fit."
        elif row == 0 and cell[0].isalpha() and self._grid.lines[0] > 1 and expected.startswith("a number"):
            problem += f" If it is the header, leave an empty {self._grid.unit} above it. If a unit, write [{cell}]."
        count = f" There are {len(rows):,} such cells." if len(rows) > 1 else ""
        return DataError(self._locate(row, problem + count))

    def _locate(self, row: int, message: str) -> str:
        return f"{self.format_location(row).capitalize()}: {message}"
