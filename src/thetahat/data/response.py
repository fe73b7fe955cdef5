"""The observed variable of a dataset: each row's bounds, and the truncation bounds and trials that condition it."""

import math
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import DataError
from thetahat.data import array_scans


class Response(NamedTuple):
    """Each row observes `lower < X <= upper`, or X exactly where the two are equal. An open end is infinite."""

    lower: Numbers
    upper: Numbers  # The same object as `lower` if no row is censored.
    # Truncation bounds and trials are either one number for all rows or an array with one for each.
    truncation_lower: Floats | float = -math.inf
    truncation_upper: Floats | float = math.inf
    is_truncated: bool = False
    trials: Floats | float | None = None
    extent: array_scans.Extent | None = None  # Of `lower`, if no row is censored.
    is_borrowed: bool = False  # Whether `lower` is the caller's array rather than a copy.

    @property
    def max_trials(self) -> float:
        """The largest number of trials, or 0 if the family has none."""
        return 0.0 if self.trials is None else float(np.max(self.trials))

    @property
    def has_row_conditions(self) -> bool:
        """Whether the rows differ in their truncation bounds or trials."""
        conditions = (self.truncation_lower, self.truncation_upper, self.trials)
        return any(isinstance(values, np.ndarray) for values in conditions)

    def take(self, rows: Any) -> "Response":
        """Select `rows` (indices, a mask or a slice)."""
        lower = self.lower[rows]
        return Response(
            lower,
            lower if self.upper is self.lower else self.upper[rows],
            select_rows(self.truncation_lower, rows),
            select_rows(self.truncation_upper, rows),
            self.is_truncated,
            select_rows(self.trials, rows),
        )

    def with_bounds(self, lower: Numbers, upper: Numbers) -> "Response":
        """Other observations under the same truncation bounds and trials."""
        return Response(lower, upper, self.truncation_lower, self.truncation_upper, self.is_truncated, self.trials)

    def with_extent(self) -> "Response":
        """Record the `extent`, if no row is censored."""
        if self.extent or self.upper is not self.lower:
            return self
        return self._replace(extent=array_scans.compute_extent(self.lower))

    def compute_midpoints(self, rows: Any) -> Floats:
        """Return a finite number for each of `rows`: its value, its only finite bound or its interval's midpoint."""
        lower = np.asarray(self.lower[rows], np.float64)
        if self.upper is self.lower:
            return lower
        upper = self.upper[rows]
        with np.errstate(invalid="ignore"):
            midpoints = np.where(np.isinf(upper), lower, lower / 2 + upper / 2)
        return np.nan_to_num(np.where(np.isinf(lower), upper, midpoints), posinf=1)

    def format_row(self, row: int) -> str:
        lower, upper = float(self.lower[row]), float(self.upper[row])
        if self.upper is self.lower or lower == upper:
            return f"{lower:.15g}"
        return f"the bounds {lower:.15g} and {upper:.15g}"

    def copy_borrowed_values(self) -> "Response":
        """Raise DataError if the caller has modified the values since validation."""
        values = np.array(self.lower)
        if array_scans.compute_extent(values) != self.extent:
            raise DataError(
                "The array has changed since it was fitted, and a large array is not copied. "
                "The estimates are still valid; to use the fit's data again, fit a copy."
            )
        return self._replace(lower=values, upper=values, is_borrowed=False)


_NO_ROWS = np.empty(0)
EMPTY_RESPONSE = Response(_NO_ROWS, _NO_ROWS)


def select_rows(values: Any, rows: Any) -> Any:
    """Index an array. A number that all rows share, or None, is returned unchanged."""
    return values[rows] if isinstance(values, np.ndarray) else values
