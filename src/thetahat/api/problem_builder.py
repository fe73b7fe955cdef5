"""Building the model, the dataset and the fixed values from the arguments of a public function."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from thetahat.api.arguments import validate_mapping
from thetahat.api.parameter_values import (
    parse_fixed,
    require_parameter_names,
    split_coefficients,
    validate_coefficients,
)
from thetahat.core.errors import DataError, ModelError
from thetahat.data import partitions
from thetahat.data.dataset import Dataset
from thetahat.data.design import predictors
from thetahat.data.validation import ResponseSpec
from thetahat.estimation import regression_builder
from thetahat.models.model import Model
from thetahat.models.weight_formulas import complete_weight_formulas

if TYPE_CHECKING:
    from thetahat.data.design.formulas import Formulas


class ProblemInputs(NamedTuple):
    """The arguments of `pipeline.fit_model`, except the starting values."""

    model: Model
    dataset: Dataset
    fixed_values: dict[str, float]


def build_problem_inputs(
    model: Model,
    response_spec: ResponseSpec,
    data: Any,
    fixed: Any,
    formulas: Any,
    start_names: Collection[str] = (),
    dataset: Dataset | None = None,
) -> ProblemInputs:
    """Validate `fixed` and `formulas`, and read the data. With formulas, the model becomes a regression.

    Args:
        model: The model of the response, without covariates.
        response_spec: Its `trials` are taken from `fixed`.
        start_names: The parameters that have a starting value.
        dataset: The responses, if the caller has already read them. It is not modified, and its arrays are not copied.
            Dask data are read again, because their coreset and sufficient statistics depend on the model.
    """
    if dataset is not None and dataset.response.trials is not None and not model.trials_name:
        dataset = dataset.without_trials()
    if has_formulas(formulas):
        return _build_regression_inputs(model, response_spec, data, validate_mapping(fixed, "fixed"), formulas, dataset)
    trials, fixed_values = parse_fixed(model, fixed, start_names)
    if trials is not None:
        response_spec = response_spec._replace(trials=trials)
    if partitions.has_dask_input(response_spec, data):
        from thetahat.estimation import partitioned  # Loads Dask.

        dataset = partitioned.read_partitions(response_spec, data, model, fixed_values)
    elif dataset is None:
        dataset = response_spec.read_dataset(data)
    return ProblemInputs(model, dataset, fixed_values)


def has_formulas(formulas: Any) -> bool:
    return formulas is not None and formulas != {}


def read_responses(response_spec: ResponseSpec, data: Any, design: "Formulas | None") -> Dataset:
    """Read responses that several models can share. A row is also missing if a covariate of `design` is."""
    if partitions.has_dask_input(response_spec, data):
        from thetahat.estimation import partitioned  # Loads Dask.

        return partitioned.read_partitioned_responses(response_spec, data, design)
    _, missing_mask = read_covariates(response_spec, data, design) if design else ({}, False)
    return response_spec.read_dataset(data, missing_mask).copy_if_borrowed()


def read_covariates(response_spec: ResponseSpec, data: Any, design: "Formulas") -> tuple[dict[str, Any], Any]:
    """The columns that `design` names, checked for alignment with the response, and a mask of rows that lack one."""
    response_spec.require_aligned(data, {f"the covariate {name!r}": name for name in design.columns})
    return design.read_covariates(data)


def parse_formulas(formulas: Any, data: Any) -> "Formulas":
    """Parse the `formulas` argument, with the checks that do not depend on the model."""
    from thetahat.data.design.formulas import Formulas  # Loads Formulaic.

    _require_formula_mapping(formulas)
    design = Formulas(formulas, data=data)
    if design.columns and data is None:
        raise DataError(f"The formulas name {design.columns[0]!r}, so give its table as data=.")
    return design


def parse_model_formulas(response_model: Model, formulas: Any, fixed: Mapping[str, Any], data: Any) -> "Formulas":
    """Check that the model's parameters can have these formulas, and parse them in the order of the parameters."""
    _require_formula_mapping(formulas)
    formulas = complete_weight_formulas(response_model, formulas, fixed)
    require_parameter_names(response_model, formulas, "formulas")
    regression_builder.require_smooth_predictors(response_model, list(formulas))
    if conflicting_names := formulas.keys() & fixed.keys():
        raise ModelError(f"{min(conflicting_names)} cannot both be fixed and have a formula.")
    return parse_formulas({name: formulas[name] for name in response_model.params if name in formulas}, data)


def _require_formula_mapping(formulas: Any) -> None:
    if not isinstance(formulas, Mapping):
        raise ModelError("formulas must be a dict from parameter names to formulas, as in {'scale': 'age'}.")


def _build_regression_inputs(
    response_model: Model,
    response_spec: ResponseSpec,
    data: Any,
    fixed: Mapping[str, Any],
    formulas: Any,
    responses: Dataset | None,
) -> ProblemInputs:
    design = parse_model_formulas(response_model, formulas, fixed, data)
    fixed_params, fixed_coefficients = split_coefficients(fixed)
    trials, fixed_values = parse_fixed(response_model, fixed_params, allow_boundary=False)
    if trials is not None:
        response_spec = response_spec._replace(trials=trials)
    if partitions.has_dask_input(response_spec, data):
        from thetahat.estimation import partitioned  # Loads Dask.

        dataset, coefficient_names, r_factor = partitioned.read_partitions_with_covariates(
            response_spec, data, response_model, fixed_values, design
        )
    else:
        if responses is None:
            covariate_table, missing_mask = read_covariates(response_spec, data, design)
            dataset = response_spec.read_dataset(data, missing_mask).copy_if_borrowed()
        else:
            covariate_table, _ = design.read_covariates(data)
            dataset = replace(responses)
        dataset.covariates, coefficient_names = design.build_design_matrix(covariate_table, dataset, is_fitted=False)
        r_factor = predictors.compute_r_factor(dataset.covariates, dataset.weights)
    fixed_coefficients = validate_coefficients(coefficient_names, fixed_coefficients, "fixed")
    model = regression_builder.specify_regression(
        response_model, design, coefficient_names, r_factor, dataset, fixed_values | fixed_coefficients
    )
    return ProblemInputs(model, dataset, fixed_values)
