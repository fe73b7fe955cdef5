"""Rounded data as interval-censored data, whose design a simulation can reproduce exactly."""

import math
from dataclasses import replace

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.domains import Support
from thetahat.core.errors import DataError
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.distributions.distribution import BaseDistribution
from thetahat.inference.resampling.rounding import Rounding

_HALF_WIDTH = 1 / 1.99  # Slightly over half, which allows for floating-point error.
_IMPUTATION_SEED = 7_318_204  # Unlikely to be the seed that generated simulated data.
_CLOSURE_TOLERANCE = 0.02  # In steps, by which a grid of angles may fail to close the circle.


def censor_to_rounding_intervals(
    dataset: Dataset, rounding: Rounding, distribution: BaseDistribution
) -> tuple[Dataset, float]:
    """The unweighted rows of `dataset` as intervals, and the angle by which those were rotated, which is mostly 0."""
    support = distribution.parameterization.support
    if support.is_circular:
        lower, upper = rounding.compute_intervals(rounding.values)
        if lower[0] < -math.pi or math.pi < upper[-1]:
            return _censor_to_sectors(dataset, rounding)
    response = dataset.response
    is_exact = response.lower == response.upper
    is_right, is_left = np.isinf(response.upper), np.isinf(response.lower)
    is_replaced = is_exact | is_right | is_left
    points = response.compute_midpoints(slice(None))
    points = np.where(is_exact, points, rounding.round_to_recorded(points))
    values, indices = np.unique(points, return_inverse=True)
    lower, upper = rounding.compute_intervals(values)
    dataset = replace(dataset, response=_narrow_truncation(response, support, values, lower, upper))

    # Where the next grid point is outside the support, its values were recorded at this one. The interval that
    # contains the outermost censoring limit joins the censored rows, since either could have come first.
    previous_point, next_point = _find_adjacent_points(lower, upper)
    if is_left[indices == 0].any() or previous_point[0] <= support.lower < values[0] or lower[0] <= support.lower:
        lower[0] = -math.inf
    is_last = indices == len(values) - 1
    if is_right[is_last].any() or values[-1] < support.upper <= next_point[-1] or support.upper <= upper[-1]:
        upper[-1] = math.inf
    lower, upper = np.where(is_replaced, [lower[indices], upper[indices]], [response.lower, response.upper])

    # An event is known only to its interval, so a row that was censored within one must be too, or else the fit is
    # biased. Whether its value lies in that interval or beyond it is imputed from `distribution`, with a fixed seed.
    remainders = dataset.with_observations(np.maximum(lower, response.lower), np.minimum(upper, response.upper), None)
    log_probabilities = distribution.compute_row_logliks(remainders) - distribution.compute_row_logliks(dataset)
    is_empty = (remainders.response.lower == remainders.response.upper) & ~is_exact
    is_beyond = is_empty | (np.log(np.random.default_rng(_IMPUTATION_SEED).random(len(points))) > log_probabilities)
    lower, upper = np.select(
        [is_beyond & is_right, is_beyond & is_left],
        [np.array([upper, response.upper]), np.array([response.lower, lower])],
        np.array([lower, upper]),
    )
    return dataset.with_observations(lower, upper, None), 0.0


def _narrow_truncation(response: Response, support: Support, values: Floats, lower: Floats, upper: Floats) -> Response:
    """Where the grid point next to one of `values` is outside a row's truncation bounds, its interval was left out."""
    bound_below, bound_above = response.truncation_lower, response.truncation_upper
    is_inclusive = ((response.lower == response.upper) & (response.lower == bound_below)).any()
    first = np.searchsorted(values[:-1], bound_below, "left" if is_inclusive else "right")
    last = np.searchsorted(values[1:], bound_above, "right")
    previous_points, next_points = _find_adjacent_points(lower, upper)
    is_raised = (support.lower < bound_below) & (previous_points[first] <= bound_below)
    is_lowered = (bound_above < support.upper) & (bound_above <= next_points[last])
    return response._replace(
        truncation_lower=np.maximum(bound_below, np.where(is_raised, lower[first], -math.inf)),
        truncation_upper=np.minimum(bound_above, np.where(is_lowered, upper[last], math.inf)),
    )


def _find_adjacent_points(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The grid points on either side of each rounding interval."""
    return lower - _HALF_WIDTH * (upper - lower), upper + _HALF_WIDTH * (upper - lower)


def _censor_to_sectors(dataset: Dataset, rounding: Rounding) -> tuple[Dataset, float]:
    """An interval cannot contain ±π, so compass points are rotated until that is the edge between two sectors."""
    response = dataset.response
    sector_count = math.tau / (rounding.step or math.nan)
    is_complete = not (dataset.count_censoring_types() or response.is_truncated or dataset.has_row_conditions)
    if not (is_complete and abs(sector_count - np.round(sector_count)) < _CLOSURE_TOLERANCE):
        raise DataError(
            "The angles are coarsely rounded, and a rounding interval reaches beyond ±π, so they cannot be tested. "
            "Rotate them so that none does."
        )
    edges, width = np.linspace(-math.pi, math.pi, round(sector_count) + 1, retstep=True)
    indices = np.round((response.lower - rounding.values[0]) / width).astype(int) % round(sector_count)
    rotation = edges[0] + width / 2 - rounding.values[0]
    return dataset.with_observations(edges[indices], edges[indices + 1], None), float(rotation)
