"""`fit --by`: a row of results for each group."""

import math
from pathlib import Path
from typing import Any

import polars as pl

import thetahat as th
from thetahat.cli.files.writing import convert_to_records
from thetahat.cli.outputs import convert_to_polars, write_table
from thetahat.core.errors import DataError
from thetahat.data.input_rows import InputRows
from thetahat.presentation import table_builders, text_tables
from thetahat.presentation.strict_json import format_strict_json

_MAX_PRINTED_GROUPS = 40


def fit_groups(
    family: Any,
    arguments: dict[str, Any],
    formulas: dict[str, str],
    by: list[str],
    quantiles: list[float],
    at: dict[str, Any],
    key_levels: dict[str, pl.Series],
) -> tuple[pl.DataFrame, list[str]]:
    """Return the table of fits, and notes on dropped rows. `key_levels` decodes the keys that Dask holds as codes."""
    table = th.fit_groups(family, **arguments, by=by, formulas=formulas, quantiles=quantiles, at=at or None)
    is_partitioned = not isinstance(table, pl.DataFrame)
    if is_partitioned:
        table = convert_to_polars(table.compute())
    if table.is_empty():
        raise DataError("No rows are left to fit: each lacks its value or its group.")
    if (table["status"] == "invalid").all():  # A single fit raises the error that all groups share.
        th.fit(family, **arguments, formulas=formulas)
    if is_partitioned:
        table = table.with_columns(levels.gather(table[name]).alias(name) for name, levels in key_levels.items())
        return table, ["Any rows with missing values were left out. n counts the rest."]
    fitted_size = int(table.to_series(len(by)).sum())  # The column n, which counts invalid rows too.
    weights = arguments["weights"]
    if weights is None:
        return table, InputRows(dropped_count=arguments["data"].height - fitted_size).notes
    has_dropped_rows = bool(weights.sum() != fitted_size)
    return table, ["Rows with missing values were left out. n is the total weight of the rest."] * has_dropped_rows


def report_groups(table: pl.DataFrame, notes: list[str], key_count: int, output: Path | None, json: bool) -> None:
    """Write the table to `output`, and print it. Its first `key_count` columns are the keys."""
    if output:
        write_table(table, output)
    if json:
        print(format_strict_json({"groups": convert_to_records(table), "notes": notes}))
        return
    status_counts = ", ".join(f"{count:,} {status}" for status, count in table["status"].value_counts(sort=True).rows())
    if not table["status"].is_in(["ok", "boundary"]).all():
        notes = [*notes, "To read why a group has no estimate, fit its rows alone."]
    if table.height > _MAX_PRINTED_GROUPS:
        advice = f"{output} has them all" if output else "Give --output or --json for them all"
        notes = [*notes, f"These are the first {_MAX_PRINTED_GROUPS} groups. {advice}."]
    columns = table.head(_MAX_PRINTED_GROUPS).to_dict(as_series=False)
    columns |= {name: list(map(str, columns[name])) for name in table.columns[:key_count]}
    columns |= {
        name: ["" if math.isnan(value) else f"{value:z.2f}" for value in columns[name]] for name in ("loglik", "aic")
    }
    noun = "group" if table.height == 1 else "groups"
    heading = f"{table.height:,} {noun}: {status_counts}"
    print(text_tables.render_table(table_builders.build_table([heading], columns, notes, text_column_count=key_count)))
