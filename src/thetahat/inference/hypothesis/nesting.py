"""Checks that a null model is nested in an alternative, and whether it lies on the alternative's boundary."""

import contextlib
import math
from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import DataError, Error, ModelError
from thetahat.data.dataset import Dataset
from thetahat.data.design import predictors
from thetahat.data.response import Response
from thetahat.estimation import pipeline
from thetahat.estimation.solution import Solution
from thetahat.models.model import Model

# A least-squares residual is zero within these fractions of the norms of its column and of the predictor's offset.
_RESIDUAL_TOLERANCE = 1e-6
_OFFSET_TOLERANCE = 1e-12

# The null's population is a quadrature rule of this total weight, without its negligible nodes.
_POPULATION_WEIGHT = 1000
_MIN_NODE_WEIGHT = 1e-13
_POPULATION_LOGLIK_TOLERANCE = 1e-4

_ROW_ORDER_MESSAGE = (
    "With formulas, the two fits must have the same rows in the same order. "
    "If they are from a shuffled Dask table, persist() it first."
)


class FittedModel(NamedTuple):
    """One of the two fits of a likelihood-ratio test."""

    solution: Solution
    dataset: Dataset
    fixed_values: Mapping[str, float]

    @property
    def model(self) -> Model:
        return self.solution.model


class Nesting(Enum):
    """The position of the null model in the alternative's parameter space."""

    INTERIOR = auto()
    BOUNDARY = auto()


class _AffineSpace(NamedTuple):
    """The values that a parameter's link can take over the rows: `offset` plus any combination of `columns`.

    Vectors are given in an orthonormal basis of the span of both fits' covariates, so their size is independent of n.
    """

    columns: Floats
    offset: Floats


def require_nested_predictors(null: FittedModel, alternative: FittedModel) -> None:
    """Raise unless each linear predictor of `null` is a special case of one of `alternative`."""
    r_factor = _compute_joint_r_factor(null.dataset, alternative.dataset)
    ones, null_covariates, alternative_covariates = np.hsplit(r_factor, [1, 1 + _get_covariates(null.dataset).shape[1]])
    alternative_spaces = [
        _build_predictor_space(alternative, name, ones, alternative_covariates)
        for name in alternative.model.response.params
    ]
    for index, name in enumerate(null.model.response.params):
        if null.model.response is alternative.model.response:
            candidates = [alternative_spaces[index]]
        elif name not in null.model.params:  # Coefficients take its place.
            # In another family, the parameter may have another name, or be the reciprocal, which negates its link.
            candidates = [
                _AffineSpace(space.columns, sign * space.offset) for space in alternative_spaces for sign in (1, -1)
            ]
        else:
            continue
        null_space = _build_predictor_space(null, name, ones, null_covariates)
        if not any(_is_subspace(null_space, candidate) for candidate in candidates):
            raise ModelError(
                f"The smaller model's {name} is no special case of the larger's. To rank them, compare their AIC."
            )


def reduce_to_response(fit: FittedModel) -> FittedModel:
    """The fit of the response model at the mean covariates."""
    return fit._replace(solution=_reduce_solution(fit.solution, fit.fixed_values))


def _reduce_solution(solution: Solution, fixed_values: Mapping[str, float]) -> Solution:
    response, limit = solution.model.response, solution.limit_solution
    values = solution.model.compute_response_parameters(solution.theta, None).tolist()
    return replace(
        solution,
        model=response,
        params=dict(zip(response.params, values, strict=True)),
        # Only whether a standard error is NaN matters, so 1 is a placeholder for a parameter with a formula.
        se={name: solution.se.get(name, 1.0) for name in response.params if name not in fixed_values},
        limit_solution=limit and _reduce_solution(limit, fixed_values),
        interior_approximation=None,
    )


def classify_nesting(null: FittedModel, alternative: FittedModel) -> Nesting:
    """Locate `null` within `alternative`, or raise if it is not nested. Neither may have covariates."""
    has_rows = null.dataset.row_count > 0  # A fit from `maximize` has none, so only its fixed values can be checked.
    if null.model is alternative.model or not has_rows:
        return _classify_by_fixed_values(null, alternative)
    if not (alternative.model.is_identifiable and null.model.is_identifiable):
        raise ModelError("Between different mixtures the statistic is not chi-square. To choose one, use compare.")
    if _is_limiting_model(null.model, alternative.model) and not alternative.fixed_values:
        return Nesting.BOUNDARY
    solution = _fit_null_population(null, alternative)
    if solution is None:
        raise ModelError(
            f"{null.model.name} is not a special case of this {alternative.model.name} model. "
            "To rank them, use compare."
        )
    if solution.status == "boundary" and null.solution.status == "ok":
        return Nesting.BOUNDARY
    return Nesting.INTERIOR


def _classify_by_fixed_values(null: FittedModel, alternative: FittedModel) -> Nesting:
    if not alternative.fixed_values.items() <= null.fixed_values.items():
        raise ModelError("The smaller model must fix all that the larger one does, at the same values.")
    domains = alternative.model.params
    tested_names = (null.fixed_values.keys() - alternative.fixed_values.keys()) & domains.keys()
    if all(domains[name].contains(null.fixed_values[name]) for name in tested_names):
        return Nesting.INTERIOR
    return Nesting.BOUNDARY


def _fit_null_population(null: FittedModel, alternative: FittedModel) -> Solution | None:
    """The alternative's fit to the null distribution itself, if their Kullback-Leibler divergence is zero."""
    model = alternative.model
    distribution = null.solution.build_distribution(null.dataset.response.max_trials)
    x, weights = distribution.build_quadrature_rule()
    log_pdf = distribution.log_density(x)
    is_retained = (weights > _MIN_NODE_WEIGHT) & np.isfinite(log_pdf)
    x = x[is_retained]
    weights = _POPULATION_WEIGHT * weights[is_retained]
    trials = distribution.params.get(distribution.parameterization.trials_name or "") if model.trials_name else None
    if model.support.is_discrete != null.model.support.is_discrete or (model.trials_name and trials is None):
        return None
    null_loglik = weights @ log_pdf[is_retained]
    # A parameter fixed at 0 or 1 is tried first, since the unrestricted fit may be singular there or have no maximum.
    restrictions = [
        {name: value} for name, domain in model.params.items() for value in (0.0, 1.0) if domain.contains(value)
    ]
    for restriction in (*restrictions, {}):
        with contextlib.suppress(Error):
            population = Dataset(Response(x, x, trials=trials), weights)
            solution = pipeline.fit_model(model, population, restriction | dict(alternative.fixed_values), {})
            attains_null_loglik = abs(solution.loglik - null_loglik) < _POPULATION_LOGLIK_TOLERANCE
            if attains_null_loglik and (solution.status == "ok" or not restriction):
                return solution
    return None


def _is_limiting_model(candidate: Model, model: Model) -> bool:
    """Whether `candidate` is a limit of `model`, directly or through other limits."""
    return any(limit.model is candidate or _is_limiting_model(candidate, limit.model) for limit in model.hints.limits)


def _compute_joint_r_factor(first: Dataset, second: Dataset) -> Floats:
    """The R factor of a column of ones and the covariates of both datasets, whose rows are paired by position."""
    if first.total_row_count != second.total_row_count:
        raise DataError(_ROW_ORDER_MESSAGE)
    return predictors.combine_r_factors(first.map_partition_pairs(_compute_partition_r_factor, second))


def _compute_partition_r_factor(first: Dataset, second: Dataset) -> Floats:
    if not (
        np.array_equal(first.response.lower, second.response.lower)
        and np.array_equal(first.response.upper, second.response.upper)
    ):
        raise DataError(_ROW_ORDER_MESSAGE)
    return predictors.compute_r_factor(np.hstack([_get_covariates(first), _get_covariates(second)]), None)


def _get_covariates(dataset: Dataset) -> Floats:
    return np.empty((dataset.row_count, 0)) if dataset.covariates is None else dataset.covariates


def _build_predictor_space(fit: FittedModel, name: str, ones: Floats, covariates: Floats) -> _AffineSpace:
    """`ones` and `covariates` are the columns of the joint R factor for the constant and for the fit's covariates."""
    if name not in fit.fixed_values:
        return _AffineSpace(*fit.model.build_link_design(name, ones, covariates))
    link = fit.model.params[name].link(fit.fixed_values[name])
    return _AffineSpace(ones[:, :0], ones[:, 0] * (link if math.isfinite(link) else 0.0))


def _is_subspace(inner: _AffineSpace, outer: _AffineSpace) -> bool:
    vectors = np.column_stack([inner.columns, inner.offset - outer.offset])
    residuals = vectors - outer.columns @ np.linalg.lstsq(outer.columns, vectors)[0]
    tolerances = _RESIDUAL_TOLERANCE * _compute_norms(vectors) + _OFFSET_TOLERANCE * _compute_norms(inner.offset)
    return bool((_compute_norms(residuals) <= tolerances).all())


def _compute_norms(columns: Floats) -> Floats:
    """Unlike a sum of squares, hypot neither overflows nor underflows."""
    return np.asarray(np.hypot.reduce(columns, axis=0, initial=0))
