"""The rounding of continuous data, inferred from its ties."""

import math
from dataclasses import dataclass

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.dataset import Dataset
from thetahat.inference.nonparametric.empirical import count_distinct_values

_MIN_VALUES_FOR_ANY_GRID = 5
_MIN_GAPS_FOR_TRANSFORMED_GRID = 5
_MIN_ODDS_AGAINST_COINCIDENCE = 1000
_MAX_NEGLIGIBLE_COARSENESS = 0.25  # The bias from rounding, in standard errors.
_MAX_NEGLIGIBLE_TIE_TERM = 0.05  # Against a typical Anderson-Darling statistic of 0.4.
_MIN_FREQUENT_VALUE_COUNT = 4
_MAX_SIGNIFICANT_DIGITS = 6
_MAX_GAP_DIVISOR = 20
_FLOAT64_DIGITS = 17
# The relative error of a decimal number that is stored in each precision.
_FLOAT32_TOLERANCE = 1e-7
_FLOAT64_TOLERANCE = 1e-14


@dataclass(frozen=True, eq=False)
class Rounding:
    """Rounding to a grid of spacing `step`, to significant `digits`, or to both."""

    values: Floats  # The distinct exact values, sorted.
    step: float | None
    digits: int | None
    max_gap: float | None  # Between adjacent points of an irregular grid.

    def round_within_bounds(self, x: Floats, dataset: Dataset) -> Floats:
        """Round values that were drawn within the truncation bounds of `dataset`, so that they stay within them."""
        rounded = self._round_values(x)
        smallest = self.values[0]
        if self.step and smallest > 0 and np.min(dataset.response.truncation_lower) <= 0:
            # No zero was recorded, so a positive value that would round to 0 gets the least positive grid point.
            min_positive = smallest % self.step or self.step
            rounded = np.where((x > 0) & (rounded < min_positive / 2), min_positive, rounded)
        return np.where(
            (rounded < dataset.response.truncation_lower) | (rounded > dataset.response.truncation_upper), x, rounded
        )

    def _round_values(self, x: Floats) -> Floats:
        origin = self.values[0]
        rounded = origin + self.step * np.round((x - origin) / self.step) if self.step else x
        if self.max_gap:
            nearest = self._find_nearest(x)
            rounded = np.where(np.abs(nearest - x) < 0.6 * self.max_gap, nearest, rounded)
        return _round_to_digits(rounded, self.digits) if self.digits else rounded

    def round_to_recorded(self, x: Floats) -> Floats:
        """As `_round_values`, but equal to a recorded value that differs only by floating-point error."""
        rounded = self._round_values(x)
        nearest = self._find_nearest(rounded)
        return np.where(np.abs(nearest - rounded) < self._compute_widths(nearest) / 20, nearest, rounded)

    def _find_nearest(self, x: Floats) -> Floats:
        return np.asarray(self.values[np.searchsorted(self.values[1:] / 2 + self.values[:-1] / 2, x)])

    def _compute_widths(self, x: Floats) -> Floats:
        return np.maximum(self.max_gap or self.step or 0, _compute_digit_units(x, self.digits or _FLOAT64_DIGITS))

    def compute_intervals(self, values: Floats) -> tuple[Floats, Floats]:
        """The rounding intervals of sorted grid points. Those of adjacent points share a bound exactly."""
        offsets = 1e-6 * np.abs(values)  # At a power of ten, significant digits give each side its own width.
        widths_below, widths_above = self._compute_widths(values - offsets), self._compute_widths(values + offsets)
        lower, upper = values - widths_below / 2, values + widths_above / 2
        adjacent = np.flatnonzero(np.diff(values) < 1.25 * widths_above[:-1])
        lower[adjacent + 1] = upper[adjacent] = values[adjacent] / 2 + values[adjacent + 1] / 2
        return lower, upper


def count_exact_values(dataset: Dataset) -> tuple[Floats, Floats]:
    """The sorted distinct values of the uncensored rows, and their frequencies."""
    is_exact = dataset.response.lower == dataset.response.upper
    return count_distinct_values(
        np.asarray(dataset.response.lower[is_exact], np.float64),
        None if dataset.weights is None else dataset.weights[is_exact],
    )


def is_coarse(counts: Floats, dataset: Dataset) -> bool:
    """Whether the ties of exact values with these counts would distort a test that takes them as exact.

    For a step h, the probability t of a tie is about h/(3.5·sd), and the bias of the sd is h²/(24·sd). So √n·t² is
    about that bias in standard errors. The ties also add about n·t² to the Anderson-Darling statistic. Rounded
    replicates reproduce that term, unless rows are censored or truncated: it then depends on whether that or the
    rounding came first, which the data do not show.
    """
    n = dataset.n
    tie_probability = (counts * (counts - 1.0)).sum() / max(n * (n - 1), 1)
    if counts.sum() < n or dataset.response.is_truncated:
        return bool(n * tie_probability**2 > _MAX_NEGLIGIBLE_TIE_TERM)
    return bool(math.sqrt(n) * tie_probability**2 > _MAX_NEGLIGIBLE_COARSENESS)


def infer_rounding(dataset: Dataset) -> Rounding | None:
    """None without ties, or without evidence of a grid. Any two values lie on a grid, so they are no evidence."""
    values, counts = count_exact_values(dataset)
    if len(values) == counts.sum() or len(values) < 3:
        return None
    is_single_precision = (values == values.astype(np.float32)).all() and (values % 1).any()
    relative_tolerance = _FLOAT32_TOLERANCE if is_single_precision else _FLOAT64_TOLERANCE
    tolerance = relative_tolerance * np.abs(values).max()
    step = _infer_step(values, tolerance)
    digits = _infer_digits(values, step, relative_tolerance)
    gaps = _find_irregular_gaps(values, counts, step or _find_decimal_resolution(values, tolerance), digits)
    if gaps is not None:
        return Rounding(values, float(gaps.mean()), digits, float(gaps.max()))
    return Rounding(values, step, digits, None) if step or digits else None


def _infer_step(values: Floats, tolerance: float) -> float | None:
    """The common divisor of the gaps. For few values it needs more evidence, or else 0 must be a grid point too."""
    step = _find_common_divisor(np.diff(values), tolerance)
    if step is None or len(values) >= _MIN_VALUES_FOR_ANY_GRID:
        return step
    resolution = _find_decimal_resolution(values, tolerance)
    step_through_zero = float(resolution * np.gcd.reduce(np.round(values / resolution).astype(np.int64)))
    is_supported = (
        _are_multiples(2 * values, step, tolerance)  # The values are multiples of the step, or class midpoints.
        or math.isclose(step, 10.0 ** round(math.log10(step)), rel_tol=1e-4)
        or (step / step_through_zero) ** (len(values) - 2) >= _MIN_ODDS_AGAINST_COINCIDENCE
    )
    return step if is_supported else step_through_zero


def _infer_digits(values: Floats, step: float | None, tolerance: float) -> int | None:
    """The number of significant digits, if several values show more rounding than `step` explains."""
    nonzero = values[values != 0]
    for digits in range(1, _MAX_SIGNIFICANT_DIGITS + 1):
        if np.allclose(_round_to_digits(nonzero, digits), nonzero, rtol=tolerance, atol=0):
            break
    else:
        return None
    units = _compute_digit_units(nonzero, digits)
    if not np.ptp(units):  # Within one power of ten, significant digits are a regular grid.
        return None
    return digits if (units > 1.5 * (step or 0)).sum() >= 3 else None


def _find_irregular_gaps(values: Floats, counts: Floats, step: float, digits: int | None) -> Floats | None:
    """The gaps between frequent values, if they show a grid that is wider than `step` and `digits` explain.

    A change of units, rounded again, leaves the gaps equal to within the last digit. A transformation such as the
    logarithm makes them change gradually. Other gaps are those of heaps, and no evidence of rounding.
    """
    is_frequent = np.minimum(counts[1:], counts[:-1]) >= _MIN_FREQUENT_VALUE_COUNT
    gaps = np.diff(values)[is_frequent]
    magnitudes = np.maximum(np.abs(values[1:]), np.abs(values[:-1]))[is_frequent]
    resolutions = np.maximum(step, _compute_digit_units(magnitudes, digits or _FLOAT64_DIGITS))
    if len(gaps) < 3 or not (gaps > 1.5 * resolutions).all():
        return None
    tolerance = 1.01 * resolutions.max() + 1e-3 * gaps.min()
    changes = np.diff(gaps)
    if len(values) < _MIN_VALUES_FOR_ANY_GRID and gaps.min() < 10 * tolerance:
        return None
    is_monotone = changes.min() >= -tolerance or changes.max() <= tolerance
    is_gradual = is_monotone and (np.abs(changes) <= np.minimum(gaps[1:], gaps[:-1]) + tolerance).all()
    return gaps if np.ptp(gaps) <= tolerance or (is_gradual and len(gaps) >= _MIN_GAPS_FOR_TRANSFORMED_GRID) else None


def _find_common_divisor(gaps: Floats, tolerance: float) -> float | None:
    """The widest step of which every gap is a multiple, if it is at least a twentieth of the least gap."""
    for divisor in range(1, _MAX_GAP_DIVISOR + 1):
        multiples = np.round(gaps / (gaps.min() / divisor))
        step = float(gaps.sum() / multiples.sum())
        if step > 100 * tolerance and _are_multiples(gaps, step, tolerance):
            return step
    return None


def _find_decimal_resolution(values: Floats, tolerance: float) -> float:
    """The greatest power of ten of which all values are multiples."""
    units = 10.0 ** (math.floor(math.log10(np.abs(values).max())) - np.arange(16))
    return float(next((unit for unit in units if _are_multiples(values, unit, tolerance)), units[-1]))


def _are_multiples(x: Floats, step: float, tolerance: float) -> bool:
    return bool(np.abs(x - step * np.round(x / step)).max() < max(4 * tolerance, 1e-6 * step))


def _round_to_digits(x: Floats, digits: int) -> Floats:
    units = _compute_digit_units(np.where(x == 0, 1, x), digits)
    return np.asarray(np.round(x / units) * units)


def _compute_digit_units(x: Floats, digits: int) -> Floats:
    """The place value of the last significant digit."""
    with np.errstate(divide="ignore"):
        return np.asarray(10.0 ** (np.floor(np.log10(np.abs(x))) + 1 - digits))
