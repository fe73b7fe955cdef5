"""Fitting the groups of a Dask table: shuffle, so that each group lies in one partition, and fit each partition."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import dask

from thetahat.api.call_context import CallContext
from thetahat.api.float_warnings import suppress_float_warnings
from thetahat.api.grouping.common_design import CovariateScan, scan_covariates
from thetahat.api.grouping.fitter import GroupFitter
from thetahat.core.errors import DataError
from thetahat.data import partitions
from thetahat.data.validation import ResponseSpec

if TYPE_CHECKING:
    from thetahat.data.design.formulas import Formulas

_SORT_COLUMN = "_sort_key_"


class PartitionedGroups:
    """The columns of a Dask table that `fit_groups` needs. The arguments are those of that function."""

    def __init__(self, response_spec: ResponseSpec, data: Any, by: Any, covariate_names: Sequence[str]) -> None:
        key_names = list(by) if isinstance(by, list | tuple) else [by]
        sources = [*key_names, *response_spec.sources, *covariate_names]
        if not key_names or not all(isinstance(source, str) for source in sources):
            raise DataError("With Dask, fit_groups takes a Dask table as data=, and names of its columns for all else.")
        column_names = list(dict.fromkeys(sources))
        partitions.require_columns(data, column_names)
        data = data[column_names]
        for name in dict.fromkeys([*key_names, *covariate_names]):
            if (unified := partitions.unify_labels(column := data[name])) is not column:
                data = data.assign(**{name: unified})
        self._response_spec = response_spec
        self._data = data
        self._key_names = key_names

    def scan_covariates(self, design: "Formulas") -> Sequence[CovariateScan | None]:
        scan = functools.partial(_scan_partition, design=design, response_spec=self._response_spec, by=self._key_names)
        return list(dask.compute(*map(dask.delayed(scan), self._data.to_delayed())))

    def fit(self, fitter: GroupFitter) -> Any:
        """The results as a Dask table, sorted by key."""
        key_names, column_types = self._key_names, fitter.column_types
        empty_result = self._data._meta[key_names].assign(**dict.fromkeys(column_types, 0)).astype(column_types)
        fit_partition = functools.partial(
            _fit_partition, fitter=fitter, response_spec=self._response_spec, by=key_names, empty_result=empty_result
        )
        results = self._data.shuffle(key_names, ignore_index=True).map_partitions(fit_partition, meta=empty_result)
        return _sort_by_keys(results.persist(), key_names)  # Sorting reads the results twice, so they are persisted.


@suppress_float_warnings
def _scan_partition(
    partition: Any, design: "Formulas", response_spec: ResponseSpec, by: list[str]
) -> CovariateScan | None:
    return scan_covariates(partition, design, response_spec, by) if len(partition) else None


@suppress_float_warnings
def _fit_partition(
    partition: Any, fitter: GroupFitter, response_spec: ResponseSpec, by: list[str], empty_result: Any
) -> Any:
    if not len(partition):
        return empty_result
    columns = fitter.fit_by_keys(response_spec, partition, by)
    return CallContext(partition).build_table(columns).astype({"status": "string"})


def _sort_by_keys(results: Any, key_names: list[str]) -> Any:
    """Sort a Dask table by its keys, with missing values last.

    Dask partitions the rows by the first key, where it fails on missing strings and ignores the order of categories.
    So missing keys are sorted separately, and categories are sorted by their codes.
    """
    import dask.dataframe as dd  # Not needed to reject Dask arrays.

    first_key = results[key_names[0]]
    missing_mask = first_key.isna()
    results = results.assign(**{_SORT_COLUMN: first_key.cat.codes if first_key.dtype == "category" else first_key})
    if missing_mask.any().compute():
        parts = [results[~missing_mask], results[missing_mask].repartition(npartitions=1)]
    else:
        parts = [results]
    sorted_results = dd.concat([part.sort_values([_SORT_COLUMN, *key_names[1:]]) for part in parts])
    return sorted_results.drop(columns=_SORT_COLUMN).reset_index(drop=True)
