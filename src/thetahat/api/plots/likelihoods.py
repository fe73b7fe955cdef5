"""Plots of a likelihood: profile curves and contours."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from thetahat.api import uncertainty
from thetahat.api.arguments import validate_level
from thetahat.api.fit_state import FitState
from thetahat.api.plots.plot_set import PlotBuilder, PlotSet, validate_choice
from thetahat.core.errors import ModelError
from thetahat.inference.intervals.profile_likelihood import Profile
from thetahat.inference.plot_data import profile_curves
from thetahat.inference.quantities import public_targets
from thetahat.presentation.plots import likelihood_plots
from thetahat.presentation.plots.figures import DrawFunction, SeriesPlotter, truncate_label

_MAX_TITLE_NAME_LENGTH = 60
_MAX_CONTOUR_CORRELATION = 0.98  # Beyond it, the contours are too narrow to read.
_STYLE_OPTION_NAMES = ("label", "color", "variable")


class LikelihoodPlots(PlotSet):
    """A curve is drawn for each free parameter, unless the option `of` gives one parameter or expression.

    The option `limits` gives the range of each axis, and `relative` whether the maximum is scaled to likelihood 1.
    """

    shared_option_names = ("level", *_STYLE_OPTION_NAMES)

    def __init__(self, state: FitState) -> None:
        self._state = state
        self._free_names = list(state.public_solution.se)
        self.title = truncate_label(state.model.name, _MAX_TITLE_NAME_LENGTH)
        if state.n:
            self.title += f", n = {state.n:,}"
        if state.solution.status == "boundary":
            self.title += ", on a boundary"

    @property
    def builders(self) -> dict[str, PlotBuilder]:
        return {
            "log": self.build_loglik_plots,
            "likelihood": self.build_likelihood_plots,
            "profile": self.build_profile_plots,
            "contour": self.build_contour_plot,
        }

    def apply_shared_options(self, options: Mapping[str, Any]) -> None:
        self._style = {"variable": self._state.context.variable_name}
        self._style |= {name: options[name] for name in _STYLE_OPTION_NAMES if name in options}
        self._level = validate_level(options.get("level", uncertainty.DEFAULT_LEVEL))

    def build_panel(self) -> list[DrawFunction]:
        draw_functions = self.build_profile_plots()
        if self._has_informative_contours():
            draw_functions += self.build_contour_plot()
        return draw_functions

    def build_loglik_plots(
        self, of: str | None = None, limits: Any = None, relative: bool = False
    ) -> list[DrawFunction]:
        if of is None and len(self._free_names) == 2 and not self._state.model.is_reparameterized:
            return self.build_contour_plot(limits=limits)
        return self._build_curves(of, limits, log_scale=True, relative=relative)

    def build_likelihood_plots(
        self, of: str | None = None, limits: Any = None, relative: bool = False
    ) -> list[DrawFunction]:
        return self._build_curves(of, limits, log_scale=False, relative=relative)

    def build_profile_plots(
        self, of: str | None = None, limits: Any = None, relative: bool = True
    ) -> list[DrawFunction]:
        return self._build_curves(of, limits, log_scale=True, relative=relative)

    def build_contour_plot(self, of: Sequence[str] | None = None, limits: Any = None) -> list[DrawFunction]:
        if of is None:
            names = self._free_names[:2]
        else:
            names = [validate_choice(name, self._free_names, "of") for name in np.ravel(of).tolist()]
        if len(names) != 2 or names[0] == names[1]:
            raise ModelError("Contours need two free parameters. For one, plot 'log' or 'profile'.")
        profiles = [build_profile(self._state, name) for name in names]
        if not all(profile.target.parameter_name for profile in profiles):
            raise ModelError("Contours are not for coefficients, nor for a mixture's last weight. Plot 'profile'.")
        surface = profile_curves.compute_profile_surface(profiles, _validate_limits(limits, (2, 2)))
        return [self._bind_style(likelihood_plots.draw_profile_contours, surface)]

    def _has_informative_contours(self) -> bool:
        """Whether there are two continuous parameters, with an interior maximum that is not a narrow ridge."""
        solution, model = self._state.solution, self._state.model
        is_ridge = (np.abs(np.tril(solution.correlation_matrix, -1)) > _MAX_CONTOUR_CORRELATION).any()
        return (
            len(self._free_names) == 2
            and solution.status == "ok"
            and not (is_ridge or model.integer_names or model.is_reparameterized)
        )

    def _build_curves(self, of: str | None, limits: Any, *, log_scale: bool, relative: bool) -> list[DrawFunction]:
        expressions = self._free_names if of is None else [of]
        profiles = [build_profile(self._state, expression) for expression in expressions]
        if not self._free_names:
            raise ModelError("Every parameter is fixed, so the likelihood does not vary.")
        limits = _validate_limits(limits, (2,))
        curves = [profile_curves.compute_profile_curve(profile, self._level, limits) for profile in profiles]
        return [self._bind_style(likelihood_plots.draw_profile_curve, curve, log_scale, relative) for curve in curves]

    def _bind_style(self, draw: Callable[..., None], *arguments: Any) -> DrawFunction:
        """A function of the axes that calls `draw` with a plotter in the user's style, followed by `arguments`."""
        return lambda ax: draw(SeriesPlotter(ax, **self._style), *arguments)


def build_profile(state: FitState, expression: str) -> Profile:
    """The profile likelihood of a parameter, or of an expression in the parameters."""
    if state.has_sandwich_covariance:
        raise ModelError(
            "Likelihood intervals assume a correctly specified model, which a sandwich covariance does not."
        )
    trials = state.require_data("A plot of the likelihood").response.trials
    target = public_targets.build_public_target(state.model, expression, trials)
    delta_method = uncertainty.build_delta_method(state, target, "profile")
    if expression in state.fixed_values or (state.solution.status == "ok" and delta_method.se == 0):
        raise ModelError(f"{expression} is fixed, so the likelihood does not vary with it.")
    return Profile(state.problem, delta_method)


def _validate_limits(limits: Any, shape: tuple[int, ...]) -> Any:
    """Return the option `limits` as lists of `shape`: one increasing pair, or one for each axis. None is kept."""
    if limits is None:
        return None
    with contextlib.suppress(TypeError, ValueError):
        bounds = np.array(limits, np.float64)
        if bounds.shape == shape and np.isfinite(bounds).all() and (np.diff(bounds) > 0).all():
            return bounds.tolist()
    raise ModelError(f"limits must be {'a pair' if len(shape) == 1 else 'two pairs'} of finite numbers (from, to).")
