"""Starts in which some rows of a regression are close to a limiting model, as when one level has no excess zeros.

The likelihood hardly depends on the link of such rows, so each set of them may have its own maximum or supremum.
"""

from collections.abc import Iterator

import numpy as np

from thetahat.core.arrays import Floats, Numbers
from thetahat.estimation.initialization.regression_starts import get_design_columns, subsample_covariates
from thetahat.estimation.problem import Problem

_SATURATION_STEP = 6.0  # In the link: a factor of 400.
_MAX_DEVIATION = 2.0  # The other rows are brought this close to their initial link, where it has an effect.


def propose_saturated_points(problem: Problem, theta: Floats, initial_theta: Floats) -> Iterator[Floats]:
    """For each predictor that has a limit, and each of its columns, `theta` with the high or the low rows saturated."""
    model = problem.model
    bounds = {name: bound for _, limit in model.response.list_boundary_limits() for name, bound in limit.items()}
    for name, predictor in model.predictors.items():
        if name not in bounds or not predictor.internal_names:
            continue
        direction = 1 if bounds[name] == model.response.params[name].upper else -1
        indices = [problem.get_index(internal_name) for internal_name in predictor.internal_names]
        columns, offset = get_design_columns(problem, name)
        initial_link = np.mean(columns @ initial_theta[indices] + offset)
        deviations = np.clip(columns @ theta[indices] + offset - initial_link, -_MAX_DEVIATION, _MAX_DEVIATION)
        projection = np.linalg.pinv(columns)
        for is_saturated in _list_row_subsets(subsample_covariates(problem)[:, predictor.columns]):
            point = theta.copy()
            links = initial_link + np.where(is_saturated, direction * _SATURATION_STEP, deviations)
            point[indices] = projection @ (links - offset)
            yield point


def _list_row_subsets(covariates: Floats) -> Iterator[Numbers]:
    """Each side of each column's mean, which for an indicator is a level and its complement, and then no row."""
    for column in covariates.T:
        if np.ptp(column):
            yield from (column > column.mean(), column <= column.mean())
    yield np.zeros(len(covariates), bool)
