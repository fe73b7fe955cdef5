"""Splitting an in-memory table into groups, and arranging their fits as the columns of a result table."""

import contextlib
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from thetahat.api.call_context import EncodedColumn
from thetahat.api.grouping.design import CovariateTable, GroupDesign
from thetahat.api.problem_builder import read_covariates
from thetahat.core.arrays import Floats, Numbers
from thetahat.core.errors import DataError, ModelError
from thetahat.core.messages import Argument
from thetahat.data import array_scans
from thetahat.data.dataset import Dataset
from thetahat.data.group_keys import GroupKeys
from thetahat.data.validation import ResponseSpec
from thetahat.estimation.batch import batch_fit, group_blocks, group_validity
from thetahat.estimation.batch.batch_problem import Batch
from thetahat.estimation.solution import INVALID, STATUSES, Solutions
from thetahat.inference.quantities import targets

if TYPE_CHECKING:
    from thetahat.data.design.formulas import Formulas

_MAX_REPORTED_SIZE = 2**62  # The total weight of an invalid group may not fit in an int64.


class _GroupResults(NamedTuple):
    """Arrays with an entry for each group."""

    sizes: Floats
    float_columns: dict[str, Floats]  # The result columns between `n` and `status`.
    status_codes: Numbers  # Indices into STATUSES.


class GroupFitter:
    """Fits each group as `fit` would.

    Args:
        probabilities: Those of the quantile columns.
        trials: The number of trials for the quantiles, if it is not that of the rows.

    Attributes:
        column_types: The name and the type of each result column after the keys.
    """

    def __init__(self, design: GroupDesign, probabilities: list[float], trials: float | None = None) -> None:
        self._design = design
        self._trials = trials
        quantile_names = [f"quantile_{probability:.10g}" for probability in probabilities]
        self._probabilities = dict(zip(quantile_names, probabilities, strict=True))
        estimate_names = []
        for name in design.parameter_names:
            estimate_names += [name] if name in design.fixed_names else [name, f"{name}_se"]
        size_name = "N" if "n" in estimate_names else "n"
        self._float_names = [*estimate_names, *quantile_names, "loglik", "aic"]
        self._column_names = [size_name, *self._float_names, "status"]
        self.column_types = {size_name: "int64", **dict.fromkeys(self._float_names, "float64"), "status": "string"}

    def fit_by_keys(self, response_spec: ResponseSpec, data: Any, by: Any) -> dict[Any, Any]:
        """The result columns, for the groups that the argument `by` defines."""
        keys, dataset, group_indices = read_keyed_rows(response_spec, data, by, self._design.formulas)
        self._require_unique_columns(keys.columns)
        results = self._fit_groups(dataset, data, *array_scans.sort_by_group(group_indices, keys.group_count))
        reported_groups = np.flatnonzero(~keys.missing_mask) if response_spec.missing == "drop" else slice(None)
        key_columns = {name: column[reported_groups] for name, column in keys.select_distinct_keys().items()}
        return key_columns | self._build_columns(results, reported_groups)

    def fit_equal_sizes(self, response_spec: ResponseSpec, data: Any, labels: Any, group_size: int) -> dict[Any, Any]:
        """The result columns, for consecutive groups of `group_size` input rows, one for each of `labels`."""
        self._require_unique_columns(["group"])
        dataset = read_marked_rows(response_spec, data, self._design.formulas)
        group_offsets = np.arange(len(labels) + 1) * group_size
        if dataset.input_rows.indices is not None:
            group_offsets = np.searchsorted(dataset.input_rows.indices, group_offsets)
        results = self._fit_groups(dataset, data, None, group_offsets)
        return {"group": labels} | self._build_columns(results, slice(None))

    def _fit_groups(
        self, dataset: Dataset, data: Any, row_order: Numbers | None, group_offsets: Numbers
    ) -> _GroupResults:
        """The last two arguments are those of `map_group_blocks`. A group is invalid unless a result is stored."""
        design, group_count = self._design, len(group_offsets) - 1
        trials = self._get_quantile_trials(dataset)
        dataset, table = design.read_rows(dataset, data)
        float_columns = {name: np.full(group_count, math.nan) for name in self._float_names}
        results = _GroupResults(np.empty(group_count), float_columns, np.full(group_count, INVALID, np.int8))

        def fit_block(groups: Numbers, rows: Dataset, report_progress: batch_fit.ReportProgress) -> None:
            results.sizes[groups] = rows.group_sizes
            groups, rows = group_validity.select_supported_groups(groups, rows, design.response, design.fixed_values)
            if len(groups):
                for members in group_blocks.split_by_label(groups, rows, design.classify_groups(rows, table)):
                    self._fit_batch(*members, table, trials, results, report_progress)

        group_blocks.map_group_blocks(fit_block, dataset, row_order, group_offsets)
        return results

    def _get_quantile_trials(self, dataset: Dataset) -> float:
        if self._trials is not None:
            return self._trials
        trials_name = self._design.response.trials_name
        if trials_name and self._probabilities and not isinstance(dataset.response.trials, float):
            raise ModelError(
                f"The {trials_name} differ from row to row, so a group has no single quantile. Give their number,"
                " as in ",
                Argument("at", {trials_name: 10}),
                ".",
            )
        return dataset.response.max_trials or math.inf

    def _fit_batch(
        self,
        groups: Numbers,
        rows: Dataset,
        table: CovariateTable,
        trials: float,
        results: _GroupResults,
        report_progress: batch_fit.ReportProgress,
    ) -> None:
        """Fit groups that have the same parameters, and store their results."""
        design = self._design
        try:
            specify_model = design.attach_covariates(rows, table)
            groups, rows = group_validity.select_valid_groups(groups, rows)
            if not len(groups):
                return
            rows.input_rows = rows.input_rows._replace(invalid_mask=None)
            model = specify_model(rows)
            column_names = design.match_parameters(model, rows, table)
        except batch_fit.FIT_ERRORS as error:  # Each of these groups has the same fault, such as a single level.
            results.status_codes[groups] = batch_fit.get_error_status(error)
            return
        batch = Batch(model, rows, design.fixed_values, specify_model)
        solutions = batch_fit.fit_batch(batch, report_progress=report_progress)

        values = {"loglik": solutions.loglik, "aic": 2 * len(batch.free_names) - 2 * solutions.loglik}
        for name, estimates, errors in zip(model.parameter_map.names, solutions.params.T, solutions.se.T, strict=True):
            if column_name := column_names.get(name):
                values[column_name] = estimates
                if column_name not in design.fixed_names:
                    values[f"{column_name}_se"] = errors
        for name, probability in self._probabilities.items():
            with contextlib.suppress(DataError):  # These groups lack the level, or their spline ends before it.
                covariates = design.build_prediction_covariates(model)
                values[name] = _compute_quantiles(solutions, probability, trials, covariates)
        for name, column in values.items():
            results.float_columns[name][groups] = column
        results.status_codes[groups] = solutions.status

    def _require_unique_columns(self, key_names: Iterable[Any]) -> None:
        names = [*key_names, *self._column_names]
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise DataError(
                f"The result would have two columns called {duplicates[0]!r}. Rename the key or the parameter."
            )

    def _build_columns(self, results: _GroupResults, reported_groups: Any) -> dict[str, Any]:
        sizes = np.nan_to_num(results.sizes, posinf=0).clip(0, _MAX_REPORTED_SIZE).astype(np.int64)
        columns = [
            sizes[reported_groups],
            *(column[reported_groups] for column in results.float_columns.values()),
            EncodedColumn(results.status_codes[reported_groups], STATUSES),
        ]
        return dict(zip(self._column_names, columns, strict=True))


def _compute_quantiles(solutions: Solutions, probability: float, trials: float, covariates: Floats | None) -> Floats:
    """One quantile of each group's fitted distribution at one row of `covariates`, or NaN if it has none."""
    quantiles = np.full(len(solutions.loglik), math.nan)
    log_odds = math.log(probability / (1 - probability))
    for group_indices, model, theta in solutions.list_fitted_models():
        response_theta = model.compute_response_parameters(theta, covariates)
        quantiles[group_indices] = targets.compute_quantiles(model.response, trials, response_theta, log_odds)
    return quantiles


def read_marked_rows(response_spec: ResponseSpec, data: Any, formulas: "Formulas | None") -> Dataset:
    """The responses. Their invalid rows are marked, and raise no error."""
    _, missing_mask = read_covariates(response_spec, data, formulas) if formulas else ({}, False)
    return response_spec.read_rows(data, missing_mask, mark_invalid=True)


def read_keyed_rows(
    response_spec: ResponseSpec, data: Any, by: Any, formulas: "Formulas | None"
) -> tuple[GroupKeys, Dataset, Numbers]:
    """The keys, the marked responses, and the group index of each of those rows."""
    keys = GroupKeys.from_columns(by, data)
    response_spec.require_aligned(data, {f"the key {name!r}": values for name, values in keys.columns.items()})
    dataset = read_marked_rows(response_spec, data, formulas)
    if len(keys.codes) != dataset.input_row_count:
        raise DataError(f"by has {len(keys.codes):,} values, but the sample has {dataset.input_row_count:,}.")
    return keys, dataset, keys.codes if dataset.input_rows.indices is None else keys.codes[dataset.input_rows.indices]
