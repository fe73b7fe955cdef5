"""Parquet data for `--scheduler`: Dask's workers read the columns in use, with the file reader's conversions.

The conversion of a numeric column is row by row, so each worker does it. That of any other column depends on all its
values, so it is done once, on the distinct values, and the workers look up the results.
"""

from collections.abc import Callable
from functools import partial
from math import isclose
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import pandas as pd
import polars as pl

import thetahat as th
from thetahat.cli.censoring import Bounds, compute_bounds, list_censoring_notes
from thetahat.cli.events import parse_column_label
from thetahat.cli.files import parquet
from thetahat.cli.files.grid import Grid
from thetahat.cli.files.numerals import SAMPLE_ROWS, DecimalMark, find_matching_rows
from thetahat.cli.files.table import Table
from thetahat.cli.files.totals import STATISTIC_NAME
from thetahat.cli.qualifiers.selection import Qualifier
from thetahat.core.errors import DataError, RowError

# These bound the memory of a worker, and of the command's own process.
MAX_PARTITION_ROWS = 2_000_000
MAX_DISTINCT_VALUES = 2_000_000
MAX_ROWS_FOR_SUMMARY_CHECK = 100_000
_LABEL_TYPES = (pl.String, pl.Categorical, pl.Enum)
_BOUND_NAMES = ("(lower bound)", "(upper bound)")


class _Partition:
    """A range of rows in one file. `first_row` numbers its first row in the whole table, from 1."""

    def __init__(self, file: parquet.ParquetFile, offset: int, first_row: int, schema: dict[str, Any]) -> None:
        self.file = file
        self.first_row = first_row
        self._offset = offset
        self._row_count = MAX_PARTITION_ROWS
        self._schema = schema

    def read(self, name: str) -> pl.Series:
        frame = self.file.read(
            lambda rows: rows.slice(self._offset, self._row_count).select(pl.selectors.by_name(name))
        )
        return frame.to_series().cast(self._schema[name])


class _Conversion(NamedTuple):
    stored_name: str
    convert: Callable[[pl.Series], pl.Series]


class _Censoring(NamedTuple):
    inputs: list[_Conversion | None]  # The first four arguments of `compute_bounds`.
    is_discrete: bool
    has_left_censoring: bool = False

    def compute_bounds(self, partition: _Partition) -> Bounds:
        columns: Any = [source and source.convert(partition.read(source.stored_name)) for source in self.inputs]
        values, operators, qualifiers, events = columns
        values, events = values.to_numpy(), None if events is None else events.to_numpy()
        try:
            return compute_bounds(
                values, operators, qualifiers, events, lambda *_: self.is_discrete, self.has_left_censoring
            )
        except RowError as error:
            raise DataError(error.format_at(f"row {partition.first_row + error.row}")) from None

    def count_marked_rows(self, partition: _Partition) -> tuple[int, int]:
        return self.compute_bounds(partition).marked_counts


class PartitionedTable(Table):
    """A table whose numeric accessors return names of columns of `build_dask_frame()`, in place of values."""

    def __init__(self, source: str | None, decimal: DecimalMark | None, keep_totals: bool) -> None:
        self._source = str(source)
        self._files = _list_files(source)
        super().__init__(parquet.read_grid(self._files, self._source, SAMPLE_ROWS), decimal, keep_totals)
        self._schema = {column.name: column.cells.dtype for column in self._grid.columns}
        self._conversions: dict[str, _Conversion] = {}
        self._key_names: list[str] = []
        self._censoring: _Censoring | None = None
        self.key_levels: dict[str, pl.Series] = {}  # For each key that is replaced by its index among these levels.
        self._partitions: list[_Partition] = []
        self._row_count = 0
        for file in self._files:
            row_count = file.read(lambda rows: rows.select(pl.len())).item()
            for offset in range(0, row_count, MAX_PARTITION_ROWS):
                self._partitions.append(_Partition(file, offset, self._row_count + offset + 1, self._schema))
            self._row_count += row_count

    def map_column(self, name: str, function: Callable[[pl.Series], Any]) -> list[Any]:
        return self._map_partitions(partial(_apply_to_column, self.get_column(name).name, function))

    def read_observations(self, name: str, allow_censoring: bool = True) -> Any:
        """Return the name of the values and, if any is censored, the conversion that gives the operators."""
        operators = None
        if self.get_column(name).cells.dtype.is_numeric():
            conversion = self._plan_conversion(name, methodcaller("read_numbers", name))
        else:
            distinct, table = self._read_distinct_values(name)
            values, distinct_operators = table.read_observations(name, allow_censoring)
            conversion = _plan_lookup(distinct, values)
            operators = None if distinct_operators is None else _plan_lookup(distinct, distinct_operators)
        if not self._keep_totals:
            self._reject_summary_rows(name, conversion)
        return self._add_column(name, conversion), operators

    def add_bounds(
        self, values: str, operators: Any, qualifier: Qualifier | None, events: str | None, is_discrete: bool
    ) -> Any:
        """Replace the columns `values` and `events` by bounds, and return those as a censored sample."""
        qualifiers = qualifier and self._plan_conversion(qualifier.name, qualifier.read_operators)
        inputs = [self._conversions.pop(values), operators, qualifiers, self._conversions.pop(events or "", None)]
        self._censoring = _Censoring(inputs, is_discrete)
        counts = self._map_partitions(self._censoring.count_marked_rows)
        left_count, right_count = map(sum, zip(*counts, strict=True))
        self._censoring = self._censoring._replace(has_left_censoring=left_count > 0)
        self.notes += list_censoring_notes(left_count, right_count)
        return th.censored(*_BOUND_NAMES)

    def read_events(self, text: str) -> Any:
        name, label = parse_column_label(text, self.names)
        read = methodcaller("read_events", text)
        if label is None:
            return self._add_column(name, self._plan_conversion(name, read))
        distinct, table = self._read_distinct_values(name)
        return self._add_column(name, _plan_lookup(distinct, read(table)))

    def add_covariate(self, name: str, is_categorical: bool) -> None:
        if is_categorical or self.get_column(name).cells.dtype.is_numeric():
            read = methodcaller("read_levels" if is_categorical else "read_covariate", name)
            self._conversions[name] = self._plan_conversion(name, read)
        else:
            distinct, table = self._read_distinct_values(name)
            self._conversions[name] = _plan_lookup(distinct, table.read_covariate(name, distinct.counts))

    def add_key(self, name: str) -> None:
        self._key_names.append(name)
        if self.get_column(name).cells.dtype.is_integer():
            self._conversions[name] = self._plan_conversion(name, methodcaller("read_keys", name))
            return
        # Integer codes sort as the keys do, and keep types that pandas would alter.
        distinct, table = self._read_distinct_values(name)
        keys = table.read_keys(name)
        self.key_levels[name] = keys.drop_nulls().unique().sort()
        self._conversions[name] = _plan_lookup(distinct, keys.rank("dense").cast(pl.Int64) - 1)

    def build_dask_frame(self) -> Any:
        read = partial(
            _read_partition, conversions=self._conversions, key_names=self._key_names, censoring=self._censoring
        )
        empty_columns = {
            name: convert(pl.Series(stored_name, [], self._schema[stored_name]))
            for name, (stored_name, convert) in self._conversions.items()
        }
        empty_columns |= dict.fromkeys(_BOUND_NAMES if self._censoring else (), pl.Series(dtype=pl.Float64))
        meta = _convert_to_pandas(pl.DataFrame(empty_columns), self._key_names)
        return dd.from_map(read, self._partitions, meta=meta, enforce_metadata=False)

    def _add_column(self, name: str, conversion: _Conversion) -> str:
        while name in self._conversions:  # One stored column may have several uses.
            name += " (numeric)"
        self._conversions[name] = conversion
        return name

    def _map_partitions(self, function: Callable[[_Partition], Any]) -> list[Any]:
        return list(dask.compute(*map(dask.delayed(function, pure=False), self._partitions)))

    def _plan_conversion(self, name: str, read: Callable[[Table], Any]) -> _Conversion:
        column = self.get_column(name)
        if column.cells.dtype.is_numeric():
            return _Conversion(column.name, partial(_convert_numeric, read, self._files[-1:]))
        distinct, table = self._read_distinct_values(name)
        return _plan_lookup(distinct, read(table))

    def _read_distinct_values(self, name: str) -> tuple["_DistinctValues", Table]:
        """Return a column's distinct values, and a table of them whose row numbers are their first occurrences."""
        stored_name = self.get_column(name).name
        task = dask.delayed(partial(_count_values, stored_name), pure=False)
        tasks = list(map(task, self._partitions))
        while len(tasks) > 1:
            tasks = [dask.delayed(_merge_counts)(name, tasks[i : i + 8]) for i in range(0, len(tasks), 8)]
        counts = tasks[0].compute()
        column = parquet.build_column(counts["value"].alias(stored_name), self._files)
        grid = self._grid._replace(columns=[column], lines=counts["first_row"])
        return _DistinctValues(column.cells, counts["count"]), Table(grid, self._decimal, keep_totals=True)

    def _reject_summary_rows(self, name: str, conversion: _Conversion) -> None:
        """The reader's check needs all rows in memory, so in a large table any suspect row is an error."""
        if self._row_count <= MAX_ROWS_FOR_SUMMARY_CHECK:
            table = Table(parquet.read_grid(self._files, self._source), self._decimal, keep_totals=False)
            table.read_observations(name)
            self.notes += table.notes
            return
        advice = "which --scheduler cannot check in a table this large. If every row is data, give --keep-totals."
        for stored_name, dtype in self._schema.items():
            labels = self.map_column(stored_name, _find_summary_label) if dtype in _LABEL_TYPES else []
            if label := next(filter(None, labels), None):
                raise DataError(f"{label!r} in column {stored_name!r} could mark a summary row, {advice}")
        sums = self.map_column(conversion.stored_name, partial(_sum_values, conversion.convert))
        last_value = sums[-1][1]
        if last_value and isclose(sum(total for total, _ in sums), 2 * last_value):
            raise DataError(f"The last value of column {name!r} could be the total of the others, {advice}")


class _DistinctValues(NamedTuple):
    values: pl.Series
    counts: pl.Series


def _list_files(source: str | None) -> list[parquet.ParquetFile]:
    if source is None or source == "-":
        raise DataError("--scheduler needs a Parquet file or directory.")
    path = Path(source)
    if path.is_dir():
        return parquet.list_files(path)
    with path.open("rb") as file:
        if file.read(len(parquet.SIGNATURE)) != parquet.SIGNATURE:
            raise DataError(f"--scheduler needs a Parquet file or directory, which {source} is not.")
    return [parquet.ParquetFile(path.resolve(), source, {})]


def _apply_to_column(stored_name: str, function: Callable[[pl.Series], Any], partition: _Partition) -> Any:
    return function(partition.read(stored_name))


def _find_summary_label(cells: pl.Series) -> str | None:
    labels = cells.cast(pl.String)
    rows = find_matching_rows(labels, rf"{STATISTIC_NAME}|total\W*$")
    return labels[rows[0]] if len(rows) else None


def _sum_values(convert: Callable[[pl.Series], pl.Series], cells: pl.Series) -> tuple[Any, Any]:
    """Return the sum of the values, and the last value."""
    values = convert(cells).fill_nan(None)
    return values.sum(), values[-1]


def _count_values(stored_name: str, partition: _Partition) -> pl.DataFrame:
    rows = partition.read(stored_name).to_frame("value")
    first_row = pl.int_range(pl.len(), dtype=pl.Int64) + partition.first_row
    return _merge_counts(stored_name, [rows.with_columns(first_row=first_row, count=pl.lit(1, pl.Int64))])


def _merge_counts(name: str, frames: list[pl.DataFrame]) -> pl.DataFrame:
    groups = pl.concat(frames).group_by("value", maintain_order=True)
    counts = groups.agg(pl.col("first_row").min(), pl.col("count").sum())
    if counts.height > MAX_DISTINCT_VALUES:
        raise DataError(
            f"Column {name!r} has over {MAX_DISTINCT_VALUES:,} distinct values, too many for --scheduler to convert. "
            "Store it as numbers (as integers for --by), or leave out --scheduler."
        )
    return counts


def _plan_lookup(distinct: _DistinctValues, converted: Any) -> _Conversion:
    converted = pl.Series(converted)
    if converted.dtype == pl.String:  # Every partition then has the same levels.
        converted = converted.cast(pl.Enum(converted.drop_nulls().unique().sort()))
    mapping = pl.DataFrame({"value": distinct.values, "converted": converted})
    return _Conversion(distinct.values.name, partial(_look_up, mapping))


def _look_up(mapping: pl.DataFrame, cells: pl.Series) -> pl.Series:
    return cells.to_frame("value").join(mapping, "value", "left", maintain_order="left")["converted"]


def _convert_numeric(read: Callable[[Table], Any], files: list[parquet.ParquetFile], cells: pl.Series) -> pl.Series:
    grid = Grid([parquet.build_column(cells, files)], range(1, len(cells) + 1), "row", frozenset(), [])
    return pl.Series(read(Table(grid, None, keep_totals=True)))


def _read_partition(
    partition: _Partition, conversions: dict[str, _Conversion], key_names: list[str], censoring: _Censoring | None
) -> pd.DataFrame:
    columns: dict[str, Any] = {name: convert(partition.read(stored)) for name, (stored, convert) in conversions.items()}
    if censoring:
        columns |= zip(_BOUND_NAMES, censoring.compute_bounds(partition)[:2], strict=True)
    return _convert_to_pandas(pl.DataFrame(columns), key_names)


def _convert_to_pandas(frame: pl.DataFrame, key_names: list[str]) -> pd.DataFrame:
    """Drop the rows with a missing key, and give each column a type that does not depend on the partition's values."""
    if key_names:
        frame = frame.drop_nulls(pl.selectors.by_name(key_names))
    columns: dict[str, Any] = {}
    for cells in frame:
        if isinstance(cells.dtype, pl.Enum):
            codes = cells.to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
            columns[cells.name] = pd.Categorical.from_codes(codes, pd.Index(cells.dtype.categories.to_list()))
        elif cells.dtype.is_integer() and cells.name not in key_names:
            columns[cells.name] = cells.to_pandas(use_pyarrow_extension_array=True)
        else:
            columns[cells.name] = cells.to_numpy()
    return pd.DataFrame(columns)
