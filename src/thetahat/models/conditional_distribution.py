"""A regression's distribution of the response, conditional on each row of covariates."""

import functools
import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import ModelError
from thetahat.core.messages import Argument
from thetahat.data.dataset import Dataset
from thetahat.distributions import probabilities
from thetahat.distributions.distribution import BaseDistribution, name_parameters
from thetahat.family import catalogue
from thetahat.models.family_model import build_family_model
from thetahat.models.model import Model

_MAX_LOG_ODDS = 700  # Beyond it, a tail probability underflows.


class ConditionalDistribution(BaseDistribution):
    """It has probabilities only at given covariates, through `condition_on` or `split_by_row_conditions`."""

    parameterization: Model

    def condition_on(self, covariates: Floats | None, trials: float) -> BaseDistribution:
        if covariates is None:
            raise ModelError("With formulas, each row has its own distribution. Use dist_at, or at=.")
        model = self.parameterization
        response_theta = model.compute_response_parameters(self._theta, covariates)
        return model.response.build_distribution(name_parameters(model.response, response_theta, trials))

    def split_by_row_conditions(
        self, dataset: Dataset, row_mask: Numbers
    ) -> Iterator[tuple[BaseDistribution, Numbers]]:
        if row_mask.any():
            yield self._build_rowwise_distribution(dataset, row_mask), row_mask

    def _compute_component_logliks(self, dataset: Dataset) -> Floats:
        distribution = self._build_rowwise_distribution(dataset, np.ones(dataset.row_count, bool))
        logliks = [component.compute_row_logliks(dataset) for component in distribution.list_components()]
        log_weights = np.atleast_2d(self.parameterization.compute_log_weights(self._theta, dataset.covariates))
        return np.asarray(log_weights.T + logliks)

    def _build_rowwise_distribution(self, dataset: Dataset, row_mask: Numbers) -> "_RowwiseDistribution":
        assert dataset.covariates is not None
        model = self.parameterization
        trials = np.broadcast_to(
            math.inf if dataset.response.trials is None else dataset.response.trials, len(row_mask)
        )[row_mask]
        response_theta = model.compute_response_parameters(self._theta, dataset.covariates[row_mask])
        distribution_class = _RowwiseMixtureDistribution if model.is_mixture else _RowwiseDistribution
        return distribution_class(model.response, response_theta, trials)

    @functools.cached_property
    def support_bounds(self) -> tuple[float, float]:
        self._reject_unconditional_use()

    def log_density(self, x: Floats) -> Floats:
        self._reject_unconditional_use()

    def log_tail(self, x: Floats, upper: bool) -> Floats:
        self._reject_unconditional_use()

    def invert_log_tail(self, log_tails: Floats, upper: bool) -> Floats:
        self._reject_unconditional_use()

    def _reject_unconditional_use(self) -> NoReturn:
        raise ModelError(
            "With formulas, the distribution depends on the covariates. Give their values with ", Argument("at"), "."
        )


class _RowwiseDistribution(BaseDistribution):
    """A distribution for each row of `theta` and `trials`. The entries of an argument cycle through those rows."""

    parameterization: Model

    def __init__(self, model: Model, theta: Floats, trials: Floats) -> None:
        self.parameterization = model
        self._row_theta = theta
        self._row_trials = trials

    @functools.cached_property
    def support_bounds(self) -> tuple[float, float]:
        """Bounds that hold for every row."""
        return self.parameterization.support.lower, self.parameterization.support.upper

    @functools.cached_property
    def scipy_distribution(self) -> Any:
        trials: list[Any] = [self._row_trials.astype(int)] if self.parameterization.trials_name else []
        return catalogue.freeze_scipy_distribution(self.parameterization, [*trials, *self._row_theta.T])

    def list_components(self) -> list["_RowwiseDistribution"]:
        return [
            _RowwiseDistribution(build_family_model(family), theta, self._row_trials)
            for family, theta in self.parameterization.list_component_parameters(self._row_theta, None)
        ]

    def select_rows(self, rows: Numbers) -> "_RowwiseDistribution":
        return type(self)(self.parameterization, self._row_theta[rows], self._row_trials[rows])

    def split_by_row_conditions(
        self, dataset: Dataset, row_mask: Numbers
    ) -> Iterator[tuple[BaseDistribution, Numbers]]:
        if row_mask.any():
            yield self.select_rows(row_mask), row_mask

    def log_density(self, x: Floats) -> Floats:
        (family,) = self.parameterization.components
        return probabilities.compute_supported_log_densities(family, *self._align_with_rows(x)).ravel()

    def log_tail(self, x: Floats, upper: bool) -> Floats:
        return self.parameterization.compute_log_tails(*self._align_with_rows(x), upper).ravel()

    def invert_log_tail(self, log_tails: Floats, upper: bool) -> Floats:
        return self.parameterization.compute_quantiles(*self._align_with_rows(log_tails), upper, math.nan).ravel()

    def quantile_at_log_odds(self, log_odds: Floats) -> Floats:
        arrays = self._align_with_rows(-np.logaddexp(0, np.abs(log_odds).clip(max=_MAX_LOG_ODDS)))
        quantiles = np.empty(len(log_odds))
        for upper in (False, True):
            rows = (log_odds > 0) == upper
            theta, log_tails, trials = (array[rows] for array in arrays)
            quantiles[rows] = self.parameterization.compute_quantiles(theta, log_tails, trials, upper, math.nan).ravel()
        return quantiles

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        if not self.parameterization.scipy_factory:
            return self._clip_to_open_support(self.quantile_at_log_odds(rng.logistic(size=size)))
        row_count = len(self._row_theta)
        return super().draw((size // row_count, row_count), rng).ravel()

    def _align_with_rows(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The parameters, the value and the trials of each entry of `values`, as one row of each of three matrices."""
        rows = np.arange(len(values)) % len(self._row_theta)
        return self._row_theta[rows], values[:, None], self._row_trials[rows, None]


class _RowwiseMixtureDistribution(_RowwiseDistribution):
    def log_density(self, x: Floats) -> Floats:
        return self.parameterization.compute_log_densities(*self._align_with_rows(x)).ravel()

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        rows = np.arange(size) % len(self._row_theta)
        weights = np.exp(self.parameterization.compute_log_weights(self._row_theta, None))
        thresholds = weights[:, :-1].cumsum(axis=1)[rows]
        labels = (rng.random((size, 1)) >= thresholds).sum(axis=1)
        x = np.empty(size)
        for index, component in enumerate(self.list_components()):
            is_from_component = labels == index
            if draw_count := int(is_from_component.sum()):
                x[is_from_component] = component.select_rows(rows[is_from_component]).draw(draw_count, rng)
        return x
