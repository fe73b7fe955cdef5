"""Row-wise results: the conditional distributions of a regression, and the posterior probabilities of a mixture."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.api.call_context import CallContext
from thetahat.api.covariates import read_covariate_rows
from thetahat.api.distribution import Distribution
from thetahat.api.fit_state import FitState, require_scalar_trials
from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError
from thetahat.data.dataset import Dataset
from thetahat.data.validation import ResponseSpec
from thetahat.estimation.search.boundaries import limiting_models


def build_conditional_distributions(state: FitState, at: Any) -> Distribution | list[Distribution]:
    """The distribution at each row of `at`, or one distribution if all of its values are scalars."""
    rows = read_covariate_rows(state.model, at, state.dataset.response.trials)
    response_theta = np.atleast_2d(state.model.compute_response_parameters(state.solution.theta, rows.covariates))
    distributions = [
        _build_row_distribution(state, theta, trials)
        for theta, trials in zip(response_theta.tolist(), rows.trials.tolist(), strict=True)
    ]
    return distributions if rows.shape else distributions[0]


def _build_row_distribution(state: FitState, response_theta: list[float], trials: float) -> Distribution:
    model = state.model.response
    params = dict(zip(model.params, response_theta, strict=True))
    # On a boundary, `response_theta` is an interior approximation. The estimates themselves select the limiting model.
    shared_estimates = {name: state.solution.params[name] for name in params if name in state.model.params}
    if match := limiting_models.find_limiting_model(model, params | shared_estimates):
        limit, params = match
        model = limit.model
    return Distribution(model, {model.trials_name or "": require_scalar_trials(model, trials)} | params)


def predict_parameters(state: FitState, at: Any) -> Any:
    """A table of the public parameters of the response at each row of `at`, or of the data if that is None."""
    model = state.model
    if at is None:
        dataset = state.require_rows("Predicting")
        covariates, row_count = dataset.covariates, dataset.row_count
    else:
        covariates = read_covariate_rows(model, at, state.dataset.response.trials).covariates
        row_count = len(covariates)
    estimates = np.array(list(state.solution.params.values()))
    parameter_map = model.response.parameter_map
    values = parameter_map.apply(model.compute_response_parameters(estimates, covariates))
    columns = dict(zip(parameter_map.names, values.T, strict=True))
    # As 1 minus the others, a small last weight would lose its digits.
    columns |= dict(zip(model.weight_names, np.exp(model.compute_log_weights(estimates, covariates)).T, strict=False))
    return _build_aligned_table(state, {name: np.full(row_count, column) for name, column in columns.items()}, at)


def compute_posterior_probabilities(state: FitState, x: Any, at: Any) -> Any:
    """A table of each component's posterior probability for each value of `x`, or of the data if that is None."""
    if x is None and at is not None:
        raise ModelError("Memberships depend on the response too, so give its values or its column's name as x.")
    dataset = state.require_rows("Finding memberships") if x is None else _read_new_rows(state, x, at)
    if dataset.input_rows.is_reordered:
        raise DataError(
            "SciPy's CensoredData regroups its rows by censoring type, so results cannot be given row by row. "
            "Pass the original values with event=, or censored(lower, upper)."
        )
    distribution = state.solution.build_distribution(dataset.response.max_trials)
    responsibilities = distribution.compute_responsibilities(dataset)
    columns = {f"component_{number}": column for number, column in enumerate(responsibilities, 1)}
    return _build_aligned_table(state, columns, at if np.isscalar(x) and at is not None else x)


def _read_new_rows(state: FitState, x: Any, at: Any) -> Dataset:
    """The responses `x`, which may name a column of `at`, with the covariates of `at`. A scalar applies to all rows."""
    rows = read_covariate_rows(state.model, at, state.dataset.response.trials)
    require_scalar_trials(state.model, float(rows.trials[0]))
    trials = rows.trials if rows.shape else rows.trials.item()
    x = [x] * len(rows.trials) if isinstance(x, numbers.Real) else x
    response_spec = ResponseSpec(x, trials=trials if state.model.trials_name else None)
    if rows.shape:
        response_spec.require_aligned(at, {f"the covariate {name!r}": name for name in rows.columns})
    dataset = response_spec.read_dataset(at if rows.shape or isinstance(x, str) else None)
    if rows.shape and rows.shape != (dataset.row_count,):
        raise DataError(f"x has {dataset.row_count:,} values, but at= has {len(rows.trials):,} rows.")
    return replace(dataset, covariates=np.broadcast_to(rows.covariates, (dataset.row_count, rows.covariates.shape[1])))


def _build_aligned_table(state: FitState, columns: Mapping[str, Floats], new_data: Any) -> Any:
    """A table with the rows and the index of `new_data`, or else of the fitted input, with NaN in its dropped rows."""
    input_indices = state.dataset.input_rows.indices
    if new_data is None and input_indices is not None:
        padded_columns = np.full((len(columns), state.dataset.input_row_count), math.nan)
        padded_columns[:, input_indices] = list(columns.values())
        columns = dict(zip(columns, padded_columns, strict=True))
    index = (state.context if new_data is None else CallContext(new_data)).index
    row_count = len(next(iter(columns.values())))
    if index is not None and len(index) != row_count:
        index = None
    return state.context.build_table(columns, index)
