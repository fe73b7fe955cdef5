"""The simulated and the asymptotic sampling distribution of an estimator."""

import math

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL_LINE
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.inference.nonparametric import empirical
from thetahat.inference.plot_data import histograms
from thetahat.inference.plot_data.records import AxisScale, Curve

# Estimates from counts are tied except for solver error. Rounding to this many bits of their spread restores the ties.
_SIGNIFICANT_BITS = 16
_FALLBACK_SPREAD = 1e-9  # Replaces a spread of zero, which has no logarithm.
_MAX_Z = 3.7  # The normal density is drawn to this many standard deviations.
_DENSITY_POINT_COUNT = 149


def compute_estimate_histogram(estimates: Floats) -> Curve:
    """Return a histogram of the finite estimates, without their far tails."""
    x = estimates[np.isfinite(estimates)]
    if not len(x):
        return Curve(np.zeros(1), np.empty(0))
    q05, q95 = np.quantile(x, [0.05, 0.95])
    spread = float(q95 - q05) or _FALLBACK_SPREAD
    resolution = 2.0 ** math.floor(math.log2(spread) - _SIGNIFICANT_BITS)
    x = np.rint(x / resolution) * resolution

    distribution = empirical.estimate_distribution(Dataset(Response(x, x)), REAL_LINE)
    summary = histograms.summarize_quantiles(distribution)
    margin = (summary.q95 - summary.q05) / 2 or math.inf
    lower = max(summary.minimum, summary.q05 - margin)
    upper = min(summary.maximum, summary.q95 + margin)
    return histograms.compute_histogram(distribution, histograms.AxisRange(lower, upper, AxisScale()))


def compute_normal_density(mean: float, variance: float) -> Curve | None:
    """Return a normal density, or None unless `variance` is positive and finite."""
    if not 0 < variance < math.inf:
        return None
    z = np.linspace(-_MAX_Z, _MAX_Z, _DENSITY_POINT_COUNT)
    sd = math.sqrt(variance)
    return Curve(mean + sd * z, np.exp(-z * z / 2) / (sd * math.sqrt(math.tau)))
