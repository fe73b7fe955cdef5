"""The `fit` command. Its docstring is its help."""

from functools import partial
from json import loads
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import thetahat as th
from thetahat.cli.data_options import DataOptions
from thetahat.cli.estimate_options import EstimateOptions
from thetahat.cli.formulas import find_covariates, parse_formulas
from thetahat.cli.options import (
    DensityOptions,
    Flag,
    Repeated,
    Text,
    count_components,
    is_discrete_family,
    parse_numbers,
)
from thetahat.cli.outputs import OutputOptions, write_table
from thetahat.core.errors import ModelError
from thetahat.presentation import table_builders, text_tables
from thetahat.presentation.strict_json import format_strict_json


def fit(
    family: Text = None,
    file: Text = None,
    /,
    *,
    data: DataOptions | None = None,
    density_options: DensityOptions | None = None,
    formula: Repeated = None,
    components: int | None = None,
    by: Repeated = None,
    fixed: Repeated = None,
    start: Repeated = None,
    search: Annotated[bool, Parameter(show_default=False)] = True,
    covariance: Literal["observed", "expected", "sandwich"] = "observed",
    weight_type: Literal["frequency", "sampling"] | None = None,
    scheduler: str | None = None,
    estimate_options: EstimateOptions | None = None,
    outputs: OutputOptions | None = None,
    by_row: Annotated[Path | None, Parameter(group="Files to write")] = None,
    json: Flag = False,
) -> None:
    """Fit a distribution to data.

    ```
    thetahat fit weibull --dataset bearings --quantile 0.1
    thetahat fit weibull lives.csv --column hours --event failed --plot fit.png --report fit.html
    thetahat fit weibull lives.csv --column hours --formula "scale=log(load)" --quantile 0.1 --at load=2
    thetahat fit weibull fleet.parquet --column hours --by plant --output fits.csv
    thetahat fit normal waits.xlsx --components 2
    thetahat fit binomial --values "1 3 3 2" --fixed trials=3
    thetahat fit --density "theta x^(theta-1)" --support "0<x<1" --param "theta>0" data.csv
    ```

    Args:
        family: A name from `thetahat families`, or a mixture such as exponential+normal. Leave it out with --density.
        file: A text file such as CSV, a workbook, a Parquet file or directory, or - for standard input.
        formula: What a parameter depends on, as in "scale=age + C(sex)".
        components: Fit a mixture of this many components.
        by: A column. Each of its groups is fitted separately.
        fixed: Fix a parameter at a value, as in shape=2. A binomial's trials may be a column.
        start: A starting value, as in shape=2. No built-in family needs one.
        search: With --no-search, accept the local maximum that is reached from --start.
        covariance: The source of standard errors. The sandwich allows survey weights.
        weight_type: What --weights holds. The sandwich covariance needs it if they are integers.
        scheduler: Read and fit Parquet data with Dask: threads, processes, or a scheduler's address.
        by_row: A table of each row's posterior probabilities in a mixture, or else its parameters.
        json: Print the fit as strict JSON.
    """
    density_options = density_options or DensityOptions()
    estimate_options = estimate_options or EstimateOptions()
    outputs = outputs or OutputOptions()
    data = data or DataOptions()
    if density_options.density and file is None:  # The only positional argument is then the file.
        file = family
        family = None
    outputs.validate(file, by_row)
    model = density_options.build_family(family)
    formulas = parse_formulas(formula)
    component_count = count_components(family, components)
    if by_row and not (by or formulas or component_count > 1):
        raise ModelError("--by-row goes with --formula, or with a mixture.")
    if components is not None:
        model = th.mixture(model, components)

    def is_discrete(_: dict[str, Any]) -> bool:
        return is_discrete_family(model)

    if by:
        from thetahat.cli import groups

        quantiles = estimate_options.quantile
        has_fit_options = start or not search or covariance != "observed" or weight_type == "sampling"
        has_other_outputs = by_row or outputs.plot or outputs.report
        if (
            has_fit_options
            or has_other_outputs
            or estimate_options != EstimateOptions(quantile=quantiles, at=estimate_options.at if quantiles else None)
        ):
            raise ModelError(
                "--by gives a table of estimates, and takes --formula, --quantile with --at, and --output. "
                "For more, fit one group."
            )
        with data.open_data(file, fixed, is_discrete, partial(find_covariates, formulas), by, scheduler) as arguments:
            at = estimate_options.parse_covariate_values(arguments["data"], data.covariate_names)
            table, notes = groups.fit_groups(model, arguments, formulas, by, quantiles or [], at, data.key_levels)
        groups.report_groups(table, data.notes + notes, len(by), outputs.output, json)
        return
    estimate_options.validate(outputs.plot_kind)
    with data.open_data(file, fixed, is_discrete, partial(find_covariates, formulas), scheduler=scheduler) as arguments:
        result = th.fit(
            model,
            **arguments,
            formulas=formulas,
            start=parse_numbers(start),
            search=search,
            covariance=covariance,
            weight_type=weight_type,
        )
        data.build_annotation().apply_to_fit(result)
        estimates = estimate_options.compute_estimates(result, arguments["data"], data.covariate_names)
        tests = result.gof(seed=estimate_options.seed) if estimate_options.gof else None
        plot_options = {}
        if outputs.plot_kind == "return_level":
            plot_options = {"per_period": estimate_options.per_period, "threshold": estimate_options.threshold}
        outputs.write(result, plot_options, estimates=estimates, seed=estimate_options.seed or 0)
        if by_row:
            write_table(result.memberships() if component_count > 1 else result.predict(), by_row)
    print(_format_json(result, estimates, tests) if json else _format_text(result, estimates, tests))


def _format_text(result: "th.Fit", estimates: list["th.Estimate"], tests: Any) -> str:
    sections = [str(result)]
    if estimates:
        sections.append(text_tables.render_table(table_builders.build_estimate_table(estimates)))
    if tests:
        sections.append(str(tests))
    return "\n\n".join(sections)


def _format_json(result: "th.Fit", estimates: list["th.Estimate"], tests: Any) -> str:
    record = loads(result.to_json())
    if estimates:
        record["estimates"] = [vars(estimate) for estimate in estimates]
    if tests:
        record |= {"gof": {name: test._asdict() for name, test in tests.items()}, "gof_notes": tests.notes}
    return format_strict_json(record)
