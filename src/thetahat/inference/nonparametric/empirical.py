"""Nonparametric estimates of a distribution: empirical, Kaplan-Meier with left truncation, or Turnbull."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import Support
from thetahat.data.dataset import Dataset
from thetahat.inference.nonparametric import turnbull

_ROUNDING_TOLERANCE = 1e-12  # A smaller fraction of the total mass or weight is rounding error.


@dataclass(eq=False)
class EmpiricalDistribution:
    """Probability masses on disjoint intervals (lower, upper] in increasing order. Equal endpoints denote a point."""

    lower: Floats
    upper: Floats
    mass: Floats
    effective_sample_size: Floats | None = None  # At each interval, the size of an equally precise complete sample.
    estimator_name: str = ""  # Empty for the empirical distribution of complete data.
    censoring_times: Floats = field(default_factory=lambda: np.empty(0))  # Only for a Kaplan-Meier estimate.
    truncation_bounds: tuple[float, float] = (-math.inf, math.inf)  # The masses are conditional on this interval.
    n: float = 0.0

    def __post_init__(self) -> None:
        self.cumulative_mass = self.mass.cumsum()

    def cdf(self, x: Floats) -> Floats:
        """Mass is uniform over a bounded interval, and lies at the infinite endpoint of an unbounded one."""
        indices = np.searchsorted(self.upper, x, "right").clip(max=len(self.mass) - 1)
        lower, upper = self.lower[indices], self.upper[indices]
        with np.errstate(all="ignore"):
            fraction_above = np.where((x >= upper) | np.isinf(lower), 0, np.fmin((upper - x) / (upper - lower), 1))
        return np.asarray(self.cumulative_mass[indices] - self.mass[indices] * fraction_above)

    def quantile(self, probabilities: Floats) -> Floats:
        """The upper endpoint of the interval that contains each quantile, or the lower one if that is infinite."""
        indices = np.searchsorted(self.cumulative_mass, probabilities).clip(max=len(self.mass) - 1)
        return np.asarray(np.where(np.isinf(self.upper[indices]), self.lower[indices], self.upper[indices]))


def estimate_distribution(dataset: Dataset, support: Support) -> EmpiricalDistribution:
    """Estimate a sample's distribution with the simplest estimator that its censoring and truncation allow."""
    rows = _select_connected_rows(_normalize_bounds(dataset, support))
    is_exact = rows.response.lower == rows.response.upper
    has_common_lower_bound = np.ndim(rows.response.truncation_lower) == 0
    has_common_upper_bound = np.ndim(rows.response.truncation_upper) == 0
    if has_common_lower_bound and has_common_upper_bound and is_exact.all():
        values, counts = count_distinct_values(rows.response.lower, rows.weights)
        distribution = EmpiricalDistribution(values, values, counts / rows.n, np.broadcast_to(rows.n, len(values)))
    elif has_common_upper_bound and (is_exact | np.isposinf(rows.response.upper)).all():
        distribution = _estimate_kaplan_meier(rows, is_exact)
    else:
        distribution = _estimate_turnbull(rows)

    distribution.truncation_bounds = (
        float(np.min(rows.response.truncation_lower)),
        float(np.max(rows.response.truncation_upper)),
    )
    distribution.n = rows.n
    if dataset.has_sampling_weights:
        distribution.effective_sample_size = None
        distribution.n = rows.row_count
    if rows.n < dataset.n * (1 - _ROUNDING_TOLERANCE):
        name = distribution.estimator_name or "Data"
        distribution.estimator_name = f"{name}, {rows.row_count:,} of {dataset.row_count:,} rows"
    return distribution


def count_distinct_values(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Return the sorted distinct values, and the total weight of each."""
    if weights is None:
        distinct, counts = np.unique(values, return_counts=True)
        return distinct, counts.astype(np.float64)
    distinct, indices = np.unique(values, return_inverse=True)
    return distinct, np.bincount(indices, weights).astype(np.float64)


def _normalize_bounds(dataset: Dataset, support: Support) -> Dataset:
    """Convert the rows to float intervals (lower, upper] that lie within half-open truncation intervals."""
    lower, upper = np.asarray(dataset.response.lower, np.float64), np.asarray(dataset.response.upper, np.float64)
    truncation_lower = _collapse_if_constant(dataset.response.truncation_lower)
    truncation_upper = _collapse_if_constant(dataset.response.truncation_upper)
    if support.is_circular:
        shifts = np.where(np.abs(upper) > math.pi, np.sign(upper) * math.tau, 0) * np.isfinite(upper)
        lower, upper = lower - shifts, upper - shifts
    if support.is_discrete:
        truncation_lower, truncation_upper = np.floor(truncation_lower), np.floor(truncation_upper)
    elif np.ndim(truncation_lower):
        # If a value equals its lower truncation bound, that bound is inclusive for every row that shares it.
        is_inclusive = np.isin(truncation_lower, upper[upper == truncation_lower])
        truncation_lower = np.where(is_inclusive, np.nextafter(truncation_lower, -math.inf), truncation_lower)
    if dataset.response.upper is not dataset.response.lower:
        # Within a common truncation bound an infinite endpoint stays infinite, so its mass is not spread uniformly.
        lower = np.where(np.isinf(lower) & (np.ndim(truncation_lower) == 0), lower, np.maximum(lower, truncation_lower))
        upper = np.where(np.isinf(upper) & (np.ndim(truncation_upper) == 0), upper, np.minimum(upper, truncation_upper))
        if support.is_discrete:
            lower, upper = np.floor(lower), np.floor(upper)
            contains_one_integer = upper - np.maximum(lower, support.lower - 1) == 1
            lower = np.where(contains_one_integer, upper, lower)
    response = dataset.response._replace(
        lower=lower, upper=upper, truncation_lower=truncation_lower, truncation_upper=truncation_upper
    )
    return replace(dataset, response=response)


def _collapse_if_constant(bounds: Floats | float) -> Floats | float:
    return bounds if np.min(bounds) < np.max(bounds) else float(np.min(bounds))


def _select_connected_rows(rows: Dataset) -> Dataset:
    """Select the largest set of rows with no gap in its risk set. The mass across a gap is not identifiable."""
    if np.ndim(rows.response.truncation_lower):
        exit_times = np.where(
            rows.response.lower == rows.response.upper,
            np.nextafter(rows.response.lower, -math.inf),
            rows.response.lower,
        )
        rows = _select_largest_component(rows, np.asarray(rows.response.truncation_lower), exit_times)
    if np.ndim(rows.response.truncation_upper):
        # Right truncation is left truncation in reversed time.
        rows = _select_largest_component(rows, -np.asarray(rows.response.truncation_upper), -rows.response.upper)
    return rows


def _select_largest_component(rows: Dataset, entry_times: Floats, exit_times: Floats) -> Dataset:
    """Split the rows at each entry into an empty risk set, and select the part with the greatest weight."""
    later_entries = np.sort(entry_times)[1:]
    component_starts = later_entries[np.sort(exit_times)[:-1] < later_entries]
    if not len(component_starts):
        return rows
    component_indices = np.searchsorted(component_starts, entry_times, "right")
    return rows.take(component_indices == np.bincount(component_indices, rows.weights).argmax())


def _estimate_kaplan_meier(rows: Dataset, is_exact: Numbers) -> EmpiricalDistribution:
    """The product-limit estimate for right-censored rows, which may be left-truncated."""

    def count_rows(mask: Numbers) -> tuple[Floats, Floats]:
        return count_distinct_values(rows.response.lower[mask], None if rows.weights is None else rows.weights[mask])

    event_times, event_counts = count_rows(is_exact)
    censoring_times, censoring_counts = count_rows(~is_exact)

    def count_before_events(times: Floats, counts: Floats) -> Floats:
        return np.asarray(np.append(0, counts.cumsum())[np.searchsorted(times, event_times)])

    entered: Floats | float = rows.n
    if np.ndim(rows.response.truncation_lower):
        entered = count_before_events(*count_distinct_values(np.asarray(rows.response.truncation_lower), rows.weights))
    earlier_events = event_counts.cumsum() - event_counts
    earlier_censorings = count_before_events(censoring_times, censoring_counts)
    at_risk = np.maximum(entered - earlier_events - earlier_censorings, event_counts)
    survival = np.append(1, (1 - event_counts / at_risk).cumprod())
    mass = survival[:-1] * event_counts / at_risk

    # The effective sample size equates the binomial variance with Greenwood's.
    with np.errstate(all="ignore"):
        greenwood_sum = (event_counts / at_risk / (at_risk - event_counts)).cumsum()
        effective_size = (1 / survival[1:] - 1) / greenwood_sum
        effective_size = np.where(np.isfinite(effective_size), effective_size, at_risk / survival[:-1])

    lower = upper = event_times
    if survival[-1] > _ROUNDING_TOLERANCE:  # The remaining mass lies beyond the last observation.
        lower = np.append(event_times, rows.response.lower.max())
        upper = np.append(event_times, math.inf)
        mass = np.append(mass, survival[-1])
        effective_size = np.append(effective_size, rows.n)
    return EmpiricalDistribution(lower, upper, mass, effective_size, "Kaplan-Meier", censoring_times)


def _estimate_turnbull(rows: Dataset) -> EmpiricalDistribution:
    weights = np.ones(rows.row_count) if rows.weights is None else rows.weights
    # A truncation bound that all rows share only conditions the result, so the estimator ignores it.
    truncation_lower = np.atleast_1d(
        rows.response.truncation_lower if np.ndim(rows.response.truncation_lower) else -math.inf
    )
    truncation_upper = np.atleast_1d(
        rows.response.truncation_upper if np.ndim(rows.response.truncation_upper) else math.inf
    )
    lower, upper, mass = turnbull.estimate_masses(
        rows.response.lower, rows.response.upper, weights, truncation_lower, truncation_upper
    )
    return EmpiricalDistribution(lower, upper, mass, estimator_name="Turnbull")
