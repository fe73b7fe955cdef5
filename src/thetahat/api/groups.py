"""`fit_groups`: a separate fit for each group of rows, in memory or on Dask."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from thetahat.api.arguments import validate_mapping
from thetahat.api.call_context import CallContext
from thetahat.api.family import resolve_model
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.grouping.array_groups import flatten_samples
from thetahat.api.grouping.common_design import CommonDesign, CovariateScan, scan_covariates
from thetahat.api.grouping.design import GroupDesign
from thetahat.api.grouping.fitter import GroupFitter
from thetahat.api.parameter_values import parse_fixed, split_coefficients
from thetahat.api.problem_builder import has_formulas, parse_model_formulas
from thetahat.core.errors import DataError, ModelError
from thetahat.data import partitions
from thetahat.data.columns import read_column
from thetahat.data.validation import ResponseSpec
from thetahat.inference.resampling.replicates import validate_count
from thetahat.models.model import Model

if TYPE_CHECKING:
    from thetahat.data.design.formulas import Formulas


@suppress_float_warnings
def fit_groups(
    family: Any,
    x: Any,
    *,
    data: Any = None,
    by: Any = None,
    axis: int | None = None,
    event: Any = None,
    weights: Any = None,
    truncate: tuple[Any, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    formulas: Mapping[str, str] | None = None,
    quantiles: ArrayLike = (),
    at: Mapping[str, Any] | None = None,
    missing: Literal["raise", "drop"] = "raise",
) -> Any:
    """Fit a family separately to each group of rows. The other arguments are those of `fit`.

    Args:
        by: The group keys: a column name, an array with a key for each row, a list of those, or a table of keys.
        axis: Instead of `by`, for a two-dimensional `x`: 1 if each row is a sample, 0 if each column is.
            A covariate in `data` then has the shape of `x`, or one value for each observation of a sample.
        formulas: A separate regression is fitted to each group. The coefficients are those of the whole table, and
            one that a group cannot estimate, because it lacks a level of a factor, is NaN in that group.
        quantiles: Probabilities. Each adds a column such as `quantile_0.1`.
        at: The value of each covariate, and of trials that differ by row, at which the quantiles are computed.
        missing: Whether a missing value makes its group invalid, or has its row dropped. Rows with a missing
            key form one group, unless they are dropped.

    Returns:
        A table of the same library as the input, with a row for each group, sorted by key: the keys, `n`, each
        parameter and its standard error `_se`, `loglik`, `aic` and `status`. The status is "ok", "boundary",
        "no_maximum", "invalid" or "failed". To see why a group has no estimate, pass its rows to `fit`.
    """
    model = resolve_model(family)
    probabilities = _read_probabilities(quantiles)
    if (by is None) == (axis is None):
        raise ModelError(
            "Give either by=, or a two-dimensional array and axis=: 1 if each row is a sample, 0 if each column is."
        )
    design = None
    fixed_coefficients: Mapping[str, Any] = {}
    if has_formulas(formulas):
        fixed = validate_mapping(fixed, "fixed")
        design = parse_model_formulas(model, formulas, fixed, data)
        fixed, fixed_coefficients = split_coefficients(fixed)
    trials, fixed_values = parse_fixed(model, fixed, allow_boundary=design is None)
    model.require_smooth(fixed_values)
    response_spec = ResponseSpec(x, event, weights, truncate, trials, missing)
    covariate_names = design.columns if design else []
    at, quantile_trials = _read_prediction_values(at, model, covariate_names, probabilities)

    def build_fitter(scan: Callable[["Formulas"], Sequence[CovariateScan | None]]) -> GroupFitter:
        if design is None:
            return GroupFitter(GroupDesign(model, fixed_values), probabilities, quantile_trials)
        common_design = CommonDesign(model, fixed_values, fixed_coefficients, design, scan, at)
        return GroupFitter(common_design, probabilities, quantile_trials)

    if partitions.has_dask_input(response_spec, data):
        from thetahat.api.grouping.dask_groups import PartitionedGroups  # Loads Dask.

        groups = PartitionedGroups(response_spec, data, by, covariate_names)
        return groups.fit(build_fitter(groups.scan_covariates))
    if axis is None:
        fitter = build_fitter(lambda design: [scan_covariates(data, design, response_spec, by)])
        return CallContext(x if data is None else data).build_table(fitter.fit_by_keys(response_spec, data, by))
    samples = flatten_samples(response_spec, data, covariate_names, axis)
    fitter = build_fitter(lambda design: [scan_covariates(samples.covariates, design, samples.response_spec, None)])
    return CallContext(x if data is None else data).build_table(fitter.fit_equal_sizes(*samples))


def _read_prediction_values(
    at: Any, model: Model, covariate_names: list[str], probabilities: list[float]
) -> tuple[Mapping[str, Any] | None, float | None]:
    """The covariates in `at`, or None if there are no quantiles to compute, and its trials, if it has any."""
    if at is not None and not (probabilities and isinstance(at, Mapping)):
        raise ModelError("at= is a dict of the covariates' values for quantiles=, as in at={'age': 60}.")
    values = dict(at or {})
    trials = values.pop(model.trials_name, None)
    if trials is not None:
        trials = float(validate_count(trials, f"{model.trials_name} in at=", minimum=0))
    if values and not covariate_names:
        raise ModelError("at= gives the values of covariates, and there is no formula that names one.")
    return values if probabilities else None, trials


def _read_probabilities(quantiles: ArrayLike) -> list[float]:
    probabilities: list[float] = read_column(np.ravel(np.asarray(quantiles, object)), "quantiles").tolist()
    if not all(0 < probability < 1 for probability in probabilities):
        raise DataError("A quantile needs a probability between 0 and 1.")
    return probabilities
