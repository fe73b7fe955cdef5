"""The options that name output files, and the writing of those files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from thetahat.cli.files.destinations import check_destinations
from thetahat.cli.options import DEFAULT_LEVEL
from thetahat.core.errors import Error
from thetahat.core.files import write_atomically

_TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".json")
_IMAGE_SUFFIXES = (".png", ".svg", ".pdf")


@Parameter(name="*", group="Files to write")
@dataclass(kw_only=True)
class OutputOptions:
    """
    Attributes:
        output: The table of results, as .csv, .tsv, .parquet or .json.
        plot: An image, as .png, .svg or .pdf.
        plot_kind: One plot in place of the panel, such as survival, qq or paper.
        report: One HTML file with estimates, plots, goodness-of-fit tests and the derivation.
    """

    output: Path | None = None
    plot: Path | None = None
    plot_kind: str | None = None
    report: Path | None = None

    def validate(self, source: str | None, *other_tables: Path | None) -> None:
        """Validate the output paths. Call it before fitting, so that a mistyped name fails early."""
        check_destinations([self.output, self.plot, self.report, *other_tables], source)
        _require_suffix(self.plot, _IMAGE_SUFFIXES)
        for path in (self.output, *other_tables):
            _require_suffix(path, _TABLE_SUFFIXES)
        if self.plot_kind and not self.plot:
            raise Error("--plot-kind goes with --plot.")

    def write(self, result: Any, plot_options: dict[str, Any] | None = None, **report_options: Any) -> None:
        if self.output:
            write_table(
                _append_estimates(convert_to_polars(result.table()), report_options.get("estimates", [])), self.output
            )
        if self.plot:
            from thetahat.api import plots

            image = plots.render_plot(result, self.plot.suffix.lower()[1:], kind=self.plot_kind, **plot_options or {})
            write_atomically(self.plot, image)
        if self.report:
            result.report(self.report, **report_options)


def _require_suffix(path: Path | None, suffixes: tuple[str, ...]) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise Error(f"Cannot write {path}: end its name in one of {', '.join(suffixes)}.")


def _append_estimates(table: Any, estimates: list[Any]) -> Any:
    """Add a row for each requested quantity, replacing that of a parameter, and each interval's confidence level."""
    import polars as pl

    if not estimates:
        return table
    rows = {row[0]: (*row, DEFAULT_LEVEL) for row in table.iter_rows()}
    rows |= {estimate.label: (estimate.label, *map(float, estimate), estimate.level) for estimate in estimates}
    return pl.DataFrame(list(rows.values()), schema=[*table.columns, "level"], orient="row")


def write_table(table: Any, path: Path) -> None:
    from thetahat.cli.files.writing import serialize_table

    write_atomically(path, serialize_table(convert_to_polars(table), path.suffix))


def convert_to_polars(table: Any) -> Any:
    import polars as pl

    if isinstance(table, pl.DataFrame):
        return table
    # Polars' own conversion would need Arrow.
    columns = {
        name: column.to_numpy() if column.dtype.kind in "fib" else column.tolist() for name, column in table.items()
    }
    return pl.DataFrame(columns, strict=False)
