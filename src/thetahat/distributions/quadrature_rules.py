"""Expectations as weighted sums over quantiles, by the tanh-sinh (double exponential) rule."""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats

# The log-odds of the quantiles, which are dense near the median and reach tail probabilities of 1e-260.
_GRID = np.linspace(-6.4, 6.4, 641)
QUANTILE_LOG_ODDS = 2 * np.sinh(_GRID)
QUANTILE_WEIGHTS = np.cosh(_GRID) / np.cosh(QUANTILE_LOG_ODDS / 2) ** 2 * (_GRID[1] - _GRID[0]) / 2

MAX_QUANTILE = 1e150  # Its square is finite.
# A moment diverges if an outermost point in a far tail adds more than a small fraction of the central points' sum.
_MAX_TAIL_WEIGHT = 1e-12
_MIN_CENTRAL_WEIGHT = 1e-16
_DIVERGENCE_FRACTION = 1e-9
_MIN_DIVERGING_TERM = 1e-300


class QuadratureRule(NamedTuple):
    """Sorted points and their probabilities, over which a weighted sum approximates an expectation."""

    x: Floats
    weights: Floats


def sum_weighted_powers(deviations: Floats, weights: Floats, order: int) -> float:
    """Σ weights·deviations^order, for sorted `deviations`. It is infinite or NaN if the terms do not decay."""
    is_usable = (np.abs(deviations) < MAX_QUANTILE) & (weights > 0)
    deviations, weights = deviations[is_usable], weights[is_usable]
    if not len(deviations):
        return math.nan
    with np.errstate(all="ignore"):
        terms = np.sign(deviations) ** order * np.exp(order * np.log(np.abs(deviations)) + np.log(weights))
    tail_terms = terms[[0, -1]][weights[[0, -1]] < _MAX_TAIL_WEIGHT]
    central_sum = np.abs(terms[weights > _MIN_CENTRAL_WEIGHT]).sum()
    diverging_terms = tail_terms[np.abs(tail_terms) > _DIVERGENCE_FRACTION * central_sum + _MIN_DIVERGING_TERM]
    if len(diverging_terms):
        return sum(math.copysign(math.inf, term) for term in diverging_terms)
    return float(terms.sum())
