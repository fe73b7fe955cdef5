"""Plots of model rankings and simulation studies. `curves` maps each estimator's name to a statistic against n."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from thetahat.inference.plot_data.records import AxisScale, Curve, SamplingDistribution
from thetahat.presentation.plots.figures import GREY, SeriesPlotter, escape_label, format_percent, truncate_label
from thetahat.presentation.plots.ticks import set_scale

_EQUIVALENT_DIFFERENCE = 2  # By convention, a model within this of the best criterion is about as well supported.
_MAX_LINEAR_DIFFERENCE = 100  # Greater differences are drawn on a symmetric log axis.
_MAX_FAMILY_LABEL_LENGTH = 44
_MAX_LABELED_SAMPLE_SIZES = 7


def draw_ranking(ax: Axes, differences: Sequence[tuple[str, float]], max_families: int, criterion: str) -> None:
    """Draw the best families' differences in an information criterion. `differences` is sorted, best first."""
    plotter = SeriesPlotter(ax)
    names = [escape_label(truncate_label(name, _MAX_FAMILY_LABEL_LENGTH)) for name, _ in differences[:max_families]]
    values = np.array([value for _, value in differences[:max_families]])
    rows = np.arange(len(values))
    is_finite = np.isfinite(values)
    max_difference = max(values[is_finite].max(initial=0), 2 * _EQUIVALENT_DIFFERENCE)
    if max_difference > _MAX_LINEAR_DIFFERENCE:
        decades_per_tick = 2 if max_difference > 1e5 else 1
        ax.set_xscale("symlog", linthresh=10, linscale=1.5)
        ax.xaxis.set_major_locator(ticker.FixedLocator([0, *10.0 ** np.arange(1, 20, decades_per_tick)]))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        x_limit = max_difference**1.25
    else:
        x_limit = 1.2 * max_difference

    label = f"Within {_EQUIVALENT_DIFFERENCE} of the best"
    ax.axvspan(0, _EQUIVALENT_DIFFERENCE, color=plotter.color, alpha=0.12, linewidth=0, label=label)
    ax.hlines(rows[is_finite], 0, values[is_finite], color=GREY, linewidth=1)
    plotter.draw_main_line(values[is_finite], rows[is_finite], linestyle="", marker="o", clip_on=False)
    for row, value in enumerate(values):
        _annotate_difference(ax, row, value)
    ax.set_yticks(rows, names, fontsize="medium" if len(rows) < 13 else "small")
    ax.set(xlim=(0, x_limit), ylim=(len(rows) - 0.4, -0.8))
    subject = "Families" if len(differences) <= max_families else f"Best {max_families} of {len(differences)} families"
    plotter.decorate_axes(f"{subject} by {criterion}", f"{criterion} above the best", "", "upper right")
    ax.grid(False, axis="y")


def draw_sampling_distributions(
    ax: Axes, distributions: Sequence[SamplingDistribution], target: str, truth: float
) -> None:
    """Draw histograms of estimates, with the asymptotic normal density of each sample size and the true value."""
    has_several_sizes = len({distribution.n for distribution in distributions}) > 1
    has_several_estimators = len({distribution.estimator for distribution in distributions}) > 1
    for distribution in distributions:
        if not has_several_sizes:
            label = distribution.estimator
        elif has_several_estimators:
            label = f"{distribution.estimator}, n = {distribution.n:,}"
        else:
            label = f"n = {distribution.n:,}"
        plotter = SeriesPlotter(ax, label)
        edges, densities, _ = distribution.histogram
        if len(densities):
            plotter.draw_main_line(np.repeat(edges, 2), np.pad(np.repeat(densities, 2), 1), linewidth=1.1)
            ax.stairs(densities, edges, fill=True, color=plotter.color, alpha=0.15)

    asymptotic_densities = {
        distribution.n: distribution.asymptotic_density
        for distribution in distributions
        if distribution.asymptotic_density
    }
    for index, density in enumerate(asymptotic_densities.values()):
        density_label = "Asymptotic normal (MLE)" if index == 0 else None
        ax.plot(density.x, density.y, color=plotter.foreground_color, linewidth=0.9, zorder=4, label=density_label)
    ax.axvline(truth, color=plotter.foreground_color, linestyle=":", linewidth=1.3, label=f"True value, {truth:g}")
    ax.set_ylim(bottom=0)
    set_scale(ax, "x", AxisScale())
    title = "Sampling distribution" if has_several_sizes else f"Sampling distribution at n = {distributions[0].n:,}"
    plotter.decorate_axes(title, f"Estimate of {target}", "Density")


def draw_bias(ax: Axes, curves: Mapping[str, Curve], target: str) -> None:
    ax.axhline(0, color=GREY, linewidth=1)
    plotter = _draw_against_sample_size(ax, curves)
    plotter.decorate_axes("Bias, with 95% Monte Carlo error bars", "n", f"Bias in {target}")


def draw_mse(ax: Axes, curves: Mapping[str, Curve], target: str, bound: Curve | None) -> None:
    """`bound` is the Cramér-Rao bound, where that exists."""
    if all((curve.y > 0).any() for curve in curves.values()):
        set_scale(ax, "y", AxisScale("log"))
    plotter = _draw_against_sample_size(ax, curves)
    if bound:
        ax.plot(bound.x, bound.y, color=plotter.foreground_color, linewidth=0.9, label="Cramér-Rao bound")
    plotter.decorate_axes("Mean squared error", "n", f"MSE of {target}")


def draw_coverage(ax: Axes, curves: Mapping[str, Curve], target: str, level: float) -> None:
    ax.axhline(level, color=GREY, linewidth=1, label=f"Nominal {format_percent(level)}")
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    plotter = _draw_against_sample_size(ax, curves)
    plotter.decorate_axes("Coverage of profile likelihood intervals", "n", f"Coverage probability for {target}")


def _annotate_difference(ax: Axes, row: int, difference: float) -> None:
    if math.isfinite(difference):
        text = f"{difference:,.1f}" if difference < 1000 else f"{difference:,.0f}"
        x = difference
    else:
        text = "infinite"
        x = 0
    ax.annotate(text, (x, row), (7, 0), textcoords="offset points", va="center", fontsize="small")


def _draw_against_sample_size(ax: Axes, curves: Mapping[str, Curve]) -> SeriesPlotter:
    """Draw each estimator's statistic with Monte Carlo error bars, and return the plotter of the last series."""
    set_scale(ax, "x", AxisScale("log"))
    for estimator, (sample_sizes, y, band) in curves.items():
        plotter = SeriesPlotter(ax, estimator)
        plotter.draw_main_line(sample_sizes, y, marker=plotter.marker, markersize=5, linewidth=1.3)
        if band:
            lower, upper = band
            if ax.get_yscale() == "log":  # A bar that reached zero would be infinitely long.
                lower = np.maximum(lower, y / 10)
            ax.vlines(sample_sizes, lower, upper, color=plotter.color)
    ax.set_xlim(sample_sizes.min() / 1.2, sample_sizes.max() * 1.2)
    if len(sample_sizes) <= _MAX_LABELED_SAMPLE_SIZES:
        ax.set_xticks(sample_sizes, [f"{n:,.0f}" for n in sample_sizes])
        ax.set_xticks([], minor=True)
    return plotter
