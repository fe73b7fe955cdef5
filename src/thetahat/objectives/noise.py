"""Estimate the rounding noise of a function that is less precise than float64, such as one computed in float32.

A noise level is a third of the noise's standard deviation.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats

MIN_SIGNAL_TO_NOISE = 1e3  # A second difference is reliable above this many noise levels.

# Unevenly spaced, since rounding errors at even spacing can themselves form a smooth curve.
NODES = np.sort(np.sqrt(np.arange(2, 18) * math.e) * 7 % 1) - 0.5
POLYNOMIAL_DEGREE = 4
# Orthonormal vectors that annihilate every polynomial of that degree at the nodes.
_CONTRASTS = np.linalg.svd(np.vander(NODES, POLYNOMIAL_DEGREE + 1))[0][:, POLYNOMIAL_DEGREE + 1 :]
_WINDOW_WIDTHS = 4.0 ** np.arange(7)  # In steps.

_MAX_LEVEL_RATIO = 30  # Between the noisiest axis and any other.
# Noise grows with the distance from a maximum, so a step that is already tuned to noise is shortened to measure it.
_TUNED_STEP_DIVISOR = 64
# A residual is noise only if it lies between the rounding error of float64 and these limits.
_MIN_RELATIVE_RESIDUAL = 1e-12
_MAX_RELATIVE_RESIDUAL = 1e-3
_MAX_ABSOLUTE_RESIDUAL = 0.5
_MIN_ROW_JUMP = 0.1  # A larger residual could be the jump of a single row, which a still wider window reveals.


class _Measurement(NamedTuple):
    value: float  # Of the function, where the noise was measured.
    level: float


class NoiseEstimates:
    """The noise levels measured so far, by the magnitude of the function's value and by axis."""

    def __init__(self, row_count: float) -> None:
        self.is_present = False
        self.jump_level = 0.0  # Of sparse jumps. It applies along every axis, and at every value.
        self._row_count = row_count
        self._measurements: dict[int, dict[int, _Measurement]] = {}

    def get_level(self, value: float, axis: int | None = None) -> float:
        """The level along `axis`, or in any direction. It is 0 where the function has the precision of float64."""
        if not self.is_present:
            return 0.0
        levels = {index: measurement.level for index, measurement in self._get_measurements(value).items()}
        max_level = max(levels.values(), default=0.0)
        level = max_level if axis is None else max(levels.get(axis, 0.0), max_level / _MAX_LEVEL_RATIO)
        return max(level, self.jump_level)

    def set_jump_level(self, level: float) -> None:
        """It replaces all measurements, which are too local to include the jumps."""
        self.is_present, self.jump_level = True, level
        self._measurements.clear()

    def measure_once(
        self, evaluate: Callable[[Floats], Floats], axis: int, value: float, step: float, max_offset: float
    ) -> bool:
        """Measure along `axis` unless that was done at the magnitude of `value`. Return whether new noise was found."""
        measurements = self._get_measurements(value)
        if axis in measurements or self.jump_level:
            return False
        if self.is_present:
            step /= _TUNED_STEP_DIVISOR
        level = _measure_level(evaluate, step, max_offset, abs(value) + self._row_count)
        measurements[axis] = _Measurement(value, level)
        self.is_present |= level > 0
        return level > 0

    def discard_stale(self, value: float) -> bool:
        """Discard the levels that were measured far from `value`. Return whether there were any."""
        measurements = self._get_measurements(value)
        radius = MIN_SIGNAL_TO_NOISE * self.get_level(value)
        stale_axes = [axis for axis, measurement in measurements.items() if abs(measurement.value - value) > radius > 0]
        for axis in stale_axes:
            del measurements[axis]
        return bool(stale_axes)

    def _get_measurements(self, value: float) -> dict[int, _Measurement]:
        """The measurements by axis, for magnitudes within the same power of 4."""
        _, exponent = math.frexp(abs(value) + self._row_count)
        return self._measurements.setdefault(exponent // 2, {})


def _measure_level(evaluate: Callable[[Floats], Floats], step: float, max_offset: float, magnitude: float) -> float:
    """The noise level of a function of an offset, at distances from `step` to `max_offset`, or 0 if none is found.

    Noise leaves the same residuals from a quartic in a narrow window as in a wide one. Kinks, jumps and curvature
    leave smaller ones in the narrow window.
    """

    def compute_residual(center: float, width: float) -> float:
        values = evaluate(center + width * NODES)
        return float(np.sqrt(np.mean(((values - values[0]) @ _CONTRASTS) ** 2)))

    for width in step * _WINDOW_WIDTHS:
        if width > max(step, max_offset / 2):
            break
        residual = compute_residual(1.5 * width, width)
        if not residual < _MAX_ABSOLUTE_RESIDUAL + _MAX_RELATIVE_RESIDUAL * magnitude:
            break
        if residual <= _MIN_RELATIVE_RESIDUAL * magnitude:
            continue
        # The residuals of the two windows must agree to within a factor of about 2.5, in either direction.
        max_residual = 2.5 * compute_residual(1.5 * width, width / 32)
        if not residual < max_residual < 6 * residual:
            continue
        if residual < _MIN_ROW_JUMP or (
            16 * width < max_offset and compute_residual(12 * width, 8 * width) < max_residual
        ):
            return residual / 3
    return 0.0
