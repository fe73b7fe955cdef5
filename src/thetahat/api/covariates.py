"""Reading `at=`: the covariate values at which a regression is evaluated."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError
from thetahat.core.messages import Argument
from thetahat.data.alignment import require_aligned_rows
from thetahat.data.columns import get_column, read_column, wrap_table
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.models.model import Model


class CovariateRows(NamedTuple):
    """The rows of `at=`."""

    covariates: Floats  # The design matrix.
    trials: Floats  # Infinite for a family without trials, and NaN if they are needed but not given.
    columns: Mapping[str, Any]  # The variables from which the design matrix was built.
    shape: tuple[int, ...]  # (row count,), or () if every value was a scalar.

    def format_row(self, row: int) -> str:
        """One row's values as text, such as "age = 40, sex = f"."""
        assignments = []
        for name, column in self.columns.items():
            value = column.levels[column.codes[row]] if hasattr(column, "levels") else column[row]
            assignments.append(f"{name} = {value:g}" if isinstance(value, float) else f"{name} = {value}")
        return ", ".join(assignments)


def read_covariate_rows(model: Model, at: Any, fitted_trials: Any) -> CovariateRows:
    """Build the design matrix for `at`, which is a table, or a dict whose scalars broadcast against its lists.

    `fitted_trials` are those of the fitted dataset. If they are one number, they apply unless `at` gives others.
    """
    covariate_names = model.covariate_names
    if at is None and covariate_names:
        raise ModelError(
            f"The distribution depends on {', '.join(covariate_names)}. Give values, as in ",
            Argument("at", {covariate_names[0]: ...}),
            ".",
        )
    trials_name = model.trials_name or ""
    column_names: list[str] = []
    shape: tuple[int, ...] = ()
    if isinstance(at, Mapping):
        at, shape = _broadcast_values(at, covariate_names, trials_name)
        column_names = list(at)
    elif at is not None:
        table = wrap_table(at, "at=")
        shape = (len(table),)
        column_names = table.columns
    row_count = math.prod(shape)
    if not row_count:
        raise DataError("at= has no rows.")

    zeros = np.zeros(row_count)
    placeholder = Dataset(Response(zeros, zeros))  # There is no response. The dataset only reports invalid rows.
    columns, covariates = model.read_covariates(at, placeholder)
    if trials_name and trials_name in column_names:
        trials = _read_trials(at, trials_name, placeholder)
    elif isinstance(fitted_trials, float):
        trials = fitted_trials
    else:
        trials = math.nan if trials_name else math.inf
    return CovariateRows(covariates, np.full(row_count, trials, np.float64), columns, shape)


def _broadcast_values(
    at: Mapping[str, Any], covariate_names: list[str], trials_name: str
) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The covariates and trials of `at` as columns of equal length, and the shape to which they broadcast."""
    if missing_names := [name for name in covariate_names if name not in at]:
        raise DataError(Argument("at"), f" must give a value for {' and '.join(missing_names)}.")
    values = {name: _unwrap_scalar_array(at[name]) for name in (*covariate_names, trials_name) if name in at}
    require_aligned_rows(values)
    shape = tuple({len(value) for value in values.values() if _is_sequence(value)})
    if len(shape) > 1:
        raise DataError("The lists in at= differ in length.")
    row_count = math.prod(shape)
    return {name: value if _is_sequence(value) else [value] * row_count for name, value in values.items()}, shape


def _read_trials(at: Any, trials_name: str, placeholder: Dataset) -> Any:
    trials = read_column(get_column(at, trials_name), trials_name)
    placeholder.reject_invalid_rows(
        ~(trials >= 0) | (trials % 1 != 0),
        f"{trials_name} must be a whole number",
        format_row=lambda row: f"{trials[row]:g}",
    )
    return trials


def _unwrap_scalar_array(value: Any) -> Any:
    """A 0-dimensional array has `__len__` but no length, so it is converted to its scalar."""
    return value[()] if isinstance(value, np.ndarray) else value


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)
