"""Formatting of numbers to the precision that their uncertainty supports."""

import math
from collections.abc import Iterable

_SIGNIFICANT_DIGITS = 6
_MAX_SIGNIFICANT_DIGITS = 17  # Enough to identify any float64.
# The decimal exponents between which fixed-point notation is used.
_MIN_FIXED_POINT_EXPONENT = -4
_MAX_FIXED_POINT_EXPONENT = 6


def format_without_error(value: float, other_values: Iterable[float] = ()) -> str:
    """Format a value that has no standard error.

    One with at most ten significant digits is shown exactly. Any other is rounded to six digits of the smallest scale
    among its own magnitude, the magnitudes of `other_values`, and its distances from them.
    """
    if math.isnan(value):
        return "none"
    short_text = f"{value:.10g}"
    if float(short_text) == value:
        return short_text
    scales = [scale for other in (0.0, *other_values) for scale in (abs(other), abs(value - other)) if scale > 0]
    extra_digits = int(math.log10(abs(value)) - math.log10(min(scales)))
    return f"{value:.{min(_SIGNIFICANT_DIGITS + extra_digits, _MAX_SIGNIFICANT_DIGITS)}g}"


def format_with_error(value: float, error: float) -> tuple[str, str]:
    """Format a value and its error: the error to two significant digits, and the value to the same decimal place."""
    last_digit_exponent = math.floor(math.log10(float(f"{error:.1e}"))) - 1
    rounded_value, rounded_error = round(value, -last_digit_exponent), round(error, -last_digit_exponent)
    exponent = math.floor(math.log10(max(abs(rounded_value), rounded_error)))
    if exponent >= _MIN_FIXED_POINT_EXPONENT and (last_digit_exponent <= 0 or exponent <= _MAX_FIXED_POINT_EXPONENT):
        decimals = max(-last_digit_exponent, 0)
        return f"{rounded_value:z.{decimals}f}", f"{rounded_error:.{decimals}f}"
    # A common exponent makes the two easy to compare.
    decimals = exponent - last_digit_exponent
    unit = 10.0**exponent
    return f"{value / unit:.{decimals}f}e{exponent:+03d}", f"{error / unit:.{decimals}f}e{exponent:+03d}"


def format_to_precision(value: float, uncertainty: float) -> str:
    """Format a value to the decimal place of the second significant digit of `uncertainty`."""
    value_text, _ = format_with_error(value, uncertainty)
    return value_text
