"""The rows or the columns of two-dimensional arrays as groups."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from thetahat.core.errors import DataError
from thetahat.data.alignment import require_aligned_rows
from thetahat.data.columns import get_column
from thetahat.data.validation import ResponseSpec


class ArrayGroups(NamedTuple):
    """Samples of equal size, concatenated."""

    response_spec: ResponseSpec
    covariates: dict[str, Any] | None
    labels: Any  # One for each sample.
    group_size: int


def flatten_samples(response_spec: ResponseSpec, data: Any, covariate_names: Sequence[str], axis: Any) -> ArrayGroups:
    """The observations run along `axis`. A covariate has the shape of the samples, or a value for each observation."""
    response_spec.require_aligned(None)
    try:
        shape = np.broadcast_shapes(*(np.shape(source) for source in response_spec.sources))
    except ValueError:
        raise DataError(
            "The arrays' shapes differ, or their rows differ in length. Pad with NaN, and drop it."
        ) from None
    if len(shape) != 2 or not isinstance(axis, int | np.integer) or axis not in (0, 1, -1, -2):
        raise DataError(f"axis is 0 or 1, and needs a two-dimensional array; got axis={axis!r} and the shape {shape}.")
    observation_axis = int(axis % 2)
    group_count, group_size = shape[1 - observation_axis], shape[observation_axis]

    def flatten(source: Any) -> Any:
        if not np.ndim(source):
            return source
        array = np.where(source.mask, np.nan, source.data) if isinstance(source, np.ma.MaskedArray) else source
        return np.broadcast_to(array, shape).ravel("C" if observation_axis == 1 else "F")

    def flatten_covariate(name: str) -> Any:
        from thetahat.data.labels import as_series  # Loads pandas.

        column, label = get_column(data, name), f"the covariate {name!r}"
        is_shared = np.shape(column) == (group_size,)
        if not is_shared and np.shape(column) != shape:
            raise DataError(
                f"With axis={axis}, {label} needs {group_size} values or the shape {shape}; got {np.shape(column)}."
            )
        for source_label, source in response_spec.row_arguments.items():
            # A one-dimensional argument is compared with the last axis.
            is_transposed = is_shared and observation_axis == 0
            require_aligned_rows({source_label: getattr(source, "T", None) if is_transposed else source, label: column})
        if not is_shared:
            return flatten(column)
        return as_series(column, label).iloc[np.tile(np.arange(group_size), group_count)].reset_index(drop=True)

    covariates = {name: flatten_covariate(name) for name in covariate_names}
    labels = _get_sample_labels(response_spec.x, observation_axis, group_count)
    return ArrayGroups(response_spec.map_sources(flatten), covariates or None, labels, group_size)


def _get_sample_labels(x: Any, observation_axis: int, group_count: int) -> Any:
    """The column names or the index of a data frame `x`, or else the samples' positions."""
    labels = getattr(x, "index" if observation_axis else "columns", None)
    if labels is None or callable(labels):  # The `index` of a list is a method.
        return np.arange(group_count)
    return np.asarray(labels)
