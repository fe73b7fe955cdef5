"""Coresets: small weighted subsamples that approximate a large dataset.

A coreset preserves the total weight of each censoring type, and contains the extreme rows of each.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from thetahat.core.arrays import Numbers
from thetahat.data.dataset import Dataset
from thetahat.data.input_rows import InputRows
from thetahat.data.response import Response

CORESET_ROW_COUNT = 2000


def build_coreset(dataset: Dataset, row_count: int, tail_row_count: int = 0) -> Dataset:
    """Select about `row_count` rows of each censoring type. Each takes the weight of the skipped rows that follow it.

    The `tail_row_count` smallest and largest values are selected too, and keep their own weights.
    """
    row_weights = np.ones(dataset.row_count) if dataset.weights is None else dataset.weights
    selected_rows = []
    selected_weights = []
    for rows in _split_by_censoring_type(dataset):
        weights = row_weights[rows]
        # Spacing by cumulative weight keeps a coreset of coresets unbiased.
        cumulative_weights = weights.cumsum()
        targets = np.linspace(0, cumulative_weights[-1], row_count, endpoint=False)
        spaced_indices = np.searchsorted(cumulative_weights, targets, "right")
        extreme_indices = _find_extreme_indices(dataset, rows, tail_row_count)
        # With its successor selected, an extreme row takes no other row's weight.
        successor_indices = [min(index + 1, len(rows) - 1) for index in extreme_indices]
        indices = np.unique([*spaced_indices, *extreme_indices, *successor_indices])
        selected_rows.append(rows[indices])
        selected_weights.append(np.add.reduceat(weights, indices))
    coreset = dataset.take(np.concatenate(selected_rows))
    return replace(coreset.with_input_indices(None), weights=np.concatenate(selected_weights))


def merge_coresets(coresets: Sequence[Dataset], tail_row_count: int) -> Dataset | None:
    """Build one coreset from several, or return None if there are none. Empty ones still count their dropped rows."""
    if not coresets:
        return None
    input_rows = InputRows(dropped_count=sum(coreset.input_rows.dropped_count for coreset in coresets))
    nonempty_coresets = [coreset for coreset in coresets if coreset.row_count]
    if not nonempty_coresets:
        return replace(coresets[0], input_rows=input_rows)
    merged = build_coreset(_concatenate_datasets(nonempty_coresets), CORESET_ROW_COUNT, tail_row_count)
    return replace(merged, response=merged.response.with_extent(), input_rows=input_rows)


def _split_by_censoring_type(dataset: Dataset) -> list[Numbers]:
    """Return the row indices of each censoring type that occurs."""
    lower, upper = dataset.response.lower, dataset.response.upper
    if upper is lower:
        return [np.arange(len(lower))]
    # 0 is exact, 1 interval-censored, 2 left-censored, 3 right-censored and 4 unbounded on both sides.
    type_codes = np.where(lower == upper, 0, 1 + np.isinf(lower) + 2 * np.isinf(upper))
    rows_by_type = [np.flatnonzero(type_codes == code) for code in range(5)]
    return [rows for rows in rows_by_type if len(rows)]


def _find_extreme_indices(dataset: Dataset, rows: Numbers, tail_row_count: int) -> list[int]:
    """Return the indices into `rows` of each column's minimum and maximum, and of both tails of the response."""
    lower, upper = dataset.response.lower, dataset.response.upper
    columns = [lower] if upper is lower else [lower[rows], upper[rows]]
    if dataset.covariates is not None:  # The maximum of an indicator column keeps a rare level in the coreset.
        columns += list(dataset.covariates[rows].T)
    columns += [values[rows] for values in dataset.columns.values()]
    indices = sorted({int(index) for column in columns for index in (column.argmin(), column.argmax())})
    if tail_row_count:
        tail_boundaries = [min(tail_row_count, len(rows) - 1), max(len(rows) - tail_row_count, 0)]
        order = np.argpartition(dataset.response.compute_midpoints(rows), tail_boundaries)
        indices += [*order[:tail_row_count], *order[-tail_row_count:]]
    return indices


def _concatenate_datasets(datasets: Sequence[Dataset]) -> Dataset:
    responses = [dataset.response for dataset in datasets]
    lower = _concatenate_field(responses, "lower").astype(np.float64)
    upper = _concatenate_field(responses, "upper")
    response = Response(
        lower,
        lower if (lower == upper).all() else upper,
        truncation_lower=_concatenate_field(responses, "truncation_lower"),
        truncation_upper=_concatenate_field(responses, "truncation_upper"),
        is_truncated=responses[0].is_truncated,
        trials=_concatenate_field(responses, "trials"),
    )
    columns = {name: np.concatenate([dataset.columns[name] for dataset in datasets]) for name in datasets[0].columns}
    weights, covariates = _concatenate_field(datasets, "weights"), _concatenate_field(datasets, "covariates")
    return Dataset(response, weights, covariates, columns=columns)


def _concatenate_field(records: Sequence[Any], name: str) -> Any:
    """Concatenate a field that has a value for each row. Any other field is the same in all `records`."""
    values = [getattr(record, name) for record in records]
    return np.concatenate(values) if isinstance(values[0], np.ndarray) else values[0]
