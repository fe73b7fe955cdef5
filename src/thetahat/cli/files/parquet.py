"""Read a Parquet file, or a directory of them."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import polars as pl

from thetahat.cli.files.grid import Column, Grid
from thetahat.cli.files.numerals import sample_decimal_marks
from thetahat.core.errors import DataError
from thetahat.data.columns import get_column

SIGNATURE = b"PAR1\x15"
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetFile(NamedTuple):
    source: bytes | Path
    label: str
    hive_keys: dict[str, str | None]  # The name=value pairs in its path, as text: 007 and 7 are different keys.

    def read(self, query: Callable[[pl.LazyFrame], pl.LazyFrame] = pl.LazyFrame.lazy) -> pl.DataFrame:
        keys = [pl.lit(value, pl.String).alias(name) for name, value in self.hive_keys.items()]
        try:
            return query(pl.scan_parquet(self.source, glob=False, hive_partitioning=False).with_columns(keys)).collect()
        except (pl.exceptions.PanicException, pl.exceptions.PolarsError, OSError) as error:
            cause = "a parser error" if isinstance(error, pl.exceptions.PanicException) else str(error).split("\n")[0]
            raise DataError(f"{self.label} cannot be read as Parquet ({cause}). It may be damaged.") from None


def list_files(directory: Path) -> list[ParquetFile]:
    """Return the data files of a directory in order of their paths."""
    files = []
    for path in filter(partial(_is_data_file, directory), sorted(directory.rglob("*"))):
        files.append(file := ParquetFile(path.resolve(), str(path), {}))
        stored_names = file.read(pl.LazyFrame.clear).columns
        for part in path.relative_to(directory).parent.parts:
            name, equals_sign, value = map(unquote, part.partition("="))
            if equals_sign and name not in stored_names:
                file.hive_keys[name] = None if value == _NULL_PARTITION else value
    if not files:
        raise DataError(f"{directory} is a directory with no Parquet files. Name a file in it.")
    return files


def _is_data_file(directory: Path, path: Path) -> bool:
    """Spark, Dask and Hive store metadata under names that begin with a dot or an underscore."""
    if not path.is_file() or any(part[0] in "._" and "=" not in part for part in path.relative_to(directory).parts):
        return False
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq") or file.read(len(SIGNATURE)) == SIGNATURE


def read_grid(files: list[ParquetFile], label: str, max_rows: int | None = None) -> Grid:
    """Concatenate the files' rows, or the first `max_rows` of them, with one type for each column."""
    frames: list[pl.DataFrame] = []
    for file in files:
        frames.append(file.read(partial(pl.LazyFrame.slice, offset=0, length=max_rows)))
        max_rows = None if max_rows is None else max_rows - frames[-1].height
        if set(frames[-1].columns) != set(frames[0].columns):
            raise DataError(f"{file.label} and {files[0].label} have different columns. Keep one table in a directory.")
    try:
        frame = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError:
        raise DataError(f"The files in {label} give different types to a column. Keep one table in it.") from None
    if frame.is_empty():
        raise DataError(f"{label} has no rows.")
    frame = frame.drop(pl.selectors.starts_with("__index_level_"))  # The row labels that pandas saves.
    columns = [build_column(cells, files) for cells in frame]
    return Grid(columns, range(1, frame.height + 1), "row", sample_decimal_marks(frame), [])


def build_column(cells: pl.Series, files: list[ParquetFile]) -> Column:
    is_hive_key = cells.name in files[-1].hive_keys
    return Column(cells.name, cells, read_keys=None if is_hive_key else partial(_read_keys, cells, files))


def _read_keys(cells: pl.Series, files: list[ParquetFile]) -> pl.Series:
    if cells.dtype.is_nested():
        raise DataError(f"Column {cells.name!r} holds several values in each cell, so it cannot name groups.")
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return cells.fill_nan(None) if cells.dtype.is_float() else cells
    labels = cells.cast(pl.String).str.normalize("NFC").replace("", None)
    if cells.dtype == pl.String:
        return labels
    levels = cells.dtype.categories if isinstance(cells.dtype, pl.Enum) else _read_declared_levels(cells, files)
    return labels.cast(pl.Enum(levels.str.normalize("NFC").unique(maintain_order=True))) if len(levels) else labels


def _read_declared_levels(cells: pl.Series, files: list[ParquetFile]) -> pl.Series:
    """Read the order of a pandas Categorical or an ordered Arrow dictionary, which Polars discards. Empty if none."""
    import pyarrow.parquet

    from thetahat.data.labels import merge_level_orders

    orders = []
    for file in files:
        reader = pyarrow.parquet.ParquetFile(io.BytesIO(file.source) if isinstance(file.source, bytes) else file.source)
        stored = get_column(reader.read([cells.name]), cells.name)
        orders += [chunk.dictionary.to_pylist() for chunk in stored.chunks if getattr(stored.type, "ordered", False)]
    return pl.Series(merge_level_orders(orders, set(cells.unique().drop_nulls())) if orders else [], dtype=pl.String)
