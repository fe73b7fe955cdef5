"""A regression model for given design columns, in coordinates that suit the solver."""

from collections.abc import Mapping
from typing import Any

from thetahat.core.arrays import Floats
from thetahat.core.errors import ModelError
from thetahat.data import support_checks
from thetahat.data.dataset import Dataset
from thetahat.data.design.predictors import build_predictor
from thetahat.estimation.initialization.regression_starts import subsample_responses
from thetahat.estimation.problem import Problem
from thetahat.models.model import Model
from thetahat.models.regression_model import build_regression_model


def require_smooth_predictors(response: Model, names: list[str]) -> None:
    """Raise unless the likelihood is compiled, and differentiable in each of these parameters."""
    response.require_compiled("Formulas need")
    for name in names:
        if name in response.integer_names:
            raise ModelError(f"{name} is a whole number, and so cannot have a formula.")
        if name in response.structure.nonsmooth_names or response.support_constraints:
            raise ModelError(
                f"The estimate of {name} in {response.name} is set by single rows, so it cannot have a formula."
            )


def specify_regression(
    response: Model,
    formulas: Any,
    column_names: Mapping[str, list[str]],
    r_factor: Floats,
    dataset: Dataset,
    fixed: Mapping[str, float],
) -> Model:
    """`column_names` are those of each formula's design columns, and `r_factor` is the R of their QR factorisation."""
    support_checks.require_in_support(dataset, response, fixed)
    predictors = {}
    first_column = 0
    for name, names in column_names.items():
        unit = 1.0
        if name in response.structure.data_unit_names:
            unit = Problem(response, subsample_responses(dataset), {}).summary_statistics.robust_scale
        columns = slice(first_column, first_column + len(names) + formulas.has_offset(name))
        predictors[name] = build_predictor(r_factor, columns, names, fixed, unit)
        first_column = columns.stop
    return build_regression_model(response, predictors, formulas)
