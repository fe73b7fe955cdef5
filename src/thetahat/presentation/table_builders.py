"""Builders of tables of formatted cells, which the text and HTML renderers lay out."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.inference.records import Estimate, FamilyInfo, FitSummary, Test
from thetahat.presentation import number_formatting

_MAX_PARAMETERS_WITH_CORRELATIONS = 4  # More correlation columns would not fit on a page.
_MAX_EXACT_INTEGER = 1e7  # An integer confidence limit below this magnitude is not rounded.
_OPTIMALITY_LABELS = {"global": "global", "multistart": "best of a multistart search", "local": "local"}
_TEST_NAMES = {"ks": "Kolmogorov-Smirnov", "cvm": "Cramér-von Mises", "ad": "Anderson-Darling", "chi2": "chi-square"}


class PaddedCell(NamedTuple):
    text: str
    padding: int  # The number of trailing spaces that aligns the decimal points in its column.


class Table(NamedTuple):
    heading: Sequence[str]  # The lines above the table.
    rows: Sequence[Sequence[str]]  # The first is the header. A row may omit its trailing cells.
    notes: Sequence[str] = ()
    text_column_count: int = 1  # These leading columns are left-aligned. The others are numeric.
    statistics: Sequence[tuple[str, str]] = ()  # Names and values, shown on one line below the table.

    def pad_cells(self) -> list[tuple[PaddedCell, ...]]:
        """Return rows of equal length, with numbers padded for decimal alignment."""
        columns = []
        for index, (header, *cells) in enumerate(itertools.zip_longest(*self.rows, fillvalue="")):
            numbers = [cell for cell in cells if index >= self.text_column_count and re.match(r"-?\d", cell)]
            # The suffix of a number starts at its decimal point or exponent.
            suffix_lengths = {number: len(re.sub(r"^[^.e]*", "", number)) for number in numbers}
            max_length = max(suffix_lengths.values(), default=0)
            body = [PaddedCell(cell, max_length - suffix_lengths.get(cell, max_length)) for cell in cells]
            columns.append([PaddedCell(header, 0), *body])
        return list(zip(*columns, strict=True))


def build_fit_table(summary: FitSummary) -> Table:
    criteria = {"log-likelihood": summary.solution.loglik, **summary.criteria}
    statistics = [(name, f"{value:z.2f}") for name, value in criteria.items() if math.isfinite(value)]
    return Table(_build_fit_heading(summary), _build_parameter_rows(summary), summary.notes, statistics=statistics)


def build_estimate_table(results: Sequence[Estimate]) -> Table:
    """Build one row for each element of each estimate. All must share a confidence level and method."""
    rows = [["", "estimate", "std. error", *_build_interval_headers(results[0])]]
    for result in results:
        columns = (np.ravel(column).tolist() for column in (result.label, *result, *result.open))
        for label, value, se, lower, upper, is_lower_open, is_upper_open in zip(*columns, strict=True):
            element = Estimate(value, se, lower, upper, open=(is_lower_open, is_upper_open))
            rows.append([label, *_format_estimate(element, (), zero_se_text="0")])
    return Table([], rows)


def build_moments_table(
    family: str, n: int, params: Mapping[str, float], se: Mapping[str, float], notes: Iterable[str]
) -> Table:
    """Build the table of a method-of-moments fit."""
    rows = [["", "estimate", "std. error"]]
    for name, value in params.items():
        rows.append(
            [name, *_format_value_and_se(Estimate(value, se.get(name, 0.0), math.nan, math.nan), params.values())]
        )
    return Table([f"{family} by the method of moments", f"n = {n:,}"], rows, list(notes))


def build_table(
    heading: Sequence[str], columns: Mapping[str, Sequence[Any]], notes: Iterable[str], text_column_count: int = 1
) -> Table:
    """Build a table from named columns. Floats have four significant digits, and NaN is an empty cell."""
    body = [[_format_cell(value) for value in row] for row in zip(*columns.values(), strict=True)]
    return Table(heading, [list(columns), *body], list(notes), text_column_count)


def build_goodness_of_fit_table(results: Mapping[str, Test], notes: Iterable[str]) -> Table:
    columns: dict[str, Sequence[Any]] = {
        "": [_TEST_NAMES[name] for name in results],
        "statistic": [result.statistic for result in results.values()],
        "p-value": [result.pvalue for result in results.values()],
    }
    return build_table([], columns, notes)


def build_catalogue_table(families: Iterable[FamilyInfo]) -> Table:
    rows = [[family.kind, format_signature(family), family.support, family.about] for family in families]
    return Table([], [["kind", "family", "support", "what it is"], *rows], text_column_count=4)


def format_signature(family: FamilyInfo) -> str:
    return f"{family.name}({', '.join(family.params)})"


def _format_cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else f"{value:z.4g}"


def _build_fit_heading(summary: FitSummary) -> list[str]:
    """Return lines for the model and its status, the sample, and any regression formulas."""
    solution = summary.solution
    model = solution.model
    if not solution.se:
        status = "nothing is free"
    elif solution.status == "boundary":
        status = f"ON A BOUNDARY ({_OPTIMALITY_LABELS[solution.optimality]})"
    else:
        status = f"verified maximum ({_OPTIMALITY_LABELS[solution.optimality]})"
    heading = [f"{model.name} by maximum likelihood: {status}"]

    sample_facts = [f"n = {summary.n:,}"] if summary.n else []
    if summary.censoring_counts:
        counts = ", ".join(f"{count:,} {censoring_type}" for censoring_type, count in summary.censoring_counts.items())
        sample_facts[0] += f" ({counts})"
    if summary.is_truncated:
        sample_facts.append("truncated")
    if sample_facts:
        heading.append(", ".join(sample_facts))
    return heading + model.format_predictors()


def _build_parameter_rows(summary: FitSummary) -> list[list[str]]:
    """Return the header and one row for each parameter, ending in the lower triangle of the correlation matrix."""
    solution = summary.solution
    correlated_names = [name for name, se in solution.se.items() if not math.isnan(se)]
    if len(correlated_names) > _MAX_PARAMETERS_WITH_CORRELATIONS or solution.model.is_reparameterized:
        correlated_names = []
    intervals = list(summary.intervals.values())
    interval_headers = _build_interval_headers(intervals[0]) if intervals else []
    rows = [["", "estimate", "std. error", *interval_headers, *(f"corr. {name}" for name in correlated_names[:-1])]]
    format_cells = _format_estimate if intervals else _format_value_and_se
    for name, value in summary.params.items():
        estimate = summary.intervals.get(name, Estimate(value, solution.se.get(name, 0.0), math.nan, math.nan))
        row = [name, *format_cells(estimate, summary.params.values())]
        if name in correlated_names:
            i = correlated_names.index(name)
            row += [f"{solution.correlations[i][j]:z.2f}" for j in range(i)]
        rows.append(row)
    return rows


def _build_interval_headers(estimate: Estimate) -> list[str]:
    return [f"{100 * estimate.level:g}% {estimate.method.replace('wald', 'Wald')}: from", "to"]


def _format_estimate(estimate: Estimate, other_values: Iterable[float], zero_se_text: str = "fixed") -> list[str]:
    """Return the cells for the value, its standard error and its two confidence limits."""
    value_text, se_text = _format_value_and_se(estimate, other_values, zero_se_text)
    cells = [value_text, se_text]
    for limit, is_open in zip((float(estimate.lower), float(estimate.upper)), estimate.open, strict=True):
        if math.isnan(limit):
            cells.append("")
        else:
            limit_text = _format_confidence_limit(estimate, limit, value_text)
            cells.append(f"open ({limit_text})" if is_open else limit_text)
    return cells


def _format_value_and_se(estimate: Estimate, other_values: Iterable[float], zero_se_text: str = "fixed") -> list[str]:
    """`other_values` set the precision of a value that has no standard error."""
    value, se, lower, upper = map(float, estimate)
    if not 0 < se < math.inf:
        return [number_formatting.format_without_error(value, other_values), zero_se_text if se == 0 else "none"]
    value_text, se_text = number_formatting.format_with_error(value, se)
    if 0 < abs(value) < se / 10 and lower * upper >= 0:  # A value of known sign must not round to zero.
        value_text = f"{value:.1e}"
    return [value_text, se_text]


def _format_confidence_limit(estimate: Estimate, limit: float, value_text: str) -> str:
    value, se, lower, upper = map(float, estimate)
    # Half the distance to a confidence limit is comparable to a standard error.
    uncertainties = [
        abs(bound - value) / 2 for bound in (lower, upper) if math.isfinite(bound - value) and bound != value
    ]
    if se > 0:
        uncertainties.append(se)
    uncertainty = min(uncertainties, default=abs(limit) / 10)
    if abs(limit) < uncertainty and lower * upper > 0:  # A limit close to zero keeps two significant digits.
        uncertainty = abs(limit)
    else:
        uncertainty = max(uncertainty, abs(limit - value) / 20)

    is_small_integer = limit % 1 == 0 and abs(limit) < _MAX_EXACT_INTEGER
    if not math.isfinite(limit) or is_small_integer or not 0 < uncertainty < math.inf:
        return number_formatting.format_without_error(limit)
    if limit == value:
        return value_text
    return number_formatting.format_to_precision(limit, uncertainty)
