"""Figure layout, image export, and the style that all plots share. Matplotlib's global style is never modified."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from thetahat.core.errors import ModelError

GREY = "#808080"
# The Okabe-Ito palette, which is safe for color blindness. Series also differ in line style and marker.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_LINE_STYLES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1.5, 1, 1.5, 1, 1.5)))
_MARKERS = ("o", "s", "^", "D", "v", "P", "X")
_SERIES_ID_PREFIX = "series-"
# For each supported image format, the metadata that omits the date, so that output is reproducible.
_IMAGE_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_IMAGE_DPI = 130
_TITLE_CHARACTERS_PER_COLUMN = 45

DrawFunction = Callable[[Axes], None]


class SeriesPlotter:
    """Draws the next series on `ax`, with its own color, line style and marker.

    `label` names the series in the legend, and `variable` names the quantity that the data measure.
    """

    def __init__(self, ax: Axes, label: str | None = None, color: Any = None, variable: str = "x") -> None:
        self.ax = ax
        self.label = None if label is None else escape_label(str(label))
        self.variable = str(variable)
        # Series are counted from the artists, so that clearing the axes resets the count.
        self.series_index = sum((line.get_gid() or "").startswith(_SERIES_ID_PREFIX) for line in ax.lines)
        self.color = _COLORS[self.series_index % len(_COLORS)] if color is None else color
        self.line_style: Any = _LINE_STYLES[self.series_index % len(_LINE_STYLES)]
        self.marker = _MARKERS[self.series_index % len(_MARKERS)]
        self.is_overlay = label is not None or self.series_index > 0
        self.foreground_color = ax.xaxis.label.get_color()  # Visible on both light and dark backgrounds.
        self.data_color = self.color if self.is_overlay else self.foreground_color

    def draw_main_line(self, x: Any, y: Any, default_label: str | None = None, /, **style: Any) -> None:
        """Draw the line that represents the series. The user's label takes precedence over `default_label`."""
        label = self.label or (escape_label(default_label) if default_label else None)
        style = {"color": self.color, "linestyle": self.line_style, "linewidth": 1.8, "zorder": 3} | style
        self.ax.plot(x, y, label=label, gid=f"{_SERIES_ID_PREFIX}{self.series_index}", **style)

    def get_detail_label(self, text: str) -> str | None:
        """Return the legend label of a secondary element, such as a band. Overlaid series have none."""
        return None if self.is_overlay else escape_label(text)

    def decorate_axes(self, title: str, x_label: str, y_label: str, legend_location: Any = "best") -> None:
        """Add the title, axis labels, grid and legend."""
        ax = self.ax
        ax.set_title(escape_label(title), loc="left", fontsize="medium", fontweight="bold")
        ax.set(xlabel=escape_label(x_label), ylabel=escape_label(y_label), axisbelow=True)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(True, color=GREY, alpha=0.18, linewidth=0.6)
        handles, _ = ax.get_legend_handles_labels()
        if handles:
            legend = ax.legend(loc=legend_location, fontsize="small", frameon=False, handletextpad=0.5)
            legend.set_in_layout(False)  # Long labels must not shrink the axes.


def escape_label(text: str) -> str:
    """Stop Matplotlib from parsing text as mathtext, and from omitting a legend label with a leading underscore."""
    if text.startswith("_"):
        text = "\N{ZERO WIDTH SPACE}" + text
    return text.replace("$", r"\$")


def truncate_label(text: str, max_length: int = 40) -> str:
    """Truncate text that exceeds `max_length`, ending it with an ellipsis."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_percent(fraction: float) -> str:
    return f"{100 * fraction:.10g}%"


def draw_panel(drawings: Sequence[DrawFunction], destination: Any, title: str = "", column_count: int = 0) -> Any:
    """Draw each plot on its own axes, and return those axes, as an array if there are several.

    `destination` is axes, a sequence of axes, a figure, or None for a new pyplot figure. A `column_count` of 0 derives
    the layout from the number of plots.
    """
    plot_count = len(drawings)
    if destination is None or isinstance(destination, FigureBase):
        axes = _create_subplots(destination, plot_count, column_count or _choose_column_count(plot_count), title)
    else:
        axes = list(np.ravel(destination))
        if len(axes) < plot_count or not all(isinstance(ax, Axes) for ax in axes):
            raise ModelError(f"ax must be a Matplotlib Figure, or axes for each plot: here {plot_count}.")
    for draw, ax in zip(drawings, axes, strict=False):
        draw(ax)
    return axes[0] if plot_count == 1 else np.array(axes[:plot_count])


def render_image(draw: Callable[[Figure], object], image_format: str) -> bytes:
    """Call `draw` on a new figure, without pyplot, and return the contents of the image file."""
    if image_format not in _IMAGE_METADATA:
        raise ModelError(f"A plot is saved as png, svg or pdf, not {image_format!r}.")
    figure = Figure()
    draw(figure)
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format=image_format, dpi=_IMAGE_DPI, metadata=_IMAGE_METADATA[image_format])
    return buffer.getvalue()


def _choose_column_count(plot_count: int) -> int:
    return 2 if plot_count == 4 else min(plot_count, 3)


def _create_subplots(figure: Any, plot_count: int, column_count: int, title: str) -> list[Axes]:
    """A figure that already has `plot_count` axes keeps them, so that panels can be overlaid."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    if len(figure.axes) == plot_count:
        return list(figure.axes)
    row_count = math.ceil(plot_count / column_count)
    if isinstance(figure, Figure):  # A subfigure cannot be resized.
        figure.set_size_inches((4.7 * column_count, 3.6 * row_count + 0.3) if plot_count > 1 else (6.4, 4.4))
        figure.set_layout_engine("constrained")
    if title and plot_count > 1:
        figure.suptitle(escape_label(textwrap.fill(title, _TITLE_CHARACTERS_PER_COLUMN * column_count)))
    return [figure.add_subplot(row_count, column_count, index + 1) for index in range(plot_count)]
