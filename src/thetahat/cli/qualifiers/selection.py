"""Choose the qualifier of the fitted column, or raise DataError where the file does not settle it."""

import re
from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from thetahat.cli.censoring import EXCLUDED
from thetahat.cli.events import match_event_label, parse_column_label
from thetahat.cli.files.grid import convert_to_text, has_quantities
from thetahat.cli.files.naming import find_name, format_names, normalize_name
from thetahat.cli.files.table import Table
from thetahat.cli.qualifiers.codes import (
    ABBREVIATIONS,
    DETECTED_CODES,
    convert_to_codes,
    format_codes,
    has_censoring_code,
    has_symbol,
    list_codes,
    parse_code,
    parse_codes,
)
from thetahat.cli.qualifiers.column_names import (
    INDICATOR_WORD,
    find_namesakes,
    find_subject,
    has_qualifier_word,
    is_measurement,
    split_words,
)
from thetahat.core.errors import DataError

_MAX_INDICATOR_CODES = 3  # Such as left, right and none.


class Qualifier(NamedTuple):
    name: str
    operators: dict[str, str]  # The operator of each code that marks a censored value.

    def read_operators(self, table: Table) -> pl.Series:
        """Return each row's operator, or null."""
        codes = convert_to_text(convert_to_codes(table.get_column(self.name).cells))
        return codes.replace_strict(self.operators, default=None, return_dtype=pl.String)


def find_qualifier(
    table: Table, response: str, option: str | None, used_names: Collection[str], has_censoring: bool
) -> Qualifier | None:
    """Return the column that `option` names, or else the one that clearly qualifies `response`, and add a note.

    `has_censoring` says that --event or the values' own cells already mark censored rows.
    """
    if option is not None and option.lower() == "none":
        return None
    response = _get_name(table, response)
    label = None
    if option is None:
        excluded_names = set(map(normalize_name, [response, *used_names]))
        unused_names = [name for name in table.columns if normalize_name(name) not in excluded_names]
        if (name := _detect_qualifier(table, response, unused_names)) is None:
            if not has_censoring:
                _reject_indicators(table, response, unused_names)
            return None
    else:
        name, label = parse_column_label(option, table.names)
        name = _get_name(table, name)
    codes = list_codes(table, name)
    if label is None:
        operators = parse_codes(codes, name)
    else:
        operators = dict.fromkeys(match_event_label(name, label, sorted(codes)), "ND")
    other_codes = format_codes(codes - operators.keys())
    note = f"Column {name!r} was read as the qualifier of {response!r}; --qualifier none ignores it."
    table.notes.append(note + (f" Values with other codes ({other_codes}) are exact." if other_codes else ""))
    if excluded_codes := {code for code, operator in operators.items() if operator == EXCLUDED}:
        table.notes.append(
            f"Historic and opportunistic peaks ({format_codes(excluded_codes)} in {name!r}) are outside the systematic "
            "record and would bias the fit, so they were left out as missing."
        )
    return Qualifier(name, operators) if operators else None


def reject_censored_covariates(table: Table, covariates: Collection[str], used_names: Collection[str]) -> None:
    """The likelihood conditions on each covariate's value, which a detection limit does not give."""
    covariate_names = {_get_name(table, covariate) for covariate in covariates}
    excluded_names = set(map(normalize_name, used_names))
    for name in table.columns if covariates else ():
        owners = [other for other in find_namesakes(table, name) if other in covariate_names]
        if not owners or normalize_name(name) in excluded_names or not is_measurement(table, owners[0]):
            continue
        if is_measurement(table, name) or not has_censoring_code(table, name):
            continue
        if codes := {code for code in list_codes(table, name) if parse_code(code, name) not in (None, EXCLUDED)}:
            raise DataError(
                f"Column {name!r} marks censored values of the covariate {owners[0]!r} with {format_codes(codes)}, and "
                f"a formula needs exact values. To use the limits as values, delete column {name!r}, or give "
                "--qualifier none, which ignores every qualifier."
            )


def _reject_indicators(table: Table, response: str, names: list[str]) -> None:
    """A column named censored or detected does not say which label marks censoring, or in which direction."""
    for name in names:
        if not any(map(INDICATOR_WORD.fullmatch, split_words(name))):
            continue
        if find_subject(name) and response not in find_namesakes(table, name):
            continue
        if 1 < len(codes := list_codes(table, name)) <= _MAX_INDICATOR_CODES:
            raise DataError(
                f"Column {name!r}, with the labels {format_codes(codes)}, could mark censored values of {response!r}. "
                f'For right censoring, name the observed rows with --event "{name}=LABEL". For non-detects, name them '
                f'with --qualifier "{name}=LABEL". To ignore the column, give --qualifier none.'
            )


def _detect_qualifier(table: Table, response: str, names: list[str]) -> str | None:
    candidates = [name for name in names if has_censoring_code(table, name) and _may_qualify(table, name, response)]
    if len(candidates) > 1 or (candidates and not _clearly_qualifies(table, candidates[0], response)):
        raise DataError(
            f"Codes such as < or ND in {format_names(candidates)} could mark censored values of {response!r}. "
            f'If they do, name the column, as in --qualifier "{candidates[0]}". If not, give --qualifier none.'
        )
    return candidates[0] if candidates else None


def _may_qualify(table: Table, name: str, response: str) -> bool:
    """False if column `name` belongs to another measurement, or its codes probably mean something else."""
    namesakes = find_namesakes(table, name)
    if response in namesakes:
        return True
    if any(is_measurement(table, other) for other in namesakes):
        return False
    if has_qualifier_word(name):
        return True
    if any(table.map_column(name, has_quantities)):  # Another measurement, with non-detects of its own.
        return False
    codes = list_codes(table, name)
    censoring_codes = {code for code in codes if parse_code(code, name)}
    other_codes = {code.lower() for code in codes - censoring_codes}
    is_abbreviated = all(re.fullmatch(ABBREVIATIONS, code) for code in censoring_codes)
    return has_symbol(codes) or (bool(other_codes) and (other_codes <= DETECTED_CODES or not is_abbreviated))


def _clearly_qualifies(table: Table, name: str, response: str) -> bool:
    """Whether column `name` is certainly a qualifier, and `response` the only measurement that it could belong to."""
    owners = find_namesakes(table, name)
    if response not in owners:
        is_generic_qualifier = has_qualifier_word(name) and not find_subject(name)
        if not (is_generic_qualifier or has_symbol(list_codes(table, name))):
            return False
        # A generic name, such as result or value, identifies the measurement.
        owners = [other for other in table.names if find_subject(response) or not find_subject(other)]
    return not any(is_measurement(table, other) for other in owners if other not in (name, response))


def _get_name(table: Table, query: str) -> str:
    return query if query in table.columns else find_name(query, table.names, "column")
