"""The interface of a distribution at given parameters: probabilities, quantiles, draws and moments, on flat arrays."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL_LINE
from thetahat.core.numerics import log_diff_exp, wrap_angles
from thetahat.data.dataset import Dataset
from thetahat.distributions.quadrature_rules import (
    QUANTILE_LOG_ODDS,
    QUANTILE_WEIGHTS,
    QuadratureRule,
    sum_weighted_powers,
)
from thetahat.distributions.responsibilities import normalize_log_probabilities
from thetahat.family import catalogue
from thetahat.family.declaration import Parameterization

_MAX_FULLY_ENUMERATED_COUNTS = 1000  # In a longer range, only the likely counts are enumerated.
# The likely counts lie between the quantiles at these log-odds, and within this distance of the median.
_MAX_LIKELY_LOG_ODDS = 35.0
_MAX_DISTANCE_FROM_MEDIAN = 10**5
_MIN_TAIL_LOG_ODDS = 3  # Only quantiles beyond it represent the counts that are not enumerated.
_RESPONSIBILITY_TOLERANCE = 1e-6
_MIN_POSITIVE_VALUE = 1e-300


def name_parameters(parameterization: Parameterization, theta: Iterable[float], trials: float) -> dict[str, float]:
    """A row of parameters by name, preceded by `trials` if the family has a number of trials."""
    params = {parameterization.trials_name: trials} if parameterization.trials_name else {}
    return params | dict(zip(parameterization.params, map(float, theta), strict=True))


class BaseDistribution(ABC):
    """A distribution at given parameters. Subclasses give its support, its density, its tails and their inverses."""

    def __init__(self, parameterization: Parameterization, params: Mapping[str, float]) -> None:
        self.parameterization = parameterization
        self.params = {name: float(params[name]) for name in parameterization.names}
        self._theta = np.array([params[name] for name in parameterization.params], np.float64)
        self._trials = self.params[parameterization.trials_name] if parameterization.trials_name else math.inf

    @functools.cached_property
    @abstractmethod
    def support_bounds(self) -> tuple[float, float]:
        """The lower and the upper end of the support."""

    @abstractmethod
    def log_density(self, x: Floats) -> Floats:
        """The log of the density, or of the probability mass function."""

    @abstractmethod
    def log_tail(self, x: Floats, upper: bool) -> Floats:
        """log P(X > x) if `upper`, or else log P(X <= x)."""

    @abstractmethod
    def invert_log_tail(self, log_tails: Floats, upper: bool) -> Floats:
        """The least x at which `log_tail` reaches each of `log_tails`."""

    @functools.cached_property
    def scipy_distribution(self) -> Any:
        """The same distribution as a frozen SciPy distribution. If SciPy has no equivalent, it wraps this object."""
        if not self.parameterization.scipy_factory:
            from thetahat.family.catalogue import scipy_adapters  # Loads scipy.stats.

            return scipy_adapters.wrap_distribution(self, self.parameterization.support.is_discrete)
        trials_name = self.parameterization.trials_name
        values = (int(value) if name == trials_name else value for name, value in self.params.items())
        return catalogue.freeze_scipy_distribution(self.parameterization, values)

    def with_params(self, params: Mapping[str, float]) -> "BaseDistribution":
        """The same distribution with the parameters in `params` replaced."""
        return type(self)(self.parameterization, self.params | dict(params))

    def with_trials(self, trials: float) -> "BaseDistribution":
        """The same distribution for another number of trials, if it has one."""
        trials_name = self.parameterization.trials_name
        return self.with_params({trials_name: trials}) if trials_name else self

    def condition_on(self, covariates: Floats | None, trials: float) -> "BaseDistribution":
        """The distribution at one row of covariates, or with None the one that all rows must then share."""
        return self.with_trials(trials)

    # Likelihoods of rows

    def split_by_row_conditions(
        self, dataset: Dataset, row_mask: Numbers
    ) -> Iterator[tuple["BaseDistribution", Numbers]]:
        """The distributions of the rows in `row_mask` given their trials and covariates, each with its own mask."""
        if not self.parameterization.trials_name:
            yield self, row_mask
            return
        row_trials = np.broadcast_to(
            self._trials if dataset.response.trials is None else dataset.response.trials, len(row_mask)
        )
        for trials in np.unique(row_trials[row_mask]):
            yield self.with_trials(trials), row_mask & (row_trials == trials)

    def compute_row_logliks(self, dataset: Dataset) -> Floats:
        """Each row's log-density or log-probability, without the divisor for truncation."""
        lower, upper = np.asarray(dataset.response.lower, np.float64), np.asarray(dataset.response.upper, np.float64)
        clipped_lower = np.maximum(lower, dataset.response.truncation_lower)
        clipped_upper = np.minimum(upper, dataset.response.truncation_upper)
        logliks = np.empty(len(lower))
        for distribution, rows in self.split_by_row_conditions(dataset, lower == upper):
            logliks[rows] = distribution.log_density(lower[rows])
        for distribution, rows in self.split_by_row_conditions(dataset, lower != upper):
            logliks[rows] = distribution.log_interval_probability(clipped_lower[rows], clipped_upper[rows])
        return logliks

    def compute_responsibilities(self, dataset: Dataset) -> Floats:
        """The posterior probability that each row came from each component, as a matrix of components by rows."""
        log_joint = self._compute_component_logliks(dataset)
        responsibilities = normalize_log_probabilities(log_joint)
        # Far out in the tails, the log-likelihoods overflow or lose the digits in which they differ.
        with np.errstate(invalid="ignore"):
            errors = np.spacing(np.abs(log_joint.max(axis=0))) * (1 - responsibilities.max(axis=0))
        is_unresolved = ~(errors < _RESPONSIBILITY_TOLERANCE)
        dataset.reject_invalid_rows(is_unresolved, "Values lie outside every component, or too far out to compare them")
        return responsibilities

    def _compute_component_logliks(self, dataset: Dataset) -> Floats:
        """For each component, its log-weight plus its `compute_row_logliks`."""
        return self.compute_row_logliks(dataset)[None]

    # Probabilities, quantiles and draws

    def log_interval_probability(self, lower: Floats, upper: Floats) -> Floats:
        """log P(lower < X <= upper), as a difference of the tails on the side where they are smaller."""
        bounds = np.concatenate([lower, upper])
        log_cdf = self.log_tail(bounds, upper=False).reshape(2, -1)
        log_sf = self.log_tail(bounds, upper=True).reshape(2, -1)
        larger, smaller = np.where(log_cdf[0] < log_sf[1], log_cdf[::-1], log_sf)
        return log_diff_exp(larger, smaller)

    def quantile(self, levels: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return self.quantile_at_log_odds(np.log(levels) - np.log1p(-levels))

    def quantile_at_log_odds(self, log_odds: Floats) -> Floats:
        """The quantiles at these logits of the CDF. Each inverts the smaller tail, which has the better precision."""
        quantiles = np.select([log_odds == -math.inf, log_odds == math.inf], list(self.support_bounds), math.nan)
        for upper in (False, True):
            is_in_tail = np.isfinite(log_odds) & ((log_odds > 0) == upper)
            if is_in_tail.any():
                quantiles[is_in_tail] = self.invert_log_tail(-np.logaddexp(0, np.abs(log_odds[is_in_tail])), upper)
        return quantiles

    def draw(self, size: Any, rng: np.random.Generator) -> Floats:
        x = np.asarray(self.scipy_distribution.rvs(size=size, random_state=rng), np.float64)
        if self.parameterization.support.is_circular:
            return wrap_angles(x)
        return self._clip_to_open_support(x)

    def _clip_to_open_support(self, x: Floats) -> Floats:
        """Move values that rounded to an excluded end of the support to just inside it, in place."""
        support = self.parameterization.support
        if support.is_closed or support == REAL_LINE:
            return x
        lower, upper = np.nextafter([support.lower, support.upper], [math.inf, -math.inf])
        return np.clip(x, _MIN_POSITIVE_VALUE if support.lower == 0 else lower, upper, out=x)

    # Expectations

    def mean(self) -> float:
        """The mean, or for angles the mean direction."""
        if angle_names := self.parameterization.angle_names:
            return self.params[angle_names[0]]
        return float(self.scipy_distribution.mean())

    def var(self) -> float:
        return float(self.scipy_distribution.var())

    def compute_moment(self, order: int, origin: float) -> float:
        """E[(X - origin)^order], by quadrature."""
        x, weights = self._full_support_rule
        return sum_weighted_powers(x - origin, weights, order)

    def build_quadrature_rule(self, lower: float = -math.inf, upper: float = math.inf) -> QuadratureRule:
        """A rule for expectations over (lower, upper], whose weights sum to the probability of that interval."""
        if self.parameterization.support.is_discrete:
            return self._build_discrete_rule(lower, upper)
        return self._build_quantile_rule(lower, upper)

    @functools.cached_property
    def _full_support_rule(self) -> QuadratureRule:
        return self.build_quadrature_rule()

    def _build_quantile_rule(self, lower: float, upper: float) -> QuadratureRule:
        """The tanh-sinh rule over the quantiles of the distribution truncated to (lower, upper]."""
        bounds = np.array([lower, upper])
        mass_below = np.exp(self.log_tail(bounds, upper=False))[0]
        mass_above = np.exp(self.log_tail(bounds, upper=True))[1]
        mass = float(np.exp(self.log_interval_probability(np.array([lower]), np.array([upper])))[0])
        with np.errstate(all="ignore"):
            truncated_cdf = np.exp(-np.logaddexp(0, -QUANTILE_LOG_ODDS))
            truncated_sf = np.exp(-np.logaddexp(0, QUANTILE_LOG_ODDS))
            log_odds = np.log(mass_below + mass * truncated_cdf) - np.log(mass_above + mass * truncated_sf)
            x = self.quantile_at_log_odds(log_odds)
        return QuadratureRule(self._clip_to_open_support(x), mass * QUANTILE_WEIGHTS)

    def _build_discrete_rule(self, lower: float, upper: float) -> QuadratureRule:
        """Each likely count with its probability, and the tanh-sinh rule for the tails beyond them."""
        first_count = max(np.floor(lower) + 1, self.support_bounds[0])
        max_count = min(upper, self.support_bounds[1])
        if max_count - first_count < _MAX_FULLY_ENUMERATED_COUNTS:
            counts = np.arange(first_count, np.floor(max_count) + 1)
            return QuadratureRule(counts, np.exp(self.log_density(counts)))
        counts = self._likely_counts
        is_in_tail = np.abs(QUANTILE_LOG_ODDS) > _MIN_TAIL_LOG_ODDS
        tail_quantiles = self.quantile_at_log_odds(QUANTILE_LOG_ODDS[is_in_tail])
        is_beyond_counts = (tail_quantiles < counts[0]) | (tail_quantiles > counts[-1])
        x = np.concatenate([counts, tail_quantiles[is_beyond_counts]])
        weights = np.concatenate([np.exp(self.log_density(counts)), QUANTILE_WEIGHTS[is_in_tail][is_beyond_counts]])
        indices = np.argsort(x, kind="stable")
        indices = indices[(lower < x[indices]) & (x[indices] <= upper)]
        return QuadratureRule(x[indices], weights[indices])

    @functools.cached_property
    def _likely_counts(self) -> Floats:
        first, median, last = self.quantile_at_log_odds(np.array([-_MAX_LIKELY_LOG_ODDS, 0, _MAX_LIKELY_LOG_ODDS]))
        min_offset = max(first - median, -_MAX_DISTANCE_FROM_MEDIAN)
        max_offset = min(last - median, _MAX_DISTANCE_FROM_MEDIAN)
        return float(median) + np.arange(min_offset, max_offset + 1)
