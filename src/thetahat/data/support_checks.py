"""Check that a dataset lies in a model's support."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from thetahat.data.dataset import Dataset
from thetahat.family.declaration import Parameterization

_ZERO_VALUE_ADVICE = "If a zero means 'below a detection limit', give it as censored at that limit."
_ZERO_COUNT_ADVICE = "Leave the zeros out, or choose a family that has them."
_ANGLE_RANGE = (-2 * math.pi, 2 * math.pi)  # Covers both conventions, -π to π and 0 to 2π.


def require_in_support(dataset: Dataset, model: Parameterization, fixed_values: Mapping[str, float]) -> None:
    """Reject the rows whose likelihood is zero for all values of the free parameters."""
    support = model.support
    minimum, maximum = _ANGLE_RANGE if support.is_circular else (support.lower, support.upper)
    if dataset.response.trials is not None:
        _check_trials(dataset, model)
    extent = dataset.response.extent
    is_proven_by_extent = (
        extent is not None
        and minimum < extent.min
        and extent.max < maximum
        and not (support.is_discrete and extent.fractional_count)
    )
    if not is_proven_by_extent:
        _check_exact_rows(dataset, model, minimum, maximum)
    if dataset.response.upper is not dataset.response.lower:
        _check_censored_rows(dataset, model)
    if dataset.response.is_truncated:
        _check_truncation_bounds(dataset, model)
    if (name := model.lower_end) and name in fixed_values:
        _check_fixed_endpoint(dataset, name, fixed_values[name], is_lower=True)
    if (name := model.upper_end) and name in fixed_values:
        _check_fixed_endpoint(dataset, name, fixed_values[name], is_lower=False)


def _check_fixed_endpoint(dataset: Dataset, name: str, endpoint: float, is_lower: bool) -> None:
    """Check against a fixed parameter that is an endpoint of the support. Only an exact row may equal it."""
    inner_bounds = dataset.response.upper if is_lower else dataset.response.lower
    is_beyond = inner_bounds < endpoint if is_lower else inner_bounds > endpoint
    is_censored_at_endpoint = (inner_bounds == endpoint) & (dataset.response.lower != dataset.response.upper)
    dataset.reject_invalid_rows(
        is_beyond | is_censored_at_endpoint, f"Values lie beyond the fixed {name} = {endpoint:g}"
    )


def _check_exact_rows(dataset: Dataset, model: Parameterization, minimum: float, maximum: float) -> None:
    support = model.support
    extent = dataset.response.extent
    x = dataset.response.lower
    is_exact: Any = True if extent else x == dataset.response.upper
    if support.is_discrete and (extent is None or extent.fractional_count):
        dataset.reject_invalid_rows(
            is_exact & (x != np.floor(x)), f"{model.name} is for counts, but values are not whole numbers"
        )
    if support.is_closed:
        if extent and minimum <= extent.min and extent.max <= maximum:
            return
        is_outside = is_exact & ((x < minimum) | (x > maximum))
    else:
        is_outside = is_exact & ((x <= minimum) | (x >= maximum))
    if not is_outside.any():
        return
    if not x[is_outside].any():  # Only zeros are outside.
        advice = model.zero_advice or (_ZERO_COUNT_ADVICE if support.is_discrete else _ZERO_VALUE_ADVICE)
    elif support.is_circular:
        advice = "Give angles in radians."
    else:
        advice = ""
    condition = support._replace(lower=minimum, upper=maximum).describe()
    dataset.reject_invalid_rows(is_outside, f"{model.name} needs {condition}, but values lie outside that", advice)


def _check_censored_rows(dataset: Dataset, model: Parameterization) -> None:
    support = model.support
    lower, upper = dataset.response.lower, dataset.response.upper
    if support.is_discrete:
        max_count = support.upper if dataset.response.trials is None else dataset.response.trials
        is_empty = np.maximum(np.floor(lower), support.lower - 1) >= np.minimum(np.floor(upper), max_count)
        dataset.reject_invalid_rows(
            is_empty & (lower != upper), f"Censored rows hold no count that {model.name} can take"
        )
    elif lower.min() <= support.lower or support.upper < math.inf:
        is_outside = (upper <= support.lower) | (lower >= support.upper)
        # X > -5 is certain for a lifetime, and far more likely a mistake than information.
        is_outside |= np.isfinite(lower) & (lower < support.lower) & (np.isinf(upper) | support.is_circular)
        is_outside |= np.isfinite(upper) & (upper > support.upper) & support.is_circular
        dataset.reject_invalid_rows(
            is_outside & (lower != upper),
            f"{model.name} needs {support.describe()}, but censored rows lie outside that",
        )


def _check_truncation_bounds(dataset: Dataset, model: Parameterization) -> None:
    lower, upper = dataset.response.lower, dataset.response.upper
    truncation_lower, truncation_upper = dataset.response.truncation_lower, dataset.response.truncation_upper

    def format_row(row: int) -> str:
        start, end = (np.broadcast_to(bound, len(lower))[row] for bound in (truncation_lower, truncation_upper))
        return f"{dataset.response.format_row(row)} and the window ({start:.15g}, {end:.15g}]"

    dataset.reject_invalid_rows(
        truncation_lower >= truncation_upper, "A truncation window is empty", format_row=format_row
    )
    overlap_lower = np.maximum(lower, truncation_lower)
    overlap_upper = np.minimum(upper, truncation_upper)
    if model.support.is_discrete:
        is_value_outside = (lower <= truncation_lower) | (lower > truncation_upper)
        is_overlap_empty = np.floor(overlap_lower) >= np.floor(overlap_upper)
    else:
        is_value_outside = (lower < truncation_lower) | (lower > truncation_upper)
        is_overlap_empty = overlap_lower >= overlap_upper
    dataset.reject_invalid_rows(
        np.where(lower == upper, is_value_outside, is_overlap_empty),
        "Values lie outside their truncation window",
        "A row can be observed only if lo < X <= hi.",
        format_row,
    )
    if model.support.is_circular:
        is_lower_invalid, is_upper_invalid = (
            np.isfinite(bound) & (np.abs(bound) > math.pi) for bound in (truncation_lower, truncation_upper)
        )
        dataset.reject_invalid_rows(
            is_lower_invalid | is_upper_invalid, "A window of angles must lie between -π and π", format_row=format_row
        )


def _check_trials(dataset: Dataset, model: Parameterization) -> None:
    trials: Any = dataset.response.trials
    name = model.trials_name

    def format_row(row: int) -> str:
        return f"{dataset.response.format_row(row)} and {name} = {np.broadcast_to(trials, dataset.row_count)[row]:g}"

    is_count = np.isfinite(trials) & (trials == np.floor(trials)) & (trials >= 0)
    dataset.reject_invalid_rows(~is_count, f"{name} must be a whole number, 0 or more", format_row=format_row)
    if not (dataset.response.extent and dataset.response.extent.max <= np.min(trials)):
        dataset.reject_invalid_rows(dataset.response.lower > trials, f"Counts are above {name}", format_row=format_row)
