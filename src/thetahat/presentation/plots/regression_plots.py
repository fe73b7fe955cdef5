"""Scatter plots of a regression's observations and residuals."""

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.inference.plot_data.records import AxisScale, RegressionPlotData
from thetahat.presentation.plots.figures import GREY, SeriesPlotter
from thetahat.presentation.plots.ticks import set_scale

_NORMAL_CRITICAL_VALUE = 1.96  # 95% of standard normal residuals lie within this distance of zero.
_MIN_DENSE_POINTS = 300  # From this count, markers are small, fainter and rasterized.
# Positive values have a log axis if their maximum exceeds both of these multiples, of their minimum and their median.
_MAX_LINEAR_RATIO, _MAX_LINEAR_MEDIAN_RATIO = 100, 10
# The marker and legend label of each censoring direction.
_MARKERS = {0: ("o", "Data"), 1: ("^", "Right-censored"), -1: ("v", "Left-censored")}


def draw_fitted_quantiles(plotter: SeriesPlotter, plot_data: RegressionPlotData) -> None:
    """Draw the observations, with the fitted center and the range from the 5% to the 95% quantile.

    The centers of several components replace the overall one, which may lie between them, where there are no data.
    """
    lower, center, upper = plot_data.quantiles
    _draw_observations(plotter, plot_data, plot_data.responses)
    set_scale(plotter.ax, "y", _choose_scale(np.append(plot_data.responses, plot_data.quantiles)))
    label = plotter.get_detail_label("Fitted 5 to 95%")
    plotter.ax.fill_between(plot_data.x, lower, upper, color=plotter.color, alpha=0.15, linewidth=0, label=label)
    if len(plot_data.component_centers) > 1:
        _draw_component_centers(plotter, plot_data)
    else:
        plotter.draw_main_line(plot_data.x, center, plot_data.center_label)
    y_label = "Response" if plotter.variable == plot_data.x_label else plotter.variable  # The default is "x".
    plotter.decorate_axes("Data and fit" + _describe_subsample(plot_data), plot_data.x_label, y_label)


def draw_residuals(plotter: SeriesPlotter, plot_data: RegressionPlotData) -> None:
    """Draw the quantile residuals, with reference lines."""
    _draw_observations(plotter, plot_data, plot_data.residuals)
    plotter.ax.axhline(-_NORMAL_CRITICAL_VALUE, color=GREY, linestyle="--", linewidth=1)
    plotter.ax.axhline(0, color=plotter.color, linestyle="-", linewidth=1)
    plotter.ax.axhline(_NORMAL_CRITICAL_VALUE, color=GREY, linestyle="--", linewidth=1)
    plotter.decorate_axes("Residuals" + _describe_subsample(plot_data), plot_data.x_label, "Quantile residual")


def _draw_component_centers(plotter: SeriesPlotter, plot_data: RegressionPlotData) -> None:
    """Curves along a covariate. Along the overall center they are not functions, and so are drawn as points."""
    style = {"linestyle": "", "marker": ".", "markersize": 3} if plot_data.x_label == plot_data.center_label else {}
    for number, centers in enumerate(plot_data.component_centers, 1):
        label = f"{plotter.label}, component {number}" if plotter.label else f"Component {number}"
        SeriesPlotter(plotter.ax).draw_main_line(plot_data.x, centers, label, **style)


def _draw_observations(plotter: SeriesPlotter, plot_data: RegressionPlotData, y: Floats) -> None:
    set_scale(plotter.ax, "x", _choose_scale(plot_data.x))
    is_dense = len(y) >= _MIN_DENSE_POINTS
    has_censoring = plot_data.censoring_directions.any()
    for direction, (marker, label) in _MARKERS.items():
        mask = plot_data.censoring_directions == direction
        if mask.any():
            plotter.ax.plot(
                plot_data.x[mask],
                y[mask],
                marker,
                label=plotter.get_detail_label(label) if has_censoring else None,
                fillstyle="full" if direction == 0 else "none",
                color=plotter.data_color,
                markersize=2 if is_dense else 4,
                alpha=0.4 if is_dense else 0.8,
                rasterized=is_dense,
            )


def _choose_scale(values: Floats) -> AxisScale:
    if values.min() > 0 and values.max() > max(
        _MAX_LINEAR_RATIO * values.min(), _MAX_LINEAR_MEDIAN_RATIO * float(np.median(values))
    ):
        return AxisScale("log")
    return AxisScale()


def _describe_subsample(plot_data: RegressionPlotData) -> str:
    return f", {len(plot_data.x):,} random rows" if plot_data.sampled_fraction < 1 else ""
