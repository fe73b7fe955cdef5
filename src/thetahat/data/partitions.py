"""Split Dask tables and arrays into delayed partitions, each of which a worker reads as an in-memory table."""

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

from thetahat.core.errors import DataError
from thetahat.data.alignment import require_equal_indexes
from thetahat.data.columns import get_column
from thetahat.data.validation import ResponseSpec


def is_dask_collection(source: Any) -> bool:
    return "dask" in sys.modules and hasattr(source, "__dask_graph__")


def has_dask_input(response_spec: ResponseSpec, data: Any) -> bool:
    return "dask" in sys.modules and any(map(is_dask_collection, (data, *response_spec.sources)))


def require_columns(data: Any, column_names: Sequence[str]) -> None:
    """Raise DataError unless `data` is a Dask DataFrame with these columns."""
    if not (is_dask_collection(data) and hasattr(data, "assign")):
        raise DataError(f"{column_names[0]!r} is taken as the name of a column, so give a Dask table as data=.")
    for name in column_names:
        get_column(dict.fromkeys(data.columns), name)


def split_partitions(
    response_spec: ResponseSpec, data: Any, covariate_names: Sequence[str] = ()
) -> tuple[ResponseSpec, list[Any]]:
    """Return a spec that refers to every source by column name, and a delayed table of those columns per partition."""
    arrays = {
        f"`{label}`": source for label, source in response_spec.row_arguments.items() if not isinstance(source, str)
    }
    names_by_id = {id(source): name for name, source in arrays.items()}
    response_spec = response_spec.map_sources(lambda source: names_by_id.get(id(source), source))
    column_names = [name for name in dict.fromkeys((*response_spec.sources, *covariate_names)) if name not in arrays]

    if not all(map(is_dask_collection, arrays.values())) or (column_names and not is_dask_collection(data)):
        raise DataError(
            "With Dask, every column must be Dask's: a name in a Dask table given as data=, or a Dask array."
        )
    if not response_spec.sources:
        raise DataError("x must be the name of a column, or a Dask array.")
    if any(array.ndim != 1 for array in arrays.values()):
        raise DataError("A Dask array must be one-dimensional. Select one column, or use fit_groups.")
    arrays = _align_chunks(arrays)

    frames = {}
    if column_names:
        require_columns(data, column_names)
        frames["data"] = data[column_names]
    for name in list(arrays):
        if hasattr(arrays[name], "to_frame"):  # A Dask Series.
            frames[name] = arrays.pop(name).to_frame(name)
    return response_spec, _build_delayed_tables(frames, arrays)


def unify_labels(series: Any) -> Any:
    """Convert a Dask Series so that a label has the same hash and sort position in every partition."""
    import dask

    from thetahat.data.labels import as_series, merge_level_orders  # Defers the import of pandas.

    if series.dtype == "bool[pyarrow]":  # pandas hashes it as objects in a partition that has a null.
        return series.astype("boolean")
    if hasattr(getattr(series.dtype, "pyarrow_dtype", None), "index_type"):  # Dask cannot sort Arrow dictionaries.
        series = series.map_partitions(
            lambda partition: as_series(partition, partition.name).set_axis(partition.index),
            meta=(series.name, "category"),
        )
    if series.dtype != "category" or series.cat.known:
        return series
    level_orders = dask.compute(*(partition.cat.categories.tolist() for partition in series.to_delayed()))
    return series.cat.set_categories(merge_level_orders(level_orders, set().union(*level_orders)))


def _align_chunks(arrays: dict[str, Any]) -> dict[str, Any]:
    """Rechunk like the first array, provided that all are Dask arrays of known length."""
    if len(arrays) < 2 or not all(hasattr(array, "chunks") and not math.isnan(array.size) for array in arrays.values()):
        return arrays
    if len({array.size for array in arrays.values()}) > 1:
        raise DataError("The Dask arrays differ in length.")
    chunks = next(iter(arrays.values())).chunks
    return {name: array.rechunk(chunks) for name, array in arrays.items()}


def _build_delayed_tables(frames: dict[str, Any], arrays: dict[str, Any]) -> list[Any]:
    """Join the corresponding partitions of Dask DataFrames and chunks of Dask arrays."""
    import dask

    partition_counts = {source.npartitions for source in (*frames.values(), *arrays.values())}
    if len(partition_counts) > 1:
        raise DataError("The Dask columns are partitioned differently. Put them in one table.")
    tables = _concatenate_columns(frames).to_delayed() if frames else [{}] * partition_counts.pop()
    if not arrays:
        return list(tables)
    chunks_by_partition = zip(*(array.to_delayed() for array in arrays.values()), strict=True)
    return [
        dask.delayed(_add_arrays)(table, dict(zip(arrays, chunks, strict=True)))
        for table, chunks in zip(tables, chunks_by_partition, strict=True)
    ]


def _concatenate_columns(frames: dict[str, Any]) -> Any:
    """Build one Dask expression. Computed separately, columns of one shuffled table could come in different orders."""
    import dask.dataframe as dd

    if len(frames) == 1:
        return next(iter(frames.values()))
    concatenate = functools.partial(_concatenate_partitions, list(frames))
    meta = concatenate(*(frame._meta.reset_index(drop=True) for frame in frames.values()))
    return dd.map_partitions(concatenate, *frames.values(), meta=meta, enforce_metadata=False, align_dataframes=False)


def _concatenate_partitions(labels: list[str], *partitions: Any) -> Any:
    import pandas as pd

    require_equal_indexes(dict(zip(labels, partitions, strict=True)))
    return pd.concat([partition.reset_index(drop=True) for partition in partitions], axis=1)


def _add_arrays(table: Any, arrays: dict[str, Any]) -> dict[str, Any]:
    return dict(table.items()) | arrays
