"""Statistics that compare an empirical distribution function (EDF) with the uniform distribution.

Each row is given by its probability integral transform, as log-odds. The mass of a censored row is spread uniformly
over its interval, so the EDF is piecewise linear between breakpoints.
"""

import math

import numpy as np

from thetahat.compiler.jit import compile_entry_point
from thetahat.compiler.special import exp, log1p
from thetahat.core.arrays import Floats, as_readonly_floats

_MIN_INTERVAL_PROBABILITY = 1e-7  # A censored row with less probability is treated as a jump of the EDF.
_INTERCEPT_TOLERANCE = 1e-9  # A smaller intercept is rounding error, and must not multiply an infinite logarithm.


def compute_edf_statistics(lower: Floats, upper: Floats, weights: Floats | None) -> Floats:
    """The Kolmogorov-Smirnov, Cramér-von Mises and Anderson-Darling statistics, in three columns.

    The arguments and the result have a row for each sample. `lower` and `upper` are the log-odds at the observations'
    bounds, and are the same object if none is censored.
    """
    if upper is lower and weights is None:
        return _integrate_edf_deviation(
            as_readonly_floats(np.sort(lower)),
            as_readonly_floats(np.full(lower.shape, 1 / lower.shape[1])),
            as_readonly_floats(np.zeros(lower.shape)),
            float(lower.shape[1]),
        )
    weights = np.ones(lower.shape) if weights is None else weights
    n = float(weights[0].sum())
    with np.errstate(all="ignore"):
        # Subtract in the tail where both probabilities are small, to avoid cancellation.
        sign = np.where(lower > 0, -1, 1)
        probabilities = sign * (1 / (1 + np.exp(-sign * upper)) - 1 / (1 + np.exp(-sign * lower)))
        is_interval = probabilities > _MIN_INTERVAL_PROBABILITY
        jumps = np.where(is_interval, 0, weights / n)
        slopes = np.where(is_interval, weights / n / probabilities, 0)
    # Each observation has two breakpoints: its slope starts at the first and stops at the second.
    starts = np.where(is_interval | np.isfinite(lower), lower, upper)
    breakpoints = np.hstack([starts, np.where(is_interval, upper, starts)])
    order = np.argsort(breakpoints)

    def sort_by_breakpoint(values: Floats) -> Floats:
        return as_readonly_floats(np.take_along_axis(values, order, 1))

    return _integrate_edf_deviation(
        sort_by_breakpoint(breakpoints),
        sort_by_breakpoint(np.hstack([jumps, np.zeros(jumps.shape)])),
        sort_by_breakpoint(np.hstack([slopes, -slopes])),
        n,
    )


@compile_entry_point
def _integrate_edf_deviation(breakpoints: Floats, jumps: Floats, slope_changes: Floats, n: float) -> Floats:
    """The three statistics, integrated exactly over each linear segment of the deviation EDF(u) - u.

    At each of the sorted `breakpoints`, the EDF rises by `jumps` and its slope changes by `slope_changes`.
    """
    statistics = np.empty((len(breakpoints), 3))
    count = breakpoints.shape[1]
    cdf = np.empty(count + 1)
    log_cdf = np.empty(count + 1)
    log_sf = np.empty(count + 1)
    for sample in range(len(breakpoints)):
        for i in range(count):
            log_odds = breakpoints[sample, i]
            log_normalizer = log1p(exp(-abs(log_odds)))
            log_cdf[i] = (log_odds if log_odds < 0.0 else 0.0) - log_normalizer
            log_sf[i] = (-log_odds if log_odds > 0.0 else 0.0) - log_normalizer
            cdf[i] = exp(log_cdf[i])
        # The last segment ends at u = 1.
        cdf[count] = 1.0
        log_cdf[count] = 0.0
        log_sf[count] = -math.inf

        max_deviation = cvm_integral = ad_integral = 0.0
        # The state at the start of the current segment.
        deviation = start_cdf = start_log_sf = 0.0
        start_log_cdf = -math.inf
        slope = -1.0
        for i in range(count + 1):
            width = cdf[i] - start_cdf
            end_deviation = deviation + slope * width
            cvm_integral += (
                width * (deviation * deviation + deviation * end_deviation + end_deviation * end_deviation) / 3.0
            )
            # Partial fractions: deviation² / (u(1 - u)) = intercept_0² / u + intercept_1² / (1 - u) - slope².
            intercept_0 = deviation - slope * start_cdf
            intercept_1 = deviation + slope * (1.0 - start_cdf)
            ad_integral -= slope * slope * width
            if abs(intercept_0) > _INTERCEPT_TOLERANCE and log_cdf[i] > start_log_cdf:
                ad_integral += intercept_0 * intercept_0 * (log_cdf[i] - start_log_cdf)
            if abs(intercept_1) > _INTERCEPT_TOLERANCE and log_sf[i] < start_log_sf:
                ad_integral += intercept_1 * intercept_1 * (start_log_sf - log_sf[i])
            deviation = end_deviation
            start_cdf = cdf[i]
            start_log_cdf = log_cdf[i]
            start_log_sf = log_sf[i]
            if i < count:
                deviation += jumps[sample, i]
                slope += slope_changes[sample, i]
            max_deviation = max(max_deviation, abs(end_deviation), abs(deviation))
        has_nan = math.isnan(breakpoints[sample, count - 1])  # NaN sorts last, and `max` does not propagate it.
        statistics[sample, 0] = math.nan if has_nan else max_deviation
        statistics[sample, 1] = n * cvm_integral
        statistics[sample, 2] = n * ad_integral
    return statistics
