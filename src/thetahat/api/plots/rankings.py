"""Plots of a ranking: the information criteria, and the best families against the data."""

import functools
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from thetahat.api.fit_state import FitState
from thetahat.api.plots.diagnostic_kinds import (
    DIAGNOSTIC_KINDS,
    DiagnosticKind,
    build_plotted_distribution,
    choose_diagnostic_kinds,
)
from thetahat.api.plots.plot_set import PlotBuilder, PlotSet
from thetahat.api.plots.regressions import build_residual_diagnostics, mark_as_residuals
from thetahat.api.uncertainty import DEFAULT_LEVEL
from thetahat.core.errors import ModelError
from thetahat.inference.plot_data.diagnostics import DistributionDiagnostics
from thetahat.inference.resampling.replicates import validate_count
from thetahat.presentation.plots import summary_plots
from thetahat.presentation.plots.figures import DrawFunction, SeriesPlotter, truncate_label


class RankingPlots(PlotSet):
    """The option `top` is the number of families to show.

    Args:
        states: The fit of each family by label, the best first.
        deltas: Each family's criterion minus the lowest.
        variable_name: The default label of the response axis.
    """

    shared_option_names = ("variable",)

    def __init__(
        self, states: dict[str, FitState], deltas: list[float], criterion_label: str, variable_name: str
    ) -> None:
        self._states = states
        self._deltas = deltas
        self._criterion_label = criterion_label
        self._variable_name = variable_name

    @property
    def builders(self) -> dict[str, PlotBuilder]:
        return {
            "criterion": self.build_criterion_plot,
            **{name: functools.partial(self._build_overlay, kind) for name, kind in DIAGNOSTIC_KINDS.items()},
        }

    def apply_shared_options(self, options: Mapping[str, Any]) -> None:
        self._variable_name = options.get("variable", self._variable_name)

    def build_panel(self, top: int = 3) -> list[DrawFunction]:
        best = next(iter(self._states.values()))
        kind = "qq" if self._has_formulas() else choose_diagnostic_kinds(best)[0]
        return self.build_criterion_plot() + self.builders[kind](top)

    def build_criterion_plot(self, top: int = 20) -> list[DrawFunction]:
        labels = [
            f"{label} (boundary)" if state.solution.status == "boundary" else label
            for label, state in self._states.items()
        ]
        labeled_deltas = list(zip(labels, self._deltas, strict=True))
        top = validate_count(top, "top")
        return [lambda ax: summary_plots.draw_ranking(ax, labeled_deltas, top, self._criterion_label)]

    def _build_overlay(self, kind: DiagnosticKind, top: int = 3) -> list[DrawFunction]:
        """One plot of several families, without confidence bands. Data that are common to all are drawn once."""
        states = self._select_top_fits(validate_count(top, "top"))
        is_regression = self._has_formulas()
        if is_regression and kind.has_common_data:
            raise ModelError(
                "With formulas, each row has its own distribution. Plot 'qq' or 'pp', which show quantile residuals."
            )
        diagnostics = _build_residual_diagnostics(states) if is_regression else _build_data_diagnostics(states)
        plot_data_by_label = {
            truncate_label(label): kind.compute(family_diagnostics)
            for label, family_diagnostics in zip(states, diagnostics, strict=True)
        }

        def draw(ax: Axes) -> None:
            for index, (label, plot_data) in enumerate(plot_data_by_label.items()):
                plot_data = plot_data._replace(fitted=plot_data.fitted._replace(band=None))
                if kind.has_common_data and index > 0:
                    plot_data = plot_data._replace(data=None, censoring_marks=None)
                data_label = None if kind.has_common_data else label
                kind.draw(SeriesPlotter(ax, data_label, variable=self._variable_name), plot_data, label)
            if is_regression:
                mark_as_residuals(ax)

        return [draw]

    def _has_formulas(self) -> bool:
        return any(state.has_covariates for state in self._states.values())

    def _select_top_fits(self, count: int) -> dict[str, FitState]:
        """The `count` best fits that have a distribution: their own, or that of a limiting model."""
        labels = [
            label
            for label, state in self._states.items()
            if (state.solution.limit_solution or state.solution).status == "ok"
        ]
        if not labels:
            raise ModelError("No family in this ranking has a fitted distribution.")
        return {label: self._states[label] for label in labels[:count]}


def _build_data_diagnostics(states: dict[str, FitState]) -> list[DistributionDiagnostics]:
    """Compare each fitted distribution with the data, whose nonparametric estimate is computed once."""
    # Only the dataset of a family that has trials includes them.
    dataset = max(states.values(), key=lambda state: state.dataset.response.max_trials).require_rows("A plot")
    distributions = [build_plotted_distribution(state) for state in states.values()]
    diagnostics = DistributionDiagnostics(dataset, distributions[0])
    return [diagnostics.with_distribution(distribution) for distribution in distributions]


def _build_residual_diagnostics(states: dict[str, FitState]) -> list[DistributionDiagnostics]:
    return [build_residual_diagnostics(state, DEFAULT_LEVEL) for state in states.values()]
