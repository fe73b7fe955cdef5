"""Plots of a regression. Each row has its own distribution, so the diagnostic plots show quantile residuals."""

import functools

from matplotlib.axes import Axes

from thetahat.api.fit_state import FitState
from thetahat.api.plots.diagnostic_kinds import DIAGNOSTIC_KINDS, DiagnosticKind
from thetahat.api.plots.likelihoods import LikelihoodPlots
from thetahat.api.plots.plot_set import PlotBuilder
from thetahat.distributions.family_distribution import build_family_distribution
from thetahat.family import catalogue
from thetahat.inference.plot_data import regression_diagnostics
from thetahat.inference.plot_data.diagnostics import DistributionDiagnostics
from thetahat.inference.plot_data.records import RegressionPlotData
from thetahat.presentation.plots import regression_plots
from thetahat.presentation.plots.figures import DrawFunction, SeriesPlotter

_RESIDUAL_KINDS = ("qq", "pp", "density", "cdf")


class RegressionPlots(LikelihoodPlots):
    @property
    def builders(self) -> dict[str, PlotBuilder]:
        return {
            "fitted": self.build_fitted_plot,
            "residuals": self.build_residual_plot,
            **{
                name: functools.partial(self._build_diagnostic_plot, DIAGNOSTIC_KINDS[name]) for name in _RESIDUAL_KINDS
            },
            **super().builders,
        }

    def build_panel(self) -> list[DrawFunction]:
        return self.build_fitted_plot() + self.build_residual_plot() + self.builders["qq"]()

    def build_fitted_plot(self) -> list[DrawFunction]:
        return [self._bind_style(regression_plots.draw_fitted_quantiles, self._plot_data)]

    def build_residual_plot(self) -> list[DrawFunction]:
        return [self._bind_style(regression_plots.draw_residuals, self._plot_data)]

    @functools.cached_property
    def _plot_data(self) -> RegressionPlotData:
        dataset = self._state.require_rows("A plot")
        return regression_diagnostics.compute_regression_plot_data(self._state.solution, dataset)

    def _build_diagnostic_plot(self, kind: DiagnosticKind) -> list[DrawFunction]:
        plot_data = kind.compute(build_residual_diagnostics(self._state, self._level))

        def draw(plotter: SeriesPlotter) -> None:
            plotter.variable = "Quantile residual"
            kind.draw(plotter, plot_data, "Standard normal")
            mark_as_residuals(plotter.ax)

        return [self._bind_style(draw)]


def build_residual_diagnostics(state: FitState, level: float) -> DistributionDiagnostics:
    """The comparison of a fit's quantile residuals with the standard normal distribution."""
    residuals = regression_diagnostics.compute_quantile_residuals(state.solution, state.require_rows("A plot"))
    standard_normal = build_family_distribution(catalogue.find_family("normal"), {"mu": 0, "sigma": 1})
    return DistributionDiagnostics(residuals, standard_normal, None, level)


def mark_as_residuals(ax: Axes) -> None:
    ax.set_title(f"{ax.get_title('left')} of residuals", loc="left", fontsize="medium", fontweight="bold")
