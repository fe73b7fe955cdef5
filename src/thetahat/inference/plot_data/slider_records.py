"""The record of values that a report's sliders look up."""

from collections.abc import Mapping
from typing import NamedTuple

from thetahat.core.arrays import Floats
from thetahat.inference.plot_data.records import DiagnosticPlotData


class SliderGrid(NamedTuple):
    """The log-likelihood and the distribution function at every combination of slider positions."""

    parameter_values: Mapping[str, Floats]  # For each free parameter, its value at each slider position.
    initial_indices: tuple[int, ...]  # Of the estimate or, for a boundary fit, of the greatest log-likelihood.
    max_loglik: float
    loglik: Floats  # With one axis for each free parameter.
    cdf_plot: DiagnosticPlotData  # The empirical and the fitted distribution function.
    model_cdfs: Floats  # With the axes of `loglik`, and a last axis over `cdf_plot.fitted.x`.
    is_detrended: bool  # Whether the fitted distribution function is subtracted from every curve.
