"""The commands. Their docstrings are their help."""

from functools import partial
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import thetahat as th
from thetahat.cli.data_options import DataOptions
from thetahat.cli.fitting import fit
from thetahat.cli.formulas import find_covariates, parse_formulas
from thetahat.cli.options import (
    DensityOptions,
    Flag,
    Repeated,
    Text,
    is_discrete_family,
    parse_family_name,
    parse_numbers,
)
from thetahat.cli.outputs import OutputOptions, convert_to_polars
from thetahat.core.errors import ModelError
from thetahat.presentation.strict_json import format_strict_json

app = App(name="thetahat", help="Maximum likelihood estimation.", version=th.__version__, help_format="markdown")
app.command(fit)


@app.command
def compare(
    file: Text = None,
    /,
    *,
    data: DataOptions | None = None,
    family: Repeated = None,
    formula: Repeated = None,
    components: Annotated[list[int] | None, Parameter(negative=())] = None,
    fixed: Repeated = None,
    criterion: Literal["aicc", "aic", "bic"] = "aicc",
    kind: Literal["counts", "continuous"] | None = None,
    outputs: OutputOptions | None = None,
    json: Flag = False,
) -> None:
    """Rank distributions by how well they fit.

    ```
    thetahat compare losses.csv --column amount
    thetahat compare --dataset bearings --family weibull --family lognormal --report ranking.html
    thetahat compare lives.csv --column hours --formula scale=load --formula mu=load
    thetahat compare waits.xlsx --family normal --components 1 --components 2 --criterion bic
    ```

    Args:
        file: A text file such as CSV, a workbook, a Parquet file or directory, or - for standard input.
        family: A candidate. By default, all that suit the data.
        formula: What a parameter depends on, in every family that has it, as in "scale=age + C(sex)".
        components: Try each --family as a mixture of this many.
        fixed: Fix a parameter in every family that has it, as in trials=10.
        criterion: What to rank by.
        kind: Whether integers are counts. By default they are if they are small or have many ties.
        json: Print the ranking as strict JSON.
    """
    data = data or DataOptions()
    outputs = outputs or OutputOptions()
    outputs.validate(file)
    candidates = _list_candidates(family or [], components or [])
    formulas = parse_formulas(formula)
    discrete = None if kind is None else kind == "counts"

    def is_discrete(arguments: dict[str, Any]) -> bool:
        from thetahat.data.validation import read_dataset
        from thetahat.inference.hypothesis.candidate_families import list_candidate_models

        nonlocal discrete
        if candidates:
            return is_discrete_family(candidates[0])
        if discrete is None:  # Decide once, since converting < to <= changes the values that decide it.
            trials = arguments["fixed"].get("trials")
            dataset = read_dataset(arguments["x"], weights=arguments["weights"], trials=trials, missing="drop")
            models, notes = list_candidate_models(dataset, None)
            discrete = models[0].support.is_discrete
            data.notes += notes
        return discrete

    with data.open_data(file, fixed, is_discrete, partial(find_covariates, formulas)) as arguments:
        ranking = th.compare(
            **arguments, families=candidates, formulas=formulas, criterion=criterion, discrete=discrete
        )
    data.build_annotation().apply_to_ranking(ranking)
    outputs.write(ranking)
    if json:
        rows = [row | {"params": ranking.fits[row["family"]].params} for row in ranking.table().to_dicts()]
        messages = {"failures": ranking.failures, "notes": ranking.notes}
        print(format_strict_json({"criterion": ranking.criterion, "ranking": rows, **messages}))
    else:
        print(ranking)


def _list_candidates(names: list[str], component_counts: list[int]) -> list[Any] | None:
    """Return the models that --family and --components give, or None for the default candidates."""
    if not component_counts:
        return [parse_family_name(name) for name in names] or None
    if not names:
        raise ModelError("--components goes with --family.")
    return [th.mixture(name, count) for name in names for count in component_counts]


@app.command
def derive(
    family: str | None = None,
    /,
    *,
    density_options: DensityOptions | None = None,
    known: Repeated = None,
    fixed: Repeated = None,
    format: Literal["text", "latex", "markdown"] = "text",
) -> None:
    """Derive an estimator step by step.

    ```
    thetahat derive exponential --format latex
    thetahat derive normal --known sigma
    thetahat derive --density "1/theta" --support "0<x<theta" --param "theta>0"
    ```

    Args:
        family: A name from `thetahat families`. Leave it out with --density.
        known: A parameter that is known, and stays a symbol.
        fixed: Substitute a number for a parameter, as in mu=0.
        format: How to write the mathematics.
    """
    derivation = th.derive(
        (density_options or DensityOptions()).build_family(family), known=known or (), fixed=parse_numbers(fixed)
    )
    print(derivation if format == "text" else getattr(derivation, format)())


@app.command
def simulate(
    family: str | None = None,
    /,
    *,
    truth: Repeated,
    n: Annotated[list[int], Parameter(name="--n", negative=())],
    density_options: DensityOptions | None = None,
    reps: int = 10_000,
    seed: int | None = None,
    target: Repeated = None,
    estimator: Annotated[list[Literal["mle", "moments"]] | None, Parameter(negative=())] = None,
    fixed: Repeated = None,
    censor_below: float | None = None,
    censor_above: float | None = None,
    level: float = 0.95,
    outputs: OutputOptions | None = None,
    json: Flag = False,
) -> None:
    """Study estimators on samples from a known distribution.

    ```
    thetahat simulate poisson --truth rate=8 --n 4 --n 40
    thetahat simulate gamma --truth shape=2 --truth rate=1 --n 30 --estimator mle --estimator moments
    ```

    Args:
        family: A name from `thetahat families`. Leave it out with --density.
        truth: A parameter's true value, as in rate=8.
        n: A sample size.
        reps: How many samples of each size.
        seed: The random seed, for a reproducible study.
        target: A parameter or a formula in them. By default each free parameter.
        estimator: By default the MLE.
        fixed: A parameter that the estimators know, as in mu=0.
        censor_below: Values up to this are censored.
        censor_above: Values above this are censored.
        level: The confidence level of the intervals whose coverage is reported.
        json: Print the table as strict JSON.
    """
    outputs = outputs or OutputOptions()
    outputs.validate(None)
    study = th.simulate(
        (density_options or DensityOptions()).build_family(family),
        parse_numbers(truth),
        n,
        reps=reps,
        seed=seed,
        target=target,
        estimators=estimator or "mle",
        fixed=parse_numbers(fixed),
        censor=(censor_below, censor_above),
        level=level,
    )
    outputs.write(study)
    if json:
        print(
            format_strict_json(
                {"reps": reps, "rows": convert_to_polars(study.table()).to_dicts(), "notes": study.notes}
            )
        )
    else:
        print(study)


@app.command
def families() -> None:
    """List the built-in distributions."""
    print(th.families())
