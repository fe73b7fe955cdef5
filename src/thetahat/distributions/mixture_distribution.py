"""A mixture's probabilities and quantiles, from those of its components."""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.data.dataset import Dataset
from thetahat.distributions import probabilities, tails
from thetahat.distributions.distribution import BaseDistribution, name_parameters
from thetahat.distributions.family_distribution import build_family_distribution
from thetahat.distributions.mixture_parameters import split_mixture_parameters
from thetahat.family.declaration import Family, Parameterization

_BISECTION_PERIOD = 4  # One step in this many is a bisection, which guarantees convergence.
_BRACKET_TOLERANCE_IN_ULPS = 4
_LOG_TAIL_TOLERANCE = 1e-15
_MAX_ARITHMETIC_BISECTION_RATIO = 4  # A positive bracket with a larger ratio is bisected at its geometric mean.


def compute_log_densities(components: Sequence[Family], theta: Floats, x: Floats, trials: Floats | float) -> Floats:
    """As `probabilities.compute_supported_log_densities`."""
    weights, component_thetas = split_mixture_parameters(components, theta)
    component_log_densities = [
        probabilities.compute_supported_log_densities(family, component_theta, x, trials)
        for family, component_theta in zip(components, component_thetas, strict=True)
    ]
    return _compute_log_weighted_sum(weights, component_log_densities)


def compute_log_tails(
    components: Sequence[Family], theta: Floats, x: Floats, trials: Floats | float, upper: bool
) -> Floats:
    """As `tails.compute_log_tails`."""
    weights, component_thetas = split_mixture_parameters(components, theta)
    component_log_tails = [
        tails.compute_log_tails(family, component_theta, x, trials, upper)
        for family, component_theta in zip(components, component_thetas, strict=True)
    ]
    return np.asarray(_compute_log_weighted_sum(weights, component_log_tails).clip(max=0))


def _compute_log_weighted_sum(weights: Floats, log_terms: list[Floats]) -> Floats:
    """`weights` has a column for each of the matrices `log_terms`, and a row for each of their rows."""
    with np.errstate(all="ignore"):
        return np.asarray(np.logaddexp.reduce(np.log(weights).T[:, :, None] + log_terms))


def compute_quantiles(
    components: Sequence[Family], theta: Floats, log_tails: Floats, trials: Floats | float, upper: bool, hint: float
) -> Floats:
    """As `tails.compute_quantiles`. The components' quantiles bracket the root, which the Illinois method finds."""
    _, component_thetas = split_mixture_parameters(components, theta)
    component_quantiles = [
        tails.compute_quantiles(family, component_theta, log_tails, trials, upper, hint)
        for family, component_theta in zip(components, component_thetas, strict=True)
    ]
    is_discrete = components[0].support.is_discrete
    sign = -1 if upper else 1
    slack = tails.DISCRETE_LOG_TAIL_TOLERANCE if is_discrete else 0.0
    bracket = np.array([np.min(component_quantiles, axis=0), np.max(component_quantiles, axis=0)])
    if is_discrete:
        bracket[0] -= 1

    def compute_residual(x: Floats) -> Floats:
        """It increases with x, and is negative below the quantile."""
        return np.asarray(sign * (compute_log_tails(components, theta, x, trials, upper) - log_tails) + slack)

    with np.errstate(all="ignore"):
        residuals = np.array([compute_residual(end) for end in bracket])
        was_replaced = None
        for iteration in range(tails.MAX_QUANTILE_ITERATIONS):
            if _has_converged(bracket, residuals, is_discrete):
                break
            is_bisection_step = (iteration + 1) % _BISECTION_PERIOD == 0
            x = _propose_point(bracket, residuals, is_bisection_step, is_discrete)
            residual = compute_residual(x)
            is_replaced = np.array([residual < 0, residual >= 0])
            # The residual of an end that is retained twice is halved, so that it cannot be retained for ever.
            residuals = np.where(is_replaced, residual, residuals / (1 + (is_replaced == was_replaced)))
            bracket = np.where(is_replaced, x, bracket)
            was_replaced = is_replaced
    return np.asarray(bracket[1])


def _has_converged(bracket: Floats, residuals: Floats, is_discrete: bool) -> bool:
    low, high = bracket
    if is_discrete:
        return not (high - low > 1).any()
    is_narrow = ~(high - low > _BRACKET_TOLERANCE_IN_ULPS * np.spacing(np.abs(high)))
    return bool((is_narrow | (np.abs(residuals[1]) < _LOG_TAIL_TOLERANCE)).all())


def _propose_point(bracket: Floats, residuals: Floats, is_bisection_step: bool, is_discrete: bool) -> Floats:
    """The regula falsi point where it lies inside the bracket, and otherwise the midpoint."""
    low, high = bracket
    low_residual, high_residual = residuals
    is_wide = (low > 0) & (high > _MAX_ARITHMETIC_BISECTION_RATIO * low)
    x = np.where(is_wide, np.sqrt(low) * np.sqrt(high), low / 2 + high / 2)
    if not is_bisection_step:
        secant_root = low - (high - low) * low_residual / (high_residual - low_residual)
        x = np.where((low < secant_root) & (secant_root < high), secant_root, x)
    return np.asarray(np.floor(x).clip(low + 1, high)) if is_discrete else x


class MixtureDistribution(BaseDistribution):
    """`components` holds each component's weight and distribution."""

    def __init__(
        self, parameterization: Parameterization, families: Sequence[Family], params: Mapping[str, float]
    ) -> None:
        super().__init__(parameterization, params)
        self._families = families
        weights, component_thetas = split_mixture_parameters(families, self._theta)
        self.components = [
            (weight, build_family_distribution(family, name_parameters(family, component_theta, self._trials)))
            for weight, family, component_theta in zip(weights.tolist(), families, component_thetas, strict=True)
        ]

    def with_params(self, params: Mapping[str, float]) -> BaseDistribution:
        return MixtureDistribution(self.parameterization, self._families, self.params | dict(params))

    @functools.cached_property
    def support_bounds(self) -> tuple[float, float]:
        lower_ends, upper_ends = zip(*(component.support_bounds for _, component in self.components), strict=True)
        return min(lower_ends), max(upper_ends)

    def log_density(self, x: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            log_joint = [math.log(weight) + component.log_density(x) for weight, component in self.components]
            return np.asarray(np.logaddexp.reduce(log_joint))

    def log_tail(self, x: Floats, upper: bool) -> Floats:
        return np.asarray(compute_log_tails(self._families, self._theta[None], x, self._trials, upper)[0])

    def invert_log_tail(self, log_tails: Floats, upper: bool) -> Floats:
        quantiles = compute_quantiles(self._families, self._theta[None], log_tails, self._trials, upper, math.nan)
        return np.asarray(quantiles[0] + 0.0)  # Adding 0 turns -0.0 into 0.0.

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        labels = rng.choice(len(self.components), size, p=[weight for weight, _ in self.components])
        x = np.empty(size)
        for index, (_, component) in enumerate(self.components):
            is_from_component = labels == index
            x[is_from_component] = component.draw(int(is_from_component.sum()), rng)
        return x

    def mean(self) -> float:
        if self.parameterization.support.is_circular:
            x, weights = self.build_quadrature_rule()
            return float(np.angle(weights @ np.exp(1j * x)))
        return sum(weight * component.mean() for weight, component in self.components)

    def var(self) -> float:
        mean = self.mean()
        if not math.isfinite(mean):
            return abs(mean)
        return sum(weight * (component.var() + (component.mean() - mean) ** 2) for weight, component in self.components)

    def _compute_component_logliks(self, dataset: Dataset) -> Floats:
        return np.array(
            [math.log(weight) + component.compute_row_logliks(dataset) for weight, component in self.components]
        )
