"""Starting values for a regression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.core.domains import REAL_LINE
from thetahat.data.dataset import Dataset
from thetahat.data.response import Response
from thetahat.estimation.initialization.initial_points import apply_fixed_values, compute_initial_point
from thetahat.estimation.initialization.perturbation import make_feasible
from thetahat.estimation.problem import Problem
from thetahat.family.declaration import Modality

_MAX_ROWS = 2000
_ROBUST_START_COUNT = 6
_CONCENTRATION_STEPS = 3


def propose_regression_starts(problem: Problem, start: Mapping[str, float]) -> Floats:
    """Rows of parameters. The user's `start`, in public names, goes into the first."""
    points = _propose_default_points(problem)
    if start:
        points = np.vstack([apply_public_values(problem, points[0], start), points])
    return apply_fixed_values(problem, points)


def apply_public_values(problem: Problem, theta: Floats, values: Mapping[str, float]) -> Floats:
    """The internal parameters that come closest to `theta` with these public values replaced."""
    parameter_map = problem.model.parameter_map
    public_values = list((problem.model.to_public_parameters(theta) | dict(values)).values())
    return np.asarray(np.linalg.lstsq(parameter_map.matrix, public_values - parameter_map.shift, 0)[0])


def _propose_default_points(problem: Problem) -> Floats:
    """The family's own start with no slopes. If a location has a formula, its least-squares fit comes first."""
    model, responses = problem.model, subsample_responses(problem.dataset)
    intercept_only = project_to_coefficients(problem, _compute_initial_response_theta(problem, responses), {})
    location = next((name for name in model.predictors if name in model.response.structure.data_unit_names), None)
    if location is None or model.support != REAL_LINE:
        return intercept_only[None]
    y = responses.response.compute_midpoints(slice(None))
    columns, offset = get_design_columns(problem, location)
    column_count = columns.shape[1]
    lines = [fit_line(columns, y - offset, np.arange(len(y)))]
    if model.response.hints.modality is not Modality.UNIMODAL:  # Each outlier may make a local maximum.
        rng, retained_count = np.random.default_rng(0), (len(y) + column_count + 1) // 2
        for _ in range(_ROBUST_START_COUNT):
            rows = rng.permutation(len(y))[:column_count]
            lines.append(fit_line(columns, y - offset, rows, _CONCENTRATION_STEPS, retained_count))
    points = []
    for coefficients in lines:
        fitted = columns @ coefficients + offset
        residuals = y - fitted
        theta = _compute_initial_response_theta(problem, Dataset(Response(residuals, residuals)))
        residual_location = theta[list(model.response.params).index(location)]
        points.append(project_to_coefficients(problem, theta, {location: fitted + residual_location}))
    return np.array([points[0], intercept_only, *points[1:]])


def fit_line(columns: Floats, y: Floats, rows: Numbers, step_count: int = 1, retained_count: int = 0) -> Floats:
    """Least trimmed squares: fit these `rows`, and in each further step the `retained_count` nearest the line."""
    coefficients = np.linalg.lstsq(columns[rows], y[rows])[0]
    for _ in range(step_count - 1):
        rows = np.argsort(np.abs(y - columns @ coefficients))[:retained_count]
        coefficients = np.linalg.lstsq(columns[rows], y[rows])[0]
    return np.asarray(coefficients)


def subsample_responses(dataset: Dataset) -> Dataset:
    """Evenly spaced rows, without their covariates."""
    return replace(dataset.take(_select_subsample_rows(dataset)), covariates=None)


def _select_subsample_rows(dataset: Dataset) -> slice:
    return slice(None, None, (1 + dataset.row_count // _MAX_ROWS) | 1)  # Odd, in case the rows alternate.


def _compute_initial_response_theta(problem: Problem, responses: Dataset) -> Floats:
    marginal = Problem(problem.model.response, responses, problem.fixed)
    return np.asarray(make_feasible(marginal, compute_initial_point(marginal), marginal.structure.nonsmooth_names)[0])


def subsample_covariates(problem: Problem) -> Floats:
    """The covariates at the rows of `subsample_responses`."""
    assert problem.dataset.covariates is not None
    return problem.dataset.covariates[_select_subsample_rows(problem.dataset)]


def get_design_columns(problem: Problem, name: str) -> tuple[Floats, Floats]:
    """A predictor's orthogonal columns and its offset, at the rows of `subsample_responses`."""
    predictor = problem.model.predictors[name]
    columns = subsample_covariates(problem)[:, predictor.columns]
    return columns @ predictor.basis, columns @ predictor.shift


def project_to_coefficients(problem: Problem, response_theta: Floats, links: Mapping[str, Floats]) -> Floats:
    """The internal parameters that best fit the `links` by row, and otherwise give `response_theta` on average."""
    model = problem.model
    blocks: list[Any] = []
    for name, value, link in zip(
        model.response.params, response_theta, model.compute_links(response_theta), strict=True
    ):
        if name not in model.predictors:
            blocks.append([value])
            continue
        columns, offset = get_design_columns(problem, name)
        target = links[name] - offset if name in links else np.full(len(offset), link - offset.mean())
        blocks.append(np.linalg.lstsq(columns, target)[0])
    return np.concatenate(blocks)
