"""Read a table from text, a workbook or Parquet, and raise DataError if it is ambiguous."""

from pathlib import Path

from thetahat.cli.files import parquet
from thetahat.cli.files.content import XLS_SIGNATURE, ZIP_SIGNATURE, decompress, open_content
from thetahat.cli.files.delimited import read_text_grid
from thetahat.cli.files.grid import Grid
from thetahat.cli.files.numerals import DecimalMark
from thetahat.cli.files.table import Table
from thetahat.core.errors import DataError


def read_table(
    source: str, *, decimal: DecimalMark | None = None, keep_totals: bool = False, **options: str | None
) -> Table:
    """Read a file, a Parquet directory, or standard input for "-". `options`: sheet, column, encoding."""
    try:
        return Table(_read_grid(source, decimal, **options), decimal, keep_totals)
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or source}: {error.strerror or error}.") from None


def _read_grid(source: str, decimal: DecimalMark | None, sheet: str | None = None, **options: str | None) -> Grid:
    """Detect the format from the file signature. `column`, a name in the header, identifies the header and sheet."""
    if sheet is None and source != "-" and Path(source).is_dir():
        return parquet.read_grid(parquet.list_files(Path(source)), source)
    label = "Standard input" if source == "-" else source
    content = decompress(open_content(source), label)
    if content.data[:4] in (ZIP_SIGNATURE, XLS_SIGNATURE):
        from thetahat.cli.files.workbook import read_workbook_grid

        return read_workbook_grid(content, label, sheet, options.get("column"))
    if sheet is not None:
        raise DataError(f"{label} is not a workbook, so --sheet does not apply.")
    if content.data[:5] == parquet.SIGNATURE:
        return parquet.read_grid([parquet.ParquetFile(content.path or content.data[:], label, {})], label)
    return read_text_grid(content, decimal, options.get("column"), options.get("encoding"))
