"""The coefficients of the whole table, which give each result column one meaning in all groups.

A group is fitted with the factor levels that it has, as `fit` would fit it. If it lacks a reference level, some of its
coefficients have the same names as the whole table's but are other contrasts, and must not be reported under them.
"""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from thetahat.api.grouping.design import CovariateTable, GroupDesign
from thetahat.api.grouping.fitter import read_keyed_rows, read_marked_rows
from thetahat.api.parameter_values import validate_coefficients
from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import DataError, ModelError
from thetahat.core.messages import Argument
from thetahat.data.dataset import Dataset
from thetahat.data.design import predictors
from thetahat.data.response import Response
from thetahat.data.validation import ResponseSpec
from thetahat.estimation import regression_builder
from thetahat.estimation.batch.batch_problem import SpecifyModel
from thetahat.models.model import Model

if TYPE_CHECKING:
    from thetahat.data.design.formulas import FactorLevels, Formulas

_RECODING_TOLERANCE = 0.01  # The entries of a change of treatment coding are 0, 1 and -1.

CovariateScan = dict[str, "FactorLevels"]  # The levels of each categorical factor in one partition, or in a table.


def scan_covariates(data: Any, design: "Formulas", response_spec: ResponseSpec, by: Any) -> CovariateScan | None:
    """Scan the rows that could be fitted and reported. Returns None if there are none. `by` is None with `axis`."""
    complete_spec = response_spec._replace(missing="drop")
    if by is None or response_spec.missing != "drop":
        dataset = read_marked_rows(complete_spec, data, design)
    else:  # Rows with no key are dropped too.
        keys, dataset, group_indices = read_keyed_rows(complete_spec, data, by, design)
        dataset = _record_input_indices(dataset).take(~keys.missing_mask[group_indices])
    if not dataset.row_count:
        return None
    table, _ = design.read_covariates(data)
    _require_operand_types(design, table)
    return design.find_levels(table, dataset)


def _require_operand_types(design: "Formulas", table: CovariateTable) -> None:
    """Arithmetic on text is an error in the call, and not in a group. On NaN, no transform computes its constants."""
    nan_row = {name: np.array([np.nan]) for name, column in table.items() if isinstance(column, np.ndarray)}
    labels_row = {
        name: column._replace(codes=column.codes[:1]) for name, column in table.items() if name not in nan_row
    }
    for factor in design.factors:
        if not factor.may_be_categorical:
            factor.evaluate_without_recoding(nan_row | labels_row, None)


def _record_input_indices(dataset: Dataset) -> Dataset:
    """The dataset with explicit input indices, so that its subsets can be matched with rows of the input."""
    if dataset.input_rows.indices is not None:
        return dataset
    return dataset.with_input_indices(np.arange(dataset.row_count))


class CommonDesign(GroupDesign):
    """The formulas with the factor levels of all groups together. This records those levels in `formulas`.

    Args:
        fixed_coefficients: By name, as they were given.
        scan: Finds the levels in each partition of the table.
        at: The value of each covariate at which quantiles are reported, or None if none are.
    """

    formulas: "Formulas"

    def __init__(
        self,
        response: Model,
        fixed_values: Mapping[str, float],
        fixed_coefficients: Mapping[str, Any],
        formulas: "Formulas",
        scan: Callable[["Formulas"], Sequence[CovariateScan | None]],
        at: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(response, fixed_values)
        self._unfitted_formulas = copy.deepcopy(formulas)
        scans = [levels for levels in scan(formulas) if levels is not None]
        if not scans:
            raise DataError("No rows are left to fit: each is missing or has weight 0.")
        formulas.record_levels(scans)
        self.formulas = formulas
        self._categorical_factors = [factor for factor in formulas.factors if factor.text in formulas.state]
        self._coefficient_names = formulas.list_coefficient_names()
        self._fixed_coefficients = validate_coefficients(self._coefficient_names, fixed_coefficients, "fixed")
        self.parameter_names = [
            name for parameter in self.parameter_names for name in self._coefficient_names.get(parameter, [parameter])
        ]
        self.fixed_names |= self._fixed_coefficients.keys()
        self._prediction_table = {} if at is None else self._read_prediction_row(at)

    def _read_prediction_row(self, at: Mapping[str, Any]) -> CovariateTable:
        """Raise for values at which no group could have a distribution."""
        if missing_names := [name for name in self.formulas.columns if name not in at]:
            raise ModelError(
                f"The quantiles depend on {', '.join(missing_names)}. Give values, as in ",
                Argument("at", {missing_names[0]: ...}),
                ".",
            )
        if any(np.ndim(value) for value in at.values()):
            raise DataError("In fit_groups, ", Argument("at"), " gives one value for each covariate.")
        table, is_missing = self.formulas.read_covariates({name: [value] for name, value in at.items()})
        if np.any(is_missing):
            raise DataError("Values in ", Argument("at"), " are missing.")
        for factor in self.formulas.factors:
            if not factor.has_stateful_transform:
                value = factor.evaluate(table, None, is_fitted=True)  # Rejects an unknown level.
                if factor not in self._categorical_factors and not np.isfinite(value).all():
                    raise DataError(f"{factor.text} is infinite or undefined at the values in ", Argument("at"), ".")
        return table

    def read_rows(self, dataset: Dataset, data: Any) -> tuple[Dataset, CovariateTable]:
        return _record_input_indices(dataset), self.formulas.read_covariates(data)[0]

    def classify_groups(self, rows: Dataset, table: CovariateTable) -> Numbers:
        """Groups share their columns if they have the same levels, and no transform takes constants from their rows."""
        assert rows.group_offsets is not None
        groups = np.arange(len(rows.group_offsets) - 1)
        if any(factor.has_stateful_transform for factor in self.formulas.factors):
            return groups
        labels = np.zeros(len(groups), int)
        row_groups = groups.repeat(np.diff(rows.group_offsets))
        for codes, _ in self.formulas.evaluate_categorical_factors(table, rows).values():
            has_level = np.zeros((len(groups), codes.max() + 1), bool)
            has_level[row_groups, codes] = True
            patterns = np.column_stack([labels, np.packbits(has_level, axis=1)])
            labels = np.unique(patterns, return_inverse=True, axis=0)[1].ravel()
        return labels

    def attach_covariates(self, rows: Dataset, table: CovariateTable) -> SpecifyModel:
        formulas = copy.deepcopy(self._unfitted_formulas)
        rows.covariates, names = formulas.build_design_matrix(table, rows, is_fitted=False)
        if self._fixed_coefficients.keys() - {name for formula_names in names.values() for name in formula_names}:
            raise DataError("A fixed coefficient belongs to a level that the group lacks.")
        fixed = {**self.fixed_values, **self._fixed_coefficients}

        def specify_model(dataset: Dataset) -> Model:
            assert dataset.covariates is not None
            r_factor = predictors.compute_r_factor(dataset.covariates, dataset.weights)
            return regression_builder.specify_regression(self.response, formulas, names, r_factor, dataset, fixed)

        return specify_model

    def match_parameters(self, model: Model, rows: Dataset, table: CovariateTable) -> dict[str, str]:
        matches = super().match_parameters(model, rows, table)
        # The state lists the levels of each categorical factor, with its reference level first.
        common_levels = {factor.text: self.formulas.state[factor.text] for factor in self._categorical_factors}
        has_same_references = all(model.formulas.state[text][0] == levels[0] for text, levels in common_levels.items())
        if has_same_references and matches.keys() <= set(self.parameter_names):  # A level 2.0 may be named 2.
            return matches

        assert rows.covariates is not None
        recoded_formulas = copy.deepcopy(model.formulas)
        recoded_formulas.state.update(common_levels)
        common_matrix, _ = recoded_formulas.build_design_matrix(table, rows)
        matches = {name: name for name in matches if name in self.response.parameter_map.names}
        first_column = 0
        for parameter, common_names in self._coefficient_names.items():
            predictor = model.predictors[parameter]
            group_block = rows.covariates[:, predictor.columns][:, : len(predictor.names)]  # Without any offset.
            common_block = common_matrix[:, first_column:][:, : len(common_names)]
            for index, common_index in _match_columns(group_block, common_block).items():
                matches[predictor.names[index]] = common_names[common_index]
            first_column += len(common_names) + self.formulas.has_offset(parameter)
        if any(matches.get(name) != name for name in self._fixed_coefficients):
            raise DataError("A fixed coefficient depends on a reference level that the group lacks.")
        return matches

    def build_prediction_covariates(self, model: Model) -> Floats:
        placeholder = Dataset(Response(np.zeros(1), np.zeros(1)))
        return np.asarray(model.formulas.build_design_matrix(self._prediction_table, placeholder)[0][0])


def _match_columns(group_matrix: Floats, common_matrix: Floats) -> dict[int, int]:
    """The index of the equal common coefficient, for each of the group's coefficients that has one.

    The two matrices span the same space. If common_matrix = group_matrix @ A, the group's coefficients are A times the
    common ones, so coefficient j equals common coefficient k if row j of A is the unit vector k.
    """
    scales = np.abs(group_matrix).max(axis=0)
    scales[scales == 0] = 1
    recoding = np.linalg.lstsq(group_matrix / scales, common_matrix)[0] / scales[:, None]
    is_nonzero = np.abs(recoding) > _RECODING_TOLERANCE
    is_unit_entry = (np.abs(recoding - 1) <= _RECODING_TOLERANCE) & (is_nonzero.sum(axis=1, keepdims=True) == 1)
    return {int(row): int(column) for row, column in np.argwhere(is_unit_entry)}
