"""The relation of a dataset to return periods: the rate, threshold and truncation bounds of its observations."""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.domains import Support
from thetahat.core.errors import DataError, ModelError
from thetahat.core.messages import Argument
from thetahat.data.dataset import Dataset
from thetahat.data.lower_end import LowerEnd
from thetahat.estimation.solution import Solution

Bounds = tuple[float, float]

_MIN_PEAK_COUNT = 5  # Values just above the threshold that, with none below it, show that the data are peaks.
_CONCLUSIVE_PEAK_COUNT = 20  # Distinct values just above a minimum that is not the threshold.
_MAX_RISE_PVALUE = 1e-4  # Only a density that rises by the whole tolerated factor comes near this false-alarm rate.


class Recurrence(NamedTuple):
    """The return level for T periods is shift + z, where P(X > z) = P(X within `truncation`) / (rate · T)."""

    rate: float
    shift: float
    truncation: Bounds | None

    @property
    def label_suffix(self) -> str:
        """States the assumption behind a shift, which the data cannot always verify."""
        return f" (data as excesses over {self.shift:.15g})" if self.shift else ""


def resolve_recurrence(
    solution: Solution, dataset: Dataset, per_period: float | None, threshold: float | None
) -> Recurrence:
    """Interpret the arguments of `return_level`. Raise if they are ambiguous."""
    response = solution.model.response
    rate = 1.0 if per_period is None else float(per_period)
    shift = float(threshold or 0)
    if not (0 < rate < math.inf and math.isfinite(shift)):
        raise DataError("per_period must be positive, and it and threshold finite.")
    if response.extreme_value_type == "maxima" and per_period is None and not shift:
        return Recurrence(1.0, 0.0, None)  # Each period has one maximum, whether or not it was observed.
    truncation = _get_effective_truncation(dataset, response.support)
    if truncation and per_period is None:
        raise ModelError(
            "The data are truncated, so a return level needs per_period, the number of observed values in a period. "
            "If each period has one value, observed or not, use the quantile at 1 - 1/period."
        )
    if truncation and truncation[0] > -math.inf:
        if shift not in (0, truncation[0]):
            raise ModelError(
                f"The threshold {shift:.15g} differs from the lower truncation bound {truncation[0]:.15g}, so the data "
                "could be peaks or excesses. Omit the threshold, and for excesses add it to the level."
            )
        if response.extreme_value_type == "excesses" and is_limited_to_truncation(solution):
            raise ModelError(
                f"Truncation constrains {response.name} to a positive scale at 0, and this fit is on that boundary. "
                f"Subtract {truncation[0]:.15g} from the peaks, fit those excesses, and give it as the threshold."
            )
        return Recurrence(rate, 0.0, truncation)
    if response.extreme_value_type == "excesses" and (per_period is None or threshold is None):
        raise ModelError(
            f"{response.name} describes excesses, so give ", Argument("threshold"), " and ", Argument("per_period"), "."
        )
    if shift and (lower_end := dataset.measure_lower_end()):
        _require_excesses(lower_end, dataset.n, shift, response.extreme_value_type == "excesses")
    return Recurrence(rate, shift, truncation)


def is_limited_to_truncation(solution: Solution) -> bool:
    """Whether the fit is a limiting model that holds only within the truncation bounds."""
    if solution.limit_solution is None:
        return False
    model = solution.limit_solution.model
    return any(limit.requires_truncation and limit.model is model for limit in solution.model.hints.limits)


def get_shared_truncation(dataset: Dataset) -> Bounds:
    """The truncation bounds of all rows. A bound is NaN if it differs between rows, or was not stored."""
    lower, upper = (
        float(np.min(bound)) if np.min(bound) == np.max(bound) else math.nan
        for bound in (dataset.response.truncation_lower, dataset.response.truncation_upper)
    )
    return lower, upper


def _get_effective_truncation(dataset: Dataset, support: Support) -> Bounds | None:
    """The shared bounds, each infinite if it excludes none of the support. None if both are."""
    lower, upper = get_shared_truncation(dataset)
    if math.isnan(lower) or math.isnan(upper):
        cause = (
            "The truncation bounds differ between rows."
            if dataset.row_count
            else "This stored fit is truncated, and records no bounds that all rows share."
        )
        raise ModelError(
            f"{cause} A return level needs the bounds within which per_period counts values. Refit with one pair of "
            "bounds, or use the quantile at 1 - 1/(period × rate), with the rate of all values, observed or not."
        )
    # The lower bound is exclusive, so it removes a count that equals it.
    if lower < support.lower or (lower == support.lower and not support.is_discrete):
        lower = -math.inf
    if upper >= support.upper:
        upper = math.inf
    return None if (lower, upper) == (-math.inf, math.inf) else (lower, upper)


def _require_excesses(lower_end: LowerEnd, n: float, threshold: float, has_decreasing_density: bool) -> None:
    """Reject data from which the threshold was evidently not subtracted."""
    minimum, count, distinct_count, maximum, rise_pvalue = lower_end
    advice = f"Keep the independent peaks above {threshold:g}, subtract {threshold:g}, and fit those excesses"
    if minimum < 0:
        raise DataError(
            f"A threshold is for data that are excesses over it, and the value {minimum:g} is negative. {advice}."
        )
    # Excesses are at least as dense in [0, m) as in [m, 2m), so k values in the latter alone have probability 2^-k.
    starts_at_threshold = threshold <= minimum < 2 * threshold and count >= min(_MIN_PEAK_COUNT, n / 2)
    starts_above_zero = distinct_count >= _CONCLUSIVE_PEAK_COUNT
    if starts_at_threshold or (starts_above_zero and (has_decreasing_density or 0.5 < minimum / threshold < 2)):
        raise DataError(
            "A threshold is for data that are excesses over it, which start at 0, but no value is below "
            f"{threshold if starts_at_threshold else minimum:g}, as with peaks. {advice}, or fit those peaks truncated "
            "below at it."
        )
    # A record has values on both sides of its threshold.
    if minimum < threshold < maximum and rise_pvalue < _MAX_RISE_PVALUE:
        raise DataError(
            "A threshold is for data that are excesses over it, which are densest near 0, but the density of these "
            f"values rises from 0, as in a whole record. {advice}. If they are excesses, give 0 as the threshold and "
            f"add {threshold:g} to the level."
        )
