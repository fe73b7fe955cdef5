"""A report's slider panel: two static charts, and a lookup table of the curve and point that are drawn over them."""

import base64
import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thetahat.core.arrays import Floats
from thetahat.inference.plot_data.records import ProfileCurve, ProfileSurface
from thetahat.inference.plot_data.slider_records import SliderGrid
from thetahat.presentation.plots import diagnostic_plots, figures, likelihood_plots
from thetahat.presentation.plots.figures import DrawFunction, SeriesPlotter

# Of a chart, in points.
_WIDTH = 340
_HEIGHT = 260
_POINTS_PER_INCH = 72
_UNITS_PER_POINT = 32  # The curves' y coordinates are stored as 16-bit fixed-point numbers.


class SliderPanel(NamedTuple):
    cdf_svg: bytes
    likelihood_svg: bytes
    clip_rectangle: Mapping[str, float]  # The axes of the first chart, as attributes of an SVG rect.
    initial_indices: Mapping[str, int]
    lookup_table: Mapping[str, Any]  # Read by sliders.js.
    chart_size: tuple[int, int] = (_WIDTH, _HEIGHT)


def build_slider_panel(grid: SliderGrid, profile: ProfileCurve | ProfileSurface) -> SliderPanel:
    """Render both charts, and convert the grid's values to their SVG coordinates."""
    cdf_chart = _Chart(functools.partial(_draw_cdf, grid=grid))
    if isinstance(profile, ProfileCurve):
        (x,) = grid.parameter_values.values()
        likelihood_chart = _Chart(
            lambda ax: likelihood_plots.draw_profile_curve(SeriesPlotter(ax), profile, logarithmic=True, relative=True)
        )
        relative_loglik = (grid.loglik - grid.max_loglik).clip(*likelihood_chart.ax.get_ylim())
        points = likelihood_chart.convert_to_svg_coordinates(x, relative_loglik)
    else:
        x, y = grid.parameter_values.values()
        likelihood_chart = _Chart(lambda ax: likelihood_plots.draw_profile_contours(SeriesPlotter(ax), profile))
        points = likelihood_chart.convert_to_svg_coordinates(x[:, None], y)
    vertices = cdf_chart.convert_to_svg_coordinates(grid.cdf_plot.fitted.x, grid.model_cdfs)
    return SliderPanel(
        cdf_svg=cdf_chart.svg,
        likelihood_svg=likelihood_chart.svg,
        clip_rectangle=cdf_chart.compute_axes_rectangle(),
        initial_indices=dict(zip(grid.parameter_values, grid.initial_indices, strict=True)),
        lookup_table=_build_lookup_table(grid, vertices, points),
    )


class _Chart:
    """A plot rendered as SVG, which keeps its axes for coordinate conversion."""

    def __init__(self, drawing: DrawFunction) -> None:
        def draw_figure(figure: Figure) -> None:
            self.ax: Axes = figures.draw_panel([drawing], figure)
            figure.set_size_inches(_WIDTH / _POINTS_PER_INCH, _HEIGHT / _POINTS_PER_INCH)

        self.svg = figures.render_image(draw_figure, "svg")

    def convert_to_svg_coordinates(self, x: Floats, y: Floats) -> Floats:
        """Convert data coordinates to points from the top left corner. The result's last axis holds x and y."""
        pairs = np.stack(np.broadcast_arrays(x, y), axis=-1)
        figure_fractions = self.ax.transData.transform(pairs.reshape(-1, 2)) / self.ax.figure.bbox.size
        flipped_fractions = figure_fractions * [1, -1] + [0, 1]
        return np.asarray(flipped_fractions * (_WIDTH, _HEIGHT)).reshape(pairs.shape)

    def compute_axes_rectangle(self) -> dict[str, float]:
        corners = self.convert_to_svg_coordinates(np.array(self.ax.get_xlim()), np.array(self.ax.get_ylim()))
        (left, bottom), (right, top) = corners.tolist()
        return {"x": left, "y": top, "width": right - left, "height": bottom - top}


def _draw_cdf(ax: Axes, grid: SliderGrid) -> None:
    # The legend entry of the moving curve, which must match the rule for .curve in page.css.
    ax.plot([], [], label="Sliders", color="#D55E00", linewidth=2.2, dashes=(3, 2))
    diagnostic_plots.draw_cdf_plot(SeriesPlotter(ax), grid.cdf_plot, "Fit")
    if grid.is_detrended:
        y_limit = 1.1 * max(np.nanmax(np.abs(grid.model_cdfs)), *np.abs(ax.dataLim.intervaly))
        ax.set(ylabel=f"{ax.get_ylabel()} minus the fit's", ylim=(-y_limit, y_limit))


def _build_lookup_table(grid: SliderGrid, vertices: Floats, points: Floats) -> dict[str, Any]:
    """`vertices` holds the curve, and `points` the marker, at each grid point in SVG coordinates."""
    # Clipping outside the chart keeps the fixed-point values within 16 bits.
    curve_y = np.nan_to_num(vertices[..., 1], nan=math.inf).clip(-_HEIGHT, 2 * _HEIGHT)
    encoded_y = (curve_y * _UNITS_PER_POINT).round().astype("<i2").tobytes()
    coordinates = points.reshape(-1, 2).round(1).tolist()
    logliks = [round(value, 2) if math.isfinite(value) else None for value in grid.loglik.ravel().tolist()]
    return {
        "labels": [_format_slider_values(values) for values in grid.parameter_values.values()],
        "curveX": vertices[grid.initial_indices][:, 0].round(2).tolist(),
        "curveY": base64.b64encode(encoded_y).decode(),
        "unitsPerPoint": _UNITS_PER_POINT,
        "isStepFunction": grid.cdf_plot.is_discrete,
        "points": [[x, y, loglik] for (x, y), loglik in zip(coordinates, logliks, strict=True)],
        "maxLoglik": round(grid.max_loglik, 2),
    }


def _format_slider_values(values: Floats) -> list[str]:
    """Use one significant digit more than is needed to distinguish each value from its neighbors."""
    spacings = np.abs(np.gradient(values))
    digit_counts = np.log10(np.maximum(np.abs(values), spacings) / spacings).clip(1, 13).astype(int) + 2
    rounded_values = [float(f"{value:.{digits}g}") for value, digits in zip(values, digit_counts, strict=True)]
    return [f"{value:z.15g}" for value in rounded_values]
