"""Convert values marked as censored, as in <0.5 or 1800+, to the library's bounds, lower < X <= upper."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import RowError

_LEFT_OPERATORS, _RIGHT_OPERATORS = ("<", "<=", "ND"), (">", ">=", "+")
EXCLUDED = "excluded"  # In place of an operator, for a row that was recorded because of its value.


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats
    marked_counts: tuple[int, int]  # Of the rows marked as left-censored and as right-censored.


def compute_bounds(
    values: Floats,
    operators: pl.Series | None,
    qualifiers: pl.Series | None,
    events: Floats | None,
    is_discrete: Callable[[Floats, Floats], bool],
    has_left_censoring: bool = False,
) -> Bounds:
    """`operators` are those in the values' cells, and `qualifiers` those in a separate column. Null marks nothing.

    `is_discrete(lower, upper)` says whether the values are counts, for which < differs from <=.
    `has_left_censoring` says that another partition of the table has left-censored rows.
    """
    sources = [source.cast(pl.String) for source in (operators, qualifiers) if source is not None]
    marks = sources[0].fill_null(sources[-1])

    def match_operators(*expected: str, source: pl.Series = marks) -> Numbers:
        return source.is_in(expected).fill_null(False).to_numpy()

    def reject_rows(mask: Numbers, problem: str, advice: str) -> None:
        if mask.any():
            row = int(mask.argmax())
            mark = marks[row] or ""
            number = "no value" if np.isnan(values[row]) else f"{values[row]:.15g}"
            is_prefix = mark not in ("+", "ND") and not np.isnan(values[row])
            cell = mark + number if is_prefix else f"{number} marked {mark}"
            event = "" if events is None else f" and event {events[row]:g}"
            raise RowError(problem, row, int(mask.sum()), cell + event, advice)

    is_excluded = match_operators(EXCLUDED, source=sources[-1])
    is_left, is_right = (match_operators(*side) & ~is_excluded for side in (_LEFT_OPERATORS, _RIGHT_OPERATORS))
    is_marked = is_left | is_right
    is_contradicted = is_marked & sources[-1].is_not_null().to_numpy()
    is_contradicted &= is_left != match_operators(*_LEFT_OPERATORS, source=sources[-1])
    reject_rows(is_contradicted, "Values and their qualifiers differ in the direction of censoring", "Correct one.")
    lacks_limit = (is_marked & np.isnan(values)) | (match_operators("ND") & (values <= 0))
    advice = "Enter the detection or reporting limit as the value. Omitting such rows would bias the fit."
    reject_rows(lacks_limit, "Values are marked as censored, but have no limit", advice)
    lower = np.where(is_left, -np.inf, values)
    upper = np.where(is_right, np.inf, values)
    if events is not None:
        is_missing = np.isnan(events)
        reject_rows(~np.isin(events, (0, 1)) & ~is_missing, "event must be 1 where observed and 0 where censored", "")
        advice = "Correct one of them, or leave out --event if every censored value is marked."
        reject_rows(is_marked & (events == 1), "Values are marked as censored, but --event says observed", advice)
        is_unmarked_censored = ~is_marked & (events == 0) & ~np.isnan(values)
        if has_left_censoring or is_left.any():  # Here event 0 may mean "not detected".
            advice = "Other values are left-censored, so mark these with < or >."
            reject_rows(is_unmarked_censored, "The direction of censoring is ambiguous", advice)
        upper[is_unmarked_censored] = np.inf
        lower[~is_marked & is_missing] = upper[~is_marked & is_missing] = np.nan
    if match_operators("<", "ND", ">=", "+").any() and is_discrete(lower, upper):
        advice = "Write >=5 for 5 or more, or >5 for more than 5."
        reject_rows(match_operators("+"), "For counts, a trailing + is ambiguous", advice)
        lower = np.where(match_operators(">="), np.ceil(values) - 1, lower)
        upper = np.where(match_operators("<", "ND"), np.ceil(values) - 1, upper)
    lower[is_excluded] = upper[is_excluded] = np.nan
    return Bounds(lower, upper, (int(is_left.sum()), int(is_right.sum())))


def list_censoring_notes(left_count: int, right_count: int) -> list[str]:
    counts = {"left-censored (< or ≤)": left_count, "right-censored (>, ≥ or +)": right_count}
    summary = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    return [f"Rows read as censored: {summary}."] if summary else []
