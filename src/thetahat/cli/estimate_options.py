"""The options of `fit` that request derived quantities and goodness-of-fit tests."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import thetahat as th
from thetahat.cli.files.naming import find_name
from thetahat.cli.options import DEFAULT_LEVEL, Flag, Repeated, parse_assignments, parse_number
from thetahat.core.errors import DataError, ModelError


@Parameter(name="*", group="What else to report")
@dataclass(kw_only=True)
class EstimateOptions:
    """
    Attributes:
        quantile: A probability. 0.1 gives the B10 life.
        return_period: A number of periods, for the level exceeded once in that many.
        per_period: The number of observed values in each period, for --return-period.
        threshold: The threshold that the data are excesses over, for --return-period. It selects no rows.
        excesses: Confirm that --threshold has already been subtracted from the values.
        estimate: A parameter or a formula in them, as in "1/rate".
        at: The value of a covariate for these, as in age=60. Give one for each.
        level: The confidence level for these.
        method: The method of their confidence intervals. By default profile likelihood.
        gof: Run goodness-of-fit tests.
        seed: The random seed of --gof and the bootstrap.
    """

    quantile: Annotated[list[float] | None, Parameter(negative=())] = None
    return_period: Annotated[list[float] | None, Parameter(negative=())] = None
    per_period: float | None = None
    threshold: float | None = None
    excesses: Flag = False
    estimate: Repeated = None
    at: Repeated = None
    level: float = DEFAULT_LEVEL
    method: Literal["profile", "wald", "bootstrap"] | None = None
    gof: Flag = False
    seed: int | None = None

    def validate(self, plot_kind: str | None) -> None:
        """Reject options that would have no effect, since the fit would then be taken to reflect them."""
        has_period_options = self.threshold is not None or self.per_period is not None
        if has_period_options and not (self.return_period or plot_kind == "return_level"):
            raise ModelError(
                "--threshold and --per-period apply only to --return-period and --plot-kind return_level. "
                "They select no rows, and change neither the fit nor --quantile."
            )

    def compute_estimates(self, fit: "th.Fit", data: Any, covariates: list[str]) -> list["th.Estimate"]:
        """Compute the requested quantities, or the parameters if only --level, --method or --at is given."""
        self._validate_threshold(fit)
        options: Any = {"level": self.level, "method": self.method, "seed": self.seed}
        at = self.parse_covariate_values(data, covariates)
        if at:
            options["at"] = at
        estimates = [fit.quantile(probability, **options) for probability in self.quantile or ()]
        for period in self.return_period or ():
            estimates.append(fit.return_level(period, per_period=self.per_period, threshold=self.threshold, **options))
        estimates += [fit.estimate(formula, **options) for formula in self.estimate or ()]
        if not estimates and (self.level != DEFAULT_LEVEL or self.method or at):
            names = dict.fromkeys(name.partition(".")[0] if at else name for name in fit.se)
            return [fit.estimate(name, **options) for name in names]
        return estimates

    def parse_covariate_values(self, data: Any, covariates: list[str]) -> dict[str, Any]:
        if self.at and not covariates:
            raise ModelError("--at gives the values of covariates, and goes with --formula.")
        values: dict[str, Any] = {}
        for given_name, text in parse_assignments(self.at).items():
            name = find_name(given_name, covariates, "covariate")
            values[name] = parse_number(text, name) if _is_numeric(data[name]) else text
        return values

    def _validate_threshold(self, fit: "th.Fit") -> None:
        """Values above --threshold could be excesses or raw values, and no statistic tells which."""
        if self.excesses and self.threshold is None:
            raise ModelError("--excesses needs --threshold, the value that was subtracted.")
        if not self.threshold:
            return
        from thetahat.inference.quantities.recurrence import get_shared_truncation

        dataset = fit._state.dataset
        threshold = f"{self.threshold:.15g}"
        is_truncated_at_threshold = get_shared_truncation(dataset)[0] == self.threshold
        if is_truncated_at_threshold and self.excesses:
            raise ModelError(
                f"--truncate-below {threshold} describes peaks, and --excesses describes peaks less {threshold}. "
                "Give only the option that matches the values."
            )
        if (
            not (is_truncated_at_threshold or self.excesses)
            and dataset.response.compute_midpoints(slice(None)).max() > self.threshold
        ):
            raise DataError(
                f"Some values exceed --threshold {threshold}, so they could be raw values or excesses. --threshold "
                f"selects no rows and subtracts nothing. If {threshold} has been subtracted, add --excesses. If not, "
                f"keep only the independent peaks above {threshold}; then subtract it and add --excesses, or give "
                f"--truncate-below {threshold}."
            )


def _is_numeric(column: Any) -> bool:
    """Whether a Polars or Dask column has a numeric or Boolean type."""
    return str(column.dtype).lower().startswith(("float", "int", "uint", "bool"))
