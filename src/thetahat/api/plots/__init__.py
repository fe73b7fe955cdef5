"""The plots of each kind of result. This package loads Matplotlib, so it is imported only when a plot is requested."""

from typing import Any

from thetahat.api.fit_state import FitState
from thetahat.api.plots.fits import FitPlots
from thetahat.api.plots.plot_set import PlotSet
from thetahat.api.plots.regressions import RegressionPlots
from thetahat.presentation.plots import figures


def build_fit_plots(state: FitState) -> PlotSet:
    return RegressionPlots(state) if state.has_covariates else FitPlots(state)


def render_plot(result: Any, image_format: str, **options: Any) -> bytes:
    """Render `result.plot(**options)` as the contents of a png, svg or pdf file, without pyplot."""
    return figures.render_image(lambda figure: result.plot(ax=figure, **options), image_format)
