"""The expansion of a search for a confidence limit, and the evidence that the profile never drops on that side."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from thetahat.core.domains import REAL
from thetahat.inference.intervals.branches import ProfilePoint, subtract_links
from thetahat.inference.intervals.profile_likelihood import Profile

_EXPANSION_FACTOR = 3

# Differences of the likelihood root.
_ZERO_ROOT_TOLERANCE = 1e-3
_MIN_PLATEAU_RESIDUAL = 0.1  # A root that levels off closer to the critical one may still cross it.
_MIN_DIVERGED_ROOT = 0.1
# Gains that decay geometrically, from this fraction of the gap to the critical root, never close that gap.
_MAX_PLATEAU_GAIN = 0.1
_MAX_GAIN_RATIO = 0.6
_MAX_GAIN_BEFORE_FAILURE = 0.01  # Of that gap. No further step can then be evaluated.

# Distances from the origin, in approximate standard errors.
_MIN_PLATEAU_DISTANCE = 10
_MIN_ZERO_PLATEAU_DISTANCE = 1e3  # Applies while the log-likelihood has not dropped at all.

# Changes in a parameter: in finite-difference steps, and in a log or logit link.
_MAX_NEGLIGIBLE_STEPS = 50
_MAX_REGULAR_STEPS = 1e7
_MAX_REGULAR_LINK_CHANGE = 30


class Iterate(NamedTuple):
    distance: float  # From the origin.
    point: ProfilePoint
    is_new_branch: bool = False  # Whether it is on a higher branch than the one that was followed.


class Expansion:
    """The iterates inside the interval, in order of distance. `scale` is an approximate standard error."""

    def __init__(self, profile: Profile, origin: Iterate, critical_root: float, scale: float) -> None:
        self.iterates = [origin]
        self._profile = profile
        self._critical_root = critical_root
        self._scale = scale

    def expand_distance(self, distance: float) -> float:
        """The largest distance to try after this one. A log or logit link grows by at most 4, or by a tenth."""
        expanded = _EXPANSION_FACTOR * distance
        return expanded if self._profile.target.domain == REAL else min(expanded, distance + max(4, distance / 10))

    def has_reached_plateau(self, root_tolerance: float, failure: ProfilePoint | None) -> bool:
        """Whether the root has stopped rising: far from the origin, or before the `failure` of a run to converge."""
        last = self.iterates[-1]
        middle = self._find_previous_step(last)
        if not middle.distance or self._is_crossing_gap(middle.point, last.point):
            return False
        gap = self._critical_root - last.point.root
        if failure and not failure.is_verified and not self._is_near_infinite_estimate(last.point):
            root_tolerance = max(root_tolerance, _MAX_GAIN_BEFORE_FAILURE * gap)  # As beside the pole of a mean.
        elif not (self._is_far(last) or (failure and self.has_diverged(last.point))):
            return False
        if abs(last.point.root - middle.point.root) < root_tolerance:
            return True
        iterates = [last, middle]
        for _ in range(2):
            iterates.append(self._find_previous_step(iterates[-1]))
        if not iterates[-1].distance:
            return False
        gains = [self._compute_gain(before, after) for after, before in itertools.pairwise(iterates)]
        is_decaying = all(later < _MAX_GAIN_RATIO * earlier for later, earlier in itertools.pairwise(gains))
        return is_decaying and 0 < gains[0] < _MAX_PLATEAU_GAIN * gap

    def has_lost_precision(self, limit: ProfilePoint) -> bool:
        """Whether the root reached its critical value at `limit` only because runs fail at extreme parameters."""
        if limit.is_converged or not self.has_diverged(limit):
            return False
        pairs = ((self._find_previous_step(iterate), iterate) for iterate in self.iterates)
        return not limit.is_verified or any(
            _ZERO_ROOT_TOLERANCE < after.point.root < self._critical_root - _MIN_PLATEAU_RESIDUAL
            and abs(after.point.root - before.point.root) < _ZERO_ROOT_TOLERANCE
            for before, after in pairs
            if before.distance
        )

    def has_diverged(self, point: ProfilePoint) -> bool:
        """Whether some parameter is so far from its estimate that the likelihood may have lost its precision."""
        profile, model, steps = self._profile, self._profile.problem.model, self._profile.delta.steps
        if self._is_near_infinite_estimate(point):
            return False
        is_real = [domain == REAL for domain in model.params.values()]
        max_changes = np.where(is_real, _MAX_REGULAR_STEPS * steps, _MAX_REGULAR_LINK_CHANGE)
        return bool((np.abs(subtract_links(model, point, profile.maximum)) > max_changes)[steps > 0].any())

    def _is_far(self, iterate: Iterate) -> bool:
        has_dropped = iterate.point.root > _ZERO_ROOT_TOLERANCE
        return iterate.distance > (_MIN_PLATEAU_DISTANCE if has_dropped else _MIN_ZERO_PLATEAU_DISTANCE) * self._scale

    def _is_near_infinite_estimate(self, point: ProfilePoint) -> bool:
        """Whether the profile is level only because the estimate's link is infinite."""
        return not self._profile.target.domain.contains(self._profile.delta.value) and point.root < _MIN_DIVERGED_ROOT

    def _is_crossing_gap(self, first: ProfilePoint, second: ProfilePoint) -> bool:
        """Whether a quantile moves between the two points, across a gap in the mass, while the parameters do not."""
        profile = self._profile
        if not profile.target.build_constraint:
            return False
        changes = np.abs(subtract_links(profile.problem.model, first, second))
        return bool((changes <= _MAX_NEGLIGIBLE_STEPS * profile.delta.steps).all())

    def _compute_gain(self, before: Iterate, after: Iterate) -> float:
        """The rise of the root between two iterates, for each step of the expansion."""
        step_ratio = self.expand_distance(before.distance) / before.distance
        return (after.point.root - before.point.root) / math.log(after.distance / before.distance, step_ratio)

    def _find_previous_step(self, iterate: Iterate) -> Iterate:
        """The last iterate that is at least half a step of the expansion before `iterate`."""
        return next(
            other
            for other in reversed(self.iterates)
            if other.distance + self.expand_distance(other.distance) <= 2 * iterate.distance
        )
