"""Profile likelihood curves and contour plots."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba

from thetahat.core.arrays import Floats
from thetahat.inference.plot_data.records import AxisScale, ProfileCurve, ProfileSurface
from thetahat.presentation import number_formatting
from thetahat.presentation.plots.figures import SeriesPlotter, format_percent
from thetahat.presentation.plots.ticks import set_scale

_MAX_ABS_LOGLIK = 600  # Beyond this, a likelihood is close to floating-point underflow or overflow.
_MIN_RELATIVE_LOGLIK = -1e3  # Replaces minus infinity and NaN, which cannot be interpolated.
_MIN_AREA_FOR_CONTOUR_LABELS = 0.15  # As a fraction of the grid. On a narrower ridge, the labels would overlap.


def draw_profile_curve(plotter: SeriesPlotter, profile: ProfileCurve, logarithmic: bool, relative: bool) -> None:
    """Draw a likelihood or log-likelihood curve, with the estimate and its confidence interval.

    If `relative`, the likelihood is divided by its maximum.
    """
    ax = plotter.ax
    if not logarithmic and abs(profile.max_loglik) > _MAX_ABS_LOGLIK:
        relative = True

    def convert_to_y(relative_loglik: Any) -> Any:
        loglik = relative_loglik + (0 if relative else profile.max_loglik)
        return loglik if logarithmic else np.exp(loglik)

    set_scale(ax, "x", profile.scale, profile.is_integer)
    set_scale(ax, "y", AxisScale())
    style = {"marker": plotter.marker, "markersize": 3.5, "linewidth": 0.8} if profile.is_integer else {}
    plotter.draw_main_line(profile.curve.x, convert_to_y(profile.curve.y), **style)
    mle = profile.estimate.value
    if math.isfinite(mle):
        label = plotter.get_detail_label(f"Estimate {_format_value(profile, mle)}")
        ax.plot(mle, convert_to_y(0.0), plotter.marker, color=plotter.color, zorder=4, label=label)
    _draw_confidence_interval(plotter, profile, convert_to_y)
    if not logarithmic:
        ax.set_ylim(0, 1.2 * ax.dataLim.y1)  # Leaves space for the legend.

    function_name = "log-likelihood" if logarithmic else "likelihood"
    title = f"Profile {function_name}" if profile.has_nuisance_parameters else function_name.capitalize()
    y_label = function_name.capitalize()
    if relative:
        y_label = "Relative log-likelihood" if logarithmic else "Relative likelihood"
    legend_location = "lower center" if logarithmic and not plotter.is_overlay else "best"
    plotter.decorate_axes(title, profile.estimate.label, y_label, legend_location)


def draw_profile_contours(plotter: SeriesPlotter, surface: ProfileSurface) -> None:
    """Draw the log-likelihood contours of two parameters, and the estimate."""
    ax = plotter.ax
    for axis_name, scale in zip("xy", surface.scales, strict=True):
        set_scale(ax, axis_name, scale)
    # The square root of the drop is nearly linear between grid points, so its contours are smooth.
    relative_loglik = np.nan_to_num(surface.relative_loglik, nan=_MIN_RELATIVE_LOGLIK).clip(_MIN_RELATIVE_LOGLIK, 0)
    root_drops = np.sqrt(-relative_loglik)
    contour_labels = {
        math.sqrt(drop): format_percent(level) if surface.is_regular else f"−{drop:.1f}"
        for level, drop in surface.critical_drops.items()
    }
    enclosed_area = (root_drops < max(contour_labels)).mean()
    has_inline_labels = not plotter.is_overlay and enclosed_area > _MIN_AREA_FOR_CONTOUR_LABELS
    levels = [level for level in contour_labels if root_drops.min() < level]
    if levels and min(root_drops.shape) > 1:
        alphas = np.linspace(0.4, 0.06, len(levels)) / (2 if plotter.is_overlay else 1)
        fill_colors = [to_rgba(plotter.color, alpha) for alpha in alphas]
        grid = surface.x, surface.y, root_drops
        ax.contourf(*grid, [-1, *levels], colors=fill_colors)
        contours = ax.contour(*grid, levels, colors=[plotter.color], linewidths=1, linestyles=[plotter.line_style])
        if has_inline_labels:
            positions = _choose_label_positions(ax, [np.asarray(path.vertices) for path in contours.get_paths()])
            ax.clabel(
                contours, fmt=contour_labels, fontsize="small", colors=[plotter.foreground_color], manual=positions
            )

    x, y = surface.estimate
    label = "Estimate" if math.isfinite(x + y) else None
    plotter.draw_main_line([x], [y], label, linestyle="", marker=plotter.marker, clip_on=False)
    title = "Confidence regions" if surface.is_regular else "Log-likelihood contours"
    if surface.has_nuisance_parameters:
        title += ", profiled"
    if not has_inline_labels:
        title += f"\nat {', '.join(contour_labels.values())}"
    plotter.decorate_axes(title, *surface.names)


def _choose_label_positions(ax: Axes, contours: list[Floats]) -> list[Floats]:
    """The vertex of each contour that is furthest from the other contours and from the edges, which would clip it."""
    ax.autoscale_view()
    contours = [vertices for vertices in contours if len(vertices)]
    scaled_contours = [(ax.transScale + ax.transLimits).transform(vertices) for vertices in contours]
    positions = []
    for vertices, scaled in zip(contours, scaled_contours, strict=True):
        clearances = [np.minimum(scaled, 1 - scaled).min(axis=1)] + [
            np.linalg.norm(scaled[:, None] - other, axis=2).min(axis=1)
            for other in scaled_contours
            if other is not scaled
        ]
        positions.append(vertices[np.min(clearances, axis=0).argmax()])
    return positions


def _draw_confidence_interval(
    plotter: SeriesPlotter, profile: ProfileCurve, convert_to_y: Callable[[Any], Any]
) -> None:
    """Draw the interval at the critical log-likelihood, and shade the area between it and the curve."""
    x, relative_loglik, _ = profile.curve
    estimate = profile.estimate
    limits = [estimate.lower, estimate.upper]
    endpoints = np.clip(limits, x[0], x[-1])
    if np.isnan(endpoints).any():
        return
    threshold = convert_to_y(-profile.critical_drop)
    lower_text, upper_text = (_format_value(profile, limit) for limit in limits)
    label = f"{format_percent(estimate.level)} confidence interval {lower_text} to {upper_text}"
    has_marker = ~np.array(estimate.open) & (endpoints == limits)  # Only a closed limit within the view is marked.
    plotter.ax.plot(
        endpoints,
        [threshold, threshold],
        color=plotter.color,
        linewidth=1,
        marker="|",
        markersize=9,
        markevery=has_marker.tolist(),
        label=plotter.get_detail_label(label),
    )
    shaded_x = np.concatenate([endpoints[:1], x[(endpoints[0] < x) & (x < endpoints[1])], endpoints[1:]])
    curve_y = convert_to_y(np.interp(shaded_x, x, relative_loglik.clip(min=_MIN_RELATIVE_LOGLIK)))
    shaded_y = np.maximum(curve_y, threshold)
    plotter.ax.fill_between(shaded_x, threshold, shaded_y, color=plotter.color, alpha=0.12, linewidth=0)


def _format_value(profile: ProfileCurve, value: float) -> str:
    """Format the estimate or a confidence limit, to the precision that the interval's width supports."""
    mle, _, lower, upper = profile.estimate
    half_widths = [abs(lower - mle), abs(upper - mle)]
    min_half_width = min((width for width in half_widths if 0 < width < math.inf), default=math.nan)
    if profile.is_integer or value == 0 or not math.isfinite(value + min_half_width):
        return f"{value:.4g}".replace("inf", "∞")
    uncertainty = max(min_half_width, abs(value - mle) / 10)
    if not lower < 0 < upper:  # A value of known sign must not round to zero.
        uncertainty = min(uncertainty, abs(value))
    return number_formatting.format_to_precision(value, uncertainty)
