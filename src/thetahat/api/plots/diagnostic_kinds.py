"""The diagnostic plots that fits, regressions and rankings share, and the choice of those that suit a fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thetahat.api.fit_state import FitState
from thetahat.distributions.distribution import BaseDistribution
from thetahat.inference.plot_data.diagnostics import DistributionDiagnostics
from thetahat.inference.plot_data.records import DiagnosticPlotData
from thetahat.presentation.plots import diagnostic_plots
from thetahat.presentation.plots.figures import SeriesPlotter

DrawDiagnostic = Callable[[SeriesPlotter, DiagnosticPlotData, str], None]  # The string labels the distribution.


class DiagnosticKind(NamedTuple):
    """How to compute and draw one comparison of a distribution with data."""

    compute: Callable[[DistributionDiagnostics], DiagnosticPlotData]
    draw: DrawDiagnostic
    has_common_data: bool  # Whether the plotted data are the same for every distribution.


DIAGNOSTIC_KINDS = {
    "density": DiagnosticKind(DistributionDiagnostics.compute_density_plot, diagnostic_plots.draw_density_plot, True),
    "cdf": DiagnosticKind(DistributionDiagnostics.compute_cdf_plot, diagnostic_plots.draw_cdf_plot, True),
    "survival": DiagnosticKind(
        lambda diagnostics: diagnostics.compute_cdf_plot(survival=True), diagnostic_plots.draw_survival_plot, True
    ),
    "qq": DiagnosticKind(DistributionDiagnostics.compute_qq_plot, diagnostic_plots.draw_qq_plot, False),
    "pp": DiagnosticKind(DistributionDiagnostics.compute_pp_plot, diagnostic_plots.draw_pp_plot, False),
}


def build_plotted_distribution(state: FitState) -> BaseDistribution:
    """The fitted distribution. If the trials differ from row to row, it has the largest number of trials."""
    if isinstance(state.dataset.response.trials, np.ndarray):
        return state.solution.build_distribution(state.dataset.response.max_trials)
    return state.distribution


def choose_diagnostic_kinds(state: FitState) -> list[str]:
    """The kinds of plot that best show the goodness of fit, the most informative first."""
    dataset, support = state.dataset, state.model.support
    censoring_types = dataset.count_censoring_types().keys() - {"exact"}
    is_block_maxima = state.model.extreme_value_type == "maxima"
    has_delayed_entry = np.ndim(dataset.response.truncation_lower) > 0
    tail_kind = "survival" if has_delayed_entry or censoring_types == {"right-censored"} else "cdf"
    if not dataset.is_in_memory:
        return ["density", "return_level" if is_block_maxima else tail_kind]
    if support.is_discrete:
        return ["density", tail_kind]
    if support.is_circular:
        return ["density", tail_kind, "pp"]
    if censoring_types or has_delayed_entry or np.ndim(dataset.response.truncation_upper):
        return [tail_kind, "return_level" if is_block_maxima else "paper", "qq"]
    return ["density", "return_level" if is_block_maxima else "cdf", "qq"]
