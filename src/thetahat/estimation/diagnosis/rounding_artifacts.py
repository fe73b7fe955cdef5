"""Signs that rounding error passed the convergence test. The arguments are numbers, or arrays for a batch."""

import math
from typing import Any

_MIN_RELATIVE_END_GAP = 1e-9
# Standard errors beyond which a maximum is too flat to be reliable.
_MAX_SE_PER_DISTANCE_TO_BOUND = 300
_MAX_SE_PER_DATA_RANGE = 1e5
MAX_UNCHECKED_RELATIVE_SE = 10.0  # A broader maximum counts only if the profile likelihood falls on both sides.


def has_end_reached_data(upper_end: Any, max_value: Any, location: Any) -> Any:
    """Whether the upper end of the support is on the largest value, to within the precision of a run towards it."""
    return (upper_end - max_value < _MIN_RELATIVE_END_GAP * (upper_end - location)) & (upper_end < math.inf)


def is_too_broad_for_bound(se: Any, distance_to_bound: Any) -> Any:
    return se > _MAX_SE_PER_DISTANCE_TO_BOUND * distance_to_bound


def is_too_broad_for_data(se: Any, data_range: Any) -> Any:
    """For a real parameter in the units of the data."""
    return (se > _MAX_SE_PER_DATA_RANGE * data_range) & (data_range > 0)
