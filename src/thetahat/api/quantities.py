"""Estimates of quantities of a fitted model: functions of the parameters, quantiles, tail probabilities and means.

Each function builds a `Target` for each point and each row of `at=`, and `uncertainty` gives it an interval.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from thetahat.api import uncertainty
from thetahat.api.covariates import CovariateRows, read_covariate_rows
from thetahat.api.excesses import ExcessFit, fit_excesses
from thetahat.api.fit_state import FitState, require_scalar_trials
from thetahat.api.printing import PrintableResult
from thetahat.api.uncertainty import EstimateOptions, Interval
from thetahat.core.errors import DataError, ModelError
from thetahat.distributions.distribution import BaseDistribution
from thetahat.inference import records
from thetahat.inference.quantities import public_targets, targets
from thetahat.inference.quantities.recurrence import Bounds, resolve_recurrence
from thetahat.inference.quantities.targets import Target
from thetahat.models.model import Model
from thetahat.presentation import table_builders

_NO_POINT = 0.0  # The scalar placeholder for a quantity that has no argument, such as the mean.


class Estimate(PrintableResult, records.Estimate):
    __doc__ = records.Estimate.__doc__

    def _build_printed_table(self) -> table_builders.Table:
        return table_builders.build_estimate_table([self])


class _Population(NamedTuple):
    """The distribution that a quantity describes: the fitted one, or a regression's at one row of covariates."""

    model: Model
    trials: Any
    build_distribution: Callable[[], BaseDistribution]

    @property
    def scalar_trials(self) -> float:
        return require_scalar_trials(self.model, self.trials)

    def build_quantile_target(self, log_odds: float, label: str, truncation_bounds: Bounds | None = None) -> Target:
        return targets.build_quantile_target(
            self.model, self.scalar_trials, log_odds, label, self.build_distribution(), truncation_bounds
        )


_TargetBuilder = Callable[[float, _Population], Target]  # Its first argument is a point, such as a probability.


def estimate_expression(state: FitState, expression: str, options: EstimateOptions) -> Estimate:
    """Estimate a function of the public parameters or, with `at=`, of the response parameters at those covariates."""

    def build_conditional_target(_: float, population: _Population) -> Target:
        return public_targets.build_public_target(population.model, expression, population.trials)

    if options.get("at") is not None:
        return _estimate_at_points(state, _NO_POINT, build_conditional_target, options)
    target = public_targets.build_public_target(state.model, expression, state.dataset.response.trials)
    if target.parameter_name == "shape" and (excess_fit := _find_excess_fit(state, options)):
        state = excess_fit.state
    return _estimate_targets(state, [target], (), options)


def estimate_quantiles(state: FitState, probabilities: ArrayLike, options: EstimateOptions) -> Estimate:
    def build_target(p: float, population: _Population) -> Target:
        if not 0 < p < 1:
            raise DataError(f"A quantile needs a probability between 0 and 1, not {p:g}.")
        return population.build_quantile_target(math.log(p) - math.log1p(-p), f"quantile {p:g}")

    return _estimate_at_points(state, probabilities, build_target, options)


def estimate_return_levels(
    state: FitState, periods: ArrayLike, per_period: float | None, threshold: float | None, options: EstimateOptions
) -> Estimate:
    recurrence = resolve_recurrence(state.solution, state.dataset, per_period, threshold)
    rate, shift, truncation_bounds = recurrence
    if truncation_bounds and (excess_fit := _find_excess_fit(state, options)):
        state, shift = excess_fit
        truncation_bounds = (0.0, truncation_bounds[1] - shift)

    def build_target(period: float, population: _Population) -> Target:
        observation_count = period * rate  # The level is exceeded with probability 1 / observation_count.
        if not 1 < observation_count < math.inf:
            raise DataError("A return period must be finite, and span more than one observation.")
        label = f"return level {period:g}{recurrence.label_suffix}"
        return population.build_quantile_target(math.log(observation_count - 1), label, truncation_bounds)

    levels = _estimate_at_points(state, periods, build_target, options)
    return replace(levels, value=levels.value + shift, lower=levels.lower + shift, upper=levels.upper + shift)


def estimate_tail_probabilities(state: FitState, x: ArrayLike, options: EstimateOptions, *, upper: bool) -> Estimate:
    """Estimate P(X > x) if `upper`, or else P(X <= x)."""

    def build_target(point: float, population: _Population) -> Target:
        return targets.build_tail_target(population.model, population.scalar_trials, point, upper)

    return _estimate_at_points(state, x, build_target, options)


def estimate_mean(state: FitState, options: EstimateOptions) -> Estimate:
    def build_target(_: float, population: _Population) -> Target:
        if math.isnan(population.build_distribution().mean()):
            raise ModelError(f"The fitted {population.model.name} has no mean. Try quantile(0.5).")
        return targets.build_mean_target(population.model, population.scalar_trials)

    return _estimate_at_points(state, _NO_POINT, build_target, options)


def _find_excess_fit(state: FitState, options: EstimateOptions) -> ExcessFit | None:
    _, method = uncertainty.resolve_level_and_method(state, options)
    return fit_excesses(state) if method == "profile" else None


def _estimate_at_points(
    state: FitState, points: ArrayLike, build_target: _TargetBuilder, options: EstimateOptions
) -> Estimate:
    """Estimate a quantity at each of `points`, which broadcast against the rows of `at=`."""
    x = np.asarray(points, np.float64)
    if np.isnan(x).any():
        raise DataError("NaN is not a point at which anything can be estimated.")
    at = read_covariate_rows(state.model, options.get("at"), state.dataset.response.trials)
    if not at.covariates.size:  # There is nothing to condition on.
        population = _Population(state.model, state.dataset.response.trials, lambda: state.distribution)
        point_targets = [build_target(point, population) for point in x.ravel().tolist()]
        return _estimate_targets(state, point_targets, x.shape, options)

    try:
        x, row_indices = np.broadcast_arrays(x, np.arange(len(at.trials)).reshape(at.shape))
    except ValueError:
        raise DataError(
            "The points and the rows of at= differ in number. A column of points gives all pairs."
        ) from None
    point_targets = [
        _build_conditional_target(state, build_target, point, at, row)
        for point, row in zip(x.ravel().tolist(), row_indices.ravel().tolist(), strict=True)
    ]
    return _estimate_targets(state, point_targets, x.shape, options)


def _build_conditional_target(
    state: FitState, build_target: _TargetBuilder, point: float, at: CovariateRows, row: int
) -> Target:
    """The quantity at `point` and one row of covariates, as a function of the regression's parameters."""
    model, covariates, trials = state.model, at.covariates[row], at.trials.item(row)
    response_theta = model.compute_response_parameters(state.solution.theta, covariates)
    for (name, domain), value in zip(model.response.params.items(), response_theta, strict=True):
        if not domain.contains(value):  # The inverse link has overflowed or underflowed.
            raise DataError(f"At {at.format_row(row)}, {name} is too near an end of its range to compute with.")

    population = _Population(model.response, trials, lambda: state.build_distribution_at(covariates, trials))
    target = build_target(point, population)
    return public_targets.condition_on_covariates(model, target, covariates, trials, at.format_row(row))


def _estimate_targets(
    state: FitState, point_targets: list[Target], shape: tuple[int, ...], options: EstimateOptions
) -> Estimate:
    """Compute each target's interval, and arrange the results as arrays of `shape`, or as scalars if that is ()."""
    level, method = uncertainty.resolve_level_and_method(state, options)
    bootstrap_theta = None
    if method == "bootstrap":
        reps = options.get("reps", uncertainty.DEFAULT_BOOTSTRAP_REPS)
        bootstrap_theta = uncertainty.compute_bootstrap_estimates(state, reps, options.get("seed"))
    intervals = [
        uncertainty.compute_interval(state, target, level, method, bootstrap_theta) for target in point_targets
    ]
    fields = _stack_fields(intervals, shape) if shape else intervals[0]
    value, se, lower, upper, label, is_lower_open, is_upper_open = fields
    return Estimate(value, se, lower, upper, label, level, method, (is_lower_open, is_upper_open))


def _stack_fields(intervals: list[Interval], shape: tuple[int, ...]) -> list[Any]:
    """An array of `shape` for each field of `Interval`."""
    field_indices = range(len(Interval._fields))
    return [np.array([interval[index] for interval in intervals]).reshape(shape) for index in field_indices]
