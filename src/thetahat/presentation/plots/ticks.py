"""Axis scales, with tick locators and formatters that keep labels short and free of overlaps."""

import math
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from thetahat.inference.plot_data.records import AxisScale

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_TICK_STEPS = (1, 2, 5, 10)
# Magnitudes that are short enough in decimal notation.
_MIN_DECIMAL_TICK = 1e-3
_MAX_DECIMAL_TICK = 2e4


def set_scale(ax: Axes, axis_name: str, scale: AxisScale, is_integer: bool = False) -> None:
    """Set the scale and ticks of the "x" or "y" axis. A linear scale does not replace an existing nonlinear one."""
    axis = ax.xaxis if axis_name == "x" else ax.yaxis
    if scale.name == "linear":
        if axis.get_scale() == "linear":
            axis.set_major_locator(_LinearLocator(is_integer, is_horizontal=axis_name == "x"))
        formatter = axis.get_major_formatter()
        if axis_name == "y" and isinstance(formatter, ticker.ScalarFormatter):
            formatter.set_useOffset(False)
        return
    set_axis_scale = ax.set_xscale if axis_name == "x" else ax.set_yscale
    if scale.name == "log":
        set_axis_scale("log")
        axis.set_major_locator(_LogLocator())
    else:
        set_axis_scale("asinh", linear_width=scale.linear_width)
        axis.set_major_locator(_AsinhLocator(scale.linear_width))
    axis.set_major_formatter(_CompactFormatter())
    axis.set_minor_formatter(ticker.NullFormatter())


class _ViewIntervalLocator(ticker.Locator):
    """A base for locators whose ticks depend only on the view interval."""

    def __call__(self) -> Any:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))


class _LinearLocator(_ViewIntervalLocator):
    """Evenly spaced ticks, with fewer on a horizontal axis whose labels are long."""

    def __init__(self, is_integer: bool, is_horizontal: bool) -> None:
        self._is_integer = is_integer
        self._is_horizontal = is_horizontal

    def tick_values(self, vmin: float, vmax: float) -> Any:
        magnitude = max(abs(vmin), abs(vmax))
        has_short_labels = 0.05 < magnitude < 1e3 and vmax - vmin > magnitude / 20
        max_intervals = 8 if has_short_labels or not self._is_horizontal else 5
        locator = ticker.MaxNLocator(max_intervals, steps=_TICK_STEPS, integer=self._is_integer, min_n_ticks=1)
        return locator.tick_values(vmin, vmax)


class _LogLocator(ticker.LogLocator):
    """Ticks at powers of ten, with more between them when the axis spans few decades."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = abs(math.log10(vmax / vmin)) if min(vmin, vmax) > 0 else math.inf
        if decades < 0.8:
            return ticker.MaxNLocator(5, steps=_TICK_STEPS).tick_values(vmin, vmax)
        if decades < 1.8:
            multiples = [1, 2, 5]
        elif decades < 2.8:
            multiples = [1, 3]
        else:
            multiples = [1]
        return ticker.LogLocator(subs=multiples, numticks=8).tick_values(vmin, vmax)


class _AsinhLocator(_ViewIntervalLocator):
    """Ticks at zero, and at positive and negative powers of ten outside the linear region."""

    def __init__(self, linear_width: float) -> None:
        self._min_exponent = math.ceil(math.log10(3 * linear_width))

    def tick_values(self, vmin: float, vmax: float) -> Any:
        decades = max(math.log10(max(-vmin, vmax)) - self._min_exponent, 0)
        stride = math.ceil((decades + 1) / 3.5)
        powers = 10.0 ** (self._min_exponent + np.arange(stride // 2, decades + 1, stride))
        return np.concatenate([-powers[::-1], [0], powers])


class _CompactFormatter(ticker.Formatter):
    """Decimal notation, or scientific notation for all ticks if any visible tick is very large or very small."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        assert isinstance(self.axis, Axis)
        lower, upper = sorted(self.axis.get_view_interval())
        magnitudes = [abs(tick) for tick in self.axis.get_majorticklocs() if tick and lower <= tick <= upper]
        has_short_labels = all(_MIN_DECIMAL_TICK <= magnitude <= _MAX_DECIMAL_TICK for magnitude in magnitudes)
        is_narrow = 0 < upper < 2 * lower
        if x == 0 or has_short_labels or is_narrow:
            return f"{x:g}".replace("-", "−")
        mantissa, exponent = f"{x:.4e}".split("e")
        sign = "−" if x < 0 else ""
        coefficient = f"{abs(float(mantissa)):g}×".removeprefix("1×")
        return f"{sign}{coefficient}10{str(int(exponent)).translate(_SUPERSCRIPTS)}"
