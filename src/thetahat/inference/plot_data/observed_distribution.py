"""The distribution of the observed values, given a sample's truncation and numbers of trials."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.numerics import log_diff_exp
from thetahat.data.dataset import Dataset
from thetahat.distributions.distribution import BaseDistribution
from thetahat.inference.nonparametric.empirical import count_distinct_values

_MAX_TRIAL_GROUPS = 40
_MIN_VISIBLE_PROBABILITY = 1e-3  # Truncation that removes less than this cannot be seen in a plot.


class TrialGroup(NamedTuple):
    """A number of trials, and the fraction of the rows that have it."""

    trials: float
    fraction: float


class ObservedDistribution:
    """A distribution truncated to (lower, upper], and averaged over `trial_groups` if there are any."""

    def __init__(
        self,
        untruncated: BaseDistribution,
        truncation_bounds: tuple[float, float] = (-math.inf, math.inf),
        trial_groups: Sequence[TrialGroup] = (),
    ) -> None:
        self.untruncated = untruncated
        self.truncation_bounds = truncation_bounds
        self.trial_groups = trial_groups
        if trial_groups:
            self._components = [(untruncated.with_trials(group.trials), group.fraction) for group in trial_groups]
        else:
            self._components = [(untruncated, 1.0)]

    @functools.cached_property
    def support_bounds(self) -> tuple[float, float]:
        """The least and the greatest value that can be observed."""
        widest_component, _ = self._components[-1]
        support_lower, support_upper = widest_component.support_bounds
        lower, upper = self.truncation_bounds
        if self.untruncated.parameterization.support.is_discrete:
            lower += 1  # The lower truncation bound is exclusive.
        return max(support_lower, lower), min(support_upper, upper)

    @property
    def visible_truncation_bounds(self) -> tuple[float, float]:
        """The truncation bounds, with infinity in place of one that removes a negligible probability."""
        lower, upper = self.truncation_bounds
        log_cdf, log_sf = self._compute_log_tails_at_bounds()
        return (
            lower if np.exp(log_cdf)[0] > _MIN_VISIBLE_PROBABILITY else -math.inf,
            upper if np.exp(log_sf)[1] > _MIN_VISIBLE_PROBABILITY else math.inf,
        )

    def compute_log_probability(self, lower: Floats, upper: Floats) -> Floats:
        """log P(lower < X ≤ upper)."""
        lower, upper = (np.clip(endpoint, *self.truncation_bounds) for endpoint in np.broadcast_arrays(lower, upper))
        return self._average_components(lambda component: component.log_interval_probability(lower, upper))

    def compute_log_density(self, x: Floats) -> Floats:
        return self._average_components(lambda component: component.log_density(x))

    def compute_log_odds(self, x: Floats) -> Floats:
        """The logit of the distribution function."""
        infinity = np.array([math.inf])
        with np.errstate(invalid="ignore"):
            return self.compute_log_probability(-infinity, x) - self.compute_log_probability(x, infinity)

    def compute_quantiles(self, log_odds: Floats) -> Floats:
        """The inverse of `compute_log_odds`."""
        if self.trial_groups:
            return self._find_quantiles_by_bisection(log_odds)
        log_cdf, log_sf = self._compute_log_tails_at_bounds()
        # Subtracting within the smaller tail avoids cancellation.
        if log_cdf[0] < log_sf[1]:
            log_total = log_diff_exp(log_cdf[1], log_cdf[0])
        else:
            log_total = log_diff_exp(log_sf[0], log_sf[1])
        log_below = np.logaddexp(log_cdf[0], log_total - np.logaddexp(0, -log_odds))
        log_above = np.logaddexp(log_sf[1], log_total - np.logaddexp(0, log_odds))
        return self.untruncated.quantile_at_log_odds(log_below - log_above).clip(*self.support_bounds)

    def _compute_log_tails_at_bounds(self) -> tuple[Floats, Floats]:
        """The untruncated log distribution function and log survival function, each at both truncation bounds."""
        bounds = np.array(self.truncation_bounds)
        return self.untruncated.log_tail(bounds, upper=False), self.untruncated.log_tail(bounds, upper=True)

    def _average_components(self, compute_log_values: Callable[[BaseDistribution], Floats]) -> Floats:
        """The log of a weighted mean over the components, each conditioned on the truncation interval."""
        lower, upper = np.array(self.truncation_bounds)[:, None]
        log_terms = [
            compute_log_values(component) + math.log(weight) - component.log_interval_probability(lower, upper)
            for component, weight in self._components
        ]
        return np.asarray(np.logaddexp.reduce(log_terms))

    def _find_quantiles_by_bisection(self, log_odds: Floats) -> Floats:
        least, greatest = self.support_bounds
        lower, upper = np.full(len(log_odds), least - 1), np.full(len(log_odds), greatest)
        while (upper - lower > 1).any():
            midpoints = np.ceil((lower + upper) / 2)
            distinct_midpoints, indices = np.unique(midpoints, return_inverse=True)
            is_upper_bound = self.compute_log_odds(distinct_midpoints)[indices] >= log_odds
            lower = np.where(is_upper_bound, lower, midpoints)
            upper = np.where(is_upper_bound, midpoints, upper)
        return upper


def group_by_trials(dataset: Dataset) -> list[TrialGroup]:
    """Group the rows by increasing number of trials, if those vary. Beyond a maximum count, neighbors are merged."""
    if not isinstance(dataset.response.trials, np.ndarray):
        return []
    trials, counts = count_distinct_values(dataset.response.trials, dataset.weights)
    fractions = counts / dataset.n
    group_indices = np.arange(len(trials))
    if len(trials) > _MAX_TRIAL_GROUPS:
        relative_sizes = (np.log1p(trials[:-1]) / np.log1p(trials[-1])) ** 3
        # The greatest number of trials is not merged, because it bounds the support.
        group_indices = np.append(relative_sizes * _MAX_TRIAL_GROUPS, _MAX_TRIAL_GROUPS).astype(int)
    group_fractions = np.bincount(group_indices, fractions)
    weighted_trials = np.bincount(group_indices, fractions * trials)
    return [
        TrialGroup(float(round(total / fraction)), float(fraction))
        for total, fraction in zip(weighted_trials, group_fractions, strict=True)
        if fraction
    ]
