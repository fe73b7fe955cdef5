"""Detect rows that hold a total or a mean of the other rows."""

from collections.abc import Iterator

import polars as pl

from thetahat.cli.files.grid import is_blank
from thetahat.cli.files.numerals import SAMPLE_ROWS, find_matching_rows

_STATISTIC_PATTERNS = {
    "sum": r"(sub[- ]?)?tota(ls?|le|al)|sum(me|ma|a)?|so(mme|m?ma)|(ins)?gesamt\w*|(over)?all|итого|всего|合[计計]",
    "mean": "mean|average|avg|mittelwert|moyenne|promedio|media",
    "median": "median[ae]?",
    "other": r"min(imum)?|max(imum)?|count|range|variance|skewness|kurtosis|sd|std?\.? ?dev\w*",
}
_LABEL = r"(?i)^\W*(\w+ )?({0})\b|\W({0})\W*$"
_ANY_STATISTIC, _SUM_LABEL = "|".join(_STATISTIC_PATTERNS.values()), _LABEL.format(_STATISTIC_PATTERNS["sum"])
STATISTIC_NAME = rf"(?i)^\W*(grand )?({_ANY_STATISTIC})\W*$"  # Unlike Max Lee or Total loss, it has no other words.
# Unlike Somme or Average, these labels seldom name an observation.
_UNAMBIGUOUS_LABEL = r"(?i)^\W*((grand )?totals?|summ?e?|gesamt(summe)?|mean|median|avg)( *\(.*)?\W*$|sub[- ]?total"
_ROUNDED_RTOL, _EXACT_RTOL = 0.005, 1e-9  # For a summary with a label, and for a total with none.
_STALE_RTOL, _MIN_RATIO_TO_LARGEST = 0.25, 1.5  # For a total with a label that was not updated with its rows.
_MIN_TERMS, _MIN_INTEGER_TOTAL = 6, 21  # A few small counts often add up by chance.


def find_summary_rows(values: pl.Series, columns: list[pl.Series]) -> Iterator[tuple[int, str | None, bool]]:
    """Yield the index and label of each row that may be a summary, and whether the evidence establishes that."""
    label_columns = [cells.cast(pl.String) for cells in columns if cells.dtype in (pl.String, pl.Categorical, pl.Enum)]
    values, last_row = values.fill_nan(None), len(values) - 1
    for labels in label_columns:
        if (rows := find_matching_rows(labels, _LABEL.format(_ANY_STATISTIC))).is_empty():
            continue
        names, amounts, terms = labels.gather(rows), values.gather(rows), values.clone().scatter(rows, None)
        is_footer = rows > (terms.is_not_null().arg_true().max() or 0)
        is_isolated = names.is_unique() & (is_footer | (rows == 0) | amounts.is_null())
        ends_blocks = bool(rows[-1] == last_row and (rows.diff().fill_null(rows[0] + 1) > 2).all())
        is_total = names.str.contains(_SUM_LABEL) & ((amounts - terms.sum()).abs() < _STALE_RTOL * amounts)
        is_total &= amounts / _MIN_RATIO_TO_LARGEST > terms.drop_nulls().top_k(1).sum()
        is_total |= names.str.contains(r"(?i)\btotal\b") & (amounts == values.max()) & _is_only_blank(columns, rows[-1])
        has_numeric_labels = labels.head(SAMPLE_ROWS).str.contains(r"^\d[-\d./: ]*$").fill_null(False).mode().all()
        has_several_footers = (is_isolated & is_footer & names.str.contains(STATISTIC_NAME)).sum() > 1
        is_summary = names.str.contains(_UNAMBIGUOUS_LABEL) & (is_isolated | ends_blocks)
        is_summary |= is_isolated & (is_total | (has_numeric_labels or has_several_footers))
        for row in [*_find_aggregates(values, labels, rows, label_columns), *rows.filter(is_summary)]:
            yield row, labels[row], True
        suspect_rows = rows.filter(~names.str.contains(_LABEL.format(_STATISTIC_PATTERNS["other"])))
        yield from ((row, labels[row], False) for row in suspect_rows.tail(1))
    total, terms = values[-1], values.head(-1).drop_nulls()
    if total and abs(terms.sum() - total) < _EXACT_RTOL * total and not (terms < 0).any():
        lacks_label = _is_only_blank(label_columns, last_row)
        if (terms > 0).sum() >= (2 if lacks_label else _MIN_TERMS):
            yield last_row, None, lacks_label or total >= _MIN_INTEGER_TOTAL or total % 1 > 0


def _is_only_blank(columns: list[pl.Series], row: int) -> bool:
    """Whether `row` leaves blank a column that every other row fills."""
    return any(is_blank(cells).arg_true().to_list() == [row] for cells in columns)


def _find_aggregates(values: pl.Series, labels: pl.Series, rows: pl.Series, keys: list[pl.Series]) -> Iterator[int]:
    """Yield the first of the `rows` that name a statistic, if each equals it over a block of rows or a group."""
    is_labeled = pl.repeat(False, len(values), eager=True).scatter(rows, True)
    groupings = [is_labeled.cum_sum() - is_labeled, is_labeled.cum_sum(), *(k for k in keys if k.n_unique() > 1)]
    value, term, expected = pl.col("value"), pl.col("term"), pl.col("expected")
    for statistic in ("sum", "mean", "median"):
        candidates = rows.filter(labels.gather(rows).str.contains(_LABEL.format(_STATISTIC_PATTERNS[statistic])))
        for grouping in groupings if len(candidates) else ():
            frame = pl.DataFrame({"value": values, "term": values.set(is_labeled, None), "group": grouping})
            groups = frame.group_by("group").agg(expected=getattr(term, statistic)(), size=term.count())
            checked = frame[candidates].drop_nulls("value").join(groups.filter(pl.col("size") > 0), "group")
            unequal = checked.filter((value - expected).abs() > _ROUNDED_RTOL * value.abs(), value != expected.round(1))
            # A value is often near a mean by chance, so means must cover all rows.
            min_size = len(checked) + 1 if statistic == "sum" else max(2 * len(checked), 1, frame["term"].count())
            if unequal.is_empty() and checked["group"].is_unique().all() and checked["size"].sum() >= min_size:
                yield candidates[0]
