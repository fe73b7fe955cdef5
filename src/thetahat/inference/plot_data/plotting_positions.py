"""Step functions and plotting positions of a nonparametric estimate, thinned for large samples."""

import numpy as np
from scipy.special import betaincinv

from thetahat.core.arrays import Floats
from thetahat.inference.nonparametric import thinning
from thetahat.inference.nonparametric.empirical import EmpiricalDistribution
from thetahat.inference.plot_data.probability_papers import PROBABILITY_PAPERS
from thetahat.inference.plot_data.records import Curve

_MAX_POINTS = 500
_MAX_CENSORING_MARKS = 100  # More would overlap.
_CORRELATION_DIGITS = 12  # Correlations that differ only by rounding error are tied.


def compute_step_function(empirical: EmpiricalDistribution, survival: bool) -> Curve:
    """Return the vertices of the distribution function, or of the survival function.

    It is linear across an interval, within which the estimate does not locate the mass.
    """
    indices = thinning.select_indices(len(empirical.mass), 2 * _MAX_POINTS, empirical.cumulative_mass)
    x = np.column_stack([empirical.lower[indices], empirical.upper[indices]]).ravel()
    cdf_at_upper = empirical.cumulative_mass[indices]
    cdf = np.column_stack([cdf_at_upper - empirical.mass[indices], cdf_at_upper]).ravel()
    y = 1 - cdf if survival else cdf
    is_finite = np.isfinite(x)
    return Curve(x[is_finite], y[is_finite].clip(0, 1))


def compute_censoring_marks(empirical: EmpiricalDistribution, survival: bool) -> Curve | None:
    """Return the points of the step function at the censoring times, or None if there are none or too many."""
    if not 0 < len(empirical.censoring_times) <= _MAX_CENSORING_MARKS:
        return None
    cdf = empirical.cdf(empirical.censoring_times)
    return Curve(empirical.censoring_times, 1 - cdf if survival else cdf)


def compute_plotting_positions(empirical: EmpiricalDistribution, use_midpoints: bool, level: float) -> Curve:
    """Return values, their cumulative probabilities, and a pointwise band for the true probabilities.

    With `use_midpoints`, an exact value is plotted at the middle of its step (Hazen's position). An interval is
    plotted at its upper endpoint, where the cumulative probability is identified.
    """
    indices = thinning.select_indices(len(empirical.mass), _MAX_POINTS, empirical.cumulative_mass)
    is_at_midpoint = use_midpoints & (empirical.lower[indices] == empirical.upper[indices])
    p = empirical.cumulative_mass[indices] - np.where(is_at_midpoint, empirical.mass[indices] / 2, 0)
    is_below_one = is_at_midpoint | (indices < len(empirical.mass) - 1)
    indices, p = indices[is_below_one], p[is_below_one]
    x = empirical.upper[indices]
    if empirical.effective_sample_size is None:
        return Curve(x, p)
    # For a complete sample, these are the exact beta distributions of the uniform order statistics.
    n = empirical.effective_sample_size[indices]
    a, b = n * p + 0.5, n * (1 - p) + 0.5
    return Curve(x, p, (betaincinv(a, b, (1 - level) / 2), betaincinv(a, b, (1 + level) / 2)))


def choose_probability_paper(x: Floats, p: Floats, allow_log_axis: bool) -> str:
    """Name the paper on which the points have the greatest correlation. A tie goes to the paper listed first."""

    def compute_correlation(name: str) -> float:
        paper = PROBABILITY_PAPERS[name]
        abscissas = np.log(x) if paper.has_log_axis else x / np.abs(x).max()
        correlation = np.corrcoef(abscissas, paper.probability_scale.quantile(p))[0, 1]
        return round(float(np.nan_to_num(correlation)), _CORRELATION_DIGITS)

    candidates = [name for name, paper in PROBABILITY_PAPERS.items() if allow_log_axis or not paper.has_log_axis]
    return max(candidates, key=compute_correlation)
