"""Turnbull's nonparametric maximum likelihood estimator, for arbitrary censoring and truncation.

The endpoints of the data form a grid that partitions the real line into slots: slot 2k is grid point k, and slot
2k + 1 is the open interval that follows it. Every observation and truncation interval is then a range of slots.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.inference.nonparametric.thinning import EXTREME_COUNT, select_indices

_MAX_EXACT_ENDPOINTS = 1000  # With more distinct endpoints, they are rounded to a coarse grid.
_COARSE_GRID_SIZE = 300
_MAX_ITERATIONS = 400
_MASS_TOLERANCE = 1e-9  # The iteration has converged when an EM step changes no mass by this much.
_NEGLIGIBLE_MASS_RATIO = 1e-4  # An interval is dropped below this fraction of the smallest normalized row weight.
_MIN_DENOMINATOR = 1e-300  # Prevents division by zero.
_MIN_RANGE_PROBABILITY = 1e-15  # A smaller difference of cumulative masses is rounding error.


class IntervalMasses(NamedTuple):
    """Disjoint intervals (lower, upper] in increasing order, with probability masses that sum to 1."""

    lower: Floats
    upper: Floats
    mass: Floats


class _SlotRanges(NamedTuple):
    """Distinct half-open ranges [start, stop) of slots, each with the total weight of its rows."""

    start: Numbers
    stop: Numbers
    weights: Floats


def estimate_masses(
    lower: Floats, upper: Floats, weights: Floats, truncation_lower: Floats, truncation_upper: Floats
) -> IntervalMasses:
    """Estimate the distribution of observations in (lower, upper], truncated to (truncation_lower, truncation_upper].

    An observation with equal endpoints is exact.
    """
    grid, observations, truncations = _convert_to_slots(lower, upper, weights, truncation_lower, truncation_upper)
    starts, stops = _find_innermost_intervals(observations, truncations)
    observation_gradient = _build_gradient(starts, observations)
    truncation_gradient = _build_gradient(starts, truncations)

    def take_em_step(mass: Floats) -> Floats:
        mass = mass * observation_gradient(mass) / np.maximum(truncation_gradient(mass), _MIN_DENOMINATOR)
        return np.asarray(mass / mass.sum())

    mass = _solve_with_squarem(take_em_step, np.full(len(starts), 1 / len(starts)))
    has_mass = mass > _NEGLIGIBLE_MASS_RATIO * weights.min() / weights.sum()
    mass = mass[has_mass]
    return IntervalMasses(grid[starts[has_mass] // 2], grid[stops[has_mass] // 2], mass / mass.sum())


def _convert_to_slots(
    lower: Floats, upper: Floats, weights: Floats, truncation_lower: Floats, truncation_upper: Floats
) -> tuple[Floats, _SlotRanges, _SlotRanges]:
    """Return the grid, the slot ranges of the observations, and those of the truncation intervals."""
    grid, is_unmerged = _build_grid(np.concatenate([lower, upper, truncation_lower, truncation_upper]))
    midpoints = np.minimum(grid[:-1] / 2 + grid[1:] / 2, np.nextafter(grid[1:], -math.inf))

    def find_next_slot(endpoints: Floats) -> Numbers:
        """The slot that follows the grid point nearest to each endpoint."""
        return 2 * np.searchsorted(midpoints, endpoints) + 1

    start, stop = find_next_slot(lower), find_next_slot(upper)
    # If both endpoints round to one grid point, the row takes the half-open grid interval that contains it.
    # An exact value with a grid point of its own takes only that point.
    is_empty = start == stop
    grid_indices = np.searchsorted(grid, upper[is_empty])
    is_grid_point = is_unmerged[grid_indices] & (lower == upper)[is_empty]
    start[is_empty] = np.where(is_grid_point, 2 * grid_indices, 2 * grid_indices - 1)
    stop[is_empty] = 2 * grid_indices + 1

    # Rounding must not move an observation outside its truncation interval.
    truncation_start = np.minimum(find_next_slot(truncation_lower), start)
    truncation_stop = np.maximum(find_next_slot(truncation_upper), stop)
    slot_count = 2 * len(grid)
    observations = _merge_duplicate_ranges(start, stop, weights, slot_count)
    truncations = _merge_duplicate_ranges(truncation_start, truncation_stop, weights, slot_count)
    return grid, observations, truncations


def _build_grid(endpoints: Floats) -> tuple[Floats, Numbers]:
    """Return the grid points, and for each whether no endpoint lies strictly between it and the previous point."""
    endpoints = np.sort(endpoints[np.isfinite(endpoints)])
    distinct = endpoints[np.diff(endpoints, prepend=-math.inf) > 0]
    if len(distinct) <= _MAX_EXACT_ENDPOINTS:
        selected = distinct
    else:
        selected = endpoints[select_indices(len(endpoints), _COARSE_GRID_SIZE)]
    smallest, largest = distinct[:EXTREME_COUNT], distinct[-EXTREME_COUNT:]
    grid = np.unique(np.concatenate([[-math.inf, math.inf], smallest, selected, largest]))
    endpoint_counts = np.diff(np.searchsorted(distinct, grid, "right"), prepend=0)
    return grid, endpoint_counts <= 1


def _merge_duplicate_ranges(start: Numbers, stop: Numbers, weights: Floats, slot_count: int) -> _SlotRanges:
    total_weights = np.bincount(start * slot_count + stop, weights)
    codes = np.flatnonzero(total_weights)
    return _SlotRanges(codes // slot_count, codes % slot_count, total_weights[codes].astype(np.float64))


def _find_innermost_intervals(observations: _SlotRanges, truncations: _SlotRanges) -> tuple[Numbers, Numbers]:
    """Return the start and stop slots of the only intervals that can have mass.

    Moving mass into an observation, or out of a truncation interval, increases the likelihood.
    """
    starts = np.union1d(observations.start, truncations.stop)
    stops = np.union1d(observations.stop, truncations.start)
    boundaries = np.union1d(starts, stops)
    is_innermost = np.isin(boundaries[:-1], starts) & np.isin(boundaries[1:], stops)
    return boundaries[:-1][is_innermost], boundaries[1:][is_innermost]


def _build_gradient(interval_starts: Numbers, ranges: _SlotRanges) -> Callable[[Floats], Floats]:
    """Build the gradient of Σ weight·log P(range) with respect to the masses of the innermost intervals."""
    start, stop = np.searchsorted(interval_starts, ranges.start), np.searchsorted(interval_starts, ranges.stop)
    boundary_count = len(interval_starts) + 1

    def compute_gradient(mass: Floats) -> Floats:
        cumulative_mass = np.append(0, mass.cumsum())
        terms = ranges.weights / np.maximum(cumulative_mass[stop] - cumulative_mass[start], _MIN_RANGE_PROBABILITY)
        increments = np.bincount(start, terms, boundary_count) - np.bincount(stop, terms, boundary_count)
        return np.asarray(increments.cumsum()[:-1].clip(0))

    return compute_gradient


def _solve_with_squarem(take_em_step: Callable[[Floats], Floats], mass: Floats) -> Floats:
    """Find the fixed point of EM, which converges slowly, by extrapolating from pairs of its steps (SQUAREM)."""
    max_step_length = 2.0
    for _ in range(_MAX_ITERATIONS):
        first_iterate = take_em_step(mass)
        second_iterate = take_em_step(first_iterate)
        difference = first_iterate - mass
        second_difference = second_iterate - 2 * first_iterate + mass
        if np.abs(difference).max() < _MASS_TOLERANCE:
            break
        denominator = max(float(second_difference @ second_difference), _MIN_DENOMINATOR)
        step_length = min(max(math.sqrt(float(difference @ difference) / denominator), 1), max_step_length)
        if step_length == max_step_length:
            max_step_length *= 2
        extrapolated = mass + 2 * step_length * difference + step_length**2 * second_difference
        # The EM step is multiplicative, so a mass that reached zero would stay there.
        mass = take_em_step(np.maximum(extrapolated, second_iterate / 4))
    return second_iterate
