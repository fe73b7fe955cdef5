"""Records that carry plot data from the code that computes it to the code that draws it."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from thetahat.core.arrays import Floats
from thetahat.inference.records import Estimate

Band = tuple[Floats, Floats]  # Pointwise lower and upper confidence limits.


class Curve(NamedTuple):
    """Points with an optional confidence band. In a histogram, `x` holds the bin edges."""

    x: Floats
    y: Floats
    band: Band | None = None


class AxisScale(NamedTuple):
    """A Matplotlib axis scale: "linear", "log" or "asinh"."""

    name: str = "linear"
    linear_width: float = 1.0  # An asinh axis is linear within this distance of zero, and logarithmic beyond.


class DiagnosticPlotData(NamedTuple):
    """The curves of a diagnostic plot, which compares a fitted distribution with the data."""

    fitted: Curve
    data: Curve | None
    estimator_name: str  # Of the nonparametric estimator. Empty for the empirical distribution of complete data.
    level: float
    is_discrete: bool
    truncation_bounds: tuple[float, float] = (-math.inf, math.inf)  # Both curves are conditional on this interval.
    scale: AxisScale = AxisScale()
    is_band_for_data: bool = False  # Whether the band covers data drawn from the fit, rather than the true curve.
    components: Sequence[Curve] = ()  # The weighted densities of a mixture's components.
    censoring_marks: Curve | None = None  # The censoring marks on the data's curve.
    omitted_fraction: float = 0.0  # Of the data, outside the histogram's bins.
    paper_name: str = ""  # For a probability plot, a key of the table of probability papers.


class ProfileCurve(NamedTuple):
    """The profile log-likelihood of one quantity. `curve.y` is relative to the maximum."""

    curve: Curve
    estimate: Estimate
    max_loglik: float
    critical_drop: float  # The drop in log-likelihood at the confidence limits.
    scale: AxisScale
    has_nuisance_parameters: bool
    is_integer: bool


class ProfileSurface(NamedTuple):
    """The profile log-likelihood of two parameters, on a grid."""

    names: tuple[str, str]
    x: Floats
    y: Floats
    relative_loglik: Floats  # With shape (len(y), len(x)).
    estimate: tuple[float, float]
    scales: tuple[AxisScale, AxisScale]
    critical_drops: Mapping[float, float]  # For each confidence level, the drop in log-likelihood at its contour.
    is_regular: bool  # Whether Wilks' theorem applies, so that the contours bound confidence regions.
    has_nuisance_parameters: bool


class SamplingDistribution(NamedTuple):
    """An estimator's simulated sampling distribution at one sample size."""

    n: int
    estimator: str
    histogram: Curve
    asymptotic_density: Curve | None  # Normal, with the true value as mean and the Cramér-Rao bound as variance.


class RegressionPlotData(NamedTuple):
    """A regression's observations, residuals and fitted quantiles, sorted by `x`."""

    x_label: str
    center_label: str  # Names the middle row of `quantiles`: the fitted median or mean.
    x: Floats
    responses: Floats  # A censored observation is at its finite bound, or at the midpoint of its interval.
    censoring_directions: Floats  # 1 if right-censored, -1 if left-censored, and otherwise 0.
    residuals: Floats
    quantiles: Floats  # Three rows: the fitted 5% quantile, the center and the 95% quantile.
    component_centers: Floats  # A row for each component of the model.
    sampled_fraction: float  # Of the sample's rows.
