"""Evidence that the fitted values are not excesses over a threshold, but peaks or a whole record.

Excesses start at 0, and over a high threshold their density does not rise from there.
"""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.array_scans import compute_extent
from thetahat.data.response import Response

_MAX_EXAMINED_ROWS = 4096  # Evenly spaced. Every stored fit records the evidence, so its cost must not grow with n.
_TOLERATED_DENSITY_RISE = 1.5  # As a factor. Declustering and a threshold near the mode cause a slight rise.
_QUANTILE_LEVELS = 2.0 ** -np.arange(0.5, 12.5, 0.5)  # The counts below each pair of these quantiles are compared.


class LowerEnd(NamedTuple):
    """Statistics that tell excesses over a threshold from peaks and from a whole record."""

    minimum: float
    value_count: float  # Below twice the minimum, as is `distinct_count`.
    distinct_count: float
    maximum: float = math.inf
    rise_pvalue: float = 1.0  # Of the hypothesis that the density does not rise from 0.


def measure_lower_end(response: Response, weights: Floats | None, are_frequencies: bool) -> LowerEnd:
    """Unless `weights` are frequencies, they are scaled to add up to the effective sample size."""
    selection = slice(None, None, math.ceil(len(response.lower) / _MAX_EXAMINED_ROWS))
    rows = response.take(selection)
    weights = np.ones(len(rows.lower)) if weights is None else weights[selection]
    if not are_frequencies:
        weights = weights * (weights.sum() / (weights @ weights))
    values = rows.compute_midpoints(slice(None))
    extent = response.extent or compute_extent(values)
    is_near_minimum = values < 2 * extent.min
    return LowerEnd(
        extent.min,
        float(weights @ is_near_minimum),
        len(np.unique(values[is_near_minimum])),
        extent.max,
        _compute_rise_pvalue(rows, values, weights),
    )


def _compute_rise_pvalue(rows: Response, values: Floats, weights: Floats) -> float:
    """The least p-value, over pairs of quantiles a < b, of the count up to a among the values up to b.

    The null hypothesis is that the density in (a, b] is at most the tolerated multiple of that in [0, a]. A censored
    row counts as up to a if it may be, and as beyond a only if it must be, which can only raise the p-value.
    """
    quantiles = np.unique(np.quantile(values, _QUANTILE_LEVELS, weights=weights, method="inverted_cdf"))
    a, b = quantiles[:, None], quantiles
    may_be_below = rows.lower <= a
    inner_counts = (may_be_below @ weights)[:, None]
    totals = inner_counts + (~may_be_below * weights) @ (rows.upper[:, None] <= b)
    with np.errstate(all="ignore"):
        expected, observed = a / (a + _TOLERATED_DENSITY_RISE * (b - a)), inner_counts / totals
        # Chernoff's bound on the binomial tail, which also holds for fractional counts.
        divergence = observed * np.log(observed / expected) + (1 - observed) * np.log((1 - observed) / (1 - expected))
    is_deficit = (a > 0) & (a < b) & (observed < expected)
    return math.exp(-(totals * divergence)[is_deficit].max(initial=0))
