"""The codes of a qualifier column, and the censoring operators that they stand for."""

import re
from functools import partial

import polars as pl

from thetahat.cli.censoring import EXCLUDED
from thetahat.cli.files.grid import convert_to_text
from thetahat.cli.files.naming import format_names
from thetahat.cli.files.numerals import MISSING, NON_DETECT, find_matching_rows
from thetahat.cli.files.table import Table
from thetahat.cli.qualifiers.column_names import (
    has_qualifier_word,
)
from thetahat.core.errors import DataError


def _build_code_pattern(code: str) -> str:
    """Match `code` alone, or in a list of short codes such as `A:<`, `U*` or `2,4`."""
    return rf"""(?i)^[\s'"]*(\w\w?[,:;/ ]+)*({code})([,:;/ ]+\w\w?)*[\s'"*]*$"""


# The pattern of each operator's codes. The operator ND means < for a limit that must be positive.
_CODES = {
    "<=": _build_code_pattern("<=|≤"),
    ">=": _build_code_pattern(">=|≥"),
    "<": _build_code_pattern("<<?[bej]?|[bej]<|lt|less than"),
    ">": _build_code_pattern(r">>?[ej]?|[ej]>|gt|greater than|>\s*u?(lo[lq]|[dq]l)"),
    "ND": _build_code_pattern(f"u[bjlm]?|[bj]u|{NON_DETECT}"),
}
_USGS_PEAK_CODES = {  # The first match decides, so a historic peak is excluded even if it is censored.
    "peak_cd": {EXCLUDED: _build_code_pattern("7|o")}
    | _CODES
    | {"<": _build_code_pattern("4|<"), ">": _build_code_pattern("8|>")},
    "gage_ht_cd": _CODES | {"<": _build_code_pattern("4|<")},
}
DETECTED_CODES = {"", "=", "j", "e", "detect", "detected"}
_SYMBOL = _build_code_pattern("[<>]=?|[≤≥]|<<|>>")
ABBREVIATIONS = r"\w\w?(\W+\w\w?)*"  # U, ND and LT also mean unknown, North Dakota and Lithuania.
_UNKNOWN_INEQUALITY = r"^\s*[<>≤≥][^>]*$"  # Such as <0.5, whose number may differ from the value.
_MAX_LISTED_CODES = 10


def parse_codes(codes: set[str], name: str) -> dict[str, str]:
    """Map the censoring codes of column `name` to their operators."""
    operators = {code: operator for code in codes if (operator := parse_code(code, name))}
    other_codes = codes - operators.keys() - {""}
    if unknown_codes := {code for code in other_codes if re.search(_UNKNOWN_INEQUALITY, code)}:
        raise DataError(
            f"Column {name!r} has the unknown codes {format_codes(unknown_codes)}. Write < or > alone, with the limit "
            "as the value. If no value is censored, give --qualifier none."
        )
    if other_codes and not operators:
        raise DataError(
            f"Column {name!r} has no censoring code such as <, > or ND. It has {format_codes(other_codes)}. Name the "
            f'code of non-detects, as in --qualifier "{name}=CODE", or give --qualifier none.'
        )
    return operators


def format_codes(codes: set[str]) -> str:
    return format_names(sorted(codes - {""})[:_MAX_LISTED_CODES])


def has_symbol(codes: set[str]) -> bool:
    return any(re.search(_SYMBOL, code) for code in codes)


def _get_patterns(name: str) -> dict[str, str]:
    return _USGS_PEAK_CODES.get(name.lower().removeprefix("ag_"), _CODES)


def parse_code(code: str, name: str) -> str | None:
    return next((operator for operator, pattern in _get_patterns(name).items() if re.search(pattern, code)), None)


def has_censoring_code(table: Table, name: str) -> bool:
    patterns = _get_patterns(name)
    if patterns is _CODES and table.columns[name].cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    alternatives = [*patterns.values(), _UNKNOWN_INEQUALITY] if has_qualifier_word(name) else patterns.values()
    return any(table.map_column(name, partial(_has_match, "|".join(alternatives))))


def _has_match(pattern: str, cells: pl.Series) -> bool:
    return not find_matching_rows(convert_to_codes(cells), pattern).is_empty()


def list_codes(table: Table, name: str) -> set[str]:
    """The distinct cells of a column, with "" for the missing ones."""
    codes = pl.concat(table.map_column(name, pl.Series.unique))
    return {"" if code.lower() in MISSING else code for code in convert_to_text(convert_to_codes(codes)).fill_null("")}


def convert_to_codes(cells: pl.Series) -> pl.Series:
    """pandas stores integer codes as floats if any is missing."""
    return (cells.cast(pl.Int64, strict=False) if cells.dtype.is_float() else cells).cast(pl.String)
