"""Small numerical routines on arrays."""

import math

import numpy as np

from thetahat.core.arrays import Floats


def find_distinct_values(values: Floats) -> Floats:
    """Equivalent to `np.unique`, without the overhead that dominates its time on a small sample."""
    sorted_values = np.sort(values)
    is_duplicate = sorted_values[1:] == sorted_values[:-1]
    if np.count_nonzero(is_duplicate):
        return np.delete(sorted_values, np.flatnonzero(is_duplicate))
    return sorted_values


def wrap_angles(angles: Floats) -> Floats:
    """Reduce angles modulo 2π to [-π, π)."""
    return (angles + math.pi) % math.tau - math.pi


def log_diff_exp(larger: Floats, smaller: Floats) -> Floats:
    """log(exp(larger) - exp(smaller)), or minus infinity where that difference is not positive."""
    with np.errstate(all="ignore"):
        return np.where(larger > smaller, larger + np.log(-np.expm1(smaller - larger)), -math.inf)
