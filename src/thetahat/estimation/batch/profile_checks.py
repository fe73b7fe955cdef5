"""Signs that a batch's coarse profile may have missed a maximum that the starts of a single fit would find.

Each function gives a mask of the profile's points. Those of each group are consecutive, and in the order of its grid.
"""

import math

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.estimation.batch.batch_problem import Runs
from thetahat.estimation.search.proposals import scan_design

_MAX_EXCURSION_IN_SE = 3.0
_MAX_INFEASIBLE_DISTANCE_IN_SE = 2.0  # A point that is closer to the maximum is inside its 95% interval.


def find_end_points(profile: Runs) -> tuple[Numbers, Numbers]:
    """Masks of each group's first point and last point."""
    return np.diff(profile.groups, prepend=-1) != 0, np.diff(profile.groups, append=-1) != 0


def compute_rises(profile: Runs) -> tuple[Floats, Floats]:
    """The changes in log-likelihood before and after each point. Beyond the grid, the log-likelihood is -inf."""
    (is_first, is_last), logliks = find_end_points(profile), profile.loglik
    rises_before = np.where(is_first, math.inf, logliks - np.roll(logliks, 1))
    return rises_before, np.where(is_last, -math.inf, np.roll(logliks, -1) - logliks)


def is_beside_maximum(profile: Runs, maxima: Runs, index: int) -> Numbers:
    """Whether the parameter at `index` is next to its value in `maxima`, which has a row for each group."""
    is_first, is_last = find_end_points(profile)
    offsets = profile.theta[:, index] - maxima.theta[profile.groups, index]
    previous_offsets, next_offsets = np.roll(offsets, 1), np.roll(offsets, -1)
    is_beside = np.where(is_first, abs(offsets) < abs(next_offsets), offsets * previous_offsets <= 0)
    is_beside |= np.where(is_last, abs(offsets) < abs(previous_offsets), offsets * next_offsets <= 0)
    return np.asarray(is_beside)


def is_infeasible_near_maximum(profile: Runs, maxima: Runs, index: int) -> Numbers:
    """Whether a point is worth repairing. In a group without a maximum, any point may be near one."""
    distances = abs(profile.theta[:, index] - maxima.theta[profile.groups, index])
    is_far = distances > _MAX_INFEASIBLE_DISTANCE_IN_SE * maxima.se[profile.groups, index]
    return np.asarray((profile.loglik == -math.inf) & ~is_far & ~is_beside_maximum(profile, maxima, index))


def is_on_other_branch(profile: Runs) -> Numbers:
    """Whether the other parameters are far outside the range of both neighbours, and so at another local maximum.

    At a peak of the profile they may just be turning, and a run starts there in any case.
    """
    neighbors = np.array([np.roll(profile.theta, shift, axis=0) for shift in (1, -1)])
    excursions = abs(profile.theta - profile.theta.clip(neighbors.min(axis=0), neighbors.max(axis=0)))
    is_outside = ((excursions > _MAX_EXCURSION_IN_SE * profile.se) & (profile.se > 0)).any(axis=1)
    is_first, is_last = find_end_points(profile)
    return np.asarray(is_outside & ~is_first & ~is_last & ~scan_design.is_peak(*compute_rises(profile)))


def is_convex_end(profile: Runs, index: int) -> Numbers:
    """Whether the profile curves upwards at an end of its grid, beyond which it may then rise again."""
    (is_first, is_last), values = find_end_points(profile), profile.theta[:, index]
    rises_before, rises_after = compute_rises(profile)
    is_convex = rises_after * (values - np.roll(values, 1)) > rises_before * (np.roll(values, -1) - values)
    is_convex &= ~is_first & ~is_last
    return np.asarray(is_first & np.roll(is_convex, -1) | is_last & np.roll(is_convex, 1))
