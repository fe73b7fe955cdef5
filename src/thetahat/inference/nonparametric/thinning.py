"""Selection of a few hundred order statistics that represent a large sample."""

import numpy as np

from thetahat.core.arrays import Floats, Numbers

EXTREME_COUNT = 25  # This many of the smallest and of the largest values are always selected.


def select_indices(count: int, max_count: int, cumulative_weights: Floats | None = None) -> Numbers:
    """Select up to about `max_count` indices into `count` sorted values.

    They are evenly spaced in probability through the center, and geometrically spaced in rank in the tails.
    `cumulative_weights` is needed only if the values have unequal weights.
    """
    if count <= max_count:
        return np.arange(count)
    geometric_ranks = np.geomspace(EXTREME_COUNT, count / 2, max_count // 5).astype(np.int64)
    lower_tail = np.append(np.arange(EXTREME_COUNT), geometric_ranks)
    upper_tail = count - 1 - lower_tail
    probabilities = np.linspace(0, 1, max_count // 2)
    if cumulative_weights is None:
        center = (probabilities * count).astype(np.int64)
    else:
        center = np.searchsorted(cumulative_weights, probabilities * cumulative_weights[-1])
    return np.unique(np.concatenate([lower_tail, upper_tail, center.clip(max=count - 1)]))


def select_evenly_spaced_indices(count: int, max_count: int) -> Numbers:
    """Select up to `max_count` indices into `count` values, including the first and the last."""
    return np.unique(np.rint(np.linspace(0, count - 1, max_count)).astype(np.int64))
