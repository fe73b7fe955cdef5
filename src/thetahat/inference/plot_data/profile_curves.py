"""Plot data for the profile likelihood of one quantity or of two parameters, and the choice of their ranges."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import REAL
from thetahat.core.errors import ConvergenceError, ModelError
from thetahat.inference.intervals.profile_interval import find_profile_interval
from thetahat.inference.intervals.profile_likelihood import Profile
from thetahat.inference.plot_data import profile_evaluation
from thetahat.inference.plot_data.records import AxisScale, Curve, ProfileCurve, ProfileSurface
from thetahat.inference.records import Estimate

Limits = tuple[float, float]

_POINT_COUNT = 241
_CONTOUR_LEVELS = (0.5, 0.8, 0.95, 0.99)
# A default axis extends this many times as far from the estimate as the confidence limits do.
_CURVE_RANGE_FACTOR = 1.6
_SURFACE_RANGE_FACTOR = 1.9
# A positive quantity has a log axis if the ratio of the axis limits is greater than this.
_MAX_LINEAR_CURVE_RATIO = 40
_MAX_LINEAR_SURFACE_RATIO = 12
_MAX_DROP_FACTOR = 4  # A curve ends at this multiple of the critical drop, or a steep side would flatten the rest.


class _ProfileGrid(NamedTuple):
    """An estimate and an axis for each profiled quantity, and the relative log-likelihood on the grid of the axes."""

    estimates: list[Estimate]
    axes: list[Floats]
    relative_loglik: Floats


def compute_profile_curve(profile: Profile, level: float, limits: Limits | None = None) -> ProfileCurve:
    """Compute a profile likelihood curve between `limits`, or by default around the confidence interval."""
    (estimate,), (x,), y = _evaluate_profiles([profile], level, _CURVE_RANGE_FACTOR, [limits] if limits else None)
    critical_drop = profile.compute_critical_root(level) ** 2 / 2
    if x[0] <= estimate.value <= x[-1]:  # The maximum may be a cusp, which the grid would miss.
        mle_index = np.searchsorted(x, estimate.value)
        is_other_point = x != estimate.value
        x = np.insert(x[is_other_point], mle_index, estimate.value)
        y = np.insert(y[is_other_point], mle_index, 0)
    if not limits:
        first, last = np.flatnonzero(y >= min(-_MAX_DROP_FACTOR * critical_drop, y.max()))[[0, -1]]
        visible = slice(max(first - 1, 0), last + 2)
        x, y = x[visible], y[visible]
    return ProfileCurve(
        curve=Curve(x, y.clip(max=0)),
        estimate=estimate,
        max_loglik=profile.delta.solution.loglik,
        critical_drop=critical_drop,
        scale=AxisScale() if limits else _choose_scale(profile, x, _MAX_LINEAR_CURVE_RATIO),
        has_nuisance_parameters=len(profile.problem.free_names) > 1,
        is_integer=_is_integer(profile),
    )


def compute_profile_surface(profiles: Sequence[Profile], limits: Sequence[Limits] | None = None) -> ProfileSurface:
    """Compute the profile likelihood surface of two parameters."""
    (x_estimate, y_estimate), (x, y), relative_loglik = _evaluate_profiles(
        profiles, 0.95, _SURFACE_RANGE_FACTOR, limits
    )
    x_scale = y_scale = AxisScale()
    if not limits:
        x_scale = _choose_scale(profiles[0], x, _MAX_LINEAR_SURFACE_RATIO)
        y_scale = _choose_scale(profiles[1], y, _MAX_LINEAR_SURFACE_RATIO)
    solution = profiles[0].delta.solution
    return ProfileSurface(
        names=(x_estimate.label, y_estimate.label),
        x=x,
        y=y,
        relative_loglik=relative_loglik,
        estimate=(x_estimate.value, y_estimate.value),
        scales=(x_scale, y_scale),
        # Half the quantile of the chi-square distribution with two degrees of freedom.
        critical_drops={level: -math.log1p(-level) for level in _CONTOUR_LEVELS},
        is_regular=solution.status == "ok" and not np.isnan(list(solution.se.values())).any(),
        has_nuisance_parameters=len(solution.se) > 2,
    )


def _evaluate_profiles(
    profiles: Sequence[Profile], level: float, range_factor: float, limits: Sequence[Limits] | None
) -> _ProfileGrid:
    quadratic = None if limits else profile_evaluation.build_quadratic_approximation(profiles)
    estimates = [_compute_estimate(profile, level, is_quadratic=quadratic is not None) for profile in profiles]
    axis_limits = limits or [
        _choose_limits(profile, estimate, range_factor) for profile, estimate in zip(profiles, estimates, strict=True)
    ]
    axes = [
        _build_axis(profile, bounds, force_linear=bool(limits))
        for profile, bounds in zip(profiles, axis_limits, strict=True)
    ]
    if quadratic:
        return _ProfileGrid(estimates, axes, quadratic(*axes))
    return _ProfileGrid(estimates, *profile_evaluation.evaluate_on_grid(profiles, axes))


def _compute_estimate(profile: Profile, level: float, is_quadratic: bool) -> Estimate:
    """Return the estimate with its profile likelihood interval, whichever covariance estimator the fit uses."""
    value, se = profile.delta.value, profile.delta.se
    label = profile.target.label
    if is_quadratic:
        half_width = profile.compute_critical_root(level) * profile.delta.regular_link_se
        limits = profile.target.domain.inverse_link(profile.maximum.position + np.array([-half_width, half_width]))
        return Estimate(value, se, limits[0], limits[1], label, level)
    try:
        lower, upper = find_profile_interval(profile, level)
    except ConvergenceError:
        return Estimate(value, se, math.nan, math.nan, label, level, open=(True, True))
    return Estimate(value, se, lower.value, upper.value, label, level, open=(lower.is_open, upper.is_open))


def _choose_limits(profile: Profile, estimate: Estimate, range_factor: float) -> Limits:
    """Extend the confidence interval by `range_factor` on the link scale, within the quantity's bounds."""
    parameter_name, domain = profile.target.parameter_name, profile.target.domain
    confidence_limits = (estimate.lower, estimate.upper)
    closed_limits = [limit for limit, is_open in zip(confidence_limits, estimate.open, strict=True) if not is_open]
    anchors = [point for point in (estimate.value, *closed_limits) if math.isfinite(point)]
    if not anchors:
        anchors = [float(domain.inverse_link(0.0))]
    transform = domain if all(map(domain.contains, anchors)) else REAL
    low, high = transform.link(min(anchors)), transform.link(max(anchors))
    center = low if math.isnan(estimate.value) else min(max(transform.link(estimate.value), low), high)

    if high != low:
        width = high - low
    elif transform == REAL:
        width = abs(center) or 1.0
    else:
        width = 2.0

    def choose_extent(distance_to_limit: float, is_open: bool) -> float:
        if is_open:
            return float(1.5 * width)
        return float(distance_to_limit * range_factor or width / 10)

    if estimate.value == math.inf:
        extent_below, extent_above = width / 3, 2 * width
    elif estimate.value == -math.inf:
        extent_below, extent_above = 2 * width, width / 3
    else:
        extent_below = choose_extent(center - low, estimate.open[0])
        extent_above = choose_extent(high - center, estimate.open[1])
    margin = 1 if _is_integer(profile) else 0
    limits = transform.inverse_link(np.array([center - extent_below, center + extent_above])) + np.array(
        [-margin, margin]
    )
    bounds = profile.problem.get_bounds(parameter_name) if parameter_name else domain
    lower, upper = np.clip(limits, *bounds).tolist()
    return lower, upper


def _build_axis(profile: Profile, limits: Limits, force_linear: bool) -> Floats:
    """Return points within the domain, by default evenly spaced on the link scale, where the likelihood is smoother."""
    domain = profile.target.domain
    lower, upper = np.clip(limits, *domain).tolist()
    if not lower < upper:
        raise ModelError(f"There is nothing to plot for {profile.target.label} from {limits[0]:g} to {limits[1]:g}.")
    transform = domain if domain.contains(lower) and domain.contains(upper) and not force_linear else REAL
    interior = transform.inverse_link(np.linspace(transform.link(lower), transform.link(upper), _POINT_COUNT)[1:-1])
    x = np.concatenate([[lower], interior, [upper]])
    return np.unique(np.rint(x)) if _is_integer(profile) else x


def _choose_scale(profile: Profile, x: Floats, max_linear_ratio: float) -> AxisScale:
    domain = profile.target.domain
    is_positive_half_line = domain.lower >= 0 and domain.upper == math.inf
    return AxisScale("log" if is_positive_half_line and 0 < max_linear_ratio * x[0] < x[-1] else "linear")


def _is_integer(profile: Profile) -> bool:
    return profile.target.parameter_name in profile.problem.model.integer_names
