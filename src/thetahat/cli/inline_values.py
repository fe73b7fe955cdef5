"""The `--values` option: a sample given on the command line."""

import re

import polars as pl

from thetahat.cli.files.grid import Column, Grid
from thetahat.cli.files.numerals import DecimalMark, sample_decimal_marks
from thetahat.cli.files.table import Table
from thetahat.core.errors import DataError


def parse_values(values: str, *, decimal: DecimalMark | None = None, keep_totals: bool = False) -> Table:
    """Parse the numbers of --values. A comma separates them, unless it is the decimal mark."""
    values = re.sub(r"(?<=[<>=≤≥])\s+", "", values)
    if decimal != "," and re.search(r"\d,\d", values) and re.search(r"[^\s,][\s;]+[^\s,]", values):
        raise DataError("--values mixes commas and spaces. Use one of them, or give --decimal , if it is one.")
    cells = pl.Series(re.findall(r"[^\s;]+" if decimal == "," else r"[^\s;,]+", values), dtype=pl.String)
    if cells.is_empty():
        raise DataError("--values holds no numbers.")
    marks = sample_decimal_marks([cells])
    grid = Grid([Column("values", cells)], range(1, len(cells) + 1), "value", marks, [], mark_hint=".")
    return Table(grid, decimal, keep_totals)
