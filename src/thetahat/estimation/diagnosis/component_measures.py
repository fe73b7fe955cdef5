"""The size, width and gain of each component of a mixture, which docs/mixtures.md defines.

They use only responsibilities and tail probabilities, so a monotone transformation of the data and the families changes
none of them.
"""

import math
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.numerics import wrap_angles
from thetahat.data.blocks import CensoringType
from thetahat.distributions import probabilities, tails
from thetahat.distributions.compiled_distribution import CompiledDistribution
from thetahat.distributions.distribution import name_parameters
from thetahat.distributions.mixture_parameters import split_mixture_parameters
from thetahat.estimation.diagnosis.responsibilities import compute_responsibilities
from thetahat.estimation.problem import Problem
from thetahat.family.declaration import Family

NEGLIGIBLE_FRACTION = 1e-12
MIN_WEIGHT_IN_ROWS = 1e-3  # Fewer expected rows than this are none.
_MAX_ADJUSTED_ROWS = 2000  # Enough to measure a width.
_SUPPORT_END_TOLERANCE = 1e-5  # As a fraction of the component's standard deviation.


class Points(NamedTuple):
    """Exact values, or the ends of intervals, each of which then carries half of its row."""

    values: Floats
    covariates: Floats | None
    counts: Floats  # Components by points.


def compute_mean_weights(problem: Problem, theta: Floats) -> Floats:
    """Each component's weight, averaged over the rows."""
    weights = np.exp(problem.model.compute_log_weights(theta, problem.dataset.covariates))
    return weights if weights.ndim == 1 else np.average(weights, axis=0, weights=problem.dataset.weights)


class Allocation:
    """The rows of a sample, divided among the components by their responsibilities at `theta`.

    Attributes:
        row_counts: The expected number of rows of each component.
        exact_points: The exact values, if there are any.
        interval_points: The ends of the interval-censored rows, if there are any.
    """

    def __init__(self, problem: Problem, theta: Floats) -> None:
        self._problem, self._theta, self._n = problem, theta, problem.objective.n
        self._blocks = [block for block in problem.blocks if not block.is_truncation]
        self._responsibilities = [compute_responsibilities(problem.model, theta, block) for block in self._blocks]
        self.row_counts = np.zeros(len(problem.model.components))
        self.exact_points: Points | None = None
        self.interval_points: Points | None = None
        for block, responsibilities in zip(self._blocks, self._responsibilities, strict=True):
            counts, covariates = responsibilities * block.row_weights, block.covariates
            self.row_counts += counts.sum(axis=1)
            if block.censoring_type is CensoringType.EXACT:
                self.exact_points = Points(np.asarray(block.values, np.float64), covariates, counts)
            elif block.censoring_type is CensoringType.INTERVAL_CENSORED:
                covariates = None if covariates is None else np.tile(covariates, (2, 1))
                self.interval_points = Points(np.concatenate(block.bounds), covariates, np.tile(counts / 2, 2))

    def compute_gain(self, index: int) -> float:
        """The fall in log-likelihood if the component were removed and the other weights rescaled."""
        with np.errstate(all="ignore"):
            log_remainder = sum(
                np.log(np.delete(responsibilities, index, axis=0).sum(axis=0)) @ block.row_weights
                for block, responsibilities in zip(self._blocks, self._responsibilities, strict=True)
            )
            return float(self._n * np.log1p(-self.row_counts[index] / self._n) - log_remainder)

    def count_dividing_bounds(self, index: int) -> int:
        """The number of distinct values and bounds in the data that have some of the component on either side."""
        log_odds = np.concatenate(
            [
                self._compute_log_odds(index, np.asarray(values, np.float64), block.covariates)
                for block in self._blocks
                for values in (block.values, block.upper)
                if values is not None
            ]
        )
        return len(np.unique(log_odds[np.abs(log_odds) < math.log(self.row_counts[index] / MIN_WEIGHT_IN_ROWS)]))

    def is_at_support_end(self, index: int, points: Points) -> bool:
        """Whether an end of the component's support has reached a value, where its density may have a pole."""
        family, row_theta = self._problem.model.components[index], self._split_by_component(points.covariates)[index]
        ends = probabilities.compute_batch_support_bounds(family, np.atleast_2d(row_theta))
        width = _compute_mean_and_sd(points.values, points.counts[index])[1]
        return any(np.abs(points.values - end).min() < _SUPPORT_END_TOLERANCE * width for end in ends)

    def compare_components(self, index: int, other: int, points: Points) -> tuple[float, float]:
        """Measure the `points` of component `index` in the normal scores of component `other`.

        Returns the ratio of their widths, and the number of rows that `other` expects beyond the mean of `index`.
        """
        family, theta = self._problem.model.components[other], self._split_by_component(None)[other]

        def measure(component: int) -> tuple[float, float]:
            values, counts = self._list_values(component, points)
            return _compute_mean_and_sd(_compute_normal_scores(family, theta, values), counts)

        mean, width = measure(index)
        other_width = measure(other)[1] if self._problem.is_truncated else 1.0
        other_weight = compute_mean_weights(self._problem, self._theta)[other]
        tail_rows = other_weight * self._n * math.erfc(abs(mean) / math.sqrt(2)) / 2
        return width / other_width if other_width else math.inf, tail_rows

    def _split_by_component(self, covariates: Floats | None) -> list[Floats]:
        """None stands for the mean covariates."""
        model = self._problem.model
        return split_mixture_parameters(model.components, model.compute_response_parameters(self._theta, covariates))[1]

    def _list_values(self, index: int, points: Points) -> tuple[Floats, Floats]:
        """A component's values and their counts. Each value is moved to its quantile at the mean covariates."""
        counts = points.counts[index]
        rows = np.flatnonzero(counts > NEGLIGIBLE_FRACTION * counts.sum())
        if points.covariates is None:
            return points.values[rows], counts[rows]
        rows = rows[:: 1 + len(rows) // _MAX_ADJUSTED_ROWS]
        family, theta = self._problem.model.components[index], self._split_by_component(None)[index]
        log_odds = self._compute_log_odds(index, points.values[rows], points.covariates[rows])
        distribution = CompiledDistribution(family, name_parameters(family, theta, math.inf))
        return distribution.quantile_at_log_odds(log_odds), counts[rows]

    def _compute_log_odds(self, index: int, values: Floats, covariates: Floats | None) -> Floats:
        """Of the component's distribution function at each value."""
        family, theta = (
            self._problem.model.components[index],
            np.atleast_2d(self._split_by_component(covariates)[index]),
        )
        x = values.reshape(len(theta), -1)
        log_cdf, log_sf = (tails.compute_log_tails(family, theta, x, math.inf, upper) for upper in (False, True))
        return np.ravel(log_cdf - log_sf)


def _compute_normal_scores(family: Family, theta: Floats, x: Floats) -> Floats:
    """Map `x` to the scale on which this distribution is standard normal."""
    from scipy.special import ndtri_exp

    if family.support.is_circular:  # Cut the circle opposite the mean direction.
        x, theta = wrap_angles(x - theta[0]), np.append(0.0, theta[1:])
    log_cdf, log_sf = (tails.compute_log_tails(family, theta[None], x, math.inf, upper)[0] for upper in (False, True))
    return np.asarray(np.where(log_cdf < log_sf, 1, -1) * ndtri_exp(np.minimum(log_cdf, log_sf)))


def _compute_mean_and_sd(values: Floats, counts: Floats) -> tuple[float, float]:
    """Weighted by `counts`. The result is NaN if a value with a non-negligible count is infinite."""
    included = counts > NEGLIGIBLE_FRACTION * counts.sum()
    with np.errstate(all="ignore"):
        values, fractions = values[included], counts[included] / counts[included].sum()
        mean = fractions @ values
        return float(mean), float(np.sqrt(fractions @ (values - mean) ** 2))
