"""Dispatch from the `kind` and the options of a `plot` method to the function that builds that plot."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from thetahat.api.arguments import require_known_options
from thetahat.core.errors import ModelError
from thetahat.presentation.plots import figures
from thetahat.presentation.plots.figures import DrawFunction

# Computes all the data of one kind of plot, and returns a function that draws each of its axes. Its keyword
# parameters are that kind's options.
PlotBuilder = Callable[..., list[DrawFunction]]


class PlotSet(ABC):
    """The plots that one result offers. An instance serves one call of `draw`, whose options it stores."""

    shared_option_names: tuple[str, ...]  # The options that every kind accepts.
    title = ""
    column_count = 0  # Of the panel. With 0, it follows from the number of plots.

    @property
    @abstractmethod
    def builders(self) -> dict[str, PlotBuilder]:
        """The builder of each kind of plot."""

    @abstractmethod
    def build_panel(self) -> list[DrawFunction]:
        """The plots that are drawn when no kind is given."""

    @abstractmethod
    def apply_shared_options(self, options: Mapping[str, Any]) -> None:
        """Validate and store the options in `shared_option_names`."""

    def choose_default_kind(self) -> str:
        """The kind that replaces the panel when there is only one `Axes` to draw on."""
        return next(iter(self.builders))

    def draw(self, kind: str | None, ax: Any, options: Mapping[str, Any]) -> Any:
        """Draw on `ax`, which is an `Axes`, several, a figure or None, and return the axes."""
        if kind is None and isinstance(ax, Axes):
            kind = self.choose_default_kind()
        build_plots: PlotBuilder = self.build_panel
        if kind is not None:
            build_plots = self.builders[validate_choice(kind, self.builders, "kind")]
        valid_names = [*inspect.signature(build_plots).parameters, *self.shared_option_names]
        require_known_options(options, valid_names, f"The {kind} plot" if kind else "The panel")
        self.apply_shared_options(options)
        kind_options = {name: value for name, value in options.items() if name not in self.shared_option_names}
        draw_functions = build_plots(**kind_options)  # This may set `column_count`.
        return figures.draw_panel(draw_functions, ax, self.title, self.column_count)


def validate_choice(value: Any, choices: Collection[Any], option_name: str) -> Any:
    """Return `value`, which must be a string or an integer among `choices`."""
    if not any(isinstance(value, str | int | np.integer) and value == choice for choice in choices):
        raise ModelError(f"{option_name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value
