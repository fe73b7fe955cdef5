"""The summary of a fit that is printed, tabulated and stored: its parameters with their confidence intervals."""

import math
from typing import Any

from thetahat.api.fit_state import FitState
from thetahat.api.quantities import estimate_expression
from thetahat.api.uncertainty import EstimateOptions
from thetahat.core.errors import Error
from thetahat.core.messages import Message
from thetahat.core.progress import ProgressBar
from thetahat.inference.records import Estimate, FitSummary

# Above this cost, as `Model.estimate_profiling_cost` counts it, a summary has Wald intervals.
_MAX_PROFILING_COST = 5e8


def build_summary(state: FitState) -> FitSummary:
    intervals, interval_notes = get_parameter_intervals(state)
    return FitSummary(
        state.public_solution,
        state.params,
        intervals,
        state.n,
        state.dataset.count_censoring_types(),
        state.dataset.response.is_truncated,
        {"AIC": state.aic, "AICc": state.aicc, "BIC": state.bic},
        list(map(state.context.format_message, state.notes + interval_notes)),
    )


def build_parameter_table(state: FitState) -> Any:
    """A data frame with each parameter's estimate, standard error and confidence limits."""
    intervals, _ = get_parameter_intervals(state)
    params, standard_errors = state.params, state.public_solution.se
    rows = [
        intervals.get(name, (value, standard_errors.get(name, math.nan), math.nan, math.nan))
        for name, value in params.items()
    ]
    columns = dict(zip(("estimate", "se", "lower", "upper"), zip(*rows, strict=True), strict=True))
    return state.context.build_table({"parameter": list(params), **columns})


def get_parameter_intervals(state: FitState) -> tuple[dict[str, Estimate], list[str]]:
    """The 95% confidence interval of each free parameter, and notes on those that have none. The result is cached."""
    if state.parameter_intervals is None:
        state.parameter_intervals = _compute_parameter_intervals(state)
    return state.parameter_intervals


def _compute_parameter_intervals(state: FitState) -> tuple[dict[str, Estimate], list[str]]:
    use_wald = _is_profiling_expensive(state)
    options: EstimateOptions = {"method": "wald"} if use_wald else {}
    intervals: dict[str, Estimate] = {}
    notes: list[str] = []
    names = [name for name, se in state.public_solution.se.items() if not (use_wald and math.isnan(se))]
    with ProgressBar("Confidence intervals", len(names)) as progress:
        for name in names:
            try:
                intervals[name] = estimate_expression(state, name, options)
            except Error as error:
                notes.append(Message(f"There is no interval for {name}. ", error.message))
            progress.advance(1)
    return intervals, notes


def _is_profiling_expensive(state: FitState) -> bool:
    if not state.dataset.is_in_memory:  # Each of the many passes would read every partition.
        return True
    return state.model.estimate_profiling_cost(state.dataset, state.free_count) > _MAX_PROFILING_COST
