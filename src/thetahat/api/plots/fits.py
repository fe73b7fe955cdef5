"""Plots of a fit without covariates: its distribution against the data, and its likelihood."""

import contextlib
import functools

from thetahat.api.plots.diagnostic_kinds import (
    DIAGNOSTIC_KINDS,
    DiagnosticKind,
    DrawDiagnostic,
    build_plotted_distribution,
    choose_diagnostic_kinds,
)
from thetahat.api.plots.likelihoods import LikelihoodPlots
from thetahat.api.plots.plot_set import PlotBuilder, validate_choice
from thetahat.core.errors import Error, ModelError
from thetahat.inference.plot_data.diagnostics import DistributionDiagnostics
from thetahat.inference.plot_data.probability_papers import PROBABILITY_PAPERS
from thetahat.inference.plot_data.records import DiagnosticPlotData
from thetahat.inference.quantities.recurrence import resolve_recurrence
from thetahat.presentation.plots import diagnostic_plots
from thetahat.presentation.plots.figures import DrawFunction, truncate_label


class FitPlots(LikelihoodPlots):
    @property
    def builders(self) -> dict[str, PlotBuilder]:
        return {
            **{name: functools.partial(self._build_diagnostic_plot, kind) for name, kind in DIAGNOSTIC_KINDS.items()},
            "paper": self.build_probability_plot,
            "return_level": self.build_return_level_plot,
            **super().builders,
        }

    def choose_default_kind(self) -> str:
        return choose_diagnostic_kinds(self._state)[0] if self._has_distribution() else "log"

    def build_panel(self) -> list[DrawFunction]:
        """The most informative diagnostic plots, then the likelihood if it can be shown, or else one more of them."""
        if not self._has_distribution():
            return super().build_panel()
        kinds = choose_diagnostic_kinds(self._state)
        draw_functions = [draw for kind in kinds for draw in self.builders[kind]()]
        if not self._state.dataset.is_in_memory:
            return draw_functions
        with contextlib.suppress(Error):
            if len(self._free_names) == 1:
                return draw_functions + self.build_profile_plots()
            if self._has_informative_contours():
                return draw_functions + self.build_contour_plot()
        return draw_functions + self.builders["pp" if "qq" in kinds else "qq"]()

    def build_probability_plot(self, paper: str | None = None) -> list[DrawFunction]:
        diagnostics = self._diagnostics
        if paper:
            validate_choice(paper, PROBABILITY_PAPERS, "paper")
        return self._bind_label(diagnostic_plots.draw_probability_plot, diagnostics.compute_probability_plot(paper))

    def build_return_level_plot(
        self, per_period: float | None = None, threshold: float | None = None
    ) -> list[DrawFunction]:
        recurrence = resolve_recurrence(self._state.solution, self._state.dataset, per_period, threshold)
        plot_data = self._diagnostics.compute_return_level_plot(*recurrence)
        return self._bind_label(diagnostic_plots.draw_return_level_plot, plot_data, recurrence.label_suffix)

    def _build_diagnostic_plot(self, kind: DiagnosticKind) -> list[DrawFunction]:
        return self._bind_label(kind.draw, kind.compute(self._diagnostics))

    def _has_distribution(self) -> bool:
        try:
            build_plotted_distribution(self._state)
        except ModelError:
            return False
        return True

    @functools.cached_property
    def _diagnostics(self) -> DistributionDiagnostics:
        state = self._state
        distribution = build_plotted_distribution(state)
        dataset = state.require_rows("A plot") if state.dataset.is_in_memory else None
        return DistributionDiagnostics(dataset, distribution, state.solution, self._level)

    def _bind_label(self, draw: DrawDiagnostic, plot_data: DiagnosticPlotData, suffix: str = "") -> list[DrawFunction]:
        """One plot of `plot_data`, whose curve is labelled with the family or its limiting model."""
        limit_solution = self._state.solution.limit_solution
        label = f"Limit: {limit_solution.model.name}" if limit_solution else self._state.model.name
        return [self._bind_style(draw, plot_data, truncate_label(label) + suffix)]
