"""Detect a regression in which one exact value has coefficients of its own, so that its density is unbounded."""

from dataclasses import replace

import numpy as np

from thetahat.core.arrays import Floats
from thetahat.core.errors import NoMaximumError
from thetahat.core.text import join_words
from thetahat.data.dataset import Dataset
from thetahat.data.design.predictors import Predictor
from thetahat.estimation.diagnosis.fit_errors import format_limits
from thetahat.estimation.diagnosis.termination import TerminationReason, classify_run, find_diverging_parameters
from thetahat.estimation.initialization.initial_points import compute_initial_point
from thetahat.estimation.problem import Problem

_MIN_PARAMETER_COUNT = 2  # One must place the density on the value, and another narrow it.
_MIN_LEVERAGE = 0.02  # Up to 50 tied rows, which share a leverage of 1, are found.
_LEVERAGE_TOLERANCE = 1e-9


def require_no_isolated_value(problem: Problem) -> None:
    """Raise if the likelihood has a factor that is unbounded in parameters on which no other row depends.

    Then there is not even a local maximum, which a search would take thousands of evaluations to conclude.
    """
    dataset, predictors = problem.dataset, problem.model.predictors
    if len(predictors) < _MIN_PARAMETER_COUNT or not dataset.is_in_memory or problem.model.support.is_discrete:
        return
    assert dataset.covariates is not None
    values = dataset.response.lower
    leverages = np.array([_compute_leverages(dataset, predictor) for predictor in predictors.values()])
    is_candidate = (leverages >= _MIN_LEVERAGE).sum(axis=0) >= _MIN_PARAMETER_COUNT
    rows = np.flatnonzero(is_candidate & (values == dataset.response.upper))
    if not len(rows):
        return
    keys = np.column_stack([values[rows], dataset.covariates[rows]])
    _, first_indices, tie_indices = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    is_isolated = (
        np.array([np.bincount(tie_indices.ravel(), row) for row in leverages[:, rows]]) > 1 - _LEVERAGE_TOLERANCE
    )
    for index in np.flatnonzero(is_isolated.sum(axis=0) >= _MIN_PARAMETER_COUNT):
        names = [name for name, is_free in zip(predictors, is_isolated[:, index], strict=True) if is_free]
        _require_bounded_density(problem, rows[first_indices[index]], names)


def _compute_leverages(dataset: Dataset, predictor: Predictor) -> Floats:
    """The diagonal of the hat matrix. The columns in the predictor's basis are orthogonal, and have equal norms."""
    assert dataset.covariates is not None
    columns = dataset.covariates[:, predictor.columns] @ predictor.basis
    squares = np.einsum("ij,ij->i", columns, columns) * (1.0 if dataset.weights is None else dataset.weights)
    return np.asarray(squares * columns.shape[1] / (squares.sum() or 1.0))


def _require_bounded_density(problem: Problem, row: int, names: list[str]) -> None:
    """Maximise the likelihood of one `row` in the parameters `names` of the response."""
    model, dataset = problem.model, problem.dataset.take([row])
    theta = model.compute_response_parameters(compute_initial_point(problem), dataset.covariates)
    fixed = {
        name: value for name, value in zip(model.response.params, theta[0].tolist(), strict=True) if name not in names
    }
    row_problem = Problem(model.response, replace(dataset, covariates=None), fixed)
    (run,) = row_problem.maximize(theta)
    if classify_run(row_problem, run) is TerminationReason.UNBOUNDED:
        limits = find_diverging_parameters(row_problem, run)
        raise NoMaximumError(
            f"The {model.name} likelihood has no maximum. The value {dataset.response.lower[0]:g} has coefficients of "
            f"its own for {join_words(names)}, as in a level with one row, so its density grows without limit"
            f"{f' as {format_limits(limits)}' if limits else ''}. Merge that level, or drop a term."
        )
