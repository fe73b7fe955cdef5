"""The options for the data's source, censoring and truncation, and their conversion to the library's arguments."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

import thetahat as th
from thetahat.cli.events import parse_column_label
from thetahat.cli.options import Flag, Text, parse_assignments, parse_number
from thetahat.cli.references import format_for_command
from thetahat.core.errors import DataError, Error, RowError

if TYPE_CHECKING:
    from thetahat.api.annotation import Annotation

_ENCODING_ADVICE = "The file is not UTF-8, and was read as {}. If its labels look wrong, give --encoding."


@Parameter(name="*", group="Data")
@dataclass(kw_only=True)
class DataOptions:
    """
    Attributes:
        column: The column of values. It may be left out when only one is numeric. Values written as <0.5, >1800 or
            1800+ are censored.
        event: A column that is 1, yes or true where the value was observed, and 0 where it is right-censored. Or a
            column and the label of the observed rows, as in state=F.
        qualifier: A column of codes, such as < or ND, that mark censored values. Or a column and the label of
            the non-detects, as in detected=N. Or none. By default it is detected.
        lower: In place of --column, a column of bounds: lower < X. An empty cell is open.
        upper: Likewise X <= upper.
        weights: A column that says how many times each row occurred.
        truncate_below: A number or column. Only values above it could be observed.
        truncate_above: A number or column. Only values up to it could be observed.
        sheet: The sheet of a workbook that has several. By default, the one that has --column.
        decimal: The file's decimal mark, if it is ambiguous.
        encoding: The encoding of a text file that is not UTF-8, such as cp1251 or shift_jis.
        keep_totals: Read rows that look like totals or means as observations.
        values: In place of a file, numbers separated by spaces or commas.
        dataset: In place of a file, a data set that comes with thetahat.
    """

    column: str | None = None
    event: str | None = None
    qualifier: str | None = None
    lower: str | None = None
    upper: str | None = None
    weights: str | None = None
    truncate_below: Text = None
    truncate_above: Text = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    keep_totals: Flag = False
    values: Text = None
    dataset: Literal["bearings", "horse_kicks", "sea_levels"] | None = None
    # `open_data` sets these.
    notes: list[str] = field(default_factory=list, init=False)  # Assumptions made in reading.
    key_levels: dict[str, Any] = field(default_factory=dict, init=False)  # For each key that Dask holds as codes.
    covariate_names: list[str] = field(default_factory=list, init=False)

    @contextlib.contextmanager
    def open_data(
        self,
        file: str | None,
        fixed: list[str] | None,
        is_discrete: Callable[[dict[str, Any]], bool],
        find_covariates: Callable[[list[str]], Mapping[str, bool]] = lambda column_names: {},
        keys: Sequence[str] = (),
        scheduler: str | None = None,
    ) -> Iterator[dict[str, Any]]:
        """Yield the library's data arguments, and rewrite a RowError with the row's location in the file.

        `is_discrete(arguments)` says whether the values are counts.
        `find_covariates(column_names)` maps each covariate to whether it is categorical, even if it looks numeric.
        """
        if file and file.startswith("--"):
            raise DataError(f"There is no option {file}.")
        if sum(source is not None for source in (file or None, self.values, self.dataset)) != 1:
            raise DataError("Give one source of data: a file, - for standard input, --values or --dataset.")
        if scheduler:
            from thetahat.cli import cluster

            with cluster.use_scheduler(scheduler):
                yield self._read_partitioned_arguments(file, fixed, is_discrete, find_covariates, keys)
            return
        table = self._read_table(file)
        try:
            arguments = self._read_arguments(table, fixed, is_discrete, find_covariates(table.names), keys)
            self.notes += dict.fromkeys(table.notes)
            if table.assumed_encoding and not _has_only_ascii_labels(arguments["data"]):
                self.notes.append(_ENCODING_ADVICE.format(table.assumed_encoding))
            yield arguments
        except RowError as error:
            raise DataError(error.format_at(table.format_location(error.row))) from None
        except Error as error:
            if table.assumed_encoding and not str(error).isascii():
                raise type(error)(error.message, " ", _ENCODING_ADVICE.format(table.assumed_encoding)) from None
            raise

    def build_annotation(self) -> "Annotation":
        """Call it after `open_data`, which makes the notes."""
        from thetahat.api.annotation import Annotation

        return Annotation(self.column or "x", self.notes, format_for_command)

    def _read_partitioned_arguments(
        self,
        file: str | None,
        fixed: list[str] | None,
        is_discrete: Callable[[dict[str, Any]], bool],
        find_covariates: Callable[[list[str]], Mapping[str, bool]],
        keys: Sequence[str],
    ) -> dict[str, Any]:
        from thetahat.cli.partitioned_table import PartitionedTable

        if self.sheet is not None:
            raise DataError("--scheduler reads only Parquet, so --sheet does not apply.")
        table = PartitionedTable(file, self.decimal, self.keep_totals)
        covariates = find_covariates(table.names)
        self.covariate_names = list(covariates)
        for name, is_categorical in covariates.items():
            table.add_covariate(name, is_categorical)
        for name in keys:
            table.add_key(name)
        arguments, operators, qualifier = self._build_arguments(table, fixed, [*covariates, *keys])
        if operators is not None or qualifier:
            bounds = table.add_bounds(arguments["x"], operators, qualifier, arguments["event"], is_discrete(arguments))
            arguments |= {"x": bounds, "event": None}
        self.notes += dict.fromkeys(table.notes)
        self.key_levels = table.key_levels
        return arguments | {"data": table.build_dask_frame()}

    def _read_table(self, file: str | None) -> Any:
        from thetahat.cli.files import reading
        from thetahat.cli.inline_values import parse_values

        options: Any = {"decimal": self.decimal, "keep_totals": self.keep_totals}
        if self.values is not None:
            return parse_values(self.values, **options)
        path = str(th.datasets.path(self.dataset) if self.dataset else file)
        column = self.column or self.lower or self.upper
        with ThreadPoolExecutor(1) as pool:  # Polars reads without the GIL, and meanwhile Numba loads.
            pool.submit(getattr, th, "fit")
            return reading.read_table(path, sheet=self.sheet, column=column, encoding=self.encoding, **options)

    def _read_arguments(
        self,
        table: Any,
        fixed: list[str] | None,
        is_discrete: Callable[[dict[str, Any]], bool],
        covariates: Mapping[str, bool],
        keys: Sequence[str],
    ) -> dict[str, Any]:
        import polars as pl

        from thetahat.cli.censoring import compute_bounds, list_censoring_notes

        self.covariate_names = list(covariates)
        columns = {
            name: table.read_levels(name) if is_categorical else table.read_covariate(name)
            for name, is_categorical in covariates.items()
        }
        columns |= {name: table.read_keys(name) for name in keys}
        arguments, operators, qualifier = self._build_arguments(table, fixed, list(columns))
        arguments["data"] = pl.DataFrame(columns)
        if operators is None and not qualifier:
            return arguments

        def replace_response(lower: Any, upper: Any) -> dict[str, Any]:
            return arguments | {"x": th.censored(lower, upper), "event": None}

        qualifiers = qualifier and qualifier.read_operators(table)
        lower, upper, marked_counts = compute_bounds(
            arguments["x"],
            operators,
            qualifiers,
            arguments["event"],
            lambda *bounds: is_discrete(replace_response(*bounds)),
        )
        table.notes += list_censoring_notes(*marked_counts)
        return replace_response(lower, upper)

    def _build_arguments(
        self, table: Any, fixed: list[str] | None, other_names: Sequence[str]
    ) -> tuple[dict[str, Any], Any, Any]:
        """Return the arguments other than `data`, and the censoring operators and qualifier of `x`, if it has them.

        `other_names` are the columns that cannot be the response or its qualifier.
        """
        from thetahat.cli.qualifiers.selection import find_qualifier, reject_censored_covariates

        def read_column(name: str | None) -> Any:
            return None if name is None else table.read_numbers(name)

        def read_number_or_column(text: str | None) -> Any:
            try:
                return None if text is None else float(text)
            except ValueError:
                return read_column(text)

        operators = qualifier = None
        if self.lower is None and self.upper is None:
            options = [self.event, self.qualifier, self.weights, self.truncate_below, self.truncate_above]
            used_names = [parse_column_label(option, table.names)[0] for option in options if option]
            used_names += [*parse_assignments(fixed).values(), *other_names]
            name = self.column or table.find_numeric_column(used_names)
            x, operators = table.read_observations(name)
            has_censoring = bool(self.event) or operators is not None
            qualifier = find_qualifier(table, name, self.qualifier, used_names, has_censoring)
        elif self.column or (self.qualifier or "none").lower() != "none":
            raise DataError("Give either --column, with any --qualifier, or --lower and --upper.")
        else:
            x = th.censored(read_column(self.lower), read_column(self.upper))
        if (self.qualifier or "").lower() != "none":
            reject_censored_covariates(table, self.covariate_names, [*other_names, qualifier.name if qualifier else ""])
        truncation_bounds = read_number_or_column(self.truncate_below), read_number_or_column(self.truncate_above)
        arguments = {
            "x": x,
            "event": None if self.event is None else table.read_events(self.event),
            "weights": read_column(self.weights),
            "truncate": truncation_bounds if self.truncate_below or self.truncate_above else None,
            "fixed": {
                name: read_number_or_column(text) if name == "trials" else parse_number(text, name)
                for name, text in parse_assignments(fixed).items()
            },
            "missing": "drop",
        }
        return arguments, operators, qualifier


def _has_only_ascii_labels(frame: Any) -> bool:
    import polars as pl

    return not any(labels.str.contains(r"[^\x00-\x7f]").any() for labels in frame.select(pl.col(pl.String)))
