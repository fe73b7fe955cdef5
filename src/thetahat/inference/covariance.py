"""Alternatives to the inverse observed information: the sandwich covariance and the expected Fisher information.

Matrices are computed for scaled parameters, each divided by its entry of `scales`, so that they are well conditioned.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, ModelError
from thetahat.core.messages import Argument
from thetahat.data.dataset import Dataset
from thetahat.distributions.distribution import BaseDistribution
from thetahat.estimation.solution import Solution
from thetahat.inference.resampling.observation_design import ObservationDesign

_SIMULATED_ROW_COUNT = 400_000  # Gives standard errors a Monte Carlo error of about 0.3%.
_MIN_SCALED_VARIANCE = 1e-10  # Relative to the observed-information variance. Below it, the scores are degenerate.
_RELATIVE_STEP = 1e-4  # Of a central difference, relative to the parameter's scale or its distance from a bound.
_MIN_STEP_ULPS = 4  # Keeps the two points of a central difference distinct.


class _ScoreProducts(NamedTuple):
    """The sum of the outer products of the scores of one partition's rows."""

    matrix: Floats
    is_weighted: bool


def replace_covariance(solution: Solution, dataset: Dataset, kind: str) -> Solution:
    """The solution with "sandwich" or "expected" standard errors, for the parameters that have a standard error."""
    observed_se = {name: se for name, se in solution.se.items() if not math.isnan(se)}
    if not observed_se:
        return solution
    distribution = solution.build_distribution(dataset.response.max_trials)
    limit_names = _get_limit_parameter_names(solution)
    scales = {limit_names.get(name, name): se for name, se in observed_se.items()}
    if not scales.keys() <= distribution.params.keys():
        raise ModelError(
            f"This boundary fit has no {kind} covariance. Fit {distribution.parameterization.name} instead."
        )
    if kind == "sandwich":
        score_products = dataset.map_partitions(_sum_score_products, distribution, scales)
        score_covariance = np.sum([products.matrix for products in score_products], axis=0)
        scaled_covariance = _compute_sandwich_covariance(solution, score_covariance)
        note = _format_sandwich_note(score_products[0].is_weighted, dataset.has_sampling_weights)
    elif not dataset.is_in_memory:
        raise ModelError(
            "The expected covariance cannot be distributed. Use ",
            Argument("covariance", "observed"),
            " or ",
            Argument("covariance", "sandwich"),
            ".",
        )
    else:
        design = ObservationDesign(dataset, distribution.parameterization.support.is_discrete)
        note = "Standard errors are from the expected Fisher information"
        note += "." if design.build_population(distribution) else ", estimated by simulation to about 0.3%."
        information = dataset.n * compute_expected_information(distribution, design, scales)
        scaled_covariance = np.asarray(np.linalg.inv(information))
    se, correlations = compute_se_and_correlations(scaled_covariance, observed_se)
    return replace(solution, se=solution.se | se, correlations=correlations, notes=(*solution.notes, note))


def compute_se_and_correlations(
    scaled_covariance: Floats, scales: Mapping[str, float]
) -> tuple[dict[str, float], list[list[float]]]:
    """Standard errors in the parameters' own units, and the correlation matrix."""
    scaled_se = np.sqrt(scaled_covariance.diagonal())
    se = {name: scale * error for (name, scale), error in zip(scales.items(), scaled_se.tolist(), strict=True)}
    return se, (scaled_covariance / np.outer(scaled_se, scaled_se)).tolist()


def compute_expected_information(
    distribution: BaseDistribution, design: ObservationDesign, scales: Mapping[str, float]
) -> Floats:
    """The Fisher information of one observation: by quadrature if `design` allows, and otherwise by simulation."""
    rows = design.build_population(distribution)
    if rows is None:
        replicate_count = -(-_SIMULATED_ROW_COUNT // design.n)
        rows = design.draw_replicates(distribution, replicate_count, np.random.default_rng(0))
    scores = _compute_row_scores(distribution, rows, scales)
    # Quantiles far in a tail may round to an end of the support, where the score is not finite.
    is_finite = np.isfinite(scores).all(axis=1)
    weights = _get_row_weights(rows)[is_finite]
    return np.asarray((scores[is_finite].T * weights) @ scores[is_finite] / weights.sum())


def _get_limit_parameter_names(solution: Solution) -> Mapping[str, str]:
    """For a boundary fit, the limiting model's name for each parameter that it retains. Otherwise empty."""
    fitted_model = (solution.limit_solution or solution).model
    return next((limit.retained_names for limit in solution.model.hints.limits if limit.model is fitted_model), {})


def _sum_score_products(
    partition: Dataset, distribution: BaseDistribution, scales: Mapping[str, float]
) -> _ScoreProducts:
    scores = _compute_row_scores(distribution, partition, scales)
    # A frequency weight counts independent copies of a score; a sampling weight multiplies one score.
    weight_exponent = 2 if partition.has_sampling_weights else 1
    weighted_scores = scores.T * _get_row_weights(partition) ** weight_exponent
    return _ScoreProducts(weighted_scores @ scores, partition.weights is not None)


def _compute_sandwich_covariance(solution: Solution, score_covariance: Floats) -> Floats:
    """The Huber-White covariance. The scores must be scaled by the observed-information standard errors."""
    # In units of the standard errors, the inverse observed information is the correlation matrix.
    inverse_information = np.array(solution.correlations)
    covariance = inverse_information @ score_covariance @ inverse_information
    if not (covariance.diagonal() > _MIN_SCALED_VARIANCE).all():
        raise DataError("The sample has too few distinct rows for a sandwich covariance.")
    return np.asarray(covariance)


def _format_sandwich_note(is_weighted: bool, has_sampling_weights: bool) -> str:
    note = "Standard errors are from the sandwich covariance"
    if not is_weighted:
        return f"{note}."
    weight_type = "sampling weights" if has_sampling_weights else "frequencies"
    return f"{note}, and the weights are read as {weight_type}."


def _get_row_weights(dataset: Dataset) -> Floats:
    return np.ones(dataset.row_count) if dataset.weights is None else dataset.weights


def _compute_row_scores(distribution: BaseDistribution, dataset: Dataset, scales: Mapping[str, float]) -> Floats:
    """The score of each row by central differences, with a column for each scaled parameter."""
    columns = []
    for name, scale in scales.items():
        value = distribution.params[name]
        domain = distribution.parameterization.params[name]
        step = max(
            _RELATIVE_STEP * min(scale, value - domain.lower, domain.upper - value), _MIN_STEP_ULPS * math.ulp(value)
        )
        forward = _compute_row_logliks(distribution.with_params({name: value + step}), dataset)
        backward = _compute_row_logliks(distribution.with_params({name: value - step}), dataset)
        rounded_width = (value + step) - (value - step)
        with np.errstate(invalid="ignore"):
            columns.append((forward - backward) * (scale / rounded_width))
    return np.column_stack(columns)


def _compute_row_logliks(distribution: BaseDistribution, dataset: Dataset) -> Floats:
    """The unweighted log-likelihood of each row, conditional on its truncation bounds."""
    logliks = distribution.compute_row_logliks(dataset)
    if dataset.response.is_truncated:
        lower = np.broadcast_to(dataset.response.truncation_lower, len(logliks))
        upper = np.broadcast_to(dataset.response.truncation_upper, len(logliks))
        for conditional, rows in distribution.split_by_row_conditions(dataset, np.ones(len(logliks), bool)):
            logliks[rows] -= conditional.log_interval_probability(lower[rows], upper[rows])
    return logliks
