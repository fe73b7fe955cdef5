"""Histograms of a nonparametric estimate, and the choice of axis range and scale for a distribution."""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.inference.nonparametric.empirical import EmpiricalDistribution
from thetahat.inference.plot_data.records import AxisScale, Curve

SUMMARY_PROBABILITIES = np.array([0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0])  # Those of a `QuantileSummary`.
MAX_BINS = 60

_MAX_LINEAR_RANGE_IN_IQRS = 30  # With a wider range, a linear axis would compress the center of the data.
_MAX_LINEAR_SKEW_RATIO = 12  # Of the 95% quantile to the median. Beyond it, a histogram has a log axis.
# Lengths of a histogram's tails, in units of the range from the 5% to the 95% quantile. The first is the greater, so
# that no data are omitted to save only a little space.
_MAX_COMPLETE_TAIL_LENGTH = 1.5
_TRIMMED_TAIL_LENGTH = 0.7
_MIN_ROWS_PER_ROUNDED_VALUE = 3  # With more ties than this on average, the data are treated as rounded.


class QuantileSummary(NamedTuple):
    """A seven-number summary of a distribution."""

    minimum: float
    q05: float
    q25: float
    median: float
    q75: float
    q95: float
    maximum: float


class AxisRange(NamedTuple):
    lower: float
    upper: float
    scale: AxisScale


def summarize_quantiles(empirical: EmpiricalDistribution) -> QuantileSummary:
    """Summarize the mass on bounded intervals. The minimum and the maximum are the outermost finite endpoints."""
    is_bounded = np.isfinite(empirical.upper - empirical.lower)
    if not is_bounded.any():
        return QuantileSummary(*empirical.quantile(SUMMARY_PROBABILITIES).tolist())
    first, last = np.flatnonzero(is_bounded)[[0, -1]]
    mass_below = empirical.cumulative_mass[first] - empirical.mass[first]
    bounded_mass = empirical.cumulative_mass[last] - mass_below
    quantiles = empirical.quantile(mass_below + SUMMARY_PROBABILITIES * bounded_mass)
    quantiles[0] = empirical.upper[0] if math.isinf(empirical.lower[0]) else empirical.lower[0]
    quantiles[-1] = empirical.lower[-1] if math.isinf(empirical.upper[-1]) else empirical.upper[-1]
    return QuantileSummary(*quantiles.tolist())


def choose_full_range_scale(summary: QuantileSummary) -> AxisScale:
    """Choose a scale that shows the extremes without compressing the center."""
    iqr = summary.q75 - summary.q25
    full_range = summary.maximum - summary.minimum
    has_long_tails = 0 < _MAX_LINEAR_RANGE_IN_IQRS * iqr < full_range
    is_far_from_zero = abs(summary.median) > full_range
    if not has_long_tails or is_far_from_zero:
        return AxisScale()
    return AxisScale("log") if summary.minimum > 0 else AxisScale("asinh", iqr)


def choose_histogram_range(summary: QuantileSummary) -> AxisRange:
    """Choose the range and scale of a histogram, which omits the far tails."""
    minimum, q05, _, median, _, q95, maximum = summary
    if minimum > 0 and q95 > _MAX_LINEAR_SKEW_RATIO * median:
        return AxisRange(max(minimum, q05 * (q05 / q95)), min(maximum, q95 * (q95 / q05)), AxisScale("log"))
    width = q95 - q05 or math.inf
    lower = minimum if minimum > q05 - _MAX_COMPLETE_TAIL_LENGTH * width else q05 - _TRIMMED_TAIL_LENGTH * width
    upper = maximum if maximum < q95 + _MAX_COMPLETE_TAIL_LENGTH * width else q95 + _TRIMMED_TAIL_LENGTH * width
    return AxisRange(lower, upper, AxisScale())


def space_evenly(lower: float, upper: float, count: int, scale: AxisScale) -> Floats:
    """Return `count` points that are evenly spaced on an axis with this scale."""
    if scale.name == "asinh":
        width = scale.linear_width
        return width * np.sinh(np.linspace(math.asinh(lower / width), math.asinh(upper / width), count))
    if scale.name == "log":
        return np.geomspace(lower, upper, count)
    return np.linspace(lower, upper, count)


def choose_integer_bin_edges(lower: float, upper: float, n: float) -> Floats:
    """Return half-integer bin edges, with one bin for each integer unless that would exceed `MAX_BINS`."""
    bin_width = 1 if upper - lower < MAX_BINS else math.ceil((upper - lower + 1) / _choose_bin_count(n))
    bin_count = math.ceil((upper - math.floor(lower) + 1) / bin_width)
    return math.floor(lower) - 0.5 + bin_width * np.arange(bin_count + 1.0)


def compute_histogram(empirical: EmpiricalDistribution, axis_range: AxisRange) -> Curve:
    """Return a histogram whose area is the mass within its range. On a log axis it is the density of log10 x."""
    edges = _choose_bin_edges(empirical, axis_range)
    cdf = empirical.cdf(np.append(np.nextafter(edges[0], -math.inf), edges[1:]))
    bin_widths = np.diff(np.log10(edges) if axis_range.scale.name == "log" else edges)
    return Curve(edges, np.diff(cdf) / bin_widths)


def _choose_bin_edges(empirical: EmpiricalDistribution, axis_range: AxisRange) -> Floats:
    lower, upper, scale = axis_range
    if lower == upper:
        return np.asarray(lower + (abs(lower) or 1) * np.array([-0.05, 0.05]))
    is_bounded = np.isfinite(empirical.upper - empirical.lower)
    is_in_range = (empirical.upper >= lower) & (empirical.lower <= upper) & is_bounded
    starts, stops = empirical.lower[is_in_range], empirical.upper[is_in_range]
    interval_count = len(stops)

    effective_n = empirical.n * empirical.mass[is_in_range].sum()
    if empirical.effective_sample_size is None:
        # An estimate from overlapping intervals is much noisier than its n suggests.
        effective_n = min(effective_n, interval_count**1.6)
    edges = space_evenly(lower, upper, _choose_bin_count(effective_n) + 1, scale)

    is_binned = interval_count > 1 and (starts[1:] == stops[:-1]).all() and (starts < stops).all()
    if is_binned:
        data_edges = np.append(starts[0], stops).clip(lower, upper)
        return np.unique(data_edges) if interval_count <= MAX_BINS else _snap_edges(edges, data_edges)
    is_rounded = 1 < interval_count < empirical.n / _MIN_ROWS_PER_ROUNDED_VALUE and (starts == stops).all()
    if is_rounded:
        return _align_edges_between_values(edges, stops, scale)
    return edges


def _align_edges_between_values(edges: Floats, values: Floats, scale: AxisScale) -> Floats:
    """Move the edges to midpoints between rounded values, which would fall unevenly into bins of equal width."""
    half_gaps = np.diff(values) / 2
    first_edge = values[0] - half_gaps.min() if scale.name == "linear" else values[0]
    last_edge = values[-1] + half_gaps.min()
    midpoints = np.concatenate([[first_edge], values[:-1] + half_gaps, [last_edge]])
    return _snap_edges(np.concatenate([[first_edge], edges[1:-1], [last_edge]]), midpoints)


def _choose_bin_count(n: float) -> int:
    """The Rice rule, limited to `MAX_BINS`."""
    return math.ceil(min(max(2 * n ** (1 / 3), 1), MAX_BINS))


def _snap_edges(edges: Floats, allowed_edges: Floats) -> Floats:
    """Replace each edge by the nearest allowed edge, and drop duplicates."""
    fractional_indices = np.interp(edges, allowed_edges, np.arange(len(allowed_edges)))
    return np.unique(allowed_edges[np.rint(fractional_indices).astype(np.int64)])
