"""Compiled summary statistics and stratification, used to compute starting values."""

import math

import numpy as np

from thetahat.compiler.abi import cast_readonly
from thetahat.compiler.jit import compile_entry_point, compile_helper
from thetahat.compiler.special import add_any_order, log
from thetahat.core.arrays import Floats, Numbers

_MAX_ROWS_PER_GROUP = 64  # A larger group is summarised from this many evenly spaced rows.
_MIN_UNIT = 1e-300  # Its reciprocal is finite.
_TAIL_GROWTH = 24.0  # Over `stratum_count`, the largest ratio of a stratum's weight to that of the tail beyond it.


@compile_entry_point
def summarize_sorted(values: Floats, weights: Floats) -> tuple[float, float, float, float, float, float]:
    """Return (mean, sd, log_mean, log_sd, median, robust_scale) of sorted `values`.

    `log_mean` and `log_sd` use the positive values only. `robust_scale` is half the interquartile range.
    A scale that would be zero is replaced by a positive default.
    """
    row_count = len(values)
    value_range = values[row_count - 1] - values[0]
    mean, sd, log_mean, log_sd, total_weight = _compute_moments(values, weights, values[row_count // 2], value_range)
    lower_quartile = median = upper_quartile = values[0]
    weight_below = 0.0
    for row in range(row_count):
        lower_quartile = values[row] if weight_below < 0.25 * total_weight else lower_quartile
        median = values[row] if weight_below < 0.5 * total_weight else median
        upper_quartile = values[row] if weight_below < 0.75 * total_weight else upper_quartile
        weight_below += weights[row]
    robust_scale = 0.5 * (upper_quartile - lower_quartile) if upper_quartile > lower_quartile else sd
    return mean, sd, log_mean, log_sd, median, robust_scale


@compile_entry_point
def summarize_groups(values: Floats, weights: Floats, group_offsets: Numbers) -> Floats:
    """Return the rows (mean, sd, log_mean, log_sd), with a column for each group. Empty `weights` mean 1."""
    group_count = len(group_offsets) - 1
    statistics = np.empty((4, group_count))
    subsample = np.ones((2, _MAX_ROWS_PER_GROUP))  # Values, and weights.
    for group in range(group_count):
        start = group_offsets[group]
        row_count = group_offsets[group + 1] - start
        x = values[start : start + row_count]
        group_weights = weights[start:] if len(weights) else cast_readonly(subsample[1])
        if row_count > _MAX_ROWS_PER_GROUP:
            for index in range(_MAX_ROWS_PER_GROUP):
                row = index * row_count // _MAX_ROWS_PER_GROUP
                subsample[0, index] = x[row]
                subsample[1, index] = group_weights[row] if len(weights) else 1.0
            x = cast_readonly(subsample[0])
            group_weights = cast_readonly(subsample[1])
        center = x[len(x) // 2]
        unit = abs(center) + abs(x[0]) + abs(x[-1]) or 1.0
        moments = _compute_moments(x, group_weights, center, unit)
        for index in range(4):
            statistics[index, group] = moments[index]
    return statistics


@compile_entry_point
def compute_quantile_strata(weights: Floats, stratum_count: int, starts_stratum: Numbers) -> tuple[Numbers, Floats]:
    """Split sorted rows into strata, and return the median row and the total weight of each.

    About `stratum_count` strata have equal weights. Additional ones shrink geometrically to single rows in the tails.
    A new stratum begins at every row that the mask `starts_stratum` marks.
    """
    median_rows = np.empty(len(weights), np.int64)
    stratum_weights = np.empty(len(weights))
    total_weight = 0.0
    for weight in weights:
        total_weight += weight
    growth = min(_TAIL_GROWTH / stratum_count, 1.0)
    stratum = start = 0
    weight_below = 0.0
    while start < len(weights):
        max_weight = min(
            total_weight / stratum_count, growth * weight_below, growth / (1.0 + growth) * (total_weight - weight_below)
        )
        stop = start + 1
        stratum_weight = weights[start]
        while stop < len(weights) - 1 and stratum_weight + weights[stop] <= max_weight and not starts_stratum[stop]:
            stratum_weight += weights[stop]
            stop += 1
        # Alternate between the lower and the upper median, so that ties are not all broken in one direction.
        median_weight = stratum_weight * (0.4999 if stratum % 2 else 0.5001)
        median_row = start
        cumulative_weight = weights[start]
        while median_row < stop - 1 and cumulative_weight < median_weight:
            median_row += 1
            cumulative_weight += weights[median_row]
        median_rows[stratum] = median_row
        stratum_weights[stratum] = stratum_weight
        stratum += 1
        start = stop
        weight_below += stratum_weight
    return median_rows[:stratum], stratum_weights[:stratum]


@compile_helper
def _compute_moments(
    values: Floats, weights: Floats, center: float, unit: float
) -> tuple[float, float, float, float, float]:
    """Return (mean, sd, log_mean, log_sd, total_weight).

    The sums are of (values - center) / unit, which avoids cancellation and overflow.
    """
    inverse_unit = 1.0 / max(unit, _MIN_UNIT)
    log_center = log(center) if center > 0.0 else 0.0
    total_weight = deviation_sum = square_sum = 0.0
    positive_weight = log_deviation_sum = log_square_sum = 0.0
    for row in range(len(values)):
        weight = weights[row]
        deviation = (values[row] - center) * inverse_unit
        total_weight = add_any_order(total_weight, weight)
        deviation_sum = add_any_order(deviation_sum, weight * deviation)
        square_sum = add_any_order(square_sum, weight * deviation * deviation)
        weight_if_positive = weight if values[row] > 0.0 else 0.0
        log_deviation = log(values[row] if values[row] > 0.0 else 1.0) - log_center
        positive_weight = add_any_order(positive_weight, weight_if_positive)
        log_deviation_sum = add_any_order(log_deviation_sum, weight_if_positive * log_deviation)
        log_square_sum = add_any_order(log_square_sum, weight_if_positive * log_deviation * log_deviation)
    positive_weight = positive_weight if positive_weight > 0.0 else 1.0

    mean = center + unit * deviation_sum / total_weight
    sd = unit * math.sqrt(max(square_sum / total_weight - (deviation_sum / total_weight) ** 2, 0.0))
    if not sd > 0.0:
        sd = 0.5 * abs(center) if center != 0.0 else 1.0
    log_mean = log_center + log_deviation_sum / positive_weight
    log_sd = math.sqrt(max(log_square_sum / positive_weight - (log_deviation_sum / positive_weight) ** 2, 0.0))
    if not log_sd > 0.0:
        log_sd = 0.5
    return mean, sd, log_mean, log_sd, total_weight
