"""Diagnostic plots, which compare data with a fitted distribution. `model_name` labels that in the legend."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from thetahat.core.arrays import Floats
from thetahat.inference.plot_data.probability_papers import PROBABILITY_PAPERS
from thetahat.inference.plot_data.records import AxisScale, Band, Curve, DiagnosticPlotData
from thetahat.presentation.plots.figures import GREY, SeriesPlotter, format_percent
from thetahat.presentation.plots.ticks import set_scale

# The candidate ticks of a probability axis, in order of priority.
_PROBABILITY_TICKS = (
    *(0.5, 0.1, 0.9, 0.01, 0.99),
    *(p for exponent in range(3, 13) for p in (10.0**-exponent, 1 - 10.0**-exponent)),
    *(0.3, 0.7, 0.05, 0.95, 0.2, 0.8, 0.02, 0.98),
)
_MAX_PROBABILITY_TICK_INTERVALS = 15
_PROBABILITY_MARGIN = 1e-16  # Keeps the quantile function of a probability axis finite.
_PROBABILITY_TOLERANCE = 1e-9  # A step function this close to 0 or 1 has reached that value.
_MIN_REPORTED_OMISSION = 0.005  # A smaller omitted fraction would be printed as 0%.
# Markers shrink at these point counts.
_MIN_POINTS_FOR_MEDIUM_MARKERS = 30
_MIN_POINTS_FOR_SMALL_MARKERS = 150
# How far a band may extend the view, and where it is clipped, as multiples of the data's range on each side.
_MAX_BAND_VIEW_MARGIN = 0.4
_BAND_CLIP_MARGIN = 2


def draw_density_plot(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str) -> None:
    """Draw the density or probability mass function over a histogram."""
    fitted = plot_data.fitted
    set_scale(plotter.ax, "x", plot_data.scale, plot_data.is_discrete)
    if plot_data.data:
        _draw_histogram(plotter, plot_data, plot_data.data)
    style: dict[str, Any] = {}
    if plot_data.is_discrete:
        style = {
            "marker": plotter.marker,
            "markersize": 5 if len(fitted.x) < _MIN_POINTS_FOR_MEDIUM_MARKERS else 3,
            "linewidth": 0.8 if len(fitted.x) > 3 else 0.0,
        }
    plotter.draw_main_line(fitted.x, fitted.y, model_name, **style)
    for index, component in enumerate(plot_data.components):
        label = plotter.get_detail_label("Components") if index == 0 else None
        plotter.ax.plot(component.x, component.y, color=plotter.color, linewidth=0.8, label=label)
    _draw_band(plotter, plot_data, as_error_bars=plot_data.is_discrete)
    _set_density_limits(plotter, plot_data)
    if plot_data.is_discrete:
        title, y_label = "Probability mass", "Probability"
    elif plot_data.scale.name == "log":
        title, y_label = "Density", "Density per decade"
    else:
        title, y_label = "Density", "Density"
    plotter.decorate_axes(title + _describe_truncation(plot_data), plotter.variable, y_label)


def draw_cdf_plot(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str) -> None:
    """Draw the fitted and the empirical distribution function."""
    _draw_cumulative_curves(plotter, plot_data, model_name, left_limit=0, right_limit=1)
    plotter.decorate_axes("Distribution function" + _describe_truncation(plot_data), plotter.variable, "P(X ≤ x)")


def draw_survival_plot(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str) -> None:
    """Draw the fitted and the empirical survival function."""
    _draw_cumulative_curves(plotter, plot_data, model_name, left_limit=1, right_limit=0)
    plotter.decorate_axes("Survival" + _describe_truncation(plot_data), plotter.variable, "P(X > x)")


def draw_qq_plot(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str) -> None:
    """Draw the observed quantiles against the fitted quantiles."""
    for axis_name in "xy":
        set_scale(plotter.ax, axis_name, plot_data.scale, plot_data.is_discrete)
    quantiles = plot_data.fitted.x.tolist()
    _draw_points_and_diagonal(plotter, plot_data, model_name, quantiles[:1] + quantiles[-1:])
    plotter.decorate_axes("Q-Q" + _describe_truncation(plot_data), "Fitted quantile", "Observed quantile", "upper left")


def draw_pp_plot(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str) -> None:
    """Draw the fitted cumulative probabilities against the observed ones."""
    _draw_points_and_diagonal(plotter, plot_data, model_name, [0, 1])
    plotter.ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    title = "P-P" + _describe_truncation(plot_data)
    plotter.decorate_axes(title, "Observed probability", "Fitted probability", "upper left")


def draw_probability_plot(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str) -> None:
    """Draw a probability plot. The curves of `plot_data` map probabilities to values, and are drawn transposed."""
    ax = plotter.ax
    fitted = plot_data.fitted
    probability_paper = PROBABILITY_PAPERS[plot_data.paper_name]
    probability_scale = probability_paper.probability_scale

    def transform(p: Any) -> Any:
        p = np.clip(np.nan_to_num(p, nan=0.5), _PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)
        return probability_scale.quantile(p)

    set_scale(ax, "x", AxisScale("log") if probability_paper.has_log_axis else plot_data.scale)
    ax.set_yscale("function", functions=(transform, probability_scale.cdf))
    if plot_data.data:
        _draw_points(plotter, Curve(plot_data.data.y, plot_data.data.x), _get_data_label(plot_data))
    plotter.draw_main_line(fitted.y, fitted.x, model_name)
    if fitted.band:
        _fill_band(ax, "x", fitted.x, fitted.band, _build_band_style(plotter, plot_data))

    limits = ax.dataLim.intervaly
    min_spacing = np.ptp(transform(limits)) / _MAX_PROBABILITY_TICK_INTERVALS
    ticks: list[float] = []
    for p in _PROBABILITY_TICKS:
        if limits[0] <= p <= limits[1] and all(abs(transform(p) - transform(tick)) > min_spacing for tick in ticks):
            ticks.append(p)
    ticks.sort()
    ax.set_yticks(ticks, [format_percent(p) for p in ticks])
    ax.set_ylim(*limits)
    plotter.decorate_axes(f"{probability_paper.title} probability plot", plotter.variable, "P(X ≤ x)", "upper left")


def draw_return_level_plot(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str) -> None:
    """Draw return levels against their return periods."""
    set_scale(plotter.ax, "x", AxisScale("log"))
    set_scale(plotter.ax, "y", plot_data.scale)
    if plot_data.data:
        _draw_points(plotter, plot_data.data, _get_data_label(plot_data))
    plotter.draw_main_line(plot_data.fitted.x, plot_data.fitted.y, model_name)
    _draw_band(plotter, plot_data)
    plotter.decorate_axes("Return levels", "Return period", "Level" if plotter.variable == "x" else plotter.variable)


def _draw_histogram(plotter: SeriesPlotter, plot_data: DiagnosticPlotData, histogram: Curve) -> None:
    label = _get_data_label(plot_data)
    if plot_data.omitted_fraction > _MIN_REPORTED_OMISSION:
        label += f"\n({min(plot_data.omitted_fraction, 0.99):.0%} not shown)"
    gap = 0.2 if plot_data.is_discrete else 0.0
    plotter.ax.bar(
        histogram.x[:-1] + gap / 2,
        histogram.y,
        np.diff(histogram.x) - gap,
        align="edge",
        color=plotter.color if plotter.is_overlay else GREY,
        alpha=0.25 if plotter.is_overlay else 0.4,
        edgecolor=plotter.ax.get_facecolor(),
        linewidth=0.5,
        label=plotter.get_detail_label(label),
    )


def _set_density_limits(plotter: SeriesPlotter, plot_data: DiagnosticPlotData) -> None:
    """Start the y axis at zero, leave space for the legend, and clip the pole of an unbounded density."""
    ax = plotter.ax
    if plot_data.is_discrete:
        upper_limit = 1.3 * ax.dataLim.y1
    else:
        tallest_bar = plot_data.data.y.max() if plot_data.data else 0
        robust_maximum = max(np.nanquantile(plot_data.fitted.y, 0.97), tallest_bar)
        upper_limit = 1.15 * min(ax.dataLim.y1, 1.6 * robust_maximum)
    previous_limit = ax.get_ylim()[1] if plotter.series_index > 0 else 0
    ax.set_ylim(0, max(upper_limit, previous_limit) or 1)


def _draw_cumulative_curves(
    plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str, left_limit: float, right_limit: float
) -> None:
    """`left_limit` and `right_limit` are the function's values at minus and plus infinity."""
    ax = plotter.ax
    fitted = plot_data.fitted
    set_scale(ax, "x", plot_data.scale, plot_data.is_discrete)
    set_scale(ax, "y", AxisScale())
    if plot_data.data:
        # On a side with no remaining mass, the step function is extended horizontally.
        x, y, _ = plot_data.data
        if len(x) and abs(y[0] - left_limit) < _PROBABILITY_TOLERANCE:
            x, y = np.append(min(fitted.x[0], x[0]), x), np.append(y[0], y)
        if len(x) and abs(y[-1] - right_limit) < _PROBABILITY_TOLERANCE:
            x, y = np.append(x, max(fitted.x[-1], x[-1])), np.append(y, y[-1])
        label = plotter.get_detail_label(_get_data_label(plot_data))
        ax.plot(x, y, color=plotter.data_color, linewidth=1, zorder=4, label=label)
    if plot_data.censoring_marks:
        x, y, _ = plot_data.censoring_marks
        ax.plot(x, y, "|", color=plotter.data_color, markersize=7, zorder=4, label=plotter.get_detail_label("Censored"))
    draw_style = "steps-post" if plot_data.is_discrete else "default"
    plotter.draw_main_line(fitted.x, fitted.y, model_name, drawstyle=draw_style)
    _draw_band(plotter, plot_data, step="post" if plot_data.is_discrete else None)


def _draw_points_and_diagonal(
    plotter: SeriesPlotter, plot_data: DiagnosticPlotData, model_name: str, endpoints: list[float]
) -> None:
    points = plot_data.data
    assert points is not None
    if plotter.is_overlay:  # Overlaid series share the diagonal, so their points represent them in the legend.
        plotter.draw_main_line(points.x, points.y, model_name, **_build_point_style(plotter, len(points.x)))
        plotter.ax.plot(endpoints, endpoints, color=GREY, linewidth=1)
    else:
        _draw_points(plotter, points, _get_data_label(plot_data))
        plotter.draw_main_line(endpoints, endpoints, model_name, linewidth=1.4)
    _draw_band(plotter, plot_data, as_error_bars=len(plot_data.fitted.x) == 1)


def _draw_points(plotter: SeriesPlotter, points: Curve, label: str) -> None:
    style = _build_point_style(plotter, len(points.x))
    plotter.ax.plot(points.x, points.y, label=plotter.get_detail_label(label), **style)


def _build_point_style(plotter: SeriesPlotter, point_count: int) -> dict[str, Any]:
    if point_count < _MIN_POINTS_FOR_MEDIUM_MARKERS:
        marker_size = 5.0
    elif point_count < _MIN_POINTS_FOR_SMALL_MARKERS:
        marker_size = 3.5
    else:
        marker_size = 2.2
    return {
        "linestyle": "",
        "marker": plotter.marker,
        "markersize": marker_size,
        "markeredgewidth": 0,
        "color": plotter.data_color,
        "zorder": 4,
    }


def _draw_band(
    plotter: SeriesPlotter, plot_data: DiagnosticPlotData, as_error_bars: bool = False, **style: Any
) -> None:
    x, _, band = plot_data.fitted
    if not band:
        return
    style |= _build_band_style(plotter, plot_data)
    if as_error_bars:
        style |= {"linewidth": 2 if len(x) < _MIN_POINTS_FOR_MEDIUM_MARKERS else 1, "alpha": 0.6}
        plotter.ax.vlines(x, band[0], band[1], **style)
    else:
        _fill_band(plotter.ax, "y", x, band, style)


def _build_band_style(plotter: SeriesPlotter, plot_data: DiagnosticPlotData) -> dict[str, Any]:
    description = "pointwise envelope" if plot_data.is_band_for_data else "confidence band"
    label = plotter.get_detail_label(f"{format_percent(plot_data.level)} {description}")
    return {"color": plotter.color, "alpha": 0.2, "linewidth": 0, "label": label}


def _fill_band(ax: Axes, axis_name: str, positions: Floats, band: Band, style: dict[str, Any]) -> None:
    """Fill a band whose limits are "x" or "y" values.

    It extends the view by a bounded amount, because in a small sample it can be far wider than the data.
    """
    axis = ax.xaxis if axis_name == "x" else ax.yaxis
    fill_between = ax.fill_betweenx if axis_name == "x" else ax.fill_between
    interval_attribute = f"interval{axis_name}"
    transform = axis.get_transform()
    low, high = transform.transform(getattr(ax.dataLim, interval_attribute))

    def extend_data_limits(margin: float) -> Floats:
        offsets = (high - low or math.inf) * np.array([-1, 1])
        return transform.inverted().transform(np.array([low, high]) + margin * offsets)

    view_limits = extend_data_limits(_MAX_BAND_VIEW_MARGIN)
    clip_limits = extend_data_limits(_BAND_CLIP_MARGIN)
    fill_between(positions, band[0].clip(*clip_limits), band[1].clip(*clip_limits), **style)
    setattr(ax.dataLim, interval_attribute, getattr(ax.dataLim, interval_attribute).clip(*view_limits))


def _get_data_label(plot_data: DiagnosticPlotData) -> str:
    return plot_data.estimator_name or "Data"


def _describe_truncation(plot_data: DiagnosticPlotData) -> str:
    """Return the suffix of a title that states the truncation, if there is any."""
    lower, upper = plot_data.truncation_bounds
    if math.isinf(lower) and math.isinf(upper):
        return ""
    if math.isinf(upper):
        return f", given X > {lower:g}"
    if math.isinf(lower):
        return f", given X ≤ {upper:g}"
    return f", given {lower:g} < X ≤ {upper:g}"
