"""Parse numbers in the formats of different locales. The patterns are valid in both `re` and Polars."""

import re
from collections.abc import Iterable
from typing import Literal

import polars as pl

DecimalMark = Literal[".", ","]

BLANKS = " \t\u00a0\u202f\u200b\ufeff"
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")
SPREADSHEET_ERROR = r"#[A-Z][A-Z/0_]+[!?]"
NON_DETECT = r"n\.?d\.?|bdl|blo[dq]|bql|<\s*(lo[dq]|m?dl|[pm]?[qr]l)|no[nt][- ]?detect\w*|below (detect|quanti).*"
UNCALCULATED = "#UNCALCULATED!"  # The placeholder for a formula without a saved result.
MAX_QUOTED = 60  # The characters of a cell or row that a message quotes.
SAMPLE_ROWS = 1000  # The rows from which a column's format is inferred. All rows are still validated.

_DIGIT_SEPARATORS = " \u00a0\u202f'’"


def _build_number_pattern(mark: str, grouping: str) -> str:
    integer_part = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_DIGIT_SEPARATORS}][0-9]{{3}})+)"
    return f"[-+−]?(?:{integer_part}(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+−]?[0-9]+)?"


_WITH_POINT, _WITH_COMMA = _build_number_pattern(".", ","), _build_number_pattern(",", ".")
_NUMBER = f"(?:{_WITH_POINT}|{_WITH_COMMA})"
_CURRENCY = r"[A-Z]{0,2}\$|[€£¥₹₩₽₺₪฿₫₴₦]|USD|EUR|GBP|CHF|JPY|CAD|AUD|kr\.?|zł|Kč"
AMOUNT = rf"(?:(?P<sign>[-−])?(?P<prefix>{_CURRENCY})\s*)?(?P<number>{_NUMBER})(?:\s*(?P<suffix>{_CURRENCY}))?"
# An amount with an optional censoring operator: <0.5, >= $1,000 or 1800+.
OBSERVATION = rf"(?:(?P<operator>[<>]=?|[≤≥])\s*)?{AMOUNT}(?:\s*(?P<plus>\+))?"
# An accounting negative, such as (12.5) or $(12.5). Its groups hold all but the parentheses.
PARENTHESIZED = rf"^({_CURRENCY})?\s*\(((?:{_CURRENCY})? ?{_NUMBER} ?(?:{_CURRENCY})?)\)( ?(?:{_CURRENCY}))?$"
AMBIGUOUS_NUMBER = f"^[-+−]?[0-9][0-9{_DIGIT_SEPARATORS}]*[.,][0-9]{{3}}$"
_DECIMAL_COMMA_CURRENCY = r"(?i)[€₽₺₫₴]|R\$|(?<![^\W_])(eur|euros?|kr|dkk|nok|sek|zł|pln|kč|czk|brl)\b"
_DOTTED_DATE = r"\b[0-3]?\d\.[01]?\d\.(19|20)\d\d\b"
_MIN_SUSPECT_INTEGER, _MIN_SUSPECT_RATIO = 10, 2  # Smaller integers are plausible among values such as 1.656.


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().is_in(MISSING).fill_null(True)


def find_matching_rows(cells: pl.Series, pattern: str) -> pl.Series:
    """The indices of the cells that match. A repeated label is matched only once."""
    if cells.head(SAMPLE_ROWS).n_unique() > SAMPLE_ROWS // 2:
        return cells.str.contains(pattern).arg_true()
    distinct = cells.unique()
    matches = distinct.filter(distinct.str.contains(pattern)).to_list()
    return cells.is_in(matches).arg_true() if matches else pl.Series(dtype=pl.UInt32)


def split_affixes(cells: pl.Series) -> tuple[pl.Series, pl.DataFrame]:
    """Return the cells without affixes, and the `row`, `operator` and `currency` of each cell that had one."""
    rows = cells.str.contains(r"[^-+0-9.,eE]|\+$").arg_true()
    signed = cells.gather(rows).str.replace(PARENTHESIZED, "-${1}${2}${3}")
    parts = signed.str.extract_groups(f"^{OBSERVATION}$").struct.unnest()
    affixes = parts.with_columns(
        row=rows,
        number=pl.concat_str("sign", "number", ignore_nulls=True),
        operator=pl.concat_str("operator", "plus", ignore_nulls=True).replace({"≤": "<=", "≥": ">=", "": None}),
        currency=pl.coalesce("prefix", "suffix"),
    ).filter(parts["number"].is_not_null() & (parts["operator"].is_null() | parts["plus"].is_null()))
    return cells.clone().scatter(affixes["row"], affixes["number"]) if len(affixes) else cells, affixes


def find_decimal_marks(cells: pl.Series) -> list[DecimalMark]:
    """The decimal marks of the cells that are unambiguous, in order of first use."""
    cells = cells.filter(cells.str.contains("[.,]"))
    matches_point = cells.str.contains(f"^{_WITH_POINT}$")
    uses_point = matches_point.filter(matches_point != cells.str.contains(f"^{_WITH_COMMA}$"))
    return ["." if is_point else "," for is_point in uses_point.unique(maintain_order=True)]


def sample_decimal_marks(columns: Iterable[pl.Series]) -> frozenset[DecimalMark]:
    """The decimal marks that the first rows of a table prove."""
    samples = [cells.head(SAMPLE_ROWS).str.strip_chars(BLANKS) for cells in columns if cells.dtype == pl.String]
    return frozenset(find_decimal_marks(split_affixes(pl.concat(samples).unique())[0]) if samples else ())


def suggest_mark(head: str, separator: str | None = None) -> DecimalMark | None:
    """The decimal mark of the locales that write such separators, currencies or dates. It is a hint, not proof."""
    if separator == ";" or re.search(_DECIMAL_COMMA_CURRENCY, head):
        return ","
    return "." if separator == "," else "," if re.search(_DOTTED_DATE, head) else None


def infer_mark(cells: pl.Series, file_marks: frozenset[DecimalMark], hint: DecimalMark | None) -> DecimalMark | None:
    """The decimal mark of a column that proves none, from the rest of the file. None if 1,656 or 1.656 is ambiguous."""
    used_marks = set(cells.filter(cells.str.contains(AMBIGUOUS_NUMBER)).str.slice(-4, 1).unique())
    if not file_marks:
        return "." if used_marks == {"."} and hint != "," and not _may_group_thousands(cells) else None
    mark, *other_marks = file_marks
    # Another column's 2,5 may be a list, so it makes a point a thousands separator only if the hint agrees.
    return mark if not other_marks and (used_marks == {mark} or mark == (hint or ".")) else None


def _may_group_thousands(cells: pl.Series) -> bool:
    """Whether the integers far exceed the values with a point, as 464 does 1.656, so that it may group thousands."""
    has_point, magnitudes = cells.str.contains(".", literal=True), cells.cast(pl.Float64, strict=False).abs()
    integers, decimals = magnitudes.filter(~has_point), magnitudes.filter(has_point)
    is_padded = (has_point & cells.str.ends_with("0")).any()  # A program that writes 464 would not write 250.000.
    is_suspect = (integers >= _MIN_SUSPECT_INTEGER) & (is_padded | (integers / _MIN_SUSPECT_RATIO > decimals.min()))
    return is_suspect.any() and (integers < 1000).all()


def parse(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """The cells as floats, null where a cell is not a number with this decimal mark."""
    pattern, grouping = (_WITH_POINT, ",") if mark == "." else (_WITH_COMMA, ".")
    normalized = cells if mark == "." else cells.str.replace(",", ".").set(cells.str.contains(".", literal=True), None)
    values = normalized.cast(pl.Float64, strict=False)
    # The slower regular expression is only for cells that the cast rejects, such as grouped digits.
    rows = values.is_null().arg_true()
    rows = rows.filter(cells.gather(rows).str.contains(f"^{pattern}$"))
    replacements = dict.fromkeys(grouping + _DIGIT_SEPARATORS, "") | {mark: ".", "−": "-"}
    return values.scatter(rows, cells.gather(rows).str.replace_many(replacements).cast(pl.Float64))
